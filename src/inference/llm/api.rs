//! One HTTP request to an OpenAI-compatible or Anthropic Messages server.

use std::time::Duration;

use serde_json::json;

use super::failure::{LlmError, LlmErrorKind};
use super::reply::{self, Reply};
use crate::settings::llm::{LlmProvider, LlmSettings};
use crate::util::http_client;

const ANTHROPIC_VERSION: &str = "2023-06-01";
const MAX_REPLY_BYTES: u64 = 1024 * 1024;
/// OpenAI's reasoning models reject this name, which is the only one that some compatible servers accept.
const LEGACY_LIMIT_FIELD: &str = "max_tokens";
const CURRENT_LIMIT_FIELD: &str = "max_completion_tokens";

pub(super) struct Api {
    agent: ureq::Agent,
    provider: LlmProvider,
    url: String,
    model: String,
    api_key: Option<String>,
    limit_field: &'static str,
}

impl Api {
    pub(super) fn new(settings: &LlmSettings) -> Self {
        let is_openai = settings.provider == LlmProvider::Openai && settings.is_vendor_server();
        Self {
            agent: http_client::build_agent(Duration::from_secs(settings.max_seconds)),
            provider: settings.provider,
            url: settings.build_endpoint_url(),
            model: settings.model.clone(),
            api_key: settings.read_api_key(),
            limit_field: if is_openai { CURRENT_LIMIT_FIELD } else { LEGACY_LIMIT_FIELD },
        }
    }

    pub(super) fn can_switch_limit_field(&self) -> bool {
        self.provider == LlmProvider::Openai && self.limit_field == LEGACY_LIMIT_FIELD
    }

    pub(super) fn switch_limit_field(&mut self) {
        self.limit_field = CURRENT_LIMIT_FIELD;
    }

    /// `output_limit` is in tokens, and covers the model's reasoning as well as its answer.
    pub(super) fn send_request(
        &self,
        instructions: &str,
        input: &str,
        output_limit: usize,
        timeout: Duration,
    ) -> Result<Reply, LlmError> {
        let mut request = self.agent.post(&self.url).config().timeout_global(Some(timeout)).build();
        let user_message = json!({"role": "user", "content": input});
        let mut body = json!({"model": self.model, self.limit_field: output_limit});
        if self.provider == LlmProvider::Anthropic {
            body["system"] = instructions.into();
            body["messages"] = json!([user_message]);
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
            if let Some(key) = &self.api_key {
                request = request.header("x-api-key", key);
            }
        } else {
            body["messages"] = json!([{"role": "system", "content": instructions}, user_message]);
            request = http_client::with_bearer(request, self.api_key.as_deref());
        }
        let mut response = request.send_json(&body)?;
        let bytes = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
        if !response.status().is_success() {
            return Err(LlmError::from_response(response.status().as_u16(), response.headers(), &bytes));
        }
        let reply = match self.provider {
            LlmProvider::Anthropic => reply::parse_anthropic_reply(&bytes),
            _ => reply::parse_openai_reply(&bytes),
        };
        reply.ok_or_else(|| {
            LlmError::new(LlmErrorKind::ServerError, "the reply is not in the API's format; check llm.base_url")
        })
    }
}
