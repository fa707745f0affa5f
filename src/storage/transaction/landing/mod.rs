//! Publishes a transaction's pending commits: first the working files, then git's index and the branch together.

mod clean_up;
mod conflicts;
mod slots;
mod swaps;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::Transaction;
use super::chunk::Conflicts;
use super::combined_diff::CombinedDiff;
use super::commits::{CommitBuilder, CommitMetadata, StoredCommits};
use super::journal::{self, JournalRecord, LandingJournal, format_oid};
use super::worktree::{FileSwap, SwapResult};
use crate::domain::commit_source::Actor;
use crate::storage::fs::DiskFullError;
use crate::storage::git::{BranchUpdate, Head, IndexEdit, IndexLock, Oid, PreparedIndex, Repo};
use crate::util::fail_point;

/// How long to keep retrying after the first failed attempt to move the branch.
const REF_TIMEOUT: Duration = Duration::from_secs(20);

/// The state that one landing keeps between its attempts.
struct Landing {
    journal: LandingJournal,
    /// The last HEAD seen, on which the commits are built.
    head: Head,
    conflicts: Conflicts,
    /// The blob at each path that other processes have committed since the transaction's base. `None` is a deletion.
    concurrent_changes: FxHashMap<String, Option<Oid>>,
    /// The working files that have been swapped so far, by path.
    completed_swaps: BTreeMap<Arc<str>, (FileSwap, SwapResult)>,
    next_slot_index: usize,
    /// Held from the first attempt to move the branch until it has moved.
    index_lock: Option<IndexLock>,
    first_failed_publish_at: Option<Instant>,
    /// [`CombinedDiff::moves`] of the commits that were published.
    published_moves: Vec<(String, Option<String>)>,
}

/// A diff that the working files already match, and a copy of git's index that matches it too.
struct PreparedDiff {
    diff: CombinedDiff,
    index: PreparedIndex,
}

/// Lands `transaction`'s pending commits and sets their ids, or rolls back. The caller holds the write lock.
pub(super) fn land(transaction: &mut Transaction<'_>) -> Result<()> {
    transaction.repo.wait_for_index_unlock()?;
    let mut landing = Landing::begin(transaction)?;
    let result = landing.run(transaction);
    landing.release_index_lock();
    if let Err(error) = result {
        // The rollback frees disk space, so a full disk must be detected before it.
        let error = DiskFullError::explain_error(error, transaction.store.root(), 0);
        roll_back(transaction);
        return Err(error);
    }
    // The commits have landed, so a failure from here on must not be returned as an error.
    if let Err(error) = landing.clean_up(transaction) {
        tracing::warn!("the next start will finish cleaning up: {error:#}");
    }
    Ok(())
}

fn roll_back(transaction: &mut Transaction<'_>) {
    for pending_commit in &mut transaction.pending_commits {
        pending_commit.commit = None;
    }
    if let Err(error) = journal::finish_or_roll_back(transaction.store) {
        tracing::error!("the next start will finish rolling back: {error:#}");
    }
}

impl Landing {
    fn begin(transaction: &Transaction<'_>) -> Result<Self> {
        Ok(Self {
            journal: LandingJournal::begin(transaction.store)?,
            head: transaction.base.clone(),
            conflicts: Conflicts::default(),
            concurrent_changes: FxHashMap::default(),
            completed_swaps: BTreeMap::new(),
            next_slot_index: 0,
            index_lock: None,
            first_failed_publish_at: None,
            published_moves: Vec::new(),
        })
    }

