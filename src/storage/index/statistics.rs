//! Counts and samples of the indexed files.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Index, Label};
use crate::domain::format::MemoryState;
use crate::domain::report::StateCounts;

pub struct IndexSize {
    pub file_count: usize,
    /// 0 if the index is empty.
    pub max_id: i64,
}

impl Index {
    pub fn get_size(&self) -> Result<IndexSize> {
        let sql = "SELECT (SELECT count(*) FROM files), (SELECT coalesce(max(id), 0) FROM files)";
        Ok(self.db.query_row(sql, [], |row| Ok(IndexSize { file_count: row.get(0)?, max_id: row.get(1)? }))?)
    }

    pub fn count_by_state(&self) -> Result<StateCounts> {
        let mut statement = self.db.prepare_cached("SELECT count(*) FROM files WHERE state = ?")?;
        let mut count = |state: MemoryState| statement.query_row([<&str>::from(state)], |row| row.get(0));
        Ok(StateCounts {
            active: count(MemoryState::Active)?,
            decaying: count(MemoryState::Decaying)?,
            archived: count(MemoryState::Archived)?,
        })
    }

    /// Counts the memories that are not archived, by type name. Person files count as semantic.
    pub fn count_live_by_type(&self) -> Result<BTreeMap<String, usize>> {
        let sql = "SELECT replace(kind, 'person', 'semantic'), count(*) FROM files WHERE state IN ('active', 'decaying') GROUP BY 1";
        Ok(self.db.prepare(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Counts the pairs of a memory and a path that it links to or cites.
    pub fn count_references(&self) -> Result<usize> {
        let pattern = format!("{}*", Label::Reference("").to_key());
        Ok(self.db.query_row("SELECT count(*) FROM labels WHERE label GLOB ?", [pattern], |row| row.get(0))?)
    }

    /// Returns the hash prefix of every memory, with duplicates.
    pub fn list_hash_prefixes(&self) -> Result<Vec<i64>> {
        self.query_column("SELECT hash FROM files WHERE hash IS NOT NULL", [])
    }

    /// Returns the hash prefixes of the `limit` searchable memories that were indexed last.
    pub fn list_latest_hash_prefixes(&self, limit: usize) -> Result<Vec<i64>> {
        self.query_column(&format!("SELECT hash FROM files NOT INDEXED WHERE holds ORDER BY id DESC LIMIT {limit}"), [])
    }

    /// Returns the distinct hash prefixes of the searchable memories among `sample_count` evenly spaced ids.
    pub fn sample_hash_prefixes(&self, sample_count: usize) -> Result<Vec<i64>> {
        let sql = format!(
            "WITH RECURSIVE steps (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM steps WHERE n + 1 < {sample_count})
             SELECT DISTINCT hash FROM steps CROSS JOIN files ON id = 1 + n * (SELECT max(id) FROM files) / {sample_count}
             WHERE holds"
        );
        self.query_column(&sql, [])
    }
}
