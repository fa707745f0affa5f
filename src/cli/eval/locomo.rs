//! `locomo/`: a directory for each conversation, with its memories and the questions that they answer.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Metric, MetricTarget};
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::format::{Draft, MemoryType};
use crate::ops::search::{self, Filter};
use crate::settings::Settings;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::time::Time;

const HIT_LIMIT: usize = 10;
const TARGET_RECALL: f64 = 0.73;
const MAX_RECALL_LOSS: f64 = 0.01;
/// Often enough for every daily cap to have been spent many times over.
const DAYS_BETWEEN_CYCLES: usize = 14;

#[derive(Deserialize)]
struct Observation {
    id: String,
    claim: String,
    speaker: String,
    at: Time,
}

#[derive(Deserialize)]
struct LabelledQuestion {
    question: String,
    relevant: BTreeSet<String>,
}

/// The result of searching for one question.
struct QuestionRecall {
    /// The fraction of the relevant memories that were found.
    recall: f64,
    used_vectors: bool,
}

pub(super) fn evaluate_dataset(directory: &Path, settings: &Arc<Settings>) -> Result<Vec<Metric>> {
    let entries = std::fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let conversations: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    let mut initial_results = Vec::new();
    let mut aged_results = Vec::new();
    let mut archived_count = 0;
    let mut written_count = 0;
    for conversation in conversations {
        let observations: Vec<Observation> = super::read_rows(&conversation.join("memories.jsonl"))?;
        let questions: Vec<LabelledQuestion> = super::read_rows(&conversation.join("questions.jsonl"))?;
        let end = observations.iter().map(|observation| observation.at).max().unwrap_or_else(super::get_start_time);
        let (_temporary_directory, store) = super::create_temporary_store(settings)?;
        let mut seen_claims = BTreeSet::new();
        let mut changes = Vec::new();
        for (index, observation) in observations.iter().enumerate() {
            if seen_claims.insert(&observation.claim) {
                changes.push(build_write_change(index, observation)?);
            }
        }
        written_count += changes.len();
        transaction::commit_changes(&store, end, CommandId::Eval, |_| Ok(changes))?;
        initial_results.extend(measure_recall(&store, &observations, &questions, end)?);
        for day in (1..=365).step_by(DAYS_BETWEEN_CYCLES) {
            super::run_cycle(&store, end.add_days(f64::from(day)))?;
        }
        aged_results.extend(measure_recall(&store, &observations, &questions, end.add_days(365.0))?);
        archived_count += store.open_fresh_index()?.count_by_state()?.archived;
    }
    let compute_mean =
        |recalls: &[QuestionRecall]| recalls.iter().map(|result| result.recall).sum::<f64>() / recalls.len() as f64;
    Ok(vec![
        Metric::new("recall@10", compute_mean(&initial_results)).with_target(MetricTarget::AtLeast(TARGET_RECALL)),
        Metric::from_pass_rate("questions with a relevant hit", &initial_results, |result| result.recall > 0.0),
        Metric::from_pass_rate("questions searched with vectors", &initial_results, |result| result.used_vectors),
        Metric::new("recall@10 after a year of cycles", compute_mean(&aged_results)),
        Metric::new("recall lost in that year", compute_mean(&initial_results) - compute_mean(&aged_results))
            .with_target(MetricTarget::AtMost(MAX_RECALL_LOSS)),
        Metric::from_ratio("memories archived in that year", archived_count, written_count),
    ])
}

fn format_memory_path(index: usize) -> String {
    format!("areas/conversation/{index:08}.html")
}

/// Writes the observation as an episodic memory, the type that decays fastest.
fn build_write_change(index: usize, Observation { claim, speaker, at, .. }: &Observation) -> Result<Change> {
    let entities = vec![format!("person:{speaker}")];
    let draft = Draft { created: *at, updated: *at, entities, ..super::build_draft(MemoryType::Episodic, claim) };
    Ok(Change::new(Action::Written, &format_memory_path(index), "the conversation").create_file(draft.render()?))
}

fn measure_recall(
    store: &Store,
    observations: &[Observation],
    questions: &[LabelledQuestion],
    now: Time,
) -> Result<Vec<QuestionRecall>> {
    let index = store.open_fresh_index()?;
    let measure_question = |LabelledQuestion { question, relevant }: &LabelledQuestion| {
        let results = search::search_index(store, &index, question, &Filter::default(), HIT_LIMIT, now)?;
        let origins: BTreeSet<&str> = results.hits.iter().map(|hit| hit.memory.get_original_path()).collect();
        let is_found = |(row_index, observation): &(usize, &Observation)| {
            relevant.contains(&observation.id) && origins.contains(&*format_memory_path(*row_index))
        };
        let found_count = observations.iter().enumerate().filter(is_found).count();
        Ok(QuestionRecall { recall: found_count as f64 / relevant.len() as f64, used_vectors: results.used_vectors })
    };
    questions.iter().filter(|question| !question.relevant.is_empty()).map(measure_question).collect()
}
