//! Moves the branch by compare-and-swap, together with git's index, in either ref storage format.

use std::fs::{self, File};

use anyhow::{Context, Result};
use git2::ErrorCode;

use super::publish::link_or_copy;
use super::{Head, IndexLock, Oid, PreparedIndex, Repo, allow_not_found};
use crate::storage::fs::allow_missing;
use crate::util::fail_point;

/// One move of the checked-out branch, from `head` to `tip`.
pub struct BranchUpdate<'a> {
    pub head: &'a Head,
    pub tip: Oid,
    pub reflog_message: &'a str,
    /// Runs at the last moment before the ref moves. An error cancels the update.
    pub before_move: &'a dyn Fn() -> Result<()>,
}

impl Repo {
    /// Swaps the index and moves the branch. Returns false, with neither changed, if the branch is locked or has
    /// left `update.head`.
    pub fn publish(&self, lock: &IndexLock, prepared: &PreparedIndex, update: &BranchUpdate<'_>) -> Result<bool> {
        let ref_format = allow_not_found(self.inner.config()?.get_string("extensions.refStorage"))?;
        let is_moved = if ref_format.is_some_and(|format| format.starts_with("reftable")) {
            self.publish_to_reftable(lock, prepared, update)?
        } else {
            self.publish_to_files(lock, prepared, update)?
        };
        if is_moved {
            fail_point::evaluate("landing-ref-moved");
        }
        Ok(is_moved)
    }

    /// Follows a successful [`Self::publish`].
    pub fn finish_publishing(&self, head: &Head) -> Result<()> {
        self.apply_sharing_to_ref(&head.branch)?;
        Ok(File::open(self.git_dir())?.sync_all()?)
    }

    fn publish_to_files(&self, lock: &IndexLock, prepared: &PreparedIndex, update: &BranchUpdate<'_>) -> Result<bool> {
        let branch = &update.head.branch;
        let repository = self.open_isolated()?;
        let mut transaction = repository.transaction()?;
        match transaction.lock_ref(branch) {
            Err(error) if error.code() == ErrorCode::Locked => return Ok(false),
            other => other.context("cannot lock the branch")?,
        }
        if self.get_writable_head()? != *update.head {
            return Ok(false);
        }
        // The lock file becomes the ref, which other users of a shared repository must be able to read at once.
        self.read_sharing()?.apply_to_path(&self.inner.commondir().join(format!("{branch}.lock")))?;
        fail_point::evaluate("landing-ref-locked");
        self.install_index_before_ref(lock, prepared, update)?;
        transaction.set_target(branch, update.tip, None, update.reflog_message)?;
        transaction.commit().context("cannot move the branch")?;
        Ok(true)
    }

    /// libgit2 cannot lock a ref in a reftable, but it compares the old value under the table list's lock.
    /// So the index is swapped on the assumption that the update succeeds, and swapped back otherwise.
    fn publish_to_reftable(
        &self,
        lock: &IndexLock,
        prepared: &PreparedIndex,
        update: &BranchUpdate<'_>,
    ) -> Result<bool> {
        let BranchUpdate { head, tip, reflog_message, .. } = *update;
        let previous_index = prepared.file.with_extension("previous");
        allow_missing(fs::remove_file(&previous_index))?;
        let had_index = allow_missing(link_or_copy(&self.get_index_path(), &previous_index))?.is_some();
        fail_point::evaluate("landing-ref-locked");
        self.install_index_before_ref(lock, prepared, update)?;
        let repository = self.open_isolated()?;
        let result = match head.commit {
            Some(expected) => repository.reference_matching(&head.branch, tip, true, expected, reflog_message),
            None => repository.reference(&head.branch, tip, false, reflog_message),
        };
        match result {
            Ok(_) => return Ok(true),
            Err(error) if matches!(error.code(), ErrorCode::Locked | ErrorCode::Modified | ErrorCode::Exists) => {}
            Err(error) => return Err(error).context("cannot move the branch"),
        }
        if had_index {
            fs::rename(previous_index, self.get_index_path())?;
        } else {
            fs::remove_file(self.get_index_path())?;
        }
        Ok(false)
    }

    /// Whoever sees the new HEAD must also see the index that goes with it.
    fn install_index_before_ref(
        &self,
        lock: &IndexLock,
        prepared: &PreparedIndex,
        update: &BranchUpdate<'_>,
    ) -> Result<()> {
        self.install_index(lock, prepared)?;
        fail_point::evaluate("landing-index-swapped");
        (update.before_move)()
    }

    /// Whether `commit` is `tip` or one of its ancestors. A `commit` that has been pruned is neither.
    pub fn is_reachable(&self, commit: Oid, tip: Option<Oid>) -> Result<bool> {
        let Some(tip) = tip else { return Ok(false) };
        if commit == tip {
            return Ok(true);
        }
        Ok(allow_not_found(self.inner.find_commit(commit))?.is_some() && self.inner.graph_descendant_of(tip, commit)?)
    }
}
