//! `state.db`: data that cannot be rebuilt from the tree, such as events, uses, runs and open questions.

mod backoffs;
pub(crate) mod commitments;
pub mod events;
pub(crate) mod llm_cache;
mod properties;
mod purge;
mod questions;
mod runs;
mod transcript_cursors;
mod uses;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, Transaction};
use serde::de::DeserializeOwned;

use crate::domain::tombstones::Tombstones;
use crate::storage::sqlite::{self, Durability};
use crate::util::time::Time;

pub use properties::Property;

const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_state.sql"),
    include_str!("migrations/002_events.sql"),
    include_str!("migrations/003_llm.sql"),
    include_str!("migrations/004_properties.sql"),
];

pub struct StateDb {
    db: Connection,
    /// With their version, so that appending an event does not parse them again.
    cached_tombstones: RefCell<(String, Arc<Tombstones>)>,
}

/// Rolls back, when it is dropped, every write since [`StateDb::begin_dry_run`].
#[must_use]
pub struct RollbackGuard<'a> {
    _transaction: Transaction<'a>,
}

impl StateDb {
    pub fn open(file: &Path) -> Result<Self> {
        Ok(Self { db: sqlite::open(file, MIGRATIONS, Durability::Durable)?, cached_tombstones: RefCell::default() })
    }

    /// The connection, for schema checks and salvage.
    pub(in crate::storage) fn get_connection(&self) -> &Connection {
        &self.db
    }

    /// Returns a named timestamp, such as the last schedule slot that was served.
    pub fn get_timestamp(&self, name: &str) -> Result<Option<Time>> {
        Ok(self
            .db
            .query_row("SELECT at FROM marks WHERE name = ?", [name], |row| row.get(0))
            .optional()?
            .map(Time::from_seconds))
    }

    pub fn set_timestamp(&self, name: &str, time: Time) -> Result<()> {
        self.db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, time.to_seconds()))?;
        Ok(())
    }

    /// Sets all of `timestamps` in one transaction.
    pub fn set_timestamps(&self, timestamps: &[(&str, Time)]) -> Result<()> {
        let transaction = sqlite::begin_write_transaction(&self.db)?;
        for &(name, time) in timestamps {
            self.set_timestamp(name, time)?;
        }
        Ok(transaction.commit()?)
    }

    /// Starts a write transaction that is never committed.
    pub fn begin_dry_run(&self) -> Result<RollbackGuard<'_>> {
        Ok(RollbackGuard { _transaction: sqlite::begin_write_transaction(&self.db)? })
    }

    /// Deserialises the rows of a query whose only column is JSON.
    fn query_json_rows<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        self.db
            .prepare(sql)?
            .query_and_then(parameters, |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?
            .collect()
    }
}
