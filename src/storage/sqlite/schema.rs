//! Reads the tables and columns of a database from SQLite's catalogue.

use rusqlite::{Connection, Result};

pub(super) struct Table {
    pub name: String,
    pub is_virtual: bool,
    pub has_rowid: bool,
    pub columns: Vec<Column>,
}

pub(super) struct Column {
    pub name: String,
    pub declared_type: String,
    /// The index in the primary key, from 1, or 0 for a column outside it.
    pub primary_key_index: u32,
}

impl Table {
    pub(super) fn join_columns(&self) -> String {
        self.columns.iter().map(|column| quote_identifier(&column.name)).collect::<Vec<_>>().join(", ")
    }
}

/// Ordinary and virtual tables, without SQLite's own and without the shadow tables of virtual ones.
pub(super) fn list_tables(connection: &Connection) -> Result<Vec<Table>> {
    let mut statement = connection.prepare(
        "SELECT name, type = 'virtual', NOT wr FROM pragma_table_list
         WHERE schema = 'main' AND type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*' ORDER BY name",
    )?;
    let tables = statement.query_map([], |row| {
        let name: String = row.get(0)?;
        Ok(Table { columns: list_columns(connection, &name)?, name, is_virtual: row.get(1)?, has_rowid: row.get(2)? })
    })?;
    tables.collect()
}

/// Empty if there is no such table.
pub(super) fn list_columns(connection: &Connection, table_name: &str) -> Result<Vec<Column>> {
    let mut statement = connection.prepare("SELECT name, upper(type), pk FROM pragma_table_info(?) ORDER BY cid")?;
    let columns = statement.query_map([table_name], |row| {
        Ok(Column { name: row.get(0)?, declared_type: row.get(1)?, primary_key_index: row.get(2)? })
    })?;
    columns.collect()
}

pub(super) fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
