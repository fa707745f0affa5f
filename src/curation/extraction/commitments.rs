//! Turns commitments in events into questions. A commitment becomes a task only if the user confirms it.

use std::sync::LazyLock;

use regex::Regex;

use super::{MemoryCandidate, Provenance};
use crate::domain::event::Event;
use crate::domain::question::Question;
use crate::util::time::Zone;
use crate::util::tokenize::{self, Term};

const IRREGULAR_VERBS: [(&str, &str); 5] =
    [(" sent ", " send "), (" paid ", " pay "), (" bought ", " buy "), (" wrote ", " write "), (" made ", " make ")];

pattern!(
    COMPLETION,
    r" (i|we) (ve |have |just |already )*(sent|did|paid|bought|wrote|made|\w+ed) |^ done | (is|are) (now )?done "
);

/// Returns the event index and the terms of each sentence that reports completed work.
pub(crate) fn find_completions(events: &[Event]) -> Vec<(usize, Vec<Term>)> {
    let trusted_events =
        events.iter().enumerate().filter(|(_, event)| Provenance::from_event(event) <= Provenance::Agent);
    let sentences = trusted_events.flat_map(|(event_index, event)| {
        tokenize::split_sentences(&event.sent.content).map(move |sentence| (event_index, sentence))
    });
    sentences
        .filter(|(_, sentence)| COMPLETION.is_match(&tokenize::normalize_phrase(sentence)))
        .map(|(event_index, sentence)| (event_index, to_present_tense_terms(sentence)))
        .collect()
}

fn to_present_tense_terms(sentence: &str) -> Vec<Term> {
    tokenize::extract_terms(
        &IRREGULAR_VERBS
            .iter()
            .fold(tokenize::normalize_phrase(sentence), |phrase, (past, present)| phrase.replace(past, present)),
    )
}

/// Whether a later completion shares at least 2 terms, and two thirds of its terms, with `commitment`.
pub(crate) fn is_completed(commitment: &MemoryCandidate, completions: &[(usize, Vec<Term>)]) -> bool {
    let commitment_terms = tokenize::extract_terms(&commitment.finding.claim);
    let start = completions.partition_point(|(event_index, _)| *event_index <= commitment.finding.event_indexes[0]);
    completions[start..].iter().any(|(_, completion_terms)| {
        let shared_count = completion_terms.iter().filter(|term| commitment_terms.contains(term)).count();
        shared_count >= 2 && shared_count * 3 >= completion_terms.len() * 2
    })
}

pub(crate) fn build_question(commitment: &MemoryCandidate, zone: &Zone) -> Question {
    let text = format!("Add this as a task? “{}” Yes creates the task; no drops it.", commitment.finding.claim);
    let mut question = Question::new(commitment.get_decision_key(), text, Vec::new(), 0.5);
    let role = if commitment.finding.provenance == Provenance::User { "the user" } else { "the agent" };
    question.notes.push(format!(
        "Said by {} on {}.",
        commitment.first_person_name.as_deref().unwrap_or(role),
        commitment.draft.created.to_date(zone)
    ));
    question
}
