//! The in-process model: loaded on first use, shared by every store of the process, dropped when idle.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use tokenizers::{Tokenizer, TruncationParams};

use super::bert::{self, Bert};
use super::lock_ignoring_poison;
use crate::domain::vector::Vector;

pub(super) const WEIGHTS_FILE: &str = "model.safetensors";
/// The files that a model's directory must contain.
pub(super) const MODEL_FILES: [&str; 3] = ["config.json", "tokenizer.json", WEIGHTS_FILE];

/// The length that the default model was trained on.
const MAX_TOKENS: usize = 128;
/// Enough rows for a matrix product to run at full speed, and few enough to stay in a core's cache.
const BATCH_TOKENS: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Model {
    tokenizer: Tokenizer,
    bert: Bert,
}

struct LoadedModel {
    model_id: String,
    model: Arc<Model>,
    last_used_at: Instant,
}

static LOADED_MODEL: Mutex<Option<LoadedModel>> = Mutex::new(None);

impl Model {
    /// Returns the process's model. It calls `get_directory` only if `model_id` is not already loaded.
    pub(super) fn get_or_load(model_id: &str, get_directory: impl FnOnce() -> Result<PathBuf>) -> Result<Arc<Self>> {
        let mut slot = lock_ignoring_poison(&LOADED_MODEL);
        if let Some(loaded) = slot.as_mut().filter(|loaded| loaded.model_id == model_id) {
            loaded.last_used_at = Instant::now();
            return Ok(loaded.model.clone());
        }
        let directory = get_directory()?;
        let model =
            Self::load(&directory).with_context(|| format!("cannot load the model in {}", directory.display()))?;
        let model = Arc::new(model);
        if slot.is_none() {
            std::thread::Builder::new().name("model-idle".into()).spawn(drop_when_idle)?;
        }
        *slot = Some(LoadedModel { model_id: model_id.to_owned(), model: model.clone(), last_used_at: Instant::now() });
        Ok(model)
    }

    fn load(directory: &Path) -> Result<Self> {
        let [config, tokenizer, weights] = MODEL_FILES.map(|name| directory.join(name));
        let config = std::fs::read(config).context("cannot read config.json")?;
        let config: bert::Config =
            serde_json::from_slice(&config).context("config.json is not that of a BERT model")?;
        let max_length = MAX_TOKENS.min(config.max_position_embeddings);
        let read_tokenizer = || -> tokenizers::Result<Tokenizer> {
            let mut tokenizer = Tokenizer::from_file(tokenizer)?;
            tokenizer
                .with_padding(None)
                .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
            Ok(tokenizer)
        };
        // Plain threads: a rayon worker that waits here could pick up a job that locks `LOADED_MODEL` again.
        std::thread::scope(|scope| {
            let tokenizer = scope.spawn(read_tokenizer);
            let bert = Bert::load(config, &bert::read_weights(&weights)?)?;
            let tokenizer = tokenizer.join().unwrap_or_else(|_| Err("it is malformed".into()));
            Ok(Self { tokenizer: tokenizer.map_err(|cause| anyhow!("cannot read tokenizer.json: {cause}"))?, bert })
        })
    }

    pub(super) fn embed(&self, texts: &[&str]) -> Result<Vec<Option<Vector>>> {
        let tokenize = |text: &&str| match self.tokenizer.encode_fast(*text, true) {
            Ok(encoding) => Ok(encoding.get_ids().to_vec()),
            Err(error) => Err(anyhow!("the model's tokenizer failed: {error}")),
        };
        let tokens: Vec<Vec<u32>> = texts.par_iter().map(tokenize).collect::<Result<_>>()?;
        let batches = split_into_batches(&tokens);
        let sums: Vec<_> = batches.par_iter().map(|batch| self.bert.embed(batch)).collect::<Result<_>>()?;
        Ok(sums.iter().flatten().map(|sum| Vector::new(sum)).collect())
    }
}

/// Ends each batch with the text that brings it to [`BATCH_TOKENS`].
fn split_into_batches(texts: &[Vec<u32>]) -> Vec<&[Vec<u32>]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut token_count = 0;
    for (index, tokens) in texts.iter().enumerate() {
        token_count += tokens.len();
        if token_count >= BATCH_TOKENS || index + 1 == texts.len() {
            batches.push(&texts[start..=index]);
            start = index + 1;
            token_count = 0;
        }
    }
    batches
}

fn drop_when_idle() {
    let mut sleep_duration = IDLE_TIMEOUT;
    while !sleep_duration.is_zero() {
        std::thread::sleep(sleep_duration);
        let mut slot = lock_ignoring_poison(&LOADED_MODEL);
        slot.take_if(|loaded| loaded.last_used_at.elapsed() >= IDLE_TIMEOUT);
        let get_remaining_time =
            |loaded: &LoadedModel| IDLE_TIMEOUT.saturating_sub(loaded.last_used_at.elapsed()) + Duration::from_secs(1);
        sleep_duration = slot.as_ref().map_or(Duration::ZERO, get_remaining_time);
    }
}
