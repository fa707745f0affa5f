//! The net effect of all of a landing's commits on each path.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::PendingCommit;
use super::chunk::FileWrite;
use crate::storage::git::Oid;

/// One path's blob at HEAD, in the working tree, and after the landing. `None` is no file.
#[derive(Clone, Default)]
pub(super) struct PathChange {
    pub committed: Option<Oid>,
    pub on_disk: Option<Oid>,
    pub after: Option<Oid>,
    /// The working file whose permissions and line endings the new file inherits.
    pub template_path: Option<Arc<str>>,
}

pub(super) struct CombinedDiff {
    /// Sorted by path.
    pub paths: Vec<(Arc<str>, PathChange)>,
    /// Each removed path, in the order of removal, with its new path if the file was moved.
    pub moves: Vec<(String, Option<String>)>,
}

impl CombinedDiff {
    /// `concurrent_changes` is what other processes have committed since the changes were planned.
    pub(super) fn new(
        pending_commits: &[PendingCommit],
        audit_log_files: &[Vec<(Arc<str>, Oid)>],
        concurrent_changes: &FxHashMap<String, Option<Oid>>,
    ) -> Self {
        let mut changes = PathChanges::default();
        let mut moves = Vec::new();
        for file in pending_commits.iter().flat_map(PendingCommit::list_file_writes) {
            changes.apply_write(&file);
            if let Some(removed_path) = file.get_removed_path() {
                moves.push((removed_path.to_owned(), file.after.map(|_| file.path.to_string())));
            }
        }
        for (path, blob) in audit_log_files.iter().flatten() {
            changes.get_or_insert(path, PathChange::default()).after = Some(*blob);
        }
        for (path, blob) in concurrent_changes {
            if let Some(change) = changes.get_mut(path) {
                change.committed = *blob;
                change.on_disk = *blob;
            }
        }
        let mut paths = changes.entries;
        paths.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self { paths, moves }
    }

    pub(super) fn get(&self, path: &str) -> Option<&PathChange> {
        self.paths.binary_search_by(|(entry_path, _)| (**entry_path).cmp(path)).ok().map(|index| &self.paths[index].1)
    }
}

/// The change of each path, in the order of the paths' first writes.
#[derive(Default)]
struct PathChanges {
    entries: Vec<(Arc<str>, PathChange)>,
    index_by_path: FxHashMap<Arc<str>, usize>,
}

impl PathChanges {
    fn get_mut(&mut self, path: &str) -> Option<&mut PathChange> {
        let index = *self.index_by_path.get(path)?;
        Some(&mut self.entries[index].1)
    }

    fn get_or_insert(&mut self, path: &Arc<str>, initial_change: PathChange) -> &mut PathChange {
        let next_index = self.entries.len();
        let index = *self.index_by_path.entry(path.clone()).or_insert(next_index);
        if index == next_index {
            self.entries.push((path.clone(), initial_change));
        }
        &mut self.entries[index].1
    }

    fn apply_write(&mut self, file: &FileWrite) {
        let source_path = file.get_source_path();
        let on_disk = if file.in_place { file.after } else { file.before };
        let template_path = on_disk.map(|_| source_path.clone());
        let initial_change = PathChange { committed: file.before, on_disk, after: None, template_path };
        let source = self.get_or_insert(source_path, initial_change);
        if file.moved_from.is_none() {
            source.after = file.after;
            return;
        }
        source.after = None;
        let template_path = source.template_path.clone();
        let destination = self.get_or_insert(&file.path, PathChange::default());
        destination.template_path = template_path;
        destination.after = file.after;
    }
}
