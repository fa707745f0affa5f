//! The placement phase: moving memories out of the inbox.

use crate::support::sample_notes::{BACKUP_CLAIMS, SOURDOUGH_CLAIMS, build_episodes, build_unrelated_notes};
use crate::support::{Note, Sandbox, build_note, format_day};

const INBOX_NOTE_PATH: &str = "areas/inbox/stray.html";

fn create_store_with_inbox(inbox: impl IntoIterator<Item = Note>) -> Sandbox {
    Sandbox::with_notes(
        [build_episodes("projects/ops/backup", &BACKUP_CLAIMS[..3]), build_unrelated_notes()]
            .concat()
            .into_iter()
            .chain(inbox),
    )
}

#[test]
fn a_memory_moves_to_its_neighbours_and_links_follow() {
    let sandbox = create_store_with_inbox([
        build_note(INBOX_NOTE_PATH, BACKUP_CLAIMS[3]),
        build_note("areas/inbox/bread.html", SOURDOUGH_CLAIMS[0]).with_link("relates-to", INBOX_NOTE_PATH),
        build_note("projects/ops/stray.html", "This name is taken."),
    ]);
    sandbox.run_cycle(0);

    assert_eq!(sandbox.list_files("areas/inbox"), ["areas/inbox/bread.html"]);
    assert!(sandbox.read("projects/ops/stray-2.html").contains(BACKUP_CLAIMS[3]));
    assert!(sandbox.read("areas/inbox/bread.html").contains("href=\"/projects/ops/stray-2.html\""));
    sandbox.assert_cycle_commits_nothing(0);
    sandbox.assert_cycle_commits_nothing(1);
}

#[test]
fn a_memory_stays_when_its_neighbours_are_few_or_divided() {
    let too_few_neighbours = build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..2]);
    let split_neighbours = [
        build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..3]),
        build_episodes("areas/disks/backup", &BACKUP_CLAIMS[4..]),
    ]
    .concat();
    for neighbours in [too_few_neighbours, split_neighbours] {
        let sandbox = Sandbox::with_notes([neighbours, vec![build_note(INBOX_NOTE_PATH, BACKUP_CLAIMS[3])]].concat());
        sandbox.run_cycle(0);
        assert!(sandbox.exists(INBOX_NOTE_PATH));
    }
}

#[test]
fn tasks_their_targets_and_protected_memories_stay() {
    let sandbox = create_store_with_inbox([
        build_note("areas/inbox/important.html", BACKUP_CLAIMS[3]).with_meta("importance", 9),
        build_note("areas/inbox/task.html", BACKUP_CLAIMS[4])
            .with_task_status("todo")
            .with_link("relates-to", INBOX_NOTE_PATH),
        build_note(INBOX_NOTE_PATH, BACKUP_CLAIMS[5]),
    ]);
    sandbox.run_cycle(0);
    assert_eq!(sandbox.list_files("areas/inbox").len(), 3);
}

#[test]
fn a_memory_that_was_put_back_stays() {
    let sandbox = create_store_with_inbox([build_note(INBOX_NOTE_PATH, BACKUP_CLAIMS[3])]);
    sandbox.run_cycle(0);
    sandbox.run_git(&["mv", "projects/ops/stray.html", INBOX_NOTE_PATH]);
    sandbox.commit_all();
    sandbox.run_cycle(1);
    assert!(sandbox.exists(INBOX_NOTE_PATH));
}

#[test]
fn a_placed_memory_does_not_count_as_a_neighbour() {
    let sandbox = create_store_with_inbox([build_note(INBOX_NOTE_PATH, BACKUP_CLAIMS[3])]);
    sandbox.run_cycle(0);
    sandbox.run_git(&["rm", "-q", "projects/ops/backup-0.html"]);
    sandbox.commit_notes([build_note("areas/inbox/second.html", BACKUP_CLAIMS[5])]);
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("areas/inbox"), ["areas/inbox/second.html"]);
}

#[test]
fn a_move_that_was_undone_is_not_made_again() {
    let sandbox = create_store_with_inbox([build_note(INBOX_NOTE_PATH, BACKUP_CLAIMS[3])]);
    sandbox.run_cycle(0);
    assert!(!sandbox.exists(INBOX_NOTE_PATH));
    sandbox.run_successfully(&["undo", "--phase", "placement", "--now", &format_day(0)]);
    sandbox.run_cycle(1);
    assert!(sandbox.exists(INBOX_NOTE_PATH));
}
