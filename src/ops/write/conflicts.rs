//! Finds the conflicts and near duplicates of a batch, in the store and within the batch.

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{PreparedMemory, WriteOutcome};
use crate::curation::repeats::has_different_subject;
use crate::curation::statement::{self, TextRelation};
use crate::domain::format::Memory;
use crate::domain::vector::Vector;
use crate::ops::search::{self, Filter};
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::util::time::{Time, Zone};

const NEAR_DUPLICATE_COSINE: f64 = 0.92;
const MAX_NEAR_DUPLICATES: usize = 3;
/// How many stored memories with a claim's opening words are read.
pub(super) const MAX_FRAME_MATCHES: usize = 200;

/// A stored memory, or an earlier one of the same batch.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct SimilarMemory {
    pub path: Option<String>,
    pub batch_index: Option<usize>,
    pub claim: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<f64>,
}

/// memhtml's frame key, with the workspace: the claim up to its last `of`, `is`, `in`, `to`, `by` or `as`.
/// Claims that share one give competing values for the same thing.
pub(super) fn get_frame_key(memory: &Memory) -> Option<(String, Option<&str>)> {
    let words: Vec<&str> = memory.claim.split(' ').collect();
    let pivot =
        words[..words.len() - 1].iter().rposition(|word| ["of", "is", "in", "to", "by", "as"].contains(word))?;
    let is_frame = memory.is_evidence() && pivot >= 2 && words.len() - pivot <= 7;
    is_frame.then(|| (words[..=pivot].join(" ").to_lowercase(), memory.get_workspace()))
}

/// Whether two memories with one frame cannot both hold. Allergies to nuts and to eggs share a frame, and can.
pub(super) fn has_conflicting_value(first: &Memory, second: &Memory) -> bool {
    // A thing is in one location at a time.
    let gives_location =
        get_frame_key(first).is_some_and(|(frame, _)| frame.ends_with(" is in") || frame.ends_with(" are in"));
    let is_conflict = matches!(statement::compare_texts(&first.claim, &second.claim), TextRelation::Conflict(_));
    (is_conflict || (gives_location && first.claim != second.claim)) && !has_different_subject(first, second)
}

/// Returns the live memories that have the frame of `new` and another text, the one that was stated last first.
pub(super) fn list_with_frame(index: &Index, new: &Memory, now: Time, zone: &Zone) -> Result<Vec<Memory>> {
    let Some(key) = get_frame_key(new) else { return Ok(Vec::new()) };
    let stored_memories =
        Filter::default().build_scope(index, now, zone)?.list_live_starting_with(&key.0, MAX_FRAME_MATCHES)?;
    let mut matches: Vec<Memory> = stored_memories
        .into_iter()
        .filter(|old| old.get_text_hash() != new.get_text_hash() && get_frame_key(old).as_ref() == Some(&key))
        .collect();
    matches.sort_by_key(|memory| Reverse(memory.get_last_stated_time()));
    Ok(matches)
}

/// Fills in each outcome's conflict and near duplicates. `vectors` has one entry for each of `batch`.
pub(super) fn detect_conflicts(
    store: &Store,
    index: &Index,
    batch: &[(usize, PreparedMemory)],
    vectors: &[Option<Vector>],
    outcomes: &mut [WriteOutcome],
    now: Time,
) -> Result<()> {
    let claims: Vec<&str> = batch.iter().map(|(_, new)| new.memory.claim.as_str()).collect();
    let mut indexes_by_topic: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    let mut last_index_by_frame = FxHashMap::default();
    for (batch_index, (request_index, PreparedMemory { memory: new, .. })) in batch.iter().enumerate() {
        if new.is_task() {
            continue;
        }
        let describe_stored = |old: &Memory| SimilarMemory {
            path: Some(old.path.clone()),
            batch_index: None,
            claim: old.claim.clone(),
            similarity: None,
        };
        let describe_batch_entry = |batch_index: usize| SimilarMemory {
            path: None,
            batch_index: Some(batch[batch_index].0),
            claim: claims[batch_index].to_owned(),
            similarity: None,
        };
        let hits = search::search_index(store, index, &new.claim, &Filter::default(), search::DEFAULT_LIMIT, now)?.hits;
        let hits = hits.iter().filter(|hit| hit.memory.hash != new.hash && hit.memory.get_page_kind().is_none());
        let mut candidates: Vec<(SimilarMemory, Option<f64>)> =
            hits.map(|hit| (describe_stored(&hit.memory), hit.match_scores.meaning)).collect();
        let same_topic_indexes = indexes_by_topic.entry(statement::compute_topic_key(&new.terms)).or_default();
        for earlier_index in (0..batch_index).filter(|earlier_index| batch[*earlier_index].1.memory.hash != new.hash) {
            let cosine = vectors[batch_index]
                .as_ref()
                .zip(vectors[earlier_index].as_ref())
                .map(|(a, b)| f64::from(a.compute_cosine(b)));
            if cosine.is_some_and(|cosine| cosine >= NEAR_DUPLICATE_COSINE)
                || same_topic_indexes.iter().rev().take(8).any(|other_index| *other_index == earlier_index)
            {
                candidates.push((describe_batch_entry(earlier_index), cosine));
            }
        }
        same_topic_indexes.push(batch_index);

        let outcome = &mut outcomes[*request_index];
        let previous_index = match get_frame_key(new) {
            Some(key) => last_index_by_frame.insert(key, batch_index),
            None => None,
        };
        let earlier_index = previous_index.filter(|other_index| batch[*other_index].1.memory.hash != new.hash);
        outcome.conflict = list_with_frame(index, new, now, store.get_zone())?
            .first()
            .map(describe_stored)
            .or(earlier_index.map(describe_batch_entry));
        let mut near_duplicates = Vec::new();
        for (candidate, cosine) in candidates {
            let relation = statement::compare_texts(&new.claim, &candidate.claim);
            if matches!(relation, TextRelation::Conflict(_)) && outcome.conflict.is_none() {
                outcome.conflict = Some(candidate.clone());
            }
            if relation == TextRelation::Same || cosine.is_some_and(|cosine| cosine >= NEAR_DUPLICATE_COSINE) {
                near_duplicates.push(SimilarMemory { similarity: cosine.or(Some(1.0)), ..candidate });
            }
        }
        near_duplicates.sort_by(|a, b| b.similarity.unwrap_or(0.0).total_cmp(&a.similarity.unwrap_or(0.0)));
        near_duplicates.truncate(MAX_NEAR_DUPLICATES);
        outcome.near_duplicates = Some(near_duplicates);
    }
    Ok(())
}
