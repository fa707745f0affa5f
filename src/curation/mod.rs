//! The phases of a cycle and their algorithms. No I/O.

pub(crate) mod clustering;
pub(crate) mod extraction;
pub(crate) mod llm_tasks;
pub(crate) mod markdown;
pub(crate) mod names;
pub mod phases;
pub(crate) mod repeats;
pub(crate) mod similarity;
pub(crate) mod statement;
