//! Parses a query into terms. Nothing in a query is syntax, except that double quotes favour a phrase.

use anyhow::Result;
use unicode_normalization::UnicodeNormalization;

use super::filter::find_entities_by_alias;
use crate::curation::statement;
use crate::domain::format::entity;
use crate::storage::index::{Index, searchable};
use crate::util::tokenize;

/// One bit of a [`TermSet`] each.
const MAX_TERMS: usize = 64;
const MAX_PHRASE_WORDS: usize = 32;
const MAX_ALIAS_WORDS: usize = 4;
/// Chinese characters that are mostly grammar.
const FUNCTION_CHARACTERS: &str = "的了是在我你他她它们們什么麼吗嗎呢哪谁誰和有这這那个個怎不也都就何私";

/// Bit `n` stands for the term at index `n`.
pub(super) type TermSet = u64;

#[derive(Debug, PartialEq)]
pub(super) struct QueryTerm {
    /// Phrases of folded words, any of which matches: the term as typed, its irregular forms, the names it stands for.
    forms: Vec<String>,
    stems: Vec<Vec<String>>,
    pub strength: TermStrength,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TermStrength {
    /// Enough by itself to make a memory a hit.
    Word,
    /// One Chinese character, which may be a word or part of one. A third of a query's make a hit.
    Character,
    /// Only helps to order hits.
    Hint,
}

impl QueryTerm {
    fn new(phrase: &str, strength: TermStrength) -> Self {
        let mut term = Self { forms: Vec::new(), stems: Vec::new(), strength };
        term.add_form(phrase);
        for form in statement::list_irregular_forms(phrase) {
            term.add_form(form);
        }
        term
    }

    fn add_form(&mut self, phrase: &str) {
        let stems: Vec<String> = tokenize::split_words(&normalize_for_matching(phrase))
            .map(|word| tokenize::stem_word(word).into_owned())
            .collect();
        if !stems.is_empty() && !self.stems.contains(&stems) {
            self.forms.push(phrase.to_owned());
            self.stems.push(stems);
        }
    }

    /// In FTS5's syntax. A form is only letters, digits and spaces, so quoting it is enough.
    pub(super) fn to_fts_expression(&self) -> String {
        // FTS5's stemmer takes `ate` for `at`, which would make `eat` look like a very common word.
        let stems_to_stop_word = |form: &&String| form.strip_suffix('e').is_some_and(tokenize::is_stop_word);
        let forms = self.forms[..1].iter().chain(self.forms[1..].iter().filter(|form| !stems_to_stop_word(form)));
        format!("(\"{}\")", forms.map(String::as_str).collect::<Vec<_>>().join("\" OR \""))
    }

    /// How often it occurs in `text`, the words of a [`normalize_for_matching`] text.
    pub(super) fn count_in(&self, text: &[&str]) -> usize {
        let is_form_of = |(word, stem): (&&str, &String)| {
            // Stemming is the costly step, and leaves the start of a word alone.
            let start = &stem.as_bytes()[..stem.len().saturating_sub(2).max(1)];
            word.as_bytes().starts_with(start) && tokenize::stem_word(word) == *stem
        };
        let count_occurrences = |stems: &Vec<String>| {
            text.windows(stems.len()).filter(|window| window.iter().zip(stems).all(is_form_of)).count()
        };
        self.stems.iter().map(count_occurrences).sum()
    }
}

/// Folded words with one space between them, and no accents.
pub(super) fn normalize_for_matching(text: &str) -> String {
    let phrase = searchable::to_search_phrase(text);
    if phrase.is_ascii() {
        phrase
    } else {
        phrase.nfd().filter(|c| !('\u{300}'..'\u{370}').contains(c)).nfc().collect()
    }
}

pub(super) fn parse_query(index: &Index, query: &str) -> Result<Vec<QueryTerm>> {
    let phrase = searchable::to_search_phrase(query);
    let words: Vec<&str> = tokenize::split_words(&phrase).collect();
    let mut terms = Vec::new();
    for run in words.chunk_by(|a, b| is_unspaced(a) && is_unspaced(b)) {
        match run {
            [word] if !is_unspaced(word) && tokenize::is_stop_word(word) => {}
            [word] if !is_unspaced(word) => terms.push(QueryTerm::new(word, TermStrength::Word)),
            characters => terms.extend(build_unspaced_terms(characters)),
        }
    }
    // With only stop words, as in "The Who", they are looked for together.
    let whole_query = terms.iter().all(|term| term.strength == TermStrength::Hint).then_some(query);
    let quoted_phrases = query.split(['"', '“', '”']).skip(1).step_by(2);
    for phrase in whole_query.into_iter().chain(quoted_phrases).map(searchable::to_search_phrase) {
        if (1..=MAX_PHRASE_WORDS).contains(&tokenize::split_words(&phrase).count()) {
            terms.push(QueryTerm::new(&phrase, TermStrength::Word));
        }
    }
    // A lone combining accent yields a term without forms.
    terms.retain(|term| !term.forms.is_empty());
    let mut distinct_terms: Vec<QueryTerm> = Vec::new();
    for term in terms {
        if distinct_terms.len() < MAX_TERMS && distinct_terms.iter().all(|seen| seen.stems[0] != term.stems[0]) {
            distinct_terms.push(term);
        }
    }
    add_canonical_names(index, &words[..words.len().min(MAX_TERMS)], &mut distinct_terms)?;
    Ok(distinct_terms)
}

fn is_unspaced(word: &str) -> bool {
    word.starts_with(tokenize::is_unspaced)
}

/// With no spaces to show where words end, neighbouring characters stand in for them.
fn build_unspaced_terms(characters: &[&str]) -> Vec<QueryTerm> {
    let is_han = |c: &&str| c.starts_with(|c| c >= '\u{3400}');
    let is_hiragana = |c: &&str| c.starts_with(|c| ('\u{3040}'..'\u{30a0}').contains(&c));
    let is_function_character = |c: &&str| is_hiragana(c) || FUNCTION_CHARACTERS.contains(*c);
    let is_letter = |c: &&str| !is_han(c) && !is_hiragana(c);
    let mut terms = Vec::new();
    for run in characters.chunk_by(|a, b| is_letter(a) == is_letter(b)) {
        if is_letter(&run[0]) {
            // Katakana and Thai have few letters, so it takes three to identify a word.
            terms.extend(
                run.windows(run.len().min(3)).map(|letters| QueryTerm::new(&letters.join(" "), TermStrength::Word)),
            );
            continue;
        }
        for pair in run.windows(2) {
            let strength = if pair.iter().any(is_function_character) { TermStrength::Hint } else { TermStrength::Word };
            terms.push(QueryTerm::new(&pair.join(" "), strength));
        }
        terms.extend(
            run.iter().filter(|c| !is_function_character(c)).map(|c| QueryTerm::new(c, TermStrength::Character)),
        );
    }
    terms
}

/// Where words of the query are an entity's alias, the entity's own name matches too.
fn add_canonical_names(index: &Index, query: &[&str], terms: &mut [QueryTerm]) -> Result<()> {
    for alias in (1..=MAX_ALIAS_WORDS).flat_map(|length| query.windows(length)) {
        for entity in find_entities_by_alias(index, &alias.join(" "))? {
            let name = searchable::to_search_phrase(entity::split_entity(&entity).1);
            let is_in_alias =
                |term: &&mut QueryTerm| tokenize::split_words(&term.forms[0]).all(|word| alias.contains(&word));
            for term in terms.iter_mut().filter(is_in_alias) {
                term.add_form(&name);
            }
        }
    }
    Ok(())
}
