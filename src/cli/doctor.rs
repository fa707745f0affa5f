//! The `doctor` command.

use anyhow::Result;

use super::{AlreadyReportedError, CommandContext};
use crate::domain::run_mode::RunMode;
use crate::ops::doctor;
use crate::util::text::format_count;

pub(super) fn run_doctor(context: &CommandContext, mode: RunMode) -> Result<()> {
    let report = doctor::run_doctor(&context.open_store()?, mode, context.now())?;
    context.print_result(&report, |report| {
        let fixed =
            (mode == RunMode::Apply).then(|| format!("Made {}.", format_count(report.fixed, "repair", "repairs")));
        let findings = report
            .problems
            .iter()
            .flat_map(|finding| [format!("{}: {}", finding.path, finding.problem), format!("    {}", finding.remedy)]);
        let summary = if report.healthy {
            "The store is healthy.".to_owned()
        } else {
            format!("{}.", format_count(report.problems.len(), "problem", "problems"))
        };
        fixed.into_iter().chain(findings).chain([summary]).collect()
    })?;
    if report.healthy { Ok(()) } else { Err(AlreadyReportedError.into()) }
}
