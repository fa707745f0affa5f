//! The `task add`, `task list` and `task status` commands.

use anyhow::Result;
use clap::Subcommand;

use super::CommandContext;
use super::memories::{LabelArguments, print_write_result};
use crate::domain::format::TaskStatus;
use crate::ops::parse_enum;
use crate::ops::tasks::{self, TaskFilter, TaskList, TaskView};
use crate::ops::write::NewMemory;
use crate::util::time::Time;

#[derive(Subcommand)]
pub(super) enum TaskCommand {
    /// Add a task
    Add {
        /// What is to be done
        title: String,
        /// More about it
        #[arg(long, value_name = "TEXT")]
        body: Option<String>,
        /// todo, doing, blocked or done [default: todo]
        #[arg(long)]
        status: Option<String>,
        /// A date or a time, as in 2027-01-31
        #[arg(long, value_name = "TIME")]
        due: Option<String>,
        #[command(flatten)]
        labels: LabelArguments,
    },
    /// List the open tasks, soonest due first
    List {
        /// Only todo, doing, blocked or done
        #[arg(long, value_parser = parse_task_status)]
        status: Option<TaskStatus>,
        /// Only this project
        #[arg(long, value_name = "NAME")]
        workspace: Option<String>,
        /// Only those due before this
        #[arg(long, value_name = "TIME")]
        due_before: Option<Time>,
        /// Done tasks too
        #[arg(long)]
        include_archived: bool,
        #[arg(long, default_value_t = tasks::DEFAULT_LIMIT, value_name = "N")]
        limit: usize,
    },
    /// Set a task's status; done also archives it
    Status {
        path: String,
        /// todo, doing, blocked or done
        #[arg(value_parser = parse_task_status)]
        status: TaskStatus,
    },
}

fn parse_task_status(name: &str) -> Result<TaskStatus> {
    parse_enum("task status", name)
}

pub(super) fn run_task(context: &CommandContext, command: TaskCommand) -> Result<()> {
    let store = &context.open_store()?;
    let now = context.now();
    match command {
        TaskCommand::Add { title, body, status, due, labels } => {
            let task = NewMemory { title: Some(title), body, status, due, ..labels.into_memory() };
            print_write_result(context, &tasks::add_task(store, task, now)?)
        }
        TaskCommand::List { status, workspace, due_before, include_archived, limit } => {
            let filter = TaskFilter { status, workspace, due_before, include_archived };
            context.print_result(&tasks::list_tasks(store, &filter, limit, now)?, format_task_list)
        }
        TaskCommand::Status { path, status } => {
            context.print_result(&tasks::set_status(store, &path, status, now)?, format_task)
        }
    }
}

fn format_task_list(TaskList { tasks, total }: &TaskList) -> Vec<String> {
    let footer = match total - tasks.len() {
        0 => tasks.is_empty().then(|| "No tasks.".to_owned()),
        omitted_count => Some(format!("and {omitted_count} more; raise --limit to see them")),
    };
    tasks.iter().flat_map(format_task).chain(footer).collect()
}

fn format_task(task: &TaskView) -> Vec<String> {
    let status = task.status.map(|status| status.to_string()).unwrap_or_default();
    let due = task.due.as_ref().map(|due| format!(" ({} {due})", if task.overdue { "overdue since" } else { "due" }));
    let blockers = task.blocked_by.iter().map(|path| format!("        blocked by {path}"));
    let header = [format!("{status:<8}{}{}", task.title, due.unwrap_or_default()), format!("        {}", task.path)];
    header.into_iter().chain(blockers).collect()
}
