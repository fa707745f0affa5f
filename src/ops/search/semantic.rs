//! Finds memories by embedding similarity, with a threshold that rejects the neighbours of meaningless queries.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;

use crate::domain::vector::{Vector, VectorKey, VectorMap};
use crate::inference::embedding::Embeddings;
use crate::storage::index::Index;
use crate::storage::store::Store;

/// A search embeds what is missing among this many of the latest files. The rest is left to the daemon or a cycle.
const ON_DEMAND_EMBEDDING_LIMIT: usize = 1000;
const COVERAGE_SAMPLES: usize = 64;
/// The least cosine at which a memory that shares no word with the query is a hit.
const MIN_COSINE: f32 = 0.28;
/// Random text has near neighbours too, but is nearer to the noise baseline. A hit's cosine must exceed the query's
/// cosine with that baseline by this margin.
const NOISE_MARGIN: f32 = 0.15;

pub(super) struct SemanticQuery {
    embeddings: Arc<Embeddings>,
    query: Vector,
    pub min_cosine: f32,
}

impl SemanticQuery {
    /// `None` if embeddings are off or unavailable, or the model cannot read the query.
    pub(super) fn new(store: &Store, index: &Index, query: &str) -> Result<Option<Self>> {
        let embeddings = Embeddings::for_store(store);
        if !embeddings.can_embed(query) {
            return Ok(None);
        }
        let Some(query) = embeddings.embed_queries(&[query])?.pop().flatten() else { return Ok(None) };
        let noise_threshold =
            embeddings.get_noise_baseline()?.map(|centroid| centroid.compute_cosine(&query) + NOISE_MARGIN);
        let min_cosine = noise_threshold.unwrap_or(0.0).max(MIN_COSINE);
        let semantic_query = Self { embeddings, query, min_cosine };
        semantic_query.load_or_embed_vectors(index, &index.list_latest_hash_prefixes(ON_DEMAND_EMBEDDING_LIMIT)?)?;
        Ok(Some(semantic_query))
    }

    /// The keys of the nearest memories that are near enough to be hits.
    pub(super) fn find_nearest(&self, count: usize) -> Result<Vec<VectorKey>> {
        let nearest = self.embeddings.find_nearest(&self.query, count)?.into_iter();
        Ok(nearest.filter(|(_, cosine)| *cosine >= self.min_cosine).map(|(key, _)| key).collect())
    }

    pub(super) fn compute_cosines(&self, index: &Index, keys: &[VectorKey]) -> Result<Vec<Option<f32>>> {
        let vectors = self.load_or_embed_vectors(index, keys)?;
        Ok(keys.iter().map(|key| Some(vectors.get(key)?.compute_cosine(&self.query))).collect())
    }

    /// Returns the vectors for `keys`, and first embeds the memories that have none.
    fn load_or_embed_vectors(&self, index: &Index, keys: &[VectorKey]) -> Result<VectorMap> {
        let mut vectors = self.embeddings.get_vectors(keys)?;
        let mut missing_keys = Vec::new();
        let mut claims = Vec::new();
        for &key in keys.iter().filter(|key| !vectors.contains_key(key)) {
            if let Some(memory) = index.list_by_hash_prefix(key)?.pop() {
                missing_keys.push(key);
                claims.push(memory.claim);
            }
        }
        if !missing_keys.is_empty() {
            self.embeddings.embed_missing(
                missing_keys.iter().copied().zip(claims.iter().map(String::as_str)),
                &AtomicBool::new(false),
            )?;
            vectors.extend(self.embeddings.get_vectors(&missing_keys)?);
        }
        Ok(vectors)
    }
}

/// The share of memories that have a vector, from an even sample of them.
pub fn estimate_vector_coverage(store: &Store, index: &Index) -> Result<f64> {
    let embeddings = Embeddings::for_store(store);
    let keys = index.sample_hash_prefixes(COVERAGE_SAMPLES)?;
    let embedded_count = embeddings.get_vectors(&keys)?.len();
    Ok(if keys.is_empty() { f64::from(embeddings.is_enabled()) } else { embedded_count as f64 / keys.len() as f64 })
}
