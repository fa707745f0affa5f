//! Removes forgotten content from every table of `state.db`.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;

use super::{Property, StateDb, commitments, llm_cache};
use crate::domain::audit_log;
use crate::domain::decision_key::DecisionKind;
use crate::domain::tombstones::Tombstones;
use crate::storage::index::Index;
use crate::storage::sqlite;

impl StateDb {
    /// Returns the tombstones of the last purge.
    pub fn get_tombstones(&self) -> Result<Arc<Tombstones>> {
        let version = self.get_property(Property::TombstoneVersion)?;
        let (cached_version, tombstones) = &mut *self.cached_tombstones.borrow_mut();
        if *cached_version != version {
            *tombstones = Arc::new(Tombstones::parse_keys(&self.get_property(Property::TombstoneKeys)?));
            *cached_version = version;
        }
        Ok(Arc::clone(tombstones))
    }

    /// Deletes what `tombstones` cover, and stores them to filter later events. `index` has the remaining memories.
    pub fn purge(&self, tombstones: &Tombstones, index: &Index) -> Result<()> {
        let transaction = sqlite::begin_write_transaction(&self.db)?;
        self.set_property(Property::TombstoneKeys, &tombstones.format_keys())?;
        self.set_property(Property::TombstoneVersion, &tombstones.get_version())?;
        if tombstones.is_empty() {
            return Ok(transaction.commit()?);
        }
        self.get_event_store().purge(tombstones)?;
        self.purge_questions(tombstones, index)?;
        self.purge_uses(tombstones, index)?;
        self.purge_paths("runs", "report", index)?;
        self.purge_paths("outages", "cause", index)?;
        llm_cache::delete_forgotten_answers(self, tombstones)?;
        transaction.commit()?;
        self.erase_deleted_data()
    }

    /// Overwrites what deleted rows left in free pages and in the write-ahead log.
    pub fn erase_deleted_data(&self) -> Result<()> {
        Ok(self.db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?)
    }

    fn purge_questions(&self, tombstones: &Tombstones, index: &Index) -> Result<()> {
        let open_commitment_keys = commitments::list_commitment_keys(self)?;
        for question in self.list_questions(self.count_questions()?, 0)? {
            let mut is_stale =
                question.key.has_kind(DecisionKind::Commitment) && !open_commitment_keys.contains(&question.key);
            is_stale |=
                [&question.text].into_iter().chain(&question.notes).any(|text| tombstones.find_in_text(text).is_some());
            for path in &question.evidence {
                is_stale |= if tombstones.has_file_name(path) {
                    index.get_memory(path)?.is_none()
                } else {
                    index.locate_memory(path)?.is_none()
                };
            }
            if is_stale {
                self.close_question(&question.id)?;
            }
        }
        Ok(())
    }

    fn purge_uses(&self, tombstones: &Tombstones, index: &Index) -> Result<()> {
        let mut statement = self.db.prepare("SELECT DISTINCT origin FROM uses")?;
        let origins: Vec<String> = statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for origin in origins.iter().filter(|origin| tombstones.has_file_name(origin)) {
            if index.locate_memory(origin)?.is_none() {
                self.db.execute("DELETE FROM uses WHERE origin = ?", [origin])?;
            }
        }
        Ok(())
    }

    /// Redacts every path in `column` that `index` does not know, since a tombstone of format version 1 has no path.
    fn purge_paths(&self, table: &str, column: &str, index: &Index) -> Result<()> {
        let mut statement =
            self.db.prepare(&format!("SELECT rowid, {column} FROM {table} WHERE instr({column}, '.html')"))?;
        let rows = statement.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))?;
        for (rowid, text) in rows.collect::<Result<Vec<_>, _>>()? {
            if let Cow::Owned(redacted) = audit_log::redact_paths(&text, |path| !index.is_known_path(path)) {
                self.db.execute(&format!("UPDATE {table} SET {column} = ? WHERE rowid = ?"), (redacted, rowid))?;
            }
        }
        Ok(())
    }
}
