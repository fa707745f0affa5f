//! A subset of the indexed memories, as a condition on `files`, and the queries that run within it.

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Row, params_from_iter};
use rustc_hash::FxHashSet;

use super::full_text::NEWEST_MATCHES_SQL;
use super::{Index, Label, LabelSet, read_record, searchable};
use crate::domain::format::{Memory, MemoryState, MemoryType};
use crate::util::time::{DATE_BIT, Time, Zone};

/// Below this many memories with a label, sorting them is cheaper than scanning a database index in order.
const SMALL_LABEL_SIZE: usize = 500;
/// True of every memory. It lets SQLite use the `files_state` index.
const ANY_STATE_SQL: &str = "state IN ('active', 'decaying', 'archived')";

#[derive(Clone)]
pub struct SearchScope<'a> {
    index: &'a Index,
    zone: &'a Zone,
    condition: String,
    values: Vec<Value>,
    /// Label keys of which every memory in scope has at least one.
    required_labels: Vec<String>,
}

/// The column and value by which [`SearchScope::load_excerpts`] finds files.
pub enum FileKey {
    Id(i64),
    HashPrefix(i64),
    Path(String),
}

/// A memory with the start of its article.
pub struct MemoryExcerpt {
    pub id: i64,
    pub memory: Memory,
    pub text: String,
}

impl<'a> SearchScope<'a> {
    /// Selects the memories that have one of `memory_types`. Person files count as semantic.
    pub fn new(index: &'a Index, zone: &'a Zone, memory_types: impl Iterator<Item = MemoryType>) -> Self {
        let literals = memory_types.map(|memory_type| match memory_type {
            MemoryType::Semantic => "'semantic', 'person'".to_owned(),
            memory_type => format!("'{memory_type}'"),
        });
        let condition = format!("kind IN ({})", literals.collect::<Vec<_>>().join(", "));
        Self { index, zone, condition, values: Vec::new(), required_labels: Vec::new() }
    }

    fn add_condition(mut self, clause: &str, values: impl IntoIterator<Item = Value>) -> Self {
        self.condition = format!("{} AND {clause}", self.condition);
        self.values.extend(values);
        self
    }

    /// Keeps what has at least one of `labels`. An empty set keeps everything.
    #[must_use]
    pub fn filter_by_any_label(self, labels: LabelSet) -> Self {
        let keys = labels.into_keys();
        if keys.is_empty() {
            return self;
        }
        // A scalar subquery, which unlike `EXISTS` the planner never turns into a scan of all of a label's rows.
        let clause =
            format!("(SELECT 1 FROM labels WHERE label IN ({}) AND file = files.id)", format_placeholders(keys.len()));
        let scope = self.add_condition(&clause, keys.iter().cloned().map(Value::from));
        Self { required_labels: keys, ..scope }
    }

    #[must_use]
    pub fn filter_by_state(self, state: MemoryState) -> Self {
        self.add_condition("state = ?", [state.to_string().into()])
    }

    #[must_use]
    pub fn exclude_person_files(self) -> Self {
        self.add_condition("kind != 'person'", [])
    }

    #[must_use]
    pub fn exclude_label(self, label: Label<'_>) -> Self {
        let clause = "(SELECT 1 FROM labels WHERE label = ? AND file = files.id) IS NULL";
        self.add_condition(clause, [label.to_key().into()])
    }

    /// Keeps what a default search shows at `now`.
    #[must_use]
    pub fn filter_searchable_at(self, now: Time) -> Self {
        self.add_condition("holds", []).filter_not_ended_by("served_until", now)
    }

    /// Keeps what had happened by `time` and was still valid then.
    #[must_use]
    pub fn filter_as_of(self, time: Time) -> Self {
        let end = self.get_next_second(time);
        self.filter_before(end).filter_valid_at(time)
    }

    /// Keeps what happened at `start` or later.
    #[must_use]
    pub fn filter_since(self, start: Time) -> Self {
        let [date_bound, instant_bound] = self.get_bounds(start);
        // The first comparison lets SQLite scan a range of an index.
        let clause = format!("happened >= ? AND happened >= iif(happened & {DATE_BIT}, ?, ?)");
        self.add_condition(&clause, [date_bound.min(instant_bound), date_bound, instant_bound].map(Value::from))
    }

