//! Embeddings from a mock OpenAI-compatible server.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use dormouse::inference::embedding::Embeddings;
use dormouse::settings::embeddings::{EmbeddingProvider, EmbeddingSettings};
use dormouse::util::tokenize::hash_term;
use serde_json::{Value, json};

use super::{count_vectors, get_embedding_error};
use crate::arcs::{get_only_arc, list_arc_members};
use crate::support::loopback::{LoopbackServer, RecordedRequest};
use crate::support::sample_notes::{BACKUP_CLAIMS, build_episodes, build_unrelated_notes};
use crate::support::{Sandbox, build_note, wait_until};

/// One theme with no word in common, so only vectors can find it.
const CAT_CLAIMS: [&str; 4] =
    ["A cat slept here.", "Two kittens arrived.", "Her tabby purrs.", "Felines hunt at dusk."];
const REJECTED_TEXT: &str = "The server refuses this one.";

pub(super) fn parse_inputs(request: &RecordedRequest) -> Vec<String> {
    serde_json::from_value(serde_json::from_slice::<Value>(&request.body).unwrap()["input"].take()).unwrap()
}

pub(super) fn take_sent_texts(server: &LoopbackServer) -> Vec<String> {
    server.take_requests().iter().flat_map(parse_inputs).collect()
}

fn generate_noise(seed: &str) -> impl Iterator<Item = f32> {
    let mut rng = fastrand::Rng::with_seed(hash_term(seed).into());
    (0..384).map(move |_| rng.f32() - 0.5)
}

/// `bias` is shared by every vector, as it is in models that put unrelated texts close together.
pub(super) fn build_embedding_response(request: &RecordedRequest, bias: f32) -> Response {
    let texts = parse_inputs(request);
    if request.path != "/v1/embeddings" || texts.iter().any(|text| text == REJECTED_TEXT) {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": REJECTED_TEXT}}))).into_response();
    }
    let build_item = |(index, text): (usize, &String)| {
        let theme = generate_noise(if CAT_CLAIMS.contains(&text.as_str()) { "cats" } else { text });
        let parts = theme.zip(generate_noise(text)).zip(generate_noise("bias"));
        let embedding: Vec<f32> =
            parts.map(|((theme, text_noise), shared)| theme + 0.5 * text_noise + bias * shared).collect();
        json!({"object": "embedding", "index": index, "embedding": embedding})
    };
    // Only `index` ties a vector to its text.
    Json(json!({"object": "list", "data": texts.iter().enumerate().rev().map(build_item).collect::<Vec<_>>()}))
        .into_response()
}

pub(super) fn start_embedding_server() -> LoopbackServer {
    LoopbackServer::start(|request| build_embedding_response(request, 0.0))
}

pub(super) fn create_store_with_server(server: &LoopbackServer) -> Sandbox {
    let mut sandbox =
        Sandbox::with_notes([build_episodes("areas/pets/cat", &CAT_CLAIMS), build_unrelated_notes()].concat());
    sandbox.set_env("DORMOUSE_EMBEDDINGS__PROVIDER", "openai");
    sandbox.set_env("DORMOUSE_EMBEDDINGS__BASE_URL", &format!("{}/v1/", server.url));
    sandbox
}

pub(super) fn create_embeddings_client(sandbox: &Sandbox, server: &LoopbackServer) -> Embeddings {
    let settings = EmbeddingSettings {
        provider: EmbeddingProvider::Openai,
        base_url: format!("{}/v1", server.url),
        ..Default::default()
    };
    Embeddings::new(&sandbox.root.join(".git/dormouse"), &settings)
}

#[test]
fn vectors_find_a_theme_that_words_cannot_whatever_the_models_baseline() {
    for bias in [0.0, 2.5] {
        let server = LoopbackServer::start(move |request| build_embedding_response(request, bias));
        let sandbox = create_store_with_server(&server);
        sandbox.run_cycle(0);
        assert_eq!(list_arc_members(&sandbox, &get_only_arc(&sandbox)), sandbox.list_files("areas/pets"));
    }
}

#[test]
fn a_cycle_embeds_only_new_text() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.run_cycle(0);
    assert_eq!(take_sent_texts(&server).len(), 12);
    sandbox.assert_cycle_commits_nothing(0);
    assert_eq!(take_sent_texts(&server), [""; 0]);

    sandbox.commit_notes([build_note("areas/misc/loner-0.html", "This was edited.")]);
    sandbox.run_cycle(1);
    assert_eq!(take_sent_texts(&server), ["This was edited."]);
    assert_eq!(count_vectors(&sandbox), 12);
}

