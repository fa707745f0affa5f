//! The `uses` table: when each memory was used through Dormouse.

use std::collections::BTreeMap;

use anyhow::Result;

use super::StateDb;
use crate::domain::format::Memory;
use crate::domain::usage::{AccessRow, UsageHistory};
use crate::util::time::Time;

impl StateDb {
    pub fn record_use(&self, memory: &Memory, used_at: Time) -> Result<()> {
        self.db.execute(
            "INSERT OR IGNORE INTO uses VALUES (?, ?, ?)",
            (memory.get_original_path(), memory.created.to_seconds(), used_at.to_seconds()),
        )?;
        Ok(())
    }

    /// Loads the uses of `memories`, or of every memory if it is `None`.
    pub fn load_uses(
        &self,
        memories: Option<&[&Memory]>,
        memhtml_access: BTreeMap<String, AccessRow>,
    ) -> Result<UsageHistory> {
        let mut uses = UsageHistory { memhtml_access, ..UsageHistory::default() };
        let mut add_rows = |mut rows: rusqlite::Rows<'_>| -> Result<()> {
            while let Some(row) = rows.next()? {
                uses.dormouse_uses
                    .entry(row.get(0)?)
                    .or_default()
                    .push((Time::from_seconds(row.get(1)?), Time::from_seconds(row.get(2)?)));
            }
            Ok(())
        };
        match memories {
            None => add_rows(self.db.prepare("SELECT * FROM uses")?.query([])?)?,
            Some(memories) => {
                let origins = serde_json::to_string(
                    &memories.iter().map(|memory| memory.get_original_path()).collect::<Vec<_>>(),
                )?;
                add_rows(
                    self.db
                        .prepare("SELECT * FROM uses WHERE origin IN (SELECT value FROM json_each(?))")?
                        .query([origins])?,
                )?;
            }
        }
        Ok(uses)
    }
}
