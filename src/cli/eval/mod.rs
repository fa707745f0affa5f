//! Measures curation on labelled data, through the same code that a cycle runs. One file per data set.

pub(super) mod command;
mod locomo;
mod name_pairs;
mod pairs;
mod people;
mod scenario;
mod topics;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::domain::format::{self, Draft, MemoryType, ParsedMemory, markup};
use crate::domain::snapshot::Snapshot;
use crate::ops::cycle::Cycle;
use crate::ops::init;
use crate::settings::llm::LlmProvider;
use crate::settings::{LandingMode, Settings};
use crate::storage::git::Oid;
use crate::storage::store::Store;
use crate::util::encoding;
use crate::util::error::RequestError;
use crate::util::time::{Time, Zone};
use crate::util::tokenize;

/// Evaluates the data set in the given file or directory.
type Evaluator = fn(&Path, &Arc<Settings>) -> Result<Vec<Metric>>;

/// Each data set's name in the data directory, with its evaluator.
const DATASETS: &[(&str, Evaluator)] = &[
    ("people.jsonl", people::evaluate_dataset),
    ("name_pairs.jsonl", name_pairs::evaluate_dataset),
    ("pairs.jsonl", pairs::evaluate_dataset),
    ("topics.jsonl", topics::evaluate_dataset),
    ("scenario", scenario::evaluate_dataset),
    ("locomo", locomo::evaluate_dataset),
];

#[derive(Serialize)]
pub(super) struct Evaluation {
    pub sets: Vec<DatasetResult>,
    pub absent: Vec<&'static str>,
}

#[derive(Serialize)]
pub(super) struct DatasetResult {
    pub set: &'static str,
    pub measures: Vec<Metric>,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(super) enum MetricTarget {
    #[strum(to_string = "at least {0}")]
    AtLeast(f64),
    #[strum(to_string = "at most {0}")]
    AtMost(f64),
}

#[derive(Serialize)]
pub(super) struct Metric {
    pub name: String,
    /// `None` if there was nothing to measure.
    pub value: Option<f64>,
    /// The numerator and the denominator of a ratio.
    pub counts: Option<(usize, usize)>,
    pub target: Option<MetricTarget>,
    pub met: Option<bool>,
}

impl Metric {
    fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value: value.is_finite().then_some(value), counts: None, target: None, met: None }
    }

    fn from_ratio(name: impl Into<String>, numerator: usize, denominator: usize) -> Self {
        Self { counts: Some((numerator, denominator)), ..Self::new(name, numerator as f64 / denominator as f64) }
    }

    /// The fraction of `items` that satisfy `predicate`.
    fn from_pass_rate<T>(
        name: impl Into<String>,
        items: impl IntoIterator<Item = T>,
        predicate: impl Fn(T) -> bool,
    ) -> Self {
        let mut passed_count = 0;
        let mut total_count = 0;
        for item in items {
            passed_count += usize::from(predicate(item));
            total_count += 1;
        }
        Self::from_ratio(name, passed_count, total_count)
    }

    fn with_target(self, target: MetricTarget) -> Self {
        let met = self.value.map(|value| match target {
            MetricTarget::AtLeast(minimum) => value >= minimum,
            MetricTarget::AtMost(maximum) => value <= maximum,
        });
        Self { target: met.map(|_| target), met, ..self }
    }
}

/// Measures the sets named in `only`, with or without their extension, or else all that are in `directory`.
pub(super) fn evaluate_datasets(directory: &Path, only: &[String], settings: &Arc<Settings>) -> Result<Evaluation> {
    let matches_name = |set: &str, name: &str| set.trim_end_matches(".jsonl") == name.trim_end_matches(".jsonl");
    let list_names = || DATASETS.iter().map(|(set, _)| *set).collect::<Vec<_>>().join(", ");
    if let Some(unknown) = only.iter().find(|name| !DATASETS.iter().any(|(set, _)| matches_name(set, name))) {
        return Err(
            RequestError::Invalid(format!("there is no data set {unknown:?}; choose from {}", list_names())).into()
        );
    }
    let mut evaluation = Evaluation { sets: Vec::new(), absent: Vec::new() };
    for &(set, evaluate) in
        DATASETS.iter().filter(|(set, _)| only.is_empty() || only.iter().any(|name| matches_name(set, name)))
    {
        let path = directory.join(set);
        if path.exists() {
            evaluation.sets.push(DatasetResult { set, measures: evaluate(&path, settings)? });
        } else {
            evaluation.absent.push(set);
        }
    }
    if evaluation.sets.is_empty() {
        return Err(RequestError::NotFound(format!(
            "{} holds none of {}",
            directory.display(),
            evaluation.absent.join(", ")
        ))
        .into());
    }
    Ok(evaluation)
}

fn read_text(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(encoding::decode(&bytes).with_context(|| file.display().to_string())?.into_owned())
}

fn read_rows<T: DeserializeOwned>(file: &Path) -> Result<Vec<T>> {
    let text = read_text(file)?;
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(index, line)| {
            serde_json::from_str(line).with_context(|| format!("line {} of {}", index + 1, file.display()))
        })
        .collect()
}

/// Returns the default creation time of evaluated memories. It is fixed, so that results are reproducible.
fn get_start_time() -> Time {
    "2027-01-01T00:00:00Z".parse().expect("a valid time")
}

/// Creates an empty store that is deleted with the `TempDir`. Its cycles land automatically and use no LLM.
fn create_temporary_store(settings: &Settings) -> Result<(TempDir, Store)> {
    let mut settings = settings.clone();
    settings.cycle.landing = LandingMode::Auto;
    settings.llm.provider = LlmProvider::Off;
    let directory = tempfile::tempdir()?;
    let (store, _) = init::init_store(directory.path(), Arc::new(settings), get_start_time())?;
    Ok((directory, store))
}

/// Runs a cycle, and returns the number of commits.
fn run_cycle(store: &Store, now: Time) -> Result<usize> {
    let report = Cycle::new(store, now).run();
    if let Some(error) = report.get_first_error() {
        bail!("the simulated cycle of {} failed: {error}", now.to_date(&Zone::UTC));
    }
    Ok(report.count_commits())
}

/// A memory whose claim is the first sentence of `text`, as the memhtml CLI writes one.
fn build_draft(kind: MemoryType, text: &str) -> Draft {
    let text = text.trim();
    let claim = tokenize::split_sentences(text).next().unwrap_or(text);
    let article =
        format!("<p><mark>{}</mark>{}</p>", markup::escape_text(claim), markup::escape_text(&text[claim.len()..]));
    Draft::new(kind, claim, article, get_start_time())
}

/// A snapshot of these memories, with no repository behind it. They are at `areas/eval/<index>.html`.
fn build_snapshot(drafts: impl IntoIterator<Item = Draft>) -> Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    let mut memories = Vec::new();
    for (index, draft) in drafts.into_iter().enumerate() {
        let ParsedMemory { memory, text, .. } =
            format::parse(&format!("areas/eval/{index:08}.html"), draft.render()?.as_bytes())?;
        snapshot.cache_text(memory.hash, text);
        memories.push((Box::new(memory), Oid::ZERO_SHA1));
    }
    snapshot.upsert(memories);
    Ok(snapshot)
}
