//! Attributes a failure to the database that caused it, and repairs only that one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::{LockKind, Store};
use crate::storage::fs::{DiskFullError, allow_missing};
use crate::storage::index::Index;
use crate::storage::sqlite::{self, DamagedDatabase};
use crate::storage::state::StateDb;
use crate::util::error::RequestError;
use crate::util::time::Time;

pub const INDEX_FILE: &str = "index.db";
pub const STATE_FILE: &str = "state.db";
/// A damaged `state.db` is kept under this prefix and a timestamp.
const DAMAGED_STATE_PREFIX: &str = "state.db.damaged-";
pub const STATE_REMEDY: &str = "run `dormouse doctor --fix`, which keeps a copy and salvages the readable rows";
/// SQLite's name for a temporary database, which shows the schema that the migrations produce.
const IN_MEMORY_PATH: &str = ":memory:";
/// The columns of `state.db`, by table, whose readers fail on text that is not JSON.
const JSON_COLUMNS: [(&str, &str); 4] =
    [("events", "event"), ("questions", "question"), ("runs", "report"), ("transcripts", "cursor")];

fn is_valid_state_text(table: &str, column: &str, text: &str) -> bool {
    !JSON_COLUMNS.contains(&(table, column)) || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

impl Store {
    pub fn open_state_db(&self) -> Result<StateDb> {
        let _state_lock = self.lock_shared(LockKind::State)?;
        StateDb::open(&self.get_data_path(STATE_FILE)).map_err(|error| {
            if sqlite::is_corruption(&error) { error.context(self.describe_damaged_state()) } else { error }
        })
    }

    pub fn describe_damaged_state(&self) -> DamagedDatabase {
        DamagedDatabase { path: self.get_data_path(STATE_FILE), remedy: STATE_REMEDY }
    }

    /// Runs `operation`, and again on a new index if the index is damaged. `operation` must be safe to repeat.
    pub fn retry_after_rebuild<T>(&self, mut operation: impl FnMut() -> Result<T>) -> Result<T> {
        let result = match operation() {
            Err(error) if sqlite::is_corruption(&error) && !error.is::<DamagedDatabase>() => {
                // Another process may have just rebuilt the index, so `operation` is repeated even if it is intact.
                self.delete_index_if_damaged().and_then(|_| operation())
            }
            result => result,
        };
        result.map_err(|error| self.explain_error(error))
    }

    /// Returns whether the index was damaged. The next use rebuilds it from the working files.
    pub fn delete_index_if_damaged(&self) -> Result<bool> {
        let path = self.get_data_path(INDEX_FILE);
        let Some(damage) = self.find_index_damage(&path)? else { return Ok(false) };
        tracing::warn!("rebuilding the index, because {} is damaged: {damage}", path.display());
        sqlite::delete_database(&path);
        Ok(true)
    }

    fn find_index_damage(&self, path: &Path) -> Result<Option<String>> {
        if let Some(damage) = sqlite::find_damage(path, |_, _, _| true)? {
            return Ok(Some(damage));
        }
        let expected = Index::open(Path::new(IN_MEMORY_PATH), &self.root, self.hasher)?;
        if let Some(damage) = sqlite::find_missing_column(path, expected.get_connection())? {
            return Ok(Some(damage));
        }
        match self.open_index().and_then(|index| index.list_files()) {
            Err(error) if sqlite::is_corruption(&error) => Ok(Some(format!("{error:#}"))),
            result => result.map(|_| None),
        }
    }

    pub fn find_state_damage(&self) -> Result<Option<String>> {
        let _state_lock = self.lock_shared(LockKind::State)?;
        let path = self.get_data_path(STATE_FILE);
        match sqlite::find_damage(&path, is_valid_state_text)? {
            None => sqlite::find_missing_column(&path, StateDb::open(Path::new(IN_MEMORY_PATH))?.get_connection()),
            damage => Ok(damage),
        }
    }

    /// Adds what the libraries' errors leave out: that the disk is full, or which database is damaged.
    /// A check that itself fails adds nothing.
    pub fn explain_error(&self, error: anyhow::Error) -> anyhow::Error {
        let damaged_state = self.describe_damaged_state();
        // A cycle's report holds its error as text, so the type does not show that it has been explained.
        let message = format!("{error:#}");
        if error.is::<RequestError>() || error.is::<DamagedDatabase>() || message.contains(&damaged_state.to_string()) {
            return error;
        }
        if matches!(self.find_state_damage(), Ok(Some(_))) {
            return if sqlite::is_corruption(&error) {
                error.context(damaged_state)
            } else {
                anyhow!("{message}; {damaged_state}")
            };
        }
        if sqlite::is_corruption(&error) && matches!(self.delete_index_if_damaged(), Ok(true)) {
            let remedy = "it will be rebuilt, so repeat the command";
            return error.context(DamagedDatabase { path: self.get_data_path(INDEX_FILE), remedy });
        }
        DiskFullError::explain_error(error, &self.data_directory, 0)
    }

    /// Replaces `state.db` with a new file that has its readable rows. Returns the path of the damaged original.
    pub fn salvage_state(&self, now: Time) -> Result<PathBuf> {
        let _locks = [self.lock(LockKind::Cycle)?, self.lock(LockKind::Write)?, self.lock(LockKind::State)?];
        let path = self.get_data_path(STATE_FILE);
        let new_path = self.get_data_path("state.db.new");
        sqlite::delete_database(&new_path);
        let result = StateDb::open(&new_path).and_then(|state| {
            sqlite::salvage_rows(&path, state.get_connection(), is_valid_state_text)?;
            // The search rows of lost events could never be deleted again, not even by `forget`.
            if state.get_connection().table_exists(None, "event_search")? {
                state
                    .get_connection()
                    .execute("DELETE FROM event_search WHERE rowid NOT IN (SELECT seq FROM events)", [])?;
            }
            state.erase_deleted_data()
        });
        if let Err(error) = result {
            sqlite::delete_database(&new_path);
            return Err(error.context(format!("cannot salvage {}", path.display())));
        }
        let kept_path = (now.to_seconds()..)
            .map(|seconds| self.get_data_path(&format!("{DAMAGED_STATE_PREFIX}{seconds}")))
            .find(|candidate| !candidate.exists())
            .expect("the range is unbounded");
        // A link, so that `state.db` exists at every instant.
        fs::hard_link(&path, &kept_path).with_context(|| format!("cannot create {}", kept_path.display()))?;
        allow_missing(fs::rename(sqlite::append_suffix(&path, "-wal"), sqlite::append_suffix(&kept_path, "-wal")))?;
        allow_missing(fs::remove_file(sqlite::append_suffix(&path, "-shm")))?;
        fs::rename(&new_path, &path)?;
        File::open(&self.data_directory)?.sync_all()?;
        Ok(kept_path)
    }

    /// Deletes the copies that [`Self::salvage_state`] kept. Text cannot be erased from a damaged file selectively.
    pub fn delete_damaged_state_copies(&self) -> Result<()> {
        for entry in fs::read_dir(&self.data_directory)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(DAMAGED_STATE_PREFIX) {
                allow_missing(fs::remove_file(entry.path()))?;
            }
        }
        Ok(())
    }
}
