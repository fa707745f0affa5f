//! `forget`: the text remains only in git's history, and cannot be stored again.

use std::path::PathBuf;

use dormouse::domain::event::NewEvent;
use serde_json::json;

use crate::support::sample_notes::build_unrelated_notes;
use crate::support::server::Server;
use crate::support::sources::build_message_event;
use crate::support::{Sandbox, build_note, format_day};

const FORGOTTEN_WORD: &str = "vexlorine";
const FORGOTTEN_CLAIM: &str = "Oda Lund takes vexlorine daily.";

/// Returns a store in which a cycle has distilled [`FORGOTTEN_CLAIM`] and quoted it on a page, with the memory's path.
fn create_store() -> (Sandbox, String) {
    let sandbox =
        Sandbox::with_notes([build_note("areas/kiln.html", "Oda fires the kiln.").with_entity("person:Oda Lund")]);
    sandbox.append_events([build_message_event(&format!("{FORGOTTEN_CLAIM} Could you check the gondola?"))]);
    sandbox.run_cycle(0);
    let path = sandbox.find_fact(FORGOTTEN_WORD).memory.path;
    sandbox.run_successfully(&["show", &path]);
    assert!(sandbox.read("resources/people/oda-lund.html").contains(FORGOTTEN_WORD));
    (sandbox, path)
}

#[track_caller]
fn assert_word_is_purged(sandbox: &Sandbox) {
    assert_eq!(sandbox.list_files_with(FORGOTTEN_WORD), [] as [PathBuf; 0]);
}

#[test]
fn every_database_and_record_is_purged() {
    let (sandbox, path) = create_store();
    let meta =
        json!({ "arguments": [{ "text": format!("As agreed.\n{FORGOTTEN_CLAIM}") }] }).as_object().unwrap().clone();
    sandbox.append_events([NewEvent {
        meta,
        summary: Some(FORGOTTEN_CLAIM.to_uppercase()),
        ..build_message_event("A tool ran.")
    }]);
    sandbox.write(&path, sandbox.read(&path) + "\n");
    assert!(sandbox.run_cycle(1).to_string().contains(&path));
    sandbox.run_git(&["checkout", "--", &path]);
    sandbox.write(".git/dormouse/rescued/1-copy.html", sandbox.read(&path));

    sandbox.run_successfully(&["forget", &path]);
    assert_word_is_purged(&sandbox);
    assert_eq!(sandbox.search_events("gondola"), ["Could you check the gondola?"]);
}

#[test]
fn a_path_from_before_a_rename_is_purged_with_the_links_to_it() {
    let (sandbox, path) = create_store();
    sandbox.commit_notes([build_note("areas/other.html", "Another note.").with_link("relates-to", &path)]);
    sandbox.run_git(&["mv", &path, "areas/health.html"]);
    sandbox.commit_all();
    sandbox.run_successfully(&["forget", "areas/health.html"]);
    assert_word_is_purged(&sandbox);
    assert!(
        sandbox
            .run_successfully(&["why", "areas/kiln.html"])
            .contains("it names the person in resources/people/oda-lund.html")
    );
}

#[test]
fn a_killed_forget_is_finished_by_the_next_command() {
    for fail_point in ["landing-ref-moved", "forget-landed", "purge-state-done"] {
        let (sandbox, path) = create_store();
        assert!(sandbox.run_killed_at(fail_point, &["forget", &path]));
        sandbox.run_successfully(&["status"]);
        assert_word_is_purged(&sandbox);
        assert_eq!(sandbox.run_json(&["forget", &path])["removed"], json!([]));
    }
}

#[test]
fn a_pulled_tombstone_purges_this_clone() {
    let (sandbox, path) = create_store();
    let clone = sandbox.clone_store(&[]);
    clone.run_successfully(&["forget", &path]);
    // This clone meanwhile records the path again, and gains a copy.
    sandbox
        .start_mcp(&format_day(1))
        .call_tool("memory_link", json!({ "src_path": "areas/kiln.html", "rel": "relates_to", "dst_path": path }));
    sandbox.commit_notes([build_note("archive/2027/areas/copy.html", FORGOTTEN_CLAIM)]);
    sandbox.pull_from(&clone);
    assert_eq!(sandbox.search_events(FORGOTTEN_WORD), [""; 0]);
    assert_word_is_purged(&sandbox);
    assert_eq!(sandbox.search_events("gondola"), ["Could you check the gondola?"]);
    sandbox.assert_clean();
}

