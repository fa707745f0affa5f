//! Splits a sentence into words and literals.

use unicode_normalization::UnicodeNormalization;

use crate::util::tokenize;

const OPENING_PUNCTUATION: &[char] =
    &['(', '[', '"', '\'', '“', '‘', '„', '«', '`', '「', '（', '¡', '¿', '—', '，', '、', '。'];
const CLOSING_PUNCTUATION: &[char] = &[
    ')', ']', '"', '\'', '”', '’', '»', '`', '」', '）', ',', ';', ':', '.', '!', '?', '—', '，', '、', '。', '！',
    '？', '।',
];

#[derive(Clone, Debug)]
pub(super) struct Lexeme {
    /// Lower case, except where case is significant: flags, paths, codes, and data units (`Mb`, `MB`).
    pub text: String,
    /// A number, identifier or symbol, which is only ever equal to itself.
    pub is_literal: bool,
    pub is_capitalised: bool,
    pub is_before_comma: bool,
}

impl Lexeme {
    fn new_word(text: &str, is_capitalised: bool) -> Self {
        Self { text: text.to_owned(), is_literal: false, is_capitalised, is_before_comma: false }
    }

    fn new_literal(text: &str) -> Self {
        Self { is_literal: true, ..Self::new_word(text, false) }
    }
}

pub(super) fn lex_sentence(sentence: &str) -> Vec<Lexeme> {
    let composed: String = if sentence.is_ascii() { sentence.to_owned() } else { sentence.nfc().collect() };
    let mut lexemes: Vec<Lexeme> = Vec::new();
    for chunk in tokenize::segment_unspaced_scripts(&composed).split_whitespace() {
        let without_opening = chunk.trim_start_matches(OPENING_PUNCTUATION);
        let trimmed = without_opening.trim_end_matches(CLOSING_PUNCTUATION);
        if !trimmed.is_empty() {
            lex_chunk(trimmed, &mut lexemes);
        } else if chunk.chars().all(|c| c == '.') && sentence.is_ascii() {
            // As in `git add .`
            lexemes.push(Lexeme::new_literal(chunk));
        }
        let closing = if trimmed.is_empty() { chunk } else { &without_opening[trimmed.len()..] };
        if let Some(last) = lexemes.last_mut() {
            last.is_before_comma |= closing.contains([',', '，']);
        }
        if closing.contains(['?', '？']) {
            lexemes.push(Lexeme::new_literal("?"));
        }
    }
    lexemes
}

fn lex_chunk(trimmed: &str, lexemes: &mut Vec<Lexeme>) {
    let is_word = |part: &str| {
        let mut runs = part.split(['\'', '’']);
        runs.all(|run| tokenize::split_words(run).next() == Some(run) && !run.contains(char::is_numeric))
    };
    let is_data_unit =
        trimmed.len() <= 4 && trimmed.contains(['b', 'B']) && lexemes.last().is_some_and(|last| last.is_literal);
    if trimmed.starts_with('-')
        || trimmed.contains(['/', '='])
        || (is_data_unit && trimmed.starts_with(['k', 'K', 'M', 'G', 'T']))
    {
        lexemes.push(Lexeme::new_literal(trimmed));
    } else if trimmed.split('-').all(is_word) {
        for word in trimmed.split('-') {
            lex_word(word, lexemes);
        }
    } else {
        let (first, rest) = trimmed.split_at(trimmed.ceil_char_boundary(1));
        lexemes.push(Lexeme::new_literal(&(first.to_lowercase() + rest)));
    }
}

/// Appends the lexemes of the word `original`, expanding contractions. `'s` is dropped unless it follows a pronoun.
fn lex_word(original: &str, lexemes: &mut Vec<Lexeme>) {
    let word = original.to_lowercase().replace('’', "'");
    let (head, tail) = match (word.as_str(), word.rsplit_once('\'')) {
        ("can't" | "cannot", _) => ("can", Some("not")),
        ("won't", _) => ("will", Some("not")),
        (_, Some((head, "t"))) if head.ends_with('n') => (&head[..head.len() - 1], Some("not")),
        (_, Some((head @ ("it" | "that" | "there" | "he" | "she"), "s"))) | (_, Some((head, "re" | "m"))) => {
            (head, Some("is"))
        }
        (_, Some((head, "s"))) => (head, None),
        (_, Some((head, "ll"))) => (head, Some("will")),
        (_, Some((head, "ve"))) => (head, Some("have")),
        (word, _) => (word, None),
    };
    lexemes.push(Lexeme::new_word(head, original.starts_with(char::is_uppercase)));
    if let Some(tail) = tail {
        lexemes.push(Lexeme::new_word(tail, false));
    }
}
