//! The `[embeddings]` section of the settings.

use serde::{Deserialize, Serialize};

use crate::util::environment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EmbeddingProvider {
    #[default]
    Local,
    Openai,
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EmbeddingSettings {
    #[serde(deserialize_with = "crate::settings::deserialize_case_insensitive")]
    pub provider: EmbeddingProvider,
    /// For `local`, a directory or `owner/name[@revision]`; for `openai`, the server's model name. Empty is the default.
    pub model: String,
    pub base_url: String,
    /// The environment variable that holds the server's key. Empty means [`Self::read_api_key`]'s rule.
    pub api_key_env: String,
}

const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// A commit of [`DEFAULT_MODEL`], so that every machine computes the same vectors.
const DEFAULT_MODEL_REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
const OPENAI_URL: &str = "https://api.openai.com/v1";

impl Default for EmbeddingSettings {
    fn default() -> Self {
        Self {
            provider: EmbeddingProvider::Local,
            model: String::new(),
            base_url: OPENAI_URL.to_owned(),
            api_key_env: String::new(),
        }
    }
}

impl EmbeddingSettings {
    pub fn get_model_name(&self) -> &str {
        match (self.model.trim(), self.provider) {
            ("", EmbeddingProvider::Openai) => "text-embedding-3-small",
            ("", _) => DEFAULT_MODEL,
            (model, _) => model,
        }
    }

    /// Splits the model name as `repository@revision`. The default model has a revision even if none is given.
    pub fn split_model_revision(&self) -> (&str, Option<&str>) {
        let model = self.get_model_name();
        match model.rsplit_once('@') {
            Some((repository, revision)) if !revision.contains('/') => (repository, Some(revision)),
            _ => (model, (model == DEFAULT_MODEL).then_some(DEFAULT_MODEL_REVISION)),
        }
    }

    /// The default model supports only Latin script: any two texts in another script get similar vectors.
    pub fn is_latin_only(&self) -> bool {
        let get_base_name = |model: &str| model.trim_end_matches('/').rsplit('/').next().map(str::to_lowercase);
        let (model, _) = self.split_model_revision();
        get_base_name(model) == get_base_name(DEFAULT_MODEL)
    }

    pub fn get_base_url(&self) -> &str {
        self.base_url.trim().trim_end_matches('/')
    }

    fn is_vendor_server(&self) -> bool {
        OPENAI_URL.strip_prefix(self.get_base_url()).is_some_and(|suffix| ["", "/v1"].contains(&suffix))
    }

    /// `OPENAI_API_KEY` is sent only to OpenAI, unless `api_key_env` names it.
    pub fn read_api_key(&self) -> Option<String> {
        environment::read_api_key(&self.api_key_env, self.is_vendor_server().then_some("OPENAI_API_KEY"))
    }
}
