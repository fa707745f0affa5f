//! Choosing between the hub and a directory, and downloads that are interrupted, redirected or refused.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::local::{COMMIT, REPOSITORY, create_store_with_local_model, start_mock_hub};
use super::{count_vectors, get_embedding_error, shift_failures};
use crate::support::loopback::{LoopbackServer, RecordedRequest};
use crate::support::{Sandbox, wait_until};

fn use_hub(sandbox: &mut Sandbox, hub: &LoopbackServer) {
    sandbox.set_env("HF_HUB_OFFLINE", "0");
    sandbox.set_env("HF_ENDPOINT", &hub.url);
}

fn get_cache_directory(sandbox: &Sandbox) -> PathBuf {
    sandbox.home.path().join(".cache/huggingface/hub")
}

fn list_incomplete_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(get_cache_directory(sandbox).join(REPOSITORY).join("blobs")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "incomplete")).collect()
}

/// Serves the requested file from `model_directory`, with the hub's headers.
fn serve_file(model_directory: &Path, request: &RecordedRequest) -> Response {
    let bytes = fs::read(model_directory.join(request.path.rsplit('/').next().unwrap())).unwrap();
    let etag = format!("\"{:.40}\"", hex::encode(Sha256::digest(&bytes)));
    ([("x-repo-commit", COMMIT.to_owned()), ("etag", etag)], bytes).into_response()
}

fn get_range_start(request: &RecordedRequest) -> Option<usize> {
    let range = request.headers.get("range")?.to_str().unwrap();
    Some(range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap())
}

fn serve_range(bytes: &[u8], request: &RecordedRequest) -> Response {
    match get_range_start(request) {
        None => bytes.to_vec().into_response(),
        Some(start) if start >= bytes.len() => StatusCode::RANGE_NOT_SATISFIABLE.into_response(),
        Some(start) => (StatusCode::PARTIAL_CONTENT, bytes[start..].to_vec()).into_response(),
    }
}

#[test]
fn a_partial_download_is_resumed_or_replaced() {
    type BuildPartial = fn(&[u8]) -> Vec<u8>;
    type Serve = fn(&[u8], &RecordedRequest) -> Response;
    // The last column is the number of requests that the storage host should get.
    let cases: [(BuildPartial, Serve, usize); 4] = [
        (|weights| weights[..100].to_vec(), serve_range, 1),
        (|weights| weights.to_vec(), serve_range, 1),
        (|_| vec![7; 100], serve_range, 2),
        (|weights| weights[..100].to_vec(), |weights, _| weights.to_vec().into_response(), 1),
    ];
    for (build_partial, serve, expected_requests) in cases {
        let (mut sandbox, model_directory) = create_store_with_local_model();
        let weights = fs::read(model_directory.join("model.safetensors")).unwrap();
        let partial = build_partial(&weights);
        let blobs = format!(".cache/huggingface/hub/{REPOSITORY}/blobs");
        sandbox.write_home_file(&format!("{blobs}/{}.incomplete", hex::encode(Sha256::digest(&weights))), &partial);
        sandbox.write_home_file(&format!("{blobs}/.tmpA1b2C3.incomplete"), "abandoned");
        let storage = LoopbackServer::start(move |request| serve(&weights, request));
        let _hub = start_mock_hub(&mut sandbox, model_directory, &storage);
        sandbox.run_cycle(0);

        assert_eq!(get_embedding_error(&sandbox), None);
        assert_eq!(count_vectors(&sandbox), 6);
        let requests = storage.take_requests();
        assert_eq!(requests.len(), expected_requests);
        assert_eq!(get_range_start(&requests[0]), Some(partial.len()));
        assert_eq!(list_incomplete_files(&sandbox), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_download_waits_for_another_client_and_uses_its_file() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let weights = fs::read(model_directory.join("model.safetensors")).unwrap();
    let digest = hex::encode(Sha256::digest(&weights));
    let storage = LoopbackServer::start(|_| StatusCode::GONE.into_response());
    let hub = start_mock_hub(&mut sandbox, model_directory, &storage);
    let lock_path = sandbox.write_home_file(&format!(".cache/huggingface/hub/.locks/{REPOSITORY}/{digest}.lock"), "");
    let lock = File::open(lock_path).unwrap();
    lock.lock().unwrap();
    let mut cycle = sandbox.build_command(&["--run-once"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the weights are looked up", || {
        hub.take_requests().iter().any(|request| request.path.ends_with("safetensors"))
    });
    fs::write(get_cache_directory(&sandbox).join(REPOSITORY).join("blobs").join(digest), weights).unwrap();
    lock.unlock().unwrap();

    assert!(cycle.wait().unwrap().success());
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 6);
    assert_eq!(storage.take_requests().len(), 0);
}

#[test]
fn an_error_page_is_not_cached_as_a_model_file() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let served_directory = model_directory.clone();
    let failing_hub = LoopbackServer::start(move |request| match request.method {
        Method::HEAD => serve_file(&served_directory, request),
        _ => "<html>Try again later</html>".into_response(),
    });
    use_hub(&mut sandbox, &failing_hub);
    sandbox.run_cycle(0);
    assert!(get_embedding_error(&sandbox).unwrap().contains("damaged"));

    let working_hub = LoopbackServer::start(move |request| serve_file(&model_directory, request));
    use_hub(&mut sandbox, &working_hub);
    sandbox.run_cycle(1);
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 6);
}

