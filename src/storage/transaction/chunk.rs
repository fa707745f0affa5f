//! Changes that were applied together: the files that they write, and how a conflict spreads among them.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::domain::audit_log::AuditEntry;
use crate::domain::format::{ContentHash, Memory};
use crate::storage::git::{Oid, oid_bytes};

pub(super) struct ChangeChunk {
    pub files: Vec<FileWrite>,
    entries: Vec<AuditEntry>,
    statuses: Vec<ChangeStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ChangeStatus {
    Kept,
    /// It changed no file.
    NoOp,
    Dropped,
}

#[derive(Serialize, Deserialize)]
pub(super) struct FileWrite {
    /// The file's path after the write, or before it if the write deletes the file.
    pub path: Arc<str>,
    pub moved_from: Option<Arc<str>>,
    #[serde(with = "oid_bytes")]
    pub before: Option<Oid>,
    #[serde(with = "oid_bytes")]
    pub after: Option<Oid>,
    /// The working file already has the new contents.
    pub in_place: bool,
    /// The write restores an earlier version of a whole memory.
    pub restores: bool,
    /// Indexes into the chunk's entries. Changes that share a file are kept or dropped together.
    pub changes: Vec<u32>,
    pub effects: Option<Box<WriteEffects>>,
}

/// What a write assumes about other files.
#[derive(Serialize, Deserialize)]
pub(super) struct WriteEffects {
    pub new_references: Vec<String>,
    pub takes_hash: Option<ContentHash>,
    pub frees_hash: Option<ContentHash>,
}

/// How the store differs from the snapshot on which the changes were planned.
#[derive(Default)]
pub(super) struct Conflicts {
    /// Paths that must not be written.
    pub modified_paths: FxHashSet<String>,
    /// Paths that must not be linked to.
    pub missing_paths: FxHashSet<String>,
    /// Paths that must not be moved or deleted.
    pub referenced_paths: FxHashSet<String>,
    /// Hashes that no further live memory may have.
    pub reserved_hashes: FxHashSet<ContentHash>,
}

impl Conflicts {
    pub(super) fn is_empty(&self) -> bool {
        self.modified_paths.is_empty()
            && self.missing_paths.is_empty()
            && self.referenced_paths.is_empty()
            && self.reserved_hashes.is_empty()
    }
}

impl FileWrite {
    pub(super) fn get_source_path(&self) -> &Arc<str> {
        self.moved_from.as_ref().unwrap_or(&self.path)
    }

    /// Returns the path that this write deletes or moves away from.
    pub(super) fn get_removed_path(&self) -> Option<&str> {
        (self.moved_from.is_some() || self.after.is_none()).then(|| &**self.get_source_path())
    }

    pub(super) fn record_effects(&mut self, old: Option<&Memory>, new: Option<&Memory>) {
        let old_references: FxHashSet<&str> = old.into_iter().flat_map(Memory::list_references).collect();
        let new_references: Vec<String> = new
            .into_iter()
            .flat_map(Memory::list_references)
            .filter(|target| !old_references.contains(target))
            .map(str::to_owned)
            .collect();
        let [old_hash, new_hash] =
            [old, new].map(|memory| memory.filter(|memory| memory.requires_unique_hash()).map(|memory| memory.hash));
        let (frees_hash, takes_hash) = if old_hash == new_hash { (None, None) } else { (old_hash, new_hash) };
        if !new_references.is_empty() || old_hash != new_hash {
            self.effects = Some(Box::new(WriteEffects { new_references, takes_hash, frees_hash }));
        }
    }

    pub(super) fn conflicts_with(&self, conflicts: &Conflicts) -> bool {
        conflicts.modified_paths.contains(&*self.path)
            || conflicts.modified_paths.contains(&**self.get_source_path())
            || self.get_removed_path().is_some_and(|path| conflicts.referenced_paths.contains(path))
            || self.effects.as_ref().is_some_and(|effects| {
                effects.takes_hash.is_some_and(|hash| conflicts.reserved_hashes.contains(&hash))
                    || (!self.in_place
                        && effects.new_references.iter().any(|target| conflicts.missing_paths.contains(target)))
            })
    }

