//! Validates a commit against the store before it may land, independently of the phase that planned it.

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::apply::AppliedChunk;
use super::chunk::FileWrite;
use super::recall_check::{self, RecallProbe};
use crate::domain::change::Action;
use crate::domain::commit_source::Actor;
use crate::domain::format::{ContentHash, LinkRelation, Memory, meta, paths};
use crate::domain::snapshot::Snapshot;
use crate::util::time::{Time, Zone};

/// The store as the commit would leave it.
struct PostCommitView<'a> {
    before: &'a Snapshot,
    written: FxHashMap<&'a str, Option<&'a Memory>>,
}

impl<'a> PostCommitView<'a> {
    fn get(&self, path: &str) -> Option<&'a Memory> {
        self.written.get(path).copied().unwrap_or_else(|| self.before.get(path))
    }

    /// Returns the first memory that satisfies `predicate`, searching the unchanged ones first.
    fn find(&self, predicate: impl Fn(&Memory) -> bool + Sync) -> Option<&'a Memory> {
        let is_unwritten = |memory: &Memory| !self.written.contains_key(memory.path.as_str());
        let unwritten = self.before.par_iter().find_first(|memory| predicate(memory) && is_unwritten(memory));
        unwritten.or_else(|| self.written.values().flatten().copied().find(|memory| predicate(memory)))
    }

    fn has_file(&self, path: &str) -> bool {
        self.written.get(path).map_or_else(|| self.before.is_path_taken(path), Option::is_some)
    }
}

pub(super) fn validate_commit(
    before: &Snapshot,
    applied: &AppliedChunk,
    actor: Actor,
    now: Time,
    zone: &Zone,
) -> Result<()> {
    let outcomes = applied.chunk.files.iter().zip(&applied.outcomes);
    let writes: Vec<(&FileWrite, Option<&Memory>)> = outcomes
        .filter(|(file, _)| applied.chunk.is_kept(file))
        .map(|(file, outcome)| (file, outcome.memory.as_deref()))
        .collect();
    let removed_paths: FxHashSet<&str> = writes.iter().filter_map(|(file, _)| file.get_removed_path()).collect();
    let written = writes.iter().map(|(file, memory)| (&*file.path, *memory));
    let after =
        PostCommitView { before, written: removed_paths.iter().map(|path| (*path, None)).chain(written).collect() };
    check_links(&after, &writes, &removed_paths)?;
    check_hashes(&after, &writes)?;
    if actor == Actor::Cycle {
        check_cycle_writes(&after, &writes, applied, now, zone)?;
    }
    Ok(())
}

/// Checks the rules that apply only to a cycle's commits.
fn check_cycle_writes(
    after: &PostCommitView<'_>,
    writes: &[(&FileWrite, Option<&Memory>)],
    applied: &AppliedChunk,
    now: Time,
    zone: &Zone,
) -> Result<()> {
    let rewrites = writes.par_iter().filter(|(file, _)| !file.in_place);
    let rewrites: Vec<_> = rewrites.map(|&(file, new)| (file, after.before.get(file.get_source_path()), new)).collect();
    find_first_error(rewrites.par_iter().map(|&(file, old, new)| match old {
        Some(old) => check_cycle_invariants(after, old, new, now, zone),
        None if file.before.is_some() && paths::is_memory(file.get_source_path()) => {
            bail!("{} is not understood, so it must stay as it is", file.get_source_path())
        }
        None if new.is_some_and(Memory::is_task) => bail!("{} would be a new task", file.path),
        None => Ok(()),
    }))?;
    let folds = applied.chunk.list_kept_entries().filter(|entry| entry.action == Action::Folded);
    let folded_paths: FxHashSet<&str> = folds.map(|entry| entry.path.as_str()).collect();
    let probes = rewrites.iter().filter_map(|&(file, old, new)| {
        let (old, new) = (old?, new?);
        let successor = new.get_successor_path().filter(|_| folded_paths.contains(&**file.get_source_path()));
        Some(RecallProbe { old, new, folded_into: successor.and_then(|successor| after.get(successor)) })
    });
    recall_check::check_recall(probes, now, zone)
}