#[test]
fn a_damaged_cache_is_rebuilt_and_changes_no_result() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.run_cycle(0);
    std::fs::write(sandbox.root.join(".git/dormouse/vectors.db"), [7; 8192]).unwrap();
    sandbox.assert_cycle_commits_nothing(0);
    assert_eq!(count_vectors(&sandbox), 12);
}

#[test]
fn only_the_named_key_and_no_secret_reaches_the_server() {
    let server = start_embedding_server();
    let mut sandbox = create_store_with_server(&server);
    sandbox.set_env("OPENAI_API_KEY", "meant-for-openai");
    sandbox.run_cycle(0);
    assert_eq!(server.take_requests()[0].authorization, None);

    sandbox.set_env("DORMOUSE_EMBEDDINGS__API_KEY_ENV", "OUR_KEY");
    sandbox.set_env("OUR_KEY", "ours");
    let token = ["ghp", "Zk3vQ9xT1bLm7RcY2wNd8HsA5eUj0PfG4oVi"].join("_");
    sandbox.commit_notes([build_note("areas/misc/token.html", &format!("The deploy job uses {token}."))]);
    sandbox.run_cycle(1);
    let request = &server.take_requests()[0];
    assert_eq!(request.authorization.as_deref(), Some("Bearer ours"));
    assert!(parse_inputs(request)[0].starts_with("The deploy job uses"));
    assert!(!parse_inputs(request)[0].contains(&token));
}

#[test]
fn a_rejected_or_oversized_text_blocks_no_other() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.commit_notes([
        build_note("areas/misc/refused.html", REJECTED_TEXT),
        build_note("areas/misc/huge.html", &"é".repeat(500_000)),
    ]);
    sandbox.run_cycle(0);

    assert_eq!(list_arc_members(&sandbox, &get_only_arc(&sandbox)).len(), 4);
    assert!(take_sent_texts(&server).iter().all(|text| text.len() <= 1500));
    sandbox.assert_cycle_commits_nothing(0);
    assert_eq!(take_sent_texts(&server), [""; 0]);
}

#[test]
fn a_rate_limited_request_is_retried() {
    let is_first = AtomicBool::new(true);
    let server = LoopbackServer::start(move |request| match is_first.swap(false, Ordering::Relaxed) {
        true => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response(),
        false => build_embedding_response(request, 0.0),
    });
    let sandbox = create_store_with_server(&server);
    sandbox.run_cycle(0);
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 12);
}

#[test]
fn an_outage_falls_back_to_lexical_similarity_and_backs_off() {
    for (status, expected_attempts) in [(503, 3), (401, 1), (400, 2), (200, 1)] {
        let failing_server =
            LoopbackServer::start(move |_| (StatusCode::from_u16(status).unwrap(), "<html>").into_response());
        let mut sandbox = create_store_with_server(&failing_server);
        sandbox.commit_notes(build_episodes("areas/ops/backup", &BACKUP_CLAIMS));
        sandbox.run_cycle(0);
        assert_eq!(list_arc_members(&sandbox, &get_only_arc(&sandbox)), sandbox.list_files("areas/ops"));
        assert!(sandbox.run_successfully(&["status"]).contains("unavailable, so working from words"));
        sandbox.assert_cycle_commits_nothing(0);
        assert_eq!(failing_server.take_requests().len(), expected_attempts, "for {status}");

        let server = start_embedding_server();
        sandbox.set_env("DORMOUSE_EMBEDDINGS__BASE_URL", &format!("{}/v1", server.url));
        sandbox.run_cycle(1);
        assert_eq!(get_embedding_error(&sandbox), None);
        assert_eq!(sandbox.list_files("areas/arcs").len(), 2);
    }
}

