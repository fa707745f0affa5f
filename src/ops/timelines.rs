//! Person files, arcs and skipped tasks, a page at a time.

use anyhow::Result;

use crate::curation::phases::task_skipping::{self, SkippedTask};
use crate::domain::format::{Memory, PageKind};
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::util::time::Time;

/// Returns person files by name, or arcs with the latest start first.
pub(crate) fn list_pages(index: &Index, kind: PageKind, limit: usize, offset: usize) -> Result<Vec<Memory>> {
    index.list_pages(kind, limit, offset)
}

/// Returns the memories that link to `page`, newest first.
pub(crate) fn list_members(index: &Index, page: &Memory, limit: usize, offset: usize) -> Result<Vec<Memory>> {
    index.list_page_members(&page.path, limit, offset)
}

/// Returns the effective time of each member of `page`, in no particular order.
pub(crate) fn list_member_times(index: &Index, page: &Memory) -> Result<Vec<Time>> {
    index.list_page_member_times(&page.path)
}

/// The open tasks as the last cycle recorded them, overdue ones first.
pub(crate) fn list_skipped_tasks(store: &Store) -> Result<Vec<SkippedTask>> {
    let repo = store.open_repo()?;
    let record =
        repo.open_tree_reader(repo.get_head_commit()?)?.read(task_skipping::SKIPPED_TASKS_PATH)?.unwrap_or_default();
    let mut tasks: Vec<SkippedTask> =
        record.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
    tasks.sort_by_key(|task| !task.overdue);
    Ok(tasks)
}
