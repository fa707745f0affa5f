//! Finds out whether a particular database is damaged. SQLite's errors do not say which file they came from.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::schema::{Column, Table, list_columns, list_tables, quote_identifier};
use crate::util::text::collapse_whitespace;

/// Error context that names the database in which corruption was found.
#[derive(Debug, thiserror::Error)]
#[error("{} is damaged; {remedy}", path.display())]
pub struct DamagedDatabase {
    pub path: PathBuf,
    pub remedy: &'static str,
}

/// Tells whether a text value, given after its table and column name, is one that the readers can decode.
pub(super) type TextValidator = fn(&str, &str, &str) -> bool;

/// Describes the first damage in the file at `path`, if it exists. This reads every page and row.
pub(crate) fn find_damage(path: &Path, is_valid_text: TextValidator) -> Result<Option<String>> {
    if !path.try_exists()? {
        return Ok(None);
    }
    match check_database(path, is_valid_text) {
        Err(error) if super::is_corruption(&error) => Ok(Some(error.to_string())),
        result => result,
    }
}

/// Names a column that `expected` has and the file at `path` lacks, though both have had the same migrations.
/// SQLite's own check accepts any catalogue that parses.
pub(crate) fn find_missing_column(path: &Path, expected: &Connection) -> Result<Option<String>> {
    if !path.try_exists()? {
        return Ok(None);
    }
    let connection = open_existing(path)?;
    if super::get_schema_version(&connection)? != super::get_schema_version(expected)? {
        return Ok(None);
    }
    for table in list_tables(expected)? {
        let columns = list_columns(&connection, &table.name)?;
        if let Some(missing) = table.columns.iter().find(|column| columns.iter().all(|found| found.name != column.name))
        {
            return Ok(Some(format!("the column {}.{} is missing", table.name, missing.name)));
        }
    }
    Ok(None)
}

pub(super) fn open_existing(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_handler(Some(super::wait_for_writer))?;
    Ok(connection)
}

fn check_database(path: &Path, is_valid_text: TextValidator) -> Result<Option<String>> {
    let connection = open_existing(path)?;
    let check_result: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if check_result != "ok" {
        return Ok(Some(collapse_whitespace(&check_result)));
    }
    for table in list_tables(&connection)?.iter().filter(|table| !table.is_virtual) {
        let mut statement =
            connection.prepare(&format!("SELECT {} FROM {}", table.join_columns(), quote_identifier(&table.name)))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            for (index, column) in table.columns.iter().enumerate() {
                if !is_valid_value(table, column, row.get_ref(index)?, is_valid_text) {
                    return Ok(Some(format!("the column {}.{} has an invalid value", table.name, column.name)));
                }
            }
        }
    }
    Ok(None)
}

/// SQLite stores any value in any column, so its own check passes a value that is not of the declared type.
pub(super) fn is_valid_value(
    table: &Table,
    column: &Column,
    value: ValueRef<'_>,
    is_valid_text: TextValidator,
) -> bool {
    match (column.declared_type.as_str(), value) {
        ("TEXT", ValueRef::Text(bytes)) => {
            str::from_utf8(bytes).is_ok_and(|text| is_valid_text(&table.name, &column.name, text))
        }
        (_, ValueRef::Null)
        | ("INTEGER", ValueRef::Integer(_))
        | ("REAL", ValueRef::Real(_))
        | ("BLOB", ValueRef::Blob(_)) => true,
        (declared_type, _) => !matches!(declared_type, "TEXT" | "INTEGER" | "REAL" | "BLOB"),
    }
}
