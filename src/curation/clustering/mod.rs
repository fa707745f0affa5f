//! Clusters memories into recurring themes, and summarises each theme.

mod cluster;
mod summary;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::cluster::{Cluster, ClusterThresholds};
pub(crate) use self::summary::ThemeSummary;
use crate::curation::similarity::{FeatureSpace, TermRole};
use crate::domain::format::Memory;
use crate::util::tokenize::{self, Term};

/// The minimum number of distinct memories in a theme.
const MIN_THEME_MEMBERS: usize = 4;

const SEMANTIC_THRESHOLDS: ClusterThresholds =
    ClusterThresholds { min_similarity: 0.22, min_cohesion_ratio: 0.76, prior_cohesion: 0.35 };
const LEXICAL_THRESHOLDS: ClusterThresholds =
    ClusterThresholds { min_similarity: 0.2, min_cohesion_ratio: 0.6, prior_cohesion: 0.3 };

/// An anchor is a word or tag that identifies a theme. At least this fraction of the members must contain it.
const MIN_ANCHOR_FRACTION: f32 = 1.0 / 3.0;
/// The minimum number of members that contain an anchor.
const MIN_ANCHOR_FREQUENCY: u32 = 3;
/// The minimum ratio of an anchor's frequency among the members to its frequency elsewhere.
const MIN_ANCHOR_LIFT: f32 = 4.0;
/// Fewer memories than this share one word by chance, so they must share something else as well.
const MIN_SINGLE_ANCHOR_MEMBERS: usize = 6;
/// With embeddings, a member this similar to the others is a paraphrase and needs no anchor.
const MIN_PARAPHRASE_SIMILARITY: f32 = 0.4;

/// Returns the members of each theme. The result depends on content only, not on paths or links.
pub(crate) fn find_themes<'a>(space: &FeatureSpace<'a>) -> Vec<Vec<&'a Memory>> {
    let mut thresholds = if space.has_vectors() { SEMANTIC_THRESHOLDS } else { LEXICAL_THRESHOLDS };
    thresholds.min_similarity += space.compute_threshold_offset();
    let clusters = cluster::build_clusters(space, &thresholds).into_par_iter();
    let large_clusters = clusters.filter(|cluster| cluster.members.len() >= MIN_THEME_MEMBERS);
    large_clusters
        .map(|cluster| select_theme_members(space, &cluster))
        .filter(|members| has_enough_members(members))
        .collect()
}

/// Whether there are `MIN_THEME_MEMBERS` distinct `members`. Those with equal terms and no body count once.
pub(crate) fn has_enough_members(members: &[&Memory]) -> bool {
    let mut distinct = FxHashSet::default();
    for memory in members {
        let mut terms = memory.terms.clone();
        terms.sort_unstable();
        distinct.insert((terms, memory.has_body.then_some(memory.hash)));
        if distinct.len() >= MIN_THEME_MEMBERS {
            return true;
        }
    }
    false
}

/// Returns the members of `cluster` that contain an anchor or paraphrase the others. A shared entity is not enough.
fn select_theme_members<'a>(space: &FeatureSpace<'a>, cluster: &Cluster<'a>) -> Vec<&'a Memory> {
    let list_roles = |index: usize| {
        let memory = space.memories[index];
        let workspace = tokenize::extract_terms(memory.get_workspace().unwrap_or_default());
        let roles = space.list_term_roles(memory).into_iter();
        roles.map(move |(term, role)| (term, if workspace.contains(&term) { TermRole::Name } else { role }))
    };
    let mut counts: FxHashMap<(Term, TermRole), u32> = FxHashMap::default();
    for term_role in cluster.members.iter().flat_map(|&index| list_roles(index)) {
        *counts.entry(term_role).or_default() += 1;
    }

    let member_count = cluster.members.len() as f32;
    let non_member_count = space.memories.len() as f32 - member_count;
    let has_one_subject =
        counts.iter().any(|((_, role), &count)| *role == TermRole::Name && count as f32 > member_count / 2.0);
    counts.retain(|&(term, role), &mut count| {
        // The denominator is smoothed, because a small sample gives an unreliable frequency.
        let outside_fraction = (space.get_document_frequency(term) - count) as f32 / (non_member_count + 20.0);
        let member_fraction = count as f32 / member_count;
        role != TermRole::Name
            && count >= MIN_ANCHOR_FREQUENCY
            && member_fraction >= MIN_ANCHOR_FRACTION
            && member_fraction >= MIN_ANCHOR_LIFT * outside_fraction
    });
    // A tag such as `todo` or `imported` is on unrelated memories too, so it counts only beside a word.
    let has_word = counts.keys().any(|(_, role)| *role == TermRole::Word);
    let is_coincidence = counts.len() == 1 && !has_one_subject && cluster.members.len() < MIN_SINGLE_ANCHOR_MEMBERS;
    if !has_word || is_coincidence {
        counts.clear();
    }

    let is_paraphrase = |index: usize| {
        let self_similarity = space.compute_similarity(&space.feature_vectors[index], &space.feature_vectors[index]);
        let cluster_similarity = space.compute_similarity(&space.feature_vectors[index], &cluster.feature_vector);
        space.has_vectors()
            && !has_one_subject
            && (cluster_similarity * member_count - self_similarity) / (member_count - 1.0) >= MIN_PARAPHRASE_SIMILARITY
    };
    let is_theme_member =
        |&index: &usize| list_roles(index).any(|term_role| counts.contains_key(&term_role)) || is_paraphrase(index);
    cluster.members.iter().copied().filter(is_theme_member).map(|index| space.memories[index]).collect()
}
