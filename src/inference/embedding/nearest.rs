//! The vectors nearest to a query: a scan of sign bits in memory, then exact cosines for the best few.

use anyhow::Result;

use crate::domain::vector::{SignBits, Vector, VectorKey};
use crate::storage::vector_cache::VectorCache;

/// Sign bits give an approximate ranking, so more candidates are rescored than are requested.
const SHORTLIST_BASE: usize = 300;
const SHORTLIST_PER_HIT: usize = 4;

/// Holds 56 bytes a vector, and reads only what is new on each call.
pub(super) struct NearestNeighbourIndex {
    pub cache: VectorCache,
    signs: Vec<(SignBits, VectorKey)>,
    last_id: i64,
}

impl NearestNeighbourIndex {
    pub(super) fn new(cache: VectorCache) -> Self {
        Self { cache, signs: Vec::new(), last_id: 0 }
    }

    pub(super) fn find_nearest(&mut self, query: &Vector, count: usize) -> Result<Vec<(VectorKey, f32)>> {
        self.last_id = self.cache.scan_vectors(self.last_id, |key, components| {
            if !components.is_empty() {
                self.signs.push((SignBits::from_components(components), key));
            }
        })?;
        let mut shortlist = query.estimate_distances(&self.signs);
        let shortlist_length = count.saturating_mul(SHORTLIST_PER_HIT).saturating_add(SHORTLIST_BASE);
        if shortlist_length < shortlist.len() {
            shortlist.select_nth_unstable(shortlist_length);
            shortlist.truncate(shortlist_length);
        }
        let mut hits = Vec::with_capacity(shortlist.len());
        self.cache.with_read_transaction(|| {
            for (_, key) in shortlist {
                // An erased vector keeps its sign bits until the process ends, and drops out here.
                if let Some(vector) = self.cache.get(key)? {
                    hits.push((key, vector.compute_cosine(query)));
                }
            }
            Ok(())
        })?;
        hits.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        hits.dedup();
        hits.truncate(count);
        Ok(hits)
    }
}
