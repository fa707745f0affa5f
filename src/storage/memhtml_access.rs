//! Reads the access counts that the memhtml CLI keeps, and re-keys the rows of the files that Dormouse moves.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OpenFlags};

use crate::domain::usage::{AccessRow, SIDECAR_PATH, merge_rows_by_path};
use crate::storage::fs::allow_missing;
use crate::storage::sqlite::{self, DamagedDatabase};
use crate::util::encoding;

const DATABASE_FILE: &str = ".memhtml/state.db";
const CONFLICT_MARKERS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// Returns the merged rows of the sidecar and the database, for `selected_paths`, or for all paths if it is `None`.
pub(crate) fn read_access_rows(root: &Path, selected_paths: Option<&[&str]>) -> Result<BTreeMap<String, AccessRow>> {
    let mut rows =
        read_sidecar(root, selected_paths).with_context(|| format!("cannot read memhtml's {SIDECAR_PATH}"))?;
    rows.extend(read_database(root, selected_paths).map_err(|error| explain_error(error, root))?);
    Ok(merge_rows_by_path(rows))
}

/// A memory without its uses would seem decayed, so an invalid line fails a read of all rows, such as a cycle's.
/// A read of `selected_paths` only affects a ranking, so it logs the line and continues.
fn read_sidecar(root: &Path, selected_paths: Option<&[&str]>) -> Result<Vec<AccessRow>> {
    let sidecar = root.join(SIDECAR_PATH);
    if !exists_without_symlinks(&sidecar)? {
        return Ok(Vec::new());
    }
    let bytes = std::fs::read(sidecar)?;
    let text = encoding::decode(&bytes)?;
    // Each line starts with its path, so most lines can be skipped without parsing.
    let is_selected =
        |line: &str| match (selected_paths, line.strip_prefix("{\"path\":\"").and_then(|rest| rest.split_once('"'))) {
            (Some(paths), Some((path, _))) => path.contains('\\') || paths.contains(&path),
            // Both sides of a merge conflict are valid rows.
            _ => !line.trim().is_empty() && !CONFLICT_MARKERS.iter().any(|marker| line.starts_with(marker)),
        };
    let mut rows = Vec::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| is_selected(line)) {
        match serde_json::from_str(line) {
            Ok(row) => rows.push(row),
            Err(_) if selected_paths.is_some() => {
                tracing::warn!("line {} of {SIDECAR_PATH} is not an access row", index + 1)
            }
            Err(error) => bail!("line {} is not an access row ({error}); correct or delete it", index + 1),
        }
    }
    Ok(rows)
}

fn read_database(root: &Path, selected_paths: Option<&[&str]>) -> Result<Vec<AccessRow>> {
    let Some(db) = open_database(root)? else { return Ok(Vec::new()) };
    let select = "SELECT path, access_count, reinforcement_count, outcome_score, last_accessed_at, last_reinforced_at, updated_at FROM access";
    let filter = if selected_paths.is_some() { " WHERE path IN (SELECT value FROM json_each(?))" } else { "" };
    let mut statement = db.prepare(&[select, filter].concat())?;
    let parameters = rusqlite::params_from_iter(selected_paths.map(serde_json::to_string).transpose()?);
    Ok(statement.query_map(parameters, parse_access_row)?.collect::<Result<_, _>>()?)
}

fn explain_error(error: anyhow::Error, root: &Path) -> anyhow::Error {
    let path = root.join(DATABASE_FILE);
    if sqlite::is_corruption(&error) {
        error.context(DamagedDatabase { path, remedy: "move it away and run `memhtml state import`" })
    } else {
        error.context(format!("cannot use memhtml's {}", path.display()))
    }
}

fn parse_access_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<AccessRow> {
    Ok(AccessRow {
        path: row.get(0)?,
        access_count: row.get(1)?,
        reinforcement_count: row.get(2)?,
        outcome_score: row.get(3)?,
        last_accessed_at: row.get(4)?,
        last_reinforced_at: row.get(5)?,
        updated_at: row.get(6)?,
    })
}

/// Follows moves, and drops the rows of deleted files. memhtml's `doctor` reports any other row as an orphan.
pub(crate) fn rekey_access_rows(root: &Path, moves: &[(String, Option<String>)]) -> Result<()> {
    update_paths(root, moves).map_err(|error| explain_error(error, root))
}

fn update_paths(root: &Path, moves: &[(String, Option<String>)]) -> Result<()> {
    if moves.is_empty() {
        return Ok(());
    }
    let Some(db) = open_database(root)? else { return Ok(()) };
    let transaction = sqlite::begin_write_transaction(&db)?;
    for (from, to) in moves {
        match to {
            Some(to) => transaction
                .prepare_cached("UPDATE OR REPLACE access SET path = ? WHERE path = ?")?
                .execute([to, from])?,
            None => transaction.prepare_cached("DELETE FROM access WHERE path = ?")?.execute([from])?,
        };
    }
    Ok(transaction.commit()?)
}

/// False if `file` is missing or is reached through a symbolic link.
fn exists_without_symlinks(file: &Path) -> std::io::Result<bool> {
    Ok(allow_missing(file.canonicalize())?.is_some_and(|canonical_path| canonical_path == file))
}

fn open_database(root: &Path) -> Result<Option<Connection>> {
    let file = root.join(DATABASE_FILE);
    if !exists_without_symlinks(&file)? {
        return Ok(None);
    }
    let db = Connection::open_with_flags(&file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    Ok(db.table_exists(None, "access")?.then_some(db))
}
