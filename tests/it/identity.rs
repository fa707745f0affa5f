//! Memory identity: when identical text is one memory, and when its scope makes it another.

use std::collections::BTreeSet;

use dormouse::domain::event::NewEvent;
use serde_json::json;

use crate::support::sources::build_message_event;
use crate::support::{Answer, Sandbox, build_note, format_day};

const RULE: &str = "Always lint before a commit.";

fn build_dated_message(text: &str, days: i32, meta: serde_json::Value) -> NewEvent {
    NewEvent {
        occurred_at: Some(format_day(days).parse().unwrap()),
        meta: meta.as_object().unwrap().clone(),
        ..build_message_event(text)
    }
}

#[track_caller]
fn assert_hashes_are_unique(sandbox: &Sandbox, expected_count: usize) {
    let hashes: BTreeSet<_> = sandbox.list_facts().iter().map(|parsed| parsed.memory.hash).collect();
    assert_eq!(sandbox.list_facts().len(), expected_count);
    assert_eq!(hashes.len(), expected_count);
    sandbox.run_successfully(&["doctor"]);
}

#[test]
fn another_workspace_entity_or_day_makes_another_memory() {
    let sandbox = Sandbox::new();
    let requests: [&[&str]; 9] = [
        &[RULE],
        &[RULE, "--workspace", "atlas"],
        &[RULE, "--workspace", "beacon"],
        &["Takes no sugar.", "--entity", "person:Oda Lund"],
        &["Takes no sugar.", "--entity", "person:Per Aas"],
        &["Is read-only.", "--entity", "service:billing"],
        &["Is read-only.", "--entity", "database:orders"],
        &["The pump stalled.", "--type", "episodic", "--at", "2026-12-01"],
        &["The pump stalled.", "--type", "episodic", "--at", "2026-12-02"],
    ];
    let mut paths = Vec::new();
    for arguments in requests {
        paths.push(sandbox.remember(0, arguments));
    }
    assert_hashes_are_unique(&sandbox, requests.len());

    let head = sandbox.get_head();
    let mut retried_paths = Vec::new();
    for arguments in requests {
        retried_paths.push(sandbox.remember(0, arguments));
    }
    assert_eq!(retried_paths, paths);
    assert_eq!(sandbox.get_head(), head);

    assert_eq!(sandbox.run_cycle(1)["questions"], 0);
    assert_hashes_are_unique(&sandbox, requests.len());
    assert_eq!(sandbox.search_field("path", &["lint", "--workspace", "beacon"]), [paths[2].as_str()]);
    assert_eq!(sandbox.search_field("path", &["pump", "--after", "2026-12-02"]), [paths[8].as_str()]);
}

#[test]
fn many_memories_with_one_text_are_told_apart_in_one_batch() {
    let sandbox = Sandbox::new();
    let lines =
        (0..150).chain(0..150).map(|index| json!({ "body": "Opted out.", "entity": format!("customer:c{index}") }));
    let file = sandbox.write_home_file("batch.jsonl", lines.map(|line| format!("{line}\n")).collect::<String>());
    let summary = &sandbox.run_json(&["remember", "--file", file.to_str().unwrap()])["summary"];
    assert_eq!(summary["written"], 150);
    assert_eq!(summary["deduped"], 150);
    assert_hashes_are_unique(&sandbox, 150);
}

#[test]
fn a_repeat_applies_its_tags_importance_and_entities() {
    let sandbox = Sandbox::new();
    let text = "Oda Lund works at Nordkiln.";
    let path = sandbox.remember(0, &[text, "--entity", "person:Oda Lund", "--tag", "work"]);
    let repeat_arguments = [text, "--entity", "org:Nordkiln", "--tag", "Work", "--tag", "pinned", "--importance", "9"];
    assert_eq!(sandbox.remember(1, &repeat_arguments), path);
    let memory = sandbox.read_memory(&path);
    assert_eq!(*memory.entities, ["person:Oda Lund", "org:Nordkiln"]);
    assert_eq!(*memory.tags, ["work", "pinned"]);
    assert_eq!(memory.importance, 9);

    let head = sandbox.get_head();
    sandbox.remember(2, &repeat_arguments);
    sandbox.remember(2, &[text]);
    assert_eq!(sandbox.get_head(), head);
}

