//! Every type of the Elephantasm contract, field by field, as the TypeScript SDK declares them.

use serde_json::{Value, json};

use super::{DEFAULT_ANIMA_ID, NOON, build_message_body, trigger_cycle};
use crate::support::server::Server;
use crate::support::{Sandbox, build_note};

/// Each field is `name:type`, with `?` if it is nullable. Fields with a default are required, as in TypeScript.
const ANIMA: &str = "id:uuid name:text description:text? meta:object? user_id:uuid? created_at:time updated_at:time";
const EVENT: &str = "id:uuid anima_id:uuid event_type:text content:text role:text? author:text? session_id:text? \
    dedupe_key:text? summary:text? source_uri:text? occurred_at:time? meta:object importance_score:share? \
    created_at:time updated_at:time";
const MEMORY: &str = "id:uuid anima_id:uuid content:text? summary:text? state:text? importance:share? \
    confidence:share? recency_score:share? decay_score:share? time_start:time? time_end:time? meta:object \
    created_at:time updated_at:time";
const PACK: &str = "id:uuid anima_id:uuid query:text? preset_name:text? session_memory_count:count \
    knowledge_count:count long_term_memory_count:count pending_event_count:count has_identity:flag token_count:count \
    max_tokens:count content:object compiled_at:time created_at:time";
const PACK_CONTENT: &str = "context:text identity:object? temporal_context:object? session_memories:list \
    long_term_memories:list knowledge:list pending_events:list config:object";
const SCORED_MEMORY: &str = "id:uuid score:number summary:text? reason:text? breakdown:numbers similarity:number?";
const SCORED_KNOWLEDGE: &str = "id:uuid content:text type:text score:number similarity:number?";
const PENDING_EVENT: &str =
    "id:uuid content:text summary:text? event_type:text role:text? author:text? occurred_at:time";
const TEMPORAL_CONTEXT: &str = "last_event_at:time hours_ago:number formatted:text memory_summary:text?";
const IDENTITY_CONTEXT: &str = "personality_type:text? communication_style:text? self_reflection:object? prose:text?";
const KNOWLEDGE: &str = "id:uuid anima_id:uuid knowledge_type:text content:text topic:text? summary:text? \
    confidence:share? source_type:text is_deleted:flag created_at:time updated_at:time";
const IDENTITY: &str = "id:uuid anima_id:uuid personality_type:text? communication_style:text? self:object? \
    is_deleted:flag created_at:time updated_at:time";
const QUERY: &str = "context:text token_estimate:count identity_context:object? results:list";
const QUERY_RESULT: &str = "id:uuid source:text content:text similarity:share type:text? topic:text? \
    importance:share? confidence:share? time_start:time?";

#[track_caller]
fn assert_shape(object: &Value, shape: &str) {
    for (name, field_type) in shape.split_whitespace().map(|field| field.split_once(':').unwrap()) {
        let value = object.get(name).unwrap_or_else(|| panic!("{name} is missing from {object:#}"));
        let has_expected_type = match field_type.trim_end_matches('?') {
            "text" => value.is_string(),
            "uuid" => value.as_str().is_some_and(|id| id.parse::<uuid::Uuid>().is_ok()),
            "time" => value.as_str().is_some_and(|time| time.parse::<jiff::Timestamp>().is_ok()),
            "flag" => value.is_boolean(),
            "count" => value.is_u64(),
            "number" => value.is_number(),
            "share" => value.as_f64().is_some_and(|share| (0.0..=1.0).contains(&share)),
            "numbers" => value.as_object().is_some_and(|parts| parts.values().all(Value::is_number)),
            "object" => value.is_object(),
            "list" => value.is_array(),
            unknown => panic!("{unknown} is not a type"),
        };
        assert!(
            has_expected_type || (value.is_null() && field_type.ends_with('?')),
            "{name} is not {field_type} in {object:#}"
        );
    }
}

