//! The search and query routes: thresholds, filters, and isolation between animas.

use serde_json::{Value, json};

use super::{DEFAULT_ANIMA_ID, NOON, build_message_body, create_anima, trigger_cycle};
use crate::support::full_cycle_fixture::{CYCLE_DAY, DECAYED_ARCHIVE_PATH};
use crate::support::search::get_column;
use crate::support::server::Server;
use crate::support::{Sandbox, build_note, format_day, wait_until};

fn post_query(server: &Server, route: &str, anima: &str, query: &str, mut parameters: Value) -> Value {
    parameters["anima_id"] = json!(anima);
    parameters["query"] = json!(query);
    server.post(route, &parameters).expect_json(200)
}

fn search_memories(server: &Server, query: &str, parameters: Value) -> Value {
    let hits = post_query(server, "/memories/search/semantic", DEFAULT_ANIMA_ID, query, parameters);
    hits.as_array().unwrap().iter().map(|hit| hit["memory"].clone()).collect()
}

#[test]
fn the_default_threshold_keeps_answers_and_drops_chance_matches() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", "The staging database listens on port 5433."),
        build_note("areas/b.html", "The ferry leaves the port at dawn."),
        build_note("areas/c.html", "Move the staging database.").with_task_status("todo"),
    ]);
    let server = Server::start(&sandbox, NOON);
    let search_summaries = |query, parameters| get_column(&search_memories(&server, query, parameters), "summary");
    let question = "Which port does the staging database use?";
    assert_eq!(search_summaries(question, json!({})), ["The staging database listens on port 5433."]);
    assert_eq!(search_summaries(question, json!({ "threshold": 0 })).len(), 2);
    assert_eq!(search_summaries(question, json!({ "threshold": 0, "limit": 1 })).len(), 1);
    assert!(search_summaries("zqxv plorf", json!({ "threshold": 0 })).is_empty());
}

#[test]
fn a_decayed_memory_keeps_its_id_and_is_still_found() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let server = Server::start(&sandbox, &format_day(CYCLE_DAY).replace("T03", "T12"));
    let before = search_memories(&server, "tea by the window", json!({}))[0].clone();
    assert_eq!(trigger_cycle(&server, DEFAULT_ANIMA_ID)["memories_archived"], 2);
    let after = &search_memories(&server, "tea by the window", json!({}))[0];
    assert_eq!(after["id"], before["id"]);
    assert_eq!(after["meta"]["path"], json!(DECAYED_ARCHIVE_PATH));
    assert_eq!(search_memories(&server, "tea by the window", json!({ "state": "active" })), json!([]));
    assert_eq!(get_column(&server.get("/memories?state=archived").expect_json(200), "state"), ["archived"; 2]);
}

#[test]
fn a_query_obeys_its_sources_exclusions_times_and_budget() {
    let long_body = "It took the whole afternoon and most of the evening. ".repeat(8);
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", "The kiln cracked.")
            .with_type("episodic")
            .with_created_at("2026-12-20T00:00:00Z")
            .with_body(&long_body),
        build_note("areas/b.html", "The kiln is electric.")
            .with_created_at("2026-06-01T00:00:00Z")
            .with_body(&long_body),
    ]);
    let server = Server::start(&sandbox, NOON);
    let run_query = |parameters| post_query(&server, "/query", DEFAULT_ANIMA_ID, "kiln", parameters);
    let list_sources = |parameters| get_column(&run_query(parameters)["results"], "source");
    assert_eq!(list_sources(json!({ "sources": ["knowledge"] })), ["knowledge"]);
    assert_eq!(list_sources(json!({ "sources": ["memories"] })), ["memory"; 2]);
    assert!(list_sources(json!({ "sources": ["identity"] })).is_empty());
    assert_eq!(list_sources(json!({ "time_range": { "after": "2026-12-01T00:00:00Z" } })), ["memory"]);
    let ids = get_column(&run_query(json!({}))["results"], "id");
    assert_eq!(get_column(&run_query(json!({ "exclude_ids": [ids[0]] }))["results"], "id"), ids[1..]);
    let get_context_length = |parameters| run_query(parameters)["context"].as_str().unwrap().len();
    assert!(get_context_length(json!({})) > 800);
    assert!((1..=400).contains(&get_context_length(json!({ "max_tokens": 100 }))));
    server.post("/query", &json!({ "anima_id": DEFAULT_ANIMA_ID, "query": "kiln", "max_tokens": 99 })).expect_json(422);
}

#[test]
fn animas_are_isolated_from_each_other() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let owner = create_anima(&server, "Owner");
    let other = create_anima(&server, "Other");
    server.post("/events", &build_message_body(&owner, "I always want marzipan with my tea.")).expect_json(201);
    server
        .post("/identities", &json!({ "anima_id": owner, "communication_style": "sweet as marzipan" }))
        .expect_json(201);
    assert_eq!(trigger_cycle(&server, &owner)["memories_created"], 1);
    for anima in [owner.as_str(), &other, DEFAULT_ANIMA_ID] {
        let posted = ["/query", "/memories/search/semantic", "/knowledge/search/semantic"]
            .map(|route| post_query(&server, route, anima, "marzipan", json!({})).to_string());
        let fetched = [
            format!("/events?anima_id={anima}"),
            format!("/memories?anima_id={anima}"),
            format!("/identities/anima/{anima}"),
            format!("/animas/{anima}/memory-packs/latest"),
            format!("/search?anima={anima}"),
        ];
        for text in posted.into_iter().chain(fetched.map(|path| server.get(&path).text)) {
            assert_eq!(text.contains("marzipan"), anima == owner, "{text}");
        }
    }
}

#[test]
fn animas_run_scheduled_cycles_after_a_restart() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let anima = create_anima(&server, "Sleeper");
    server.post("/events", &build_message_body(&anima, "I always want the lights off at night.")).expect_json(201);
    trigger_cycle(&server, DEFAULT_ANIMA_ID);
    assert!(server.terminate());
    let server = Server::start(&sandbox, "2027-01-03T03:00:05Z");
    wait_until("it has slept", || server.get(&format!("/dreams/sessions?anima_id={anima}")).text != "[]");
    assert!(server.get(&format!("/knowledge?anima_id={anima}")).text.contains("lights off"));
}
