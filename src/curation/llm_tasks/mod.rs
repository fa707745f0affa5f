//! The uses of the optional language model. It only proposes text: each use validates the answer against its evidence,
//! and the phases' guards decide. A prompt never holds a path, and nothing in an answer is ever used as one.

pub(super) mod advice;
mod entailment;
pub(crate) mod extraction;
mod model;
pub(super) mod relations;
pub(super) mod splitting;
pub(super) mod summaries;

pub(crate) use model::{Answer, Budget, CompletionError, LanguageModel, Prompt};
