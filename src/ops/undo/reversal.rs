//! Plans the changes that revert one recorded commit in the current tree.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ownership;
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::PhaseId;
use crate::domain::decision_key::DecisionKey;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, ContentHash, Edit, Memory, entity, paths};
use crate::domain::snapshot::{MovedPathResolver, Snapshot};
use crate::domain::{audit_log, decisions};
use crate::storage::transaction::{RecordedCommit, RecordedFile, StagedFiles, Transaction};

#[derive(Default)]
pub(super) struct ReversalPlan {
    pub changes: Vec<Change>,
    /// The resulting paths of the memories that it edits or moves.
    pub memory_paths: Vec<String>,
    /// The normal forms of the people whose pages it deletes.
    pub deleted_people: Vec<String>,
    pub left_alone: Vec<FileDiagnostic>,
    /// Whether uncommitted work blocks a part of it.
    pub can_retry: bool,
}

/// What to do about one file of the commit.
enum ReversalAction {
    /// The file is deleted, or already reverted.
    Skip,
    Reverse(ReversalStep),
    /// It stays as it is, for this reason.
    Keep(String),
    /// Like `Keep`, until the uncommitted work is committed or discarded.
    Defer(String),
}

struct ReversalStep {
    /// Where the file is now.
    path: String,
    moved_to: Option<String>,
    /// `None` deletes it.
    bytes: Option<Vec<u8>>,
}

pub(super) struct ReversalPlanner<'a> {
    transaction: &'a Transaction<'a>,
    snapshot: &'a Snapshot,
    files: StagedFiles<'a>,
    commit: &'a RecordedCommit,
    run: &'a str,
    path_resolver: MovedPathResolver<'a>,
    live_paths_by_hash: FxHashMap<ContentHash, &'a str>,
    /// By path: the files outside the commit that point at a file which it created.
    referrers: FxHashMap<&'a str, Vec<&'a Memory>>,
}

impl<'a> ReversalPlanner<'a> {
    pub(super) fn new(transaction: &'a Transaction<'a>, commit: &'a RecordedCommit, run: &'a str) -> Result<Self> {
        let snapshot = transaction.snapshot();
        let path_resolver = MovedPathResolver::new(snapshot);
        let live = snapshot.iter().filter(|memory| memory.requires_unique_hash());
        let live_paths_by_hash = live.map(|memory| (memory.hash, memory.path.as_str())).collect();
        let created = commit.files.iter().filter(|file| file.before.is_none());
        let mut referrers: FxHashMap<&str, Vec<&Memory>> =
            created.filter_map(|file| Some((path_resolver.resolve_path(&file.path)?, Vec::new()))).collect();
        if !referrers.is_empty() {
            let recorded = commit.files.iter().filter(|file| !file.change_indexes.is_empty());
            let own_paths: FxHashSet<&str> =
                recorded.filter_map(|file| path_resolver.resolve_path(&file.path)).collect();
            for memory in snapshot.iter().filter(|memory| !own_paths.contains(memory.path.as_str())) {
                for target in memory.list_references() {
                    if let Some(target_referrers) = referrers.get_mut(target) {
                        target_referrers.push(memory);
                    }
                }
            }
        }
        Ok(Self {
            transaction,
            snapshot,
            files: transaction.open_staged_files()?,
            commit,
            run,
            path_resolver,
            live_paths_by_hash,
            referrers,
        })
    }

    pub(super) fn build_plan(mut self) -> Result<ReversalPlan> {
        let commit = self.commit;
        let mut plan = ReversalPlan::default();
        let mut steps = Vec::new();
        let mut blocked_changes = FxHashSet::<u32>::default();
        // A file that no entry names was amended into the commit. Created files go first, since they free their hashes.
        let mut files: Vec<&RecordedFile> =
            commit.files.iter().filter(|file| !file.change_indexes.is_empty()).collect();
        files.sort_by_key(|file| file.before.is_some());
        for file in files {
            let cause = match self.plan_file(file)? {
                ReversalAction::Skip => continue,
                ReversalAction::Reverse(step) => {
                    steps.push((file, step));
                    continue;
                }
                ReversalAction::Keep(cause) => cause,
                ReversalAction::Defer(cause) => {
                    plan.can_retry = true;
                    cause
                }
            };
            // If the main file of a change or a file that it created is kept, its other edits are kept too.
            let source_path = file.moved_from.as_ref().unwrap_or(&file.path);
            let is_blocked =
                |change: &&u32| file.before.is_none() || commit.entries[**change as usize].path == *source_path;
            blocked_changes.extend(file.change_indexes.iter().filter(is_blocked));
            plan.left_alone.push(FileDiagnostic { path: file.path.clone(), cause });
        }
        steps.retain(|(file, _)| !file.change_indexes.iter().all(|change| blocked_changes.contains(change)));

        let restored_paths: FxHashSet<String> = steps.iter().filter_map(|(_, step)| step.moved_to.clone()).collect();
        for (_, step) in steps {
            if step.bytes.is_some() {
                plan.memory_paths.push(step.moved_to.as_ref().unwrap_or(&step.path).clone());
            } else if let Some(page) = self.snapshot.get(&step.path).filter(|memory| memory.get_page_kind().is_some()) {
                plan.deleted_people.extend(page.list_person_entities().map(entity::normalize_entity));
            }
            plan.changes.push(self.build_change(step, &restored_paths));
        }
        let mut decision_change = self.build_vetoes();
        if !plan.can_retry {
            decision_change
                .ops
                .push(Operation::Decide { key: decisions::get_undone_key(self.run, &commit.source), yes: true });
        }
        plan.changes.push(decision_change);
        Ok(plan)
    }

