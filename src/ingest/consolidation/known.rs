//! Finds the stored memory that already states a candidate, so that recalled text is not stored again.

use anyhow::Result;

use crate::curation::extraction::{MemoryCandidate, Provenance};
use crate::domain::format::{Memory, MemoryType, meta};
use crate::storage::index::Index;
use crate::util::time::Zone;
use crate::util::tokenize;

/// Returns the memory that already says what `candidate` does.
pub(super) fn find_known_memory(index: &Index, candidate: &MemoryCandidate, zone: &Zone) -> Result<Option<Memory>> {
    let finding = &candidate.finding;
    let is_match = |memory: &Memory| covers_candidate(memory, candidate, zone);
    if let Some(memory) = index.list_with_text(candidate.hash)?.into_iter().find(is_match) {
        return Ok(Some(memory));
    }
    // A known error may come with a new fix.
    for detail in &finding.details {
        if index.find_by_sentence(detail, is_match)?.is_none() {
            return Ok(None);
        }
    }
    let reworded_claim = finding.quote.is_some().then_some(finding.claim.as_str());
    for text in list_statement_variants(finding.get_original_text()).chain(reworded_claim) {
        if let Some(memory) = index.find_by_sentence(text, is_match)? {
            return Ok(Some(memory));
        }
    }
    Ok(None)
}

/// Returns `sentence`, and what it recalls: "As you noted, X" and "I remember that X" are still X.
pub(crate) fn list_statement_variants(sentence: &str) -> impl Iterator<Item = &str> {
    let introduced = [": ", ", ", " that "].into_iter().filter_map(|separator| sentence.split_once(separator));
    let recalled = introduced.filter(|(prefix, rest)| {
        tokenize::extract_terms(prefix).len() <= 3
            && tokenize::extract_terms(rest).len() >= 3
            && is_recall_phrase(prefix)
    });
    [sentence].into_iter().chain(recalled.map(|(_, rest)| rest))
}

fn is_recall_phrase(prefix: &str) -> bool {
    let prefix = tokenize::normalize_phrase(prefix);
    [" recall", " remember", " memor", " note", " know", " told", " mention", " earlier", " context"]
        .iter()
        .any(|stem| prefix.contains(stem))
}

/// Whether `memory`, which has the words of `candidate`, also matches its speaker, workspace, day and trust.
pub(super) fn covers_candidate(memory: &Memory, candidate: &MemoryCandidate, zone: &Zone) -> bool {
    let said_at = candidate.draft.created;
    let speaker = memory.get_meta(meta::AUTHOR).and_then(|author| author.strip_prefix("user:"));
    let is_other_speaker = candidate
        .first_person_name
        .as_deref()
        .zip(speaker)
        .is_some_and(|(name, other_name)| tokenize::fold_case(name) != tokenize::fold_case(other_name));
    // A statement made after the memory was superseded or expired is new: a value can change back.
    let was_current = !memory.is_expired(said_at, zone)
        && (memory.is_current() || memory.get_meta_time(meta::ARCHIVED).is_none_or(|archived| said_at <= archived));
    if is_other_speaker || !was_current {
        return false;
    }
    // An agent that repeats a memory of another project has recalled it, and has not learnt it for this one.
    if candidate.finding.provenance != Provenance::User {
        return true;
    }
    let project_directory = candidate.project.as_ref().map(|project| project.directory.as_str());
    let is_other_day = candidate.draft.kind == MemoryType::Episodic
        && memory.kind == MemoryType::Episodic
        && !contains_year(&candidate.finding.claim)
        && memory.get_effective_time().to_date(zone) != said_at.to_date(zone);
    let is_visible = memory.get_workspace().is_none() || memory.get_workspace() == project_directory;
    is_visible && !is_other_day && !memory.is_untrusted()
}

/// An episode that gives its own year is the same one whenever it is told.
fn contains_year(claim: &str) -> bool {
    tokenize::split_words(claim).any(|word| word.parse().is_ok_and(|year: u16| (1900..2200).contains(&year)))
}
