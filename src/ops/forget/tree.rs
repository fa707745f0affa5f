//! Removes what the tombstones cover from the tree: memories, links to them, pages, and recorded paths.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;

use anyhow::Result;

use super::arcs;
use crate::curation::phases;
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::{CommandId, PhaseId};
use crate::domain::format::page::PageBuilder;
use crate::domain::format::{Edit, LinkRelation, Memory, MemoryType, meta, paths};
use crate::domain::run_mode::RunMode;
use crate::domain::snapshot::{MovedPathResolver, Snapshot};
use crate::domain::{audit_log, decisions};
use crate::ops::phase_runner::PhaseRunner;
use crate::storage::store::Store;
use crate::storage::transaction::{PendingCommit, Transaction};
use crate::util::encoding;
use crate::util::error::RequestError;
use crate::util::time::Time;

const COMMAND: CommandId = CommandId::Forget;

/// Stages the deletion of `targets` with their `tombstone`, and of whatever else the tombstones cover.
///
/// It stages nothing if the tree holds no such thing. `transaction` must have loaded every memory.
pub(super) fn stage_removal(
    store: &Store,
    transaction: &mut Transaction<'_>,
    tombstone: Option<Change>,
    targets: &[Memory],
    now: Time,
) -> Result<()> {
    let mut removed = targets.to_vec();
    let index = store.open_index()?;
    // Another clone may have moved or written a copy while this one forgot it.
    for hash in transaction.snapshot().decisions.tombstones.list_memory_hashes() {
        let copies = index.list_by_hash(hash)?.into_iter().filter_map(|copy| transaction.snapshot().get(&copy.path));
        removed.extend(copies.filter(|copy| copy.hash == *hash && !copy.is_task() && !targets.contains(copy)).cloned());
    }
    let mut deletions: Vec<Change> =
        removed.iter().map(|memory| build_deletion(&memory.path, "the user asked to forget it")).collect();
    if let Some(tombstone) = tombstone {
        deletions[0].ops.extend(tombstone.ops);
    }
    transaction.stage_all(COMMAND, deletions)?;

    let forgotten_paths = ForgottenPaths::new(transaction);
    let mut quoting_paths = Vec::new();
    let mut repairs = Vec::new();
    for memory in transaction.snapshot().iter() {
        // An arc's summary may draw on a member that its lists leave out.
        let has_removed_member = || {
            removed.iter().any(|member| member.list_link_targets(LinkRelation::PartOf).any(|arc| arc == memory.path))
        };
        let is_forgotten =
            |path: &String| removed.iter().any(|deleted| deleted.path == *path) || forgotten_paths.contains(path);
        if memory.get_meta(meta::PAGE).is_some() && (memory.cites.iter().any(is_forgotten) || has_removed_member()) {
            quoting_paths.push(memory.path.clone());
        }
        let targets = memory.links.iter().map(|link| link.target.as_str()).chain(memory.get_successor_path());
        let edits: Vec<Edit> = targets
            .filter(|target| forgotten_paths.contains(target))
            .map(|target| Edit::Retarget { from: target.to_owned(), to: None })
            .collect();
        let tombstones = &transaction.snapshot().decisions.tombstones;
        if memory.get_meta(meta::REASON).is_some_and(|reason| tombstones.find_in_text(reason).is_some()) {
            let change = Change::new(Action::Repaired, &memory.path, "its reason quoted a memory that was forgotten");
            repairs.push(change.edit_file(vec![Edit::clear_meta(meta::REASON)]));
        }
        if !edits.is_empty() {
            repairs.push(
                Change::new(Action::Repaired, &memory.path, "it linked to a memory that was forgotten")
                    .edit_file(edits),
            );
        }
    }
    drop(forgotten_paths);
    transaction.stage_all(COMMAND, repairs)?;
    if !removed.is_empty() || !quoting_paths.is_empty() {
        rebuild_pages(store, transaction, &quoting_paths, &removed, now)?;
    }
    redact_records(store, transaction)
}

fn build_deletion(path: &str, reason: &str) -> Change {
    Change::new(Action::Forgotten, path, reason).with_operation(Operation::Delete { path: path.to_owned() })
}

/// The paths that only forgotten memories, and the pages that went with them, have had.
struct ForgottenPaths<'a> {
    snapshot: &'a Snapshot,
    path_resolver: MovedPathResolver<'a>,
    /// The paths that the transaction has deleted so far.
    deleted_paths: Vec<String>,
}

impl<'a> ForgottenPaths<'a> {
    fn new(transaction: &'a Transaction<'_>) -> Self {
        let entries =
            transaction.pending_commits().iter().flat_map(PendingCommit::list_entries).map(|entry| entry.path);
        let deleted_paths =
            entries.filter(|path| paths::is_memory(path) && transaction.snapshot().get(path).is_none()).collect();
        Self {
            snapshot: transaction.snapshot(),
            path_resolver: MovedPathResolver::new(transaction.snapshot()),
            deleted_paths,
        }
    }

