//! The index of the working files. It can be deleted at any time, and is then rebuilt from the tree.

mod full_text;
mod label;
mod label_queries;
mod lookups;
mod pages;
mod reading;
mod rows;
mod scan;
mod scope;
pub(crate) mod searchable;
mod statistics;
mod update;
mod workspaces;

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::Result;
use rayon::prelude::*;
use rusqlite::types::{FromSql, Type};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use rustc_hash::FxHashSet;

use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{ContentHash, Memory, paths};
use crate::storage::git::{Hasher, Oid};
use crate::storage::sqlite::{self, Durability};

pub(crate) use label::{Label, LabelSet};
pub(crate) use scope::{FileKey, MemoryExcerpt, SearchScope};
pub(crate) use statistics::IndexSize;
pub(crate) use workspaces::WorkspaceDirectories;

const MIGRATIONS: &[&str] = &[include_str!("migrations/001_files.sql"), include_str!("migrations/002_time_forms.sql")];
const SELECT_FILES: &str = "SELECT path, blob, blob_with_lf, problem, record FROM files";

pub struct Index {
    db: Connection,
    root: PathBuf,
    hasher: Hasher,
}

/// A working file as it was last read.
pub struct IndexedFile {
    pub blob: Option<Oid>,
    /// Its blob if git converts its CRLF line ends.
    pub blob_with_lf: Option<Oid>,
    /// The memory, or why the file is not one.
    pub memory: Result<Box<Memory>, Box<FileDiagnostic>>,
}

impl IndexedFile {
    pub fn get_path(&self) -> &str {
        self.memory.as_ref().map_or_else(|diagnostic| &diagnostic.path, |memory| &memory.path)
    }
}

impl Index {
    pub fn open(file: &Path, root: &Path, hasher: Hasher) -> Result<Self> {
        Ok(Self { db: sqlite::open(file, MIGRATIONS, Durability::Cache)?, root: root.to_owned(), hasher })
    }

    pub(in crate::storage) fn get_connection(&self) -> &Connection {
        &self.db
    }

