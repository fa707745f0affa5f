//! Dormouse gives an agent's git-backed memory a night's sleep. `ARCHITECTURE.md` is the map.

pub mod cli;
pub mod curation;
pub mod domain;
pub mod inference;
pub mod ingest;
pub mod ops;
mod server;
pub mod settings;
pub mod storage;
pub mod util;
