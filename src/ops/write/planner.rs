//! Turns each memory of a batch into a change: a new file, or new labels for the memory that it repeats.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{PathAllocator, PreparedMemory, WriteOptions, WriteOutcome, conflicts};
use crate::curation::repeats::{self, SameTextGroup};
use crate::domain::change::{Action, Change};
use crate::domain::decisions::{self, Decisions};
use crate::domain::format::{ContentHash, Edit, Memory, MemoryState, TaskStatus, entity, meta};
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::util::error::RequestError;
use crate::util::time::{Time, Zone};

pub(super) struct WritePlanner<'a> {
    index: &'a Index,
    zone: &'a Zone,
    now: Time,
    options: WriteOptions,
    path_allocator: PathAllocator<'a>,
    decisions: Decisions,
    /// By text hash: the stored memories, and those of this batch.
    same_texts: FxHashMap<ContentHash, SameTextGroup>,
    new_hashes: FxHashSet<ContentHash>,
    superseded_paths: FxHashSet<String>,
    /// By path: the memories that the batch said again.
    repeated_memories: BTreeMap<String, Memory>,
    changes: Vec<Change>,
}

impl<'a> WritePlanner<'a> {
    pub(super) fn new(store: &'a Store, index: &'a Index, options: WriteOptions, now: Time) -> Result<Self> {
        Ok(Self {
            index,
            zone: store.get_zone(),
            now,
            options,
            path_allocator: PathAllocator::new(index, now),
            decisions: store.load_decisions()?,
            same_texts: FxHashMap::default(),
            new_hashes: FxHashSet::default(),
            superseded_paths: FxHashSet::default(),
            repeated_memories: BTreeMap::new(),
            changes: Vec::new(),
        })
    }

    pub(super) fn add(&mut self, mut new: PreparedMemory, outcome: &mut WriteOutcome) -> Result<()> {
        let text_hash = new.memory.hash;
        let repeated =
            if new.memory.is_task() { self.find_retried_task(&new.memory)? } else { self.apply_repeat(&new)? };
        if let Some(stored) = repeated {
            outcome.deduped = true;
            outcome.path = Some(stored.path.clone());
            outcome.existing_path = Some(stored.path.clone());
            if let Some(old) = self
                .find_replaced(&new.memory)?
                .filter(|old| old.get_last_stated_time() <= new.memory.get_effective_time())
            {
                outcome.superseded_path =
                    Some(self.supersede(None, &old, &stored.path, new.memory.get_effective_time())?);
            }
            return Ok(());
        }

        if let Some(stored) = self.find_retried_old_value(&new.memory)? {
            outcome.deduped = true;
            outcome.path = Some(stored.path.clone());
            outcome.existing_path = Some(stored.path);
            return Ok(());
        }

        check_not_forgotten(&self.decisions, &new)?;
        new.memory.path = self.path_allocator.allocate_for_new(&new)?;
        if !new.memory.is_task() {
            let unqualified = new.memory.clone();
            new.make_hash_unique(self.zone, |hash| {
                // An archived copy of this very memory may share its hash, and `forget` then deletes both.
                let is_different_memory = |existing: &Memory| {
                    !existing.is_task()
                        && (!existing.is_archived() || !repeats::is_repeat(existing, &unqualified, self.zone))
                };
                Ok(self.new_hashes.contains(hash) || self.index.list_by_hash(hash)?.iter().any(is_different_memory))
            })?;
        }
        let memory = &new.memory;
        let creation = Change::new(Action::Written, &memory.path, "it was asked to be remembered")
            .create_file(new.draft.render()?);
        self.new_hashes.insert(memory.hash);
        outcome.path = Some(memory.path.clone());
        match self.find_replaced(memory)? {
            Some(newer) if newer.get_last_stated_time() > memory.get_effective_time() => {
                outcome.path = Some(self.supersede(Some(creation), memory, &newer.path, newer.get_effective_time())?);
                return Ok(());
            }
            Some(old) => {
                outcome.superseded_path =
                    Some(self.supersede(Some(creation), &old, &memory.path, memory.get_effective_time())?)
            }
            None if memory.get_task_status() == Some(TaskStatus::Done) => {
                let archive_path = self.path_allocator.allocate_archive_path(memory)?;
                self.changes.push(creation.move_memory(memory, &archive_path, self.now));
                outcome.path = Some(archive_path);
            }
            None => self.changes.push(creation),
        }
        if !memory.is_task() {
            self.same_texts.entry(text_hash).or_default().push(new.memory);
        }
        Ok(())
    }

