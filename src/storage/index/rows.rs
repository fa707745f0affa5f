//! Writes one file's rows, touching only what has changed.

use anyhow::Result;
use rusqlite::{OptionalExtension, ToSql, params};

use super::reading::{FileReadResult, IndexedContent};
use super::{Index, read_record, searchable};
use crate::domain::format::{Memory, PageKind};
use crate::storage::git::Oid;
use crate::util::time::Time;

/// The columns of `files` that queries filter and sort by.
#[derive(Clone, Copy, PartialEq)]
struct FilterColumns<'a> {
    diagnostic: Option<&'a str>,
    hash: Option<i64>,
    state: Option<&'static str>,
    kind: Option<&'static str>,
    effective_time: Option<i64>,
    end_time: Option<i64>,
    served_until: Option<i64>,
    is_searchable: Option<bool>,
    importance: Option<u8>,
}

impl<'a> FilterColumns<'a> {
    fn new(memory: Option<&Memory>, diagnostic: Option<&'a str>) -> Self {
        let get_kind = |memory: &Memory| {
            if memory.get_page_kind() == Some(PageKind::Person) { "person" } else { memory.kind.into() }
        };
        Self {
            diagnostic,
            hash: memory.map(|memory| memory.hash.get_prefix()),
            state: memory.map(|memory| memory.get_state().into()),
            kind: memory.map(get_kind),
            effective_time: memory.map(|memory| memory.get_effective_time().to_bits()),
            end_time: memory.and_then(searchable::get_end_time).map(Time::to_bits),
            served_until: memory.and_then(searchable::get_served_until).map(Time::to_bits),
            is_searchable: memory.map(searchable::is_searchable),
            importance: memory.map(|memory| memory.importance),
        }
    }
}

/// A row of `files` before it is updated.
struct ExistingRow {
    id: i64,
    memory: Option<Memory>,
    diagnostic: Option<String>,
}

impl Index {
    fn execute_sql(&self, sql: &str, parameters: impl rusqlite::Params) -> rusqlite::Result<usize> {
        self.db.prepare_cached(sql)?.execute(parameters)
    }

    /// Stores `read_result` for `path`, or deletes the file's rows if it is `None`.
    pub(super) fn store_file(&self, path: &str, read_result: Option<FileReadResult>) -> Result<()> {
        let old_row = self.find_row(path)?;
        let id = match (&read_result, &old_row) {
            (None, None) => return Ok(()),
            (None, Some(old_row)) => {
                self.execute_sql("DELETE FROM files WHERE id = ?", [old_row.id])?;
                old_row.id
            }
            (Some(read_result), _) => self.store_row(path, read_result, old_row.as_ref())?,
        };
        let content = read_result.as_ref().and_then(|read_result| read_result.content.as_ref().ok());
        let old_memory = old_row.as_ref().and_then(|old_row| old_row.memory.as_ref());
        if !old_memory.zip(content).is_some_and(|(old, new)| searchable::has_same_words(old, &new.parsed.memory)) {
            if old_row.is_some() {
                self.delete_text(id)?;
            }
            if let Some(content) = content {
                self.insert_text(id, content)?;
            }
        }
        let old_label_list = if old_row.is_some() { self.read_label_list(id)? } else { String::new() };
        self.store_labels(id, &old_label_list, content.map_or(&[], |content| &content.labels))
    }

    fn find_row(&self, path: &str) -> Result<Option<ExistingRow>> {
        let mut statement = self.db.prepare_cached("SELECT id, record, problem FROM files WHERE path = ?")?;
        let row = statement.query_row([path], |row| {
            Ok(ExistingRow { id: row.get(0)?, memory: read_record(row, 1).ok(), diagnostic: row.get(2)? })
        });
        Ok(row.optional()?)
    }

