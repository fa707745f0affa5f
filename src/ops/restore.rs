//! Restores one memory from the archive, or exempts a live one from archiving.

use anyhow::Result;
use serde::Serialize;

use super::require_memory;
use super::write::PathAllocator;
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::CommandId;
use crate::domain::decisions::get_archive_key;
use crate::domain::format::{Edit, Link, LinkRelation, Memory, paths};
use crate::storage::index::{Index, Label};
use crate::storage::store::Store;
use crate::storage::transaction::commit_with_output;
use crate::util::error::RequestError;
use crate::util::time::Time;

#[derive(Serialize)]
pub(crate) struct RestoreReport {
    pub path: String,
    /// `None` if it was not archived.
    pub from: Option<String>,
}

/// Either way it counts as a use, and no later cycle archives or folds it.
pub(crate) fn restore_memory(store: &Store, path: &str, now: Time) -> Result<RestoreReport> {
    let memory = require_memory(&store.open_fresh_index()?, path)?;
    if memory.is_task() {
        return Err(RequestError::Conflict(format!(
            "{} is a task; reopen it with `dormouse task status`",
            memory.path
        ))
        .into());
    }
    let restored_path = commit_with_output(store, now, CommandId::Restore, |index| {
        let key = get_archive_key(&memory);
        let is_exempt = store.load_decisions()?.is_vetoed(&key);
        let veto = Operation::Decide { key, yes: false };
        if memory.is_archived() {
            let restored_path = PathAllocator::new(index, now).allocate_restore_path(&memory)?;
            let change = plan_restore(index, &memory, &restored_path, now)?;
            Ok((vec![change.with_operation(veto)], restored_path))
        } else if is_exempt {
            Ok((Vec::new(), memory.path.clone()))
        } else {
            let change = Change::new(Action::Decided, &memory.path, "the user ruled that it stays out of the archive");
            Ok((vec![change.with_operation(veto)], memory.path.clone()))
        }
    })?;
    store.open_state_db()?.record_use(&memory, now)?;
    Ok(RestoreReport { path: restored_path, from: memory.is_archived().then(|| memory.path.clone()) })
}

fn plan_restore(index: &Index, memory: &Memory, restored_path: &str, now: Time) -> Result<Change> {
    if let Some(duplicate) = index.list_by_hash(&memory.hash)?.iter().find(|duplicate| duplicate.requires_unique_hash())
    {
        return Err(RequestError::Conflict(format!(
            "{} stays archived, because {} has the same text",
            memory.path, duplicate.path
        ))
        .into());
    }
    if !paths::is_memory(restored_path) || paths::is_archived(restored_path) {
        return Err(RequestError::Conflict(format!(
            "{} does not say where it came from; move it with `git mv`",
            memory.path
        ))
        .into());
    }
    let supersedes_link = Link::new(LinkRelation::Supersedes, &memory.path);
    let successors = index
        .list_by_label(Label::Reference(&memory.path))?
        .into_iter()
        .filter(|successor| successor.links.contains(&supersedes_link));
    let mut change = Change::new(Action::Restored, &memory.path, "the user brought it back, and it stays back");
    for successor in successors {
        change = change.edit_file_at(&successor.path, vec![Edit::RemoveLink(supersedes_link.clone())]);
    }
    Ok(change.move_memory(memory, restored_path, now))
}