#[test]
fn an_arc_that_was_named_after_it_is_renamed() {
    let flavours = ["vexlorine", "fresh vexlorine", "jasmine", "smoked"];
    let notes = flavours.iter().enumerate().map(|(index, flavour)| {
        build_note(&format!("areas/tea/{index}.html"), &format!("I prefer {flavour} tea in the morning."))
    });
    let sandbox = Sandbox::with_notes(notes.chain(build_unrelated_notes()));
    sandbox.run_cycle(0);
    assert!(sandbox.list_files("areas/arcs").concat().contains(FORGOTTEN_WORD));

    sandbox.run_successfully(&["forget", "areas/tea/0.html"]);
    sandbox.run_successfully(&["forget", "areas/tea/1.html"]);
    assert_word_is_purged(&sandbox);
    let arcs = sandbox.list_files("areas/arcs");
    assert_eq!(arcs.len(), 1);
    assert!(sandbox.read("areas/tea/2.html").contains(&arcs[0]));
}

#[test]
fn a_cycle_that_overlaps_forget_stores_nothing_of_it() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", "The vexlorine server is enabled in production."),
        build_note("areas/b.html", "The vexlorine server is not enabled in production."),
    ]);
    let cycle = sandbox.spawn_stopped_at("retention", &["--run-once", "--now", &format_day(1)]);
    sandbox.run_successfully(&["forget", "areas/a.html"]);
    sandbox.run_successfully(&["forget", "areas/b.html"]);
    cycle.resume();
    assert_word_is_purged(&sandbox);
}

#[test]
fn every_write_path_rejects_the_forgotten_text() {
    let (mut sandbox, path) = create_store();
    sandbox.run_successfully(&["forget", &path]);
    for arguments in [
        &["remember", "oda lund takes VEXLORINE daily", "--workspace", "atlas"][..],
        &["remember", &format!("A note. {FORGOTTEN_CLAIM}")],
        &["remember", "A note.", "--title", FORGOTTEN_CLAIM],
        &["task", "add", FORGOTTEN_CLAIM],
        &["identity", FORGOTTEN_CLAIM],
    ] {
        assert!(sandbox.run_expecting_failure(1, arguments).contains("was forgotten"), "{arguments:?}");
    }
    let correction =
        json!({ "target_path": "areas/kiln.html", "title": "Kiln", "reason": "wrong", "body": FORGOTTEN_CLAIM });
    assert!(
        sandbox
            .start_mcp(&format_day(1))
            .call_tool_expecting_error("memory_correct", correction)
            .contains("was forgotten")
    );

    sandbox.write_home_file("notes/Renamed.md", format!("# Another heading\n\n{FORGOTTEN_CLAIM}"));
    sandbox.write_home_file(
        "notes/MEMORY.md",
        format!("## Health\n- {}\n- Per rows on Sundays\n", FORGOTTEN_CLAIM.trim_end_matches('.')),
    );
    sandbox.set_env("DORMOUSE_SOURCES__MARKDOWN", "~/notes");
    assert_eq!(sandbox.run_json(&["import", "notes"])["forgotten"], 2);
    sandbox.append_events([build_message_event(&format!("Noted: {FORGOTTEN_CLAIM}"))]);
    assert_word_is_purged(&sandbox);

    sandbox.write("areas/typed.html", build_note("", "A note.").with_body(FORGOTTEN_CLAIM).to_html());
    sandbox.run_cycle(1);
    assert_eq!(
        sandbox.list_files_with(FORGOTTEN_WORD),
        [".git/dormouse/index.db", "areas/typed.html"].map(PathBuf::from)
    );
    assert_eq!(sandbox.run_git(&["status", "--porcelain"]), "?? areas/typed.html");
}

#[test]
fn the_text_is_rejected_after_the_databases_are_deleted() {
    let (sandbox, path) = create_store();
    sandbox.run_successfully(&["forget", &path]);
    std::fs::remove_dir_all(sandbox.root.join(".git/dormouse")).unwrap();
    sandbox.append_events([build_message_event(FORGOTTEN_CLAIM)]);
    sandbox.run_cycle(1);
    assert_word_is_purged(&sandbox);
}

#[test]
fn deleting_the_tombstone_allows_the_text_again() {
    let (sandbox, path) = create_store();
    sandbox.run_successfully(&["forget", &path]);
    let decisions = sandbox.read(".dormouse/decisions.jsonl");
    let kept_lines: String = decisions.split_inclusive('\n').filter(|line| !line.contains("\"forget:")).collect();
    sandbox.write(".dormouse/decisions.jsonl", kept_lines);
    sandbox.commit_all();
    sandbox.remember(1, &[FORGOTTEN_CLAIM]);
    sandbox.append_events([build_message_event("Is it true that Oda Lund takes vexlorine daily?")]);
    assert_eq!(sandbox.search_events(FORGOTTEN_WORD).len(), 1);
}

