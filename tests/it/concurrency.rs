//! Concurrent writers: edits, commits and locks by other processes while a cycle runs.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::full_cycle_fixture::{
    CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, PERSON_PAGE_PATH, REFERRER_PATH, UNCOMMITTED_PATH,
};
use crate::support::{Sandbox, build_note, expect_success, format_day, wait_until};

/// Runs a cycle on the full-cycle fixture, and calls `writer` while the cycle is stopped at `fail_point`.
fn run_cycle_with_concurrent_writer(fail_point: &str, writer: impl FnOnce(&Sandbox)) -> Sandbox {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let cycle = sandbox.spawn_stopped_at(fail_point, &["--run-once", "--now", &format_day(CYCLE_DAY)]);
    writer(&sandbox);
    cycle.resume();
    sandbox.assert_no_temporary_files();
    assert!(
        sandbox.list_files("archive").contains(&"archive/2027/areas/journal/rain.html".to_owned()),
        "the rest must land"
    );
    sandbox
}

fn amend_file(sandbox: &Sandbox, path: &str) {
    sandbox.write(path, sandbox.read(path).replace("</mark>", "</mark> Amended."));
}

fn commit_file(sandbox: &Sandbox, path: &str) {
    sandbox.run_git(&["add", path]);
    sandbox.run_git(&["commit", "-qm", "Rival"]);
}

#[test]
fn an_edit_at_any_moment_stays_and_is_not_included_in_the_cycles_commits() {
    for fail_point in
        ["retention", "landing-journalled", "landing-files-swapped", "landing-index-locked", "landing-ref-moved"]
    {
        let sandbox = run_cycle_with_concurrent_writer(fail_point, |sandbox| amend_file(sandbox, FACT_PATH));
        assert!(sandbox.read(FACT_PATH).contains("Amended."), "{fail_point}");
        assert!(!sandbox.run_git(&["log", "-p"]).contains("Amended."), "{fail_point}");
        assert_eq!(sandbox.run_git(&["status", "--porcelain"]), format!(" M {FACT_PATH}"), "{fail_point}");
    }
}

#[test]
fn a_write_through_a_descriptor_opened_before_the_swap_stays() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let mut file = std::fs::File::options().append(true).open(sandbox.root.join(FACT_PATH)).unwrap();
    let cycle = sandbox.spawn_stopped_at("landing-ref-moved", &["--run-once", "--now", &format_day(CYCLE_DAY)]);
    file.write_all(b"<!-- late -->").unwrap();
    cycle.resume();
    assert!(sandbox.read(FACT_PATH).ends_with("<!-- late -->"));
}

#[test]
fn a_move_waits_when_a_file_that_it_must_repair_was_touched() {
    for fail_point in ["integrity", "landing-journalled"] {
        let sandbox = run_cycle_with_concurrent_writer(fail_point, |sandbox| amend_file(sandbox, REFERRER_PATH));
        assert!(sandbox.exists(DECAYED_PATH), "{fail_point}");
        assert!(!sandbox.exists(DECAYED_ARCHIVE_PATH), "{fail_point}");
        assert!(sandbox.read(REFERRER_PATH).contains(&format!("\"/{DECAYED_PATH}\"")), "{fail_point}");
        commit_file(&sandbox, REFERRER_PATH);
        sandbox.run_cycle(CYCLE_DAY + 1);
        assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
        sandbox.run_successfully(&["doctor"]);
    }
}

#[test]
fn the_cycle_lands_on_top_of_a_concurrent_commit() {
    for fail_point in ["retention", "landing-files-swapped", "landing-index-prepared"] {
        let sandbox = run_cycle_with_concurrent_writer(fail_point, |sandbox| {
            sandbox.write("areas/rival.html", build_note("", "A rival wrote this.").to_html());
            amend_file(sandbox, FACT_PATH);
            sandbox.run_git(&["add", "areas/rival.html"]);
            commit_file(sandbox, FACT_PATH);
        });
        assert!(sandbox.run_git(&["show", &format!("HEAD:{FACT_PATH}")]).contains("Amended."), "{fail_point}");
        assert!(sandbox.exists("areas/rival.html"), "{fail_point}");
        sandbox.assert_clean();
        sandbox.run_successfully(&["doctor"]);
    }
}

#[test]
fn a_concurrently_committed_task_prevents_archiving_its_link_target() {
    let sandbox = run_cycle_with_concurrent_writer("landing-files-swapped", |sandbox| {
        sandbox.write(
            "areas/tasks/late.html",
            build_note("", "Look into the tea.")
                .with_task_status("todo")
                .with_link("relates-to", DECAYED_PATH)
                .to_html(),
        );
        commit_file(sandbox, "areas/tasks/late.html");
    });
    assert!(sandbox.exists(DECAYED_PATH));
    sandbox.assert_clean();
}

#[test]
fn staged_work_stays_staged() {
    let sandbox = run_cycle_with_concurrent_writer("landing-index-prepared", |sandbox| {
        sandbox.write("areas/staged.html", build_note("", "Staged.").to_html());
        amend_file(sandbox, FACT_PATH);
        sandbox.run_git(&["add", "areas/staged.html", FACT_PATH]);
    });
    assert_eq!(sandbox.run_git(&["status", "--porcelain"]), format!("A  areas/staged.html\nM  {FACT_PATH}"));
}

