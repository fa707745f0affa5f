//! The `[llm]` settings.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::util::{environment, http_client};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LlmProvider {
    #[default]
    Off,
    Openai,
    Anthropic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LlmSettings {
    #[serde(deserialize_with = "crate::settings::deserialize_case_insensitive")]
    pub provider: LlmProvider,
    pub base_url: String,
    pub model: String,
    /// The name of the environment variable that holds the key.
    pub api_key_env: String,
    /// Output tokens that each request allows for reasoning, in addition to its answer.
    pub reasoning_tokens: usize,
    pub max_calls: usize,
    pub max_tokens: usize,
    pub max_seconds: u64,
}

impl Default for LlmSettings {
    fn default() -> Self {
        Self {
            provider: LlmProvider::Off,
            base_url: String::new(),
            model: String::new(),
            api_key_env: String::new(),
            reasoning_tokens: 12_000,
            max_calls: 50,
            max_tokens: 100_000,
            max_seconds: 300,
        }
    }
}

/// A provider's own server, and the environment variable that its own clients read the key from.
struct VendorDefaults {
    base_url: &'static str,
    api_key_env: &'static str,
}

impl LlmSettings {
    fn get_vendor_defaults(&self) -> VendorDefaults {
        match self.provider {
            LlmProvider::Anthropic => {
                VendorDefaults { base_url: "https://api.anthropic.com", api_key_env: "ANTHROPIC_API_KEY" }
            }
            _ => VendorDefaults { base_url: "https://api.openai.com/v1", api_key_env: "OPENAI_API_KEY" },
        }
    }

    pub fn build_endpoint_url(&self) -> String {
        let base = if self.base_url.is_empty() {
            self.get_vendor_defaults().base_url
        } else {
            self.base_url.trim_end_matches('/')
        };
        match self.provider {
            LlmProvider::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/v1")),
            _ => {
                format!("{base}{}/chat/completions", if http_client::has_path(base) { "" } else { "/v1" })
            }
        }
    }

    pub fn is_vendor_server(&self) -> bool {
        self.build_endpoint_url().starts_with(&format!("{}/", self.get_vendor_defaults().base_url))
    }

    /// The provider's default variable is sent only to that provider, unless `api_key_env` names it.
    pub fn read_api_key(&self) -> Option<String> {
        let vendor_variable = self.is_vendor_server().then_some(self.get_vendor_defaults().api_key_env);
        environment::read_api_key(&self.api_key_env, vendor_variable)
    }

    pub fn validate(&self) -> Result<()> {
        let is_http_url = ["http://", "https://"].iter().any(|scheme| self.base_url.starts_with(scheme));
        match self.provider {
            LlmProvider::Off => Ok(()),
            _ if self.base_url.is_empty() && self.model.is_empty() => bail!("llm.model must name a model"),
            _ if !self.base_url.is_empty() && !is_http_url => {
                bail!("llm.base_url must start with http:// or https://")
            }
            _ if self.max_seconds > 86_400 => bail!("llm.max_seconds must be at most 86400"),
            _ => Ok(()),
        }
    }
}
