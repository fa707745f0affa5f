//! The `eval` command.

use std::path::Path;

use anyhow::Result;

use super::{Evaluation, Metric, evaluate_datasets};
use crate::cli::CommandContext;

pub(crate) fn run_eval(context: &CommandContext, directory: &Path, only: &[String]) -> Result<()> {
    context.print_result(&evaluate_datasets(directory, only, &context.settings)?, format_evaluation)
}

fn format_evaluation(evaluation: &Evaluation) -> Vec<String> {
    let metrics = evaluation.sets.iter().flat_map(|set| &set.measures);
    let width = metrics.map(|metric| metric.name.chars().count()).max().unwrap_or(0);
    let format_row = |metric: &Metric| {
        let value = metric.value.map_or_else(|| "n/a".to_owned(), |value| format!("{value:.3}"));
        let counts = metric.counts.map(|(part, whole)| format!("{part}/{whole}")).unwrap_or_default();
        let verdict = if metric.met == Some(true) { "met" } else { "MISSED" };
        let target = metric.target.map(|target| format!("{target}: {verdict}")).unwrap_or_default();
        format!("  {:<width$}  {value:>5}  {counts:>11}  {target}", metric.name).trim_end().to_owned()
    };
    let tables = evaluation
        .sets
        .iter()
        .flat_map(|set| std::iter::once(set.set.to_owned()).chain(set.measures.iter().map(format_row)));
    let absent =
        (!evaluation.absent.is_empty()).then(|| format!("Not in the directory: {}", evaluation.absent.join(", ")));
    tables.chain(absent).collect()
}
