//! `vectors.db`: vectors by model and content hash. Deleting it costs only the time to embed again.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, params};
use rustc_hash::FxHashSet;

use crate::domain::vector::{Vector, VectorKey};
use crate::storage::backoff_table;
use crate::storage::sqlite::{self, Durability};
use crate::util::backoff::{Backoff, BackoffPolicy};
use crate::util::text::compute_short_digest;
use crate::util::time::Time;

pub(crate) const VECTOR_CACHE_FILE: &str = "vectors.db";

/// `AUTOINCREMENT` never reuses an id, so a reader finds everything new after the last id it saw.
/// Empty `components` record a text for which the model produced no usable vector.
const SCHEMA: &str = "
    CREATE TABLE vectors (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        hash INTEGER NOT NULL,
        model TEXT NOT NULL,
        components BLOB NOT NULL,
        UNIQUE (hash, model)
    );
    CREATE TABLE outages (
        circumstances TEXT PRIMARY KEY,
        cause TEXT NOT NULL,
        failures INTEGER NOT NULL,
        at INTEGER NOT NULL
    );";

/// Rejected texts were recorded as empty vectors before this, so those are embedded once more.
const ADD_REJECTIONS: &str = "
    CREATE TABLE rejections (
        hash INTEGER NOT NULL,
        model TEXT NOT NULL,
        cause TEXT NOT NULL,
        at INTEGER NOT NULL,
        PRIMARY KEY (hash, model)
    );
    DELETE FROM vectors WHERE length(components) = 0;
    ALTER TABLE outages ADD COLUMN retry_after INTEGER NOT NULL DEFAULT 0;";

/// Gives `outages` the columns of [`backoff_table`], and moves the default model's vectors from the digest of its
/// name to that of `name@revision`, so that pinning the revision embeds nothing again.
const PIN_DEFAULT_REVISION: &str = "
    DROP TABLE outages;
    CREATE TABLE outages (key TEXT PRIMARY KEY, failures INTEGER NOT NULL, until INTEGER NOT NULL, cause TEXT NOT NULL);
    UPDATE OR IGNORE vectors SET model = 'c6c1836bed62' WHERE model = 'e9e2c8815f70';";

/// Their number is the format version, which the file has in `PRAGMA user_version`.
const MIGRATIONS: &[&str] = &[SCHEMA, ADD_REJECTIONS, PIN_DEFAULT_REVISION];

/// A rejected text is not sent again for this long.
const REJECTION_SECONDS: i64 = 86_400;

/// Corruption of `vectors.db`. It has no `source`, so that a check for SQLite's own errors cannot attribute it to
/// another database.
#[derive(Debug, thiserror::Error)]
#[error("{} is damaged ({cause})", path.display())]
pub(crate) struct CorruptCacheError {
    path: PathBuf,
    cause: String,
}

impl CorruptCacheError {
    pub(crate) fn delete_file(&self) {
        tracing::warn!("{self}; deleting it, so its vectors will be computed again");
        sqlite::delete_database(&self.path);
    }
}

pub(crate) struct VectorCache {
    db: Connection,
    path: PathBuf,
    model_digest: String,
}

/// Names the database at `path` in `error`, which must have come from it.
fn attribute_error(path: &Path, error: anyhow::Error) -> anyhow::Error {
    let is_out_of_range = matches!(error.downcast_ref(), Some(rusqlite::Error::IntegralValueOutOfRange(..)));
    if sqlite::is_corruption(&error) || is_out_of_range {
        CorruptCacheError { path: path.to_owned(), cause: error.root_cause().to_string() }.into()
    } else {
        error.context(format!("cannot use {}", path.display()))
    }
}

impl VectorCache {
    /// Migrates an older format. A file that is damaged or has a newer format is replaced with an empty one.
    pub(crate) fn open(path: &Path, model_id: &str) -> Result<Self> {
        let connect = || -> Result<Connection> {
            let db = sqlite::open(path, MIGRATIONS, Durability::Cache)?;
            db.pragma_update(None, "secure_delete", true)?;
            Ok(db)
        };
        let db = connect().or_else(|error| {
            attribute_error(path, error).downcast::<CorruptCacheError>()?.delete_file();
            connect().map_err(|error| attribute_error(path, error))
        })?;
        Ok(Self { db, path: path.to_owned(), model_digest: compute_short_digest(model_id, 12) })
    }

    /// Every use of the connection goes through this, so that its errors name this file.
    fn with_connection<T>(&self, operation: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        operation(&self.db).map_err(|error| attribute_error(&self.path, error.into()))
    }

    fn select_keys(&self, sql: &str, parameters: impl Params) -> Result<FxHashSet<VectorKey>> {
        self.with_connection(|db| db.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect())
    }

    pub(crate) fn list_keys(&self) -> Result<FxHashSet<VectorKey>> {
        self.select_keys("SELECT hash FROM vectors WHERE model = ?1", [&self.model_digest])
    }

    /// Returns the cached keys among `keys`. For more than `MAX_LOOKUPS` keys, it returns every cached key.
    pub(crate) fn find_cached_keys(
        &self,
        keys: impl ExactSizeIterator<Item = VectorKey>,
    ) -> Result<FxHashSet<VectorKey>> {
        const MAX_LOOKUPS: usize = 2000;
        if keys.len() > MAX_LOOKUPS {
            return self.list_keys();
        }
        let sql = "SELECT hash FROM vectors WHERE hash IN (SELECT value FROM json_each(?1)) AND model = ?2";
        let key_list = serde_json::to_string(&Vec::from_iter(keys))?;
        self.select_keys(sql, [&key_list, &self.model_digest])
    }

