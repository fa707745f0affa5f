//! Processes that a test stops, signals and kills.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Sandbox, wait_until};

/// Killed when dropped. Its stdout and stderr go to one file.
pub struct Process {
    child: Child,
    log_path: PathBuf,
}

impl Sandbox {
    pub fn spawn(&self, command: &mut Command) -> Process {
        let (file, log_path): (File, PathBuf) =
            tempfile::NamedTempFile::new_in(self.home.path()).unwrap().keep().unwrap();
        Process {
            child: command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(),
            log_path,
        }
    }

    /// Starts the daemon and waits until it is ready.
    pub fn start_daemon(&self, arguments: &[&str]) -> Process {
        let daemon = self.spawn(&mut self.build_command(arguments));
        daemon.wait_for_log("ready");
        daemon
    }

    /// Starts `dormouse` and waits until it stops at `fail_point`.
    pub fn spawn_stopped_at(&self, fail_point: &str, arguments: &[&str]) -> Process {
        let process =
            self.spawn(self.build_command(arguments).env("FAILPOINTS", format!("{fail_point}=1*return(stop)")));
        process.wait_for_stop();
        process
    }
}

impl Process {
    pub fn read_log(&self) -> String {
        fs::read_to_string(&self.log_path).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || self.read_log().contains(text));
    }

    #[track_caller]
    pub fn wait_for_stop(&self) {
        wait_until("it stops at its fail point", || {
            let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
            assert!(!stat.contains(") Z "), "the fail point was never reached: {}", self.read_log());
            stat.contains(") T ")
        });
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends the signal and waits for the exit.
    pub fn signal_and_wait(&mut self, signal: Signal) -> ExitStatus {
        self.send_signal(signal);
        self.child.wait().unwrap()
    }

    /// Continues a stopped process, expects exit 0, and returns its log.
    #[track_caller]
    pub fn resume(mut self) -> String {
        assert!(self.signal_and_wait(Signal::CONT).success(), "{}", self.read_log());
        self.read_log()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