#[test]
fn a_task_that_is_added_again_is_not_duplicated() {
    let sandbox = Sandbox::new();
    for due in ["2027-02-01", "2027-02-01", "2027-03-01"] {
        sandbox.run_successfully(&["task", "add", "Water the ferns", "--due", due]);
    }
    assert_eq!(sandbox.run_json(&["task", "list"])["total"], 2);
}

#[test]
fn a_value_can_change_back() {
    let statements = ["The main office is Bergen.", "The main office is Tromso.", "The main office is Bergen."];
    for source in ["remember", "events", "events in one run"] {
        let sandbox = Sandbox::new();
        for (days, text) in (0..).zip(statements) {
            if source == "remember" {
                sandbox.remember(days, &[text]);
            } else {
                sandbox.append_events([build_dated_message(text, days, json!({}))]);
            }
            if source == "events" {
                sandbox.run_cycle(days);
            }
        }
        sandbox.run_cycle(3);
        let [question] = &sandbox.list_open_questions()[..] else { panic!("{source}: expected one question") };
        sandbox.answer_question(question, Answer::Yes, 3);
        assert_eq!(sandbox.list_claims(), [statements[0]], "{source}");
    }
}

#[test]
fn last_wins_replaces_only_an_earlier_value_that_conflicts() {
    let sandbox = Sandbox::new();
    for (text, at) in [
        ("The main office is in Bergen.", "2026-06-01"),
        ("The main office is in Tromso.", "2025-01-01"),
        ("The user is allergic to nuts.", "2026-01-01"),
        ("The user is allergic to eggs.", "2026-02-01"),
    ] {
        sandbox.run_successfully(&["remember", text, "--at", at, "--last-wins", "--now", &format_day(0)]);
    }
    assert_eq!(
        sandbox.list_claims(),
        ["The main office is in Bergen.", "The user is allergic to eggs.", "The user is allergic to nuts."]
    );
    assert_eq!(sandbox.search_field("gist", &["office", "--as-of", "2025-06-01"]), ["The main office is in Tromso."]);
}

#[test]
fn distinct_workspace_names_never_share_a_directory() {
    let sandbox = Sandbox::new();
    let long_names = ["a", "b"].map(|suffix| "x".repeat(90) + suffix);
    let names = ["F#", "F*", "f", "my_app", "my-app", "my.app", "🦊", "🐻", &long_names[0], &long_names[1]];
    let mut paths = Vec::new();
    for name in names {
        paths.push(sandbox.remember(0, &[RULE, "--workspace", name]));
    }
    let directories: BTreeSet<&str> = paths.iter().map(|path| path.split('/').nth(1).unwrap()).collect();
    assert_eq!(directories.len(), names.len());
    for (name, path) in names.iter().zip(&paths) {
        assert_eq!(sandbox.search_field("path", &["lint", "--workspace", name]), [path.as_str()], "{name}");
    }
    let directory = paths[0].split('/').nth(1).unwrap();
    assert_eq!(sandbox.remember(0, &[RULE, "--workspace", directory]), paths[0]);
    assert_eq!(sandbox.remember(0, &[RULE, "--workspace", "My App"]), paths[4]);
}

#[test]
fn two_repositories_with_one_name_are_two_workspaces() {
    let sandbox = Sandbox::new();
    for (directory, port) in [("/srv/atlas/api", 81), ("/srv/beacon/api", 82)] {
        let meta = json!({ "workspace": "api", "workspace_directory": directory });
        sandbox.append_events([build_dated_message(&format!("The server runs on port {port}."), 0, meta)]);
    }
    assert_eq!(sandbox.run_cycle(0)["questions"], 0);
    for (workspace, port) in [("api", 81), ("/srv/atlas/api", 81), ("/srv/beacon/api", 82)] {
        assert_eq!(
            sandbox.search_field("gist", &["port", "--workspace", workspace]),
            [format!("The server runs on port {port}.")]
        );
    }
}

