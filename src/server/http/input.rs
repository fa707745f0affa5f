//! A request's fields, parsed individually so that a 422 response names the invalid field.

use std::fmt::Display;
use std::ops::RangeInclusive;

use axum::body::Bytes;
use axum::extract::{FromRequest, Query, Request};
use axum::http::{Method, Uri};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::server::http_error::HttpError;
use crate::util::encoding;
use crate::util::text::truncate_at_word;

/// As an extractor: the query string of a GET, and the JSON body of anything else.
pub(crate) struct RequestInput {
    /// `body`, `query` or `path`.
    location: &'static str,
    fields: Map<String, Value>,
}

impl RequestInput {
    pub(crate) fn from_pairs(location: &'static str, pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { location, fields: pairs.into_iter().map(|(name, value)| (name, Value::String(value))).collect() }
    }

    pub(crate) fn from_query(uri: &Uri) -> Result<Self, HttpError> {
        let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(uri).map_err(|rejection| {
            HttpError::from_invalid_field("value_error", &["query"], &rejection.body_text(), None)
        })?;
        Ok(Self::from_pairs("query", pairs))
    }

    pub(crate) fn has_field(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    /// Returns `None` if the field `name` is absent or null.
    pub(crate) fn get_optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, HttpError> {
        let Some(value) = self.fields.get(name).filter(|value| !value.is_null()) else { return Ok(None) };
        let parsed = T::deserialize(value).or_else(|error| {
            // A query string holds its numbers as text.
            let number = value.as_str().and_then(|text| text.parse().ok()).map(Value::Number);
            number.and_then(|number| T::deserialize(number).ok()).ok_or(error)
        });
        parsed
            .map(Some)
            .map_err(|error| self.build_field_error("value_error", name, &truncate_at_word(&error.to_string(), 300)))
    }

    pub(crate) fn get_required<T: DeserializeOwned>(&self, name: &str) -> Result<T, HttpError> {
        self.get_optional(name)?.ok_or_else(|| self.build_field_error("missing", name, "Field required"))
    }

    pub(crate) fn get_in_range<T>(&self, name: &str, default: T, range: RangeInclusive<T>) -> Result<T, HttpError>
    where
        T: DeserializeOwned + PartialOrd + Display,
    {
        match self.get_optional(name)?.unwrap_or(default) {
            value if range.contains(&value) => Ok(value),
            value => {
                let error_type = if value < *range.start() { "greater_than_equal" } else { "less_than_equal" };
                Err(self.build_field_error(
                    error_type,
                    name,
                    &format!("{name} must be from {} to {}", range.start(), range.end()),
                ))
            }
        }
    }

    /// Returns the fields `limit` and `offset`.
    pub(crate) fn get_pagination(&self, default_limit: usize, max_limit: usize) -> Result<(usize, usize), HttpError> {
        let limit = self.get_in_range("limit", default_limit, 1..=max_limit)?;
        let offset = self.get_in_range("offset", 0, 0..=u32::MAX as usize)?;
        Ok((limit, offset))
    }

    pub(crate) fn build_field_error(&self, error_type: &str, name: &str, message: &str) -> HttpError {
        HttpError::from_invalid_field(error_type, &[self.location, name], message, self.fields.get(name))
    }
}

impl<S: Send + Sync> FromRequest<S> for RequestInput {
    type Rejection = HttpError;

    async fn from_request(request: Request, state: &S) -> Result<Self, HttpError> {
        if matches!(*request.method(), Method::GET | Method::HEAD) {
            return Self::from_query(request.uri());
        }
        let bytes = Bytes::from_request(request, state)
            .await
            .map_err(|rejection| HttpError::from_body_rejection(rejection.status(), rejection.body_text()))?;
        let build_json_error = |cause: &dyn Display| {
            HttpError::from_invalid_field(
                "json_invalid",
                &["body"],
                &format!("the body must be a JSON object: {cause}"),
                None,
            )
        };
        let text = encoding::decode(&bytes).map_err(|cause| build_json_error(&cause))?;
        let fields = serde_json::from_str(&text)
            .map_err(|cause| build_json_error(&truncate_at_word(&cause.to_string(), 300)))?;
        Ok(Self { location: "body", fields })
    }
}
