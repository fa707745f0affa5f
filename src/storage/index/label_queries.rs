//! Queries over the `labels` table.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::{Index, Label};
use crate::domain::format::Memory;

impl Index {
    pub fn list_by_label(&self, label: Label<'_>) -> Result<Vec<Memory>> {
        self.query_memories(
            "SELECT record FROM labels JOIN files ON id = file WHERE label = ? ORDER BY path",
            [label.to_key()],
        )
    }

    /// Returns up to `limit` searchable memories that have `label`.
    pub fn list_searchable_by_label(&self, label: Label<'_>, limit: usize) -> Result<Vec<Memory>> {
        let sql =
            format!("SELECT record FROM labels CROSS JOIN files ON id = file WHERE label = ? AND holds LIMIT {limit}");
        self.query_memories(&sql, [label.to_key()])
    }

    /// Returns up to `limit` memories that link to or cite `path`.
    pub fn list_referrers(&self, path: &str, limit: usize) -> Result<Vec<Memory>> {
        let sql = "SELECT record FROM labels CROSS JOIN files ON id = file WHERE label = ? LIMIT ?";
        self.query_memories(sql, (Label::Reference(path).to_key(), limit))
    }

    /// Whether `path` is the current path of an indexed file, or a former path of a memory.
    pub fn is_current_or_former_path(&self, path: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM files WHERE path = ?) OR EXISTS (SELECT 1 FROM labels WHERE label = ?)";
        Ok(self.db.prepare_cached(sql)?.query_row((path, Label::Origin(path).to_key()), |row| row.get(0))?)
    }

    /// Returns up to `limit` distinct entity types. It reads one row for each, by seeking in the sorted labels.
    pub fn list_entity_types(&self, limit: usize) -> Result<Vec<String>> {
        let prefix = Label::Entity("").to_key();
        let sql = "SELECT label FROM labels WHERE label > ? AND label GLOB '*:*:*' LIMIT 1";
        let mut select_next = self.db.prepare_cached(sql)?;
        let mut entity_types = Vec::new();
        let mut lower_bound = prefix.clone();
        while entity_types.len() < limit
            && let Some(label) = select_next.query_row([&lower_bound], |row| row.get::<_, String>(0)).optional()?
            && let Some((entity_type, _)) = label.strip_prefix(&prefix).and_then(|entity| entity.split_once(':'))
        {
            // `;` is the character after `:`.
            lower_bound = format!("{prefix}{entity_type};");
            entity_types.push(entity_type.to_owned());
        }
        Ok(entity_types)
    }
}
