//! Reads transcripts, Markdown directories and pending events as input for a cycle.

pub(crate) mod consolidation;
pub(crate) mod markdown;
pub(crate) mod sources;
pub mod transcripts;
