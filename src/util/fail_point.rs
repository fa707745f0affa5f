//! Fail points at which tests stop or kill the process. Outside `cargo test` they only log, at trace level.
//!
//! `FAILPOINTS=landing-journalled=return(kill)` sends SIGKILL there, and `return(stop)` sends SIGSTOP.

#[inline]
pub(crate) fn evaluate(name: &str) {
    tracing::trace!("{name}");
    fail::fail_point!(name, |action: Option<String>| {
        use rustix::process::{Signal, getpid, kill_process};
        let signal = if action.as_deref() == Some("stop") { Signal::STOP } else { Signal::KILL };
        kill_process(getpid(), signal).expect("a process may signal itself");
    });
}
