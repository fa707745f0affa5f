//! Fetches the vectors that placement and arcs compare memories by, embedding what is missing.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;

use crate::curation::phases::PhaseInputs;
use crate::domain::snapshot::Snapshot;
use crate::domain::vector::{VectorKey, VectorMap};
use crate::inference::embedding::Embeddings;
use crate::storage::index::Index;
use crate::storage::store::Store;

pub(super) fn load_evidence_vectors(
    store: &Store,
    snapshot: &Snapshot,
    stop_flag: &AtomicBool,
    inputs: &mut PhaseInputs,
) -> Result<()> {
    let is_complete = |vectors: &VectorMap| {
        snapshot.list_current_evidence().all(|memory| vectors.contains_key(&memory.hash.get_prefix()))
    };
    if !Embeddings::for_store(store).is_enabled() || inputs.vectors.as_ref().is_some_and(is_complete) {
        return Ok(());
    }
    let is_first_fetch = inputs.vectors.is_none();
    inputs.vectors = None;
    let embeddings = Embeddings::for_store(store);
    let index = store.open_index()?;
    inputs.vectors = embeddings.retry_after_rebuild(|| fetch_vectors(&embeddings, &index, snapshot, stop_flag))?;
    ensure!(!stop_flag.load(Ordering::Relaxed), "stopped while embedding");
    if is_first_fetch && inputs.vectors.is_some() {
        embeddings.retry_after_rebuild(|| embeddings.log_rejected(&index, |_| true))?;
    }
    Ok(())
}

fn fetch_vectors(
    embeddings: &Embeddings,
    index: &Index,
    snapshot: &Snapshot,
    stop_flag: &AtomicBool,
) -> Result<Option<VectorMap>> {
    // Erases the vectors of edited or deleted texts, so that the cache stays the size of the store. A vector whose key
    // cannot be looked up is kept. This precedes `embed_missing`, because it deletes a damaged cache.
    let snapshot_keys: FxHashSet<VectorKey> = snapshot.iter().map(|memory| memory.hash.get_prefix()).collect();
    embeddings.erase_vectors(|key| {
        !snapshot_keys.contains(&key) && index.list_by_hash_prefix(key).is_ok_and(|memories| memories.is_empty())
    })?;
    let claims = snapshot.list_current_evidence().map(|memory| (memory.hash.get_prefix(), memory.claim.as_str()));
    if !embeddings.embed_missing(claims.clone(), stop_flag)? {
        return Ok(None);
    }
    let evidence_keys: FxHashSet<VectorKey> = claims.map(|(key, _)| key).collect();
    embeddings.load_vectors(|key| evidence_keys.contains(&key)).map(Some)
}
