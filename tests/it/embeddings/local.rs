//! The in-process model, with a BERT of random weights that is a few kilobytes in size.

use std::fs;
use std::path::{Path, PathBuf};

use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use candle_core::{DType, Device};
use candle_transformers::models::bert::BertModel;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{count_vectors, get_embedding_error};
use crate::arcs::get_only_arc;
use crate::support::loopback::LoopbackServer;
use crate::support::sample_notes::{BACKUP_CLAIMS, build_episodes};
use crate::support::{Sandbox, build_note};

pub(super) const COMMIT: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
pub(super) const REPOSITORY: &str = "models--sentence-transformers--all-MiniLM-L6-v2";

fn write_model(model_directory: &Path) {
    fs::create_dir_all(model_directory).unwrap();
    let config = json!({"model_type": "bert", "hidden_act": "gelu", "hidden_size": 8, "intermediate_size": 8,
        "num_attention_heads": 2, "num_hidden_layers": 1, "max_position_embeddings": 16, "type_vocab_size": 2,
        "vocab_size": 3, "layer_norm_eps": 1e-12, "hidden_dropout_prob": 0.0, "initializer_range": 0.02, "pad_token_id": 0});
    let tokenizer = json!({"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"[UNK]": 0, "backup": 1, "disk": 2}, "unk_token": "[UNK]"}});
    fs::write(model_directory.join("config.json"), config.to_string()).unwrap();
    fs::write(model_directory.join("tokenizer.json"), tokenizer.to_string()).unwrap();
    let variables = candle_nn::VarMap::new();
    let weights = candle_nn::VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    BertModel::load(weights, &serde_json::from_value(config).unwrap()).unwrap();
    variables.save(model_directory.join("model.safetensors")).unwrap();
}

pub(super) fn create_store_with_local_model() -> (Sandbox, PathBuf) {
    let mut sandbox = Sandbox::with_notes(build_episodes("areas/ops/backup", &BACKUP_CLAIMS));
    sandbox.set_env("DORMOUSE_EMBEDDINGS__PROVIDER", "local");
    let model_directory = sandbox.home.path().join("model");
    write_model(&model_directory);
    (sandbox, model_directory)
}

/// Starts a hub that serves `model_directory`.
/// Like the real one, it redirects the weights to `storage` with their digest.
pub(super) fn start_mock_hub(
    sandbox: &mut Sandbox,
    model_directory: PathBuf,
    storage: &LoopbackServer,
) -> LoopbackServer {
    let storage = storage.url.replace("127.0.0.1", "localhost");
    let hub = LoopbackServer::start(move |request| {
        let name = request.path.rsplit('/').next().unwrap();
        let bytes = fs::read(model_directory.join(name)).unwrap();
        let commit = ("x-repo-commit", COMMIT.to_owned());
        let digest = hex::encode(Sha256::digest(&bytes));
        if name == "model.safetensors" {
            let headers = [commit, ("x-linked-etag", format!("\"{digest}\"")), ("location", format!("{storage}/blob"))];
            (StatusCode::FOUND, headers).into_response()
        } else {
            ([commit, ("etag", format!("W/\"{digest:.40}\""))], bytes).into_response()
        }
    });
    sandbox.set_env("HF_HUB_OFFLINE", "0");
    sandbox.set_env("HF_ENDPOINT", &hub.url);
    hub
}

#[test]
fn a_model_in_a_directory_embeds_texts_of_any_length() {
    let (mut sandbox, _) = create_store_with_local_model();
    sandbox.set_env("DORMOUSE_EMBEDDINGS__MODEL", "~/model");
    sandbox.commit_notes([
        build_note("areas/word.html", &"x".repeat(1 << 20)),
        build_note("areas/words.html", &"disk ".repeat(5000)),
    ]);
    sandbox.run_cycle(0);
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 8);
}

#[test]
fn an_unavailable_model_is_reported_and_lexical_similarity_is_used() {
    for (model, cause) in [("", "HF_HUB_OFFLINE"), ("~/nowhere", "not a directory"), ("~/model", "model.safetensors")] {
        let (mut sandbox, model_directory) = create_store_with_local_model();
        fs::write(model_directory.join("model.safetensors"), "version https://git-lfs.github.com/spec/v1\n").unwrap();
        sandbox.set_env("DORMOUSE_EMBEDDINGS__MODEL", model);
        sandbox.run_cycle(0);
        get_only_arc(&sandbox);
        assert!(get_embedding_error(&sandbox).unwrap().contains(cause), "{:?}", get_embedding_error(&sandbox));
    }
}

#[test]
fn the_model_is_fetched_once_into_the_hubs_cache() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let weights = fs::read(model_directory.join("model.safetensors")).unwrap();
    let storage = LoopbackServer::start(move |_| weights.clone().into_response());
    let hub = start_mock_hub(&mut sandbox, model_directory, &storage);
    sandbox.set_env("HF_HOME", "~/hf");
    sandbox.set_env("HF_TOKEN", "for-the-hub");
    assert!(sandbox.run_successfully(&["status"]).contains("to be downloaded"));
    assert!(hub.take_requests().is_empty());

    sandbox.run_cycle(0);
    assert_eq!(get_embedding_error(&sandbox), None);
    assert_eq!(count_vectors(&sandbox), 6);
    let requests = hub.take_requests();
    assert!(requests.iter().all(|request| request.authorization.as_deref() == Some("Bearer for-the-hub")));
    assert_eq!(requests.iter().filter(|request| request.method == Method::GET).count(), 3);
    assert_eq!(storage.take_requests()[0].authorization, None);
    let repository = sandbox.home.path().join("hf/hub").join(REPOSITORY);
    assert!(!repository.join("refs/main").exists(), "a pinned download must not move the branch for other clients");
    assert!(repository.join("snapshots").join(COMMIT).join("model.safetensors").is_file());

    sandbox.commit_notes([build_note("areas/new.html", "A new disk.")]);
    sandbox.run_cycle(1);
    assert_eq!(count_vectors(&sandbox), 7);
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn a_damaged_download_is_not_kept_or_repeated_at_once() {
    let (mut sandbox, model_directory) = create_store_with_local_model();
    let storage = LoopbackServer::start(|_| "something else".into_response());
    let _hub = start_mock_hub(&mut sandbox, model_directory, &storage);
    sandbox.set_env("HF_HUB_CACHE", "~/cache");
    sandbox.run_cycle(0);
    sandbox.assert_cycle_commits_nothing(0);

    assert!(get_embedding_error(&sandbox).unwrap().contains("damaged"));
    assert_eq!(storage.take_requests().len(), 1);
    assert_eq!(fs::read_dir(sandbox.home.path().join("cache").join(REPOSITORY).join("blobs")).unwrap().count(), 2);
}
