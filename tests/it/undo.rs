//! `undo` reverses only a run's own changes, once, and cycles do not redo them until their inputs change.

use serde_json::json;

use crate::support::full_cycle_fixture::{CYCLE_DAY, DECAYED_ARCHIVE_PATH};
use crate::support::sources::build_message_event;
use crate::support::{Answer, Sandbox, build_note, format_day};

const PERSON_PAGE_PATH: &str = "resources/people/oda-lund.html";

fn create_store() -> Sandbox {
    Sandbox::with_notes([
        build_note("areas/a.html", "Oda fires the kiln.").with_entity("person:Oda Lund"),
        build_note("areas/b.html", "Oda orders the clay.").with_entity("person:Lund, Oda"),
    ])
}

#[test]
fn the_cycle_after_an_undo_commits_nothing() {
    for sandbox in [create_store(), Sandbox::with_full_cycle_fixture()] {
        sandbox.run_cycle(CYCLE_DAY);
        sandbox.run_successfully(&["undo", "--now", &format_day(CYCLE_DAY)]);
        sandbox.assert_cycle_commits_nothing(CYCLE_DAY + 1);
    }
}

#[test]
fn a_new_memory_lets_an_undone_person_page_be_written_again() {
    let sandbox = create_store();
    sandbox.run_cycle(0);
    sandbox.run_successfully(&["undo", "--now", &format_day(0)]);
    sandbox.remember(1, &["Oda locks up.", "--entity", "person:Oda Lund"]);
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("resources/people"), ["resources/people/oda-locks-up.html", PERSON_PAGE_PATH]);
    assert_eq!(sandbox.read_memory("areas/a.html").links[0].target, PERSON_PAGE_PATH);
    assert_eq!(*sandbox.read_memory("areas/a.html").entities, ["person:oda lund"]);
    assert_eq!(*sandbox.read_memory("areas/b.html").entities, ["person:Lund, Oda"]);
}

#[test]
fn decay_continues_after_its_stamps_are_undone() {
    let sandbox = Sandbox::with_notes([build_note("areas/a.html", "Saw a heron.").into_unimportant_episode()]);
    sandbox.run_cycle(40);
    sandbox.run_successfully(&["undo", "--now", &format_day(40)]);
    sandbox.assert_cycle_commits_nothing(41);
    sandbox.run_cycle(80);
    assert_eq!(sandbox.run_json(&["why", "areas/a.html"])["state"], "decaying");
}

#[test]
fn a_history_that_ends_inside_the_run_is_refused() {
    let sandbox = create_store();
    sandbox.run_cycle(0);
    for depth in ["1", "2"] {
        let clone = sandbox.clone_store(&["--depth", depth]);
        assert!(clone.run_expecting_failure(1, &["undo"]).contains("git fetch --unshallow"));
        assert_eq!(clone.get_head(), sandbox.get_head());
    }
    let clone = sandbox.clone_store(&["--depth", "3"]);
    clone.run_successfully(&["undo"]);
    assert!(!clone.exists(PERSON_PAGE_PATH));
}

#[test]
fn what_was_amended_into_a_commit_stays() {
    let sandbox = create_store();
    sandbox.run_cycle(0);
    sandbox.write("areas/new.html", build_note("", "A note of my own.").to_html());
    let edited = sandbox.read("areas/a.html").replace("</article>", "<p>On Fridays.</p></article>");
    sandbox.write("areas/a.html", edited.replace("</head>", "<meta name=\"memhtml-tag\" content=\"mine\">\n</head>"));
    sandbox.run_git(&["add", "-A"]);
    sandbox.run_git(&["commit", "-q", "--amend", "--no-edit"]);
    sandbox.run_successfully(&["undo"]);
    assert!(sandbox.exists("areas/new.html"));
    assert!(sandbox.read("areas/a.html").contains("On Fridays."));
    assert_eq!(*sandbox.read_memory("areas/a.html").tags, ["mine"]);
    assert_eq!(*sandbox.read_memory("areas/a.html").links, []);
    assert!(!sandbox.exists(PERSON_PAGE_PATH));
}

