//! Isolation of inputs that the server fails on, and recovery from outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dormouse::domain::format::MemoryType;
use serde_json::{Value, json};

use super::{build_overloaded_response, build_person_notes, build_summary_response, has_summary, run_cycle};
use crate::support::model::{MockModel, ModelRequest, ModelResponse, build_text_response};
use crate::support::sources::build_message_event;
use crate::support::{Sandbox, build_note, format_day};

/// The responses with which a working server rejects one input.
const INPUT_FAILURES: [fn() -> ModelResponse; 7] = [
    || ModelResponse::Error(500, "retry-after: 0", json!({"type": "server_error"})),
    || ModelResponse::Error(400, "", json!({"message": "Cannot parse: Abe Lund plays the theremin"})),
    || ModelResponse::Error(400, "", json!({"code": "content_filter"})),
    || ModelResponse::Error(403, "", json!("blocked")),
    || ModelResponse::Error(413, "", json!({"type": "request_too_large"})),
    || ModelResponse::Truncated(String::new()),
    || build_text_response(""),
];

/// Returns the claims that came from [`propose_every_event`], sorted.
fn list_verdicts(sandbox: &Sandbox) -> Vec<String> {
    let memories = sandbox.list_facts().into_iter().map(|parsed| parsed.memory);
    let mut claims: Vec<String> =
        memories.filter(|memory| memory.kind == MemoryType::Verdict).map(|memory| memory.claim).collect();
    claims.sort();
    claims
}

/// Proposes each event's text as a claim.
fn propose_every_event(request: &ModelRequest) -> ModelResponse {
    let prompt = request.get_prompt();
    let events = prompt.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let proposals: Vec<Value> = events
        .map(
            |event| json!({"event": event["event"], "type": "verdict", "claim": event["text"], "quote": event["text"]}),
        )
        .collect();
    build_text_response(json!({"memories": proposals}))
}

#[test]
fn a_memory_that_the_server_cannot_process_is_named_and_stops_no_other_summary() {
    for build_failure in INPUT_FAILURES {
        let bad_note =
            build_note("areas/abe-lund/d.html", "Abe Lund plays the theremin.").with_entity("person:Abe Lund");
        let mut sandbox = Sandbox::with_notes(
            [build_person_notes("Abe Lund"), build_person_notes("Ana Reyes"), vec![bad_note]].concat(),
        );
        let _model = MockModel::serve(&mut sandbox, "openai", move |request, _| {
            if request.get_prompt().contains("theremin") { build_failure() } else { build_summary_response() }
        });
        let (usage, log) = run_cycle(&sandbox, 0);
        assert_eq!(usage["stopped"], json!(null), "{log}");
        assert!(has_summary(&sandbox), "{log}");
        assert!(log.contains("areas/abe-lund/d.html"), "{log}");
        assert!(!log.contains("theremin"), "{log}");
        let rerun = sandbox.run_json(&["--run-once", "--phases", "person-files", "--now", &format_day(0)]);
        assert_eq!(rerun["model"]["calls"], 0);
    }
}

#[test]
fn an_event_that_the_server_cannot_process_is_isolated_from_its_batch() {
    let texts = [
        "Dark mode beats light mode.",
        "Theremin beats banjo overall.",
        "Green tea beats black coffee.",
        "Night trains beat budget flights.",
    ];
    for build_failure in INPUT_FAILURES {
        let mut sandbox = Sandbox::new();
        let events = sandbox.append_events(texts.map(build_message_event));
        let model = MockModel::serve(&mut sandbox, "anthropic", move |request, _| {
            if request.get_prompt().contains("Theremin") { build_failure() } else { propose_every_event(request) }
        });
        let (_, log) = run_cycle(&sandbox, 0);
        assert_eq!(list_verdicts(&sandbox), [texts[0], texts[2], texts[3]]);
        assert!(log.contains(&format!("for event {}:", events[1].id)), "{log}");

        let call_count = model.count_requests();
        sandbox.append_events([build_message_event("Paper maps beat phone screens.")]);
        sandbox.run_cycle(0);
        assert_eq!(sandbox.find_fact("Paper maps").memory.kind, MemoryType::Verdict);
        let prompts = model.get_requests().split_off(call_count).into_iter().map(|request| request.get_prompt());
        assert_eq!(prompts.filter(|prompt| prompt.contains("Theremin")).count(), 0);
    }
}

#[test]
fn a_failure_of_every_request_pauses_the_server_until_it_recovers() {
    let errors = [
        (500, json!({"type": "api_error"})),
        (400, json!({"message": "This deployment does not support context caching."})),
        (400, json!({"code": "model_not_found", "message": "No model with that context length."})),
    ];
    for (status, error) in errors {
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
        let is_failing = Arc::new(AtomicBool::new(true));
        let server_is_failing = is_failing.clone();
        let _model = MockModel::serve(&mut sandbox, "openai", move |_, _| {
            if server_is_failing.load(Ordering::Relaxed) {
                ModelResponse::Error(status, "retry-after: 0", error.clone())
            } else {
                build_summary_response()
            }
        });
        let (usage, _) = run_cycle(&sandbox, 0);
        assert!(usage["stopped"].to_string().contains(&format!("HTTP {status}")), "{usage}");
        assert_eq!(usage["rejected"], 0);
        is_failing.store(false, Ordering::Relaxed);
        sandbox.run_cycle(1);
        assert!(has_summary(&sandbox));
    }
}

#[test]
fn a_backoff_recorded_under_a_clock_that_was_ahead_is_ignored() {
    let cases: [(fn() -> ModelResponse, usize); 2] =
        [(build_overloaded_response, 3), (|| ModelResponse::Truncated(String::new()), 1)];
    for (build_failure, failing_calls) in cases {
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
        let _model = MockModel::serve(&mut sandbox, "openai", move |_, earlier_calls| {
            if earlier_calls < failing_calls { build_failure() } else { build_summary_response() }
        });
        sandbox.run_successfully(&["--run-once", "--phases", "person-files", "--now", "2037-01-01T03:00:00Z"]);
        assert!(!has_summary(&sandbox));
        sandbox.run_cycle(1);
        assert!(has_summary(&sandbox));
    }
}
