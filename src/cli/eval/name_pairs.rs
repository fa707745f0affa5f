//! `name_pairs.jsonl`: two names of one type, the same or different. Each pair is a store of its own.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::{Metric, MetricTarget, people};
use crate::settings::Settings;

#[derive(Deserialize)]
struct NamePairRow {
    a: String,
    b: String,
    #[serde(rename = "type")]
    kind: String,
    label: NamePairLabel,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum NamePairLabel {
    Same,
    Different,
}

pub(super) fn evaluate_dataset(file: &Path, _: &Arc<Settings>) -> Result<Vec<Metric>> {
    let evaluate_pair = |row: NamePairRow| {
        let (canonical_names, _) =
            people::resolve_entities(&[row.a, row.b].map(|name| format!("{}:{name}", row.kind)))?;
        Ok((row.label, canonical_names[0] == canonical_names[1]))
    };
    let outcomes = super::read_rows(file)?.into_iter().map(evaluate_pair).collect::<Result<Vec<_>>>()?;
    let compute_merge_rate = |name, label| {
        Metric::from_pass_rate(name, outcomes.iter().filter(|(row_label, _)| *row_label == label), |(_, is_merged)| {
            *is_merged
        })
    };
    Ok(vec![
        compute_merge_rate("different names merged", NamePairLabel::Different).with_target(MetricTarget::AtMost(0.01)),
        compute_merge_rate("same names merged", NamePairLabel::Same),
    ])
}