    /// Returns the row's id. An upsert or REPLACE would open a savepoint, and FTS5 flushes its buffer at each one.
    fn store_row(&self, path: &str, read_result: &FileReadResult, old_row: Option<&ExistingRow>) -> Result<i64> {
        let content = read_result.content.as_ref();
        let diagnostic = content.map_or_else(Some, |content| content.parsed.memhtml_warning.as_ref());
        let new =
            FilterColumns::new(content.ok().map(|content| &content.parsed.memory), diagnostic.map(String::as_str));
        let [blob, blob_with_lf] =
            [&read_result.blob, &read_result.blob_with_lf].map(|id| id.as_ref().map(Oid::as_bytes));
        let record = content.ok().map(|content| &content.record);
        let key: &dyn ToSql = old_row.map_or(&path, |old_row| &old_row.id);
        let values = params![
            key,
            read_result.stat_hash,
            blob,
            blob_with_lf,
            record,
            new.state,
            new.diagnostic,
            new.hash,
            new.kind,
            new.effective_time,
            new.end_time,
            new.is_searchable,
            new.importance,
            new.served_until
        ];
        let old_columns = old_row.map(|row| FilterColumns::new(row.memory.as_ref(), row.diagnostic.as_deref()));
        // SQLite rewrites the index entries of every column that is set, changed or not.
        let (sql, value_count) = match old_columns {
            None => (
                "INSERT OR FAIL INTO files (path, stamp, blob, blob_with_lf, record, state, problem, hash, kind, happened, ends, holds, importance, served_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                values.len(),
            ),
            Some(old) if old == new && record.is_some() => {
                ("UPDATE OR FAIL files SET (stamp, blob, blob_with_lf, record) = (?2, ?3, ?4, ?5) WHERE id = ?1", 5)
            }
            Some(_) => (
                "UPDATE OR FAIL files SET (stamp, blob, blob_with_lf, record, state, problem, hash, kind, happened, ends, holds, importance, served_until) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14) WHERE id = ?1",
                values.len(),
            ),
        };
        self.execute_sql(sql, &values[..value_count])?;
        Ok(old_row.map_or_else(|| self.db.last_insert_rowid(), |old_row| old_row.id))
    }

    fn delete_text(&self, id: i64) -> Result<()> {
        if self.execute_sql("DELETE FROM texts WHERE id = ?", [id])? > 0 {
            self.execute_sql("DELETE FROM search WHERE rowid = ?", [id])?;
        }
        Ok(())
    }

    fn insert_text(&self, id: i64, content: &IndexedContent) -> Result<()> {
        let [title, body, names] = &content.search_columns;
        self.execute_sql("INSERT INTO texts VALUES (?, ?)", params![id, content.parsed.text])?;
        self.execute_sql(
            "INSERT INTO search (rowid, title, body, names) VALUES (?, ?, ?, ?)",
            params![id, title, body, names],
        )?;
        Ok(())
    }

    /// Returns the sorted label keys of file `id`, separated by NUL.
    fn read_label_list(&self, id: i64) -> Result<String> {
        let mut statement = self.db.prepare_cached("SELECT list FROM label_lists WHERE id = ?")?;
        Ok(statement.query_row([id], |row| row.get(0)).optional()?.unwrap_or_default())
    }

    /// Replaces the labels in `old_list`, from [`Self::read_label_list`], with `labels`, which must be sorted.
    fn store_labels(&self, id: i64, old_list: &str, labels: &[String]) -> Result<()> {
        let old: Vec<&str> = old_list.split_terminator('\0').collect();
        if old == labels {
            return Ok(());
        }
        for label in old.iter().filter(|label| labels.binary_search_by(|new| new.as_str().cmp(label)).is_err()) {
            self.execute_sql("DELETE FROM labels WHERE label = ? AND file = ?", params![label, id])?;
        }
        for label in labels.iter().filter(|label| old.binary_search(&label.as_str()).is_err()) {
            self.execute_sql("INSERT OR IGNORE INTO labels VALUES (?, ?)", params![label, id])?;
        }
        if labels.is_empty() {
            self.execute_sql("DELETE FROM label_lists WHERE id = ?", [id])?;
        } else {
            self.execute_sql("INSERT OR REPLACE INTO label_lists VALUES (?, ?)", params![id, labels.join("\0")])?;
        }
        Ok(())
    }
}
