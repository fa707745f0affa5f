//! `pairs.jsonl`: two texts that are the same, different or a contradiction. Each pair is a store of its own.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::{Metric, MetricTarget};
use crate::curation::phases::{dedup, linking};
use crate::domain::format::MemoryType;
use crate::settings::Settings;
use crate::util::time::Zone;

#[derive(Deserialize)]
struct TextPairRow {
    a: String,
    b: String,
    label: TextPairLabel,
    #[serde(default)]
    source: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TextPairLabel {
    Same,
    Different,
    Contradiction,
}

struct PairResult {
    row: TextPairRow,
    is_folded: bool,
    is_flagged: bool,
}

fn evaluate_pair(row: TextPairRow) -> Result<PairResult> {
    let snapshot = super::build_snapshot([&row.a, &row.b].map(|text| super::build_draft(MemoryType::Semantic, text)))?;
    let is_folded = !dedup::plan_folds(&snapshot, super::get_start_time(), &Zone::UTC).changes.is_empty();
    let is_flagged = !linking::plan_contradictions(&snapshot, super::get_start_time(), &Zone::UTC).changes.is_empty();
    Ok(PairResult { row, is_folded, is_flagged })
}

pub(super) fn evaluate_dataset(file: &Path, _: &Arc<Settings>) -> Result<Vec<Metric>> {
    let results = super::read_rows(file)?.into_iter().map(evaluate_pair).collect::<Result<Vec<_>>>()?;
    let [folded, wrongly_folded, recall] = compute_rates("", results.iter());
    let flagged = results.iter().filter(|result| result.is_flagged);
    let precision = Metric::from_pass_rate("contradiction precision", flagged, |result| {
        result.row.label == TextPairLabel::Contradiction
    });
    let mut metrics = vec![
        folded.with_target(MetricTarget::AtLeast(0.3)),
        wrongly_folded.with_target(MetricTarget::AtMost(0.005)),
        recall,
        precision,
    ];
    let sources: BTreeSet<&str> =
        results.iter().map(|result| &*result.row.source).filter(|source| !source.is_empty()).collect();
    for source in sources {
        let source_metrics =
            compute_rates(&format!("{source}: "), results.iter().filter(|result| result.row.source == source));
        metrics.extend(source_metrics.into_iter().filter(|metric| metric.value.is_some()));
    }
    Ok(metrics)
}

fn compute_rates<'a>(prefix: &str, results: impl Iterator<Item = &'a PairResult> + Clone) -> [Metric; 3] {
    let compute_rate = |name: &str, labels: &[TextPairLabel], predicate: fn(&PairResult) -> bool| {
        Metric::from_pass_rate(
            [prefix, name].concat(),
            results.clone().filter(|result| labels.contains(&result.row.label)),
            predicate,
        )
    };
    [
        compute_rate("duplicates folded", &[TextPairLabel::Same], |result| result.is_folded),
        compute_rate("different facts folded", &[TextPairLabel::Different, TextPairLabel::Contradiction], |result| {
            result.is_folded
        }),
        compute_rate("contradiction recall", &[TextPairLabel::Contradiction], |result| result.is_flagged),
    ]
}
