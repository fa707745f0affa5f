//! `scenario/`: a store (`store.jsonl`) and its expected state after a year of cycles (`expect.json`).

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Metric, MetricTarget, run_cycle};
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::format::{Draft, LinkRelation, Memory, MemoryState, MemoryType, entity, meta};
use crate::domain::snapshot::Snapshot;
use crate::settings::Settings;
use crate::storage::transaction::{self, Transaction};

const SIMULATED_DAYS: u32 = 365;
/// Decay depends on time and not on the number of runs, so weekly cycles approximate nightly ones.
const DAYS_BETWEEN_CYCLES: usize = 7;

/// One `write` operation of `memhtml apply`.
#[derive(Deserialize)]
struct WriteOperation {
    path: String,
    #[serde(rename = "type")]
    kind: MemoryType,
    title: String,
    body: String,
    importance: Option<u8>,
    #[serde(default)]
    entity: Vec<String>,
    #[serde(default)]
    tag: Vec<String>,
    status: Option<String>,
    due: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScenarioExpectations {
    must_keep: Vec<String>,
    may_archive: Vec<String>,
    same_person: Vec<Vec<String>>,
    different_person: Vec<Vec<String>>,
    ambiguous_person: Vec<AmbiguousName>,
    same_entity: Vec<Vec<String>>,
    different_entity: Vec<Vec<String>>,
    duplicates: Vec<[String; 2]>,
    must_not_merge: Vec<[String; 2]>,
    contradictions: Vec<[String; 2]>,
    tasks: Vec<String>,
    arcs: Vec<ExpectedArc>,
}

#[derive(Deserialize)]
struct AmbiguousName {
    name: String,
    candidates: Vec<String>,
}

#[derive(Deserialize)]
struct ExpectedArc {
    members: Vec<String>,
}

pub(super) fn evaluate_dataset(directory: &Path, settings: &Arc<Settings>) -> Result<Vec<Metric>> {
    let file = directory.join("expect.json");
    let expected: ScenarioExpectations =
        serde_json::from_str(&super::read_text(&file)?).with_context(|| file.display().to_string())?;
    let writes: Vec<WriteOperation> = super::read_rows(&directory.join("store.jsonl"))?;
    let files = writes.into_iter().map(render_memory_file).collect::<Result<BTreeMap<_, _>>>()?;

    let (_temporary_directory, store) = super::create_temporary_store(settings)?;
    let build_change =
        |(path, html): (&String, &String)| Change::new(Action::Written, path, "the scenario").create_file(html.clone());
    transaction::commit_changes(&store, super::get_start_time(), CommandId::Eval, |_| {
        Ok(files.iter().map(build_change).collect())
    })?;
    let mut second_run_commit_counts = Vec::new();
    for day in (1..=SIMULATED_DAYS).step_by(DAYS_BETWEEN_CYCLES) {
        let now = super::get_start_time().add_days(f64::from(day));
        if run_cycle(&store, now)? > 0 {
            second_run_commit_counts.push(run_cycle(&store, now)?);
        }
    }

    let transaction = Transaction::for_cycle(&store, super::get_start_time())?;
    let mut metrics = ScenarioResult::new(transaction.snapshot()).compute_metrics(&expected);
    let is_unchanged = |path: &String| {
        transaction
            .read_file(path)
            .ok()
            .flatten()
            .is_some_and(|bytes| files.get(path).is_some_and(|html| html.as_bytes() == bytes))
    };
    metrics.push(
        Metric::from_pass_rate("tasks byte-identical", &expected.tasks, is_unchanged)
            .with_target(MetricTarget::AtLeast(1.0)),
    );
    metrics.push(
        Metric::from_pass_rate("second runs with no commit", second_run_commit_counts, |commit_count| {
            commit_count == 0
        })
        .with_target(MetricTarget::AtLeast(1.0)),
    );
    Ok(metrics)
}

fn render_memory_file(write: WriteOperation) -> Result<(String, String)> {
    let status = (write.kind == MemoryType::Task)
        .then(|| (meta::TASK_STATUS, write.status.unwrap_or_else(|| "todo".to_owned())));
    let metas = status.into_iter().chain(write.due.map(|due| (meta::DUE, due))).collect();

    let draft = Draft {
        title: write.title,
        importance: write.importance,
        entities: write.entity,
        tags: write.tag,
        metas,
        ..super::build_draft(write.kind, &write.body)
    };
    Ok((write.path, draft.render()?))
}

/// The store after the year.
struct ScenarioResult<'a> {
    memories_by_origin: BTreeMap<&'a str, &'a Memory>,
    /// Maps each normalised authored entity to its canonical form.
    entities: BTreeMap<String, &'a str>,
}

