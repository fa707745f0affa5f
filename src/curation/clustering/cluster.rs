//! Average-linkage clustering along the edges of the neighbour graph.
//!
//! A fixed threshold cannot separate both loose clusters and adjacent tight ones, so two clusters merge only if their
//! similarity is close to their internal cohesion.

use std::borrow::Cow;
use std::collections::BinaryHeap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::curation::similarity::{FeatureSpace, FeatureVector, find_neighbours};

/// An edge is rescored when it is popped, and is requeued only if its score fell by more than this.
const SCORE_TOLERANCE: f32 = 0.02;
/// Extra passes that find neighbours among clusters, which the members' own edges may not connect.
const MAX_GROUP_PASSES: usize = 4;
/// The passes stop once at most one cluster in this many has merged.
const CONVERGENCE_DIVISOR: usize = 20;
/// The weight of [`ClusterThresholds::prior_cohesion`], as a number of members.
const PRIOR_MEMBER_COUNT: f32 = 2.0;

pub(super) struct ClusterThresholds {
    /// The minimum mean similarity between two clusters that merge.
    pub min_similarity: f32,
    /// The minimum ratio of that similarity to the geometric mean of their cohesions.
    pub min_cohesion_ratio: f32,
    /// The cohesion assumed for a cluster that is too small to measure.
    pub prior_cohesion: f32,
}

pub(super) struct Cluster<'a> {
    /// Indexes into [`FeatureSpace::memories`].
    pub members: Vec<usize>,
    pub feature_vector: FeatureVector<'a>,
    /// The total similarity over its pairs of members.
    internal_similarity: f32,
}

struct ClusterForest<'s, 'a> {
    space: &'s FeatureSpace<'a>,
    thresholds: &'s ClusterThresholds,
    parents: Vec<u32>,
    /// By root index. A singleton has no entry.
    groups: FxHashMap<usize, Cluster<'a>>,
}

/// Returns the clusters of two or more members, in a deterministic order.
pub(super) fn build_clusters<'a>(space: &FeatureSpace<'a>, thresholds: &ClusterThresholds) -> Vec<Cluster<'a>> {
    let memory_count = space.feature_vectors.len();
    let mut forest =
        ClusterForest { space, thresholds, parents: (0..memory_count as u32).collect(), groups: FxHashMap::default() };
    let mut roots: Vec<usize> = (0..memory_count).collect();
    for _ in 0..=MAX_GROUP_PASSES {
        let merge_count = forest.merge_neighbours(&roots);
        roots = forest.groups.keys().copied().collect();
        roots.sort_unstable();
        if merge_count * CONVERGENCE_DIVISOR <= roots.len() {
            break;
        }
    }
    let mut clusters: Vec<(usize, Cluster<'a>)> = forest.groups.into_iter().collect();
    clusters.sort_unstable_by_key(|(root, _)| *root);
    clusters.into_iter().map(|(_, cluster)| cluster).collect()
}

impl<'a> ClusterForest<'_, 'a> {
    fn merge_neighbours(&mut self, roots: &[usize]) -> usize {
        let feature_vectors: Vec<&FeatureVector> = roots.iter().map(|&root| self.get_feature_vector(root)).collect();
        // The bits of a positive float sort as the float does.
        let mut edges = Vec::new();
        for (&a, neighbours) in
            roots.iter().zip(find_neighbours(self.space, &feature_vectors, self.thresholds.min_similarity, |_, _| true))
        {
            edges.extend(
                neighbours.iter().map(|(score, b)| (score.to_bits(), a.min(roots[b]) as u32, a.max(roots[b]) as u32)),
            );
        }
        edges.par_sort_unstable();
        edges.dedup();

        let mut requeued = BinaryHeap::new();
        let mut merge_count = 0;
        while let Some((queued_score, a, b)) = if requeued.peek() > edges.last() { requeued.pop() } else { edges.pop() }
        {
            let a = self.find_root(a);
            let b = self.find_root(b);
            if a == b {
                continue;
            }
            let score = self.space.compute_similarity(self.get_feature_vector(a), self.get_feature_vector(b));
            if score < self.thresholds.min_similarity
                || score
                    < self.thresholds.min_cohesion_ratio * (self.compute_cohesion(a) * self.compute_cohesion(b)).sqrt()
            {
                continue;
            }
            if score < f32::from_bits(queued_score) - SCORE_TOLERANCE {
                requeued.push((score.to_bits(), a as u32, b as u32));
            } else {
                self.merge_clusters(a, b, score);
                merge_count += 1;
            }
        }
        merge_count
    }

    fn find_root(&mut self, node: u32) -> usize {
        let mut node = node as usize;
        while self.parents[node] as usize != node {
            self.parents[node] = self.parents[self.parents[node] as usize];
            node = self.parents[node] as usize;
        }
        node
    }

    fn get_feature_vector(&self, root: usize) -> &FeatureVector<'a> {
        self.groups.get(&root).map_or(&self.space.feature_vectors[root], |group| &group.feature_vector)
    }

    fn compute_cohesion(&self, root: usize) -> f32 {
        let (size, internal_similarity) =
            self.groups.get(&root).map_or((1.0, 0.0), |group| (group.members.len() as f32, group.internal_similarity));
        (2.0 * internal_similarity / size + PRIOR_MEMBER_COUNT * self.thresholds.prior_cohesion)
            / (size - 1.0 + PRIOR_MEMBER_COUNT)
    }

    fn merge_clusters(&mut self, a: usize, b: usize, score: f32) {
        let (large, small) = if self.get_feature_vector(a).member_count >= self.get_feature_vector(b).member_count {
            (a, b)
        } else {
            (b, a)
        };
        let mut take_cluster = |root| match self.groups.remove(&root) {
            Some(group) => (group.members, Cow::Owned(group.feature_vector), group.internal_similarity),
            None => (vec![root], Cow::Borrowed(&self.space.feature_vectors[root]), 0.0),
        };
        let (mut members, large_vector, large_similarity) = take_cluster(large);
        let (small_members, small_vector, small_similarity) = take_cluster(small);
        let internal_similarity =
            large_similarity + small_similarity + score * members.len() as f32 * small_members.len() as f32;
        members.extend(small_members);
        self.groups.insert(
            large,
            Cluster { members, feature_vector: large_vector.merge_with(&small_vector), internal_similarity },
        );
        self.parents[small] = large as u32;
    }
}
