//! Tasks: memories with a status, which only their owner changes.

use anyhow::Result;
use serde::Serialize;

use super::write::{self, NewMemory, PathAllocator, WriteReport};
use super::{build_invalid_error, require_memory};
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::format::{Edit, LinkRelation, Memory, MemoryType, TaskStatus, meta};
use crate::ops::search::Filter;
use crate::storage::index::{Index, Label};
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::time::{Time, Zone};

pub(crate) const DEFAULT_LIMIT: usize = 50;

#[derive(Debug, Serialize)]
pub(crate) struct TaskView {
    pub path: String,
    pub title: String,
    pub status: Option<TaskStatus>,
    pub due: Option<String>,
    pub overdue: bool,
    pub workspace: Option<String>,
    /// The open tasks that block it.
    pub blocked_by: Vec<String>,
    pub archived: bool,
}

#[derive(Debug, Default)]
pub(crate) struct TaskFilter {
    pub status: Option<TaskStatus>,
    pub workspace: Option<String>,
    pub due_before: Option<Time>,
    pub include_archived: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct TaskList {
    pub tasks: Vec<TaskView>,
    /// How many match, whatever the limit.
    pub total: usize,
}

/// With no body, the title is the task's text.
pub(crate) fn add_task(store: &Store, mut task: NewMemory, now: Time) -> Result<WriteReport> {
    task.memory_type = Some(MemoryType::Task.to_string());
    task.body = task.body.filter(|body| !body.trim().is_empty()).or_else(|| task.title.clone());
    write::write_memory(store, task, now)
}

/// Soonest due first, then oldest first. Done tasks are left out unless asked for.
pub(crate) fn list_tasks(store: &Store, task_filter: &TaskFilter, limit: usize, now: Time) -> Result<TaskList> {
    let include_archived = task_filter.include_archived || task_filter.status == Some(TaskStatus::Done);
    let filter = Filter {
        kinds: vec![MemoryType::Task],
        workspace: task_filter.workspace.clone(),
        include_archived,
        ..Filter::default()
    };
    let zone = store.get_zone();
    store.retry_after_rebuild(|| {
        let index = store.open_fresh_index()?;
        let mut tasks = filter.build_scope(&index, now, zone)?.list_all()?;
        tasks.retain(|task| {
            task_filter.status.is_none_or(|status| task.get_task_status() == Some(status))
                && task_filter.due_before.is_none_or(|due_before| {
                    task.get_meta_time(meta::DUE).is_some_and(|due| due.resolve(zone) < due_before.resolve(zone))
                })
        });
        tasks.sort_by_cached_key(|task| {
            let due = task.get_meta_time(meta::DUE).map(|due| due.resolve(zone));
            (task.is_archived(), due.is_none(), due, task.created, task.path.clone())
        });
        let views = tasks.iter().take(limit).map(|task| build_task_view(&index, task, now, zone));
        Ok(TaskList { tasks: views.collect::<Result<_>>()?, total: tasks.len() })
    })
}

fn is_open(task: &Memory) -> bool {
    !task.is_archived() && task.get_task_status().is_some_and(|status| status != TaskStatus::Done)
}

fn build_task_view(index: &Index, task: &Memory, now: Time, zone: &Zone) -> Result<TaskView> {
    let is_blocker = |other: &Memory| {
        is_open(other) && other.list_link_targets(LinkRelation::Blocks).any(|target| target == task.path)
    };
    let referrers = index.list_by_label(Label::Reference(&task.path))?;
    Ok(TaskView {
        path: task.path.clone(),
        title: task.title.clone(),
        status: task.get_task_status(),
        due: task.get_meta(meta::DUE).map(str::to_owned),
        overdue: is_open(task) && task.is_overdue(now, zone),
        workspace: task.get_workspace().map(str::to_owned),
        blocked_by: referrers.into_iter().filter(is_blocker).map(|blocker| blocker.path).collect(),
        archived: task.is_archived(),
    })
}

/// `done` also archives the task, and any other status brings an archived one back, in the same commit.
pub(crate) fn set_status(store: &Store, path: &str, status: TaskStatus, now: Time) -> Result<TaskView> {
    let new_path = transaction::commit_with_output(store, now, CommandId::Task, |index| {
        let task = require_memory(index, path)?;
        if !task.is_task() {
            return Err(build_invalid_error(format!("{} is not a task; `dormouse task list` shows them", task.path)));
        }
        let new_path = match (status, task.is_archived()) {
            (TaskStatus::Done, false) => PathAllocator::new(index, now).allocate_archive_path(&task)?,
            (TaskStatus::Done, true) | (_, false) => task.path.clone(),
            (_, true) => PathAllocator::new(index, now).allocate_restore_path(&task)?,
        };
        if task.get_task_status() == Some(status) && new_path == task.path {
            return Ok((Vec::new(), new_path));
        }
        let change = Change::new(Action::Edited, &task.path, format!("the task was set to {status}"))
            .edit_file(vec![Edit::set_meta(meta::TASK_STATUS, status), Edit::set_meta(meta::UPDATED, now)]);
        let change = if new_path == task.path { change } else { change.move_memory(&task, &new_path, now) };
        Ok((vec![change], new_path))
    })?;
    let index = store.open_fresh_index()?;
    build_task_view(&index, &require_memory(&index, &new_path)?, now, store.get_zone())
}
