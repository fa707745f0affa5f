//! `topics.jsonl`: short texts, each with its topic. All go into one store, and arcs should keep to a topic.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Metric, MetricTarget};
use crate::curation::clustering;
use crate::curation::similarity::FeatureSpace;
use crate::domain::format::MemoryType;
use crate::domain::snapshot::Snapshot;
use crate::domain::vector::VectorMap;
use crate::inference::embedding::Embeddings;
use crate::settings::Settings;

#[derive(Deserialize)]
struct TopicRow {
    claim: String,
    topic: String,
    source: Option<String>,
}

/// An arc, as the rows that are its members.
type ArcMemberRows<'a> = Vec<&'a TopicRow>;

pub(super) fn evaluate_dataset(file: &Path, settings: &Arc<Settings>) -> Result<Vec<Metric>> {
    let rows: Vec<TopicRow> = super::read_rows(file)?;
    let snapshot = super::build_snapshot(rows.iter().map(|row| super::build_draft(MemoryType::Semantic, &row.claim)))?;
    let find_arcs = |vectors: Option<&VectorMap>| -> Vec<ArcMemberRows> {
        let themes = clustering::find_themes(&FeatureSpace::new(snapshot.iter(), vectors)).into_iter();
        themes
            .map(|theme| theme.iter().filter_map(|memory| rows.get(snapshot.find_index(&memory.path)?)).collect())
            .collect()
    };
    let mut metrics = Vec::new();
    if let Some(vectors) = embed_claims(&snapshot, settings)? {
        let arcs = find_arcs(Some(&vectors));
        let [purity, coverage, per_topic, max_arcs_per_topic] = compute_arc_metrics("", &arcs, rows.iter());
        metrics.extend([
            purity.with_target(MetricTarget::AtLeast(0.9)),
            coverage.with_target(MetricTarget::AtLeast(0.65)),
            per_topic.with_target(MetricTarget::AtMost(2.0)),
            max_arcs_per_topic,
        ]);
        for source in count_labels(rows.iter().filter_map(|row| row.source.as_deref())).into_keys() {
            let is_from_source = |row: &&TopicRow| row.source.as_deref() == Some(source);
            let arcs: Vec<ArcMemberRows> =
                arcs.iter().map(|arc| arc.iter().copied().filter(is_from_source).collect()).collect();
            metrics.extend(
                compute_arc_metrics(&format!("{source}: "), &arcs, rows.iter().filter(is_from_source))
                    .into_iter()
                    .take(2),
            );
        }
    }
    metrics.extend(compute_arc_metrics("embeddings off: ", &find_arcs(None), rows.iter()));
    Ok(metrics)
}

/// Returns `None` if embeddings are off. An unavailable model is an error, since the metrics would not measure it.
fn embed_claims(snapshot: &Snapshot, settings: &Settings) -> Result<Option<VectorMap>> {
    let temporary_directory = tempfile::tempdir()?;
    let embeddings = Embeddings::new(temporary_directory.path(), &settings.embeddings);
    if !embeddings.is_enabled() {
        return Ok(None);
    }
    let claims = snapshot.iter().map(|memory| (memory.hash.get_prefix(), memory.claim.as_str()));
    ensure!(
        embeddings.embed_missing(claims, &AtomicBool::new(false))?,
        "cannot embed the topics: {}; set embeddings.provider to \"off\" to measure words alone",
        embeddings.get_status()?.problem.unwrap_or_default()
    );
    embeddings.load_vectors(|_| true).map(Some)
}

/// An arc counts for the topic that most of its members have.
fn compute_arc_metrics<'a>(
    label: &str,
    arcs: &[ArcMemberRows<'_>],
    rows: impl Iterator<Item = &'a TopicRow> + Clone,
) -> [Metric; 4] {
    let main_topics = arcs.iter().filter_map(|arc| {
        count_labels(arc.iter().map(|row| row.topic.as_str())).into_iter().max_by_key(|(_, members)| *members)
    });
    let (topics, on_topic_counts): (Vec<&str>, Vec<usize>) = main_topics.unzip();
    let member_count = arcs.iter().map(Vec::len).sum();
    let max_arcs_per_topic = count_labels(topics.iter().copied()).into_values().max().unwrap_or(0);
    [
        Metric::from_ratio(format!("{label}arc purity"), on_topic_counts.iter().sum(), member_count),
        Metric::from_ratio(format!("{label}share in an arc"), member_count, rows.clone().count()),
        Metric::from_ratio(
            format!("{label}arcs per topic"),
            topics.len(),
            count_labels(rows.map(|row| row.topic.as_str())).len(),
        ),
        Metric::new(format!("{label}most arcs on one topic"), max_arcs_per_topic as f64),
    ]
}

fn count_labels<'a>(labels: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for label in labels {
        *counts.entry(label).or_default() += 1;
    }
    counts
}