    /// Adds the conflicts that dropping this write causes for the later writes that were planned on top of it.
    fn propagate_conflicts(&self, conflicts: &mut Conflicts) {
        conflicts.modified_paths.extend([self.path.to_string(), self.get_source_path().to_string()]);
        if self.before.is_none() || self.moved_from.is_some() {
            conflicts.missing_paths.insert(self.path.to_string());
        }
        if let Some(effects) = &self.effects
            && let Some(hash) = effects.frees_hash
        {
            conflicts.reserved_hashes.insert(hash);
        }
    }
}

impl ChangeChunk {
    pub(super) fn new(mut entries: Vec<AuditEntry>, files: Vec<FileWrite>) -> Self {
        let mut statuses = vec![ChangeStatus::NoOp; entries.len()];
        for entry in &mut entries {
            entry.also.clear();
        }
        for file in &files {
            for &change_index in &file.changes {
                statuses[change_index as usize] = ChangeStatus::Kept;
                let entry = &mut entries[change_index as usize];
                if **file.get_source_path() == entry.path {
                    entry.to = file.moved_from.as_ref().map(|_| file.path.to_string());
                } else if entry.also.last().map(String::as_str) != Some(&file.path) {
                    entry.also.extend(file.moved_from.iter().chain([&file.path]).map(|path| path.to_string()));
                }
            }
        }
        Self { files, entries, statuses }
    }

    fn list_entries_by_status(&self, expected: ChangeStatus) -> impl Iterator<Item = &AuditEntry> {
        self.entries.iter().zip(&self.statuses).filter(move |(_, status)| **status == expected).map(|(entry, _)| entry)
    }

    pub(super) fn list_kept_entries(&self) -> impl Iterator<Item = &AuditEntry> {
        self.list_entries_by_status(ChangeStatus::Kept)
    }

    pub(super) fn list_dropped_entries(&self) -> impl Iterator<Item = &AuditEntry> {
        self.list_entries_by_status(ChangeStatus::Dropped)
    }

    pub(super) fn is_kept(&self, file: &FileWrite) -> bool {
        file.changes.iter().all(|change_index| self.statuses[*change_index as usize] == ChangeStatus::Kept)
    }

    /// Returns the kept entries and their files, with each file's `changes` renumbered to match.
    pub(super) fn into_kept(mut self) -> (Vec<AuditEntry>, Vec<FileWrite>) {
        let mut files = std::mem::take(&mut self.files);
        files.retain(|file| self.is_kept(file));
        let mut kept_entries = Vec::with_capacity(self.entries.len());
        let mut new_indexes = Vec::new();
        for (entry, status) in self.entries.into_iter().zip(self.statuses) {
            new_indexes.push(kept_entries.len() as u32);
            if status == ChangeStatus::Kept {
                kept_entries.push(entry);
            }
        }
        for change_index in files.iter_mut().flat_map(|file| &mut file.changes) {
            *change_index = new_indexes[*change_index as usize];
        }
        (kept_entries, files)
    }

    /// Drops the changes that conflict, and those that depend on them. Each dropped write adds to `conflicts`.
    pub(super) fn drop_conflicting_changes(&mut self, conflicts: &mut Conflicts) {
        let mut is_file_dropped = vec![false; self.files.len()];
        let mut files_by_change: Option<Vec<Vec<usize>>> = None;
        loop {
            let mut queue: Vec<usize> = (0..self.files.len())
                .filter(|&index| !is_file_dropped[index] && self.files[index].conflicts_with(conflicts))
                .collect();
            if queue.is_empty() {
                return;
            }
            let files_by_change = files_by_change.get_or_insert_with(|| self.group_files_by_change());
            while let Some(file_index) = queue.pop() {
                if is_file_dropped[file_index] {
                    continue;
                }
                is_file_dropped[file_index] = true;
                self.files[file_index].propagate_conflicts(conflicts);
                for &change_index in &self.files[file_index].changes {
                    let status = &mut self.statuses[change_index as usize];
                    if *status == ChangeStatus::Kept {
                        queue.extend(&files_by_change[change_index as usize]);
                    }
                    *status = ChangeStatus::Dropped;
                }
            }
        }
    }

    /// Returns, for each change, the indexes of the files that it writes.
    fn group_files_by_change(&self) -> Vec<Vec<usize>> {
        let mut files_by_change = vec![Vec::new(); self.entries.len()];
        for (file_index, file) in self.files.iter().enumerate() {
            for &change_index in &file.changes {
                files_by_change[change_index as usize].push(file_index);
            }
        }
        files_by_change
    }
}
