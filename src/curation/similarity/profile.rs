//! The feature vector of a memory or a cluster, which can be compared and summed.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::domain::vector::Vector;
use crate::util::tokenize::Term;

/// The number of features kept for a cluster, which bounds the cost of a comparison.
const MAX_GROUP_FEATURES: usize = 48;

/// A word, tag or entity, with its weight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feature {
    pub term: Term,
    pub weight: f32,
}

/// The sum of its members' lexical and semantic unit vectors. The dot product of two sums is the total similarity over
/// all pairs of members, at the cost of one comparison.
#[derive(Clone, Debug, Default)]
pub(crate) struct FeatureVector<'a> {
    /// Sorted by term.
    pub features: Box<[Feature]>,
    /// A direction and a length.
    pub embedding: Option<(Cow<'a, Vector>, f32)>,
    pub member_count: u32,
}

impl FeatureVector<'_> {
    /// Returns the sum of the lexical cosines over all pairs of members.
    pub(super) fn compute_lexical_product(&self, other: &Self) -> f32 {
        let mut i = 0;
        let mut j = 0;
        let mut total = 0.0;
        while let (Some(a), Some(b)) = (self.features.get(i), other.features.get(j)) {
            total += if a.term == b.term { a.weight * b.weight } else { 0.0 };
            i += usize::from(a.term <= b.term);
            j += usize::from(b.term <= a.term);
        }
        total
    }

    /// Returns the sum of the embedding cosines over all pairs of members.
    pub(super) fn compute_semantic_product(&self, other: &Self) -> Option<f32> {
        let (a, a_length) = self.embedding.as_ref()?;
        let (b, b_length) = other.embedding.as_ref()?;
        Some(a.compute_cosine(b) * (a_length * b_length))
    }

    #[must_use]
    pub(crate) fn merge_with(&self, other: &Self) -> Self {
        let mut features = [&self.features[..], &other.features[..]].concat();
        features.sort_by_key(|feature| feature.term);
        features.dedup_by(|later, first| {
            let is_same = later.term == first.term;
            first.weight += if is_same { later.weight } else { 0.0 };
            is_same
        });
        if features.len() > MAX_GROUP_FEATURES {
            features.select_nth_unstable_by(MAX_GROUP_FEATURES, compare_by_weight_descending);
            features.truncate(MAX_GROUP_FEATURES);
            features.sort_unstable_by_key(|feature| feature.term);
        }
        let embedding = match (&self.embedding, &other.embedding) {
            (Some((a, a_length)), Some((b, b_length))) => {
                Vector::compute_weighted_sum([(a, *a_length), (b, *b_length)])
                    .map(|(sum, length)| (Cow::Owned(sum), length))
            }
            (one, another) => one.as_ref().or(another.as_ref()).cloned(),
        };
        Self { features: features.into(), embedding, member_count: self.member_count + other.member_count }
    }
}

pub(super) fn compare_by_weight_descending(a: &Feature, b: &Feature) -> Ordering {
    b.weight.total_cmp(&a.weight).then(a.term.cmp(&b.term))
}
