//! The feature vectors of a set of memories: lexical, and semantic if there are embeddings.

use std::borrow::Cow;
use std::sync::LazyLock;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::profile::{Feature, FeatureVector};
use crate::domain::format::{Memory, entity};
use crate::domain::vector::VectorMap;
use crate::util::tokenize::{self, Term};

/// The weight of lexical similarity when there are embeddings too.
const LEXICAL_WEIGHT: f32 = 0.3;
/// A tag weighs more than a word, because the author chose it as the topic.
const TAG_WEIGHT: f32 = 1.5;
/// An entity, or a word of its name, weighs less, because it says little about the topic.
const NAME_WEIGHT: f32 = 0.4;
/// Tags and entities read per memory.
const MAX_LABELS: usize = 16;
/// The prefix of a claim that covers the words from which its terms are extracted.
const MAX_CLAIM_BYTES: usize = 1000;
/// Lower document frequencies are raised to this, so that a theme's terms weigh as much as unique ones.
const MIN_DOCUMENT_FREQUENCY: u32 = 8;
/// Added to the memory count in the IDF. Otherwise the terms of a small store's only theme would seem common.
const IDF_SMOOTHING_COUNT: f32 = 100.0;

/// The role of a term in its memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum TermRole {
    Tag,
    Name,
    Word,
}

pub(crate) struct FeatureSpace<'a> {
    /// In the order of their hashes, which no move or archiving changes.
    pub memories: Vec<&'a Memory>,
    pub feature_vectors: Vec<FeatureVector<'a>>,
    document_frequencies: FxHashMap<Term, u32>,
    /// Each entity's own term, then the words of its name.
    terms_by_entity: FxHashMap<&'a str, Vec<Term>>,
    terms_by_tag: FxHashMap<&'a str, Term>,
    /// The cosine of unrelated texts under this model, if there are vectors.
    baseline_cosine: Option<f32>,
}

impl<'a> FeatureSpace<'a> {
    /// Of memories with the same text, a live one is kept.
    pub(crate) fn new(memories: impl Iterator<Item = &'a Memory>, vectors: Option<&'a VectorMap>) -> Self {
        let mut terms_by_entity = FxHashMap::default();
        let mut terms_by_tag = FxHashMap::default();
        let mut keyed = Vec::new();
        for memory in memories {
            for name in list_entity_spellings(memory) {
                terms_by_entity.entry(name).or_insert_with(|| {
                    let entity_term = tokenize::hash_term(&format!("@{}@", entity::normalize_entity(name)));
                    std::iter::once(entity_term).chain(tokenize::extract_terms(entity::split_entity(name).1)).collect()
                });
            }
            for tag in memory.tags.iter().take(MAX_LABELS) {
                terms_by_tag.entry(tag.as_str()).or_insert_with(|| to_tag_term(tag));
            }
            keyed.push((memory.hash.get_prefix(), memory));
        }
        keyed
            .par_sort_by(|(a_key, a), (b_key, b)| a_key.cmp(b_key).then_with(|| a.is_archived().cmp(&b.is_archived())));
        keyed.dedup_by_key(|(key, _)| *key);
        let memories = keyed.iter().map(|(_, memory)| *memory).collect();
        let mut space = Self {
            memories,
            feature_vectors: Vec::new(),
            document_frequencies: FxHashMap::default(),
            terms_by_entity,
            terms_by_tag,
            baseline_cosine: None,
        };

        let unweighted = keyed.par_iter().map(|(key, memory)| {
            let to_feature = |(term, role)| match role {
                TermRole::Tag => Feature { term, weight: TAG_WEIGHT },
                TermRole::Name => Feature { term, weight: NAME_WEIGHT },
                TermRole::Word => Feature { term, weight: 1.0 },
            };
            let embedding = vectors.and_then(|vectors| vectors.get(key)).map(|vector| (Cow::Borrowed(vector), 1.0));
            FeatureVector {
                features: space.list_term_roles(memory).into_iter().map(to_feature).collect(),
                embedding,
                member_count: 1,
            }
        });
        let mut feature_vectors: Vec<FeatureVector> = unweighted.collect();
        for feature in feature_vectors.iter().flat_map(|feature_vector| &feature_vector.features) {
            *space.document_frequencies.entry(feature.term).or_default() += 1;
        }
        space.baseline_cosine = vectors.map(|_| estimate_baseline_cosine(&feature_vectors));
        feature_vectors.par_iter_mut().for_each(|feature_vector| space.apply_idf_weights(&mut feature_vector.features));
        space.feature_vectors = feature_vectors;
        space
    }

    /// Returns the distinct terms of `memory` with their roles, sorted.
    pub(crate) fn list_term_roles(&self, memory: &Memory) -> Vec<(Term, TermRole)> {
        let mut roles = Vec::with_capacity(memory.terms.len() + memory.entities.len() + memory.tags.len());
        roles.extend(list_subject_terms(memory).map(|term| (term, TermRole::Word)));
        for (entity_term, name) in
            list_entity_spellings(memory).filter_map(|name| self.terms_by_entity.get(name)?.split_first())
        {
            for (term, role) in &mut roles {
                if name.contains(term) {
                    *role = TermRole::Name;
                }
            }
            roles.push((*entity_term, TermRole::Name));
        }
        roles.extend(memory.tags.iter().filter_map(|tag| Some((*self.terms_by_tag.get(tag.as_str())?, TermRole::Tag))));
        roles.sort_unstable();
        roles.dedup_by_key(|(term, _)| *term);
        roles
    }

