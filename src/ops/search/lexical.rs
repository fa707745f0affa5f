//! Finds memories by their words, reading a bounded part of each word's matches.
//!
//! FTS5's own `bm25()` visits every match of every word, so it would grow with the store.

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::terms::{QueryTerm, TermSet, TermStrength};
use crate::storage::index::{Index, IndexSize, SearchScope};

/// A word with this many matches is common, and is then only looked for together with others.
const COMMON_TERM_THRESHOLD: usize = 600;
/// How many matches of a combination of common words are read.
const SAMPLE_SIZE: usize = 100;
const MAX_COMBINED_TERMS: usize = 6;
/// Up to this many memories of a workspace, tag or entity are listed, which is cheaper than looking up each match.
const MAX_CANDIDATE_IDS: usize = 10_000;

pub(super) struct LexicalMatches {
    /// The inverse document frequency of each term; 0 if no memory has it.
    pub weights: Vec<f64>,
    /// Ids of files, the most promising first, with the terms that each is known to have.
    pub files: Vec<(i64, TermSet)>,
}

/// By file id: the terms that the file is known to have.
#[derive(Default)]
struct TermsByFile(FxHashMap<i64, TermSet>);

impl TermsByFile {
    fn add(&mut self, ids: &[i64], term_set: TermSet) {
        for id in ids {
            *self.0.entry(*id).or_default() |= term_set;
        }
    }
}

pub(super) fn find_matches(index: &Index, scope: &SearchScope<'_>, terms: &[QueryTerm]) -> Result<LexicalMatches> {
    let index_size = index.get_size()?;
    let mut terms_by_file = TermsByFile::default();
    let mut weights = Vec::new();
    let mut rare_terms = Vec::new();
    let mut common_terms = Vec::new();
    for (term_index, term) in terms.iter().enumerate() {
        let ids = index.list_matching_ids(&term.to_fts_expression(), COMMON_TERM_THRESHOLD)?;
        terms_by_file.add(&ids, 1 << term_index);
        weights.push(compute_term_weight(term, &ids, &index_size));
        match ids.len() {
            0 => {}
            COMMON_TERM_THRESHOLD => common_terms.push(term_index),
            match_count => rare_terms.push((match_count, term_index)),
        }
    }
    common_terms.sort_by(|a, b| weights[*b].total_cmp(&weights[*a]));
    common_terms.truncate(MAX_COMBINED_TERMS);

    let rarest_terms = select_rarest_terms(rare_terms);
    if !rarest_terms.is_empty() {
        let any_rarest = join_terms(terms, &rarest_terms, " OR ");
        for &term_index in &common_terms {
            let expression = format!("({any_rarest}) AND {}", terms[term_index].to_fts_expression());
            terms_by_file.add(&index.list_matching_ids(&expression, COMMON_TERM_THRESHOLD)?, 1 << term_index);
        }
    }

    let candidate_ids = scope.find_candidate_ids(MAX_CANDIDATE_IDS)?;
    let sample_matches = |expression: &str| scope.list_matching_ids(expression, candidate_ids.as_ref(), SAMPLE_SIZE);
    // All the common terms together, then fewer of them, then each alone, until there are enough matches.
    let mut has_full_sample = false;
    for term_count in (1..=common_terms.len()).rev() {
        let combined_terms = &common_terms[..term_count];
        let ids = sample_matches(&join_terms(terms, combined_terms, " AND "))?;
        terms_by_file.add(&ids, to_term_set(combined_terms));
        if ids.len() == SAMPLE_SIZE {
            has_full_sample = true;
            break;
        }
    }
    if !has_full_sample {
        for &term_index in common_terms.iter().skip(1) {
            terms_by_file.add(&sample_matches(&terms[term_index].to_fts_expression())?, 1 << term_index);
        }
    }

    // Among many files with every term, those with every term in their title go first.
    let matched_terms: Vec<usize> = (0..terms.len()).filter(|term_index| weights[*term_index] > 0.0).collect();
    let full_term_set = to_term_set(&matched_terms);
    let title_match_ids = if (1..=MAX_COMBINED_TERMS).contains(&matched_terms.len()) {
        sample_matches(&format!("title: ({})", join_terms(terms, &matched_terms, " AND ")))?
    } else {
        Vec::new()
    };
    terms_by_file.add(&title_match_ids, full_term_set);

    let mut files: Vec<(i64, TermSet)> = terms_by_file.0.into_iter().collect();
    if let Some(candidate_ids) = &candidate_ids {
        files.retain(|(id, _)| candidate_ids.contains(id));
    }
    files.sort_by_cached_key(|&(id, term_set)| {
        let file_terms = matched_terms.iter().filter(|term_index| term_set >> *term_index & 1 == 1);
        let weight: f64 = file_terms.map(|term_index| weights[*term_index]).sum();
        Reverse((weight.to_bits(), term_set == full_term_set && title_match_ids.contains(&id), id))
    });
    Ok(LexicalMatches { weights, files })
}

/// Returns the inverse document frequency of `term`, halved unless it is a word. `ids` are its newest matches.
fn compute_term_weight(term: &QueryTerm, ids: &[i64], index_size: &IndexSize) -> f64 {
    let file_count = index_size.file_count as f64;
    let max_id = index_size.max_id as f64;
    let match_count = match ids.get(COMMON_TERM_THRESHOLD - 1) {
        // Extrapolates from the term's frequency in the newest files.
        Some(&oldest_id) => (COMMON_TERM_THRESHOLD as f64 * max_id / (max_id - oldest_id as f64 + 1.0)).min(file_count),
        None => ids.len() as f64,
    };
    let rarity = if ids.is_empty() { 0.0 } else { ((file_count - match_count + 0.5) / (match_count + 0.5)).ln_1p() };
    if term.strength == TermStrength::Word { rarity } else { rarity / 2.0 }
}

/// Takes (match count, term index) pairs, and returns the indexes of the rarest terms that together have fewer than
/// [`COMMON_TERM_THRESHOLD`] matches.
fn select_rarest_terms(mut rare_terms: Vec<(usize, usize)>) -> Vec<usize> {
    rare_terms.sort_unstable();
    let mut total_match_count = 0;
    let mut term_indexes = Vec::new();
    for (match_count, term_index) in rare_terms {
        total_match_count += match_count;
        if total_match_count >= COMMON_TERM_THRESHOLD {
            break;
        }
        term_indexes.push(term_index);
    }
    term_indexes
}

fn join_terms(terms: &[QueryTerm], term_indexes: &[usize], operator: &str) -> String {
    term_indexes.iter().map(|term_index| terms[*term_index].to_fts_expression()).collect::<Vec<_>>().join(operator)
}

fn to_term_set(term_indexes: &[usize]) -> TermSet {
    term_indexes.iter().fold(0, |term_set, term_index| term_set | 1 << term_index)
}
