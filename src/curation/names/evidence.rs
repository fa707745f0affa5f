//! Evidence from the memories on whether two names refer to one person.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::table::EntityName;
use crate::domain::format::{Memory, entity};
use crate::util::tokenize::{self, Term};

const MIN_SHARED_TERMS: usize = 2;
/// A term that occurs with more names than this is not distinctive.
const MAX_NAMES_PER_TERM: usize = 6;

pub(super) struct ContextEvidence<'r, 'a> {
    names: &'r [EntityName<'a>],
    /// For each term, the number of person names that it occurs with, and the last one's id. Computed lazily, since
    /// most cycles do not need it.
    name_counts_by_term: OnceCell<FxHashMap<Term, (usize, usize)>>,
}

impl<'r, 'a> ContextEvidence<'r, 'a> {
    pub(super) fn new(names: &'r [EntityName<'a>]) -> Self {
        Self { names, name_counts_by_term: OnceCell::new() }
    }

    pub(super) fn supports_match(&self, short_id: usize, full_id: usize) -> bool {
        let short = &self.names[short_id];
        let full = &self.names[full_id];
        mentions_full_name(short, full) || self.has_shared_context(short, full)
    }

    /// Whether at least half of the rarer name's memories share distinctive terms with a memory of the other name.
    fn has_shared_context(&self, a: &EntityName<'a>, b: &EntityName<'a>) -> bool {
        let name_terms: Vec<Term> =
            [a, b].iter().flat_map(|name| tokenize::extract_terms(entity::split_entity(&name.entity).1)).collect();
        let has_shared_subject = |a: &Memory, b: &Memory| {
            let is_first_occurrence = |(index, term): &(usize, &Term)| !a.terms[..*index].contains(term);
            let distinct_terms = a.terms.iter().enumerate().filter(is_first_occurrence).map(|(_, term)| term);
            let shared_terms = distinct_terms
                .filter(|term| b.terms.contains(term) && !name_terms.contains(term) && self.is_distinctive(**term));
            shared_terms.count() >= MIN_SHARED_TERMS
                && extract_template_terms(a, &name_terms) != extract_template_terms(b, &name_terms)
        };
        let a = a.get_sample_memories();
        let b = b.get_sample_memories();
        let (smaller, larger) = if a.len() <= b.len() { (a, b) } else { (b, a) };
        let matching_count = smaller.iter().filter(|a| larger.iter().any(|b| has_shared_subject(a, b))).count();
        matching_count > 0 && matching_count * 2 >= smaller.len()
    }

    fn is_distinctive(&self, term: Term) -> bool {
        let name_counts = self.name_counts_by_term.get_or_init(|| {
            let mut name_counts: FxHashMap<Term, (usize, usize)> = FxHashMap::default();
            for (id, name) in self.names.iter().enumerate().filter(|(_, name)| name.person.is_some()) {
                for &term in name.get_sample_memories().iter().flat_map(|memory| &memory.terms) {
                    let (count, last_id) = name_counts.entry(term).or_insert((1, id));
                    if *last_id != id {
                        *count += 1;
                        *last_id = id;
                    }
                }
            }
            name_counts
        });
        name_counts.get(&term).is_none_or(|(count, _)| *count <= MAX_NAMES_PER_TERM)
    }
}

/// Returns the claim's terms without numbers and `name_terms`. Equal results indicate a shared template, as in a list.
fn extract_template_terms(memory: &Memory, name_terms: &[Term]) -> Vec<Term> {
    let mut terms = tokenize::extract_terms(&memory.claim.replace(char::is_numeric, " "));
    terms.retain(|term| !name_terms.contains(term));
    terms
}

/// Whether a memory with the entity `short` uses `full` instead, or has `full` followed by `short` in brackets.
fn mentions_full_name<'a>(short: &EntityName<'a>, full: &EntityName<'a>) -> bool {
    let sample_memories = short.get_sample_memories();
    let [short, full] = [short, full].map(|name| entity::split_entity(&name.entity).1);
    sample_memories.iter().any(|memory| {
        let claim = tokenize::fold_case(&memory.claim);
        claim.split_once(full).is_some_and(|(before, after)| {
            let is_whole_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
            let has_short_in_brackets = after.strip_prefix(" (").is_some_and(|bracketed| bracketed.starts_with(short));
            is_whole_word && (has_short_in_brackets || !(before.contains(short) || after.contains(short)))
        })
    })
}
