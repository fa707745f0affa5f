//! Copies the rows that can still be read from a damaged database into a new one.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode, params_from_iter};

use super::damage::{TextValidator, is_valid_value, open_existing};
use super::schema::{Table, list_columns, list_tables, quote_identifier};

/// Fills the tables of `target` from the file at `source_path`. It first waits until every other connection to that
/// file has closed; the caller must keep new ones from opening.
pub(crate) fn salvage_rows(source_path: &Path, target: &Connection, is_valid_text: TextValidator) -> Result<()> {
    let source = open_existing(source_path)?;
    // With `writable_schema`, SQLite tolerates a truncated file and a broken row in the catalogue.
    let lock_result =
        source.execute_batch("PRAGMA writable_schema = ON; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE");
    tolerate_damage(lock_result).context("cannot lock it; stop the daemon and try again")?;
    let transaction = super::begin_write_transaction(target)?;
    for table in list_tables(target)? {
        if let Some(copier) = TableCopier::new(&source, target, table, is_valid_text)? {
            copier.copy_table()?;
        }
    }
    tolerate_damage(copy_sequences(&source, target))?;
    Ok(transaction.commit()?)
}

/// `None` if damage prevented the operation. Any other failure, such as a full disk, stays an error.
fn tolerate_damage<T>(result: rusqlite::Result<T>) -> Result<Option<T>> {
    match result.map_err(anyhow::Error::from) {
        Err(error) if super::is_corruption(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Keeps `AUTOINCREMENT` from reusing the ids of rows that were lost.
fn copy_sequences(source: &Connection, target: &Connection) -> rusqlite::Result<()> {
    if list_columns(source, "sqlite_sequence")?.is_empty() {
        return Ok(());
    }
    let mut statement = source.prepare("SELECT name, seq FROM sqlite_sequence")?;
    for row in statement.query_map([], |row| <(String, i64)>::try_from(row))? {
        let (name, sequence) = row?;
        if target.execute("UPDATE sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1", (&name, sequence))? == 0 {
            target.execute("INSERT INTO sqlite_sequence VALUES (?1, ?2)", (&name, sequence))?;
        }
    }
    Ok(())
}

struct TableCopier<'a> {
    source: &'a Connection,
    target: &'a Connection,
    /// With only the columns that the source has too.
    table: Table,
    /// Both list the table's columns, and then the rowid if there is one.
    select_sql: String,
    insert_sql: String,
    is_valid_text: TextValidator,
}

/// How far a query got.
struct CopyProgress {
    last_rowid: Option<i64>,
    is_complete: bool,
}

impl<'a> TableCopier<'a> {
    /// `None` if the source has no readable definition of `table`.
    fn new(
        source: &'a Connection,
        target: &'a Connection,
        mut table: Table,
        is_valid_text: TextValidator,
    ) -> Result<Option<Self>> {
        // FTS5 keeps its text in the columns c0, c1, ... of a shadow table, which is readable without the index.
        let source_name = if table.is_virtual { format!("{}_content", table.name) } else { table.name.clone() };
        let Some(source_columns) = tolerate_damage(list_columns(source, &source_name))? else { return Ok(None) };
        let mut selected_columns = Vec::new();
        for (index, column) in std::mem::take(&mut table.columns).into_iter().enumerate() {
            let name = if table.is_virtual { format!("c{index}") } else { column.name.clone() };
            if source_columns.iter().any(|source_column| source_column.name == name) {
                selected_columns.push(quote_identifier(&name));
                table.columns.push(column);
            }
        }
        if selected_columns.is_empty() {
            return Ok(None);
        }
        let rowid = if table.has_rowid { ", rowid" } else { "" };
        let select_sql =
            format!("SELECT {}{rowid} FROM {}", selected_columns.join(", "), quote_identifier(&source_name));
        let placeholders = vec!["?"; selected_columns.len() + usize::from(table.has_rowid)].join(", ");
        let insert_sql = format!(
            "INSERT OR REPLACE INTO {} ({}{rowid}) VALUES ({placeholders})",
            quote_identifier(&table.name),
            table.join_columns()
        );
        Ok(Some(Self { source, target, table, select_sql, insert_sql, is_valid_text }))
    }

    /// A scan ends at the first damaged page, so further scans start after it.
    fn copy_table(&self) -> Result<()> {
        if !self.table.has_rowid {
            return self.copy_from_both_ends();
        }
        let mut progress = self.copy_rows("ORDER BY rowid")?;
        let mut copied_until = 0;
        let mut skip_distance = 1;
        while !progress.is_complete {
            if let Some(rowid) = progress.last_rowid
                && rowid > copied_until
            {
                copied_until = rowid;
                skip_distance = 1;
            } else {
                skip_distance += skip_distance / 8 + 1;
            }
            let Some(start) = copied_until.checked_add(skip_distance).filter(|_| skip_distance < i64::MAX / 2) else {
                break;
            };
            progress = self.copy_rows(&format!("WHERE rowid >= {start} ORDER BY rowid"))?;
            self.copy_rows(&format!("WHERE rowid > {copied_until} AND rowid < {start} ORDER BY rowid DESC"))?;
        }
        Ok(())
    }

    fn copy_from_both_ends(&self) -> Result<()> {
        let mut key: Vec<_> = self.table.columns.iter().filter(|column| column.primary_key_index > 0).collect();
        key.sort_by_key(|column| column.primary_key_index);
        let descending: Vec<_> = key.iter().map(|column| format!("{} DESC", quote_identifier(&column.name))).collect();
        if !self.copy_rows("")?.is_complete {
            self.copy_rows(&format!("ORDER BY {}", descending.join(", ")))?;
        }
        Ok(())
    }

    fn copy_rows(&self, clauses: &str) -> Result<CopyProgress> {
        let mut progress = CopyProgress { last_rowid: None, is_complete: false };
        let Some(mut select) = tolerate_damage(self.source.prepare(&format!("{} {clauses}", self.select_sql)))? else {
            return Ok(progress);
        };
        let column_count = select.column_count();
        let mut rows = select.query([])?;
        while let Some(next_row) = tolerate_damage(rows.next())? {
            let Some(row) = next_row else { return Ok(CopyProgress { is_complete: true, ..progress }) };
            let values: Vec<_> = (0..column_count).map(|index| row.get_ref(index)).collect::<Result<_, _>>()?;
            if self.table.has_rowid {
                progress.last_rowid = Some(row.get(column_count - 1)?);
            }
            let mut cells = self.table.columns.iter().zip(&values);
            if !cells.all(|(column, value)| is_valid_value(&self.table, column, *value, self.is_valid_text)) {
                continue;
            }
            let parameters = params_from_iter(values);
            match self.target.prepare_cached(&self.insert_sql)?.execute(parameters) {
                Err(error) if error.sqlite_error_code() != Some(ErrorCode::ConstraintViolation) => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(progress)
    }
}
