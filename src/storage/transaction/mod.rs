//! Transactions, through which every write to a store goes: changes are staged, validated, and then landed.

mod apply;
mod chunk;
mod combined_diff;
mod commits;
mod expand;
mod journal;
mod landing;
mod load;
mod pending_commit;
mod recall_check;
mod review;
mod staging;
mod validate;
mod worktree;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use crate::domain::audit_log::{self, AuditEntry};
use crate::domain::change::Change;
use crate::domain::commit_source::{Actor, CommandId};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::snapshot::Snapshot;
use crate::storage::git::{Head, Oid, PendingObjects, Repo, RepoPool, TreeReader};
use crate::storage::index::Index;
use crate::storage::store::{LockGuard, LockKind, Store};
use crate::util::allocator;
use crate::util::error::RequestError;
use crate::util::time::Time;

pub(crate) use journal::recover_if_idle;
pub(crate) use pending_commit::PendingCommit;
pub(crate) use review::{RecordedCommit, RecordedFile, find_review_branch, is_unmodified_run, merge_review_branch};

/// From this many memories, the snapshot's freed heap is returned to the OS, so that it does not add to the landing's.
const LARGE_SNAPSHOT_MEMORY_COUNT: usize = 200_000;

impl Actor {
    /// Returns the name of the actor's staging directory, and the lock that guards it.
    fn get_staging_name_and_lock(self) -> (&'static str, LockKind) {
        match self {
            Self::Cycle => ("cycle", LockKind::Cycle),
            Self::User => ("command", LockKind::Write),
        }
    }
}

/// Commits that are staged but not published. Dropping it discards them, which is how a dry run works.
#[must_use]
pub(crate) struct Transaction<'a> {
    store: &'a Store,
    repo: Repo,
    actor: Actor,
    now: Time,
    base: Head,
    run_id: String,
    snapshot: Snapshot,
    /// Whether the snapshot holds every memory, or only those that the changes so far affect.
    is_fully_loaded: bool,
    repo_pool: RepoPool,
    blobs: PendingObjects,
    /// The blob that the pending commits leave at each path where the snapshot has no memory.
    written_blobs: FxHashMap<String, Option<Oid>>,
    pending_commits: Vec<PendingCommit>,
    /// Paths that this run's audit log and commit messages must not name.
    redacted_paths: Vec<String>,
    staging_directory: StagingDirectory,
    _lock: LockGuard,
}

/// The commits of a transaction that has landed.
pub(crate) struct LandingResult {
    pub run_id: String,
    pub commits: Vec<PendingCommit>,
}

impl LandingResult {
    pub(crate) fn list_entries(&self) -> impl Iterator<Item = AuditEntry> {
        self.commits.iter().flat_map(PendingCommit::list_entries)
    }

    pub(crate) fn get_tip_commit(&self) -> Option<String> {
        self.commits.iter().rev().find_map(|pending_commit| pending_commit.commit).map(|id| id.to_string())
    }

    /// Fails if a change was deferred. It is for commands that must make all of their changes.
    pub(crate) fn require_complete(self) -> Result<Self> {
        ensure_no_diagnostics(&self.commits.iter().flat_map(PendingCommit::list_deferred).collect::<Vec<_>>())?;
        Ok(self)
    }
}

/// A view of the files with a transaction's staged changes applied.
pub(crate) struct StagedFiles<'a> {
    transaction: &'a Transaction<'a>,
    base: TreeReader<'a>,
}

impl StagedFiles<'_> {
    pub(crate) fn find_id(&mut self, path: &str) -> Result<Option<Oid>> {
        if let Some(blob) = self.transaction.snapshot.get_blob_id(path) {
            return Ok(Some(blob.into()));
        }
        match self.transaction.written_blobs.get(path) {
            Some(blob) => Ok(*blob),
            None => self.base.find_id(path),
        }
    }

    pub(crate) fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        self.find_id(path)?.map(|blob| self.transaction.repo_pool.read_blob(&self.transaction.blobs, blob)).transpose()
    }
}

/// A private directory on the repository's file system, removed when dropped.
struct StagingDirectory(PathBuf);

impl StagingDirectory {
    fn new(store: &Store, name: &str) -> Result<Self> {
        let path = store.get_data_path(name);
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        store.get_sharing().create_directory(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self(path))
    }
}

