//! When each memory was used, through Dormouse or through the memhtml CLI.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::domain::format::{Memory, paths};
use crate::util::time::Time;

/// The committed copy of the access table.
pub(crate) const SIDECAR_PATH: &str = ".memhtml/state/access.jsonl";

/// More earlier uses than this add nothing to a memory's strength.
const MAX_INTERPOLATED_USES: u32 = 50;

#[derive(Default)]
pub struct UsageHistory {
    /// By original path: the memory's creation time, and the time of the use.
    pub dormouse_uses: FxHashMap<String, Vec<(Time, Time)>>,
    /// By path.
    pub memhtml_access: BTreeMap<String, AccessRow>,
}

impl UsageHistory {
    /// Returns the use times of `memory` and of `folded_memories`, oldest first.
    pub fn list_use_times<'a>(
        &self,
        memory: &'a Memory,
        folded_memories: impl Iterator<Item = &'a Memory>,
    ) -> Vec<Time> {
        let mut times = Vec::new();
        if self.dormouse_uses.is_empty() && self.memhtml_access.is_empty() {
            return times;
        }
        for memory in folded_memories.chain([memory]) {
            if let Some(uses) = self.dormouse_uses.get(memory.get_original_path()) {
                times.extend(
                    uses.iter().filter(|(created, _)| *created == memory.created).map(|(_, use_time)| *use_time),
                );
            }
            let row = [&memory.path, paths::strip_archive_prefix(&memory.path), memory.get_original_path()]
                .into_iter()
                .find_map(|path| self.memhtml_access.get(path));
            if let Some(row) = row
                && let Some(last_use_time) = row.get_last_use_time()
            {
                // memhtml stores only a count and the last time, so the earlier uses are spread evenly before it.
                let use_count = row.access_count.min(MAX_INTERPOLATED_USES);
                let interval_days = last_use_time.days_since(memory.created) / f64::from(use_count);
                times.extend((0..use_count).map(|index| last_use_time.add_days(-interval_days * f64::from(index))));
            }
        }
        times.sort_unstable();
        times
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessRow {
    pub path: String,
    pub access_count: u32,
    #[serde(default)]
    pub reinforcement_count: u32,
    #[serde(default, serialize_with = "serialize_memhtml_number")]
    pub outcome_score: f64,
    pub last_accessed_at: Option<String>,
    pub last_reinforced_at: Option<String>,
    #[serde(default)]
    pub updated_at: String,
}

impl AccessRow {
    fn get_last_use_time(&self) -> Option<Time> {
        self.last_accessed_at.as_ref()?.parse().ok().filter(|_| self.access_count > 0)
    }

    /// Keeps the larger of each count and the later of each time, as memhtml's import does.
    pub fn merge(&mut self, other: Self) {
        if other.updated_at >= self.updated_at {
            self.outcome_score = other.outcome_score;
            self.updated_at = other.updated_at;
        }
        self.access_count = self.access_count.max(other.access_count);
        self.reinforcement_count = self.reinforcement_count.max(other.reinforcement_count);
        self.last_accessed_at = self.last_accessed_at.take().max(other.last_accessed_at);
        self.last_reinforced_at = self.last_reinforced_at.take().max(other.last_reinforced_at);
    }
}

/// Writes four decimal places, and `0` for `0.0`, to match the export of memhtml byte for byte.
fn serialize_memhtml_number<S: serde::Serializer>(score: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    let rounded = (score * 1e4).round() / 1e4;
    if rounded.fract() == 0.0 { serializer.serialize_i64(rounded as i64) } else { serializer.serialize_f64(rounded) }
}

pub(crate) fn merge_rows_by_path(rows: impl IntoIterator<Item = AccessRow>) -> BTreeMap<String, AccessRow> {
    let mut merged: BTreeMap<String, AccessRow> = BTreeMap::new();
    for row in rows {
        match merged.get_mut(&row.path) {
            Some(existing_row) => existing_row.merge(row),
            None => {
                merged.insert(row.path.clone(), row);
            }
        }
    }
    merged
}
