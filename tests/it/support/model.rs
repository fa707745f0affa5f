//! A mock language model on a loopback port. The request path selects the OpenAI or the Anthropic API.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::{Value, json};

use super::Sandbox;
use super::loopback::LoopbackServer;

#[derive(Clone, Debug)]
pub struct ModelRequest {
    pub headers: HeaderMap,
    pub body: Value,
}

impl ModelRequest {
    /// Returns the system prompt and the messages, joined by newlines.
    pub fn get_prompt(&self) -> String {
        let messages = self.body["messages"].as_array().unwrap().iter().map(|message| &message["content"]);
        std::iter::once(&self.body["system"]).chain(messages).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
    }

    pub fn get_output_limit(&self) -> u64 {
        self.body["max_tokens"].as_u64().or(self.body["max_completion_tokens"].as_u64()).unwrap()
    }
}

pub enum ModelResponse {
    Text(String),
    /// The text that was generated before the output limit was reached.
    Truncated(String),
    /// A list of content blocks.
    Blocks(Value),
    /// A status, a header written as `name: value` or empty, and the `error` object.
    Error(u16, &'static str, Value),
}

pub fn build_text_response(text: impl ToString) -> ModelResponse {
    ModelResponse::Text(text.to_string())
}

/// Stops when dropped.
#[must_use]
pub struct MockModel {
    requests: Arc<Mutex<Vec<ModelRequest>>>,
    _server: LoopbackServer,
}

impl MockModel {
    /// Starts a server and configures `sandbox` to use it. `respond` receives the request and its zero-based index.
    pub fn serve(
        sandbox: &mut Sandbox,
        provider: &str,
        respond: impl Fn(&ModelRequest, usize) -> ModelResponse + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let recorded_requests = requests.clone();
        let server = LoopbackServer::start(move |http_request| {
            let request = ModelRequest {
                headers: http_request.headers.clone(),
                body: serde_json::from_slice(&http_request.body).unwrap(),
            };
            let request_index = recorded_requests.lock().unwrap().len();
            recorded_requests.lock().unwrap().push(request.clone());
            build_http_response(&http_request.path, respond(&request, request_index))
        });
        sandbox.set_env("DORMOUSE_LLM__PROVIDER", provider);
        sandbox.set_env("DORMOUSE_LLM__MODEL", "mock");
        sandbox.set_env("DORMOUSE_LLM__BASE_URL", &server.url);
        Self { requests, _server: server }
    }

    pub fn get_requests(&self) -> Vec<ModelRequest> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count_requests(&self) -> usize {
        self.get_requests().len()
    }
}

fn build_http_response(path: &str, response: ModelResponse) -> Response {
    let (status, header, body) = match response {
        ModelResponse::Error(status, header, error) => (status, header, json!({"type": "error", "error": error})),
        ModelResponse::Text(text) => build_completion(path, json!(text), "stop", "end_turn"),
        ModelResponse::Truncated(text) => build_completion(path, json!(text), "length", "max_tokens"),
        ModelResponse::Blocks(blocks) => build_completion(path, blocks, "stop", "end_turn"),
    };
    let (name, value) = header.split_once(": ").unwrap_or(("content-type", "application/json"));
    Response::builder().status(status).header(name, value).body(body.to_string().into()).unwrap()
}

/// Returns the status, header and body. `finish_reason` is for OpenAI's API, and `stop_reason` for Anthropic's.
fn build_completion(path: &str, content: Value, finish_reason: &str, stop_reason: &str) -> (u16, &'static str, Value) {
    match path {
        "/v1/messages" => {
            let blocks = if content.is_string() { json!([{"type": "text", "text": content}]) } else { content };
            let usage = json!({"input_tokens": 300, "output_tokens": 100});
            (200, "", json!({"content": blocks, "stop_reason": stop_reason, "usage": usage}))
        }
        "/v1/chat/completions" => {
            let choice = json!({"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason});
            (200, "", json!({"choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 100}}))
        }
        _ => (404, "", json!({"error": {"type": "not_found_error"}})),
    }
}
