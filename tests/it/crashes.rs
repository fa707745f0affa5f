//! Kill -9 at any point: the next start recovers by itself, and reaches the same tree.

use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use dormouse::curation::phases::ALL_PHASES;
use rustix::process::Signal;

use crate::support::full_cycle_fixture::{
    CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, REFERRER_PATH, UNCOMMITTED_PATH,
};
use crate::support::sources::read_files_recursively;
use crate::support::{Sandbox, build_note, format_day};

const LANDING_STEPS: [&str; 14] = [
    "landing-blobs-stored",
    "landing-commits-stored",
    "landing-slots-written",
    "landing-slots-filled",
    "landing-journalled",
    "landing-file-swapped",
    "landing-files-swapped",
    "landing-index-prepared",
    "landing-index-locked",
    "landing-ref-locked",
    "landing-index-swapped",
    "landing-ref-moved",
    "landing-rekeyed",
    "landing-journal-closed",
];

fn kill_cycle_at(sandbox: &Sandbox, fail_point: &str, skip_count: usize) {
    let output = sandbox
        .build_command(&["--run-once", "--now", &format_day(CYCLE_DAY)])
        .env("FAILPOINTS", format!("{fail_point}={skip_count}*off->return(kill)"))
        .output()
        .unwrap();
    assert_eq!(output.status.signal(), Some(9), "{fail_point}: {output:?}");
}

/// Returns the initial store, and the ID of the tree that an uninterrupted cycle produces from it.
fn create_store_and_expected_tree() -> (Sandbox, String) {
    let template = Sandbox::with_full_cycle_fixture();
    let uninterrupted = template.copy();
    uninterrupted.run_cycle(CYCLE_DAY);
    (template, uninterrupted.get_tree_id())
}

#[track_caller]
fn assert_recovers(sandbox: &Sandbox, expected_tree: &str, fail_point: &str) {
    for paths in [&[DECAYED_PATH, DECAYED_ARCHIVE_PATH][..], &[FACT_PATH], &[REFERRER_PATH], &[UNCOMMITTED_PATH]] {
        assert!(
            paths.iter().any(|path| sandbox.exists(path) && sandbox.read(path).ends_with("</html>\n")),
            "{fail_point}: {paths:?}"
        );
    }
    sandbox.run_cycle(CYCLE_DAY);
    assert_eq!(sandbox.get_tree_id(), expected_tree, "{fail_point}");
    sandbox.assert_clean();
    sandbox.assert_no_temporary_files();
}

#[test]
fn a_kill_in_any_phase_or_step_of_the_landing_is_recovered_from() {
    let (template, expected_tree) = create_store_and_expected_tree();
    let steps = ALL_PHASES.iter().map(|phase| phase.id.into()).chain(LANDING_STEPS).map(|fail_point| (fail_point, 0));
    for (fail_point, skip_count) in steps.chain((1..12).map(|skip_count| ("landing-file-swapped", skip_count))) {
        let sandbox = template.copy();
        kill_cycle_at(&sandbox, fail_point, skip_count);
        assert_recovers(&sandbox, &expected_tree, fail_point);
    }
}

#[test]
fn a_kill_during_recovery_is_recovered_from_too() {
    let (sandbox, expected_tree) = create_store_and_expected_tree();
    kill_cycle_at(&sandbox, "landing-index-swapped", 0);
    for skip_count in 1..4 {
        kill_cycle_at(&sandbox, "recovery-file-restored", skip_count * 3);
    }
    assert_recovers(&sandbox, &expected_tree, "recovery");
}

#[test]
fn any_command_recovers_and_status_shows_the_last_success() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    kill_cycle_at(&sandbox, "landing-index-swapped", 0);
    assert_eq!(sandbox.run_json(&["status"])["last_success"]["started"], format_day(30));
    assert_eq!(sandbox.run_git(&["status", "--porcelain"]), format!("?? {UNCOMMITTED_PATH}"));
    sandbox.assert_no_temporary_files();
}

#[test]
fn work_done_between_a_kill_and_the_recovery_survives() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    kill_cycle_at(&sandbox, "landing-files-swapped", 0);
    sandbox.write(FACT_PATH, sandbox.read(FACT_PATH).replace("</mark>", "</mark> On Fridays."));
    sandbox.write("areas/new.html", build_note("", "New.").to_html());
    sandbox.run_git(&["add", "areas/new.html"]);
    sandbox.run_git(&["commit", "-qm", "New"]);
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.read(FACT_PATH).contains("On Fridays."));
    assert!(sandbox.exists("areas/new.html"));
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
    assert_eq!(sandbox.run_git(&["status", "--porcelain"]), format!(" M {FACT_PATH}"));
}

/// Set `KILLS` for a longer run; CI sets it to 200.
#[test]
fn kills_at_random_moments_are_recovered_from() {
    let (template, expected_tree) = create_store_and_expected_tree();
    let timed_sandbox = template.copy();
    let start_time = Instant::now();
    timed_sandbox.run_cycle(CYCLE_DAY);
    let cycle_duration = start_time.elapsed();
    let mut random = fastrand::Rng::with_seed(9);
    let mut remaining_kills: usize = std::env::var("KILLS").map_or(10, |kills| kills.parse().unwrap());
    while remaining_kills > 0 {
        let sandbox = template.copy();
        let mut cycle = sandbox.spawn(&mut sandbox.build_command(&["--run-once", "--now", &format_day(CYCLE_DAY)]));
        let delay = cycle_duration.mul_f64(random.f64());
        std::thread::sleep(delay);
        let exit_status = cycle.signal_and_wait(Signal::KILL);
        if exit_status.signal().is_some() {
            remaining_kills -= 1;
        }
        assert_recovers(&sandbox, &expected_tree, &format!("after {delay:?}"));
    }
}

#[test]
fn a_damaged_journal_stops_recovery_before_it_deletes_anything() {
    let (sandbox, expected_tree) = create_store_and_expected_tree();
    kill_cycle_at(&sandbox, "landing-files-swapped", 0);
    let directory = sandbox.root.join(".git/dormouse/landing");
    let journal_path = directory.join("journal.jsonl");
    let journal = std::fs::read_to_string(&journal_path).unwrap();
    std::fs::write(&journal_path, journal.replacen('{', "?", 1)).unwrap();
    let expected_files = read_files_recursively(&directory);
    assert!(sandbox.run_expecting_failure(1, &["status"]).contains("line 1 of"));
    assert_eq!(read_files_recursively(&directory), expected_files);

    std::fs::remove_file(&journal_path).unwrap();
    std::fs::create_dir(&journal_path).unwrap();
    assert!(sandbox.run_expecting_failure(1, &["status"]).contains("cannot read"));
    assert_eq!(read_files_recursively(&directory).len(), expected_files.len() - 1);

    std::fs::remove_dir(&journal_path).unwrap();
    std::fs::write(&journal_path, journal + "{\"tip\":{\"com").unwrap();
    assert_recovers(&sandbox, &expected_tree, "a torn last line");
}
