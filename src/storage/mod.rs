//! Persistence: git, the SQLite databases, working files, and the transactions that change them.

mod backoff_table;
pub(crate) mod fs;
pub(crate) mod git;
pub(crate) mod index;
pub(crate) mod memhtml_access;
pub(crate) mod server_address;
pub(crate) mod sqlite;
pub mod state;
pub mod store;
pub(crate) mod store_identity;
pub(crate) mod transaction;
pub(crate) mod vector_cache;
pub(crate) mod watcher;
