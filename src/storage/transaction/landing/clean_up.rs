//! Cleans up after a landing whose commits are on the branch.

use anyhow::Result;

use super::Landing;
use crate::domain::commit_source::Actor;
use crate::storage::fs::run_blocking_io;
use crate::storage::index::Index;
use crate::storage::memhtml_access;
use crate::storage::transaction::Transaction;
use crate::storage::transaction::journal::{self, format_oid};
use crate::storage::transaction::worktree::{FileSwap, SwapResult, Worktree};
use crate::util::fail_point;

impl Landing {
    /// Re-keys memhtml's access rows, then deletes the replaced files and the journal while it updates the index.
    pub(super) fn clean_up(self, transaction: &Transaction<'_>) -> Result<()> {
        let worktree = Worktree::new(transaction.store, &transaction.repo, &self.journal.directory);
        memhtml_access::rekey_access_rows(transaction.store.root(), &self.published_moves)?;
        fail_point::evaluate("landing-rekeyed");
        let swaps: Vec<&(FileSwap, SwapResult)> = self.completed_swaps.values().collect();
        std::thread::scope(|scope| {
            let deletion_thread = scope.spawn(|| {
                run_blocking_io(&swaps, |(swap, result)| worktree.finish_swap(swap, result))?;
                journal::delete_journal(&self.journal.directory)
            });
            let index = transaction.store.open_index()?;
            self.update_index(transaction, &index)?;
            deletion_thread.join().expect("clean-up does not panic")
        })
    }

    /// Indexes the swapped files. Without concurrent commits, an index that was current at the base is so at the tip.
    fn update_index(&self, transaction: &Transaction<'_>, index: &Index) -> Result<()> {
        let swapped_paths: Vec<String> = self.completed_swaps.keys().map(|path| path.to_string()).collect();
        index.update_files(swapped_paths)?;
        let tip = transaction.pending_commits.iter().rev().find_map(|pending_commit| pending_commit.commit);
        if tip.is_some()
            && self.head == transaction.base
            && index.get_scanned_commit()? == format_oid(transaction.base.commit)
        {
            index.set_scanned_commit(tip)?;
        }
        // A checkpoint waits on the disk, as the deletions do, so the two overlap.
        if transaction.actor == Actor::Cycle {
            index.checkpoint()?;
        }
        Ok(())
    }
}
