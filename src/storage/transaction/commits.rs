//! Turns a transaction's pending commits into stored commits that no ref points at yet.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{PendingCommit, Transaction};
use crate::domain::audit_log;
use crate::storage::git::{CommitChainBuilder, Hasher, Oid, PendingObjects, Repo, RepoPool};
use crate::util::fail_point;
use crate::util::time::Time;

/// The commits' messages and audit log files. It is rebuilt when a change is dropped.
pub(super) struct CommitMetadata {
    /// Each pending commit's audit log files.
    pub audit_log_files: Vec<Vec<(Arc<str>, Oid)>>,
    messages: Vec<String>,
    /// The audit log files' blobs, if the transaction's other blobs were stored before these were created.
    late_objects: PendingObjects,
}

impl CommitMetadata {
    pub(super) fn new(transaction: &Transaction<'_>) -> Result<Self> {
        let late_objects = PendingObjects::new(transaction.repo.get_hasher(), transaction.staging_directory.0.clone());
        let blobs = if transaction.blobs.is_stored() { &late_objects } else { &transaction.blobs };
        let mut audit_log_files = Vec::new();
        let mut messages = Vec::new();
        for (commit_index, pending_commit) in transaction.pending_commits.iter().enumerate() {
            let text = audit_log::redact_listed_paths(
                pending_commit.render_audit_log().unwrap_or_default(),
                &transaction.redacted_paths,
            );
            let mut files = Vec::new();
            for (part_index, part) in audit_log::split_into_parts(&text, audit_log::MAX_FILE_BYTES).enumerate() {
                let path =
                    audit_log::get_file_path(&transaction.run_id, commit_index + 1, part_index, &pending_commit.source);
                ensure!(
                    !transaction.repo.is_filtered(&path)?,
                    "cannot record the reasons: {path} has a git filter, which Dormouse does not run"
                );
                files.push((path.into(), blobs.add_blob(part.as_bytes())?));
            }
            audit_log_files.push(files);
            messages.push(audit_log::redact_listed_paths(
                pending_commit.format_message(&transaction.run_id),
                &transaction.redacted_paths,
            ));
        }
        Ok(Self { audit_log_files, messages, late_objects })
    }
}

/// Stored commits, with the trees that they added.
pub(super) struct StoredCommits {
    /// The id of each pending commit, or `None` if it has no change left.
    pub ids: Vec<Option<Oid>>,
    objects: PendingObjects,
}

impl StoredCommits {
    pub(super) fn get_tip(&self) -> Option<Oid> {
        self.ids.iter().rev().find_map(|id| *id)
    }
}

/// The parts of a transaction that building its commits needs. Unlike a transaction, threads can share it.
pub(super) struct CommitBuilder<'a> {
    pending_commits: &'a [PendingCommit],
    pub metadata: &'a CommitMetadata,
    pub repo_pool: &'a RepoPool,
    blobs: &'a PendingObjects,
    hasher: Hasher,
    staging_directory: &'a Path,
    now: Time,
}

impl<'a> CommitBuilder<'a> {
    pub(super) fn new(transaction: &'a Transaction<'_>, metadata: &'a CommitMetadata) -> Self {
        let Transaction { pending_commits, repo_pool, blobs, staging_directory, now, .. } = transaction;
        Self {
            pending_commits,
            metadata,
            repo_pool,
            blobs,
            hasher: transaction.repo.get_hasher(),
            staging_directory: &staging_directory.0,
            now: *now,
        }
    }

    pub(super) fn read_blob(&self, blob: Oid) -> Result<Vec<u8>> {
        self.metadata.late_objects.read(blob)?.map_or_else(|| self.repo_pool.read_blob(self.blobs, blob), Ok)
    }

    /// Stores the commits on `parent` and returns [`StoredCommits::ids`].
    /// No prune deletes them while the transaction lives.
    pub(super) fn build(&self, parent: Option<Oid>) -> Result<Vec<Option<Oid>>> {
        let commits = self.store_commits(parent)?;
        self.repo_pool.with_repo(|repo| self.protect_from_pruning(&commits, repo))?;
        self.blobs.take_keep_files(&self.metadata.late_objects);
        self.blobs.take_keep_files(&commits.objects);
        Ok(commits.ids)
    }

    fn list_objects<'b>(&'b self, commits: &'b StoredCommits) -> [&'b PendingObjects; 3] {
        [self.blobs, &self.metadata.late_objects, &commits.objects]
    }

    fn protect_from_pruning(&self, commits: &StoredCommits, repo: &Repo) -> Result<()> {
        self.list_objects(commits).iter().try_for_each(|objects| objects.protect_from_pruning(repo))
    }

    /// Stores again whatever a prune has deleted.
    pub(super) fn restore_pruned(&self, commits: &StoredCommits, repo: &Repo) -> Result<()> {
        self.list_objects(commits).iter().try_for_each(|objects| objects.restore_pruned(repo))
    }

    /// Makes the objects survive every prune that has started so far, whether it is still running or has finished.
    /// Once a ref reaches the commits, a prune that starts later keeps them.
    pub(super) fn protect_or_restore_objects(&self, commits: &StoredCommits, repo: &Repo) -> Result<()> {
        if repo.is_prune_possible() {
            self.protect_from_pruning(commits, repo)
        } else {
            self.restore_pruned(commits, repo)
        }
    }

    /// Like [`Self::build`], but a small write stays loose, so it needs [`Self::protect_or_restore_objects`] after the
    /// ref update.
    pub(super) fn store_commits(&self, parent: Option<Oid>) -> Result<StoredCommits> {
        let CommitMetadata { audit_log_files, messages, late_objects } = self.metadata;
        self.repo_pool.with_repo(|repo| [self.blobs, late_objects].iter().try_for_each(|blobs| blobs.store(repo)))?;
        fail_point::evaluate("landing-blobs-stored");
        let mut chain = CommitChainBuilder::default();
        for ((pending_commit, log_files), message) in self.pending_commits.iter().zip(audit_log_files).zip(messages) {
            let files = pending_commit
                .list_file_writes()
                .flat_map(|file| file.moved_from.map(|from| (from, None)).into_iter().chain([(file.path, file.after)]));
            if !pending_commit.is_empty() {
                chain.push(
                    message.clone(),
                    files.chain(log_files.iter().map(|(path, blob)| (path.clone(), Some(*blob)))),
                );
            }
        }
        let objects = PendingObjects::new(self.hasher, self.staging_directory.to_owned());
        let mut chain_ids = chain.build(self.repo_pool, parent, self.now, &objects)?.into_iter();
        self.repo_pool.with_repo(|repo| objects.store(repo))?;
        fail_point::evaluate("landing-commits-stored");
        let mut ids = Vec::new();
        for pending_commit in self.pending_commits {
            ids.push(if pending_commit.is_empty() { None } else { chain_ids.next() });
        }
        Ok(StoredCommits { ids, objects })
    }
}
