//! The changes of one commit, in order. A long list is compressed as it grows.

use rayon::prelude::*;

use super::{Change, Operation};
use crate::util::compressed::Compressed;

const DEFAULT_CHUNK_LENGTH: usize = 8192;

#[derive(Debug)]
pub struct ChangeList {
    chunk_length: usize,
    chunks: Vec<Compressed<Vec<Change>>>,
    uncompressed_tail: Vec<Change>,
    /// Whether any change does more than write files. A move, for example, repairs links that other changes may add.
    has_dependent_changes: bool,
}

impl Default for ChangeList {
    fn default() -> Self {
        Self::with_chunk_length(DEFAULT_CHUNK_LENGTH)
    }
}

impl ChangeList {
    /// Returns an empty list that compresses its changes `chunk_length` at a time.
    pub fn with_chunk_length(chunk_length: usize) -> Self {
        Self { chunk_length, chunks: Vec::new(), uncompressed_tail: Vec::new(), has_dependent_changes: false }
    }

    pub fn push(&mut self, change: Change) {
        if self.uncompressed_tail.len() == self.chunk_length {
            self.chunks.push(Compressed::new(&std::mem::take(&mut self.uncompressed_tail)));
        }
        self.has_dependent_changes |= !change.ops.iter().all(|operation| {
            matches!(operation, Operation::Create { .. } | Operation::Edit { .. } | Operation::Put { .. })
        });
        self.uncompressed_tail.push(change);
    }

    /// Appends `build_changes` of each of `items`, in order, with at most one chunk of `items` uncompressed at a time.
    pub fn extend_in_parallel<T: Sync, I>(&mut self, items: &[T], build_changes: impl Fn(&T) -> I + Sync)
    where
        I: IntoIterator<Item = Change>,
    {
        for items in items.chunks(self.chunk_length) {
            self.extend(items.par_iter().flat_map_iter(&build_changes).collect::<Vec<_>>());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.uncompressed_tail.is_empty()
    }

    /// Whether the list is long, and its changes can be applied one after another.
    pub fn is_splittable(&self) -> bool {
        !self.chunks.is_empty() && !self.has_dependent_changes
    }

    /// Splits the list into chunks of `min_length` changes, or of `chunk_length` if that is greater.
    pub fn into_chunks(self, min_length: usize) -> impl Iterator<Item = Vec<Change>> {
        let length = min_length.max(self.chunk_length);
        let mut changes = self.into_iter();
        let take_chunk = move || Some(Vec::from_iter(changes.by_ref().take(length)));
        std::iter::from_fn(take_chunk).take_while(|chunk| !chunk.is_empty())
    }
}

impl Extend<Change> for ChangeList {
    fn extend<I: IntoIterator<Item = Change>>(&mut self, changes: I) {
        for change in changes {
            self.push(change);
        }
    }
}

impl FromIterator<Change> for ChangeList {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        let mut list = Self::default();
        list.extend(changes);
        list
    }
}

impl From<Vec<Change>> for ChangeList {
    fn from(changes: Vec<Change>) -> Self {
        changes.into_iter().collect()
    }
}

impl IntoIterator for ChangeList {
    type Item = Change;
    type IntoIter = Box<dyn Iterator<Item = Change>>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.chunks.into_iter().flat_map(|chunk| chunk.decompress()).chain(self.uncompressed_tail))
    }
}