#[test]
fn a_pack_contains_nothing_from_another_workspace() {
    let sandbox = Sandbox::new();
    sandbox.remember(0, &["Per signs the contracts.", "--entity", "person:Per Aas", "--workspace", "beacon"]);
    sandbox.append_events(["atlas", "beacon"].map(|name| build_dated_message(RULE, 0, json!({ "workspace": name }))));
    sandbox.append_events([build_dated_message("The relay runs on port 9120.", 0, json!({ "workspace": "beacon" }))]);
    sandbox.run_cycle(0);
    sandbox.append_events([build_dated_message("Is the lighthouse booked?", 0, json!({ "workspace": "beacon" }))]);
    let packs = ["atlas", "beacon"]
        .map(|name| sandbox.run_successfully(&["recall", "--workspace", name, "--now", &format_day(1)]));
    assert!(packs[0].contains(RULE), "{}", packs[0]);
    for text in ["contracts", "9120", "lighthouse"] {
        assert!(!packs[0].contains(text), "{}", packs[0]);
        assert!(packs[1].contains(text), "{}", packs[1]);
    }
}

#[test]
fn only_a_whole_trusted_sentence_makes_a_statement_known() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", "Nobody believes that the vault is in Bergen."),
        build_note("areas/b.html", "The offset is -5."),
    ]);
    sandbox.append_events([build_message_event("> The gate closes at 22:00.")]);
    sandbox.run_cycle(0);
    sandbox.append_events(
        ["The vault is in Bergen.", "The offset is 5.", "The gate closes at 22:00."].map(build_message_event),
    );
    sandbox.run_cycle(1);
    let trusted: Vec<String> = sandbox
        .list_facts()
        .into_iter()
        .filter(|parsed| !parsed.memory.is_untrusted())
        .map(|parsed| parsed.memory.claim)
        .collect();
    for claim in ["The vault is in Bergen.", "The offset is 5.", "The gate closes at 22:00."] {
        assert!(trusted.iter().any(|trusted_claim| trusted_claim == claim), "{claim} is not among {trusted:?}");
    }
}

#[test]
fn the_rest_of_a_message_stays_searchable() {
    let sandbox = Sandbox::new();
    sandbox.append_events([build_message_event("The relay runs on port 9120. Could you check the gondola?")]);
    sandbox.run_cycle(0);
    assert_eq!(sandbox.search_events("gondola"), ["Could you check the gondola?"]);
    assert_eq!(sandbox.search_events("relay"), [""; 0]);
}

#[test]
fn events_are_distilled_again_after_a_hard_reset() {
    let sandbox = Sandbox::new();
    let head = sandbox.get_head();
    sandbox.append_events([build_message_event("The relay runs on port 9120.")]);
    sandbox.run_cycle(0);
    sandbox.run_git(&["reset", "-q", "--hard", &head]);
    assert_eq!(sandbox.search_events("relay").len(), 1);
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_claims(), ["The relay runs on port 9120."]);
}

#[test]
fn control_sequences_are_removed_from_events_notes_and_requests() {
    let sandbox = Sandbox::new();
    sandbox.append_events([build_message_event("The relay\0 runs on port \x1b[1;31m9120\x1b[0m.")]);
    sandbox.run_cycle(0);
    sandbox.write_home_file("notes/a.md", "The tests \x1b[32mpassed\x1b[m today.");
    sandbox.run_successfully(&["import", "notes"]);
    let file = sandbox
        .write_home_file("a.jsonl", json!({ "body": "The \x1b[1mdoor\x1b[0m sticks.", "importance": 6.0 }).to_string());
    sandbox.run_successfully(&["remember", "--file", file.to_str().unwrap()]);
    assert_eq!(sandbox.list_claims(), ["The door sticks.", "The relay runs on port 9120.", "The tests passed today."]);
    assert_eq!(sandbox.find_fact("door").memory.importance, 6);
}

