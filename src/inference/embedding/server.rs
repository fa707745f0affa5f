//! Vectors from a server that implements OpenAI's embeddings API.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::json;
use ureq::Body;
use ureq::http::Response;

use super::isolation::{BatchResult, PROBE_TEXT, Rejection};
use crate::domain::vector::Vector;
use crate::settings::embeddings::EmbeddingSettings;
use crate::util::http_client::{self, StatusError};
use crate::util::redact::redact;

/// OpenAI takes 2,048 inputs a request, but Text Embeddings Inference only 32 by default.
pub(super) const BATCH_SIZE: usize = 32;
/// A local server may have to load its model first.
const IO_TIMEOUT: Duration = Duration::from_secs(60);
/// The probe follows a failed request, which may already have taken [`IO_TIMEOUT`].
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 32 << 20;

pub(super) struct EmbeddingClient {
    agent: ureq::Agent,
    base_url: String,
    /// Set for a `base_url` without a path, until the server turns out to have no `/v1` route.
    adds_version_prefix: AtomicBool,
    model: String,
    api_key: Option<String>,
}

#[derive(Deserialize)]
struct EmbeddingResponse {
    data: Vec<EmbeddingItem>,
}

#[derive(Deserialize)]
struct EmbeddingItem {
    #[serde(default)]
    index: usize,
    /// A server writes a NaN component as `null`.
    embedding: Vec<Option<f32>>,
}

impl EmbeddingClient {
    pub(super) fn new(settings: &EmbeddingSettings) -> Self {
        Self {
            agent: http_client::build_agent(IO_TIMEOUT),
            base_url: settings.get_base_url().to_owned(),
            adds_version_prefix: AtomicBool::new(!http_client::has_path(settings.get_base_url())),
            model: settings.get_model_name().to_owned(),
            api_key: settings.read_api_key(),
        }
    }

    /// Changes whenever an attempt that failed might now succeed.
    pub(super) fn get_backoff_key(&self) -> String {
        format!("{:?}", self.api_key)
    }

    /// An error means that the server is unavailable. Errors never quote a reply, which may echo a memory or the key.
    pub(super) fn embed_batch(&self, texts: &[&str]) -> Result<BatchResult> {
        let mut response = match self.post_texts(texts) {
            Ok(response) => response,
            Err(error) => return classify_transport_error(error),
        };
        if !response.status().is_success() {
            return classify_status(&response, texts);
        }
        let body = match response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec() {
            Ok(body) => body,
            Err(error) => return classify_transport_error(error),
        };
        let reply = serde_json::from_slice(&body).ok();
        let EmbeddingResponse { mut data } =
            reply.context("the reply holds no embeddings; check embeddings.base_url")?;
        if data.len() != texts.len() {
            let error = anyhow!("the embedding server sent {} vectors for {} texts", data.len(), texts.len());
            return Ok(Err(Rejection(error)));
        }
        data.sort_by_key(|item| item.index);
        let to_vector = |item: EmbeddingItem| match item.embedding.into_iter().collect::<Option<Vec<f32>>>() {
            Some(components) => Ok(Vector::new(&components)),
            None => Err(Rejection(anyhow!("the embedding server sent a vector with null components"))),
        };
        Ok(data.into_iter().map(to_vector).collect())
    }

    fn post_texts(&self, texts: &[&str]) -> Result<Response<Body>, ureq::Error> {
        let timeout = (texts == [PROBE_TEXT]).then_some(PROBE_TIMEOUT);
        // A manually edited file has not been redacted.
        let texts: Vec<_> = texts.iter().map(|text| redact(text)).collect();
        let body = json!({ "model": self.model, "input": texts, "encoding_format": "float" });
        let post_to = |path: &str| {
            http_client::send_with_retries(|| {
                let request = self.agent.post(format!("{}{path}", self.base_url));
                http_client::with_bearer(request, self.api_key.as_deref())
                    .config()
                    .timeout_global(timeout)
                    .build()
                    .send_json(&body)
            })
        };
        let is_route_missing = |response: &Response<Body>| matches!(response.status().as_u16(), 404 | 405);
        if !self.adds_version_prefix.load(Ordering::Relaxed) {
            return post_to("/embeddings");
        }
        let versioned_response = post_to("/v1/embeddings")?;
        if !is_route_missing(&versioned_response) {
            return Ok(versioned_response);
        }
        // Some servers have the API only at their root.
        let root_response = post_to("/embeddings")?;
        self.adds_version_prefix.store(!root_response.status().is_success(), Ordering::Relaxed);
        Ok(root_response)
    }
}

fn classify_transport_error(error: ureq::Error) -> Result<BatchResult> {
    if http_client::is_failure_after_connect(&error) {
        Ok(Err(Rejection(anyhow!(error).context("the embedding server did not finish its reply"))))
    } else {
        Err(anyhow!(error).context("cannot reach the server at embeddings.base_url"))
    }
}

/// For a `response` to `texts` whose status is not 2xx.
fn classify_status(response: &Response<Body>, texts: &[&str]) -> Result<BatchResult> {
    let status = response.status();
    // llama.cpp and Ollama answer 500 for particular texts, and gateways 403 for content that they block.
    let may_concern_text = matches!(status.as_u16(), 400 | 403 | 413 | 422 | 500 | 502 | 504);
    if may_concern_text && texts != [PROBE_TEXT] {
        return Ok(Err(Rejection(anyhow!("the embedding server answered {status}"))));
    }
    let hint = match status.as_u16() {
        300..400 => "; redirects are not followed, so set embeddings.base_url to the final address",
        401 | 403 => "; check embeddings.api_key_env",
        400 | 404 | 405 | 422 => "; check embeddings.base_url and embeddings.model",
        _ => "",
    };
    let message = format!("the embedding server answered {status}{hint}");
    Err(StatusError { message, retry_after: http_client::parse_retry_after(response.headers()) }.into())
}
