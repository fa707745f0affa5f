//! Paginated queries for person files, arcs and their members.

use anyhow::Result;

use super::{Index, Label};
use crate::domain::format::{Memory, PageKind};
use crate::util::time::Time;

/// The memories that link to a path, except generated pages.
const MEMBERS_SQL: &str = "FROM labels JOIN files ON id = file WHERE label = ? AND kind NOT IN ('person', 'arc')";

impl Index {
    /// Returns active person files by path, or active arcs with the latest start first.
    pub fn list_pages(&self, kind: PageKind, limit: usize, offset: usize) -> Result<Vec<Memory>> {
        let order = if kind == PageKind::Person { "path" } else { "happened DESC, path" };
        let ids_sql =
            format!("SELECT id FROM files WHERE state = 'active' AND kind = ? ORDER BY {order} LIMIT ? OFFSET ?");
        let sql = format!("SELECT record FROM files WHERE id IN ({ids_sql}) ORDER BY {order}");
        self.query_memories(&sql, (kind.to_string(), limit, offset))
    }

    /// Returns the members of the page at `page_path`, newest first.
    pub fn list_page_members(&self, page_path: &str, limit: usize, offset: usize) -> Result<Vec<Memory>> {
        let ids_sql = format!("SELECT id {MEMBERS_SQL} ORDER BY happened DESC, path LIMIT ? OFFSET ?");
        let sql = format!("SELECT record FROM files WHERE id IN ({ids_sql}) ORDER BY happened DESC, path");
        self.query_memories(&sql, (Label::Reference(page_path).to_key(), limit, offset))
    }

    /// Returns the effective time of each member of the page at `page_path`, in no particular order.
    pub fn list_page_member_times(&self, page_path: &str) -> Result<Vec<Time>> {
        let sql = format!("SELECT happened {MEMBERS_SQL}");
        let values: Vec<i64> = self.query_column(&sql, [Label::Reference(page_path).to_key()])?;
        Ok(values.into_iter().map(Time::from_bits).collect())
    }
}
