//! Searches events for the text that no memory contains.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::curation::extraction::cues::strip_lead_in;
use crate::domain::event::Event;
use crate::ingest::consolidation::list_statement_variants;
use crate::storage::index::{Index, Label};
use crate::storage::state::events::EventStatus;
use crate::storage::store::Store;
use crate::util::tokenize;

const MAX_EVENTS: usize = 5;
/// How many matching events are read. An event is dropped if memories contain all its matching sentences.
const MAX_CANDIDATES: usize = 100;
/// How many matching sentences of one event are looked up.
const MAX_SENTENCES: usize = 8;

/// Returns the events that match `query`. If memories contain part of an event, its content is reduced to the
/// matching sentences that no memory contains.
pub fn search_events(store: &Store, query: &str) -> Result<Vec<Event>> {
    let candidates = store.open_state_db()?.get_event_store().search(query, MAX_CANDIDATES)?;
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let index = store.open_committed_index()?;
    let query_terms = tokenize::extract_terms(query);
    let mut events = Vec::new();
    for (mut event, status) in candidates {
        event.strip_control_sequences();
        if matches!(status, EventStatus::Cited | EventStatus::Repeated) {
            event.sent.content = list_unstored_sentences(&index, &event, &query_terms)?.join(" ");
            if event.sent.content.is_empty() {
                continue;
            }
        }
        events.push(event);
        if events.len() == MAX_EVENTS {
            break;
        }
    }
    Ok(events)
}

/// An archived or corrected memory counts as storing its sentence, so that the event does not show it as current.
fn list_unstored_sentences(index: &Index, event: &Event, query_terms: &[tokenize::Term]) -> Result<Vec<String>> {
    let mut cited_phrases = String::new();
    for memory in index.list_by_label(Label::Event(&event.id.to_string()))? {
        cited_phrases += &tokenize::normalize_phrase(&index.get_text(&memory.hash)?.unwrap_or_default());
    }
    let is_match = |sentence: &&str| tokenize::extract_terms(sentence).iter().any(|term| query_terms.contains(term));
    let mut sentences = Vec::new();
    for sentence in tokenize::split_sentences(&event.sent.content).filter(is_match).take(MAX_SENTENCES) {
        let mut is_stored = false;
        for statement in list_statement_variants(strip_lead_in(strip_label(sentence))) {
            is_stored = is_stored
                || cited_phrases.contains(&tokenize::normalize_phrase(statement))
                || index.find_by_sentence(statement, |_| true)?.is_some();
        }
        if !is_stored {
            sentences.push(sentence.to_owned());
        }
    }
    Ok(sentences)
}

/// Removes a list marker, the tags of a line of a pack, and a speaker's label.
fn strip_label(sentence: &str) -> &str {
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([-*>]\s+)?(\[[^\]]{1,40}\]\s*)*(\w{1,20}:\s+)?").expect("a valid pattern"));
    &sentence[LABEL.find(sentence).map_or(0, |label| label.end())..]
}
