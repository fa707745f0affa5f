//! Where vectors come from: a model in a directory, a model from the hub, or a server.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};

use super::hub::Hub;
use super::isolation::{self, Rejection, TextResult};
use super::local::{self, Model};
use super::server::{self, EmbeddingClient};
use crate::settings::embeddings::{EmbeddingProvider, EmbeddingSettings};
use crate::settings::expand_home;
use crate::util::text::compute_short_digest;

/// Texts are truncated to this many bytes first.
const MAX_TEXT_BYTES: usize = 1500;
/// About a second's work for a core, which is how long an interruption may have to wait.
const TEXTS_PER_CORE: usize = 128;

pub(super) struct EmbeddingSource {
    /// Vectors are comparable only if this is the same.
    pub model_id: String,
    backend: EmbeddingBackend,
    is_latin_only: bool,
}

enum EmbeddingBackend {
    Directory(PathBuf),
    Hub(Hub),
    Server(EmbeddingClient),
}

/// Whether `model` has the form `name` or `owner/name`. Anything else is a path, whatever the working directory holds.
fn is_hub_name(model: &str) -> bool {
    model.splitn(2, '/').all(is_valid_name_part)
}

fn is_valid_name_part(part: &str) -> bool {
    part.starts_with(|c: char| c != '.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl EmbeddingSource {
    pub(super) fn new(settings: &EmbeddingSettings) -> Option<Self> {
        let model = settings.get_model_name();
        let (repository, revision) = settings.split_model_revision();
        let is_latin_only = settings.is_latin_only();
        match settings.provider {
            EmbeddingProvider::Off => None,
            EmbeddingProvider::Openai => Some(Self {
                model_id: format!("{model} at {}", settings.get_base_url()),
                backend: EmbeddingBackend::Server(EmbeddingClient::new(settings)),
                is_latin_only,
            }),
            EmbeddingProvider::Local if is_hub_name(repository) && revision.is_none_or(is_valid_name_part) => {
                Some(Self {
                    model_id: revision
                        .map_or_else(|| repository.to_owned(), |revision| format!("{repository}@{revision}")),
                    backend: EmbeddingBackend::Hub(Hub::from_environment(repository, revision)),
                    is_latin_only,
                })
            }
            EmbeddingProvider::Local => {
                let directory = expand_home(model.as_ref());
                let modified_at = directory.join(local::WEIGHTS_FILE).metadata().and_then(|file| file.modified()).ok();
                let model_id = format!("{:?}", (directory.canonicalize().ok(), modified_at));
                Some(Self { model_id, backend: EmbeddingBackend::Directory(directory), is_latin_only })
            }
        }
    }

    /// A digest that changes whenever an attempt that failed might now succeed.
    pub(super) fn get_backoff_key(&self) -> String {
        let backend_key = match &self.backend {
            EmbeddingBackend::Directory(directory) => {
                format!("{directory:?} {:?}", local::MODEL_FILES.map(|name| directory.join(name).is_file()))
            }
            EmbeddingBackend::Hub(hub) => hub.get_backoff_key(),
            EmbeddingBackend::Server(server) => server.get_backoff_key(),
        };
        compute_short_digest(&(backend_key + &self.model_id), 16)
    }

    pub(super) fn is_download_pending(&self) -> bool {
        matches!(&self.backend, EmbeddingBackend::Hub(hub) if hub.find_cached_snapshot().is_none())
    }

    /// How many texts to pass to [`Self::embed`] at a time.
    pub(super) fn get_batch_size(&self) -> usize {
        match self.backend {
            EmbeddingBackend::Server(_) => server::BATCH_SIZE,
            _ => TEXTS_PER_CORE * rayon::current_num_threads(),
        }
    }

    /// One entry for each text, which is `Ok(None)` where the model produces no usable vector.
    pub(super) fn embed(&self, texts: &[&str], stop: &AtomicBool) -> Result<Vec<TextResult>> {
        let texts: Vec<&str> = texts.iter().map(|text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]).collect();
        let supported_texts: Vec<&str> = texts.iter().copied().filter(|text| self.can_embed(text)).collect();
        let mut supported_results =
            if supported_texts.is_empty() { Vec::new() } else { self.embed_all(&supported_texts, stop)? }.into_iter();
        let mut results = Vec::with_capacity(texts.len());
        for text in texts {
            let result = if self.can_embed(text) { supported_results.next() } else { None };
            results.push(result.unwrap_or(Ok(None)));
        }
        Ok(results)
    }

    pub(super) fn can_embed(&self, text: &str) -> bool {
        let list_letters = || text.chars().filter(|c| c.is_alphabetic());
        let latin_count = list_letters().filter(|c| *c < '\u{250}').count();
        list_letters().next().is_some() && (!self.is_latin_only || latin_count * 2 > list_letters().count())
    }

    fn embed_all(&self, texts: &[&str], stop: &AtomicBool) -> Result<Vec<TextResult>> {
        let model = match &self.backend {
            EmbeddingBackend::Server(server) => {
                return isolation::embed_isolated(texts, stop, |batch| server.embed_batch(batch));
            }
            EmbeddingBackend::Hub(hub) => Model::get_or_load(&self.model_id, || hub.fetch_model(stop))?,
            EmbeddingBackend::Directory(directory) => Model::get_or_load(&self.model_id, || {
                ensure!(directory.is_dir(), "embeddings.model names {}, which is not a directory", directory.display());
                Ok(directory.clone())
            })?,
        };
        isolation::embed_isolated(texts, stop, |batch| Ok(model.embed(batch).map_err(Rejection)))
    }
}
