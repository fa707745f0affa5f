//! Errors that the CLI, HTTP and MCP interfaces distinguish. Any other error is an `anyhow::Error` with context.

/// A rejected request. Each interface maps the variant to its own error code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RequestError {
    /// The caller's input or settings are wrong.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is valid, but conflicts with the store's state.
    #[error("{0}")]
    Conflict(String),
}

impl RequestError {
    /// Returns memhtml's error code for this variant.
    pub fn get_code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "ERR_INVALID_MEMORY",
            Self::NotFound(_) => "ERR_PATH_NOT_FOUND",
            Self::Conflict(_) => "ERR_WRITE_CONFLICT",
        }
    }

    pub fn memory_not_found(path: &str) -> Self {
        Self::NotFound(format!("there is no memory at {path:?}; `dormouse search` shows paths"))
    }
}
