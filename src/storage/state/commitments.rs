//! Finds open commitments in the stored events.

use anyhow::Result;

use crate::curation::extraction::{self, MemoryCandidate};
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::event::Event;
use crate::domain::format::MemoryType;
use crate::domain::question::Question;
use crate::storage::state::StateDb;
use crate::util::error::RequestError;

fn list_open_commitments(state: &StateDb) -> Result<Vec<MemoryCandidate>> {
    let mut events: Vec<Event> =
        state.get_event_store().list_events_to_reprocess()?.into_iter().map(|(event, ..)| event).collect();
    for event in &mut events {
        event.strip_control_sequences();
    }
    let findings =
        extraction::extract_rule_findings(&events).into_iter().filter(|finding| finding.kind == MemoryType::Task);
    Ok(findings.filter_map(|finding| MemoryCandidate::new(finding, &events)).collect())
}

/// Returns the commitment that `question` is about; `None` if it is about something else.
pub(crate) fn find_commitment(question: &Question, state: &StateDb) -> Result<Option<MemoryCandidate>> {
    if !question.key.has_kind(DecisionKind::Commitment) {
        return Ok(None);
    }
    match list_open_commitments(state)?.into_iter().find(|commitment| commitment.get_decision_key() == question.key) {
        Some(commitment) => Ok(Some(commitment)),
        None => {
            Err(RequestError::Conflict("this commitment is older than sources.event_days; answer no".to_owned()).into())
        }
    }
}

/// Returns the decision keys of the commitments that the stored events still contain.
pub(crate) fn list_commitment_keys(state: &StateDb) -> Result<Vec<DecisionKey>> {
    Ok(list_open_commitments(state)?.iter().map(MemoryCandidate::get_decision_key).collect())
}