    fn apply_idf_weights(&self, features: &mut Box<[Feature]>) {
        let smoothed_count = self.memories.len() as f32 + IDF_SMOOTHING_COUNT;
        let mut squared_norm = 0.0;
        let mut shared = std::mem::take(features).into_vec();
        let mut shared_count = 0;
        for index in 0..shared.len() {
            let mut feature = shared[index];
            let frequency = self.get_document_frequency(feature.term);
            feature.weight *= (1.0 + smoothed_count / frequency.max(MIN_DOCUMENT_FREQUENCY) as f32).ln();
            squared_norm += feature.weight * feature.weight;
            // A term of only one memory adds to the norm, but can never match.
            if frequency > 1 {
                shared[shared_count] = feature;
                shared_count += 1;
            }
        }
        shared.truncate(shared_count);
        for feature in &mut shared {
            feature.weight /= squared_norm.sqrt();
        }
        *features = shared.into();
    }

    /// Returns how many memories contain `term`.
    pub(crate) fn get_document_frequency(&self, term: Term) -> u32 {
        self.document_frequencies.get(&term).copied().unwrap_or_default()
    }

    /// Returns the offset for similarity thresholds: the more memories there are, the closer the nearest unrelated one.
    pub(crate) fn compute_threshold_offset(&self) -> f32 {
        const OFFSET_PER_TENFOLD: f32 = 0.06;
        const BASE_MEMORY_COUNT: f32 = 1500.0;
        OFFSET_PER_TENFOLD * (self.memories.len() as f32 / BASE_MEMORY_COUNT).log10().max(0.0)
    }

    pub(crate) fn has_vectors(&self) -> bool {
        self.baseline_cosine.is_some()
    }

    /// Returns the mean similarity over all pairs of members: about 0 for unrelated texts, and 1 for equal texts.
    pub(crate) fn compute_similarity(&self, a: &FeatureVector<'a>, b: &FeatureVector<'a>) -> f32 {
        let pair_count = a.member_count as f32 * b.member_count as f32;
        let lexical = a.compute_lexical_product(b) / pair_count;
        match (self.baseline_cosine, a.compute_semantic_product(b)) {
            (Some(baseline), Some(semantic)) => {
                LEXICAL_WEIGHT * lexical
                    + (1.0 - LEXICAL_WEIGHT) * (semantic / pair_count - baseline) / (1.0 - baseline)
            }
            _ => lexical,
        }
    }
}

pub(crate) fn to_tag_term(tag: &str) -> Term {
    tokenize::hash_term(&format!("#{}#", tokenize::fold_case(tag.trim())))
}

/// Returns the claim's terms without numbers, ids and the words of `ignored.txt`, which do not indicate a subject.
pub(crate) fn list_subject_terms(memory: &Memory) -> impl Iterator<Item = Term> + '_ {
    static IGNORED_TERMS: LazyLock<FxHashSet<Term>> = LazyLock::new(|| {
        include_str!("ignored.txt")
            .lines()
            .filter(|line| !line.starts_with('#'))
            .flat_map(tokenize::extract_terms)
            .collect()
    });
    let head = &memory.claim[..memory.claim.floor_char_boundary(MAX_CLAIM_BYTES)];
    // One digit inside a word, as in `k8s` or `s3`, is part of a name.
    let is_number =
        |word: &&str| word.as_bytes()[0].is_ascii_digit() || word.bytes().filter(u8::is_ascii_digit).count() > 1;
    let mut number_terms = Vec::new();
    if head.bytes().any(|byte| byte.is_ascii_digit()) {
        number_terms.extend(
            tokenize::split_words(&tokenize::segment_unspaced_scripts(head))
                .filter(is_number)
                .map(|word| tokenize::hash_term(&tokenize::fold_case(word))),
        );
    }
    memory.terms.iter().copied().filter(move |term| !number_terms.contains(term) && !IGNORED_TERMS.contains(term))
}

/// Returns the current and the authored spellings of the entities, since the claim uses the authored ones.
fn list_entity_spellings(memory: &Memory) -> impl Iterator<Item = &str> {
    memory.entities.iter().take(MAX_LABELS).flat_map(|entity| {
        std::iter::once(entity.as_str()).chain(memory.list_spellings(entity).filter(move |spelling| spelling != entity))
    })
}

/// Estimates the cosine of unrelated texts, which is 0.7 for some models, from pairs with no term in common.
fn estimate_baseline_cosine(feature_vectors: &[FeatureVector<'_>]) -> f32 {
    const SAMPLE_SIZE: usize = 64;
    const MIN_PAIR_COUNT: usize = 10;
    /// The default model's baseline, which the thresholds already include.
    const DEFAULT_MODEL_BASELINE: f32 = 0.05;
    const MAX_BASELINE: f32 = 0.85;
    let sample = &feature_vectors[..feature_vectors.len().min(SAMPLE_SIZE)];
    let pairs = sample.iter().enumerate().flat_map(|(index, a)| sample[..index].iter().map(move |b| (a, b)));
    let unrelated_pairs = pairs.filter(|(a, b)| a.compute_lexical_product(b) == 0.0);
    let mut cosines: Vec<f32> = unrelated_pairs.filter_map(|(a, b)| a.compute_semantic_product(b)).collect();
    cosines.sort_by(f32::total_cmp);
    if cosines.len() < MIN_PAIR_COUNT {
        0.0
    } else {
        (cosines[cosines.len() / 4] - DEFAULT_MODEL_BASELINE).clamp(0.0, MAX_BASELINE)
    }
}
