//! Writes the new contents of working files to their slots, with the line endings of the files that they replace.

use anyhow::Result;
use rayon::prelude::*;

use crate::storage::git::{FileStat, Repo};
use crate::storage::transaction::combined_diff::PathChange;
use crate::storage::transaction::commits::CommitBuilder;
use crate::storage::transaction::worktree::{FileSwap, SLOTS_PER_DIRECTORY, Worktree};
use crate::util::fail_point;

/// Writes and syncs the slots of `swaps`, and returns their stats. `changes` has one element for each swap.
pub(super) fn write_slots(
    repo: &Repo,
    builder: &CommitBuilder<'_>,
    worktree: &Worktree<'_>,
    swaps: &[FileSwap],
    changes: &[&PathChange],
) -> Result<Vec<FileStat>> {
    worktree.create_slot_directories(swaps)?;
    let conversion_candidates = find_conversion_candidates(repo, swaps)?;
    let write_slot = |((swap, change), is_candidate): ((&FileSwap, &&PathChange), bool)| {
        let Some(blob) = swap.after else { return Ok(FileStat::default()) };
        let mut bytes = builder.read_blob(blob)?;
        // The exact lookup is slow, so it comes last.
        if is_candidate
            && let Some(template_path) = &change.template_path
            && worktree.has_crlf(template_path)?
            && builder.repo_pool.with_repo(|repo| repo.is_line_ending_converted(&swap.path))?
        {
            bytes = convert_to_crlf(bytes);
        }
        worktree.write_slot(swap, &bytes, change.template_path.as_deref())
    };
    let jobs = swaps.par_iter().zip(changes).zip(conversion_candidates);
    let slot_stats = jobs.with_min_len(SLOTS_PER_DIRECTORY).map(write_slot).collect::<Result<_>>()?;
    fail_point::evaluate("landing-slots-written");
    worktree.sync_slots(swaps)?;
    fail_point::evaluate("landing-slots-filled");
    Ok(slot_stats)
}

/// Returns, for each of `swaps`, whether git may convert the line endings of its file.
fn find_conversion_candidates(repo: &Repo, swaps: &[FileSwap]) -> Result<Vec<bool>> {
    let is_autocrlf_enabled = repo.is_autocrlf_enabled()?;
    swaps.iter().map(|swap| Ok(is_autocrlf_enabled || repo.may_have_line_ending_attribute(&swap.path)?)).collect()
}

/// Leaves `bytes` as they are if they have a CR already or are not UTF-8.
fn convert_to_crlf(bytes: Vec<u8>) -> Vec<u8> {
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\r') => text.replace('\n', "\r\n").into_bytes(),
        _ => bytes,
    }
}
