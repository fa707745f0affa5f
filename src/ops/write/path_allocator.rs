//! Allocates free paths for the files that one command writes or archives.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::PreparedMemory;
use crate::domain::change::Change;
use crate::domain::format::{Edit, Memory, meta, paths};
use crate::storage::index::Index;
use crate::util::error::RequestError;
use crate::util::time::Time;

pub(crate) struct PathAllocator<'a> {
    index: &'a Index,
    now: Time,
    allocated_paths: FxHashSet<String>,
}

impl<'a> PathAllocator<'a> {
    pub(crate) fn new(index: &'a Index, now: Time) -> Self {
        Self { index, now, allocated_paths: FxHashSet::default() }
    }

    pub(crate) fn allocate_for_new(&mut self, new: &PreparedMemory) -> Result<String> {
        let preferred_path = &new.memory.path;
        if !new.is_path_fixed {
            return self.allocate_path(preferred_path);
        }
        if self.index.is_on_disk(preferred_path) || !self.allocated_paths.insert(preferred_path.clone()) {
            return Err(RequestError::Conflict(format!(
                "{preferred_path} is taken; choose another path, or correct that memory"
            ))
            .into());
        }
        Ok(preferred_path.clone())
    }

    /// Returns where an archived memory comes back to: its former path, or a free one beside it.
    pub(crate) fn allocate_restore_path(&mut self, memory: &Memory) -> Result<String> {
        let former_path = paths::strip_archive_prefix(&memory.path);
        if self.index.is_on_disk(former_path) { self.allocate_path(former_path) } else { Ok(former_path.to_owned()) }
    }

    pub(crate) fn allocate_archive_path(&mut self, memory: &Memory) -> Result<String> {
        self.allocate_path(&paths::to_archive_path(paths::strip_archive_prefix(&memory.path), self.now))
    }

    /// Returns `preferred_path`, or a numbered variant if it is taken. A memory's former paths count as taken, so that
    /// they still resolve to it and it can be restored.
    pub(crate) fn allocate_path(&mut self, preferred_path: &str) -> Result<String> {
        let path = paths::find_free_path(preferred_path, |path| {
            if self.allocated_paths.contains(path) || self.index.is_on_disk(path) {
                return Ok(true);
            }
            self.index.is_current_or_former_path(path)
        })?;
        self.allocated_paths.insert(path.clone());
        Ok(path)
    }

    /// Extends `change`, which creates `successor`, to supersede `old` as of `since`.
    /// Also returns the archive path of `old`.
    pub(crate) fn supersede(
        &mut self,
        change: Change,
        old: &Memory,
        successor: &str,
        since: Time,
    ) -> Result<(Change, String)> {
        let until = old.get_meta_time(meta::VALID_UNTIL).map_or(since, |until| until.min(since));
        let change = change
            .edit_file_at(successor, vec![Edit::set_meta(meta::VALID_FROM, since.to_file_string())])
            .edit_file_at(
                &old.path,
                vec![Edit::set_meta(meta::VALID_UNTIL, until.to_file_string()), Edit::clear_meta(meta::ARCHIVED_FOR)],
            );
        let archive_path = self.allocate_archive_path(old)?;
        Ok((change.supersede_memory(old, &archive_path, successor, self.now), archive_path))
    }
}
