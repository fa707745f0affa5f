//! Derives a theme's title and representative memory from its members.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::curation::similarity::{FeatureSpace, list_subject_terms, to_tag_term};
use crate::domain::format::{Memory, entity};
use crate::util::text::truncate_at_word;
use crate::util::tokenize::{self, Term};

const MAX_TITLE_CHARS: usize = 70;
const MAX_TITLE_WORDS: usize = 4;
/// How many stop words are kept between two title words, so that the title reads as a phrase.
const MAX_GAP_WORDS: usize = 2;
/// How much of a claim is searched for the title's words.
const MAX_CLAIM_CHARS: usize = 600;

pub(crate) struct ThemeSummary<'a> {
    pub title: String,
    /// The member with the most in common with the others.
    pub representative: &'a Memory,
}

impl<'a> ThemeSummary<'a> {
    /// `None` if there are no members.
    pub(crate) fn from_members(members: &[&'a Memory], space: &FeatureSpace<'_>) -> Option<Self> {
        let mut term_counts: FxHashMap<Term, usize> = FxHashMap::default();
        for term in members.iter().flat_map(|memory| list_distinct_terms(memory)) {
            *term_counts.entry(term).or_default() += 1;
        }
        let compute_typicality = |memory: &Memory| {
            let shared_count: usize = list_distinct_terms(memory).map(|term| term_counts[&term] - 1).sum();
            shared_count * shared_count * 100 / (memory.terms.len() + 1)
        };
        let representative =
            *members.iter().max_by_key(|memory| (compute_typicality(memory), memory.importance, memory.hash))?;

        let subject_terms: Vec<Term> = list_subject_terms(representative).collect();
        let mut common_terms: Vec<Term> =
            list_distinct_terms(representative).filter(|term| subject_terms.contains(term)).collect();
        common_terms.sort_by_key(|term| Reverse(term_counts[term]));
        let count_frequent_terms = |divisor: usize| {
            common_terms.partition_point(|term| term_counts[term] >= members.len().div_ceil(divisor).max(2))
        };
        let title_term_count = count_frequent_terms(2).max(count_frequent_terms(3).min(2)).min(MAX_TITLE_WORDS);
        common_terms.truncate(title_term_count);

        let topic =
            find_distinctive_tag(members, space).or_else(|| extract_key_phrase(&representative.claim, &common_terms));
        let topic = topic.unwrap_or_else(|| representative.title.clone());
        let title = match find_subject_name(members).filter(|name| {
            !tokenize::extract_terms(name).iter().any(|term| tokenize::extract_terms(&topic).contains(term))
        }) {
            Some(name) => format!("{name}: {topic}"),
            None => topic,
        };
        Some(Self { title: capitalise_title(&truncate_at_word(&title, MAX_TITLE_CHARS)), representative })
    }
}

fn list_distinct_terms(memory: &Memory) -> impl Iterator<Item = Term> + '_ {
    memory
        .terms
        .iter()
        .enumerate()
        .filter(|(index, term)| !memory.terms[..*index].contains(term))
        .map(|(_, term)| *term)
}

/// Returns the count of each label that at least two thirds of `members` have.
fn count_common_labels<'a>(
    members: &[&'a Memory],
    get_labels: impl Fn(&'a Memory) -> &'a [String],
) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for label in members.iter().flat_map(|memory| get_labels(memory)) {
        *counts.entry(label.as_str()).or_default() += 1;
    }
    counts.retain(|_, count| *count * 3 >= members.len() * 2);
    counts
}

/// Returns a tag that is common among `members` and rare elsewhere.
fn find_distinctive_tag(members: &[&Memory], space: &FeatureSpace<'_>) -> Option<String> {
    let tags = count_common_labels(members, |memory| &memory.tags).into_iter();
    let outside_counts =
        tags.map(|(tag, count)| ((space.get_document_frequency(to_tag_term(tag)) as usize).saturating_sub(count), tag));
    let distinctive = outside_counts
        .filter(|(outside_count, tag)| outside_count * 2 < members.len() && !tag.eq_ignore_ascii_case("pinned"));
    distinctive
        .min_by_key(|(outside_count, tag)| (*outside_count, Reverse(tag.len())))
        .map(|(_, tag)| tag.replace(['-', '_'], " "))
}

/// Returns the name of the entity that most `members` have, in an authored spelling.
fn find_subject_name<'a>(members: &[&'a Memory]) -> Option<&'a str> {
    let (common_entity, _) =
        count_common_labels(members, |memory| &memory.entities).into_iter().max_by_key(|(_, count)| *count)?;
    let spellings = members
        .iter()
        .flat_map(|memory| memory.list_spellings(common_entity))
        .map(|spelling| entity::split_entity(spelling).1);
    spellings.min_by_key(|name| (!name.starts_with(char::is_uppercase), *name))
}

/// Returns the phrase of `claim` that contains the highest-ranked of `key_terms`, and a second phrase if the first is a
/// single word.
fn extract_key_phrase(claim: &str, key_terms: &[Term]) -> Option<String> {
    let claim = truncate_at_word(claim, MAX_CLAIM_CHARS);
    // For each phrase, the ranks of its key terms and its byte range.
    let mut phrases: Vec<(Vec<usize>, Range<usize>)> = Vec::new();
    let mut cursor = 0;
    let mut gap = 0;
    for word in tokenize::split_words(&tokenize::segment_unspaced_scripts(&claim)) {
        let start = cursor + claim[cursor..].find(word)?;
        cursor = start + word.len();
        let folded = tokenize::fold_case(word);
        if tokenize::is_stop_word(&folded) {
            gap += 1;
            continue;
        }
        let term = tokenize::hash_term(&folded);
        let rank = key_terms.iter().position(|key_term| *key_term == term);
        let Some(rank) = rank.filter(|rank| !phrases.iter().any(|(ranks, _)| ranks.contains(rank))) else {
            gap += MAX_GAP_WORDS + 1;
            continue;
        };
        match phrases.last_mut() {
            Some((ranks, span))
                if gap <= MAX_GAP_WORDS && !claim[span.end..start].contains([',', ';', ':', '(', ')', '"']) =>
            {
                ranks.push(rank);
                span.end = cursor;
            }
            _ => phrases.push((vec![rank], start..cursor)),
        }
        gap = 0;
    }
    phrases.sort_by_key(|(ranks, _)| ranks.iter().min().copied());
    phrases.truncate(if phrases.first()?.0.len() > 1 { 1 } else { 2 });
    phrases.sort_by_key(|(_, span)| span.start);
    Some(phrases.into_iter().map(|(_, span)| &claim[span]).collect::<Vec<_>>().join(", "))
}

/// A first word such as `iOS` or `k8s` is left as it is.
fn capitalise_title(title: &str) -> String {
    let is_lowercase = tokenize::split_words(title).next().is_some_and(|word| word.chars().all(char::is_lowercase));
    let mut letters = title.chars();
    match letters.next() {
        Some(first) if is_lowercase => first.to_uppercase().chain(letters).collect(),
        _ => title.to_owned(),
    }
}
