//! Selects the candidate memories of a pack, best first, each with its reason.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashSet;
use strum::VariantArray;

use crate::domain::decay::DecayScores;
use crate::domain::format::{Memory, MemoryType};
use crate::ops::identity;
use crate::ops::search::{self, Filter};
use crate::storage::index::{Index, Label, SearchScope};
use crate::storage::store::Store;
use crate::util::text::{collapse_whitespace, truncate_at_word};
use crate::util::time::Time;

const MAX_ITEM_CHARACTERS: usize = 500;
/// How many memories each selection query returns.
const CANDIDATE_COUNT: usize = 40;
/// A hit that scores less than this share of the best one is not worth its tokens.
const MIN_RELATIVE_SCORE: f64 = 0.3;

#[derive(Clone, Debug)]
pub struct PackItem {
    pub memory: Memory,
    /// The part of its text that the pack shows.
    pub text: String,
    pub score: f64,
    /// `session_recency`, `hybrid` for an answer to the query, or `standing` where there is no query.
    pub reason: &'static str,
    pub breakdown: BTreeMap<&'static str, f64>,
    pub similarity: Option<f64>,
    /// When its `valid-until` passed.
    pub expired_at: Option<Time>,
}

impl From<search::Hit> for PackItem {
    fn from(hit: search::Hit) -> Self {
        let match_scores = hit.match_scores;
        let components = [
            ("similarity", Some(match_scores.similarity)),
            ("words", Some(match_scores.words)),
            ("meaning", match_scores.meaning),
            ("time", match_scores.time),
        ];
        let mut breakdown = build_breakdown(&hit.memory, &hit.scores);
        breakdown.extend(components.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let text = truncate_at_word(&hit.snippet, MAX_ITEM_CHARACTERS);
        Self {
            memory: hit.memory,
            text,
            score: hit.score,
            reason: "hybrid",
            breakdown,
            similarity: Some(match_scores.similarity),
            expired_at: hit.scores.expired_at,
        }
    }
}

pub(super) struct ItemSelector<'a> {
    pub store: &'a Store,
    pub index: &'a Index,
    pub filter: &'a Filter,
    pub now: Time,
}

impl ItemSelector<'_> {
    /// The episodes since `start`, latest first.
    pub(super) fn select_recent(&self, start: Time, limit: usize) -> Result<Vec<PackItem>> {
        let filter = Filter {
            after: Some(start),
            before: Some(Time::from_seconds(self.now.to_seconds() + 1)),
            ..self.filter.clone()
        };
        let episodes =
            self.build_trusted_scope(&Filter { kinds: vec![MemoryType::Episodic], ..filter })?.list_latest(limit)?;
        self.build_items(episodes, "session_recency", |memory, _| {
            (-self.now.days_since(memory.get_effective_time())).exp2()
        })
    }

    pub(super) fn select_by_query(&self, query: &str) -> Result<Vec<PackItem>> {
        let hits = search::search_index(self.store, self.index, query, self.filter, CANDIDATE_COUNT, self.now)?.hits;
        let min_score = hits.first().map_or(0.0, |best| best.score * MIN_RELATIVE_SCORE);
        Ok(hits
            .into_iter()
            .filter(|hit| hit.score >= min_score && hit.memory.path != identity::PATH)
            .map(PackItem::from)
            .collect())
    }

    /// Selects preferences, and the most important and most recent memories, best first.
    pub(super) fn select_without_query(&self) -> Result<Vec<PackItem>> {
        let build_scope = |kinds: Vec<MemoryType>| self.build_trusted_scope(&Filter { kinds, ..self.filter.clone() });
        let mut memories = Vec::new();
        for kinds in [vec![MemoryType::UserPreference], vec![MemoryType::Episodic], list_knowledge_types()] {
            let scope = build_scope(kinds)?;
            memories.extend(
                scope.list_most_important(CANDIDATE_COUNT)?.into_iter().chain(scope.list_latest(CANDIDATE_COUNT)?),
            );
        }
        let mut seen_paths = FxHashSet::from_iter([identity::PATH.to_owned()]);
        let mut distinct_memories = Vec::new();
        for memory in memories {
            if seen_paths.insert(memory.path.clone()) {
                distinct_memories.push(memory);
            }
        }
        let mut items = self.build_items(distinct_memories, "standing", |memory, scores| {
            0.5 * f64::from(memory.importance) / 10.0
                + 0.15 * f64::from(memory.kind == MemoryType::UserPreference)
                + 0.1 * memory.confidence
                + 0.1 * scores.recency_score
                + 0.15 * (1.0 - scores.decay_score)
        })?;
        items.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.memory.path.cmp(&b.memory.path)));
        Ok(items)
    }

    /// Builds the scope for a pack without a query. It excludes untrusted and expired memories, and person files,
    /// which only repeat other memories.
    fn build_trusted_scope(&self, filter: &Filter) -> Result<SearchScope<'_>> {
        Ok(filter
            .build_scope(self.index, self.now, self.store.get_zone())?
            .filter_valid_at(self.now)
            .exclude_person_files()
            .exclude_label(Label::Untrusted))
    }

    fn build_items(
        &self,
        memories: Vec<Memory>,
        reason: &'static str,
        compute_score: impl Fn(&Memory, &DecayScores) -> f64,
    ) -> Result<Vec<PackItem>> {
        let scores = self.store.compute_scores(self.index, &memories.iter().collect::<Vec<_>>(), self.now)?;
        let build_item = |(memory, scores): (Memory, DecayScores)| {
            let text = if memory.has_body { self.index.get_text(&memory.hash)? } else { None };
            let text =
                truncate_at_word(&collapse_whitespace(text.as_ref().unwrap_or(&memory.claim)), MAX_ITEM_CHARACTERS);
            Ok(PackItem {
                text,
                score: compute_score(&memory, &scores),
                reason,
                breakdown: build_breakdown(&memory, &scores),
                similarity: None,
                expired_at: scores.expired_at,
                memory,
            })
        };
        memories.into_iter().zip(scores).map(build_item).collect()
    }
}

/// Every type that is not an episode, a task or an arc.
fn list_knowledge_types() -> Vec<MemoryType> {
    MemoryType::VARIANTS
        .iter()
        .copied()
        .filter(|kind| !matches!(kind, MemoryType::Episodic | MemoryType::Task | MemoryType::Arc))
        .collect()
}

fn build_breakdown(memory: &Memory, scores: &DecayScores) -> BTreeMap<&'static str, f64> {
    BTreeMap::from([
        ("importance", f64::from(memory.importance) / 10.0),
        ("confidence", memory.confidence),
        ("recency", scores.recency_score),
        ("decay", scores.decay_score),
    ])
}
