//! The daemon: its watcher, its schedule, its signals and systemd's protocol.

use std::fs;
use std::os::unix::net::UnixDatagram;

use dormouse::storage::store::LockKind;
use rustix::process::Signal;

use crate::support::full_cycle_fixture::{CYCLE_DAY, DECAYED_ARCHIVE_PATH, FACT_PATH};
use crate::support::{Sandbox, build_note, format_day, wait_until};

/// Reads the index directly, since any command would refresh it.
#[track_caller]
fn wait_until_indexed(sandbox: &Sandbox, expected_count: usize) {
    let store = sandbox.open_store();
    wait_until(&format!("{expected_count} memories are indexed"), || {
        store.open_index().unwrap().count_by_state().unwrap().active == expected_count
    });
}

fn count_runs(sandbox: &Sandbox) -> usize {
    sandbox.run_json(&["log", "--limit", "100"]).as_array().unwrap().len()
}

#[test]
fn the_watcher_follows_new_directories_saves_moves_and_pulls_and_writes_nothing() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "One.")]);
    let _daemon = sandbox.start_daemon(&[]);
    let head = sandbox.get_head();
    wait_until_indexed(&sandbox, 1);
    for index in 0..50 {
        sandbox.write(&format!("projects/a/b/{index}/x.html"), build_note("", &format!("Fact {index}.")).to_html());
    }
    wait_until_indexed(&sandbox, 51);
    fs::rename(sandbox.root.join("projects/a"), sandbox.home.path().join("away")).unwrap();
    wait_until_indexed(&sandbox, 1);
    fs::rename(sandbox.home.path().join("away"), sandbox.root.join("areas/back")).unwrap();
    wait_until_indexed(&sandbox, 51);
    sandbox.write("areas/back/b/7/y.html", build_note("", "In a folder that was moved in.").to_html());
    wait_until_indexed(&sandbox, 52);
    let saved = build_note("", "Saved atomically.").to_html();
    sandbox.write("areas/team/.tmp", &saved);
    fs::rename(sandbox.root.join("areas/team/.tmp"), sandbox.root.join(FACT_PATH)).unwrap();
    wait_until("the save is indexed", || {
        sandbox
            .open_store()
            .open_index()
            .unwrap()
            .get_memory(FACT_PATH)
            .unwrap()
            .is_some_and(|memory| memory.claim == "Saved atomically.")
    });
    assert_eq!(sandbox.get_head(), head);
    assert_eq!(sandbox.read(FACT_PATH), saved);
    assert_eq!(count_runs(&sandbox), 0);
    let clone = Sandbox::empty();
    sandbox.run_git(&["clone", "-q", ".", clone.root.to_str().unwrap()]);
    clone.commit_notes([build_note("resources/new/pulled.html", "Pulled.")]);
    sandbox.run_git(&["pull", "-q", clone.root.to_str().unwrap(), "main"]);
    wait_until_indexed(&sandbox, 53);
}

#[test]
fn an_overflowing_event_queue_loses_nothing() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "One.")]);
    let daemon = sandbox.start_daemon(&[]);
    wait_until_indexed(&sandbox, 1);
    daemon.send_signal(Signal::STOP);
    let capacity: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let names = ["areas/a.tmp", "areas/b.tmp"].map(|name| sandbox.root.join(name));
    fs::write(&names[0], "").unwrap();
    for index in 0..capacity {
        fs::rename(&names[index % 2], &names[1 - index % 2]).unwrap();
    }
    sandbox.write("areas/unseen/x.html", build_note("", "Two.").to_html());
    daemon.send_signal(Signal::CONT);
    wait_until_indexed(&sandbox, 2);
    sandbox.write("areas/unseen/y.html", build_note("", "Three.").to_html());
    wait_until_indexed(&sandbox, 3);
}

#[test]
fn the_first_start_runs_no_cycle_and_three_missed_slots_run_one() {
    let sandbox = Sandbox::new();
    let format_noon = |day| format_day(day).replace("T03", "T12");
    for (day, expected) in [(0, 0), (3, 1), (3, 1)] {
        let mut daemon = sandbox.start_daemon(&["--now", &format_noon(day)]);
        wait_until("the missed cycle has run", || count_runs(&sandbox) >= expected);
        std::thread::sleep(std::time::Duration::from_millis(2200));
        assert!(daemon.signal_and_wait(Signal::TERM).success());
        assert_eq!(count_runs(&sandbox), expected);
    }
}

#[test]
fn sighup_reloads_the_settings_and_bad_ones_are_refused() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let write_cron =
        |cron: &str| fs::write(sandbox.home.path().join("d.toml"), format!("[schedule]\ncron = \"{cron}\"\n")).unwrap();
    write_cron("0 0 1 1 *");
    let daemon = sandbox.start_daemon(&["--config", "d.toml", "--now", &format_day(CYCLE_DAY)]);
    write_cron("nonsense");
    daemon.send_signal(Signal::HUP);
    daemon.wait_for_log("keeping the old settings");
    write_cron("* * * * * *");
    daemon.send_signal(Signal::HUP);
    daemon.wait_for_log("phase=\"retention\"");
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
}