    pub(crate) fn get(&self, key: VectorKey) -> Result<Option<Vector>> {
        self.with_connection(|db| {
            let mut query = db.prepare_cached("SELECT components FROM vectors WHERE hash = ?1 AND model = ?2")?;
            let vector = query
                .query_row(params![key, self.model_digest], |row| Ok(Vector::from_bytes(row.get_ref(0)?.as_blob()?)));
            Ok(vector.optional()?.flatten())
        })
    }

    /// Visits the vectors that were added after `after_id`, and returns the last id.
    pub(crate) fn scan_vectors(&self, after_id: i64, mut visit: impl FnMut(VectorKey, &[u8])) -> Result<i64> {
        let sql = "SELECT id, hash, components FROM vectors NOT INDEXED WHERE id > ?1 AND model = ?2 ORDER BY id";
        self.with_connection(|db| {
            let mut query = db.prepare_cached(sql)?;
            let mut rows = query.query(params![after_id, self.model_digest])?;
            let mut last_id = after_id;
            while let Some(row) = rows.next()? {
                last_id = row.get(0)?;
                visit(row.get(1)?, row.get_ref(2)?.as_blob()?);
            }
            Ok(last_id)
        })
    }

    /// Runs several reads under one lock on the file.
    pub(crate) fn with_read_transaction<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction = self.with_connection(|_| self.db.unchecked_transaction())?;
        read()
    }

    /// Stores each vector, or the cause of its text's rejection.
    pub(crate) fn put(
        &self,
        results: impl Iterator<Item = (VectorKey, Result<Option<Vector>, String>)>,
        now: Time,
    ) -> Result<()> {
        self.with_connection(|db| {
            let transaction = sqlite::begin_write_transaction(db)?;
            for (key, result) in results {
                match result {
                    Ok(vector) => {
                        db.prepare_cached("INSERT OR IGNORE INTO vectors (hash, model, components) VALUES (?, ?, ?)")?
                            .execute(params![
                                key,
                                self.model_digest,
                                vector.as_ref().map_or(&[][..], Vector::as_bytes)
                            ])?;
                        db.prepare_cached("DELETE FROM rejections WHERE hash = ? AND model = ?")?
                            .execute(params![key, self.model_digest])?;
                    }
                    Err(cause) => {
                        db.prepare_cached("INSERT OR REPLACE INTO rejections VALUES (?, ?, ?, ?)")?
                            .execute(params![key, self.model_digest, cause, now.to_seconds()])?;
                    }
                }
            }
            transaction.commit()
        })
    }

    /// The texts that the model rejected, each with the cause.
    pub(crate) fn list_rejections(&self) -> Result<Vec<(VectorKey, String)>> {
        self.with_connection(|db| {
            let mut query = db.prepare_cached("SELECT hash, cause FROM rejections WHERE model = ?")?;
            query.query_map([&self.model_digest], |row| row.try_into())?.collect()
        })
    }

    /// The rejected texts that are not yet due for another attempt. One that is dated after `now` is due.
    pub(crate) fn list_recently_rejected(&self, now: Time) -> Result<FxHashSet<VectorKey>> {
        let sql = "SELECT hash FROM rejections WHERE model = ?1 AND ?2 - at BETWEEN 0 AND ?3";
        self.select_keys(sql, params![self.model_digest, now.to_seconds(), REJECTION_SECONDS])
    }

    /// Erases every model's records of the keys that satisfy `should_erase`, leaving no copy in the log.
    pub(crate) fn erase(&self, should_erase: impl Fn(VectorKey) -> bool) -> Result<()> {
        let mut keys = self.select_keys("SELECT hash FROM vectors UNION ALL SELECT hash FROM rejections", [])?;
        keys.retain(|&key| should_erase(key));
        if keys.is_empty() {
            return Ok(());
        }
        self.with_connection(|db| {
            let transaction = sqlite::begin_write_transaction(db)?;
            for key in keys {
                db.prepare_cached("DELETE FROM vectors WHERE hash = ?1")?.execute([key])?;
                db.prepare_cached("DELETE FROM rejections WHERE hash = ?1")?.execute([key])?;
            }
            transaction.commit()?;
            db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
    }

    pub(crate) fn load_backoff(&self, key: String, policy: BackoffPolicy) -> Result<Backoff> {
        self.with_connection(|db| backoff_table::load_backoff(db, key, policy))
    }

    pub(crate) fn save_backoff(&self, backoff: &Backoff) -> Result<()> {
        self.with_connection(|db| backoff_table::save_backoff(db, backoff))
    }

    pub(crate) fn delete_all_backoffs(&self) -> Result<()> {
        self.with_connection(backoff_table::delete_all_backoffs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

    /// Creates a cache of format 2 that has the key 7 for [`MODEL`].
    fn create_format_2_cache(path: &Path) -> Result<Connection> {
        let db = sqlite::open(path, &MIGRATIONS[..2], Durability::Cache)?;
        db.execute("INSERT INTO vectors VALUES (1, 7, ?, x'01')", [compute_short_digest(MODEL, 12)])?;
        Ok(db)
    }

    #[test]
    fn the_default_models_vectors_move_to_its_pinned_revision() -> Result<()> {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join(VECTOR_CACHE_FILE);
        create_format_2_cache(&path)?;
        let cache = VectorCache::open(&path, &format!("{MODEL}@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"))?;
        assert!(cache.list_keys()?.contains(&7));
        Ok(())
    }

    #[test]
    fn a_newer_format_is_rebuilt() -> Result<()> {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join(VECTOR_CACHE_FILE);
        create_format_2_cache(&path)?.pragma_update(None, "user_version", MIGRATIONS.len() + 1)?;
        assert!(VectorCache::open(&path, MODEL)?.list_keys()?.is_empty());
        Ok(())
    }
}