#[test]
fn undo_does_not_restore_a_forgotten_memory() {
    let (sandbox, path) = create_store();
    sandbox.remember(1, &["Oda orders the clay.", "--entity", "person:Oda Lund"]);
    sandbox.run_cycle(1);
    sandbox.run_successfully(&["forget", &path]);
    for _ in 0..2 {
        assert!(!sandbox.run_successfully(&["undo"]).contains(FORGOTTEN_WORD));
        assert_word_is_purged(&sandbox);
    }
}

#[test]
fn a_second_forget_deletes_nothing_else() {
    let sandbox = Sandbox::with_notes([
        build_note("archive/2026/areas/a.html", "An archived note."),
        build_note("areas/a.html", FORGOTTEN_CLAIM),
    ]);
    sandbox.run_successfully(&["forget", "areas/a.html"]);
    assert!(sandbox.run_expecting_failure(1, &["forget", "areas/a.html"]).contains("already forgotten"));
    assert!(sandbox.exists("archive/2026/areas/a.html"));
}

#[test]
fn other_memories_with_its_words_stay_and_are_named() {
    let sandbox = Sandbox::new();
    let forgotten_path = sandbox.remember(0, &["Takes no sugar.", "--entity", "person:Oda Lund"]);
    let similar_path = sandbox.remember(0, &["Takes no sugar.", "--entity", "person:Per Aas"]);
    assert_eq!(sandbox.run_json(&["forget", &forgotten_path])["similar"], json!([similar_path]));
    assert_eq!(sandbox.remember(1, &["Takes no sugar.", "--entity", "person:Per Aas"]), similar_path);
}

#[test]
fn a_line_shared_with_a_forgotten_note_blocks_no_other_note() {
    let sandbox = Sandbox::new();
    let save_note = |name: &str, text: &str| {
        sandbox.write_home_file(&format!("notes/{name}.md"), format!("{text}\n\nWritten with the weekly template."))
    };
    save_note("a", FORGOTTEN_CLAIM);
    save_note("b", "Per rows on Sundays.");
    sandbox.run_successfully(&["import", "notes"]);
    sandbox.run_successfully(&["forget", &sandbox.find_fact(FORGOTTEN_WORD).memory.path]);
    save_note("c", "Liv mends the nets.");
    sandbox.run_successfully(&["import", "notes"]);
    assert_eq!(sandbox.list_claims(), ["Liv mends the nets.", "Per rows on Sundays."]);
}

#[test]
fn no_web_page_shows_the_forgotten_text() {
    let (sandbox, path) = create_store();
    let run = sandbox.run_json(&["status"])["last_cycle"]["run"].as_str().unwrap().to_owned();
    let server = Server::start(&sandbox, &format_day(0));
    let routes = ["/".to_owned(), format!("/run?id={run}")];
    assert!(server.get(&routes[1]).text.contains(FORGOTTEN_WORD));
    sandbox.run_successfully(&["forget", &path]);
    for route in routes {
        let response = server.get(&route);
        assert_eq!(response.status, 200);
        assert!(!response.text.contains(FORGOTTEN_WORD), "{route}: {}", response.text);
    }
}

#[test]
fn a_cycle_that_waits_for_review_is_planned_again() {
    let mut sandbox = Sandbox::with_notes([build_note("areas/a.html", FORGOTTEN_CLAIM).with_entity("person:Oda Lund")]);
    sandbox.set_env("DORMOUSE_CYCLE__LANDING", "review");
    sandbox.run_cycle(0);
    sandbox.run_successfully(&["forget", "areas/a.html"]);
    assert_eq!(sandbox.run_git(&["branch", "--list", "dormouse/*"]), "");
    assert_word_is_purged(&sandbox);
}

#[test]
fn no_stored_reason_quotes_it() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", FORGOTTEN_CLAIM),
        build_note("areas/b.html", "Tea is at four."),
    ]);
    let reason = format!("It is wrong that {FORGOTTEN_CLAIM}");
    let arguments =
        json!({ "target_path": "areas/a.html", "title": "Oda", "body": "Oda takes nothing.", "reason": reason });
    sandbox.start_mcp(&format_day(1)).call_tool("memory_correct", arguments);
    sandbox.run_successfully(&["forget", "archive/2027/areas/a.html"]);
    assert_word_is_purged(&sandbox);

    let error = sandbox
        .start_mcp(&format_day(1))
        .call_tool_expecting_error("memory_archive", json!({ "path": "areas/b.html", "reason": reason }));
    assert!(error.contains("was forgotten"), "{error}");
}
