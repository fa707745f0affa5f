//! Finds the approximate nearest neighbours of each feature vector, without comparing all pairs.
//!
//! Vectors are sorted so that likely neighbours are adjacent, and each is compared with a window of the following ones.
//! The sort keys are pairs of their rarest terms, and samples of their embeddings' sign bits.

use std::ops::Range;

use rayon::prelude::*;

use super::profile::compare_by_weight_descending;
use super::{FeatureSpace, FeatureVector};
use crate::domain::vector::SignBits;
use crate::util::simd::vectorised;

const MAX_NEIGHBOURS: usize = 8;
/// A vector is indexed under each pair of this many of its highest-weighted features.
const KEY_FEATURE_COUNT: usize = 6;
const WORD_WINDOW: usize = 3;
const ENTRIES_PER_ROUND: usize = 1 << 17;
/// The number of sort orders by sign bits. Few suffice, because a theme needs only some of its pairs to be found.
const SIGN_ORDER_COUNT: usize = 16;
const SIGN_WINDOW: usize = 32;
/// Up to this many, comparing the sign bits of every pair takes a few milliseconds.
const MAX_EXHAUSTIVE_COUNT: usize = 2500;
/// Neighbours by sign bits that get an exact score.
const SHORTLIST_SIZE: usize = 12;

/// The `N` highest-scoring candidates, in descending order of score.
#[derive(Clone, Copy)]
pub(crate) struct TopNeighbours<const N: usize = MAX_NEIGHBOURS>([(f32, u32); N]);

impl<const N: usize> TopNeighbours<N> {
    const NO_INDEX: u32 = u32::MAX;
    const EMPTY: Self = Self([(f32::MIN, Self::NO_INDEX); N]);

    /// Returns `(similarity, index)` pairs.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (f32, usize)> + '_ {
        self.0.iter().take_while(|(_, index)| *index != Self::NO_INDEX).map(|&(score, index)| (score, index as usize))
    }

    /// Returns the score that a candidate must exceed to be inserted.
    fn get_min_score(&self) -> f32 {
        self.0[N - 1].0
    }

    fn contains(&self, index: usize) -> bool {
        self.0.iter().any(|(_, stored_index)| *stored_index as usize == index)
    }

    fn insert_candidate(&mut self, score: f32, index: usize) {
        if score > self.get_min_score() && !self.contains(index) {
            let insertion_index = self.0.partition_point(|(stored_score, _)| *stored_score >= score);
            self.0.copy_within(insertion_index..N - 1, insertion_index + 1);
            self.0[insertion_index] = (score, index as u32);
        }
    }
}

/// Returns the neighbours of each of `feature_vectors` that reach `min_similarity`, among the index pairs that satisfy
/// `is_eligible`.
pub(crate) fn find_neighbours<'a>(
    space: &FeatureSpace<'a>,
    feature_vectors: &[&FeatureVector<'a>],
    min_similarity: f32,
    is_eligible: impl Fn(usize, usize) -> bool + Sync,
) -> Vec<TopNeighbours> {
    let mut neighbours = vec![TopNeighbours::EMPTY; feature_vectors.len()];
    if space.has_vectors() {
        neighbours.par_iter_mut().zip(build_shortlists(feature_vectors, &is_eligible)).enumerate().for_each(
            |(a, (neighbours, shortlist))| {
                let scored = shortlist
                    .iter()
                    .map(|(_, b)| (space.compute_similarity(feature_vectors[a], feature_vectors[b]), b));
                for (score, b) in scored.filter(|(score, _)| *score >= min_similarity) {
                    neighbours.insert_candidate(score, b);
                }
            },
        );
    }
    // In a large set, the embeddings have already found nearly every pair that terms would add.
    let entries = build_term_pair_index(feature_vectors, |feature_vector| {
        feature_vector.embedding.is_none() || feature_vectors.len() <= MAX_EXHAUSTIVE_COUNT
    });
    let list_pairs = |entry_index: usize| {
        let first = entries[entry_index];
        let later = entries[entry_index + 1..].iter().take(WORD_WINDOW);
        let same_key_entries = later.take_while(move |entry| *entry >> 32 == first >> 32);
        same_key_entries.map(move |entry| (first as u32 as usize, *entry as u32 as usize))
    };
    // Pairs are scored in parallel and inserted in order, so that ties do not depend on the number of cores.
    for start in (0..entries.len()).step_by(ENTRIES_PER_ROUND) {
        let pairs = (start..entries.len().min(start + ENTRIES_PER_ROUND)).into_par_iter().flat_map_iter(list_pairs);
        let scored: Vec<(usize, usize, f32)> = pairs
            .filter(|&(a, b)| a != b && is_eligible(a, b))
            .map(|(a, b)| (a, b, space.compute_similarity(feature_vectors[a], feature_vectors[b])))
            .filter(|(.., score)| *score >= min_similarity)
            .collect();
        for (a, b, score) in scored {
            if !neighbours[a].contains(b) {
                neighbours[a].insert_candidate(score, b);
                neighbours[b].insert_candidate(score, a);
            }
        }
    }
    neighbours
}

