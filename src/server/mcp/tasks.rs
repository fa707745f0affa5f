//! The tools for tasks.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ToolContext, ToolDefinition, define_tool};
use crate::ops::parse_enum;
use crate::ops::tasks::{self, TaskFilter, TaskList, TaskView};
use crate::ops::write::{NewMemory, WriteReport};
use crate::util::time::Time;

pub(super) fn define_tools() -> Vec<ToolDefinition> {
    vec![
        define_tool("task_add", "Add a task. Tasks never decay, and stay out of search unless asked for.", add_task),
        define_tool("task_list", "List the open tasks, soonest due first.", list_tasks).mark_read_only(),
        define_tool("task_status", "Set a task's status. done also archives it.", set_task_status),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Add {
    title: String,
    body: Option<String>,
    /// todo (the default), doing, blocked or done.
    status: Option<String>,
    /// A date or time (ISO 8601).
    due: Option<String>,
    workspace: Option<String>,
    tags: Option<Vec<String>>,
    /// Each as type:name.
    entities: Option<Vec<String>>,
    session_id: Option<String>,
}

fn add_task(
    context: &ToolContext<'_>,
    Add { title, body, status, due, workspace, tags, entities, session_id }: Add,
) -> Result<WriteReport> {
    let task = NewMemory {
        title: Some(title),
        body,
        status,
        due,
        workspace,
        tags,
        entities,
        session_id,
        ..NewMemory::default()
    };
    tasks::add_task(context.store, task, context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// todo, doing, blocked or done.
    status: Option<String>,
    workspace: Option<String>,
    #[schemars(with = "Option<String>")]
    due_before: Option<Time>,
    /// Done tasks too.
    include_archived: Option<bool>,
    /// 50 if absent.
    limit: Option<usize>,
}

fn list_tasks(
    context: &ToolContext<'_>,
    List { status, workspace, due_before, include_archived, limit }: List,
) -> Result<TaskList> {
    let status = status.map(|name| parse_enum("task status", &name)).transpose()?;
    let filter = TaskFilter { status, workspace, due_before, include_archived: include_archived == Some(true) };
    tasks::list_tasks(context.store, &filter, limit.unwrap_or(tasks::DEFAULT_LIMIT), context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SetStatus {
    path: String,
    /// todo, doing, blocked or done.
    status: String,
}

fn set_task_status(context: &ToolContext<'_>, SetStatus { path, status }: SetStatus) -> Result<TaskView> {
    tasks::set_status(context.store, &path, parse_enum("task status", &status)?, context.now)
}
