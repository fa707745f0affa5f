//! The `--run-once` and `log` commands, and the formatting of run reports.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::truncate_lines;
use super::{AlreadyReportedError, CommandContext};
use crate::curation::phases;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::report::{PhaseReport, RunReport};
use crate::domain::run_mode::RunMode;
use crate::ops::cycle::Cycle;
use crate::util::error::RequestError;
use crate::util::text::{collapse_whitespace, format_count};

const MAX_SUMMARY_ITEMS: usize = 10;

pub(super) fn run_once(context: &CommandContext, mode: RunMode, phase_names: &[String]) -> Result<()> {
    let phases = if phase_names.is_empty() {
        phases::ALL_PHASES.iter().collect()
    } else {
        phases::select_phases(&phase_names.iter().map(|name| phases::parse_phase(name)).collect::<Result<Vec<_>, _>>()?)
    };
    let store = context.open_store()?;
    let dry_run = mode == RunMode::DryRun;
    let report = run_with_progress(Cycle { phases, dry_run, ..Cycle::new(&store, context.now()) });
    print_run_report(context, &report)
}

/// Prints the report, and fails if the run did.
pub(super) fn print_run_report(context: &CommandContext, report: &RunReport) -> Result<()> {
    if context.is_json_output || !report.phases.is_empty() {
        context.print_result(report, |report| format_run_summary(report, MAX_SUMMARY_ITEMS))?;
    }
    let Some(error) = report.get_first_error() else { return Ok(()) };
    eprintln!("dormouse: {}", collapse_whitespace(&error));
    Err(AlreadyReportedError.into())
}

/// Runs `cycle` with a progress bar, which is drawn only on a terminal.
pub(super) fn run_with_progress(cycle: Cycle<'_>) -> RunReport {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {msg} {elapsed}").expect("the template is valid");
    let bar = ProgressBar::new(cycle.phases.len() as u64 + 2).with_style(style);
    let on_step = |step: &str| {
        bar.inc(1);
        bar.set_message(step.to_owned());
    };
    let report = Cycle { on_step: &on_step, ..cycle }.run();
    bar.finish_and_clear();
    report
}

pub(super) fn run_log(context: &CommandContext, run: Option<&str>, limit: usize) -> Result<()> {
    let store = context.open_store()?;
    if let Some(run) = run {
        let report = store
            .open_state_db()?
            .find_run(run)?
            .ok_or_else(|| RequestError::NotFound(format!("there is no run {run:?}; `dormouse log` lists them")))?;
        return context.print_result(&report, |report| format_run_summary(report, usize::MAX));
    }
    context.print_result(&store.open_state_db()?.list_runs(limit, 0)?, |runs| {
        let format_brief_summary = |report: &RunReport| {
            let phases = report
                .phases
                .iter()
                .filter(|phase| !phase.counts.is_empty() || phase.error.is_some())
                .map(format_phase_line);
            std::iter::once(format_headline(report)).chain(phases).collect::<Vec<_>>()
        };
        if runs.is_empty() {
            vec!["No cycle has run yet; `dormouse --run-once` runs one.".to_owned()]
        } else {
            runs.iter().flat_map(format_brief_summary).collect()
        }
    })
}

fn format_headline(report: &RunReport) -> String {
    let changes = format_count(report.count_changes(), "change", "changes");
    let outcome = match (&report.error, &report.review_branch) {
        (Some(error), _) => format!("failed: {error}"),
        _ if report.dry_run => format!("dry run, {changes} planned and none made"),
        (_, Some(branch)) => {
            format!("{changes} proposed on {branch} and not merged; `dormouse review` shows the latest proposal")
        }
        _ if report.count_commits() == 0 && report.is_success() => "a quiet night, nothing to commit".to_owned(),
        _ => format!(
            "{changes} in {}{}",
            format_count(report.count_commits(), "commit", "commits"),
            if report.is_success() { "" } else { ", and a phase failed" }
        ),
    };
    format!("Run {} ({:.2} s): {outcome}", report.run, report.duration_ms as f64 / 1000.0)
}

fn format_phase_line(phase: &PhaseReport) -> String {
    format!(
        "  {:<17} {:<7.7} {:>5} ms  {}",
        phase.phase,
        phase.commit.as_deref().unwrap_or("-"),
        phase.duration_ms,
        phase.format_summary()
    )
}

pub(super) fn format_run_summary(report: &RunReport, limit: usize) -> Vec<String> {
    let mut lines = vec![format_headline(report)];
    for phase in &report.phases {
        lines.push(format_phase_line(phase));
        lines.extend(truncate_lines(
            phase.changes.iter().map(|entry| format!("      {}: {}", entry.path, entry.reason)),
            limit,
            "--json lists them",
        ));
    }
    let left_alone: Vec<&FileDiagnostic> = report.phases.iter().flat_map(|phase| &phase.left_alone).collect();
    for (heading, diagnostics) in
        [("Skipped as unreadable:", report.unreadable.iter().collect()), ("Left alone:", left_alone)]
    {
        if !diagnostics.is_empty() {
            lines.push(heading.to_owned());
        }
        lines.extend(truncate_lines(
            diagnostics.iter().map(|diagnostic| format!("  {}: {}", diagnostic.path, diagnostic.cause)),
            limit,
            "`dormouse log RUN` lists them",
        ));
    }
    if let Some(usage) = &report.model {
        lines.push(format!("Language model: {usage}"));
    }
    if report.questions > 0 {
        lines
            .push(format!("{} for you: `dormouse questions`", format_count(report.questions, "question", "questions")));
    }
    lines
}