/// Returns sorted entries: the hash of two terms in the high 32 bits, and the index of a vector that has both in the
/// low 32 bits.
fn build_term_pair_index(
    feature_vectors: &[&FeatureVector<'_>],
    should_index: impl Fn(&FeatureVector<'_>) -> bool + Sync,
) -> Vec<u64> {
    const PAIR_COUNT: usize = KEY_FEATURE_COUNT * (KEY_FEATURE_COUNT - 1) / 2;
    const UNUSED: u64 = u64::MAX;
    let indexes: Vec<usize> =
        (0..feature_vectors.len()).filter(|index| should_index(feature_vectors[*index])).collect();
    let mut entries = vec![UNUSED; indexes.len() * PAIR_COUNT];
    entries.par_chunks_mut(PAIR_COUNT).zip(indexes).for_each_init(Vec::new, |keys, (entries, index)| {
        keys.clear();
        keys.extend_from_slice(&feature_vectors[index].features);
        if keys.len() > KEY_FEATURE_COUNT {
            keys.select_nth_unstable_by(KEY_FEATURE_COUNT, compare_by_weight_descending);
            keys.truncate(KEY_FEATURE_COUNT);
        }
        let pairs =
            keys.iter().enumerate().flat_map(|(key_index, a)| keys[..key_index].iter().map(move |b| (a.term, b.term)));
        for (entry, (a, b)) in entries.iter_mut().zip(pairs) {
            *entry = u64::from(a.min(b).wrapping_mul(0x9e37_79b9) ^ a.max(b)) << 32 | index as u64;
        }
    });
    entries.retain(|entry| *entry != UNUSED);
    entries.par_sort_unstable();
    entries
}

#[derive(Clone)]
struct SignRow {
    key: u32,
    index: u32,
    /// A copy of its shortlist's minimum score, for cache locality.
    min_score: f32,
    signs: SignBits,
}

fn build_shortlists(
    feature_vectors: &[&FeatureVector<'_>],
    is_eligible: &(impl Fn(usize, usize) -> bool + Sync),
) -> Vec<TopNeighbours<SHORTLIST_SIZE>> {
    let build_row = |(index, feature_vector): (usize, &&FeatureVector)| {
        Some(SignRow {
            key: 0,
            index: index as u32,
            min_score: f32::MIN,
            signs: feature_vector.embedding.as_ref()?.0.to_sign_bits(),
        })
    };
    let rows: Vec<SignRow> = feature_vectors.par_iter().enumerate().filter_map(build_row).collect();
    let (orders, window) =
        if rows.len() <= MAX_EXHAUSTIVE_COUNT { (1, MAX_EXHAUSTIVE_COUNT) } else { (SIGN_ORDER_COUNT, SIGN_WINDOW) };
    let compare_in_orders = |mut rows: Vec<SignRow>, orders: Range<usize>| {
        let mut shortlists = vec![TopNeighbours::EMPTY; feature_vectors.len()];
        for order in orders {
            for row in &mut rows {
                row.key = row.signs.sample_bits(order);
            }
            rows.sort_unstable_by_key(|row| (row.key, row.index));
            vectorised!(compare_within_window(&mut rows, window, &mut shortlists, is_eligible));
        }
        shortlists
    };
    let rows_copy = rows.clone();
    let (mut first, second) =
        rayon::join(|| compare_in_orders(rows, 0..orders / 2), || compare_in_orders(rows_copy, orders / 2..orders));
    first.par_iter_mut().zip(second).for_each(|(first, second)| {
        for (score, other) in second.iter() {
            first.insert_candidate(score, other);
        }
    });
    first
}

#[inline(always)]
fn compare_within_window(
    mut rows: &mut [SignRow],
    window: usize,
    shortlists: &mut [TopNeighbours<SHORTLIST_SIZE>],
    is_eligible: &impl Fn(usize, usize) -> bool,
) {
    while let Some((a, later)) = rows.split_first_mut() {
        for b in later.iter_mut().take(window) {
            let score = -(a.signs.compute_distance(&b.signs) as f32);
            if (score > a.min_score || score > b.min_score) && is_eligible(a.index as usize, b.index as usize) {
                for (other, row) in [b.index, a.index].into_iter().zip([&mut *a, b]) {
                    if score > row.min_score {
                        let shortlist = &mut shortlists[row.index as usize];
                        shortlist.insert_candidate(score, other as usize);
                        row.min_score = shortlist.get_min_score();
                    }
                }
            }
        }
        rows = later;
    }
}
