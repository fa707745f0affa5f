//! Handles on one repository for several threads. Each is opened when it is first needed.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::{Oid, PendingObjects, Repo};

pub(crate) struct RepoPool {
    root: PathBuf,
    idle_repos: Mutex<Vec<Repo>>,
}

impl RepoPool {
    pub(crate) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), idle_repos: Mutex::default() }
    }

    pub(crate) fn with_repo<T>(&self, operation: impl FnOnce(&Repo) -> Result<T>) -> Result<T> {
        let lock_idle_repos = || self.idle_repos.lock().unwrap_or_else(PoisonError::into_inner);
        let repo = lock_idle_repos().pop();
        let repo = repo.map_or_else(|| Repo::open(&self.root), Ok)?;
        let result = operation(&repo);
        lock_idle_repos().push(repo);
        result
    }

    /// Reads a blob that is either among `pending_objects` or in the repository.
    pub(crate) fn read_blob(&self, pending_objects: &PendingObjects, blob: Oid) -> Result<Vec<u8>> {
        pending_objects.read(blob)?.map_or_else(|| self.with_repo(|repo| repo.read_blob(blob)), Ok)
    }
}
