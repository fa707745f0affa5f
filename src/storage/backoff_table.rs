//! The `outages` table, with one [`Backoff`] a row. `state.db` has one for the LLM, and `vectors.db` for embeddings.

use rusqlite::{Connection, OptionalExtension, Result};

use crate::util::backoff::{Backoff, BackoffPolicy};
use crate::util::time::Time;

/// Returns a backoff with no failures if `key` has no row.
pub(super) fn load_backoff(db: &Connection, key: String, policy: BackoffPolicy) -> Result<Backoff> {
    let mut select = db.prepare_cached("SELECT failures, until, cause FROM outages WHERE key = ?")?;
    let row = select.query_row([&key], |row| row.try_into()).optional()?;
    let (failure_count, retry_at, cause) = row.unwrap_or_default();
    Ok(Backoff { key, policy, failure_count, retry_at: Time::from_seconds(retry_at), cause })
}

pub(super) fn save_backoff(db: &Connection, backoff: &Backoff) -> Result<()> {
    let row = (&backoff.key, backoff.failure_count, backoff.retry_at.to_seconds(), &backoff.cause);
    db.execute("INSERT OR REPLACE INTO outages VALUES (?, ?, ?, ?)", row)?;
    Ok(())
}

pub(super) fn delete_backoff(db: &Connection, key: &str) -> Result<()> {
    db.execute("DELETE FROM outages WHERE key = ?", [key])?;
    Ok(())
}

/// Deletes the rows whose `retry_at` is before `cutoff`.
pub(super) fn delete_backoffs_before(db: &Connection, cutoff: Time) -> Result<()> {
    db.execute("DELETE FROM outages WHERE until < ?", [cutoff.to_seconds()])?;
    Ok(())
}

pub(super) fn delete_all_backoffs(db: &Connection) -> Result<()> {
    db.execute("DELETE FROM outages", [])?;
    Ok(())
}