    /// Keeps what happened before `end`.
    #[must_use]
    pub fn filter_before(self, end: Time) -> Self {
        let [date_bound, instant_bound] = self.get_bounds(end);
        let clause = format!("happened < ? AND happened < iif(happened & {DATE_BIT}, ?, ?)");
        self.add_condition(&clause, [date_bound.max(instant_bound), date_bound, instant_bound].map(Value::from))
    }

    /// Keeps what has not expired or been withdrawn by `time`.
    #[must_use]
    pub fn filter_valid_at(self, time: Time) -> Self {
        self.filter_not_ended_by("ends", time)
    }

    fn filter_not_ended_by(self, column: &str, time: Time) -> Self {
        let bounds = self.get_bounds(self.get_next_second(time));
        self.add_condition(
            &format!("({column} IS NULL OR {column} >= iif({column} & {DATE_BIT}, ?, ?))"),
            bounds.map(Value::from),
        )
    }

    fn get_next_second(&self, time: Time) -> Time {
        Time::from_seconds(time.resolve(self.zone).to_seconds() + 1)
    }

    /// Returns `time` as a stored calendar date compares with it, and as a stored instant does.
    fn get_bounds(&self, time: Time) -> [i64; 2] {
        [time.to_wall_clock(self.zone), time.resolve(self.zone)].map(Time::to_bits)
    }

    /// Runs `head WHERE <the condition> tail`. `tail_values` fills the placeholders of `tail`.
    fn select<T>(
        &self,
        head: &str,
        tail: &str,
        tail_values: &[Value],
        read_row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.prepare_select(head, tail)?;
        let rows = statement.query_map(params_from_iter(self.values.iter().chain(tail_values)), read_row)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn prepare_select(&self, head: &str, tail: &str) -> rusqlite::Result<rusqlite::CachedStatement<'a>> {
        self.index.db.prepare_cached(&format!("{head} WHERE {} {tail}", self.condition))
    }

    fn select_memories(&self, head: &str, tail: &str, tail_values: &[Value]) -> Result<Vec<Memory>> {
        self.select(head, tail, tail_values, |row| read_record(row, 0))
    }

    /// Returns every memory in scope, in no particular order.
    pub fn list_all(&self) -> Result<Vec<Memory>> {
        self.select_memories("SELECT record FROM files", &format!("AND {ANY_STATE_SQL}"), &[])
    }

    /// Returns up to `limit` memories whose paths sort after `after_path`, in path order.
    pub fn list_by_path(
        &self,
        top_level_directory: Option<&str>,
        after_path: &str,
        limit: usize,
    ) -> Result<Vec<Memory>> {
        let pattern = top_level_directory.map_or_else(|| "*".to_owned(), |directory| format!("{directory}/*"));
        let tail = format!("AND path GLOB ? AND path > ? ORDER BY path LIMIT {limit}");
        self.select_memories("SELECT record FROM files", &tail, &[pattern.into(), after_path.to_owned().into()])
    }

    /// Returns one page of paths, by descending effective time.
    pub fn list_latest_paths(&self, limit: usize, offset: usize) -> Result<Vec<String>> {
        let tail = format!("ORDER BY happened DESC, path LIMIT {limit} OFFSET {offset}");
        self.select("SELECT path FROM files", &tail, &[], |row| row.get(0))
    }

    /// Returns up to `limit` memories, by descending effective time.
    pub fn list_latest(&self, limit: usize) -> Result<Vec<Memory>> {
        self.select_first_rows("files_state", ANY_STATE_SQL, &format!("ORDER BY happened DESC LIMIT {limit}"))
    }

    /// Returns up to `limit` memories of importance 7 or more, highest first.
    pub fn list_most_important(&self, limit: usize) -> Result<Vec<Memory>> {
        let order = format!("ORDER BY importance DESC, happened DESC LIMIT {limit}");
        self.select_first_rows("files_important", "importance >= 7", &order)
    }

