//! Full-text queries over all files. Each `expression` is a search query in FTS5's syntax, bound as a value.

use anyhow::Result;

use super::Index;
use crate::domain::format::Memory;

pub(super) const NEWEST_MATCHES_SQL: &str = "SELECT rowid FROM search(?) ORDER BY rowid DESC";

impl Index {
    /// Returns the `limit` highest ids of the files that match `expression`.
    pub fn list_matching_ids(&self, expression: &str, limit: usize) -> Result<Vec<i64>> {
        let mut statement = self.db.prepare_cached(NEWEST_MATCHES_SQL)?;
        Ok(statement.query_map([expression], |row| row.get(0))?.take(limit).collect::<Result<_, _>>()?)
    }

    /// Counts the files that match `expression`, and stops at `limit`.
    pub fn count_matches(&self, expression: &str, limit: usize) -> Result<usize> {
        let mut statement = self.db.prepare_cached("SELECT count(*) FROM (SELECT 1 FROM search(?) LIMIT ?)")?;
        Ok(statement.query_row((expression, limit), |row| row.get(0))?)
    }

    /// Returns the `limit` memories that FTS5 ranks highest for `expression`, in path order.
    pub fn list_best_matches(&self, expression: &str, limit: usize) -> Result<Vec<Memory>> {
        let sql =
            "SELECT record FROM files WHERE id IN (SELECT rowid FROM search(?) ORDER BY rank LIMIT ?) ORDER BY path";
        self.query_memories(sql, (expression, limit))
    }
}