#[test]
fn posted_objects_round_trip() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let assert_round_trip = |path: &str, sent: Value, shape| {
        let stored = server.post(path, &sent).expect_json(201);
        assert_shape(&stored, shape);
        for (name, value) in sent.as_object().unwrap() {
            assert_eq!(&stored[name], value, "{name}");
        }
        stored
    };
    let anima =
        assert_round_trip("/api/animas", json!({ "name": "侦察", "description": "d", "meta": { "a": [1] } }), ANIMA);
    assert_eq!(server.get(&format!("/api/animas/{}", anima["id"].as_str().unwrap())).expect_json(200), anima);
    assert_shape(&server.get("/api/animas").expect_json(200)[0], ANIMA);
    let event = json!({
        "anima_id": DEFAULT_ANIMA_ID, "event_type": "tool.call", "content": "a\n\"b\" 🦊", "role": "tool", "author": "grep",
        "session_id": "s", "dedupe_key": "k", "summary": "short", "source_uri": "file:///notes",
        "occurred_at": "2026-12-31T23:59:59Z", "meta": { "depth": 2 }, "importance_score": 0.25,
    });
    assert_eq!(json!([assert_round_trip("/api/events", event, EVENT)]), server.get("/api/events").expect_json(200));
    assert_round_trip(
        "/api/events",
        json!({ "anima_id": DEFAULT_ANIMA_ID, "event_type": "system", "content": "" }),
        EVENT,
    );

    let path = format!("/api/identities/anima/{DEFAULT_ANIMA_ID}");
    server.get(&path).expect_json(404);
    let identity =
        json!({ "anima_id": DEFAULT_ANIMA_ID, "personality_type": "INTP", "self": { "being": { "essence": "owl" } } });
    let first = assert_round_trip("/api/identities", identity, IDENTITY);
    let second = server.send_authenticated("PUT", &path, r#"{"communication_style": "dry"}"#).expect_json(200);
    assert_eq!(second["id"], first["id"]);
    assert_eq!(second["communication_style"], json!("dry"));
    assert_eq!(server.get(&path).expect_json(200), second);
}

#[test]
fn packs_and_searches_have_every_field_under_both_prefixes() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a.html", "The kiln cracked this morning.")
            .with_type("episodic")
            .with_created_at("2027-01-02T10:00:00Z"),
        build_note("areas/b.html", "The kiln was delivered.")
            .with_type("episodic")
            .with_created_at("2026-12-01T10:00:00Z"),
        build_note("areas/c.html", "Warm the kiln slowly.").with_type("procedural").with_meta("tag", "pottery"),
    ]);
    let server = Server::start(&sandbox, NOON);
    trigger_cycle(&server, DEFAULT_ANIMA_ID);
    server.post("/identities", &json!({ "anima_id": DEFAULT_ANIMA_ID, "personality_type": "ISTJ" })).expect_json(201);
    server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, "Is it mended yet?")).expect_json(201);
    for prefix in ["/api", ""] {
        let latest = format!("{prefix}/animas/{DEFAULT_ANIMA_ID}/memory-packs/latest");
        for query in ["", "?query=the+kiln", "?query=the+kiln&preset=self_determined"] {
            let pack = server.get(&format!("{latest}{query}")).expect_json(200);
            assert_shape(&pack, PACK);
            let content = &pack["content"];
            assert_shape(content, PACK_CONTENT);
            assert_shape(&content["identity"], IDENTITY_CONTEXT);
            assert_shape(&content["temporal_context"], TEMPORAL_CONTEXT);
            assert_shape(&content["session_memories"][0], SCORED_MEMORY);
            assert_shape(&content["long_term_memories"][0], SCORED_MEMORY);
            assert_shape(&content["knowledge"][0], SCORED_KNOWLEDGE);
            assert_shape(&content["pending_events"][0], PENDING_EVENT);
            assert_eq!(pack["knowledge_count"], json!(1));
            assert_eq!(content["knowledge"][0]["type"], json!("METHOD"));
        }
        assert!(server.get(&format!("{latest}?query=x&preset=odd")).expect_json(400)["detail"].is_string());

        let post_query = |route: &str| {
            server
                .post(&format!("{prefix}{route}"), &json!({ "anima_id": DEFAULT_ANIMA_ID, "query": "kiln" }))
                .expect_json(200)
        };
        let response = post_query("/query");
        assert_shape(&response, QUERY);
        assert_shape(&response["identity_context"], IDENTITY_CONTEXT);
        for index in 0..3 {
            assert_shape(&response["results"][index], QUERY_RESULT);
        }
        for (route, field, shape) in [("/memories", "memory", MEMORY), ("/knowledge", "knowledge", KNOWLEDGE)] {
            let top_hit = &post_query(&format!("{route}/search/semantic"))[0];
            assert_shape(top_hit, "score:share");
            assert_shape(&top_hit[field], shape);
            assert_shape(
                &server.get(&format!("{prefix}{route}?anima_id={DEFAULT_ANIMA_ID}")).expect_json(200)[0],
                shape,
            );
        }
    }
}
