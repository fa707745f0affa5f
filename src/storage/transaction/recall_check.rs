//! Recall probes: what search could find before a cycle's commit, it must find afterwards.
//!
//! The index follows the working files and has not seen the commit, so the probes use what it would store per memory.

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;

use crate::curation::statement::compute_topic_key;
use crate::domain::format::{Memory, entity};
use crate::storage::index::searchable;
use crate::util::time::{Time, Zone};
use crate::util::tokenize;

/// A phase treats similar memories alike, so a sample of this size shows a fault in its rules.
const MAX_PROBES: usize = 512;

/// A memory that the commit writes, before and after.
pub(super) struct RecallProbe<'a> {
    pub old: &'a Memory,
    pub new: &'a Memory,
    /// The memory that it was folded into as a duplicate.
    pub folded_into: Option<&'a Memory>,
}

pub(super) fn check_recall<'a>(probes: impl Iterator<Item = RecallProbe<'a>>, now: Time, zone: &Zone) -> Result<()> {
    let (removed, retained): (Vec<_>, Vec<_>) = probes
        .filter(|probe| {
            searchable::is_searchable(probe.old) && !probe.old.is_task() && probe.old.get_page_kind().is_none()
        })
        .partition(|probe| !searchable::is_searchable(probe.new));
    // The two groups are sampled separately, so that thousands of edits do not hide the few removals.
    for group in [removed, retained] {
        let stride = group.len().div_ceil(MAX_PROBES).max(1);
        for probe in group.iter().step_by(stride) {
            probe.check(now, zone)?;
        }
    }
    Ok(())
}

impl RecallProbe<'_> {
    fn check(&self, now: Time, zone: &Zone) -> Result<()> {
        let Self { old, new, folded_into } = self;
        let path = &old.path;
        if let Some(successor) = folded_into {
            ensure!(
                searchable::is_searchable(successor) && has_similar_claim(successor, old),
                "a search for what {path} says would no longer find it"
            );
        } else if searchable::is_searchable(new) {
            ensure!(are_names_preserved(old, new), "a search for a name or tag of {path} would no longer find it");
        } else {
            ensure!(
                old.is_expired(now, zone) || (new.is_archived() && new.get_successor_path().is_some()),
                "search would no longer show {path}"
            );
        }
        Ok(())
    }
}

/// Whether the claim of `successor` is a rewording of `old`'s, or has at least half of its terms.
fn has_similar_claim(successor: &Memory, old: &Memory) -> bool {
    let shared_term_count = old.terms.iter().filter(|term| successor.terms.contains(term)).count();
    shared_term_count * 2 >= old.terms.len() || compute_topic_key(&successor.terms) == compute_topic_key(&old.terms)
}

/// Whether every word of `old`'s tags, and of its entities as their author wrote them, is searchable in `new`.
fn are_names_preserved(old: &Memory, new: &Memory) -> bool {
    let names = searchable::to_search_phrase(&searchable::join_searchable_names(new));
    let names: FxHashSet<&str> = tokenize::split_words(&names).collect();
    let authored_names =
        old.entities.iter().flat_map(|entity| old.list_spellings(entity)).filter(|name| !name.ends_with(':'));
    let mut expected_names =
        authored_names.map(|name| entity::split_entity(name).1).chain(old.tags.iter().map(String::as_str));
    expected_names
        .all(|name| tokenize::split_words(&searchable::to_search_phrase(name)).all(|word| names.contains(word)))
}
