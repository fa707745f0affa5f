//! The `import` command.

use std::path::Path;

use anyhow::Result;

use super::output::{MAX_LISTED_ITEMS, format_nonzero_counts, truncate_lines};
use super::{AlreadyReportedError, CommandContext};
use crate::domain::run_mode::RunMode;
use crate::ops::import::{self, ImportReport};
use crate::util::text::format_count;

/// Lists each note that cannot be read, and fails only if no note could be read.
pub(super) fn run_import(
    context: &CommandContext,
    directory: &Path,
    workspace: Option<&str>,
    mode: RunMode,
) -> Result<()> {
    let report = import::import_directory(&context.open_store()?, directory, workspace, context.now(), mode)?;
    context.print_result(&report, |report| format_import_report(report, mode))?;
    let did_nothing = report.imported + report.superseded + report.updated + report.unchanged + report.forgotten == 0;
    if did_nothing && !report.failed.is_empty() { Err(AlreadyReportedError.into()) } else { Ok(()) }
}

fn format_import_report(report: &ImportReport, mode: RunMode) -> Vec<String> {
    let other_counts = format_nonzero_counts(&[
        (report.superseded, "superseded by a new version"),
        (report.updated, "updated"),
        (report.unchanged, "already there"),
        (report.forgotten, "left out for holding forgotten text"),
    ]);
    let verb = if mode == RunMode::DryRun { "Would import" } else { "Imported" };
    let mut lines = vec![format!("{verb} {}{other_counts}.", format_count(report.imported, "memory", "memories"))];
    if let Some(run) = &report.run {
        lines.push(format!("`dormouse undo {run}` reverses this import."));
    }
    let lists = [
        ("Not imported:", &report.failed),
        ("Worth a look:", &report.warnings),
        ("Skipped, since they are not facts:", &report.skipped),
    ];
    for (heading, diagnostics) in lists.into_iter().filter(|(_, diagnostics)| !diagnostics.is_empty()) {
        lines.push(heading.to_owned());
        lines.extend(truncate_lines(
            diagnostics.iter().map(|diagnostic| format!("  {}: {}", diagnostic.path, diagnostic.cause)),
            MAX_LISTED_ITEMS,
            "--json lists them",
        ));
    }
    lines
}