#[test]
fn a_redirect_within_the_hub_is_followed_with_the_token() {
    for prefix in ["http://HOST/renamed/", "//HOST/renamed/", "/renamed/", "renamed/"] {
        let (mut sandbox, model_directory) = create_store_with_local_model();
        let hub = LoopbackServer::start(move |request| {
            if request.path.contains("/renamed/") {
                return serve_file(&model_directory, request);
            }
            let prefix = prefix.replace("HOST", request.headers["host"].to_str().unwrap());
            let location = prefix + request.path.rsplit('/').next().unwrap();
            (StatusCode::TEMPORARY_REDIRECT, [("location", location)]).into_response()
        });
        use_hub(&mut sandbox, &hub);
        sandbox.set_env("HF_TOKEN", "for-the-hub");
        sandbox.run_cycle(0);
        assert_eq!(get_embedding_error(&sandbox), None, "{prefix}");
        assert_eq!(count_vectors(&sandbox), 6, "{prefix}");
        assert!(hub.take_requests().iter().all(|request| request.authorization.is_some()));
    }
}

#[test]
fn a_redirect_to_another_hub_is_followed_without_the_token() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let other_hub = LoopbackServer::start(move |request| serve_file(&model_directory, request));
    let other_url = other_hub.url.clone();
    let mirror = LoopbackServer::start(move |request| {
        (StatusCode::PERMANENT_REDIRECT, [("location", format!("{other_url}{}", request.path))]).into_response()
    });
    use_hub(&mut sandbox, &mirror);
    sandbox.set_env("HF_TOKEN", "for-the-mirror");
    sandbox.run_cycle(0);
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 6);
    assert!(other_hub.take_requests().iter().all(|request| request.authorization.is_none()));
}

#[test]
fn an_error_status_from_the_hub_names_its_cause() {
    for (status, cause, expected_requests) in [(429, "rate limit", 3), (503, "unavailable", 3), (404, "HF_TOKEN", 1)] {
        let (mut sandbox, _) = create_store_with_local_model();
        let status = StatusCode::from_u16(status).unwrap();
        let hub = LoopbackServer::start(move |_| (status, [("retry-after", "0")]).into_response());
        use_hub(&mut sandbox, &hub);
        sandbox.run_successfully(&["search", "backup"]);
        let problem = get_embedding_error(&sandbox).unwrap();
        assert!(problem.contains(cause), "{problem}");
        assert_eq!(problem.contains("embeddings.model"), status == StatusCode::NOT_FOUND, "{problem}");
        assert_eq!(hub.take_requests().len(), expected_requests);
    }
}

#[test]
fn an_unreadable_token_file_is_named_when_the_hub_requires_a_token() {
    let (mut sandbox, _) = create_store_with_local_model();
    let token_path = sandbox.write_home_file(".cache/huggingface/token", [0xff]);
    let hub = LoopbackServer::start(|_| StatusCode::UNAUTHORIZED.into_response());
    use_hub(&mut sandbox, &hub);
    sandbox.run_cycle(0);
    assert!(get_embedding_error(&sandbox).unwrap().contains(&format!("cannot read {}", token_path.display())));
}

#[test]
fn a_long_retry_after_from_the_hub_sets_the_pause() {
    let (mut sandbox, _) = create_store_with_local_model();
    let hub = LoopbackServer::start(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7200")]).into_response());
    use_hub(&mut sandbox, &hub);
    sandbox.run_cycle(0);
    assert_eq!(hub.take_requests().len(), 1);
    for expected_requests in [0, 1] {
        shift_failures(&sandbox, -4000);
        sandbox.run_cycle(0);
        assert_eq!(hub.take_requests().len(), expected_requests);
    }
}

#[test]
fn transformers_offline_applies_unless_hf_hub_offline_has_a_value() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let hub = LoopbackServer::start(move |request| serve_file(&model_directory, request));
    use_hub(&mut sandbox, &hub);
    sandbox.set_env("TRANSFORMERS_OFFLINE", "1");
    sandbox.set_env("HF_HUB_OFFLINE", "");
    sandbox.run_cycle(0);
    assert!(get_embedding_error(&sandbox).unwrap().contains("TRANSFORMERS_OFFLINE"));
    assert_eq!(hub.take_requests().len(), 0);

    sandbox.set_env("HF_HUB_OFFLINE", "0");
    sandbox.run_cycle(1);
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 6);
}

#[test]
fn only_the_form_of_the_setting_distinguishes_a_directory_from_a_hub_name() {
    let cases = [("./model", 6), ("model/", 6), ("owner/nested/model", 6), ("model", 0), ("owner/model", 0)];
    for (model, expected_vectors) in cases {
        let (mut sandbox, model_directory) = create_store_with_local_model();
        fs::create_dir_all(sandbox.home.path().join("owner/nested")).unwrap();
        for link in ["owner/model", "owner/nested/model"] {
            std::os::unix::fs::symlink(&model_directory, sandbox.home.path().join(link)).unwrap();
        }
        sandbox.set_env("DORMOUSE_EMBEDDINGS__MODEL", model);
        sandbox.run_cycle(0);
        assert_eq!(count_vectors(&sandbox), expected_vectors, "{model}");
    }
}