    /// Returns the changes, with a timestamp on each repeated memory that needs one.
    pub(super) fn finish(mut self) -> Result<Vec<Change>> {
        let later_statements = self.index.load_later_statements(self.repeated_memories.values())?;
        for (path, memory) in &self.repeated_memories {
            // `undo` keeps what a cycle or an import wrote once the user has restated it.
            let is_first_restatement = memory.get_meta(meta::EVENT).or(memory.get_meta(meta::SOURCE)).is_some()
                && memory.get_meta(meta::REPEATED).is_none();
            // Once a day, so that a retry commits nothing.
            let is_newest_value = self.options.last_wins
                && memory.get_last_stated_time().to_date(self.zone) < self.now.to_date(self.zone);
            let needs_timestamp = is_first_restatement
                || is_newest_value
                || later_statements.is_conflict_reversed_by_repeat(memory, self.now);
            if needs_timestamp && !self.superseded_paths.contains(path) {
                let change = Change::new(Action::Edited, path, "it was asked to be remembered again");
                self.changes.push(change.edit_file(vec![Edit::set_meta(meta::REPEATED, self.now)]));
            }
        }
        Ok(self.changes)
    }

    /// Returns the task that an earlier try of this same request created, if nobody has worked on it since.
    /// One that was added as done counts on that day only.
    fn find_retried_task(&self, task: &Memory) -> Result<Option<Memory>> {
        let is_same = |stored: &Memory| {
            (!stored.is_archived() || stored.created.to_date(self.zone) == self.now.to_date(self.zone))
                && stored.get_task_status() == task.get_task_status()
                && stored.title == task.title
                && stored.get_meta(meta::DUE) == task.get_meta(meta::DUE)
                && stored.get_workspace() == task.get_workspace()
                && stored.entities == task.entities
                && stored.tags == task.tags
                && stored.importance == task.importance
                && self.index.is_on_disk(&stored.path)
        };
        Ok(self.index.list_by_hash(&task.hash)?.into_iter().find(is_same))
    }

    /// If `new` would go straight to the archive as an outdated value, returns the copy that is already there.
    fn find_retried_old_value(&self, new: &Memory) -> Result<Option<Memory>> {
        let replaced = self.find_replaced(new)?;
        if !replaced.is_some_and(|newer| newer.get_last_stated_time() > new.get_effective_time()) {
            return Ok(None);
        }
        let is_copy =
            |stored: &Memory| stored.get_successor_path().is_some() && repeats::is_repeat(stored, new, self.zone);
        Ok(self.index.list_with_text(new.hash)?.into_iter().find(is_copy))
    }

