//! The `properties` table: named values that record the progress of local work.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::StateDb;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Property {
    /// The tombstone keys that new events are checked against, one a line.
    TombstoneKeys,
    /// The version of those tombstones.
    TombstoneVersion,
    /// The blob of the decisions file that the last purge checked.
    CheckedDecisions,
    /// The version of the tombstones that the tree was last purged for.
    PurgedTree,
    /// The same for the databases.
    PurgedDatabases,
    /// Set if a cycle ran during that purge. It may have stored forgotten text again.
    PurgeOverlappedCycle,
    /// HEAD when events were last marked as consolidated.
    ConsolidatedCommit,
    /// The run that an `undo` is reversing, until it has its result.
    PendingUndo,
}

impl StateDb {
    /// Returns the value of `property`, which is empty until it is set.
    pub fn get_property(&self, property: Property) -> Result<String> {
        let mut statement = self.db.prepare_cached("SELECT value FROM properties WHERE name = ?")?;
        Ok(statement.query_row([<&str>::from(property)], |row| row.get(0)).optional()?.unwrap_or_default())
    }

    pub fn set_property(&self, property: Property, value: &str) -> Result<()> {
        if self.get_property(property)? != value {
            self.db.execute("INSERT OR REPLACE INTO properties VALUES (?, ?)", [property.into(), value])?;
        }
        Ok(())
    }
}
