//! The use cases. The CLI, MCP, HTTP and web interfaces only convert their arguments and results.

pub(crate) mod animas;
pub(crate) mod browse;
pub(crate) mod changes;
pub mod cycle;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod forget;
pub(crate) mod identity;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod overview;
mod phase_runner;
pub(crate) mod questions;
pub mod recall;
pub(crate) mod related;
pub(crate) mod restore;
pub mod retention_forecast;
pub(crate) mod review;
pub(crate) mod revise;
pub(crate) mod run_view;
pub mod search;
pub(crate) mod split;
pub(crate) mod status;
pub(crate) mod tasks;
pub(crate) mod timelines;
pub(crate) mod trust;
pub(crate) mod undo;
pub(crate) mod views;
pub(crate) mod why;
pub(crate) mod write;

use std::str::FromStr;

use anyhow::Result;

use crate::domain::format::Memory;
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::error::RequestError;
use crate::util::redact::redact;
use crate::util::text::truncate_at_word;
use crate::util::time::Time;

/// Finishes what a killed process or a pull left undone: a landing, and the purge of what was forgotten.
/// Every interface calls it on opening a store.
pub fn recover_store(store: &Store, now: Time) -> Result<()> {
    transaction::recover_if_idle(store)?;
    forget::purge_if_changed(store, now);
    Ok(())
}

pub fn build_invalid_error(message: impl Into<String>) -> anyhow::Error {
    RequestError::Invalid(message.into()).into()
}

/// Parses `name` as a variant of `T`. `type_name` names `T` in the error message.
pub fn parse_enum<T: FromStr + strum::VariantArray + ToString>(type_name: &str, name: &str) -> Result<T> {
    name.trim().replace(['-', ' '], "_").parse().map_err(|_| {
        let choices: Vec<String> = T::VARIANTS.iter().map(T::to_string).collect();
        let name = truncate_at_word(&redact(name), 40);
        build_invalid_error(format!("{name:?} is not a {type_name}; choose from {}", choices.join(", ")))
    })
}

/// Returns the memory that is at `path` or has moved from it, or a not-found error.
pub fn require_memory(index: &Index, path: &str) -> Result<Memory> {
    Ok(index.locate_memory(path)?.ok_or_else(|| RequestError::memory_not_found(path))?)
}
