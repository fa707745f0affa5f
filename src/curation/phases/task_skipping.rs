//! Records the open tasks, which no cycle changes. Loading `InputKind::TaskRecord` has verified that none changed.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::context::{PhaseContext, PhasePlan};
use crate::domain::change::{Action, Change};
use crate::domain::format::{LinkRelation, Memory, TaskStatus};
use crate::util::text::{format_count, to_json_lines};

pub(crate) const SKIPPED_TASKS_PATH: &str = ".dormouse/skipped-tasks.jsonl";

#[derive(Serialize, Deserialize)]
pub(crate) struct SkippedTask {
    pub path: String,
    pub status: TaskStatus,
    pub overdue: bool,
    pub blocked_by: Vec<String>,
}

pub(crate) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let open_tasks = context.snapshot.iter().filter(|memory| {
        memory.is_task() && !memory.is_archived() && memory.get_task_status() != Some(TaskStatus::Done)
    });
    let mut blockers_by_path: FxHashMap<&str, Vec<String>> = FxHashMap::default();
    for task in open_tasks.clone() {
        for blocked_path in task.list_link_targets(LinkRelation::Blocks) {
            blockers_by_path.entry(blocked_path).or_default().push(task.path.clone());
        }
    }
    let to_record = |task: &Memory| SkippedTask {
        path: task.path.clone(),
        status: task.get_task_status().unwrap_or(TaskStatus::Todo),
        overdue: task.is_overdue(context.now, context.get_zone()),
        blocked_by: blockers_by_path.get(task.path.as_str()).cloned().unwrap_or_default(),
    };
    let tasks: Vec<SkippedTask> = open_tasks.map(to_record).collect();
    if tasks.is_empty() && !context.inputs.generated_paths.contains(SKIPPED_TASKS_PATH) {
        return Ok(PhasePlan::default());
    }
    let overdue_count = tasks.iter().filter(|task| task.overdue).count();
    let blocked_count =
        tasks.iter().filter(|task| task.status == TaskStatus::Blocked || !task.blocked_by.is_empty()).count();
    let note = format!(
        "{} left untouched ({overdue_count} overdue, {blocked_count} blocked)",
        format_count(tasks.len(), "open task", "open tasks")
    );
    let change = Change::new(Action::Recorded, SKIPPED_TASKS_PATH, &note).put_generated_file(to_json_lines(tasks));
    Ok(PhasePlan { changes: vec![change].into(), notes: vec![note], ..PhasePlan::default() })
}