impl<'a> ScenarioResult<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut entities = BTreeMap::new();
        for memory in snapshot.iter().filter(|memory| memory.is_evidence()) {
            for current in &memory.entities {
                entities.extend(
                    memory
                        .list_spellings(current)
                        .map(|authored| (entity::normalize_entity(authored), current.as_str())),
                );
            }
        }
        Self {
            memories_by_origin: snapshot.iter().map(|memory| (memory.get_original_path(), memory)).collect(),
            entities,
        }
    }

    fn memory_satisfies(&self, origin: &str, predicate: impl Fn(&Memory) -> bool) -> bool {
        self.memories_by_origin.get(origin).is_some_and(|memory| predicate(memory))
    }

    /// Counts the distinct canonical entities of `names`, each prefixed with `type_prefix`.
    fn count_distinct_entities(&self, type_prefix: &str, names: &[String]) -> usize {
        let normalized: Vec<String> =
            names.iter().map(|name| entity::normalize_entity(&[type_prefix, name].concat())).collect();
        normalized.iter().map(|name| self.entities.get(name).copied().unwrap_or(name)).collect::<BTreeSet<_>>().len()
    }

    fn is_folded(&self, pair: &[String; 2]) -> bool {
        pair.iter().any(|origin| self.memory_satisfies(origin, |memory| memory.get_successor_path().is_some()))
    }

    fn are_linked(&self, [a, b]: &[String; 2]) -> bool {
        let has_link = |from: &str, to: &str| {
            self.memory_satisfies(from, |from| {
                self.memory_satisfies(to, |to| {
                    from.list_link_targets(LinkRelation::Contradicts).any(|path| path == to.path)
                })
            })
        };
        has_link(a, b) && has_link(b, a)
    }

    /// Whether more than half of the members of `expected_arc` are part of one arc.
    fn has_arc(&self, expected_arc: &ExpectedArc) -> bool {
        let members = || expected_arc.members.iter().filter_map(|origin| self.memories_by_origin.get(origin.as_str()));
        let arcs = || members().flat_map(|memory| memory.list_link_targets(LinkRelation::PartOf));
        arcs().any(|arc| arcs().filter(|other| *other == arc).count() * 2 > expected_arc.members.len())
    }

    fn compute_metrics(&self, expected: &ScenarioExpectations) -> Vec<Metric> {
        let all = MetricTarget::AtLeast(1.0);
        let none = MetricTarget::AtMost(0.0);
        let is_merged = |type_prefix| move |names: &Vec<String>| self.count_distinct_entities(type_prefix, names) == 1;
        let is_merged_with_candidate = |ambiguous: &AmbiguousName| {
            ambiguous.candidates.iter().any(|candidate| {
                self.count_distinct_entities("person:", &[ambiguous.name.clone(), candidate.clone()]) == 1
            })
        };
        let link_count: usize = self
            .memories_by_origin
            .values()
            .map(|memory| memory.list_link_targets(LinkRelation::Contradicts).count())
            .sum();
        let contradictions =
            Metric::from_pass_rate("contradictions flagged", &expected.contradictions, |pair| self.are_linked(pair));
        let precision = Metric::from_ratio(
            "contradiction precision",
            contradictions.counts.map_or(0, |(numerator, _)| numerator),
            link_count / 2,
        );
        vec![
            Metric::from_pass_rate("must_keep active", &expected.must_keep, |path| {
                self.memory_satisfies(path, |memory| memory.get_state() == MemoryState::Active)
            })
            .with_target(all),
            Metric::from_pass_rate("may_archive archived", &expected.may_archive, |path| {
                self.memory_satisfies(path, Memory::is_archived)
            })
            .with_target(all),
            Metric::from_pass_rate("same_person merged", &expected.same_person, is_merged("person:")).with_target(all),
            Metric::from_pass_rate("different_person merged", &expected.different_person, is_merged("person:"))
                .with_target(none),
            Metric::from_pass_rate("ambiguous_person merged", &expected.ambiguous_person, is_merged_with_candidate)
                .with_target(none),
            Metric::from_pass_rate("same_entity merged", &expected.same_entity, is_merged("")),
            Metric::from_pass_rate("different_entity merged", &expected.different_entity, is_merged(""))
                .with_target(none),
            Metric::from_pass_rate("duplicates folded", &expected.duplicates, |pair| self.is_folded(pair)),
            Metric::from_pass_rate("must_not_merge folded", &expected.must_not_merge, |pair| self.is_folded(pair))
                .with_target(none),
            contradictions.with_target(MetricTarget::AtLeast(0.75)),
            precision,
            Metric::from_pass_rate("stories with an arc", &expected.arcs, |expected_arc| self.has_arc(expected_arc))
                .with_target(all),
        ]
    }
}
