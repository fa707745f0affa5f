//! Finds the conflicts between a landing and other processes, and drops the changes that they affect.

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::Landing;
use crate::domain::format::{self, paths};
use crate::domain::{audit_log, decisions};
use crate::storage::git::{Head, Oid, Repo};
use crate::storage::transaction::Transaction;
use crate::storage::transaction::combined_diff::CombinedDiff;
use crate::storage::transaction::commits::CommitMetadata;

impl Landing {
    /// Records the changes of the commits since `self.head` as conflicts. Returns whether HEAD has moved.
    pub(super) fn detect_concurrent_commits(
        &mut self,
        transaction: &Transaction<'_>,
        metadata: &CommitMetadata,
    ) -> Result<bool> {
        let repo = &transaction.repo;
        let head = repo.get_writable_head()?;
        if head == self.head {
            return Ok(false);
        }
        self.ensure_fast_forward(repo, &head)?;
        let diff = CombinedDiff::new(&transaction.pending_commits, &metadata.audit_log_files, &FxHashMap::default());
        for delta in repo.diff_commits(self.head.commit, head.commit)? {
            // `git add -A` may commit a file that this landing has just swapped in, which is not a conflict.
            let is_own_change = diff.get(&delta.path).is_some_and(|change| change.after == delta.after);
            if !is_own_change {
                self.record_path_conflicts(repo, &delta.path, delta.after)?;
            }
            if delta.path == decisions::FILE_PATH {
                self.record_decision_conflicts(transaction)?;
            }
            self.concurrent_changes.insert(delta.path, delta.after);
        }
        self.head = head;
        Ok(true)
    }

    /// Fails unless `head` is on the same branch as `self.head` and descends from it.
    fn ensure_fast_forward(&self, repo: &Repo, head: &Head) -> Result<()> {
        ensure!(
            head.branch == self.head.branch,
            "somebody checked out another branch while the changes were being made"
        );
        if let Some(previous_commit) = self.head.commit {
            ensure!(
                repo.is_reachable(previous_commit, head.commit)?,
                "the branch's history was rewritten after these changes were planned; run a new cycle"
            );
        }
        Ok(())
    }

    /// Records that another process committed `blob` at `path`, or deleted `path` if `blob` is `None`.
    fn record_path_conflicts(&mut self, repo: &Repo, path: &str, blob: Option<Oid>) -> Result<()> {
        self.conflicts.modified_paths.insert(path.to_owned());
        let Some(blob) = blob else {
            self.conflicts.missing_paths.insert(path.to_owned());
            return Ok(());
        };
        if paths::is_memory(path)
            && let Ok(parsed) = format::parse(path, &repo.read_blob(blob)?)
        {
            self.conflicts.referenced_paths.extend(parsed.memory.list_references().map(str::to_owned));
            if parsed.memory.requires_unique_hash() {
                self.conflicts.reserved_hashes.insert(parsed.memory.hash);
            }
        }
        Ok(())
    }

    /// Records the conflicts with HEAD's decisions: a veto or a `forget` that arrived during a cycle applies to it.
    fn record_decision_conflicts(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        let decisions = transaction.store.load_decisions()?;
        for pending_commit in &transaction.pending_commits {
            for entry in pending_commit.list_entries() {
                if entry.decisions.iter().any(|key| decisions.is_vetoed(key)) {
                    self.conflicts.modified_paths.extend(entry.list_paths().map(str::to_owned));
                }
            }
            let new_hashes = pending_commit.list_file_writes().filter_map(|file| file.effects?.takes_hash);
            self.conflicts.reserved_hashes.extend(new_hashes.filter(|hash| decisions.is_forgotten(hash)));
        }
        Ok(())
    }

    /// Records `paths`, which could not be swapped or staged. Fails for an audit log file, which cannot be dropped.
    pub(super) fn record_blocked_paths(&mut self, paths: Vec<String>) -> Result<()> {
        if let Some(path) = paths.iter().find(|path| path.starts_with(audit_log::DIRECTORY)) {
            bail!("cannot record the reasons in {path}: something else is there, or its directory is not a real one");
        }
        self.conflicts.modified_paths.extend(paths);
        Ok(())
    }

    /// Drops the conflicting changes from every pending commit. Returns whether there were any.
    pub(super) fn drop_conflicting_changes(&mut self, transaction: &mut Transaction<'_>) -> bool {
        let mut has_dropped_changes = false;
        for pending_commit in &mut transaction.pending_commits {
            has_dropped_changes |= pending_commit.drop_conflicting_changes(&mut self.conflicts);
        }
        has_dropped_changes
    }
}
