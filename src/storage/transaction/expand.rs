//! Expands changes into one plan per file, adds link repairs, and rejects the changes that must not be made.
//!
//! Only this module keeps cycles from changing tasks, and every actor from changing uncommitted work.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{StagedFiles, Transaction};
use crate::domain::audit_log::{self, AuditEntry};
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::Actor;
use crate::domain::decisions::{self, Decision};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, Edit, Memory, meta, paths};
use crate::domain::snapshot::Snapshot;
use crate::storage::fs::SymlinkChecker;
use crate::storage::git::Oid;
use crate::util::encoding;
use crate::util::text::to_json_lines;

/// Everything that one commit does to one file.
#[derive(Default)]
pub(super) struct FilePlan {
    /// The file's path before the commit, or the path at which it is created.
    pub path: String,
    pub before: Option<Oid>,
    /// Replaces the contents before `edits` are applied.
    pub contents: Option<Vec<u8>>,
    pub edits: Vec<Edit>,
    pub moved_to: Option<String>,
    pub is_deleted: bool,
    pub is_created: bool,
    pub is_adopted: bool,
    /// Indexes into [`Expansion::entries`].
    pub change_indexes: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Expansion {
    pub entries: Vec<AuditEntry>,
    pub files: Vec<FilePlan>,
    pub new_decisions: Vec<Decision>,
    pub skipped: Vec<FileDiagnostic>,
}

struct Expander<'a> {
    transaction: &'a Transaction<'a>,
    files: StagedFiles<'a>,
    symlink_checker: SymlinkChecker<'a>,
    referrers: FxHashMap<String, Vec<&'a Memory>>,
    /// Both the old and the new path of each file in the expansion.
    file_index_by_path: FxHashMap<String, usize>,
    expansion: Expansion,
}

/// Adds to `withheld_paths` the paths that rejected changes would have created. A link to one is rejected too.
pub(super) fn expand_changes(
    transaction: &Transaction<'_>,
    changes: Vec<Change>,
    withheld_paths: &mut FxHashSet<String>,
) -> Result<Expansion> {
    let Transaction { snapshot, actor, .. } = transaction;
    let mut expander = Expander {
        transaction,
        files: transaction.open_staged_files()?,
        symlink_checker: SymlinkChecker::new(transaction.store.root()),
        referrers: find_referrers_of_removed_paths(transaction, &changes),
        file_index_by_path: FxHashMap::with_capacity_and_hasher(changes.len(), Default::default()),
        expansion: Expansion::default(),
    };
    let content_errors: Vec<_> = changes.par_iter().map(|change| validate_contents(change, snapshot, *actor)).collect();
    for (change, content_error) in changes.into_iter().zip(content_errors) {
        let is_vetoed = *actor == Actor::Cycle && change.decisions.iter().any(|key| snapshot.decisions.is_vetoed(key));
        if is_vetoed || adds_reference_to_any(&change, withheld_paths) {
            withheld_paths.extend(change.ops.into_iter().filter_map(into_new_path));
            continue;
        }
        let rejection_reason = match content_error {
            Some(cause) => Some(cause),
            None => expander.find_rejection_reason(&change)?,
        };
        match rejection_reason {
            Some(cause) => {
                expander.expansion.skipped.push(FileDiagnostic { path: change.path, cause });
                withheld_paths.extend(change.ops.into_iter().filter_map(into_new_path));
            }
            None => expander.add_change(change)?,
        }
    }
    expander.repair_new_links();
    Ok(expander.expansion)
}

/// Returns the reason why `actor` may not write the contents of a whole file in `change`, if there is one.
fn validate_contents(change: &Change, snapshot: &Snapshot, actor: Actor) -> Option<String> {
    change.ops.iter().find_map(|op| {
        let (Operation::Create { path, bytes } | Operation::Put { path, bytes } | Operation::Adopt { path, bytes }) =
            op
        else {
            return None;
        };
        let memory = paths::is_memory(path).then(|| format::parse(path, bytes).ok()).flatten()?.memory;
        if snapshot.decisions.is_forgotten(&memory.hash) {
            return Some(format!("its text {}", decisions::format_tombstone_error(memory.hash)));
        }
        (actor == Actor::Cycle && !matches!(op, Operation::Adopt { .. }) && memory.is_task())
            .then(|| "no cycle writes a task".to_owned())
    })
}

