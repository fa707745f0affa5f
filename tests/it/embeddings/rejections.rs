//! Isolation of texts that cannot be embedded, and recovery from outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::local::create_store_with_local_model;
use super::server::{
    build_embedding_response, create_store_with_server, parse_inputs, start_embedding_server, take_sent_texts,
};
use super::{capture_log, count_vectors, get_embedding_error, shift_failures};
use crate::support::build_note;
use crate::support::loopback::{LoopbackServer, RecordedRequest};

const REJECTED_PATH: &str = "areas/misc/bad.html";
const REJECTED_TEXT: &str = "The zeppelin serial is 77.";
const TEN_YEARS_IN_SECONDS: i64 = 3653 * 86_400;

fn build_error_response(status: StatusCode) -> Response {
    (status, [("retry-after", "0")], REJECTED_TEXT).into_response()
}

fn has_rejected_text(request: &RecordedRequest) -> bool {
    parse_inputs(request).iter().any(|text| text == REJECTED_TEXT)
}

#[test]
fn a_rejected_text_is_named_and_every_other_is_embedded() {
    let failures: [fn() -> Response; 5] = [
        || build_error_response(StatusCode::INTERNAL_SERVER_ERROR),
        || build_error_response(StatusCode::BAD_REQUEST),
        || build_error_response(StatusCode::FORBIDDEN),
        || Json(json!({"data": []})).into_response(),
        || Json(json!({"data": [{"embedding": [null, null]}]})).into_response(),
    ];
    for build_failure in failures {
        let server = LoopbackServer::start(move |request| {
            if has_rejected_text(request) { build_failure() } else { build_embedding_response(request, 0.0) }
        });
        let sandbox = create_store_with_server(&server);
        let later_notes =
            (0..40).map(|number| build_note(&format!("resources/{number}.html"), &format!("Note {number}.")));
        sandbox.commit_notes(later_notes.chain([build_note(REJECTED_PATH, REJECTED_TEXT)]));
        let log = capture_log(&sandbox, &["--run-once"]);
        assert!(log.contains(REJECTED_PATH), "{log}");
        assert!(!log.contains("zeppelin"), "{log}");
        assert_eq!(get_embedding_error(&sandbox), None);
        assert_eq!(count_vectors(&sandbox), 52);
        assert_eq!(sandbox.run_json(&["status"])["embeddings"]["rejected"], 1);
        assert_eq!(sandbox.run_json(&["search", "kittens"])["hits"][0]["gist"], "Two kittens arrived.");
    }
}

#[test]
fn a_rejected_text_is_sent_again_after_a_day() {
    for shift_seconds in [-86_401, TEN_YEARS_IN_SECONDS] {
        let is_rejecting = Arc::new(AtomicBool::new(true));
        let server_is_rejecting = is_rejecting.clone();
        let server = LoopbackServer::start(move |request| {
            let should_reject = server_is_rejecting.load(Ordering::Relaxed) && has_rejected_text(request);
            if should_reject {
                build_error_response(StatusCode::INTERNAL_SERVER_ERROR)
            } else {
                build_embedding_response(request, 0.0)
            }
        });
        let sandbox = create_store_with_server(&server);
        sandbox.commit_notes([build_note(REJECTED_PATH, REJECTED_TEXT)]);
        sandbox.run_cycle(0);
        is_rejecting.store(false, Ordering::Relaxed);
        server.take_requests();
        sandbox.run_cycle(0);
        assert_eq!(take_sent_texts(&server), [""; 0]);

        shift_failures(&sandbox, shift_seconds);
        sandbox.run_cycle(1);
        assert_eq!(take_sent_texts(&server), [REJECTED_TEXT]);
        assert_eq!(sandbox.run_json(&["status"])["embeddings"]["rejected"], 0);
    }
}

#[test]
fn an_outage_rejects_no_text_and_ends_under_any_clock() {
    for shift_seconds in [-3600, TEN_YEARS_IN_SECONDS] {
        let is_failing = Arc::new(AtomicBool::new(true));
        let server_is_failing = is_failing.clone();
        let is_first_probe = AtomicBool::new(true);
        // The first probe succeeds, so the outage seems to start while the texts are sent one at a time.
        let server = LoopbackServer::start(move |request| {
            let passes_probe = parse_inputs(request) == ["hello"] && is_first_probe.swap(false, Ordering::Relaxed);
            if server_is_failing.load(Ordering::Relaxed) && !passes_probe {
                build_error_response(StatusCode::INTERNAL_SERVER_ERROR)
            } else {
                build_embedding_response(request, 0.0)
            }
        });
        let sandbox = create_store_with_server(&server);
        sandbox.run_cycle(0);
        assert!(get_embedding_error(&sandbox).unwrap().contains("500"));
        assert_eq!(sandbox.run_json(&["status"])["embeddings"]["rejected"], 0);

        is_failing.store(false, Ordering::Relaxed);
        shift_failures(&sandbox, shift_seconds);
        sandbox.run_cycle(1);
        assert_eq!(get_embedding_error(&sandbox), None);
        assert_eq!(count_vectors(&sandbox), 12);
    }
}

#[test]
fn a_text_that_fails_in_the_local_model_stops_no_other() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let tokenizer_path = model_directory.join("tokenizer.json");
    let tokenizer = std::fs::read_to_string(&tokenizer_path).unwrap();
    // The weights have no row for this token.
    std::fs::write(tokenizer_path, tokenizer.replace("\"disk\":2", "\"disk\":2,\"zeppelin\":3")).unwrap();
    sandbox.set_env("DORMOUSE_EMBEDDINGS__MODEL", "~/model");
    sandbox.commit_notes([build_note(REJECTED_PATH, REJECTED_TEXT)]);
    let log = capture_log(&sandbox, &["--run-once"]);
    assert!(log.contains(REJECTED_PATH), "{log}");
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 6);
}

#[test]
fn a_redirect_from_the_server_is_not_followed() {
    for status in [StatusCode::FOUND, StatusCode::TEMPORARY_REDIRECT] {
        let other_server = start_embedding_server();
        let location = format!("{}/v1/embeddings", other_server.url);
        let server = LoopbackServer::start(move |_| (status, [("location", location.clone())]).into_response());
        let sandbox = create_store_with_server(&server);
        sandbox.run_cycle(0);
        assert_eq!(other_server.take_requests().len(), 0);
        assert!(get_embedding_error(&sandbox).unwrap().contains("redirects are not followed"));
    }
}

#[test]
fn an_address_without_a_path_reaches_the_api_under_v1_or_at_the_root() {
    for api_path in ["/v1/embeddings", "/embeddings"] {
        let server = LoopbackServer::start(move |request| match request.path.as_str() {
            path if path == api_path => {
                build_embedding_response(&RecordedRequest { path: "/v1/embeddings".to_owned(), ..request.clone() }, 0.0)
            }
            // llama.cpp has a route with another format here.
            "/embeddings" => Json(json!([{"index": 0, "embedding": [[1.0]]}])).into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        });
        let mut sandbox = create_store_with_server(&server);
        sandbox.set_env("DORMOUSE_EMBEDDINGS__BASE_URL", &server.url);
        sandbox.run_cycle(0);
        assert_eq!(get_embedding_error(&sandbox), None, "{api_path}");
        assert_eq!(count_vectors(&sandbox), 12, "{api_path}");
    }
}
