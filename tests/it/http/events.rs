//! Creating animas and posting events.

use std::fs;

use serde_json::{Value, json};

use super::{DEFAULT_ANIMA_ID, NOON, UNKNOWN_ID, build_message_body, create_anima};
use crate::support::Sandbox;
use crate::support::search::get_column;
use crate::support::server::{HttpResponse, Server};

fn with_field(mut event: Value, field: &str, value: Value) -> Value {
    event[field] = value;
    event
}

#[test]
fn acknowledged_animas_and_events_survive_a_kill() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let anima = create_anima(&server, "Scout");
    let send_events = |client: usize| -> Vec<String> {
        let build_event = |index| build_message_body(&anima, &format!("client {client} says {index}"));
        (0..12)
            .map(|index| {
                server.post("/api/events", &build_event(index)).expect_json(201)["id"].as_str().unwrap().to_owned()
            })
            .collect()
    };
    let mut acknowledged: Vec<String> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..16).map(|client| scope.spawn(move || send_events(client))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    drop(server);

    let server = Server::start(&sandbox, NOON);
    let mut stored = get_column(&server.get(&format!("/api/events?anima_id={anima}&limit=200")).expect_json(200), "id");
    stored.sort();
    acknowledged.sort();
    assert_eq!(stored, acknowledged);
    assert_eq!(server.get(&format!("/animas/{anima}")).expect_json(200)["name"], "Scout");
    assert_eq!(server.get("/events").expect_json(200), json!([]));
}

#[test]
fn a_dedupe_key_stores_once_for_each_anima() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let build_keyed_event = |anima| with_field(build_message_body(anima, "only once"), "dedupe_key", json!("k1"));
    let mut statuses: Vec<u16> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..8)
            .map(|_| scope.spawn(|| server.post("/events", &build_keyed_event(DEFAULT_ANIMA_ID)).status))
            .collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(get_column(&server.get("/events").expect_json(200), "content"), ["only once"]);
    server.post("/events", &build_keyed_event(&create_anima(&server, "Other"))).expect_json(201);
}

#[test]
fn a_bad_field_is_named_in_a_422() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let cases = [
        ("anima_id", json!("scout")),
        ("event_type", json!("TOOL_CALL")),
        ("content", json!(null)),
        ("content", json!(7)),
        ("content", json!("x".repeat(1024 * 1024 + 1))),
        ("role", json!("r".repeat(51))),
        ("occurred_at", json!("last Tuesday")),
        ("meta", json!([1])),
        ("importance_score", json!(1.5)),
    ];
    for (field, value) in cases {
        let problem = &server
            .post("/api/events", &with_field(build_message_body(DEFAULT_ANIMA_ID, "hi"), field, value.clone()))
            .expect_json(422)["detail"][0];
        assert_eq!(problem["loc"], json!(["body", field]));
        assert_eq!(problem["input"], value);
        assert!(problem["type"].is_string());
        assert!(problem["msg"].is_string());
    }
    let get_error_location = |response: HttpResponse| response.expect_json(422)["detail"][0]["loc"].clone();
    for body in ["", "{", "[]", &"[".repeat(100_000)] {
        assert_eq!(get_error_location(server.send_authenticated("POST", "/events", body)), json!(["body"]));
    }
    assert_eq!(get_error_location(server.get("/events?limit=201")), json!(["query", "limit"]));
    assert_eq!(get_error_location(server.get("/events?offset=-1")), json!(["query", "offset"]));
    assert_eq!(get_error_location(server.get("/animas/..%2Fmemhtml")), json!(["path", "anima_id"]));
    assert_eq!(
        get_error_location(server.post("/animas", &json!({ "name": "n".repeat(256) }))),
        json!(["body", "name"])
    );
    assert!(server.post("/events", &build_message_body(UNKNOWN_ID, "hi")).expect_json(404)["detail"].is_string());
    assert_eq!(server.get("/events").expect_json(200), json!([]));
}

#[test]
fn events_list_newest_first_and_a_session_oldest_first() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    for (content, at) in
        [("b", "2027-01-01T10:00:00.123456"), ("c", "2027-01-01T09:30:00-02:00"), ("", "2026-05-01T00:00:00Z")]
    {
        let event = with_field(
            with_field(build_message_body(DEFAULT_ANIMA_ID, content), "occurred_at", json!(at)),
            "session_id",
            json!("42"),
        );
        server.post("/events", &event).expect_json(201);
    }
    let list_contents = |query: &str| {
        get_column(&server.get(&format!("/events?anima_id={DEFAULT_ANIMA_ID}&{query}")).expect_json(200), "content")
    };
    assert_eq!(list_contents(""), ["c", "b", ""]);
    assert_eq!(list_contents("session_id=42"), ["", "b", "c"]);
    assert_eq!(list_contents("limit=1&offset=1"), ["b"]);
    assert!(list_contents("event_type=tool.call").is_empty());
}

#[test]
fn names_may_repeat_an_id_may_be_kept_and_credentials_are_not() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    assert_ne!(create_anima(&server, "../Twin"), create_anima(&server, "../Twin"));
    let moved = json!({ "id": UNKNOWN_ID, "name": "Moved", "description": server.key, "meta": { "note": server.key } });
    let response = server.post("/animas", &moved);
    assert_eq!(response.expect_json(201)["id"], UNKNOWN_ID);
    let profile = sandbox.home.path().join(format!(".local/share/dormouse/animas/{UNKNOWN_ID}/.dormouse/anima.json"));
    assert!(!(response.text + &fs::read_to_string(profile).unwrap()).contains(&server.key));
    server.post("/animas", &moved).expect_json(409);
    server.post("/animas", &with_field(moved, "id", json!(DEFAULT_ANIMA_ID))).expect_json(409);
    let anima_ids = get_column(&server.get("/api/animas").expect_json(200), "id");
    assert_eq!(anima_ids.len(), 4);
    assert_eq!(anima_ids[0].as_str(), DEFAULT_ANIMA_ID);
}
