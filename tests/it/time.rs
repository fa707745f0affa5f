//! Time zones, times without an offset, expiry, and cycles under a wrong clock.

use dormouse::domain::event::{EventType, NewEvent};
use serde_json::json;

use crate::support::sources::build_message_event;
use crate::support::{Sandbox, build_note, format_day};

/// Returns stores in a zone 8 hours behind UTC: one configured by `TZ`, and one by `schedule.timezone`.
fn create_los_angeles_stores() -> [Sandbox; 2] {
    ["TZ", "DORMOUSE_SCHEDULE__TIMEZONE"].map(|variable| {
        let mut sandbox = Sandbox::new();
        sandbox.set_env(variable, "America/Los_Angeles");
        sandbox
    })
}

#[test]
fn an_evening_belongs_to_its_local_day() {
    for sandbox in create_los_angeles_stores() {
        let add_episode =
            |text: &str, now: &str| sandbox.run_json(&["remember", text, "--type", "episodic", "--now", now]);
        assert_eq!(
            add_episode("Went rowing.", "2026-01-12T19:00:00-08:00")["path"],
            "areas/inbox/20260112-went-rowing.html"
        );
        add_episode("went rowing", "2026-01-13T08:00:00-08:00");
        let now = "2026-01-13T09:00:00-08:00";
        sandbox.run_successfully(&["--run-once", "--now", now]);
        assert_eq!(sandbox.list_facts().len(), 2);
        assert_eq!(sandbox.search_field("gist", &["yesterday", "--now", now]), ["Went rowing."]);
        assert_eq!(sandbox.search_field("gist", &["rowing", "--before", "2026-01-13"]), ["Went rowing."]);
        assert!(sandbox.run_successfully(&["recall", "--now", now]).contains("[2026-01-12] Went rowing."));
    }
}

#[test]
fn a_date_is_the_same_day_in_every_zone() {
    for zone in ["Pacific/Honolulu", "UTC", "Pacific/Kiritimati"] {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("TZ", zone);
        sandbox.remember(0, &["The hull was tarred.", "--at", "2026-05-04"]);
        sandbox.write_home_file("notes/a.md", "---\ncreated: 2026-05-04\n---\nThe hull was painted.");
        sandbox.run_successfully(&["import", "notes"]);
        assert_eq!(sandbox.run_successfully(&["search", "hull"]).matches(", 2026-05-04)").count(), 2, "{zone}");
        assert_eq!(
            sandbox.search_field("gist", &["hull", "--after", "2026-05-04", "--before", "2026-05-05"]).len(),
            2,
            "{zone}"
        );
        assert_eq!(sandbox.search_field("gist", &["hull", "--before", "2026-05-04"]).len(), 0, "{zone}");

        sandbox.run_successfully(&["task", "add", "Launch", "--due", "2026-05-04"]);
        for (now, is_overdue) in [("2026-05-04T23:59:00", false), ("2026-05-05T00:00:00", true)] {
            assert_eq!(sandbox.run_json(&["task", "list", "--now", now])["tasks"][0]["overdue"], is_overdue, "{zone}");
        }
    }
}

#[test]
fn a_time_without_a_zone_is_local_in_input_and_utc_in_a_stored_file() {
    for sandbox in create_los_angeles_stores() {
        sandbox.remember(0, &["The tide was typed.", "--at", "2026-01-12T19:00"]);
        sandbox.write_home_file("notes/a.md", "---\ncreated: 2026-01-12T19:00\n---\nThe tide was imported.");
        sandbox.run_successfully(&["import", "notes"]);
        sandbox.commit_notes([build_note("areas/a.html", "The tide was stored.").with_created_at("2026-01-12T19:00")]);
        assert_eq!(
            sandbox.search_field("happened_at", &["tide"]),
            ["2026-01-12T19:00:00Z", "2026-01-13T03:00:00Z", "2026-01-13T03:00:00Z"]
        );
    }
}

#[test]
fn a_future_event_neither_decays_nor_is_the_last_contact() {
    let sandbox = Sandbox::with_notes([build_note("areas/a.html", "Oda called.").with_entity("person:Oda Lund")]);
    let path = sandbox.remember(
        0,
        &[
            "Oda sails to Oban.",
            "--type",
            "episodic",
            "--importance",
            "1",
            "--at",
            &format_day(200),
            "--entity",
            "person:Oda Lund",
        ],
    );
    sandbox.append_events([
        build_message_event("hello"),
        NewEvent { occurred_at: Some(format_day(200).parse().unwrap()), ..build_message_event("ahoy") },
    ]);
    sandbox.run_cycle(150);
    assert_eq!(sandbox.run_json(&["why", &path, "--now", &format_day(150)])["decay_score"], 0.0);
    assert!(
        sandbox.run_successfully(&["recall", "--now", &format_day(150)]).contains("The last message was 150 days ago.")
    );
    assert!(sandbox.read("resources/people/oda-lund.html").contains("last seen <time datetime=\"2027-01-01\">"));
    sandbox.run_cycle(240);
    assert_eq!(sandbox.run_json(&["why", &path, "--now", &format_day(240)])["state"], "decaying");
}