    fn build_vetoes(&self) -> Change {
        let reason = format!("no later cycle repeats the {} decisions of run {}", self.commit.source, self.run);
        let mut change = Change::new(Action::Decided, decisions::FILE_PATH, reason);
        let keys: BTreeSet<&DecisionKey> = self.commit.entries.iter().flat_map(|entry| &entry.decisions).collect();
        for key in keys {
            if !self.snapshot.decisions.is_vetoed(key) && !self.contains_forgotten_path(key.as_str()) {
                change.ops.push(Operation::Decide { key: key.clone(), yes: false });
            }
        }
        change
    }

    fn plan_file(&mut self, file: &RecordedFile) -> Result<ReversalAction> {
        let is_split = |change: &u32| self.commit.entries[*change as usize].action == Action::Split;
        if self.commit.source == PhaseId::EntityResolution && file.change_indexes.iter().any(is_split) {
            let cause =
                format!("the next cycle would split the name again; withdraw a split in {}", decisions::FILE_PATH);
            return Ok(ReversalAction::Keep(cause));
        }
        let before = file.before.map(|blob| self.transaction.repo().read_blob(blob)).transpose()?;
        if !paths::is_memory(&file.path) {
            return self.plan_record(file, before);
        }
        let Some(after) = file.after.map(|blob| self.transaction.repo().read_blob(blob)).transpose()? else {
            return Ok(ReversalAction::Skip);
        };
        let Ok(written) = format::parse(&file.path, &after).map(|parsed| parsed.memory) else {
            return Ok(ReversalAction::Keep("somebody has amended it".to_owned()));
        };
        let candidates = [
            Some(file.path.as_str()),
            self.path_resolver.resolve_path(&file.path),
            self.path_resolver.resolve_path(written.get_original_path()),
        ];
        let mut memories = candidates.into_iter().flatten().filter_map(|path| self.snapshot.get(path));
        let Some(memory) = memories.find(|memory| memory.created == written.created) else {
            let is_silent = before.is_none() || self.is_forgotten_path(&file.path) || written.get_page_kind().is_some();
            return Ok(if is_silent {
                ReversalAction::Skip
            } else {
                ReversalAction::Keep("it is no longer in the store".to_owned())
            });
        };
        if self.snapshot.dirty_paths.contains(&memory.path) {
            return Ok(ReversalAction::Defer("it has uncommitted changes".to_owned()));
        }
        let is_path_vacated = before.is_none() || file.moved_from.is_some();
        if is_path_vacated && let Some(referrer) = self.snapshot.find_dirty_referrer(&memory.path) {
            return Ok(ReversalAction::Defer(format!("{referrer} links to it and has uncommitted changes")));
        }
        match before {
            None => Ok(self.plan_created_file(file, memory, &written, &after)),
            Some(before) => self.plan_edited_file(file, memory, before, &after),
        }
    }

    /// A listing or another record that has been rewritten since is already up to date.
    fn plan_record(&mut self, file: &RecordedFile, before: Option<Vec<u8>>) -> Result<ReversalAction> {
        let text = before.as_deref().map(String::from_utf8_lossy).unwrap_or_default();
        let is_forgotten =
            self.snapshot.decisions.tombstones.find_in_text(&text).is_some() || self.contains_forgotten_path(&text);
        if self.files.find_id(&file.path)? != file.after || is_forgotten || self.commit.is_rewritten {
            return Ok(ReversalAction::Skip);
        }
        Ok(ReversalAction::Reverse(ReversalStep { path: file.path.clone(), moved_to: None, bytes: before }))
    }

