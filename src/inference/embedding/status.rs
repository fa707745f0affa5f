//! The embeddings section of `dormouse status`.

use std::fmt;

use serde::Serialize;

use crate::settings::embeddings::EmbeddingProvider;
use crate::util::text::format_count;

#[derive(Debug, Serialize)]
pub struct EmbeddingStatus {
    pub provider: EmbeddingProvider,
    pub model: Option<String>,
    pub vectors: usize,
    /// The number of texts that the model rejected.
    pub rejected: usize,
    pub awaits_download: bool,
    /// Why the latest attempt to embed failed.
    pub problem: Option<String>,
}

impl fmt::Display for EmbeddingStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.model, &self.problem) {
            (None, _) => write!(formatter, "off; working from words"),
            (_, Some(problem)) => write!(formatter, "unavailable, so working from words: {problem}"),
            (Some(model), _) if self.awaits_download => write!(formatter, "{model}, to be downloaded on first use"),
            (Some(model), _) => {
                write!(formatter, "{model}, {} cached", format_count(self.vectors, "vector", "vectors"))?;
                if self.rejected > 0 {
                    write!(formatter, "; the model rejected {}", format_count(self.rejected, "text", "texts"))?;
                }
                Ok(())
            }
        }
    }
}
