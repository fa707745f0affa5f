//! Distinguishes a secret of several unquoted words from the rest of a sentence.

use super::syntax::{is_unspaced, measure_token, skip_inline_markup};
use super::values::{ValueShape, classify_value, has_predicate_suffix};
use super::vocabulary::{ADVERBS, CONJUNCTIONS, COPULAS, FUNCTION_WORDS, PREPOSITIONS, UNITS, UNSPACED_ENDINGS};

/// The lengths of a BIP 39 recovery phrase, whose word list includes adjectives and prepositions.
const RECOVERY_PHRASE_WORD_COUNTS: [usize; 5] = [12, 15, 18, 21, 24];
const MAX_WORD_COUNT: usize = 25;

/// Whether a clause can end before `suffix`, so that the preceding word does not modify the next.
pub(super) fn is_clause_end(suffix: &str) -> bool {
    let suffix = skip_inline_markup(suffix);
    if suffix.starts_with(|c: char| is_unspaced(c) && c.is_alphabetic()) {
        return UNSPACED_ENDINGS.iter().any(|ending| suffix.starts_with(ending));
    }
    let word = suffix.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default().to_lowercase();
    match word.as_str() {
        "" => !suffix.starts_with(['>', '+', '→']) && !suffix.starts_with("&gt;"),
        "of" | "than" | "by" => false,
        "last" | "this" | "these" | "as" | "all" | "here" | "there" | "everywhere" => true,
        word => [&PREPOSITIONS, &CONJUNCTIONS, &ADVERBS].iter().any(|list| list.contains(word)),
    }
}

/// Returns the tokens at the start of `text` that single spaces separate.
fn split_tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut remainder = text;
    while tokens.len() < MAX_WORD_COUNT {
        let (token, suffix) = remainder.split_at(measure_token(remainder));
        if token.is_empty() {
            break;
        }
        tokens.push(token);
        let Some(next_text) = suffix.strip_prefix(' ') else { break };
        remainder = next_text;
    }
    tokens
}

fn measure_tokens(tokens: &[&str]) -> usize {
    tokens.iter().map(|token| token.len() + 1).sum::<usize>().saturating_sub(1)
}

/// Returns the length of the passphrase at the start of `text`: at least `min_word_count` words that form no sentence.
pub(super) fn measure_passphrase(text: &str, min_word_count: usize) -> Option<usize> {
    let tokens = split_tokens(text);
    let is_function_word = |word: &&str| {
        [&FUNCTION_WORDS, &COPULAS, &ADVERBS, &UNITS].iter().any(|list| list.contains(&word.to_lowercase()))
    };
    let is_recovery_phrase = RECOVERY_PHRASE_WORD_COUNTS.contains(&tokens.len())
        && tokens
            .iter()
            .all(|word| (3..=8).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_lowercase()))
        && tokens.iter().copied().filter(is_function_word).count() * 4 <= tokens.len();
    if is_recovery_phrase {
        return Some(measure_tokens(&tokens));
    }
    let word_count = (1..=tokens.len()).find(|count| is_clause_end(&text[measure_tokens(&tokens[..*count])..]))?;
    let words = &tokens[..word_count];
    let is_description = |word: &&&str| classify_value(word) < ValueShape::Word || has_predicate_suffix(word);
    let is_passphrase = word_count >= min_word_count
        && words.iter().all(|word| word.trim_end_matches('!').chars().all(char::is_alphanumeric))
        && !words.iter().any(is_function_word)
        && words.iter().filter(is_description).count() * 4 <= word_count
        && !words[0].ends_with("ed")
        && (classify_value(words[0]) <= ValueShape::Word || word_count == 2 && min_word_count == 2);
    is_passphrase.then(|| measure_tokens(words))
}

/// Returns the length of the code at the start of `text`, if it is several tokens of which none is a word: `12 34 56`.
pub(super) fn measure_spaced_code(text: &str) -> Option<usize> {
    let mut tokens = split_tokens(text);
    let is_code = |token: &&&str| token.contains(char::is_alphanumeric) && classify_value(token) >= ValueShape::Digits;
    tokens.truncate(tokens.iter().take_while(is_code).count());
    let length = measure_tokens(&tokens);
    (tokens.len() > 1 && length > 4 && is_clause_end(&text[length..])).then_some(length)
}
