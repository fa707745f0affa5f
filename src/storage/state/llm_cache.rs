//! The model's answers in `state.db`, by a digest of the server, the model and the prompt.
//!
//! An answer's age is counted in cycle days: the days on which a cycle ran. A cycle adds at most one, whatever its
//! clock says, so a wrong clock cannot expire the cache.

use anyhow::Result;
use rusqlite::OptionalExtension;

use crate::domain::format::{ContentHash, Memory};
use crate::domain::tombstones::Tombstones;
use crate::storage::sqlite;
use crate::storage::state::StateDb;
use crate::util::time::Time;

const MAX_UNUSED_CYCLE_DAYS: i64 = 90;
/// Rows of the `marks` table: the number of cycle days so far, and the latest one in days since the Unix epoch.
const CYCLE_DAY_COUNT_KEY: &str = "llm-cycle-day-count";
const LAST_CYCLE_DAY_KEY: &str = "llm-last-cycle-day";

pub(crate) struct CachedAnswer {
    pub text: String,
    /// Whether it must be stored again to postpone its expiry. That is rare, since each write waits for the disk.
    pub needs_renewal: bool,
}

/// Counts `now` as a cycle day if the last cycle ran on another day, and deletes the expired answers.
pub(crate) fn expire_answers(state: &StateDb, now: Time) -> Result<()> {
    let day = now.to_utc_day();
    let transaction = sqlite::begin_write_transaction(state.get_connection())?;
    if read_named_integer(state, LAST_CYCLE_DAY_KEY)? != Some(day) {
        let day_count = count_cycle_days(state)? + 1;
        let marks = (LAST_CYCLE_DAY_KEY, day, CYCLE_DAY_COUNT_KEY, day_count);
        transaction.execute("INSERT OR REPLACE INTO marks VALUES (?, ?), (?, ?)", marks)?;
        // Version 0.1.0 stored days since the Unix epoch in `used`.
        transaction.execute("UPDATE answers SET used = ?1 WHERE used > ?1", [day_count])?;
        transaction.execute("DELETE FROM answers WHERE used < ?", [day_count - MAX_UNUSED_CYCLE_DAYS])?;
    }
    Ok(transaction.commit()?)
}

pub(crate) fn find_answer(state: &StateDb, key: &str) -> Result<Option<CachedAnswer>> {
    let mut select = state.get_connection().prepare_cached("SELECT answer, used FROM answers WHERE prompt = ?")?;
    let row: Option<(String, i64)> = select.query_row([key], |row| row.try_into()).optional()?;
    let Some((text, last_used)) = row else { return Ok(None) };
    let needs_renewal = count_cycle_days(state)? - last_used >= MAX_UNUSED_CYCLE_DAYS / 2;
    Ok(Some(CachedAnswer { text, needs_renewal }))
}

/// `memories` are those in the prompt, for [`delete_forgotten_answers`].
pub(crate) fn store_answer(state: &StateDb, key: &str, memories: &[&Memory], text: &str) -> Result<()> {
    let subjects: String = memories.iter().map(|memory| format_subject(&memory.hash)).collect();
    let row = (key, subjects, count_cycle_days(state)?, text);
    state.get_connection().execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)?;
    Ok(())
}

fn count_cycle_days(state: &StateDb) -> Result<i64> {
    Ok(read_named_integer(state, CYCLE_DAY_COUNT_KEY)?.unwrap_or(0))
}

fn read_named_integer(state: &StateDb, name: &str) -> Result<Option<i64>> {
    let mut select = state.get_connection().prepare_cached("SELECT at FROM marks WHERE name = ?")?;
    Ok(select.query_row([name], |row| row.get(0)).optional()?)
}

fn format_subject(hash: &ContentHash) -> String {
    format!("[{:x}]", hash.get_prefix())
}

/// Deletes every answer that may repeat a forgotten memory. That includes all answers about events, whose ids are not stored.
pub(crate) fn delete_forgotten_answers(state: &StateDb, tombstones: &Tombstones) -> Result<()> {
    let subjects: Vec<String> = tombstones.list_hashes().map(format_subject).collect();
    state.get_connection().execute(
        "DELETE FROM answers WHERE about = '' OR EXISTS (SELECT 1 FROM json_each(?) WHERE instr(about, value))",
        [serde_json::to_string(&subjects)?],
    )?;
    Ok(())
}
