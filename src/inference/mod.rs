//! Clients for the embedding model and the language model.

pub mod embedding;
pub(crate) mod llm;