fn adds_reference_to_any(change: &Change, targets: &FxHashSet<String>) -> bool {
    change.ops.iter().any(|op| match op {
        Operation::Edit { edits, .. } => {
            edits.iter().filter_map(get_added_reference).any(|target| targets.contains(target))
        }
        _ => false,
    })
}

/// Returns the path that `op` creates or moves a file to.
fn into_new_path(op: Operation) -> Option<String> {
    if let Operation::Create { path, .. } | Operation::Move { to: path, .. } = op { Some(path) } else { None }
}

fn get_added_reference(edit: &Edit) -> Option<&str> {
    match edit {
        Edit::AddLink(link) => Some(&link.target),
        Edit::SetMeta(name, href) if name == meta::SUPERSEDED_BY => Some(href.trim_start_matches('/')),
        _ => None,
    }
}

fn get_removed_path(op: &Operation) -> Option<&str> {
    if let Operation::Move { from: path, .. } | Operation::Delete { path } = op { Some(path) } else { None }
}

fn find_referrers_of_removed_paths<'a>(
    transaction: &'a Transaction<'_>,
    changes: &[Change],
) -> FxHashMap<String, Vec<&'a Memory>> {
    let removed_paths = changes.iter().flat_map(|change| &change.ops).filter_map(get_removed_path);
    let mut referrers: FxHashMap<String, Vec<&Memory>> =
        removed_paths.map(|path| (path.to_owned(), Vec::new())).collect();
    if !referrers.is_empty() {
        for memory in transaction.snapshot.iter() {
            for target in memory.list_references() {
                if let Some(memories) = referrers.get_mut(target)
                    && memories.last().is_none_or(|last| last.path != memory.path)
                {
                    memories.push(memory);
                }
            }
        }
    }
    referrers
}