#[test]
fn the_daemon_survives_a_failed_cycle_and_retries() {
    let mut sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.set_env("DORMOUSE_SCHEDULE__CRON", "* * * * * *");
    sandbox.run_git(&["checkout", "-q", "--detach"]);
    let daemon = sandbox.start_daemon(&["--now", &format_day(CYCLE_DAY)]);
    daemon.wait_for_log("trying again at");
    sandbox.run_git(&["checkout", "-q", "main"]);
    daemon.wait_for_log("cycle finished");
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
}

#[test]
fn one_daemon_serves_a_store_and_its_lock_is_released_on_exit() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.start_daemon(&[]);
    assert_eq!(sandbox.run_json(&["status"])["daemon_running"], true);
    assert!(sandbox.run_expecting_failure(1, &[]).contains("another daemon"));
    first.signal_and_wait(Signal::KILL);
    assert_eq!(sandbox.run_json(&["status"])["daemon_running"], false);
    sandbox.start_daemon(&[]);
}

#[test]
fn systemd_receives_ready_watchdog_and_stopping() {
    let mut sandbox = Sandbox::new();
    let path = sandbox.home.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    sandbox.set_env("NOTIFY_SOCKET", path.to_str().unwrap());
    sandbox.set_env("WATCHDOG_USEC", "300000");
    let mut daemon = sandbox.spawn(sandbox.build_program_command("sh").args([
        "-c",
        "WATCHDOG_PID=$$ exec \"$0\"",
        env!("CARGO_BIN_EXE_dormouse"),
    ]));
    let wait_for_notification = |state: &str| {
        let mut buffer = [0; 256];
        wait_until(state, || {
            socket.recv(&mut buffer).map(|length| buffer[..length].starts_with(state.as_bytes())).unwrap()
        });
    };
    for state in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        wait_for_notification(state);
    }
    daemon.send_signal(Signal::TERM);
    wait_for_notification("STOPPING=1");
    assert!(daemon.signal_and_wait(Signal::CONT).success());
}

#[test]
fn a_moved_store_is_released_and_scanned_at_its_new_path() {
    for (source, new_root) in [("parent/store", "moved"), ("parent", "moved/store")] {
        let sandbox = Sandbox::empty();
        sandbox.run_successfully(&["init", "--root", "parent/store"]);
        let daemon = sandbox.start_daemon(&["--root", "parent/store"]);
        let watch_lock = sandbox.home.path().join("parent/store/.git/dormouse/watch.flock");
        wait_until("the watcher has started", || watch_lock.exists());
        fs::rename(sandbox.home.path().join(source), sandbox.home.path().join("moved")).unwrap();
        sandbox
            .write_home_file(&format!("{new_root}/areas/new.html"), build_note("", "The crane is rented.").to_html());
        wait_until("the new file is found", || {
            sandbox.run_successfully(&["search", "crane", "--root", new_root]).contains("rented")
        });
        daemon.wait_for_log("was moved, deleted or replaced");
        wait_until("the daemon's lock is released", || {
            sandbox.run_json(&["status", "--root", new_root])["daemon_running"] == false
        });
        assert!(!sandbox.home.path().join(source).exists());
    }
}

#[test]
fn the_daemon_locks_and_watches_again_after_its_data_directory_is_removed() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "One.")]);
    let daemon = sandbox.start_daemon(&[]);
    wait_until_indexed(&sandbox, 1);
    fs::rename(sandbox.root.join(".git/dormouse"), sandbox.home.path().join("removed")).unwrap();
    daemon.wait_for_log("serving the store again");
    assert!(sandbox.run_expecting_failure(1, &[]).contains("another daemon"));
    wait_until("the tree is watched", || sandbox.open_store().is_locked(LockKind::Watch));
    sandbox.write("areas/second.html", build_note("", "Two.").to_html());
    wait_until_indexed(&sandbox, 2);
}

#[test]
fn a_constantly_changing_note_neither_blocks_imports_nor_floods_the_history() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DORMOUSE_SOURCES__MARKDOWN", "$HOME/notes");
    let mut write_count = 0;
    let mut wait_for_import = |name: &str| {
        wait_until(name, || {
            write_count += 1;
            sandbox.write_home_file("progress.tmp", format!("The build is at step {write_count}."));
            fs::rename(sandbox.home.path().join("progress.tmp"), sandbox.home.path().join("notes/progress.md"))
                .unwrap();
            sandbox.list_files("resources").iter().any(|path| path.ends_with(name))
        });
    };
    sandbox.write_home_file("notes/pump.md", "The pump is in the cellar.");
    let _daemon = sandbox.start_daemon(&["--now", &format_day(1).replace("T03", "T12")]);
    wait_for_import("/pump.html");
    sandbox.write_home_file("notes/fuse.md", "The fuse box is in the hall.");
    wait_for_import("/fuse.html");
    assert!(sandbox.list_files("archive").len() <= 2, "{:?}", sandbox.list_files("archive"));
}
