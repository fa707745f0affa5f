//! Groups items by key, so that only those in one group need to be compared.

use std::hash::{BuildHasher, Hash};

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

const MIN_ITEMS_PER_THREAD: usize = 256;

/// Returns the groups of two or more `items` with the same key hash, each in input order. Uses 16 bytes per item.
pub(crate) fn group_by_key<'a, T: Sync, K: Hash>(
    items: impl Iterator<Item = &'a T>,
    get_key: impl Fn(&'a T) -> K + Sync,
) -> Vec<Vec<&'a T>> {
    let mut keyed: Vec<(u64, &T)> = items.map(|item| (0, item)).collect();
    keyed
        .par_iter_mut()
        .with_min_len(MIN_ITEMS_PER_THREAD)
        .for_each(|(hash, item)| *hash = FxBuildHasher.hash_one(get_key(item)));
    keyed.par_sort_by_key(|(hash, _)| *hash);
    let groups = keyed.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
    groups.map(|group| group.iter().map(|(_, item)| *item).collect()).collect()
}