    fn contains(&self, path: &str) -> bool {
        if self.snapshot.is_path_taken(path) {
            return false;
        }
        let is_deleted =
            self.deleted_paths.iter().any(|deleted| paths::get_file_name(deleted) == paths::get_file_name(path));
        (is_deleted || self.snapshot.decisions.tombstones.has_file_name(path))
            && self.path_resolver.resolve_path(path).is_none()
    }
}

/// Redacts the forgotten paths in the audit log, including the staged entries, and in the keys of decisions.
fn redact_records(store: &Store, transaction: &mut Transaction<'_>) -> Result<()> {
    let forgotten_paths = ForgottenPaths::new(transaction);
    let mut change =
        Change::new(Action::Recorded, audit_log::DIRECTORY, "earlier reasons no longer name what was forgotten");
    let mut files = transaction.open_staged_files()?;
    for path in store.list_audit_log_files()?.into_iter().chain([decisions::FILE_PATH.to_owned()]) {
        let Some(bytes) = files.read(&path)? else { continue };
        // A file that is not text is not one that Dormouse wrote.
        let Ok(text) = encoding::decode(&bytes) else { continue };
        if let Cow::Owned(redacted) = audit_log::redact_entries(&text, |path| forgotten_paths.contains(path)) {
            change.ops.push(Operation::Put { path, bytes: redacted.into_bytes() });
        }
    }
    let mut redacted_paths = forgotten_paths.deleted_paths.clone();
    redacted_paths
        .extend(forgotten_paths.deleted_paths.iter().map(|path| paths::strip_archive_prefix(path).to_owned()));
    drop(files);
    drop(forgotten_paths);
    transaction.set_redacted_paths(redacted_paths);
    transaction.stage_all(COMMAND, vec![change])
}

/// Reruns the phases that quote memories, and stages only their updates to existing pages and records.
fn rebuild_pages(
    store: &Store,
    transaction: &mut Transaction<'_>,
    quoting_paths: &[String],
    removed: &[Memory],
    now: Time,
) -> Result<()> {
    let rerun = |transaction: &mut Transaction<'_>, phase, action| {
        rerun_phase(store, transaction, phase, action, quoting_paths, now)
    };
    rerun(transaction, PhaseId::PersonFiles, Action::PersonUpdated)?;
    if quoting_paths
        .iter()
        .any(|path| transaction.snapshot().get(path).is_some_and(|page| page.kind == MemoryType::Arc))
    {
        rerun(transaction, PhaseId::ArcSynthesis, Action::ArcUpdated)?;
    }
    let changes = plan_remaining_pages(transaction, quoting_paths);
    transaction.stage_all(COMMAND, changes)?;
    let renames = arcs::plan_renames(transaction.snapshot(), quoting_paths, removed);
    transaction.stage_all(COMMAND, renames)?;
    rerun(transaction, PhaseId::TaskSkipping, Action::Recorded)?;
    rerun(transaction, PhaseId::Integrity, Action::Recorded)
}

/// Stages the changes of `phase` that have `action`. Fails if a page in `quoting_paths` cannot be written.
fn rerun_phase(
    store: &Store,
    transaction: &mut Transaction<'_>,
    phase: PhaseId,
    action: Action,
    quoting_paths: &[String],
    now: Time,
) -> Result<()> {
    let stop_flag = AtomicBool::new(false);
    // A dry run reads the model's cached answers, so that unaffected pages keep their summaries.
    let mut runner = PhaseRunner::new(store, now, RunMode::DryRun, &stop_flag)?;
    let mut changes = Vec::from_iter(runner.plan_phase(phases::select_phases(&[phase])[0], transaction)?.changes);
    changes.retain(|change| {
        change.action == action && (action != Action::ArcUpdated || quoting_paths.contains(&change.path))
    });
    let skipped = transaction.stage(COMMAND, changes)?;
    if let Some(page) = skipped.iter().find(|diagnostic| quoting_paths.contains(&diagnostic.path)) {
        let message = format!("{} quotes it and cannot be rewritten: {}", page.path, page.cause);
        return Err(RequestError::Conflict(message).into());
    }
    Ok(())
}

/// Deletes or empties the pages that no phase has rebuilt: archived pages, and pages that had no other source.
fn plan_remaining_pages(transaction: &Transaction<'_>, quoting_paths: &[String]) -> Vec<Change> {
    let forgotten_paths = ForgottenPaths::new(transaction);
    let is_forgotten = |path: &String| forgotten_paths.deleted_paths.contains(path) || forgotten_paths.contains(path);
    let reason = "it was built from a memory that was forgotten";
    let mut changes = Vec::new();
    for page in quoting_paths.iter().filter_map(|path| transaction.snapshot().get(path)) {
        if !page.cites.is_empty() && !page.cites.iter().any(is_forgotten) {
            continue;
        }
        if !page.has_additions && page.get_meta(meta::ALIAS).is_none() {
            changes.push(build_deletion(&page.path, reason));
        } else if page.is_archived()
            && let Some(kind) = page.get_page_kind()
        {
            let claim = format!("{} is no longer kept up to date.", page.path);
            let edits = PageBuilder::new(kind, &page.title, &claim, "").compute_edits(page);
            changes.push(Change::new(Action::Forgotten, &page.path, reason).edit_file(edits));
        }
    }
    changes
}
