//! One memory's related memories, answered from the cached vectors or the full-text index.

use anyhow::Result;

use crate::curation::similarity::FeatureSpace;
use crate::domain::format::Memory;
use crate::inference::embedding::Embeddings;
use crate::storage::index::Index;
use crate::util::tokenize;

/// The least cosine, and the least similarity in words, at which two memories are worth showing together.
const MIN_COSINE: f32 = 0.45;
const MIN_LEXICAL_SIMILARITY: f32 = 0.15;
/// Candidates for each requested result, since tasks, pages and superseded memories are filtered out.
const CANDIDATES_PER_RESULT: usize = 4;
const MAX_QUERY_WORDS: usize = 24;
/// A word in more memories than this says little, and would make a lookup cost as much as the store is large.
const MAX_DOCUMENT_FREQUENCY: usize = 2000;

pub(crate) struct RelatedMemory {
    pub memory: Memory,
    /// From 0 to 1.
    pub similarity: f32,
}

/// Returns up to `count` current memories, closest first. It loads no model: a memory that has no vector yet is
/// compared by its words.
pub(crate) fn find_related(
    index: &Index,
    embeddings: &Embeddings,
    memory: &Memory,
    count: usize,
) -> Result<Vec<RelatedMemory>> {
    let candidate_count = (count + 1) * CANDIDATES_PER_RESULT;
    let mut related = Vec::new();
    if let Some(vector) = embeddings.get_vector(memory.hash.get_prefix())? {
        let nearest = embeddings.find_nearest(&vector, candidate_count)?;
        for (key, cosine) in nearest.into_iter().filter(|(_, cosine)| *cosine >= MIN_COSINE) {
            related.extend(
                index
                    .list_by_hash_prefix(key)?
                    .into_iter()
                    .map(|memory| RelatedMemory { memory, similarity: cosine.min(1.0) }),
            );
        }
    } else {
        related = find_lexically_related(index, memory, candidate_count)?;
    }
    related.retain(|other| other.memory.hash != memory.hash && other.memory.is_evidence() && other.memory.is_current());
    related.truncate(count);
    Ok(related)
}

fn find_lexically_related(index: &Index, memory: &Memory, candidate_count: usize) -> Result<Vec<RelatedMemory>> {
    let folded_claim = tokenize::fold_case(&memory.claim);
    let segmented_claim = tokenize::segment_unspaced_scripts(&folded_claim);

    let mut selective_terms = Vec::new();
    // A word is letters and digits only, so quotes make it a literal.
    for word in
        tokenize::split_words(&segmented_claim).filter(|word| !tokenize::is_stop_word(word)).take(MAX_QUERY_WORDS)
    {
        let quoted = format!("\"{word}\"");
        if index.count_matches(&quoted, MAX_DOCUMENT_FREQUENCY)? < MAX_DOCUMENT_FREQUENCY {
            selective_terms.push(quoted);
        }
    }
    if selective_terms.is_empty() {
        return Ok(Vec::new());
    }
    let others = index.list_best_matches(&selective_terms.join(" OR "), candidate_count)?;
    let space = FeatureSpace::new(others.iter().chain([memory]), None);
    let iter_features = || space.memories.iter().zip(&space.feature_vectors);
    let Some((_, own_features)) = iter_features().find(|(other, _)| other.hash == memory.hash) else {
        return Ok(Vec::new());
    };
    let scored = iter_features().map(|(&other, features)| RelatedMemory {
        memory: other.clone(),
        similarity: space.compute_similarity(own_features, features).min(1.0),
    });
    let mut related: Vec<RelatedMemory> = scored.filter(|other| other.similarity >= MIN_LEXICAL_SIMILARITY).collect();
    related.sort_by(|a, b| b.similarity.total_cmp(&a.similarity));
    Ok(related)
}
