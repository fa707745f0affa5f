//! Per-note change detection for followed directories. No note is opened.

use std::hash::BuildHasher;
use std::path::PathBuf;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ingest::markdown::list_notes;

/// Maps the hash of each note's path to the hash of its size and modification time.
pub(super) type Stamps = FxHashMap<u64, u64>;

pub(super) fn read_stamps(directories: &[PathBuf]) -> Stamps {
    let notes = directories.iter().flat_map(|directory| list_notes(directory));
    notes
        .map(|(path, metadata)| {
            (FxBuildHasher.hash_one(path), FxBuildHasher.hash_one((metadata.len(), metadata.modified().ok())))
        })
        .collect()
}
