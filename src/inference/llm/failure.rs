//! Classifies failed requests: by the API's error code first, then by HTTP status and message.

use std::time::Duration;

use serde_json::Value;
use ureq::http::HeaderMap;

use crate::util::http_client;
use crate::util::redact::redact;
use crate::util::text::{collapse_whitespace, truncate_at_word};

const MAX_CODE_CHARS: usize = 40;
/// Both APIs report exhausted credit with 400 or 429, and not always with a code.
const QUOTA_PHRASES: [&str; 5] =
    ["insufficient_quota", "spend_limit", "credit_balance", "credit balance", "usage limit"];
const SIZE_PHRASES: [&str; 4] = ["too long", "too large", "context length", "maximum allowed"];

pub(super) struct LlmError {
    pub kind: LlmErrorKind,
    /// For the log. It never holds the server's message, which may quote the request.
    pub cause: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LlmErrorKind {
    /// The server is unreachable, overloaded or rate-limited.
    Unavailable,
    /// The key, the model or the account is wrong, so every request fails.
    Permanent,
    /// The server failed while it processed the request. Either of them may be the cause.
    ServerError,
    /// A client error with no known code. The input or a parameter may be the cause.
    InvalidRequest,
    /// The input plus the output limit exceeds what the model accepts.
    TooLarge,
    /// The server requires `max_completion_tokens` in place of `max_tokens`.
    UnsupportedLimitField,
    /// The server works, and returns no answer for this input.
    Rejected,
    /// The reply reached the output limit.
    CutOff,
    Timeout,
    /// One of the cycle's caps prevented or interrupted the request.
    CapReached,
}

impl LlmError {
    pub(super) fn new(kind: LlmErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), retry_after: None }
    }

    /// For a response whose `status` is not 2xx. `body` need not be JSON: proxies send HTML.
    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        // Some compatible servers put the error's fields at the top level.
        let error = body.get("error").unwrap_or(&body);
        let list_codes = || [&error["code"], &error["type"]].into_iter().filter_map(Value::as_str);
        let message = error.to_string().to_lowercase();
        let kind = list_codes()
            .find_map(|code| classify_code(code, &message))
            .unwrap_or_else(|| classify_status(status, &message));
        let is_retry_forbidden = http_client::get_header(headers, "x-should-retry") == Some("false");
        let kind = match kind {
            LlmErrorKind::Unavailable | LlmErrorKind::ServerError if is_retry_forbidden => LlmErrorKind::Permanent,
            kind => kind,
        };
        let code = truncate_at_word(&redact(list_codes().next().unwrap_or("")), MAX_CODE_CHARS);
        let hint = match status {
            401 | 403 => " (check the API key)",
            300..=399 | 404 => " (check llm.base_url and llm.model)",
            _ => "",
        };
        let cause = collapse_whitespace(&format!("HTTP {status} {code}{hint}"));
        Self { kind, cause, retry_after: http_client::parse_retry_after(headers) }
    }
}

impl From<ureq::Error> for LlmError {
    fn from(error: ureq::Error) -> Self {
        let kind = match error {
            ureq::Error::Timeout(ureq::Timeout::Global) => {
                return Self::new(LlmErrorKind::Timeout, "no answer within a third of llm.max_seconds");
            }
            ureq::Error::BodyExceedsLimit(_) => LlmErrorKind::ServerError,
            _ if http_client::is_failure_after_connect(&error) => LlmErrorKind::ServerError,
            _ => LlmErrorKind::Unavailable,
        };
        Self::new(kind, redact(&error.to_string()))
    }
}

/// `None` for an unknown `code`, and for a generic one such as `invalid_request_error`.
fn classify_code(code: &str, message: &str) -> Option<LlmErrorKind> {
    match code {
        "unsupported_parameter" if message.contains("max_tokens") => Some(LlmErrorKind::UnsupportedLimitField),
        "unsupported_parameter" | "unsupported_value" | "model_not_found" | "not_found_error" => {
            Some(LlmErrorKind::Permanent)
        }
        "invalid_api_key" | "authentication_error" | "permission_error" => Some(LlmErrorKind::Permanent),
        "insufficient_quota" | "billing_error" | "billing_hard_limit_reached" => Some(LlmErrorKind::Permanent),
        "context_length_exceeded" | "exceed_context_size_error" | "request_too_large" => Some(LlmErrorKind::TooLarge),
        "content_filter" | "content_policy_violation" | "invalid_prompt" => Some(LlmErrorKind::Rejected),
        "overloaded_error" => Some(LlmErrorKind::Unavailable),
        _ => None,
    }
}

/// `message` is in lower case.
fn classify_status(status: u16, message: &str) -> LlmErrorKind {
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match status {
        400 | 429 if contains_any(&QUOTA_PHRASES) => LlmErrorKind::Permanent,
        400 if message.contains("output limit was reached") => LlmErrorKind::CutOff,
        // A request that exceeds the account's tokens per minute by itself gets a 429.
        400 | 422 | 429 if contains_any(&SIZE_PHRASES) => LlmErrorKind::TooLarge,
        400 | 422 if message.contains("max_completion_tokens") => LlmErrorKind::UnsupportedLimitField,
        413 => LlmErrorKind::TooLarge,
        // Gateways answer 403 for content that they block, as well as for a wrong key.
        400 | 403 | 422 => LlmErrorKind::InvalidRequest,
        408 | 409 | 429 | 503 | 529 => LlmErrorKind::Unavailable,
        500.. => LlmErrorKind::ServerError,
        _ => LlmErrorKind::Permanent,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::LlmErrorKind::*;
    use super::*;

    #[test]
    fn the_error_code_takes_precedence_over_the_message() {
        let cases = [
            (400, json!({"code": "model_not_found", "message": "No model with that context length"}), Permanent),
            (400, json!({"code": "context_length_exceeded", "message": "Quoted: my credit balance"}), TooLarge),
            (400, json!({"code": "content_filter", "message": "Quoted: usage limit"}), Rejected),
            (400, json!({"code": 400, "type": "exceed_context_size_error"}), TooLarge),
            (400, json!({"code": "unsupported_parameter", "param": "max_tokens"}), UnsupportedLimitField),
            (400, json!({"type": "invalid_request_error", "message": "Your credit balance is too low"}), Permanent),
            (400, json!({"message": "max_tokens or model output limit was reached."}), CutOff),
            (400, json!({"message": "'max_tokens' or 'max_completion_tokens' is too large"}), TooLarge),
            (400, json!("unknown field context_management"), InvalidRequest),
            (429, json!({"code": "rate_limit_exceeded", "message": "Request too large for this model"}), TooLarge),
            (429, json!({"code": "rate_limit_exceeded", "message": "Rate limit reached"}), Unavailable),
        ];
        for (status, error, expected) in cases {
            let body = json!({"error": error}).to_string();
            assert_eq!(LlmError::from_response(status, &HeaderMap::new(), body.as_bytes()).kind, expected, "{body}");
        }
    }
}
