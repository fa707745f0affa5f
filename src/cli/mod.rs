//! The command line: parses arguments, calls [`crate::ops`], and prints text or JSON.

mod args;
mod cycle;
mod demo;
mod doctor;
mod eval;
mod import;
mod logging;
mod manual;
mod memories;
mod open;
mod output;
mod questions;
mod related;
mod retrieval;
mod review;
mod service;
mod split;
mod store;
mod tasks;
mod trust;
mod undo;
mod why;

use std::cell::OnceCell;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use serde::Serialize;

use crate::domain::run_mode::RunMode;
use crate::ops::questions::UserAnswer;
use crate::ops::recover_store;
use crate::server;
use crate::settings::{Settings, SettingsLoader};
use crate::storage::store::Store;
use crate::util::error::RequestError;
use crate::util::text::collapse_whitespace;
use crate::util::time::{Clock, Time};
use args::{Arguments, Command};
use logging::ProcessKind;

/// What every command gets from the global flags.
struct CommandContext {
    settings: Arc<Settings>,
    settings_loader: SettingsLoader,
    clock: Clock,
    is_json_output: bool,
    /// The store that the command opened, used to explain a failure.
    opened_store: OnceCell<Store>,
}

/// The command has already printed its error, so only the exit code remains to be set.
#[derive(Debug, thiserror::Error)]
#[error("failed")]
struct AlreadyReportedError;

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let is_json_output = arguments.json;
    let is_daemon = arguments.command.is_none() && !arguments.run_once;
    logging::init_logging(if is_daemon { ProcessKind::Daemon } else { ProcessKind::Command });
    let Err(error) = run_cli(arguments) else { return ExitCode::SUCCESS };
    if is_broken_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    if !error.is::<AlreadyReportedError>() {
        let message = collapse_whitespace(&format!("{error:#}"));
        eprintln!("dormouse: {message}");
        if is_json_output {
            let _ = writeln!(std::io::stdout(), "{}", serde_json::json!({ "error": message }));
        }
    }
    ExitCode::from(if matches!(error.downcast_ref(), Some(RequestError::Invalid(_))) { 2 } else { 1 })
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn run_cli(mut arguments: Arguments) -> Result<()> {
    let settings_loader = SettingsLoader { config: arguments.config.take(), root: arguments.root.take() };
    let settings = Arc::new(settings_loader.load()?);
    let clock = Clock(arguments.now.take().map(|now| now.resolve(settings.get_zone())));
    let context = &CommandContext {
        settings,
        settings_loader,
        clock,
        is_json_output: arguments.json,
        opened_store: OnceCell::new(),
    };
    let is_doctor = matches!(arguments.command, Some(Command::Doctor { .. }));
    let Err(error) = run_command(context, arguments) else { return Ok(()) };
    let Some(store) = context.opened_store.get().filter(|_| !is_broken_pipe(&error)) else { return Err(error) };
    if !error.is::<AlreadyReportedError>() {
        return Err(store.explain_error(error));
    }
    if !is_doctor && let Ok(Some(_)) = store.find_state_damage() {
        eprintln!("dormouse: {}", store.describe_damaged_state());
    }
    Err(error)
}

fn run_command(context: &CommandContext, arguments: Arguments) -> Result<()> {
    let command = match (arguments.command, arguments.run_once) {
        (None, true) => {
            let mode = if arguments.dry_run { RunMode::DryRun } else { RunMode::Apply };
            return cycle::run_once(context, mode, &arguments.phases);
        }
        (None, false) => {
            return server::run_daemon(context.open_store()?, &context.settings_loader, context.clock);
        }
        (Some(_), true) => {
            return Err(RequestError::Invalid("--run-once takes no command; give one or the other".to_owned()).into());
        }
        (Some(command), false) => command,
    };
    match command {
        Command::Init => store::run_init(context),
        Command::Remember(arguments) => memories::run_remember(context, arguments),
        Command::Search(arguments) => retrieval::run_search(context, arguments),
        Command::Recall(arguments) => retrieval::run_recall(context, arguments),
        Command::Show { path } => memories::run_show(context, &path),
        Command::Identity { description } => memories::run_identity(context, description),
        Command::Task(command) => tasks::run_task(context, command),
        Command::Mcp => server::mcp::serve_stdio(context.open_store()?, context.clock),
        Command::Import { dir, workspace, dry_run } => {
            let mode = if dry_run { RunMode::DryRun } else { RunMode::Apply };
            import::run_import(context, &dir, workspace.as_deref(), mode)
        }
        Command::Trust { path } => trust::run_trust(context, path.as_deref()),
        Command::Split { entity } => split::run_split(context, &entity),
        Command::Eval { folder, only } => eval::command::run_eval(context, &folder, &only),
        Command::Demo => demo::run_demo(context),
        Command::Why { path } => why::run_why(context, &path),
        Command::Related { path, limit } => related::run_related(context, &path, limit.into()),
        Command::Undo { run, phase } => undo::run_undo(context, run.as_deref(), phase.as_deref()),
        Command::Restore { path } => undo::run_restore(context, &path),
        Command::Forget { path } => undo::run_forget(context, &path),
        Command::Questions { limit } => questions::run_questions(context, limit),
        Command::Answer { id, yes } => {
            questions::run_answer(context, &id, if yes { UserAnswer::Yes } else { UserAnswer::No })
        }
        Command::Review => review::run_review(context),
        Command::Merge => review::run_merge(context),
        Command::Doctor { fix } => doctor::run_doctor(context, if fix { RunMode::Apply } else { RunMode::DryRun }),
        Command::Service { action } => service::command::run_service(context, action),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Man => manual::print_man_page(),
        Command::Open { print: true } => open::print_sign_in_link(context).map(drop),
        Command::Open { print: false } => open::run_open(context),
        Command::Status => store::run_status(context),
        Command::Log { run, limit } => cycle::run_log(context, run.as_deref(), limit),
    }
}

impl CommandContext {
    fn now(&self) -> Time {
        self.clock.now()
    }

    /// Opens the store, and first recovers any operation that a killed process left incomplete.
    fn open_store(&self) -> Result<Store> {
        let store = Store::open(&self.settings.root, self.settings.clone())?;
        self.opened_store.get_or_init(|| store.clone());
        recover_store(&store, self.now())?;
        Ok(store)
    }

    /// Prints `result` as JSON, or as the lines that `format_lines` returns.
    fn print_result<T: Serialize>(&self, result: &T, format_lines: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        let text = if self.is_json_output {
            serde_json::to_string_pretty(result)?
        } else {
            // Memory text is untrusted, so it must not send control sequences to the terminal.
            format_lines(result).iter().map(|line| line.replace(char::is_control, " ")).collect::<Vec<_>>().join("\n")
        };
        Ok(writeln!(std::io::stdout().lock(), "{text}")?)
    }
}
