//! Decay and retention.

use dormouse::curation::phases::select_phases;
use dormouse::domain::commit_source::PhaseId;
use dormouse::ops::cycle::Cycle;
use dormouse::util::time::Time;

use crate::support::full_cycle_fixture::{CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, REFERRER_PATH};
use crate::support::{Sandbox, build_note, format_day};

fn explain_memory(sandbox: &Sandbox, path: &str, day: i32) -> serde_json::Value {
    sandbox.run_json(&["why", path, "--now", &format_day(day)])
}

fn record_use(sandbox: &Sandbox, path: &str, day: i32) {
    let store = sandbox.open_store();
    store
        .open_state_db()
        .unwrap()
        .record_use(&store.read_memory(path).unwrap().memory, format_day(day).parse().unwrap())
        .unwrap();
}

/// Inserts the access row that the memhtml CLI's `read` would write for `path` on `day`.
fn record_memhtml_read(sandbox: &Sandbox, path: &str, day: i32) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(sandbox.root.join(".memhtml/state.db")).unwrap();
    let columns = "path TEXT PRIMARY KEY, access_count, reinforcement_count, outcome_score REAL, last_accessed_at, last_reinforced_at, updated_at";
    connection.execute(&format!("CREATE TABLE IF NOT EXISTS access ({columns})"), []).unwrap();
    connection.execute("INSERT INTO access VALUES (?1, 1, 0, 0, ?2, NULL, ?2)", [path, &format_day(day)]).unwrap();
    connection
}

#[test]
fn time_decays_memories_and_runs_do_not() {
    let single_run_store = Sandbox::with_notes([
        build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode(),
        build_note(FACT_PATH, "Kilns are hot.").with_meta("confidence", "0.80"),
    ]);
    let hourly_store = single_run_store.copy();
    let fact = single_run_store.read(FACT_PATH);
    let store = hourly_store.open_store();
    let end: Time = format_day(30).parse().unwrap();
    for remaining_hours in (0..720).rev() {
        let cycle = Cycle::new(&store, end.add_days(-f64::from(remaining_hours) / 24.0));
        let phases = select_phases(&[PhaseId::DecayScoring]);
        let report = Cycle { phases, ..cycle }.run();
        assert!(report.is_success());
    }
    single_run_store.run_cycle(30);
    for path in [DECAYED_PATH, FACT_PATH] {
        let get_scores = |sandbox| {
            ["state", "decay_score", "recency_score"].map(|key| explain_memory(sandbox, path, 30)[key].clone())
        };
        assert_eq!(get_scores(&single_run_store), get_scores(&hourly_store));
    }
    assert_eq!(hourly_store.run_git(&["rev-list", "--count", "--grep=decay-scoring", "HEAD"]), "1");
    assert_eq!(hourly_store.read(FACT_PATH), fact);
}

#[test]
fn unimportant_episodes_decay_in_weeks_facts_after_a_year_and_exempt_memories_never() {
    let exempt_notes = [
        build_note("areas/a.html", "Avoid peanuts.").with_type("episodic").with_meta("importance", 8),
        build_note("areas/b.html", "Took the ferry.").into_unimportant_episode().with_meta("tag", "Pinned"),
        build_note("areas/c.html", "Likes tabs.").with_type("user_preference"),
        build_note("areas/d.html", "Wedge the clay first.").with_type("procedural"),
        build_note("areas/e.html", "We chose stoneware.").with_type("verdict"),
        build_note("areas/f.html", "Refunds came first.").with_type("precedent"),
    ];
    let sandbox = Sandbox::with_notes(exempt_notes.iter().cloned().chain([
        build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode(),
        build_note(FACT_PATH, "Kilns are hot."),
    ]));
    let run_and_get_states = |day| {
        sandbox.run_cycle(day);
        [DECAYED_PATH, FACT_PATH].map(|path| explain_memory(&sandbox, path, day)["state"].as_str().unwrap().to_owned())
    };
    assert_eq!(run_and_get_states(10), ["active", "active"]);
    assert_eq!(run_and_get_states(28), ["decaying", "active"]);
    assert_eq!(run_and_get_states(57), ["decaying", "active"]);
    assert_eq!(run_and_get_states(366), ["archived", "active"]);
    assert_eq!(run_and_get_states(2000), ["archived", "decaying"]);
    assert_eq!(run_and_get_states(4000), ["archived", "decaying"]);
    for note in exempt_notes {
        assert_eq!(sandbox.read(&note.path), note.to_html());
        assert_eq!(explain_memory(&sandbox, &note.path, 4000)["decay_score"], 0.0);
    }
}

#[test]
fn the_first_cycle_on_an_old_store_archives_nothing() {
    let sandbox = Sandbox::with_notes([build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode()]);
    assert_eq!(sandbox.run_cycle(900)["memories"], serde_json::json!({ "active": 0, "decaying": 1, "archived": 0 }));
}

