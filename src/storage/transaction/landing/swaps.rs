//! Brings the working files to a landing's diff, and journals each swap before it is made.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::Landing;
use super::slots::write_slots;
use crate::storage::fs::SymlinkChecker;
use crate::storage::git::FileStat;
use crate::storage::transaction::Transaction;
use crate::storage::transaction::combined_diff::{CombinedDiff, PathChange};
use crate::storage::transaction::commits::CommitBuilder;
use crate::storage::transaction::journal::{JournalRecord, format_oid};
use crate::storage::transaction::worktree::{FileSwap, SwapResult, Worktree};
use crate::util::fail_point;

/// The swaps that a diff still needs.
#[derive(Default)]
struct SwapPlan<'a> {
    swaps: Vec<FileSwap>,
    /// One for each of `swaps`.
    changes: Vec<&'a PathChange>,
    /// Paths with a parent that is not a real directory. They have no swap.
    blocked_paths: Vec<String>,
}

impl Landing {
    /// Makes the working files match `diff`. Returns the paths that could not be swapped.
    pub(super) fn swap_files(
        &mut self,
        transaction: &Transaction<'_>,
        builder: &CommitBuilder<'_>,
        diff: &CombinedDiff,
    ) -> Result<Vec<String>> {
        let slots_directory = self.journal.directory.clone();
        let worktree = Worktree::new(transaction.store, &transaction.repo, &slots_directory);
        self.revert_obsolete_swaps(&worktree, diff)?;
        let SwapPlan { swaps, changes, mut blocked_paths } = self.plan_swaps(transaction.store.root(), diff);
        if swaps.is_empty() {
            return Ok(blocked_paths);
        }
        let slot_stats = write_slots(&transaction.repo, builder, &worktree, &swaps, &changes)?;
        self.append_swaps_to_journal(&swaps)?;
        fail_point::evaluate("landing-journalled");
        let results = apply_swaps(&worktree, &swaps, &slot_stats)?;
        worktree.sync_directories(&swaps)?;

        let mut completed_swaps = Vec::with_capacity(swaps.len());
        for (swap, result) in swaps.into_iter().zip(results) {
            match result {
                Some(result) => completed_swaps.push((swap.path.clone(), (swap, result))),
                None => blocked_paths.push(swap.path.to_string()),
            }
        }
        self.completed_swaps.append(&mut BTreeMap::from_iter(completed_swaps));
        Ok(blocked_paths)
    }

    /// Reverts the swaps of earlier attempts that `diff` no longer has, unless another process has committed the file.
    fn revert_obsolete_swaps(&mut self, worktree: &Worktree<'_>, diff: &CombinedDiff) -> Result<()> {
        let obsolete_swaps = self
            .completed_swaps
            .extract_if(.., |path, (swap, _)| diff.get(path).is_none_or(|change| change.after != swap.after));
        for (path, (swap, _)) in obsolete_swaps {
            let is_committed = self.concurrent_changes.get(&*path) == Some(&swap.after);
            if !is_committed {
                worktree.revert_swap(&swap)?;
            }
        }
        Ok(())
    }

    /// Assigns a slot to each path of `diff` whose working file has yet to change.
    fn plan_swaps<'a>(&mut self, root: &Path, diff: &'a CombinedDiff) -> SwapPlan<'a> {
        let mut symlink_checker = SymlinkChecker::new(root);
        let mut plan = SwapPlan::default();
        for (path, change) in &diff.paths {
            if change.on_disk == change.after || self.completed_swaps.contains_key(path) {
                continue;
            }
            if !symlink_checker.has_real_parents(path) {
                plan.blocked_paths.push(path.to_string());
                continue;
            }
            let slot_index = self.next_slot_index;
            self.next_slot_index += 1;
            plan.swaps.push(FileSwap { slot_index, path: path.clone(), before: change.on_disk, after: change.after });
            plan.changes.push(change);
        }
        plan
    }

    fn append_swaps_to_journal(&mut self, swaps: &[FileSwap]) -> Result<()> {
        self.journal.append(swaps.iter().map(|swap| JournalRecord::Swap {
            slot: swap.slot_index,
            path: swap.path.clone(),
            before: format_oid(swap.before),
            after: format_oid(swap.after),
        }))
    }
}

/// Returns the result of each of `swaps`, or `None` where another process changed the working file first.
fn apply_swaps(
    worktree: &Worktree<'_>,
    swaps: &[FileSwap],
    slot_stats: &[FileStat],
) -> Result<Vec<Option<SwapResult>>> {
    let mut results = vec![None; swaps.len()];
    // Writes precede removals, so that a memory that moves is in the working tree at every instant.
    for is_removal_pass in [false, true] {
        let jobs = results.par_iter_mut().zip(swaps).zip(slot_stats);
        jobs.try_for_each(|((result, swap), slot_stat)| {
            if swap.after.is_none() == is_removal_pass {
                *result = worktree.apply_swap(swap, *slot_stat)?;
            }
            anyhow::Ok(())
        })?;
    }
    Ok(results)
}