#[test]
fn an_import_tells_link_targets_table_cells_and_workspaces_apart() {
    let sandbox = Sandbox::new();
    let assert_import_counts = |expected: [u64; 3], arguments: &[&str]| {
        let report = sandbox.run_json(&[&["import"], arguments].concat());
        assert_eq!(["imported", "superseded", "unchanged"].map(|count| report[count].as_u64().unwrap()), expected);
    };
    sandbox.write_home_file("notes/wiki.md", "See [the guide](https://example.org/v1).");
    sandbox.write_home_file("notes/shifts.md", "|who|early|late|\n|-|-|-|\n|Oda|x||\n");
    sandbox.write_home_file(
        "notes/MEMORY.md",
        "- Closed [the ticket](https://example.org/1) today\n- Closed [the ticket](https://example.org/2) today\n",
    );
    assert_import_counts([4, 0, 0], &["notes", "--workspace", "atlas"]);
    assert_import_counts([0, 0, 4], &["notes", "--workspace", "atlas"]);
    sandbox.write_home_file("notes/wiki.md", "See [the guide](https://example.org/v2).");
    sandbox.write_home_file("notes/shifts.md", "|who|early|late|\n|-|-|-|\n|Oda||x|\n");
    assert_import_counts([0, 2, 2], &["notes", "--workspace", "atlas"]);
    assert_import_counts([4, 0, 0], &["notes", "--workspace", "beacon"]);
    assert_import_counts([0, 0, 4], &["notes", "--workspace", "beacon"]);
    sandbox.run_cycle(1);
    assert_hashes_are_unique(&sandbox, 8);
    assert_eq!(sandbox.run_git(&["grep", "-l", "example.org/v2", "--", "projects"]).lines().count(), 2);
}

#[test]
fn a_correction_can_change_entities() {
    let sandbox = Sandbox::new();
    sandbox.remember(0, &["Per Aas rows on Sundays.", "--entity", "person:Per Aas"]);
    for (body, entities, expected) in [
        ("Per Aas keeps the bees.", None, "person:Per Aas"),
        ("She keeps the goats.", None, "person:Oda Lund"),
        ("Somebody keeps the hens.", Some(["person:Liv Moe"]), "person:Liv Moe"),
    ] {
        let path = sandbox.remember(0, &["Oda Lund keeps the animals.", "--entity", "person:Oda Lund"]);
        let arguments =
            json!({ "target_path": path, "title": "Animals", "reason": "wrong", "body": body, "entities": entities });
        let corrected = sandbox.start_mcp(&format_day(1)).call_tool("memory_correct", arguments);
        assert_eq!(*sandbox.read_memory(corrected["path"].as_str().unwrap()).entities, [expected]);
    }
}

#[test]
fn a_path_stays_reserved_for_the_memory_that_left_it() {
    let path = "resources/facts/the-relay-runs-on-port-9120.html";
    let sandbox =
        Sandbox::with_notes([build_note(path, "An older note."), build_note("areas/a.html", "Another note.")]);
    for path in [path, "areas/a.html"] {
        sandbox.start_mcp(&format_day(0)).call_tool("memory_archive", json!({ "path": path, "reason": "old" }));
    }
    sandbox.append_events([build_message_event("The relay runs on port 9120.")]);
    sandbox.run_cycle(1);
    assert_eq!(sandbox.run_json(&["restore", path])["from"], format!("archive/2027/{path}"));

    sandbox.remember(1, &["A newcomer.", "--path", "areas/a.html"]);
    assert_eq!(sandbox.run_json(&["restore", "archive/2027/areas/a.html"])["path"], "areas/a-2.html");
}

#[test]
fn last_wins_counts_a_repeat_and_stores_an_outdated_value_once() {
    let sandbox = Sandbox::new();
    let current_path = sandbox.remember(0, &["The primary region is Frankfurt."]);
    sandbox.run_successfully(&["remember", "The primary region is Frankfurt.", "--last-wins", "--now", &format_day(6)]);
    for _ in 0..2 {
        sandbox.run_successfully(&[
            "remember",
            "The primary region is Dublin.",
            "--at",
            &format_day(2),
            "--last-wins",
            "--now",
            &format_day(7),
        ]);
        sandbox.run_successfully(&["task", "add", "Pay the mooring.", "--status", "done", "--now", &format_day(7)]);
    }
    assert!(sandbox.exists(&current_path));
    assert_eq!(sandbox.list_files("archive").len(), 2);
}

#[test]
fn an_undone_memory_does_not_block_its_words_in_another_workspace() {
    let sandbox = Sandbox::new();
    let text = "The staging database runs on port 5433.";
    sandbox.append_events([build_dated_message(text, 0, json!({ "workspace": "shop" }))]);
    sandbox.run_cycle(0);
    sandbox.run_successfully(&["undo"]);
    sandbox.append_events(["shop", "blog"].map(|name| build_dated_message(text, 1, json!({ "workspace": name }))));
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("projects"), ["projects/blog/the-staging-database-runs-on-port-5433.html"]);
}
