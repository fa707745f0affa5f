//! The HTTP API, over real connections to a real daemon.

mod contract;
mod events;
mod retrieval;
mod server;

use serde_json::{Value, json};

use crate::support::search::get_column;
use crate::support::server::Server;
use crate::support::wait_until;

const DEFAULT_ANIMA_ID: &str = "d02e0000-0000-4000-8000-000000000000";
const UNKNOWN_ID: &str = "11111111-2222-4333-8444-555555555555";
/// Noon, so that no scheduled cycle comes due during a test.
const NOON: &str = "2027-01-02T12:00:00Z";

fn create_anima(server: &Server, name: &str) -> String {
    server.post("/api/animas", &json!({ "name": name })).expect_json(201)["id"].as_str().unwrap().to_owned()
}

fn build_message_body(anima: &str, content: &str) -> Value {
    json!({ "anima_id": anima, "event_type": "message.in", "content": content, "role": "user" })
}

/// Runs a cycle and returns its session.
fn trigger_cycle(server: &Server, anima: &str) -> Value {
    let list_sessions = || server.get(&format!("/api/dreams/sessions?anima_id={anima}")).expect_json(200);
    let previous_count = get_column(&list_sessions(), "id").len();
    wait_until("a cycle is accepted", || {
        server.post("/api/dreams/trigger", &json!({ "anima_id": anima })).status == 202
    });
    wait_until("the cycle has run", || get_column(&list_sessions(), "id").len() > previous_count);
    list_sessions()[0].clone()
}
