//! Failed requests, in Elephantasm's shape: `{"detail": …}`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::util::error::RequestError;
use crate::util::text::collapse_whitespace;

/// Fits an event's 1 MB of content after JSON escaping.
pub(super) const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;

#[derive(Debug)]
pub(crate) struct HttpError {
    pub status: StatusCode,
    /// A message; for a 422, a list of `{type, loc, msg, input}`.
    detail: Value,
}

impl HttpError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, detail: Value::String(message.into()) }
    }

    /// A request body that an extractor rejected with `status` and `cause`.
    pub(crate) fn from_body_rejection(status: StatusCode, cause: String) -> Self {
        if status == StatusCode::PAYLOAD_TOO_LARGE {
            return Self::new(status, format!("the body is larger than the limit of {} MB", MAX_BODY_BYTES >> 20));
        }
        Self::new(status, cause)
    }

    /// A 422 error for one invalid field. `location` is like `["body", "limit"]`.
    pub(crate) fn from_invalid_field(
        error_type: &str,
        location: &[&str],
        message: &str,
        input: Option<&Value>,
    ) -> Self {
        let detail = json!([{ "type": error_type, "loc": location, "msg": message, "input": input }]);
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, detail }
    }

    pub(crate) fn get_message(&self) -> &str {
        self.detail.as_str().or(self.detail[0]["msg"].as_str()).unwrap_or_default()
    }
}

impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        let error = error.into();
        let message = collapse_whitespace(&format!("{error:#}"));
        let status = match error.downcast_ref() {
            Some(RequestError::Invalid(_)) => StatusCode::BAD_REQUEST,
            Some(RequestError::NotFound(_)) => StatusCode::NOT_FOUND,
            Some(RequestError::Conflict(_)) => StatusCode::CONFLICT,
            None => {
                tracing::error!("an HTTP request failed: {message}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self::new(status, message)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "detail": self.detail }))).into_response()
    }
}