impl Drop for StagingDirectory {
    fn drop(&mut self) {
        // If this fails, the next transaction removes the directory.
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl<'a> Transaction<'a> {
    /// Waits for any other cycle, and loads every memory. Commands can still write until it lands.
    pub(crate) fn for_cycle(store: &'a Store, now: Time) -> Result<Self> {
        let lock = match store.try_lock(LockKind::Cycle)? {
            Some(lock) => lock,
            None => {
                tracing::warn!("waiting for the cycle that is already running on this store");
                store.lock(LockKind::Cycle)?
            }
        };
        journal::recover_landing(store, &store.lock(LockKind::Write)?)?;
        let mut transaction = Self::new(store, Actor::Cycle, now, lock)?;
        transaction.load_all()?;
        Ok(transaction)
    }

    /// Holds the write lock until it is dropped, and loads only the memories that its changes affect.
    pub(crate) fn for_user(store: &'a Store, now: Time) -> Result<Self> {
        let lock = store.lock(LockKind::Write)?;
        journal::recover_landing(store, &lock)?;
        Self::new(store, Actor::User, now, lock)
    }

    fn new(store: &'a Store, actor: Actor, now: Time, lock: LockGuard) -> Result<Self> {
        let repo = store.open_repo()?;
        let base = repo.get_writable_head()?;
        let base_tree = repo.get_tree_id(base.commit)?.unwrap_or(Oid::ZERO_SHA1);
        let run_id = audit_log::build_run_id(now, &base_tree.to_string());
        let (staging_name, _) = actor.get_staging_name_and_lock();
        let staging_directory = StagingDirectory::new(store, staging_name)?;
        let blobs = PendingObjects::new(repo.get_hasher(), staging_directory.0.clone());
        let mut snapshot = Snapshot::default();
        snapshot.decisions = store.load_decisions()?;
        Ok(Self {
            store,
            repo,
            actor,
            now,
            base,
            run_id,
            snapshot,
            is_fully_loaded: false,
            repo_pool: RepoPool::new(store.root()),
            blobs,
            written_blobs: FxHashMap::default(),
            pending_commits: Vec::new(),
            redacted_paths: Vec::new(),
            staging_directory,
            _lock: lock,
        })
    }

    pub(crate) fn run_id(&self) -> &str {
        &self.run_id
    }

    pub(crate) fn repo(&self) -> &Repo {
        &self.repo
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub(crate) fn pending_commits(&self) -> &[PendingCommit] {
        &self.pending_commits
    }

    /// Keeps `paths` out of this run's audit log and commit messages.
    pub(crate) fn set_redacted_paths(&mut self, paths: Vec<String>) {
        self.redacted_paths = paths;
    }

    /// Opens a reader that caches trees, which is faster than [`Self::read_file`] for many files.
    pub(crate) fn open_staged_files(&self) -> Result<StagedFiles<'_>> {
        Ok(StagedFiles { transaction: self, base: self.repo.open_tree_reader(self.base.commit)? })
    }

    pub(crate) fn read_file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.open_staged_files()?.read(path)
    }

    /// `ids` has one element for each pending commit, which is `None` if that commit is empty.
    fn set_commit_ids(&mut self, ids: &[Option<Oid>]) {
        for (pending_commit, id) in self.pending_commits.iter_mut().zip(ids) {
            pending_commit.commit = *id;
        }
    }

    /// Frees the snapshot, which only staging needs.
    fn release_snapshot(&mut self) {
        let is_large = self.snapshot.iter().len() >= LARGE_SNAPSHOT_MEMORY_COUNT;
        self.snapshot = Snapshot::default();
        self.written_blobs = FxHashMap::default();
        if is_large {
            allocator::release_free_memory();
        }
    }

    /// Publishes the commits on the checked-out branch, without the changes that conflict with concurrent ones.
    pub(crate) fn land(mut self) -> Result<LandingResult> {
        self.release_snapshot();
        if !self.pending_commits.is_empty() {
            // A user's transaction holds the write lock already.
            let write_lock = match self.actor {
                Actor::Cycle => Some(self.store.lock(LockKind::Write)?),
                Actor::User => None,
            };
            if let Some(write_lock) = &write_lock {
                journal::recover_landing(self.store, write_lock)?;
            }
            landing::land(&mut self)?;
        }
        Ok(LandingResult { run_id: self.run_id, commits: self.pending_commits })
    }
}

/// Makes one commit for `command` with all of the changes that `plan_changes` returns, or fails.
pub(crate) fn commit_changes(
    store: &Store,
    now: Time,
    command: CommandId,
    plan_changes: impl FnOnce(&Index) -> Result<Vec<Change>>,
) -> Result<LandingResult> {
    commit_changes_with_index(Store::open_fresh_index, store, now, command, plan_changes)
}

/// Like [`commit_changes`], but returns the value that `plan` computed along with the changes.
pub(crate) fn commit_with_output<T>(
    store: &Store,
    now: Time,
    command: CommandId,
    plan: impl FnOnce(&Index) -> Result<(Vec<Change>, T)>,
) -> Result<T> {
    let mut output = None;
    commit_changes(store, now, command, |index| {
        let (changes, value) = plan(index)?;
        output = Some(value);
        Ok(changes)
    })?;
    Ok(output.expect("commit_changes calls its closure before it succeeds"))
}

/// Like [`commit_changes`], with another way to open the index.
pub(crate) fn commit_changes_with_index(
    open_index: fn(&Store) -> Result<Index>,
    store: &Store,
    now: Time,
    command: CommandId,
    plan_changes: impl FnOnce(&Index) -> Result<Vec<Change>>,
) -> Result<LandingResult> {
    let mut transaction = Transaction::for_user(store, now)?;
    // Kept open to the end, since closing the last connection costs a checkpoint.
    let index = open_index(store)?;
    transaction.stage_all(command, plan_changes(&index)?)?;
    transaction.land()?.require_complete()
}

fn ensure_no_diagnostics(diagnostics: &[FileDiagnostic]) -> Result<()> {
    match diagnostics.first() {
        Some(FileDiagnostic { path, cause }) => {
            Err(RequestError::Conflict(format!("cannot change {path}: {cause}")).into())
        }
        None => Ok(()),
    }
}