    /// Returns the memory that `new` repeats, and gives it the labels that `new` adds.
    fn apply_repeat(&mut self, new: &PreparedMemory) -> Result<Option<Memory>> {
        let same_texts = match self.same_texts.entry(new.memory.hash) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(list_current_with_text(self.index, &new.memory, self.now, self.zone)?),
        };
        let stored = same_texts.find_repeated(&new.memory, self.zone);
        let Some(stored) = stored.filter(|stored| !self.superseded_paths.contains(&stored.path)) else {
            return Ok(None);
        };
        let mut edits = merge_labels(stored, new);
        if !edits.is_empty() || (stored.get_state() == MemoryState::Decaying && stored.updated < self.now) {
            edits.push(Edit::set_meta(meta::UPDATED, self.now));
            let change = Change::new(Action::Edited, &stored.path, "it was asked to be remembered again");
            self.changes.push(change.edit_file(edits));
        }
        if !self.new_hashes.contains(&stored.hash) {
            self.repeated_memories.insert(stored.path.clone(), stored.clone());
        }
        Ok(Some(stored.clone()))
    }

    /// Under `last_wins`, returns the stored memory that gives another value for the same thing as `new`.
    fn find_replaced(&self, new: &Memory) -> Result<Option<Memory>> {
        if !self.options.last_wins {
            return Ok(None);
        }
        let mut candidates = conflicts::list_with_frame(self.index, new, self.now, self.zone)?.into_iter();
        Ok(candidates
            .find(|old| !self.superseded_paths.contains(&old.path) && conflicts::has_conflicting_value(old, new)))
    }

    /// Archives `old` in favour of `successor`, together with the `creation` of either. Returns the archive path.
    fn supersede(&mut self, creation: Option<Change>, old: &Memory, successor: &str, since: Time) -> Result<String> {
        let reason = format!("it gives a newer value than {}", old.path);
        let mut change = Change::new(Action::Superseded, successor, reason);
        change.ops.extend(creation.into_iter().flat_map(|creation| creation.ops));
        let (change, archive_path) = self.path_allocator.supersede(change, old, successor, since)?;
        self.changes.push(change);
        self.superseded_paths.insert(old.path.clone());
        Ok(archive_path)
    }
}

/// Gives `stored` the tags, entities, importance and confidence that `new` states, and returns the same as edits.
fn merge_labels(stored: &mut Memory, new: &PreparedMemory) -> Vec<Edit> {
    let mut edits = Vec::new();
    for tag in &new.draft.tags {
        if !stored.tags.iter().any(|existing| existing.to_lowercase() == tag.to_lowercase()) {
            edits.push(Edit::add_meta(meta::TAG, tag));
            stored.tags = stored.tags.iter().chain([tag]).cloned().collect();
        }
    }
    for name in &new.draft.entities {
        let is_known = stored
            .entities
            .iter()
            .flat_map(|existing| stored.list_spellings(existing).chain([existing.as_str()]))
            .any(|existing| entity::normalize_entity(existing) == entity::normalize_entity(name));
        if !is_known {
            edits.push(Edit::add_meta(meta::ENTITY, name));
            stored.entities = stored.entities.iter().chain([name]).cloned().collect();
        }
    }
    if let Some(importance) = new.draft.importance.filter(|importance| *importance != stored.importance) {
        edits.push(Edit::set_meta(meta::IMPORTANCE, importance));
        stored.importance = importance;
    }
    if stored.is_untrusted() {
        edits.push(Edit::clear_meta(meta::UNTRUSTED));
    }
    let sets_confidence = new.draft.confidence.is_some() || stored.is_untrusted();
    if sets_confidence && new.memory.confidence != stored.confidence {
        edits.push(Edit::set_meta(meta::CONFIDENCE, format!("{:.2}", new.memory.confidence)));
        stored.confidence = new.memory.confidence;
    }
    edits
}

/// Returns the live, unexpired memories that have the words of `new`.
pub(crate) fn list_current_with_text(index: &Index, new: &Memory, now: Time, zone: &Zone) -> Result<SameTextGroup> {
    // A file that has been edited or deleted since it was indexed must not stand in for the new memory.
    let indexed = index.list_with_text(new.hash)?;
    index.refresh_paths(&indexed.iter().map(|memory| memory.path.as_str()).collect::<Vec<_>>())?;
    let mut same_texts = SameTextGroup::default();
    for memory in index.list_with_text(new.hash)? {
        if memory.requires_unique_hash() && memory.get_page_kind().is_none() && !memory.is_expired(now, zone) {
            same_texts.push(memory);
        }
    }
    Ok(same_texts)
}

/// Refuses a memory whose text, title or labels hold something that was forgotten.
pub(crate) fn check_not_forgotten(decisions: &Decisions, new: &PreparedMemory) -> Result<()> {
    match decisions.tombstones.find_in_memory(&new.memory, &new.text) {
        Some(tombstone) => {
            Err(RequestError::Conflict(format!("this text {}", decisions::format_tombstone_error(tombstone))).into())
        }
        None => Ok(()),
    }
}