#[test]
fn the_daemon_embeds_new_memories_before_any_cycle() {
    struct DaemonGuard(std::process::Child);
    impl Drop for DaemonGuard {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    let _daemon = DaemonGuard(sandbox.build_command(&[]).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the store is embedded", || count_vectors(&sandbox) == 12);
    sandbox.write("areas/misc/new.html", build_note("areas/misc/new.html", "Something new.").to_html());
    wait_until("the new memory is embedded", || count_vectors(&sandbox) == 13);
    assert_eq!(take_sent_texts(&server).len(), 13);
}

#[test]
fn nearest_follows_new_and_forgotten_vectors() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    let embeddings = create_embeddings_client(&sandbox, &server);
    let is_cancelled = AtomicBool::new(false);
    let unrelated_texts: Vec<String> = (0..600).map(|number| format!("Stranger {number}")).collect();
    assert!(embeddings.embed_missing((0..).zip(unrelated_texts.iter().map(String::as_str)), &is_cancelled).unwrap());
    let query = embeddings.embed_queries(&CAT_CLAIMS[..1]).unwrap().remove(0).unwrap();
    let count_near_vectors =
        || embeddings.find_nearest(&query, 10).unwrap().into_iter().filter(|(_, cosine)| *cosine > 0.5).count();
    assert_eq!(count_near_vectors(), 0);

    let index = sandbox.open_store().open_fresh_index().unwrap();
    assert!(!embeddings.embed_missing_from_index(&index, &AtomicBool::new(true)).unwrap());
    assert!(create_embeddings_client(&sandbox, &server).embed_missing_from_index(&index, &is_cancelled).unwrap());
    assert_eq!(count_near_vectors(), 4);
    let erased_key = index.get_memory("areas/pets/cat-1.html").unwrap().unwrap().hash.get_prefix();
    Embeddings::for_store(&sandbox.open_store()).erase_vectors(|key| key == erased_key).unwrap();
    assert_eq!(count_near_vectors(), 3);
}

#[test]
fn related_memories_come_from_vectors_or_else_from_words() {
    let server = start_embedding_server();
    let mut sandbox = create_store_with_server(&server);
    sandbox.commit_notes(build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..3]));
    sandbox.commit_notes([build_note("areas/ops/tasks/disk.html", BACKUP_CLAIMS[3]).with_task_status("todo")]);
    let list_related = |sandbox: &Sandbox, path: &str| {
        let results = sandbox.run_json(&["related", path]);
        let rows = results["related"].as_array().unwrap().iter();
        let mut paths: Vec<String> = rows.map(|row| row["path"].as_str().unwrap().to_owned()).collect();
        paths.sort();
        paths
    };
    assert_eq!(list_related(&sandbox, "areas/pets/cat-0.html"), sandbox.list_files("areas/pets")[1..]);

    sandbox.set_env("DORMOUSE_EMBEDDINGS__PROVIDER", "off");
    assert_eq!(list_related(&sandbox, "areas/pets/cat-0.html"), [""; 0]);
    assert_eq!(
        list_related(&sandbox, "areas/ops/backup-0.html"),
        ["areas/ops/backup-1.html", "areas/ops/backup-2.html"]
    );
    sandbox.assert_clean();
}

#[test]
fn the_default_model_is_not_shown_scripts_that_it_cannot_read() {
    let server = start_embedding_server();
    let mut sandbox = create_store_with_server(&server);
    sandbox.set_env("DORMOUSE_EMBEDDINGS__MODEL", "all-MiniLM-L6-v2");
    let failures = ["夜间备份失败了", "磁盘已满导致夜间备份失败", "夜间备份再次失败", "扩容之后夜间备份不再失败"];
    sandbox.commit_notes(build_episodes("areas/ops/backup", &failures));
    sandbox.run_cycle(0);

    assert!(take_sent_texts(&server).iter().all(|text| text.is_ascii()));
    assert_eq!(sandbox.list_files("areas/arcs").len(), 2, "words should find the second theme");
}

#[test]
fn search_finds_by_meaning_and_nothing_for_nonsense_whatever_the_models_baseline() {
    for bias in [0.0, 1.0] {
        let server = LoopbackServer::start(move |request| build_embedding_response(request, bias));
        let sandbox = create_store_with_server(&server);
        let results = sandbox.search_file_stems(&[CAT_CLAIMS[0]]);
        assert_eq!(results.len(), CAT_CLAIMS.len(), "{results:?}");
        assert!(results.iter().all(|name| name.starts_with("cat")), "{results:?}");
        let nonsense_results = sandbox.run_json(&["search", "zxqv blorft"]);
        assert_eq!(nonsense_results["hits"], json!([]));
        assert_eq!(nonsense_results["degraded"], json!(false));
        drop(server);
        let lexical_results = sandbox.run_json(&["search", CAT_CLAIMS[0]]);
        assert_eq!(lexical_results["hits"].as_array().unwrap().len(), 1);
        assert_eq!(lexical_results["degraded"], json!(true));
    }
}

#[test]
fn a_search_embeds_a_bounded_part_of_a_large_store() {
    let server = start_embedding_server();
    let sandbox = create_store_with_server(&server);
    sandbox.commit_notes(
        (0..1500).map(|index| build_note(&format!("resources/bulk/{index}.html"), &format!("Note {index}."))),
    );
    let results = sandbox.run_json(&["search", "kittens"]);
    assert_eq!(results["hits"][0]["gist"], json!(CAT_CLAIMS[1]));
    assert_eq!(results["degraded"], json!(true));
    assert_eq!(count_vectors(&sandbox), 1001);
}