    /// Runs the landing protocol. Other processes may commit, stage and edit throughout.
    ///
    /// 1. If HEAD has moved, record what the new commits changed as conflicts.
    /// 2. Drop the changes that conflict, and those that depend on them.
    /// 3. In parallel, store the commits on HEAD with no ref pointing at them, and prepare the working tree: write the
    ///    new files to slots, journal them, exchange each with its working file, and edit a copy of git's index.
    ///    A file that was edited concurrently is exchanged back and is a conflict: go to 1.
    /// 4. Journal the tip, take `index.lock`, check HEAD and the index again, swap the index and move the branch.
    ///    If another process was first, go to 1 and keep the lock, so that a busy store cannot starve the landing.
    /// 5. Release the lock, and make the objects and the ref durable.
    ///
    /// A retry rebuilds only trees and commits. After an error or a kill, [`journal::finish_or_roll_back`] recovers.
    fn run(&mut self, transaction: &mut Transaction<'_>) -> Result<()> {
        let mut metadata = CommitMetadata::new(transaction)?;
        let mut cached_commits = None;
        loop {
            // Step 1.
            let has_head_moved = self.detect_concurrent_commits(transaction, &metadata)?;
            if has_head_moved {
                cached_commits = None;
            }

            // Step 2.
            let has_dropped_changes = self.drop_conflicting_changes(transaction);
            if has_dropped_changes {
                metadata = CommitMetadata::new(transaction)?;
                cached_commits = None;
            }

            // Step 3.
            let builder = CommitBuilder::new(transaction, &metadata);
            let (commits, prepared) = self.store_commits_and_prepare_diff(transaction, &builder, cached_commits)?;
            let Some(PreparedDiff { diff, index }) = prepared else {
                cached_commits = Some(commits);
                continue;
            };
            // There is no tip if every change was dropped.
            let Some(tip) = commits.get_tip() else { return Ok(()) };

            // Step 4.
            let restore_pruned = || builder.restore_pruned(&commits, &transaction.repo);
            let is_published = self.publish(transaction, &diff, index, tip, &restore_pruned)?;
            if !is_published {
                self.check_ref_timeout()?;
                cached_commits = Some(commits);
                continue;
            }

            // Step 5.
            self.release_index_lock();
            self.make_commits_durable(&transaction.repo, &builder, &commits)?;
            transaction.set_commit_ids(&commits.ids);
            self.published_moves = diff.moves;
            return Ok(());
        }
    }

    /// Runs [`store_commits`], unless there are `cached_commits`, in parallel with [`Self::prepare_diff`].
    /// The two are independent, and each spends much of its time waiting on the disk.
    fn store_commits_and_prepare_diff(
        &mut self,
        transaction: &Transaction<'_>,
        builder: &CommitBuilder<'_>,
        cached_commits: Option<StoredCommits>,
    ) -> Result<(StoredCommits, Option<PreparedDiff>)> {
        let parent = self.head.commit;
        std::thread::scope(|scope| {
            let commit_thread = scope.spawn(|| match cached_commits {
                Some(commits) => Ok(commits),
                None => store_commits(builder, parent),
            });
            let prepared = self.prepare_diff(transaction, builder);
            let commits = commit_thread.join().expect("building commits does not panic");
            // If both failed, the working tree's error is the one returned.
            let prepared = prepared?;
            Ok((commits?, prepared))
        })
    }

    /// Swaps the working files and edits a copy of git's index. Returns `None` if the swaps found new conflicts.
    fn prepare_diff(
        &mut self,
        transaction: &Transaction<'_>,
        builder: &CommitBuilder<'_>,
    ) -> Result<Option<PreparedDiff>> {
        let audit_log_files = &builder.metadata.audit_log_files;
        let diff = CombinedDiff::new(&transaction.pending_commits, audit_log_files, &self.concurrent_changes);
        let blocked_paths = self.swap_files(transaction, builder, &diff)?;
        if !blocked_paths.is_empty() {
            self.record_blocked_paths(blocked_paths)?;
            return Ok(None);
        }
        fail_point::evaluate("landing-files-swapped");
        let index = self.prepare_index(&transaction.repo, &diff)?;
        Ok(Some(PreparedDiff { diff, index }))
    }

    /// Applies `diff` to a private copy of git's index.
    fn prepare_index(&self, repo: &Repo, diff: &CombinedDiff) -> Result<PreparedIndex> {
        // `completed_swaps` and `diff.paths` are both sorted by path.
        let mut swaps = self.completed_swaps.iter().peekable();
        let mut edits = Vec::with_capacity(diff.paths.len());
        for (path, change) in &diff.paths {
            let swap = swaps.next_if(|(swapped_path, _)| *swapped_path == path);
            let stat = swap.map(|(_, (_, result))| result.stat).unwrap_or_default();
            edits.push(IndexEdit { path, before: change.committed, after: change.after, stat });
        }
        repo.prepare_index(&edits, &self.journal.directory)
    }