    fn plan_created_file(
        &mut self,
        file: &RecordedFile,
        memory: &Memory,
        written: &Memory,
        after: &[u8],
    ) -> ReversalAction {
        if self.commit.is_rewritten {
            let mut digests = file
                .change_indexes
                .iter()
                .filter_map(|change| self.commit.entries[*change as usize].digest.as_ref())
                .peekable();
            // Format version 1 recorded no digest. A page has `has_additions` to show manual edits.
            let is_unrecorded_page = digests.peek().is_none() && written.get_page_kind().is_some();
            if !is_unrecorded_page && !digests.any(|digest| *digest == audit_log::digest_contents(after)) {
                return ReversalAction::Keep("its commit was amended, and it is not as the run wrote it".to_owned());
            }
        }
        if !ownership::is_only_curated(memory, written) {
            return ReversalAction::Keep("somebody has added to it since".to_owned());
        }
        let referrers = self.referrers.get(memory.path.as_str()).map_or(&[][..], Vec::as_slice);
        if let Some(cause) = ownership::find_dependency(self.snapshot, memory, written, referrers) {
            return ReversalAction::Keep(cause);
        }
        if memory.requires_unique_hash() {
            self.live_paths_by_hash.remove(&memory.hash);
        }
        ReversalAction::Reverse(ReversalStep { path: memory.path.clone(), moved_to: None, bytes: None })
    }

    fn plan_edited_file(
        &mut self,
        file: &RecordedFile,
        memory: &'a Memory,
        before: Vec<u8>,
        after: &[u8],
    ) -> Result<ReversalAction> {
        // An earlier attempt may have moved it back.
        let moved_to = file.moved_from.clone().filter(|from| *from != memory.path);
        if let Some(from) = &moved_to
            && let Some(cause) = self.find_move_back_conflict(memory, file, from)
        {
            return Ok(ReversalAction::Keep(cause));
        }
        let current = self.files.read(&memory.path)?.unwrap_or_default();
        // A page may have been amended on a review branch, which `merge` commits anew.
        let has_amended_page =
            memory.has_additions && format::parse(&memory.path, &before).is_ok_and(|old| !old.memory.has_additions);
        let bytes = if current == after && !self.commit.is_rewritten && !has_amended_page {
            before
        } else {
            let mut edits = format::compute_revert_edits(&before, after, &current)?;
            if self.commit.is_rewritten {
                edits.retain(|edit| ownership::reverses_work_of(&self.commit.source, edit));
            }
            format::apply_edits(&current, &edits)?
        };
        if format::parse(&memory.path, &bytes).is_ok_and(|old| self.restores_forgotten_text(&old, memory)) {
            return Ok(ReversalAction::Keep("its earlier version quotes a memory that is gone".to_owned()));
        }
        Ok(ReversalAction::Reverse(ReversalStep { path: memory.path.clone(), moved_to, bytes: Some(bytes) }))
    }

    fn restores_forgotten_text(&self, old: &format::ParsedMemory, current: &Memory) -> bool {
        let tombstones = &self.snapshot.decisions.tombstones;
        let cites_missing =
            old.memory.cites.iter().any(|cited| self.is_missing(cited) && !current.cites.contains(cited));
        cites_missing
            || (old.memory.hash != current.hash && tombstones.find_in_memory(&old.memory, &old.text).is_some())
    }

    fn is_missing(&self, path: &str) -> bool {
        !self.snapshot.is_path_taken(path) && self.path_resolver.resolve_path(path).is_none()
    }

    fn is_forgotten_path(&self, path: &str) -> bool {
        self.snapshot.decisions.tombstones.has_file_name(path) && self.is_missing(path)
    }

    fn contains_forgotten_path(&self, text: &str) -> bool {
        audit_log::redact_paths(text, |path| self.is_forgotten_path(path)) != text
    }

    fn find_move_back_conflict(&mut self, memory: &'a Memory, file: &RecordedFile, from: &str) -> Option<String> {
        if memory.path != file.path {
            return Some(format!("it has moved again since, to {}", memory.path));
        }
        if self.snapshot.is_path_taken(from) {
            return Some(format!("{from} is taken"));
        }
        if paths::is_archived(from) {
            return None;
        }
        let live_path = *self.live_paths_by_hash.entry(memory.hash).or_insert(&memory.path);
        (live_path != memory.path).then(|| format!("{live_path} has the same text"))
    }

    /// A link that is put back follows its target if that has moved since, and is left out if that was forgotten.
    fn build_change(&self, step: ReversalStep, restored_paths: &FxHashSet<String>) -> Change {
        let ReversalStep { path, moved_to, bytes } = step;
        let change =
            Change::new(Action::Undone, &path, format!("reverses the {} of run {}", self.commit.source, self.run));
        let Some(bytes) = bytes else { return change.with_operation(Operation::Delete { path }) };
        let restored = paths::is_memory(&path).then(|| format::parse(&path, &bytes).ok()).flatten();
        let mut repairs = Vec::new();
        for target in restored.iter().flat_map(|parsed| parsed.memory.list_references()) {
            if self.snapshot.is_path_taken(target) || restored_paths.contains(target) {
                continue;
            }
            let new_path = self.path_resolver.resolve_path(target).map(str::to_owned);
            if new_path.is_some() || self.is_forgotten_path(target) {
                repairs.push(Edit::Retarget { from: target.to_owned(), to: new_path });
            }
        }
        let change = change.put_file(bytes).edit_file(repairs);
        match moved_to {
            Some(to) => change.with_operation(Operation::Move { from: path, to }),
            None => change,
        }
    }
}
