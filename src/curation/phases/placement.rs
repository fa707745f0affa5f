//! Moves a memory from the inbox to the directory that holds most of its nearest neighbours.

use std::collections::BTreeSet;

use anyhow::Result;

use super::context::{PhaseContext, PhasePlan};
use crate::curation::similarity::{FeatureSpace, find_neighbours};
use crate::domain::change::{Action, Change};
use crate::domain::decision_key::DecisionKind;
use crate::domain::format::{Edit, Memory, meta, paths};
use crate::domain::snapshot::Snapshot;

/// The least similarity of a neighbour, with vectors and without.
const MIN_SEMANTIC_SIMILARITY: f32 = 0.33;
const MIN_LEXICAL_SIMILARITY: f32 = 0.22;
/// A directory must hold this many of the neighbours, and this share of the sum of their similarities.
const MIN_NEIGHBOUR_COUNT: usize = 3;
const MIN_SIMILARITY_SHARE: f32 = 0.8;
/// The minimum ratio of a memory's similarity to its nearest neighbours to their similarity to each other.
const MIN_RELATIVE_SIMILARITY: f32 = 0.85;
/// The mean similarity above which `MIN_RELATIVE_SIMILARITY` does not apply.
const SUFFICIENT_SIMILARITY: f32 = 0.55;

pub(crate) fn has_placement_candidates(snapshot: &Snapshot) -> bool {
    snapshot.list_in_directory(paths::INBOX).any(is_unfiled) && snapshot.iter().any(is_filed)
}

/// Excludes a memory that was placed before, because a user moved it back to the inbox.
fn is_unfiled(memory: &Memory) -> bool {
    paths::get_directory(&memory.path) == paths::INBOX
        && memory.get_exemption_reason().is_none()
        && memory.get_meta(meta::PLACED).is_none()
}

/// Only what an author filed counts, so one placement never leads to another.
fn is_filed(memory: &Memory) -> bool {
    let is_below = |directory: &str| memory.path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'));
    !memory.is_archived() && memory.is_evidence() && !is_below(paths::INBOX) && memory.get_meta(meta::PLACED).is_none()
}

/// The directories of arcs, people and tasks hold one type of file, regardless of topic.
fn accepts_any_memory_type(directory: &str) -> bool {
    ![paths::ARCS, paths::PEOPLE].contains(&directory) && paths::get_file_name(directory) != "tasks"
}

pub(crate) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let snapshot = context.snapshot;
    if !has_placement_candidates(snapshot) {
        return Ok(PhasePlan::default());
    }
    let space = FeatureSpace::new(snapshot.list_current_evidence(), context.inputs.vectors.as_ref());
    let filed: Vec<bool> = space.memories.iter().map(|memory| is_filed(memory)).collect();
    // Placed memories are still compared, so that a second cycle finds the same neighbours as the first.
    let is_from_inbox = |memory: &&Memory| is_unfiled(memory) || memory.get_meta(meta::PLACED).is_some();
    let unfiled: Vec<bool> = space.memories.iter().map(is_from_inbox).collect();
    let min_similarity = if space.has_vectors() { MIN_SEMANTIC_SIMILARITY } else { MIN_LEXICAL_SIMILARITY }
        + space.compute_threshold_offset();
    let feature_vectors: Vec<_> = space.feature_vectors.iter().collect();
    let neighbours = find_neighbours(&space, &feature_vectors, min_similarity, |a, b| {
        (unfiled[a] && filed[b]) || (filed[a] && unfiled[b])
    });

    let task_targets = snapshot.list_task_targets();
    let mut changes = Vec::new();
    let mut allocated_paths = BTreeSet::new();
    for (memory, neighbours) in space.memories.iter().zip(neighbours).filter(|(memory, _)| is_unfiled(memory)) {
        let neighbours: Vec<(f32, usize)> = neighbours.iter().collect();
        let Some((directory, match_count)) = find_target_directory(&space, &neighbours) else { continue };
        let key = DecisionKind::Place.to_key(memory.compute_id());
        if task_targets.contains(memory.path.as_str()) || snapshot.decisions.is_vetoed(&key) {
            continue;
        }
        let target_path = snapshot
            .allocate_path(&format!("{directory}/{}", paths::get_file_name(&memory.path)), &mut allocated_paths);
        let nearest_path = &space.memories[neighbours[0].1].path;
        let reason = format!(
            "{match_count} of its {} nearest neighbours are in {directory}, such as {nearest_path}",
            neighbours.len()
        );
        let change = Change::new(Action::Placed, &memory.path, reason).with_decision(key);
        let change = change.edit_file(vec![Edit::set_meta(meta::PLACED, context.get_date())]);
        changes.push(change.move_memory(memory, &target_path, context.now));
    }
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(PhasePlan { changes: changes.into(), ..PhasePlan::default() })
}

/// Returns the directory of the nearest neighbour and the number of neighbours in it, if it meets the thresholds.
/// `neighbours` holds (similarity, index) pairs, most similar first.
fn find_target_directory<'a>(space: &FeatureSpace<'a>, neighbours: &[(f32, usize)]) -> Option<(&'a str, usize)> {
    let get_directory = |index: usize| paths::get_directory(&space.memories[index].path);
    let directory = get_directory(neighbours.first()?.1);
    let in_directory: Vec<(f32, usize)> =
        neighbours.iter().copied().filter(|(_, index)| get_directory(*index) == directory).collect();
    let sum_similarities = |neighbours: &[(f32, usize)]| neighbours.iter().map(|(score, _)| score).sum::<f32>();
    let nearest @ [(_, a), (_, b), (_, c)] = in_directory.first_chunk::<MIN_NEIGHBOUR_COUNT>()?;
    let mutual_similarities = [(a, b), (a, c), (b, c)]
        .map(|(x, y)| space.compute_similarity(&space.feature_vectors[*x], &space.feature_vectors[*y]));
    let is_similar_enough = sum_similarities(nearest)
        >= (MIN_RELATIVE_SIMILARITY * mutual_similarities.iter().sum::<f32>())
            .min(SUFFICIENT_SIMILARITY * MIN_NEIGHBOUR_COUNT as f32);
    let is_dominant = sum_similarities(&in_directory) >= MIN_SIMILARITY_SHARE * sum_similarities(neighbours);
    (is_similar_enough && is_dominant && accepts_any_memory_type(directory)).then_some((directory, in_directory.len()))
}
