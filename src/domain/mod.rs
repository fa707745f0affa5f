//! Data types and the memory file format. No I/O.

mod action;
pub(crate) mod audit_log;
pub(crate) mod blob_id;
pub mod change;
pub mod commit_source;
pub(crate) mod context_pack;
pub(crate) mod decay;
pub(crate) mod decision_key;
pub mod decisions;
pub(crate) mod diagnostic;
pub mod event;
pub mod format;
pub(crate) mod llm_usage;
pub mod question;
pub(crate) mod report;
pub(crate) mod run_mode;
pub(crate) mod snapshot;
pub(crate) mod tombstones;
pub(crate) mod usage;
pub(crate) mod vector;
