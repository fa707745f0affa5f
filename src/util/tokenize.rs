//! Word and sentence splitting, stop words and stemming, for every feature that compares texts.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};
use unicode_segmentation::UnicodeSegmentation;

/// The hash of a stemmed content word.
pub type Term = u32;
type TermCache = FxHashMap<Box<str>, Option<Term>>;

/// Terms kept per claim, which bounds the work that one enormous claim can cause.
const MAX_TERMS: usize = 64;
/// Stemming is only meaningful, and only cheap, on words of ordinary length.
const MAX_STEMMED_BYTES: usize = 40;
const MAX_CACHED_WORDS: usize = 14_000;

static STOP_WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    "a about after all also am an and any are as at be because been before being both but by can could d did do does \
     doing during each for from had has have having he her here hers him his how i if in into is it its just ll m me \
     more most my no nor not of on once only or other our ours over re s she should so some such t than that the their \
     theirs them then there these they this those through to too under until us ve very was we were what when where \
     which while who whom why will with would you your yours"
        .split_whitespace()
        .collect()
});

/// Whether the character belongs to a script that is written without spaces.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{2ffff}')
}

/// Puts spaces round each character of an unspaced script, so that word tokenisers can split it.
pub fn segment_unspaced_scripts(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.chars().any(is_unspaced) {
        return Cow::Borrowed(text);
    }
    let mut segmented = String::with_capacity(text.len() * 2);
    for c in text.chars() {
        if is_unspaced(c) { segmented.extend([' ', c, ' ']) } else { segmented.push(c) }
    }
    Cow::Owned(segmented)
}

/// Returns `text` in NFKC and lower case.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else if is_nfkc_quick(text.chars()) == IsNormalized::Yes {
        text.to_lowercase()
    } else {
        text.nfkc().collect::<String>().to_lowercase()
    }
}

/// Returns the runs of letters and digits in `text`.
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_letter =
        |c: char| c.is_alphanumeric() || (!c.is_ascii() && unicode_normalization::char::is_combining_mark(c));
    text.split(move |c| !is_letter(c)).filter(|word| !word.is_empty())
}

/// `word` must be the output of [`fold_case`].
pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// `word` must be the output of [`fold_case`].
pub fn stem_word(word: &str) -> Cow<'_, str> {
    if word.len() > MAX_STEMMED_BYTES { Cow::Borrowed(word) } else { Stemmer::create(Algorithm::English).stem(word) }
}

/// `word` must be the output of [`fold_case`]. FNV-1a, because terms are stored and must not vary between builds.
pub fn hash_term(word: &str) -> Term {
    stem_word(word).bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Returns the terms of the first `MAX_TERMS` content words of `text`, in order.
pub fn extract_terms(text: &str) -> Vec<Term> {
    thread_local! {
        /// Stemming is a tenth of the cost of parsing a file, and most words recur.
        static TERM_CACHE: RefCell<TermCache> = RefCell::default();
    }
    let mut terms: Vec<Term> = TERM_CACHE.with_borrow_mut(|cache| {
        split_words(&segment_unspaced_scripts(&fold_case(text)))
            .filter_map(|word| get_or_cache_term(cache, word))
            .take(MAX_TERMS)
            .collect()
    });
    terms.shrink_to_fit();
    terms
}

/// Returns the term for `word`, or `None` for a stop word.
fn get_or_cache_term(cache: &mut TermCache, word: &str) -> Option<Term> {
    if let Some(term) = cache.get(word) {
        return *term;
    }
    let term = (!is_stop_word(word)).then(|| hash_term(word));
    if cache.len() < MAX_CACHED_WORDS && word.len() <= MAX_STEMMED_BYTES {
        cache.insert(word.into(), term);
    }
    term
}

/// Returns the trimmed sentences of `text`. A line break ends one; the period of a title or an initial does not.
pub fn split_sentences(text: &str) -> impl Iterator<Item = &str> {
    let ends_with_abbreviation = |segment: &str| {
        let last_word = segment.strip_suffix(". ").and_then(|segment| segment.rsplit([' ', '(']).next()).unwrap_or("");
        let is_initial = last_word.len() == 1 && last_word != "I" && last_word.starts_with(char::is_uppercase);
        is_initial || matches!(last_word, "Dr" | "Mr" | "Mrs" | "Ms" | "Prof" | "St" | "vs" | "e.g" | "i.e" | "approx")
    };
    let mut segments = text.split_sentence_bound_indices();
    let mut start = 0;
    std::iter::from_fn(move || {
        for (offset, segment) in segments.by_ref() {
            let end = offset + segment.len();
            // The punctuation in `System.Text` or `a?b=1` is followed by no space.
            let is_inside_word = segment.ends_with(['.', '?', '!']);
            if end < text.len() && (is_inside_word || ends_with_abbreviation(segment)) {
                continue;
            }
            let sentence = text[start..end].trim();
            start = end;
            if !sentence.is_empty() {
                return Some(sentence);
            }
        }
        None
    })
}

/// Returns the case-folded words of `text`, each between spaces, so that `contains` matches whole words.
pub fn normalize_phrase(text: &str) -> String {
    split_words(&segment_unspaced_scripts(&fold_case(text))).fold(String::from(" "), |phrase, word| phrase + word + " ")
}