impl Expander<'_> {
    /// Returns the reason why `change` cannot be made now, if there is one.
    fn find_rejection_reason(&mut self, change: &Change) -> Result<Option<String>> {
        let mut created_paths = FxHashSet::default();
        for op in &change.ops {
            if let Some(cause) = self.find_filter_on_edited_files(op)? {
                return Ok(Some(cause));
            }
            if let Operation::Create { path, .. } | Operation::Put { path, .. } | Operation::Adopt { path, .. } = op {
                ensure!(paths::is_contained(path), "{path:?} is not a path inside the store");
                if let Some(cause) = self.check_destination(path)? {
                    return Ok(Some(cause));
                }
            }
            if let Some(path) = self.get_existing_path(op)
                && !created_paths.contains(path)
                && let Some(cause) = self.check_existing_path(path, op)?
            {
                return Ok(Some(cause));
            }
            if let Operation::Create { path, .. } | Operation::Move { to: path, .. } = op {
                if let Some(cause) = self.check_new_path(path, &created_paths)? {
                    return Ok(Some(cause));
                }
                created_paths.insert(path.as_str());
            }
            if let Some(path) = get_removed_path(op)
                && let Some(cause) = self.check_referrers(path)
            {
                return Ok(Some(cause));
            }
        }
        Ok(None)
    }

    /// Returns the path of the existing file that `op` edits, replaces, moves or deletes.
    fn get_existing_path<'b>(&self, op: &'b Operation) -> Option<&'b str> {
        match op {
            Operation::Move { from: path, .. } | Operation::Edit { path, .. } | Operation::Delete { path } => {
                Some(path)
            }
            Operation::Put { path, .. } if self.transaction.snapshot.is_path_taken(path) => Some(path),
            Operation::Put { .. } | Operation::Create { .. } | Operation::Adopt { .. } | Operation::Decide { .. } => {
                None
            }
        }
    }

    /// Returns the reason why `op` cannot change the existing file at `path`, if there is one.
    fn check_existing_path(&mut self, path: &str, op: &Operation) -> Result<Option<String>> {
        let is_missing = match self.file_index_by_path.get(path) {
            Some(&index) => {
                let plan = &self.expansion.files[index];
                plan.is_deleted || (plan.moved_to.is_some() && get_removed_path(op).is_some())
            }
            None => self.files.find_id(path)?.is_none() && !self.transaction.snapshot.dirty_paths.contains(path),
        };
        if is_missing {
            return Ok(Some(format!("{path} is no longer there")));
        }
        Ok(self.check_writable(path).map(|cause| format!("{path} {cause}")))
    }

    /// Returns the reason why `path` cannot be created, if there is one. `created_paths` are those of the same change.
    fn check_new_path(&mut self, path: &str, created_paths: &FxHashSet<&str>) -> Result<Option<String>> {
        ensure!(paths::is_contained(path), "{path:?} is not a path inside the store");
        if self.transaction.snapshot.is_path_taken(path)
            || self.file_index_by_path.contains_key(path)
            || self.files.find_id(path)?.is_some()
            || created_paths.contains(path)
        {
            return Ok(Some(format!("{path} is taken")));
        }
        self.check_destination(path)
    }

    /// Returns the reason why a link to `removed_path` cannot be repaired, if there is one.
    fn check_referrers(&self, removed_path: &str) -> Option<String> {
        if let Some(referrer) = self.transaction.snapshot.find_dirty_referrer(removed_path) {
            return Some(format!("{referrer} links to it and has uncommitted changes"));
        }
        self.referrers[removed_path].iter().find_map(|referrer| {
            let cause = self.check_writable(&referrer.path)?;
            Some(format!("{} links to it and {cause}", referrer.path))
        })
    }

    fn check_writable(&self, path: &str) -> Option<&'static str> {
        let snapshot = &self.transaction.snapshot;
        if snapshot.dirty_paths.contains(path) {
            Some("has uncommitted changes")
        } else {
            (self.transaction.actor == Actor::Cycle && snapshot.get(path).is_some_and(Memory::is_task))
                .then_some("is a task")
        }
    }

    fn find_filter(&self, path: &str) -> Result<Option<String>> {
        let is_filtered = self.transaction.repo.is_filtered(path)?;
        Ok(is_filtered.then(|| format!("{path} has a git filter, which Dormouse does not run")))
    }

    /// Checks the existing files that `op` rewrites, link repairs included. A filter may be newer than its file.
    fn find_filter_on_edited_files(&self, op: &Operation) -> Result<Option<String>> {
        let edited_path = match op {
            Operation::Edit { path, .. } | Operation::Move { from: path, .. } => Some(path.as_str()),
            Operation::Decide { .. } => Some(decisions::FILE_PATH),
            _ => None,
        };
        let referrers = get_removed_path(op).into_iter().flat_map(|path| &self.referrers[path]);
        let mut paths = edited_path.into_iter().chain(referrers.map(|referrer| referrer.path.as_str()));
        paths.find_map(|path| self.find_filter(path).transpose()).transpose()
    }

    fn check_destination(&mut self, path: &str) -> Result<Option<String>> {
        if let Some(cause) = self.find_filter(path)? {
            return Ok(Some(cause));
        }
        if self.symlink_checker.has_real_parents(path) {
            return Ok(None);
        }
        Ok(Some(format!("{} is not a real directory, and symbolic links are not followed", paths::get_directory(path))))
    }

    fn get_or_insert_plan(&mut self, path: &str, change_index: u32) -> Result<&mut FilePlan> {
        let index = match self.file_index_by_path.get(path) {
            Some(index) => *index,
            None => {
                let before = self.files.find_id(path)?;
                self.expansion.files.push(FilePlan { path: path.to_owned(), before, ..FilePlan::default() });
                self.file_index_by_path.insert(path.to_owned(), self.expansion.files.len() - 1);
                self.expansion.files.len() - 1
            }
        };
        let plan = &mut self.expansion.files[index];
        if plan.change_indexes.last() != Some(&change_index) {
            plan.change_indexes.push(change_index);
        }
        Ok(plan)
    }

    fn add_change(&mut self, change: Change) -> Result<()> {
        let Change { action, path, mut reason, mut decisions, ops } = change;
        reason.shrink_to_fit();
        decisions.shrink_to_fit();
        let change_index = self.expansion.entries.len() as u32;
        // `remember` keeps no audit log.
        let digest = ops.iter().find_map(|op| match op {
            Operation::Create { bytes, .. } if action != Action::Written => Some(audit_log::digest_contents(bytes)),
            _ => None,
        });
        self.expansion.entries.push(AuditEntry { action, path, to: None, reason, decisions, also: Vec::new(), digest });
        for op in ops {
            let is_created = matches!(op, Operation::Create { .. });
            let is_adopted = matches!(op, Operation::Adopt { .. });
            match op {
                Operation::Create { path, bytes }
                | Operation::Adopt { path, bytes }
                | Operation::Put { path, bytes } => {
                    let plan = self.get_or_insert_plan(&path, change_index)?;
                    plan.contents = Some(bytes);
                    plan.is_created = is_created;
                    plan.is_adopted = is_adopted;
                }
                Operation::Edit { path, edits } => match &mut self.get_or_insert_plan(&path, change_index)?.edits {
                    planned if planned.is_empty() => *planned = edits,
                    planned => planned.extend(edits),
                },
                Operation::Move { from, to } => {
                    let plan = self.get_or_insert_plan(&from, change_index)?;
                    plan.moved_to = Some(to.clone());
                    // A link to itself is not among a memory's links, but would be one after the move.
                    plan.edits.push(Edit::Retarget { from: from.clone(), to: Some(to.clone()) });
                    self.file_index_by_path.insert(to.clone(), self.file_index_by_path[&from]);
                    self.repair_links(&from, Some(to), change_index)?;
                }
                Operation::Delete { path } => {
                    self.get_or_insert_plan(&path, change_index)?.is_deleted = true;
                    self.repair_links(&path, None, change_index)?;
                }
                Operation::Decide { key, yes } => {
                    self.append_decision(Decision { key, yes, at: self.transaction.now }, change_index)?
                }
            }
        }
        Ok(())
    }

    fn repair_links(&mut self, from: &str, to: Option<String>, change_index: u32) -> Result<()> {
        for referrer in self.referrers[from].clone() {
            self.get_or_insert_plan(&referrer.path, change_index)?
                .edits
                .push(Edit::Retarget { from: from.to_owned(), to: to.clone() });
        }
        Ok(())
    }

    /// Repairs the links that this same commit adds to a file that it also moves.
    fn repair_new_links(&mut self) {
        let moves = self
            .expansion
            .files
            .iter()
            .filter_map(|plan| Some((plan.path.clone(), (plan.moved_to.clone()?, *plan.change_indexes.first()?))));
        let moves: FxHashMap<String, (String, u32)> = moves.collect();
        if moves.is_empty() {
            return;
        }
        for plan in &mut self.expansion.files {
            let written = plan.contents.as_ref().and_then(|bytes| format::parse(&plan.path, bytes).ok());
            let added_references = plan.edits.iter().filter_map(get_added_reference);
            let stale_references: Vec<_> = added_references
                .chain(written.iter().flat_map(|parsed| parsed.memory.list_references()))
                .filter_map(|target| moves.get_key_value(target))
                .collect();
            for (from, (to, change_index)) in stale_references {
                plan.edits.push(Edit::Retarget { from: from.clone(), to: Some(to.clone()) });
                plan.change_indexes.push(*change_index);
            }
        }
    }

    fn append_decision(&mut self, decision: Decision, change_index: u32) -> Result<()> {
        let transaction = self.transaction;
        let plan = self.get_or_insert_plan(decisions::FILE_PATH, change_index)?;
        let mut lines = match plan.contents.take() {
            Some(lines) => lines,
            None => {
                encoding::decode(&transaction.read_file(decisions::FILE_PATH)?.unwrap_or_default())?.as_bytes().to_vec()
            }
        };
        if lines.last().is_some_and(|byte| *byte != b'\n') {
            lines.push(b'\n');
        }
        lines.extend(to_json_lines([&decision]));
        plan.contents = Some(lines);
        self.expansion.new_decisions.push(decision);
        Ok(())
    }
}