#[test]
fn a_distilled_memory_stays_once_somebody_relies_on_it() {
    let sandbox = Sandbox::with_notes([build_note("areas/a.html", "A note.")]);
    let names = ["amended", "repeated", "linked", "restored", "unused"];
    sandbox.append_events(names.map(|name| build_message_event(&format!("The {name} relay runs on port 9120."))));
    sandbox.run_cycle(0);
    let paths = names.map(|name| sandbox.find_fact(name).memory.path);
    sandbox.write(
        &paths[0],
        sandbox.read(&paths[0]).replace("</head>", "<meta name=\"memhtml-tag\" content=\"mine\">\n</head>"),
    );
    sandbox.run_git(&["commit", "-qa", "--amend", "--no-edit"]);
    sandbox.remember(1, &["The repeated relay runs on port 9120."]);
    sandbox
        .start_mcp(&format_day(1))
        .call_tool("memory_link", json!({ "src_path": "areas/a.html", "rel": "supports", "dst_path": paths[2] }));
    sandbox.run_successfully(&["restore", &paths[3]]);
    sandbox.run_successfully(&["undo"]);
    assert_eq!(paths.map(|path| sandbox.exists(&path)), [true, true, true, true, false]);
}

#[test]
fn a_blocked_undo_resumes_with_the_same_run() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let run = sandbox.run_cycle(CYCLE_DAY)["run"].clone();
    sandbox.write(DECAYED_ARCHIVE_PATH, sandbox.read(DECAYED_ARCHIVE_PATH) + "<!-- draft -->");
    assert_eq!(sandbox.run_json(&["undo"])["can_retry"], true);
    sandbox.run_git(&["checkout", "--", "."]);
    let retried = sandbox.run_json(&["undo"]);
    assert_eq!(retried["run"], run);
    assert_eq!(retried["left_alone"], json!([]));
    assert_eq!(sandbox.list_files("archive"), [""; 0]);
}

#[test]
fn a_killed_undo_that_is_retried_reverses_one_run() {
    for fail_point in ["landing-journalled", "landing-ref-moved", "undo-landed"] {
        let sandbox = create_store();
        sandbox.run_cycle(0);
        sandbox.remember(1, &["Per rows on Sundays.", "--entity", "person:Per Aas", "--path", "areas/c.html"]);
        sandbox.run_cycle(1);
        assert!(sandbox.run_killed_at(fail_point, &["undo"]));
        sandbox.run_successfully(&["undo"]);
        assert_eq!(sandbox.list_files("resources/people"), [PERSON_PAGE_PATH], "{fail_point}");
    }
}

#[test]
fn an_answer_that_is_given_twice_creates_one_task() {
    let sandbox = Sandbox::new();
    sandbox.append_events([build_message_event("I'll send Oda the estimate by Friday.")]);
    sandbox.run_cycle(0);
    let question = &sandbox.list_open_questions()[0];
    assert!(sandbox.run_killed_at("landing-journal-closed", &["answer", &question.id, "yes", "--now", &format_day(0)]));
    sandbox.answer_question(question, Answer::Yes, 0);
    assert_eq!(sandbox.run_json(&["task", "list"])["total"], 1);
}

#[test]
fn an_import_is_reversed() {
    let sandbox = Sandbox::new();
    sandbox.write_home_file("notes/wiki.md", "See [the guide](https://example.org/v1).");
    sandbox.run_successfully(&["import", "notes", "--now", &format_day(0)]);
    let tree = sandbox.run_git(&["rev-parse", "HEAD:resources"]);
    sandbox.write_home_file("notes/wiki.md", "See [the guide](https://example.org/v2).");
    sandbox.write_home_file("notes/nets.md", "Liv mends the nets, as [[wiki]] says.");
    let report = sandbox.run_json(&["import", "notes", "--now", &format_day(1)]);
    sandbox.run_successfully(&["undo", report["run"].as_str().unwrap()]);
    assert_eq!(sandbox.run_git(&["rev-parse", "HEAD:resources"]), tree);
    sandbox.run_successfully(&["undo"]);
    assert_eq!(sandbox.list_claims(), [""; 0]);
    assert_eq!(sandbox.run_json(&["import", "notes"])["imported"], 2);
}

#[test]
fn an_amended_review_branch_is_kept() {
    let mut sandbox = create_store();
    sandbox.set_env("DORMOUSE_CYCLE__LANDING", "review");
    let branch = sandbox.run_cycle(0)["review_branch"].as_str().unwrap().to_owned();
    sandbox.run_git(&["checkout", "-q", &branch]);
    sandbox.write("areas/new.html", build_note("", "A note of my own.").to_html());
    sandbox.run_git(&["add", "-A"]);
    sandbox.run_git(&["commit", "-q", "--amend", "--no-edit"]);
    sandbox.run_git(&["checkout", "-q", "main"]);
    assert!(sandbox.run_expecting_failure(1, &["merge"]).contains("areas/new.html"));
    sandbox.run_cycle(1);
    assert!(sandbox.run_git(&["show", &format!("{branch}:areas/new.html")]).contains("A note of my own."));
}
