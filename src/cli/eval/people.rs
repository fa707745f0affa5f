//! `people.jsonl`: names, each with the person it belongs to. All go into one store.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::{Metric, MetricTarget};
use crate::curation::names::EntityResolution;
use crate::domain::format::{Draft, MemoryType, entity};
use crate::settings::Settings;

#[derive(Deserialize)]
struct PersonRow {
    name: String,
    person: serde_json::Value,
}

pub(super) fn evaluate_dataset(file: &Path, _: &Arc<Settings>) -> Result<Vec<Metric>> {
    let rows: Vec<PersonRow> = super::read_rows(file)?;
    let entities: Vec<String> = rows.iter().map(|row| [entity::PERSON, &row.name].join(":")).collect();
    let (canonical_names, question_count) = resolve_entities(&entities)?;
    let people = || rows.iter().map(|row| row.person.to_string());
    let correct_pair_count = count_equal_pairs(people().zip(&canonical_names));
    Ok(vec![
        Metric::from_ratio("pairwise precision", correct_pair_count, count_equal_pairs(canonical_names.iter()))
            .with_target(MetricTarget::AtLeast(0.97)),
        Metric::from_ratio("pairwise recall", correct_pair_count, count_equal_pairs(people()))
            .with_target(MetricTarget::AtLeast(0.75)),
        Metric::from_ratio("questions per name", question_count, rows.len()),
    ])
}

/// Resolves `entities`, each in one memory with no context. Returns their canonical forms and the question count.
pub(super) fn resolve_entities(entities: &[String]) -> Result<(Vec<String>, usize)> {
    let build_mention = |entity: &String| Draft {
        entities: vec![entity.clone()],
        ..super::build_draft(MemoryType::Semantic, "Mentioned.")
    };
    let snapshot = super::build_snapshot(entities.iter().map(build_mention))?;
    let resolution = EntityResolution::new(snapshot.iter(), &snapshot.decisions);
    let canonical = entities.iter().map(|entity| resolution.get_canonical(entity).unwrap_or(entity).to_owned());
    Ok((canonical.collect(), resolution.list_unresolved_matches().count()))
}

fn count_equal_pairs<T: Ord>(labels: impl Iterator<Item = T>) -> usize {
    let mut counts: BTreeMap<T, usize> = BTreeMap::new();
    for label in labels {
        *counts.entry(label).or_default() += 1;
    }
    counts.values().map(|count| count * (count - 1) / 2).sum()
}