#[test]
fn an_expired_memory_is_left_out_or_marked() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", "The harbour is closed.").with_meta("valid-until", format_day(5)),
        build_note("areas/b.html", "The harbour pass is valid.")
            .with_meta("valid-until", format_day(5))
            .with_meta("importance", 9),
    ]);
    assert_eq!(sandbox.search_field("path", &["harbour", "--now", &format_day(4)]).len(), 2);
    let now = format_day(6);
    assert_eq!(sandbox.search_field("path", &["harbour", "--now", &now]), [""; 0]);
    assert_eq!(
        sandbox.search_field("expired_at", &["harbour", "--include-archived", "--now", &now]),
        [format_day(5), format_day(5)]
    );

    sandbox.run_cycle(6);
    assert!(
        sandbox
            .run_successfully(&["search", "harbour", "--now", &now])
            .contains("areas/b.html (semantic, expired 2027-01-06")
    );
    assert!(
        sandbox
            .run_successfully(&["recall", "harbour", "--now", &now])
            .contains("[expired 2027-01-06] The harbour pass")
    );
    let digest = sandbox.start_mcp(&now).call_tool("memory_recall", json!({ "query": "harbour" }));
    assert_eq!(digest["sections"]["memories"][0]["expired_at"], format_day(5));
}

#[test]
fn one_cycle_under_a_wrong_clock_loses_nothing() {
    for wrong_day in [4000, -4000] {
        let sandbox = Sandbox::with_notes([
            build_note("areas/a.html", "The mooring is paid for.").with_meta("valid-until", format_day(400)),
            build_note("areas/b.html", "Saw a seal.").with_type("episodic"),
        ]);
        sandbox.append_events([build_message_event("I'll send Oda the estimate by Friday.")]);
        sandbox.append_events([NewEvent { event_type: EventType::ToolResult, ..build_message_event("gondola: ok") }]);
        for days in [0, wrong_day, 1] {
            sandbox.run_cycle(days);
        }
        assert_eq!(sandbox.run_json(&["status"])["memories"], json!({ "active": 2, "decaying": 0, "archived": 0 }));
        assert_eq!(sandbox.list_open_questions().len(), 1);
        assert_eq!(sandbox.search_events("gondola").len(), 1);
    }
}

#[test]
fn messages_are_kept_and_tool_output_expires() {
    let sandbox = Sandbox::new();
    let event_types = [EventType::MessageIn, EventType::MessageOut, EventType::ToolResult];
    sandbox.append_events(
        event_types.map(|event_type| NewEvent {
            event_type,
            ..build_message_event(&format!("Is the gondola in {event_type}?"))
        }),
    );
    for days in [0, 400, 401] {
        sandbox.run_cycle(days);
    }
    assert_eq!(sandbox.search_events("gondola"), ["Is the gondola in message.in?", "Is the gondola in message.out?"]);
}

#[test]
fn a_pack_has_at_most_four_bytes_a_token() {
    let sandbox = Sandbox::with_notes(
        (0..10)
            .map(|index| build_note(&format!("areas/{index}.html"), &format!("{index} {}", "नमस्ते दुनिया ".repeat(20)))),
    );
    let pack = sandbox.run_successfully(&["recall", "--budget", "500"]);
    assert!((1000..=2000).contains(&pack.len()), "{} bytes", pack.len());
}

#[test]
fn a_wrong_clock_does_not_shorten_a_grace_period() {
    let sandbox = Sandbox::new();
    let path = sandbox.remember(0, &["We had lunch at the pier.", "--type", "episodic"]);
    sandbox.run_cycle(110);
    let decaying_file = sandbox.read(&path);
    sandbox.run_cycle(4000);
    assert!(!sandbox.exists(&path));
    sandbox.run_cycle(112);
    assert_eq!(sandbox.read(&path), decaying_file);
    sandbox.assert_cycle_commits_nothing(112);
}

#[test]
fn a_page_marks_a_claim_that_expired_after_the_last_cycle() {
    let note = build_note("areas/a.html", "Oda Lund has door code 4411.").with_entity("person:Oda Lund");
    let sandbox = Sandbox::with_notes([note.with_meta("valid-until", format_day(2))]);
    sandbox.run_cycle(0);
    for command in ["search", "recall"] {
        let output = sandbox.run_successfully(&[command, "Oda", "--now", &format_day(3)]);
        assert!(output.contains("] Oda Lund has door code 4411"), "{output}");
        assert!(output.contains("[expired 2027-"), "{output}");
    }
}

#[test]
fn a_correction_keeps_the_event_time_and_the_expiry() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/code.html", "The door code is 4411.").with_meta("valid-until", format_day(9))
    ]);
    let visit = sandbox.remember(0, &["Dentist visit with Kim.", "--type", "episodic", "--at", "2027-12-01"]);
    let correct = |path: &str, body: &str| {
        let arguments = json!({ "target_path": path, "title": "Corrected", "reason": "wrong", "body": body });
        let report = sandbox.start_mcp(&format_day(1)).call_tool("memory_correct", arguments);
        sandbox.read_memory(report["path"].as_str().unwrap())
    };
    assert_eq!(correct(&visit, "Dentist visit with Lee.").get_effective_time().to_file_string(), "2027-12-01");
    assert_eq!(
        correct("areas/code.html", "The door code is 4412.").get_meta("memhtml-valid-until"),
        Some(&*format_day(9))
    );
}
