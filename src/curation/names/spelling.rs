//! Normalises and compares the spellings of one word of a name.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::lexicon;

/// Spelling rules do not apply to shorter words, in which one letter makes another name.
const MIN_FUZZY_MATCH_LENGTH: usize = 5;

const PHONETIC_REPLACEMENTS: [(&str, &str); 19] = [
    ("ae", "a"),
    ("oe", "o"),
    ("ue", "u"),
    ("ou", "u"),
    ("ph", "f"),
    ("th", "t"),
    ("gh", "g"),
    ("kh", "h"),
    ("ck", "k"),
    ("tz", "z"),
    ("x", "ks"),
    ("y", "i"),
    ("ij", "i"),
    ("ej", "ei"),
    ("ch", "ch"),
    ("ca", "ka"),
    ("co", "ko"),
    ("cr", "kr"),
    ("ct", "kt"),
];

/// Drops the accents of Latin letters. In other scripts a mark makes another letter, and stays.
pub(super) fn strip_accents(word: &str) -> String {
    transliterate_word(word, |c| matches!(c, '\0'..='\u{24f}' | '\u{1e00}'..='\u{1eff}'))
}

/// Strips accents, and transliterates Greek and Cyrillic. Other scripts are kept, because their homophones would
/// collide.
pub(super) fn romanise_word(word: &str) -> String {
    transliterate_word(word, |c| matches!(c, '\0'..='\u{52f}' | '\u{1e00}'..='\u{1fff}')).replace(['\'', '"'], "")
}

fn transliterate_word(word: &str, should_transliterate: impl Fn(char) -> bool) -> String {
    if word.is_ascii() {
        return word.to_owned();
    }
    let mut output = String::with_capacity(word.len());
    for c in word.nfc() {
        if is_combining_mark(c) && output.ends_with(|last: char| last.is_ascii()) {
            continue;
        }
        match deunicode::deunicode_char(c).filter(|_| c.is_alphabetic() && should_transliterate(c)) {
            Some(latin) => output.extend(latin.chars().map(|c| c.to_ascii_lowercase())),
            None => output.push(c),
        }
    }
    output
}

/// Returns a key that is equal for `Müller` and `Mueller`, or `Sergey` and `Sergei`. Endings that mark gender are kept.
pub(super) fn compute_phonetic_key(letters: &str) -> String {
    static PATTERNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let builder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(PHONETIC_REPLACEMENTS.map(|(from, _)| from));
        builder.expect("a few short patterns")
    });
    if let Some(canonical) = lexicon::get_canonical_spelling(letters) {
        return canonical.to_owned();
    }
    if !letters.bytes().all(|byte| byte.is_ascii_alphabetic()) || is_syllabic(letters) {
        return letters.to_owned();
    }
    if letters.len() < MIN_FUZZY_MATCH_LENGTH {
        return letters.replace("ue", "u").replace("oe", "o");
    }
    let mut key = PATTERNS.replace_all(letters, &PHONETIC_REPLACEMENTS.map(|(_, to)| to)).into_bytes();
    key.dedup();
    if key.ends_with(b"ah") {
        key.pop();
    }
    key.into_iter().map(char::from).collect()
}

/// Whether `letters` are one or two romanised Chinese or Korean syllables, in which every letter is significant.
pub(super) fn is_syllabic(letters: &str) -> bool {
    static SYLLABLES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^(?:(?:[zcs]h|[hkgm]y|[b-df-hj-np-tw-z])[aeiou]{1,3}(?:ng|n)?){1,2}$").expect("a valid pattern")
    });
    SYLLABLES.is_match(letters)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TypoKind {
    /// A letter dropped, added or swapped with its neighbour, well inside a long word.
    Unambiguous,
    /// One edit that could as well make another name.
    Ambiguous,
    /// One edit at either end, which usually does make another name: `Eric` and `Erica`.
    AtBoundary,
}

/// Returns the kind of typo between `a` and `b`, if they differ by one edit.
pub(super) fn classify_typo(a: &str, b: &str) -> Option<TypoKind> {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let is_plain_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
    if long.len() < MIN_FUZZY_MATCH_LENGTH || long.len() - short.len() > 1 || !is_plain_word(a) || !is_plain_word(b) {
        return None;
    }
    let prefix_length = short.bytes().zip(long.bytes()).take_while(|(a, b)| a == b).count();
    let suffix_length =
        short[prefix_length..].bytes().rev().zip(long.bytes().rev()).take_while(|(a, b)| a == b).count();
    let is_substitution = match (
        &short.as_bytes()[prefix_length..short.len() - suffix_length],
        &long.as_bytes()[prefix_length..long.len() - suffix_length],
    ) {
        ([], [_]) => false,
        ([_], [_]) => true,
        ([a, b], [c, d]) if a == d && b == c => false,
        _ => return None,
    };
    let is_one_syllable = |word: &str| {
        is_syllabic(word) && word.split(|c| !"aeiou".contains(c)).filter(|run| !run.is_empty()).count() == 1
    };
    if (is_one_syllable(a) && is_one_syllable(b)) || (lexicon::is_given_name(a) && lexicon::is_given_name(b)) {
        return None;
    }
    Some(match (prefix_length, suffix_length) {
        (0, _) | (_, 0) => TypoKind::AtBoundary,
        (2.., 2..) if long.len() >= 8 && !is_substitution => TypoKind::Unambiguous,
        _ => TypoKind::Ambiguous,
    })
}

/// Returns `word` with each letter deleted, and whole, each as two parts. Words one edit apart share a variant.
pub(super) fn generate_deletion_variants(word: &str) -> impl Iterator<Item = [&str; 2]> {
    let deletion_count = if word.is_ascii() && word.len() >= MIN_FUZZY_MATCH_LENGTH { word.len() } else { 0 };
    (0..deletion_count).map(|index| [&word[..index], &word[index + 1..]]).chain([[word, ""]])
}