    /// Returns the first rows in the order of the database index `index_name`, without visiting the others.
    fn select_first_rows(&self, index_name: &str, index_condition: &str, order: &str) -> Result<Vec<Memory>> {
        match self.find_candidate_ids(SMALL_LABEL_SIZE)? {
            Some(ids) => {
                let tail = format!("AND {index_condition} AND id IN (SELECT value FROM json_each(?)) {order}");
                self.select_memories(
                    "SELECT record FROM files NOT INDEXED",
                    &tail,
                    &[serde_json::to_string(&ids)?.into()],
                )
            }
            None => {
                let head = format!("SELECT record FROM files INDEXED BY {index_name}");
                self.select_memories(&head, &format!("AND {index_condition} {order}"), &[])
            }
        }
    }

    /// Returns up to `limit` live memories whose text starts with the words of `prefix`, last indexed first.
    pub fn list_live_starting_with(&self, prefix: &str, limit: usize) -> Result<Vec<Memory>> {
        let head = "SELECT record FROM search CROSS JOIN files ON id = search.rowid";
        let tail = format!("AND state != 'archived' AND search MATCH ? ORDER BY search.rowid DESC LIMIT {limit}");
        let expression = format!("body: ^\"{}\"", searchable::to_search_phrase(prefix));
        self.select_memories(head, &tail, &[expression.into()])
    }

    /// Reads up to 8 files with `key`, and returns those that are not in `skipped_ids`, cut to `max_characters`.
    pub fn load_excerpts(
        &self,
        key: FileKey,
        max_characters: usize,
        skipped_ids: &FxHashSet<i64>,
    ) -> Result<Vec<MemoryExcerpt>> {
        let (column, value) = match key {
            FileKey::Id(id) => ("id", Value::from(id)),
            FileKey::HashPrefix(prefix) => ("hash", Value::from(prefix)),
            FileKey::Path(path) => ("path", Value::from(path)),
        };
        let head =
            format!("SELECT id, record, substr(body, 1, {max_characters}) FROM files CROSS JOIN texts USING (id)");
        let mut statement = self.prepare_select(&head, &format!("AND {column} = ? LIMIT 8"))?;
        let mut rows = statement.query(params_from_iter(self.values.iter().chain([&value])))?;
        let mut excerpts = Vec::new();
        while let Some(row) = rows.next()? {
            let id = row.get(0)?;
            if !skipped_ids.contains(&id) {
                excerpts.push(MemoryExcerpt { id, text: row.get(2)?, memory: read_record(row, 1)? });
            }
        }
        Ok(excerpts)
    }

    /// Returns a superset of the ids in scope, if a label narrows the scope to fewer than `limit` files.
    pub fn find_candidate_ids(&self, limit: usize) -> Result<Option<FxHashSet<i64>>> {
        if self.required_labels.is_empty() {
            return Ok(None);
        }
        let placeholders = format_placeholders(self.required_labels.len());
        let sql = format!("SELECT file FROM labels WHERE label IN ({placeholders}) LIMIT {limit}");
        let ids: Vec<i64> = self.index.query_column(&sql, params_from_iter(&self.required_labels))?;
        Ok((ids.len() < limit).then(|| ids.into_iter().collect()))
    }

    /// Returns the `limit` highest ids in scope that match the full-text `expression`.
    /// `candidate_ids`, from [`Self::find_candidate_ids`], saves a lookup for each match outside it.
    pub fn list_matching_ids(
        &self,
        expression: &str,
        candidate_ids: Option<&FxHashSet<i64>>,
        limit: usize,
    ) -> Result<Vec<i64>> {
        let mut statement = self.index.db.prepare_cached(NEWEST_MATCHES_SQL)?;
        let mut rows = statement.query([expression])?;
        let mut ids = Vec::new();
        while ids.len() < limit
            && let Some(row) = rows.next()?
        {
            let id = row.get(0)?;
            if candidate_ids.is_none_or(|candidate_ids| candidate_ids.contains(&id)) && self.contains_id(id)? {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    fn contains_id(&self, id: i64) -> Result<bool> {
        Ok(!self.select("SELECT 1 FROM files", "AND id = ?", &[id.into()], |_| Ok(()))?.is_empty())
    }
}

fn format_placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}