    /// Journals `tip` and tries to move the branch to it. Returns whether it moved; `index.lock` stays held either way.
    fn publish(
        &mut self,
        transaction: &Transaction<'_>,
        diff: &CombinedDiff,
        index: PreparedIndex,
        tip: Oid,
        before_move: &dyn Fn() -> Result<()>,
    ) -> Result<bool> {
        self.append_tip_to_journal(diff, tip)?;
        fail_point::evaluate("landing-index-prepared");
        let lock = match self.index_lock.take() {
            Some(lock) => lock,
            None => transaction.repo.lock_index(&self.journal.directory)?,
        };
        fail_point::evaluate("landing-index-locked");
        let is_published = match self.revalidate_index(&transaction.repo, diff, index)? {
            Some(index) => self.move_branch(transaction, &lock, &index, tip, before_move)?,
            None => false,
        };
        self.index_lock = Some(lock);
        Ok(is_published)
    }

    /// Journals the index entries that change without a swap, and then `tip`.
    fn append_tip_to_journal(&mut self, diff: &CombinedDiff, tip: Oid) -> Result<()> {
        let staged_records = diff
            .paths
            .iter()
            .filter(|(_, change)| change.on_disk == change.after && change.committed != change.after)
            .map(|(path, change)| JournalRecord::Staged { path: path.clone(), after: format_oid(change.after) });
        let tip_record = JournalRecord::Tip { commit: tip.to_string(), moves: diff.moves.clone() };
        self.journal.append(staged_records.chain([tip_record]))
    }

    /// Returns `index`, prepared again if git's index has changed, or `None` if HEAD has moved or another process has
    /// staged a path of `diff`. The caller holds `index.lock`.
    fn revalidate_index(
        &mut self,
        repo: &Repo,
        diff: &CombinedDiff,
        mut index: PreparedIndex,
    ) -> Result<Option<PreparedIndex>> {
        if repo.get_writable_head()? != self.head {
            return Ok(None);
        }
        if !repo.is_index_current(&index) {
            index = self.prepare_index(repo, diff)?;
        }
        if !index.conflicting_paths.is_empty() {
            self.record_blocked_paths(index.conflicting_paths)?;
            return Ok(None);
        }
        Ok(Some(index))
    }

    /// Installs `index` and moves the branch to `tip`. Returns false if the branch is locked or has moved.
    fn move_branch(
        &self,
        transaction: &Transaction<'_>,
        lock: &IndexLock,
        index: &PreparedIndex,
        tip: Oid,
        before_move: &dyn Fn() -> Result<()>,
    ) -> Result<bool> {
        let reflog_message = &format!("dormouse: {}", transaction.run_id);
        let update = BranchUpdate { head: &self.head, tip, reflog_message, before_move };
        let is_moved = transaction.repo.publish(lock, index, &update)?;
        if is_moved && (transaction.actor == Actor::Cycle || self.head != transaction.base) {
            std::thread::sleep(index.get_grace_period());
        }
        Ok(is_moved)
    }

    /// Follows each failed [`Self::publish`]. Fails once [`REF_TIMEOUT`] has passed since the first.
    fn check_ref_timeout(&mut self) -> Result<()> {
        let first_failure = self.first_failed_publish_at.get_or_insert_with(Instant::now);
        if first_failure.elapsed() > REF_TIMEOUT {
            bail!(
                "{} stays locked or keeps moving; if no git command is running, remove its .lock file",
                self.head.branch
            );
        }
        Ok(())
    }

    fn release_index_lock(&mut self) {
        self.index_lock = None;
    }

    /// Repairs what a prune that read the refs before the update has deleted or will delete, and syncs the update.
    fn make_commits_durable(&self, repo: &Repo, builder: &CommitBuilder<'_>, commits: &StoredCommits) -> Result<()> {
        builder.protect_or_restore_objects(commits, repo)?;
        repo.finish_publishing(&self.head)
    }
}

/// Stores the commits on `parent`, safe from every prune that has started so far.
fn store_commits(builder: &CommitBuilder<'_>, parent: Option<Oid>) -> Result<StoredCommits> {
    let commits = builder.store_commits(parent)?;
    builder.repo_pool.with_repo(|repo| builder.protect_or_restore_objects(&commits, repo))?;
    Ok(commits)
}