#[test]
fn a_use_reactivates_a_memory_and_extends_its_lifetime() {
    let sandbox = Sandbox::with_notes([build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode()]);
    let original = sandbox.read(DECAYED_PATH);
    sandbox.run_cycle(30);
    record_use(&sandbox, DECAYED_PATH, 31);
    sandbox.run_cycle(32);
    assert_eq!(sandbox.read(DECAYED_PATH), original);
    assert!(explain_memory(&sandbox, DECAYED_PATH, 32)["lifetime_days"].as_f64().unwrap() > 100.0);
}

#[test]
fn a_used_memory_is_restored_from_the_archive_with_its_links() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.run_cycle(CYCLE_DAY);
    record_use(&sandbox, DECAYED_ARCHIVE_PATH, CYCLE_DAY + 1);
    sandbox.run_cycle(CYCLE_DAY + 2);
    assert_eq!(
        sandbox.read(DECAYED_PATH),
        build_note(DECAYED_PATH, "Had tea by the window.").into_unimportant_episode().to_html()
    );
    assert!(sandbox.read(REFERRER_PATH).contains(&format!("\"/{DECAYED_PATH}\"")));
    sandbox.assert_cycle_commits_nothing(CYCLE_DAY + 2);
}

#[test]
fn uses_from_the_memhtml_cli_count_follow_moves_and_reach_a_clone() {
    let sandbox = Sandbox::with_notes([build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode()]);
    let connection = record_memhtml_read(&sandbox, DECAYED_PATH, 20);
    assert_eq!(sandbox.run_cycle(30)["memories"]["active"], 1);
    for day in [2000, 2040] {
        sandbox.run_cycle(day);
    }
    let archived = sandbox.list_files("archive").remove(0);
    assert_eq!(connection.query_row("SELECT path FROM access", [], |row| row.get::<_, String>(0)).unwrap(), archived);
    std::fs::remove_file(sandbox.root.join(".memhtml/state.db")).unwrap();
    assert!(
        sandbox
            .read(".memhtml/state/access.jsonl")
            .starts_with(&format!(r#"{{"path":"{archived}","accessCount":1,"reinforcementCount":0,"outcomeScore":0,"#))
    );
    assert_eq!(explain_memory(&sandbox, DECAYED_PATH, 2040)["uses"], 1);
}

#[test]
fn the_daily_cap_holds_however_many_cycles_run() {
    let sandbox = Sandbox::with_notes((0..45).map(|index| {
        build_note(&format!("areas/journal/{index}.html"), &format!("Trifle {index}.")).into_unimportant_episode()
    }));
    sandbox.run_cycle(30);
    assert_eq!(sandbox.run_cycle(60)["memories"]["archived"], 20);
    assert_eq!(
        sandbox.run_json(&["--run-once", "--now", &format_day(60).replace("T03", "T22")])["memories"]["archived"],
        20
    );
    assert_eq!(sandbox.run_cycle(61)["memories"]["archived"], 40);
}

#[test]
fn a_link_from_an_active_memory_keeps_an_episode() {
    let sandbox = Sandbox::with_notes([
        build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode(),
        build_note(FACT_PATH, "Tea stains mugs.").with_link("caused-by", DECAYED_PATH),
    ]);
    for day in [30, 300] {
        sandbox.run_cycle(day);
    }
    assert!(sandbox.exists(DECAYED_PATH));
}

#[test]
fn expired_memories_are_archived_and_important_ones_get_three_reprieves() {
    let build_expiring_note = |path, claim| build_note(path, claim).with_meta("valid-until", "2027-01-10");
    let sandbox = Sandbox::with_notes([
        build_expiring_note("areas/sale.html", "Clay is half price."),
        build_expiring_note(FACT_PATH, "The gas is off.").with_meta("importance", 9),
    ]);
    let run_and_count_archived = |day| sandbox.run_cycle(day)["memories"]["archived"].as_u64().unwrap();
    assert_eq!(run_and_count_archived(5), 0);
    assert_eq!(run_and_count_archived(10), 1);
    assert_eq!(run_and_count_archived(50), 1);
    assert!(sandbox.read(FACT_PATH).contains("valid-until\" content=\"2027-01-10\""));
    assert!(sandbox.read(FACT_PATH).contains("reprieved-until\" content=\"2027-02-21"));
    assert_eq!(run_and_count_archived(51), 2);
}

#[test]
fn an_unreadable_importance_is_reported_and_prevents_decay() {
    let sandbox = Sandbox::with_notes([build_note(DECAYED_PATH, "Had tea.")
        .with_type("episodic")
        .with_meta("importance", "high")]);
    assert!(
        sandbox
            .run_successfully(&["--run-once", "--now", &format_day(900)])
            .contains("its memhtml-importance is \"high\"")
    );
    assert_eq!(explain_memory(&sandbox, DECAYED_PATH, 900)["state"], "active");
}
