//! Opening SQLite files: WAL, waiting for other writers, and append-only migrations.

mod damage;
mod salvage;
mod schema;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use crate::storage::fs::{DiskFullError, Sharing, get_mode};

pub(crate) use damage::{DamagedDatabase, find_damage, find_missing_column};
pub(crate) use salvage::salvage_rows;

/// Whether a commit must survive a power failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// Rebuilt from the tree if lost, so a power failure may lose the last commits.
    Cache,
    Durable,
}

/// Opens the file and applies the migrations that it has not had. Never edit a released migration; add one.
/// A cache with a newer format is replaced with an empty one; a durable database with one is an error.
pub(crate) fn open(path: &Path, migrations: &[&str], durability: Durability) -> Result<Connection> {
    let open_and_migrate = || -> Result<Connection> {
        let mut connection = connect(path)?;
        if durability == Durability::Cache && get_schema_version(&connection)? > migrations.len() {
            tracing::warn!("{} has a newer format; deleting it, so that it is rebuilt", path.display());
            drop(connection);
            delete_database(path);
            connection = connect(path)?;
        }
        connection.set_prepared_statement_cache_capacity(32);
        connection.pragma_update(
            None,
            "synchronous",
            if durability == Durability::Durable { "FULL" } else { "NORMAL" },
        )?;
        if get_schema_version(&connection)? != migrations.len() {
            if connection.path().is_some_and(|file| !file.is_empty()) {
                inherit_permissions(path)?;
            }
            migrate(&mut connection, migrations)?;
        }
        Ok(connection)
    };
    open_and_migrate().map_err(|error| {
        let sqlite_code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        let error = DiskFullError::explain_error(error, path, 0);
        let is_denied = matches!(sqlite_code, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly));
        let hint =
            if is_denied && !error.is::<DiskFullError>() { "; it and its directory must be writable" } else { "" };
        error.context(format!("cannot open {}{hint}", path.display()))
    })
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_writer))?;
    Ok(connection)
}

/// Shares a database as its directory is shared. SQLite gives the write-ahead log the database's mode.
fn inherit_permissions(path: &Path) -> std::io::Result<()> {
    let directory = std::path::absolute(path)?.with_file_name("");
    Sharing::from_mode(get_mode(&directory.metadata()?)).apply_to_path(path)
}

/// Polls for up to a minute. SQLite's own handler sleeps 100 ms at a time and misses the gaps between batches.
fn wait_for_writer(attempt_count: i32) -> bool {
    std::thread::sleep(Duration::from_millis(1));
    attempt_count < 60_000
}

fn get_schema_version(connection: &Connection) -> rusqlite::Result<usize> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn migrate(connection: &mut Connection, migrations: &[&str]) -> Result<()> {
    // Switching to WAL does not call the busy handler, and two processes may create the file at once.
    let mut attempt_count = 0;
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        attempt_count += 1;
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !wait_for_writer(attempt_count) {
            return Err(error.into());
        }
    }
    let transaction = begin_write_transaction(connection)?;
    let Some(pending_migrations) = migrations.get(get_schema_version(&transaction)?..) else {
        bail!("it was written by a newer Dormouse; upgrade this one");
    };
    for migration in pending_migrations {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", migrations.len())?;
    Ok(transaction.commit()?)
}

/// Begins a transaction that takes the write lock at once, so that it cannot fail later on acquiring it.
pub(crate) fn begin_write_transaction(connection: &Connection) -> rusqlite::Result<Transaction<'_>> {
    Transaction::new_unchecked(connection, TransactionBehavior::Immediate)
}

/// Whether `error` shows damage in some database. It does not tell which; see [`find_damage`].
pub(crate) fn is_corruption(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<rusqlite::Error>()).any(|error| {
        matches!(
            error,
            rusqlite::Error::FromSqlConversionFailure(..)
                | rusqlite::Error::InvalidColumnType(..)
                | rusqlite::Error::Utf8Error(..)
        ) || matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    })
}

/// Deletes a database with its write-ahead log.
pub(crate) fn delete_database(path: &Path) {
    for suffix in ["", "-wal", "-shm"] {
        // A file that cannot be removed fails the next open, with a better message.
        let _ = std::fs::remove_file(append_suffix(path, suffix));
    }
}

/// The path of a database's companion file, such as `-wal`.
pub(crate) fn append_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