    /// Runs `read` in a transaction, so that all of its queries see the same state whatever a writer commits meanwhile.
    pub fn with_read_transaction<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction = self.db.unchecked_transaction()?;
        read()
    }

    /// Returns the first column of each row of `sql`.
    fn query_column<T: FromSql, C: FromIterator<T>>(&self, sql: &str, parameters: impl Params) -> Result<C> {
        Ok(self.db.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Returns the memories of a query whose first column is `record`.
    fn query_memories(&self, sql: &str, parameters: impl Params) -> Result<Vec<Memory>> {
        Ok(self.db.prepare_cached(sql)?.query_map(parameters, |row| read_record(row, 0))?.collect::<Result<_, _>>()?)
    }

    /// Calls `visit` with every memory, in no particular order, without holding them all at once.
    pub fn visit_memories(&self, mut visit: impl FnMut(Memory) -> Result<()>) -> Result<()> {
        let mut statement = self.db.prepare("SELECT record FROM files WHERE record IS NOT NULL")?;
        for memory in statement.query_map([], |row| read_record(row, 0))? {
            visit(memory?)?;
        }
        Ok(())
    }

    pub fn get_memory(&self, path: &str) -> Result<Option<Memory>> {
        Ok(self.query_memories("SELECT record FROM files WHERE path = ? AND record IS NOT NULL", [path])?.pop())
    }

    /// Returns `path` relative to the root of the store. It may be absolute, or start with `./` or `/`.
    pub fn to_relative_path<'a>(&self, path: &'a str) -> &'a str {
        let path = Path::new(path).strip_prefix(&self.root).ok().and_then(Path::to_str).unwrap_or(path);
        path.trim_start_matches("./").trim_start_matches('/')
    }

    /// Returns the memory at `path`, or the one that has moved from there. `path` is as for [`Self::to_relative_path`].
    pub fn locate_memory(&self, path: &str) -> Result<Option<Memory>> {
        let path = self.to_relative_path(path);
        let original_path = paths::strip_archive_prefix(path);
        if let Some(memory) = self.get_memory(path)? {
            return Ok(Some(memory));
        }
        let mut moved = self.list_by_label(Label::Origin(original_path))?;
        moved.extend(self.get_memory(original_path)?);
        Ok(moved.into_iter().max_by_key(|memory| (!memory.is_archived(), memory.created)))
    }

    /// Returns the memories, live or archived, that have `hash`.
    pub fn list_by_hash(&self, hash: &ContentHash) -> Result<Vec<Memory>> {
        let mut memories = self.list_by_hash_prefix(hash.get_prefix())?;
        memories.retain(|memory| memory.hash == *hash);
        Ok(memories)
    }

    /// Returns the memories whose [`ContentHash::get_prefix`] is `key`, which is also the key of their vector.
    pub fn list_by_hash_prefix(&self, key: i64) -> Result<Vec<Memory>> {
        self.query_memories("SELECT record FROM files WHERE hash = ? ORDER BY path", [key])
    }

    /// The article as plain text.
    pub fn get_text(&self, hash: &ContentHash) -> Result<Option<String>> {
        let mut statement =
            self.db.prepare_cached("SELECT body FROM files JOIN texts USING (id) WHERE hash = ? LIMIT 1")?;
        Ok(statement.query_row([hash.get_prefix()], |row| row.get(0)).optional()?)
    }

    /// Whether a directory entry exists at `path` now, indexed or not.
    pub fn is_on_disk(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    pub fn get_file(&self, path: &str) -> Result<Option<IndexedFile>> {
        let mut statement = self.db.prepare_cached(&format!("{SELECT_FILES} WHERE path = ?"))?;
        Ok(statement.query_row([path], StoredFile::from_row).optional()?.map(StoredFile::decode).transpose()?)
    }

    /// Every file, in byte order of the paths.
    pub fn list_files(&self) -> Result<Vec<IndexedFile>> {
        const ROWS_PER_JOB: usize = 512;
        let mut statement = self.db.prepare(SELECT_FILES)?;
        let mut rows = statement.query_map([], StoredFile::from_row)?.peekable();
        let (sender, receiver) = mpsc::channel::<rusqlite::Result<Vec<IndexedFile>>>();
        // Decoding costs as much as reading, so other cores do it meanwhile.
        rayon::in_place_scope(move |scope| {
            while rows.peek().is_some() {
                let rows: Vec<_> = rows.by_ref().take(ROWS_PER_JOB).collect();
                let sender = sender.clone();
                scope.spawn(move |_| drop(sender.send(rows.into_iter().map(|row| row?.decode()).collect())));
            }
        });
        let mut files = Vec::new();
        for chunk in receiver {
            files.append(&mut chunk?);
        }
        files.par_sort_by(|a, b| a.get_path().cmp(b.get_path()));
        Ok(files)
    }

    /// Moves what the write-ahead log holds into the database, as far as readers allow.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?)
    }

    /// Files that are not readable as memories.
    pub fn list_unreadable_files(&self) -> Result<Vec<FileDiagnostic>> {
        self.list_diagnostics("record IS NULL")
    }

    /// Memories that Dormouse reads, but the memhtml CLI refuses or warns about.
    pub fn list_memhtml_warnings(&self) -> Result<Vec<FileDiagnostic>> {
        self.list_diagnostics("record IS NOT NULL")
    }

    fn list_diagnostics(&self, condition: &str) -> Result<Vec<FileDiagnostic>> {
        let mut statement = self.db.prepare(&format!(
            "SELECT path, problem FROM files WHERE problem IS NOT NULL AND {condition} ORDER BY path"
        ))?;
        Ok(statement
            .query_map([], |row| Ok(FileDiagnostic { path: row.get(0)?, cause: row.get(1)? }))?
            .collect::<Result<_, _>>()?)
    }

    pub fn list_task_paths(&self) -> Result<FxHashSet<String>> {
        let mut statement = self
            .db
            .prepare("SELECT path FROM files WHERE state IN ('active', 'decaying', 'archived') AND kind = 'task'")?;
        Ok(statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The commit that HEAD was at when the whole tree was last compared with the index.
    pub fn get_scanned_commit(&self) -> Result<Option<String>> {
        Ok(self.db.query_row("SELECT head FROM scanned", [], |row| row.get(0))?)
    }

    pub fn set_scanned_commit(&self, head: Option<Oid>) -> Result<()> {
        let head = head.map(|id| id.to_string());
        if self.get_scanned_commit()? != head {
            self.db.execute("UPDATE scanned SET head = ?", [head])?;
        }
        Ok(())
    }
}

/// Decodes the `record` column.
fn read_record(row: &Row<'_>, column: usize) -> rusqlite::Result<Memory> {
    decode_record(row.get_ref(column)?.as_blob()?)
}

fn decode_record(record: &[u8]) -> rusqlite::Result<Memory> {
    postcard::from_bytes(record).map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Blob, error.into()))
}

/// A row of [`SELECT_FILES`].
struct StoredFile {
    blob: Option<Oid>,
    blob_with_lf: Option<Oid>,
    record: Result<Vec<u8>, Box<FileDiagnostic>>,
}

impl StoredFile {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let read_oid = |column| -> rusqlite::Result<_> {
            Ok(row.get_ref(column)?.as_blob_or_null()?.and_then(|bytes| Oid::from_bytes(bytes).ok()))
        };
        let record = match row.get(4)? {
            Some(record) => Ok(record),
            None => Err(Box::new(FileDiagnostic { path: row.get(0)?, cause: row.get(3)? })),
        };
        Ok(Self { blob: read_oid(1)?, blob_with_lf: read_oid(2)?, record })
    }

    fn decode(self) -> rusqlite::Result<IndexedFile> {
        let Self { blob, blob_with_lf, record } = self;
        let memory = match record {
            Ok(record) => Ok(Box::new(decode_record(&record)?)),
            Err(diagnostic) => Err(diagnostic),
        };
        Ok(IndexedFile { blob, blob_with_lf, memory })
    }
}
