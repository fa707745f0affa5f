//! Detects that a store, or a file that a process holds open in it, was moved, deleted or replaced.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::storage::store::{LockKind, Store};

/// The files that a set of paths named at one time.
pub(crate) struct StoreIdentity {
    /// The path by which the store was opened, which may contain symbolic links.
    root: PathBuf,
    canonical_root: PathBuf,
    /// Each path with its device and inode numbers.
    files: Vec<(PathBuf, Option<(u64, u64)>)>,
}

impl StoreIdentity {
    /// Records the directory of `store`, which was opened as `root`.
    pub(crate) fn capture(root: &Path, store: &Store) -> Self {
        let files = vec![(root.to_owned(), get_file_id(root))];
        Self { root: root.to_owned(), canonical_root: store.root().to_owned(), files }
    }

    /// Also records the file at `path`.
    pub(crate) fn add_file(&mut self, path: PathBuf) {
        let file_id = get_file_id(&path);
        self.files.push((path, file_id));
    }

    /// Also records the file of `lock`. A lock on a file that its path no longer names excludes nobody.
    pub(crate) fn add_lock(&mut self, store: &Store, lock: LockKind) {
        self.add_file(store.get_data_path(&format!("{lock}.flock")));
    }

    /// Returns whether every path still names the recorded file.
    pub(crate) fn is_current(&self) -> bool {
        self.root.canonicalize().is_ok_and(|root| root == self.canonical_root)
            && self.files.iter().all(|(path, file_id)| file_id.is_some() && get_file_id(path) == *file_id)
    }
}

fn get_file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
