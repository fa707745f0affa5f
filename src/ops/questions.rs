//! The questions that cycles have asked, and answering one.

use anyhow::Result;
use serde::Serialize;

use super::write::PathAllocator;
use crate::curation::extraction::MemoryCandidate;
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::{CommandId, PhaseId};
use crate::domain::decisions;
use crate::domain::question::Question;
use crate::domain::report::RunReport;
use crate::ops::cycle::Cycle;
use crate::storage::index::{Index, WorkspaceDirectories};
use crate::storage::state::commitments;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::error::RequestError;
use crate::util::time::Time;

/// How many of a question's memories are shown with it.
const MAX_EVIDENCE: usize = 6;

#[derive(Serialize)]
pub(crate) struct OpenQuestion {
    pub id: String,
    pub phase: PhaseId,
    pub question: String,
    pub evidence: Vec<Evidence>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Evidence {
    pub path: String,
    pub claim: String,
    pub at: Time,
}

/// Most useful first.
pub(crate) fn list_questions(store: &Store, limit: usize, offset: usize) -> Result<Vec<OpenQuestion>> {
    let index = store.open_fresh_index()?;
    let to_open_question = |question: Question| {
        let memories =
            question.evidence.iter().take(MAX_EVIDENCE).filter_map(|path| index.locate_memory(path).transpose());
        let evidence = memories.map(|memory| {
            memory.map(|memory| Evidence { at: memory.get_effective_time(), path: memory.path, claim: memory.claim })
        });
        Ok(OpenQuestion {
            evidence: evidence.collect::<Result<_>>()?,
            id: question.id,
            phase: question.phase,
            question: question.text,
            notes: question.notes,
        })
    };
    store.open_state_db()?.list_questions(limit, offset)?.into_iter().map(to_open_question).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UserAnswer {
    Yes,
    No,
}

/// Commits the answer, and then runs the phase that asked, with the pages that depend on it.
pub(crate) fn answer_question(store: &Store, id: &str, answer: UserAnswer, now: Time) -> Result<RunReport> {
    let yes = answer == UserAnswer::Yes;
    let state = store.open_state_db()?;
    let question = state.get_question(id.trim())?.ok_or_else(|| {
        RequestError::NotFound(format!("there is no open question {id:?}; `dormouse questions` lists them"))
    })?;
    let landed = transaction::commit_changes(store, now, CommandId::Answer, |index| {
        // An earlier or concurrent call has recorded this answer.
        if store.load_decisions()?.get(&question.key) == Some(yes) {
            return Ok(Vec::new());
        }
        let reason = format!(
            "the user answered {} to {} question {}",
            if yes { "yes" } else { "no" },
            question.phase,
            question.id
        );
        let subject = question.evidence.first().map_or(decisions::FILE_PATH, String::as_str);
        let decision_change = Change::new(Action::Decided, subject, reason)
            .with_operation(Operation::Decide { key: question.key.clone(), yes });
        let mut changes = vec![decision_change];
        if yes && let Some(commitment) = commitments::find_commitment(&question, &state)? {
            changes.push(create_task(store, index, commitment, now)?);
        }
        Ok(changes)
    })?;
    state.close_question(&question.id)?;
    let mut report = Cycle::for_decision(store, question.phase, now).run();
    if let Some(phase) = report.phases.iter_mut().find(|phase| phase.phase == question.phase) {
        let tasks = landed.list_entries().filter(|entry| entry.action != Action::Decided);
        phase.notes.extend(tasks.map(|task| format!("created the task {}", task.path)));
    }
    Ok(report)
}

fn create_task(store: &Store, index: &Index, mut commitment: MemoryCandidate, now: Time) -> Result<Change> {
    let mut directories = WorkspaceDirectories::new(index);
    commitment.project =
        commitment.workspace.clone().map(|workspace| directories.reserve_directory(workspace)).transpose()?;
    let path = PathAllocator::new(index, now).allocate_path(&commitment.get_preferred_path(store.get_zone()))?;
    let change = Change::new(Action::Written, &path, "the user took up a commitment found in an event");
    Ok(change.create_file(commitment.to_draft(&path).render()?))
}