fn find_first_error(checks: impl ParallelIterator<Item = Result<()>>) -> Result<()> {
    checks.find_first(Result::is_err).unwrap_or(Ok(()))
}

fn check_links(
    after: &PostCommitView<'_>,
    writes: &[(&FileWrite, Option<&Memory>)],
    removed_paths: &FxHashSet<&str>,
) -> Result<()> {
    // An adopted file keeps its author's links; the `integrity` phase repairs those.
    // `undo` may restore a link that dangled before, and prose may mention any path.
    let checked_writes = writes.par_iter().filter(|(file, _)| !file.in_place && !file.restores);
    find_first_error(checked_writes.map(|(file, memory)| {
        let is_link = |target: &&String| memory.iter().flat_map(|new| &new.links).any(|link| link.target == **target);
        let new_references = file.effects.iter().flat_map(|effects| &effects.new_references);
        match new_references.filter(|target| !after.has_file(target)).find(is_link) {
            Some(target) => bail!("{} would link to {target}, which does not exist", file.path),
            None => Ok(()),
        }
    }))?;
    let find_dangling_link =
        |memory: &Memory| memory.links.iter().position(|link| removed_paths.contains(link.target.as_str()));
    if !removed_paths.is_empty()
        && let Some(memory) = after.find(|memory| find_dangling_link(memory).is_some())
        && let Some(link_index) = find_dangling_link(memory)
    {
        bail!("the link from {} to {} would dangle", memory.path, memory.links[link_index].target);
    }
    Ok(())
}

fn check_hashes(after: &PostCommitView<'_>, writes: &[(&FileWrite, Option<&Memory>)]) -> Result<()> {
    let paths_by_new_hash: FxHashMap<ContentHash, &str> =
        writes.iter().filter_map(|(file, _)| Some((file.effects.as_ref()?.takes_hash?, &*file.path))).collect();
    let is_duplicate = |memory: &Memory| {
        paths_by_new_hash.get(&memory.hash).is_some_and(|path| *path != memory.path && memory.requires_unique_hash())
    };
    if !paths_by_new_hash.is_empty()
        && let Some(duplicate) = after.find(is_duplicate)
    {
        bail!("{} would have the same text as {}", paths_by_new_hash[&duplicate.hash], duplicate.path);
    }
    Ok(())
}

/// Checks what a cycle must preserve when it rewrites `old` as `new`.
fn check_cycle_invariants(
    after: &PostCommitView<'_>,
    old: &Memory,
    new: Option<&Memory>,
    now: Time,
    zone: &Zone,
) -> Result<()> {
    let path = &old.path;
    ensure!(!old.is_task(), "{path} is a task");
    let Some(new) = new else { bail!("{path} would be deleted") };
    let get_authored_fields = |memory: &Memory| {
        (
            memory.kind,
            memory.confidence,
            memory.importance,
            memory.created,
            memory.updated,
            memory.get_meta_time(meta::VALID_UNTIL),
        )
    };
    ensure!(
        get_authored_fields(old) == get_authored_fields(new) && (old.hash == new.hash || old.get_page_kind().is_some()),
        "what the author said in {path} would change"
    );
    if new.path == old.path {
        return Ok(());
    }
    ensure!(new.compute_id() == old.compute_id(), "{path} would lose its history in the move");
    if old.is_archived() || !new.is_archived() {
        ensure!(old.is_archived() || old.get_exemption_reason().is_none(), "{path} is protected and would move");
        return Ok(());
    }
    match new.get_successor_path() {
        Some(successor) => {
            let successor = after.get(successor).filter(|successor| {
                !successor.is_archived()
                    && successor.list_link_targets(LinkRelation::Supersedes).any(|target| target == new.path)
            });
            ensure!(successor.is_some(), "{path} would be superseded by no live memory that links back to it");
        }
        None if old.is_expired(now, zone) => {}
        None => {
            ensure!(old.get_exemption_reason().is_none(), "{path} is protected and would be archived");
            ensure!(new.is_current(), "{path} would be archived where search no longer finds it");
        }
    }
    Ok(())
}