#[test]
fn a_concurrent_deletion_and_a_new_file_at_a_planned_path_are_both_kept() {
    let sandbox = run_cycle_with_concurrent_writer("landing-journalled", |sandbox| {
        std::fs::remove_file(sandbox.root.join(DECAYED_PATH)).unwrap();
        sandbox.write(PERSON_PAGE_PATH, "theirs");
    });
    assert_eq!(sandbox.run_git(&["status", "--porcelain"]), format!(" D {DECAYED_PATH}\n?? {PERSON_PAGE_PATH}"));
    assert_eq!(sandbox.read(PERSON_PAGE_PATH), "theirs");
    assert!(!sandbox.read(FACT_PATH).contains(PERSON_PAGE_PATH));
}

#[test]
fn a_concurrent_commit_of_all_working_files_gives_the_same_tree() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let uninterrupted = sandbox.copy();
    let cycle = sandbox.spawn_stopped_at("landing-files-swapped", &["--run-once", "--now", &format_day(CYCLE_DAY)]);
    sandbox.commit_all();
    cycle.resume();
    uninterrupted.run_cycle(CYCLE_DAY);
    assert_eq!(sandbox.get_tree_id(), uninterrupted.get_tree_id());
    sandbox.assert_clean();
}

#[test]
fn the_cycle_lands_on_top_of_a_concurrent_pull() {
    let sandbox = run_cycle_with_concurrent_writer("retention", |sandbox| {
        let clone = Sandbox::empty();
        sandbox.run_git(&["clone", "-q", ".", clone.root.to_str().unwrap()]);
        clone.commit_notes([build_note("areas/pulled.html", "Pulled.")]);
        sandbox.run_git(&["pull", "-q", clone.root.to_str().unwrap(), "main"]);
    });
    assert!(sandbox.list_files("areas").contains(&"areas/pulled.html".to_owned()));
    sandbox.assert_clean();
}

#[test]
fn rewriting_history_stops_the_cycle_under_way_and_not_the_next() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let mut cycle = sandbox.spawn_stopped_at("landing-files-swapped", &["--run-once", "--now", &format_day(CYCLE_DAY)]);
    sandbox.run_git(&["commit", "-q", "--amend", "-m", "Reworded"]);
    assert_eq!(cycle.signal_and_wait(Signal::CONT).code(), Some(1));
    assert!(cycle.read_log().contains("history was rewritten"));
    assert_eq!(sandbox.run_git(&["status", "--porcelain"]), format!("?? {UNCOMMITTED_PATH}"));
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
}

#[test]
fn a_forget_during_the_cycle_is_not_undone_by_it() {
    let sandbox = run_cycle_with_concurrent_writer("integrity", |sandbox| {
        sandbox.run_successfully(&["forget", FACT_PATH]);
    });
    assert!(!sandbox.build_git_command(&["grep", "-q", "fires the kiln", "HEAD"]).status().unwrap().success());
    sandbox.assert_clean();
}

#[test]
fn git_in_a_loop_loses_nothing_and_does_not_starve_the_cycle() {
    let sandbox = Sandbox::with_notes((0..200).map(|index| {
        build_note(&format!("areas/{index}.html"), &format!("Fact {index}.")).with_entity(&format!("service:S{index}"))
    }));
    let is_done = AtomicBool::new(false);
    let expected_commit_count = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut commit_count = 0;
            while commit_count < 2000 && !is_done.load(Ordering::Relaxed) {
                let path = format!("areas/rival/{commit_count}.txt");
                sandbox.write(&path, "rival");
                for git_arguments in [&["add", &path][..], &["commit", "-qm", "Rival", "--allow-empty"]] {
                    wait_until("git gets its turn", || {
                        sandbox.build_git_command(git_arguments).output().unwrap().status.success()
                    });
                }
                commit_count += 1;
            }
            commit_count
        });
        let output = sandbox.run(&["--run-once", "--now", &format_day(0)]);
        is_done.store(true, Ordering::Relaxed);
        expect_success(output);
        writer.join().unwrap()
    });
    assert_eq!(sandbox.run_git(&["ls-tree", "HEAD", "areas/rival/"]).lines().count(), expected_commit_count);
    assert!(sandbox.run_git(&["show", "HEAD:areas/7.html"]).contains("service:s7"));
    assert!(!sandbox.run_git(&["log", "--grep=Dormouse-Run", "--name-only"]).contains("areas/rival"));
    sandbox.assert_clean();
}

#[test]
fn another_programs_index_lock_is_waited_for_named_and_never_removed() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let lock = sandbox.root.join(".git/index.lock");
    let head = sandbox.get_head();
    std::fs::write(&lock, "").unwrap();
    assert!(sandbox.run_expecting_failure(1, &["--run-once", "--now", &format_day(CYCLE_DAY)]).contains("index.lock"));
    assert!(lock.exists());
    assert_eq!(sandbox.get_head(), head);
    assert!(sandbox.exists(DECAYED_PATH));
    let cycle = sandbox.spawn(&mut sandbox.build_command(&["--run-once", "--now", &format_day(CYCLE_DAY)]));
    cycle.wait_for_log("waiting for another program");
    std::fs::remove_file(lock).unwrap();
    assert!(cycle.resume().contains("2 memories archived"));
}

#[test]
fn two_cycles_run_serially_and_a_stale_lock_file_does_not_block() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.write(".git/dormouse/cycle.flock", std::process::id().to_string());
    let first = sandbox.spawn_stopped_at("retention", &["--run-once", "--now", &format_day(CYCLE_DAY)]);
    let second = sandbox.spawn(&mut sandbox.build_command(&["--run-once", "--now", &format_day(CYCLE_DAY)]));
    second.wait_for_log("waiting for the cycle");
    assert!(first.resume().contains("2 memories archived"));
    assert!(second.resume().contains("a quiet night"));
}
