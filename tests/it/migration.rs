//! A store of format version 1 opens without data loss. `tests/fixtures/format-1/generate.sh` shows what is in it.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::sources::build_message_event;
use crate::support::{Sandbox, expect_success};

const NOW: &str = "2026-02-07T09:00:00Z";

fn open_fixture() -> Sandbox {
    let fixture_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let sandbox = Sandbox::empty();
    let bundle = fixture_directory.join("store.bundle");
    expect_success(
        sandbox.build_program_command("git").args(["clone", "-q"]).arg(bundle).arg(&sandbox.root).output().unwrap(),
    );
    for name in ["state.db", "index.db"] {
        sandbox.write(&format!(".git/dormouse/{name}"), fs::read(fixture_directory.join(name)).unwrap());
    }
    sandbox
}

#[test]
fn memories_uses_events_and_runs_are_preserved() {
    let sandbox = open_fixture();
    let head = sandbox.get_head();
    assert_eq!(sandbox.run_json(&["status"])["memories"], json!({ "active": 11, "decaying": 1, "archived": 0 }));
    assert_eq!(sandbox.run_json(&["why", "areas/yard.html", "--now", NOW])["uses"], 2);
    assert_eq!(sandbox.search_events("gondola"), ["Could you look at the gondola timetable?"]);
    assert_eq!(sandbox.run_json(&["log"]).as_array().unwrap().len(), 3);
    assert!(sandbox.run_successfully(&["why", "areas/ferry.html"]).contains("decay-scoring: faded"));
    sandbox.run_successfully(&["--run-once", "--now", NOW]);
    assert_eq!(sandbox.get_head(), head);
    sandbox.run_successfully(&["doctor"]);
}

#[test]
fn answers_questions_and_tombstones_still_apply() {
    let sandbox = open_fixture();
    let forgotten = "The alarm code hint is the blue heron.";
    assert!(sandbox.run_expecting_failure(1, &["remember", forgotten]).contains("was forgotten"));
    sandbox.append_events([build_message_event(forgotten)]);
    assert_eq!(sandbox.list_files_with("heron").len(), 0);

    sandbox.run_successfully(&["--run-once", "--now", NOW]);
    let [question] = &sandbox.list_open_questions()[..] else { panic!("expected only the commitment") };
    sandbox.run_successfully(&["answer", &question.id, "yes", "--now", NOW]);
    assert_eq!(sandbox.run_json(&["task", "list", "--workspace", "shop"])["total"], 1);
}

#[test]
fn workspaces_and_dates_keep_their_meaning() {
    let mut sandbox = open_fixture();
    sandbox.set_env("TZ", "America/Los_Angeles");
    sandbox.run_successfully(&["remember", "The compiler is Roslyn.", "--workspace", "C#"]);
    sandbox.run_successfully(&["remember", "The compiler flags are strict.", "--workspace", "C++"]);
    assert_eq!(
        sandbox.search_field("gist", &["compiler", "--workspace", "C++"]),
        ["The compiler flags are strict.", "The compiler is clang."]
    );
    assert_eq!(sandbox.run_json(&["remember", "Invoices go out monthly.", "--workspace", "my_shop"])["deduped"], true);
    assert!(sandbox.run_successfully(&["search", "stand-up"]).contains("(semantic, 2026-01-02)"));
}

#[test]
fn runs_from_before_the_migration_can_be_undone() {
    let sandbox = open_fixture();
    sandbox.run_successfully(&["undo", "--now", NOW]);
    assert_eq!(sandbox.search_field("gist", &["mirror"]), [""; 0]);
    assert_eq!(sandbox.search_events("mirror"), ["The mirror runs on port 8443."]);
}

#[test]
fn a_newer_index_is_rebuilt_and_a_newer_state_database_is_refused() {
    let sandbox = Sandbox::with_notes([crate::support::build_note("areas/kiln.html", "Oda fires the kiln.")]);
    sandbox.run_cycle(0);
    let set_newer_version = |name: &str| {
        let connection = rusqlite::Connection::open(sandbox.root.join(".git/dormouse").join(name)).unwrap();
        connection.pragma_update(None, "user_version", 99).unwrap();
    };
    set_newer_version("index.db");
    assert!(sandbox.run_successfully(&["search", "kiln"]).contains("Oda fires the kiln."));
    set_newer_version("state.db");
    let error = sandbox.open_store().open_state_db().err().unwrap();
    assert!(format!("{error:#}").contains("written by a newer Dormouse"), "{error:#}");
}
