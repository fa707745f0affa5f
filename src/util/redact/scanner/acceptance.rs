//! Decides whether the scanner's current token is the value of its label, and where that value ends.

use std::ops::Range;

use super::Scanner;
use crate::util::redact::evidence::{Binding, is_secret};
use crate::util::redact::labels::{Language, SecretKind};
use crate::util::redact::phrases::{is_clause_end, measure_passphrase, measure_spaced_code};
use crate::util::redact::syntax::{
    Value, get_line_prefix, read_value, skip_inline_markup, split_preceding_words, starts_with_parameter,
};
use crate::util::redact::values::{ValueShape, classify_value, has_predicate_suffix};
use crate::util::redact::vocabulary::{
    ACCOUNT_WORDS, ATTRIBUTE_NOUNS, CHANGE_VERBS, CONJUNCTIONS, COPULAS, FUNCTION_WORDS, GOVERNING_WORDS, PREPOSITIONS,
    UNITS,
};

/// Whether `token` is evidence of a password with no connector before it. Stray punctuation of code and prose is not.
fn is_typical_password(token: &str) -> bool {
    token.starts_with(char::is_alphanumeric)
        && token.contains(|c: char| c.is_ascii_digit() || "!@#$".contains(c))
        && !token.contains(['(', '[', '{', '\\'])
}

impl Scanner<'_> {
    /// Whether `value` is the next key or option, because the label's own value is empty.
    fn is_next_key(&self, value: &Value) -> bool {
        let token = &self.text[value.range.clone()];
        let is_name = self.is_on_next_line || classify_value(token) <= ValueShape::Word;
        let is_detached = self.is_on_next_line || self.text[..self.offset].ends_with("= ");
        is_name && self.text[value.end..].starts_with(':')
            || is_detached && !value.is_quoted && starts_with_parameter(token)
            || token.starts_with("--")
    }

    /// Returns the range to mask if `value` is the label's value.
    pub(super) fn accept_value(&self, value: &Value) -> Option<Range<usize>> {
        if self.label.kind == SecretKind::Login {
            return self.accept_login(value);
        }
        let is_object =
            self.binding == Binding::Distant && self.words.last().is_some_and(|word| PREPOSITIONS.contains(word));
        let is_plain_word = self.binding == Binding::Distant
            && self.text[value.range.clone()].bytes().all(|byte| byte.is_ascii_lowercase());
        if is_object || is_plain_word || self.is_next_key(value) || self.is_type_annotation(value) {
            return None;
        }
        if let Some(end) = self.find_passphrase_end(value) {
            return Some(value.range.start..end);
        }
        let token = &self.text[value.range.clone()];
        let suffix = skip_inline_markup(&self.text[value.end..]);
        let next_word = suffix.split(|c: char| !c.is_alphabetic()).next()?.to_lowercase();
        let is_value_position = match classify_value(token) {
            _ if value.is_quoted || self.binding == Binding::Environment => true,
            ValueShape::Word => self.is_word_value(token, suffix),
            ValueShape::Digits => !UNITS.contains(&next_word) && (self.has_connector || is_clause_end(suffix)),
            ValueShape::Mixed if self.binding < Binding::Copula && !is_typical_password(token) => false,
            // In "is Skein512 hashed" and "is 8-64 characters", the token modifies the next word.
            ValueShape::Mixed => {
                self.binding >= Binding::Operator || !next_word.ends_with("ed") && !UNITS.contains(&next_word)
            }
            _ => true,
        };
        (is_value_position && is_secret(self.label, token, self.get_value_binding(value))).then(|| value.range.clone())
    }

    /// Returns `binding`, strengthened by the quotes, script and position of `value`.
    fn get_value_binding(&self, value: &Value) -> Binding {
        let token = &self.text[value.range.clone()];
        let is_direct = self.binding == Binding::Adjacent && self.words.is_empty() && !self.is_on_next_line;
        let is_other_script = self.text[self.label.range.clone()].starts_with(|c: char| c > '\u{370}');
        let is_final =
            self.label.language == Language::Other && self.words.len() <= 3 && is_clause_end(&self.text[value.end..]);
        match self.binding {
            _ if value.is_quoted && self.binding >= Binding::Copula => Binding::Literal,
            // SQL has no operator: `WITH PASSWORD 'value'`.
            _ if value.is_quoted && is_direct && self.get_remainder().starts_with('\'') => Binding::Literal,
            _ if value.is_quoted && is_direct && !self.get_remainder().starts_with('`') => Binding::Copula,
            // A Latin word is not part of a sentence in another script.
            _ if is_direct && is_other_script && token.is_ascii() => Binding::Copula,
            Binding::Adjacent if self.words.is_empty() && self.is_word_bound_by_context(token) => Binding::Copula,
            // Many languages have no copula, or put it last.
            Binding::Distant if is_final && classify_value(token) == ValueShape::Mixed => Binding::Adjacent,
            binding => binding,
        }
    }

    /// Whether a plain `word` before `suffix` is a value, not the predicate of a sentence.
    fn is_word_value(&self, word: &str, suffix: &str) -> bool {
        let is_line_end = suffix.is_empty() || suffix.starts_with(['\n', '<', '`', '#', '.']);
        if self.is_on_next_line && !is_line_end {
            return false;
        }
        let is_expression = self.text[..self.offset].ends_with(" = ") && suffix.starts_with([';', ')', ',']);
        if is_expression {
            return false;
        }
        if self.binding == Binding::Operator && !self.has_connector {
            return !ATTRIBUTE_NOUNS.contains(word);
        }
        let is_predicate =
            has_predicate_suffix(word) || self.is_label_modifier() || self.label.is_plural || self.is_label_object();
        is_clause_end(suffix) && (self.is_setting() || !is_predicate)
    }

    /// Whether the subject is a noun after the label ("the password checker is"). A prepositional phrase or a relative
    /// clause ("the password Ana gave me is") leaves the label as the subject.
    fn is_label_modifier(&self) -> bool {
        let is_relative_clause = self.words.iter().any(|word| ["i", "we", "you", "me", "us"].contains(&word.as_str()));
        let starts_with_noun = self.words.first().is_some_and(|word| {
            !word.starts_with('(')
                && [&PREPOSITIONS, &FUNCTION_WORDS, &CHANGE_VERBS].iter().all(|list| !list.contains(word))
        });
        starts_with_noun && !is_relative_clause
    }

    /// Whether the label is not the subject of its copula, as in "the hint for my password is elephant".
    fn is_label_object(&self) -> bool {
        let clause = get_line_prefix(self.get_prefix()).rsplit([',', ':']).next().unwrap_or_default();
        let words = split_preceding_words(clause, 3);
        let mut modifiers = words.iter().take_while(|word| !COPULAS.contains(word) && !CONJUNCTIONS.contains(word));
        self.binding == Binding::Copula && modifiers.any(|word| GOVERNING_WORDS.contains(word))
    }

    /// Returns the end of the unquoted value with spaces that starts with `first`.
    fn find_passphrase_end(&self, first: &Value) -> Option<usize> {
        let is_field = self.is_label_heading() && self.binding >= Binding::Operator;
        // After `PASSWORD=value`, the rest of the line is a command.
        let is_shell_assignment = self.binding == Binding::Environment && (self.label.is_identifier || !is_field);
        let is_possible = matches!(self.label.kind, SecretKind::Password | SecretKind::Pin)
            && self.binding >= Binding::Copula
            && self.has_connector
            && !is_shell_assignment
            && !self.label.is_plural
            && !first.is_quoted
            && !self.is_label_modifier();
        let text = &self.text[first.range.start..];
        let length = match (is_possible, self.label.language) {
            (false, _) => None,
            (true, _) if self.label.kind == SecretKind::Pin => measure_spaced_code(text),
            (true, Language::Other) => measure_spaced_code(text),
            (true, Language::English) => {
                let min_word_count = if is_field { 2 } else { 3 };
                measure_passphrase(text, min_word_count).or_else(|| measure_spaced_code(text))
            }
        };
        Some(first.range.start + length?)
    }

    /// Whether the label, with at most one word before it, starts its line.
    fn is_label_heading(&self) -> bool {
        split_preceding_words(self.get_prefix(), 2).len() < 2
    }

    /// Whether a word that follows the label with no connector is its value: "user ana with password kestrel", or
    /// the line under a heading.
    fn is_word_bound_by_context(&self, word: &str) -> bool {
        let preceding_words = split_preceding_words(self.get_prefix(), 12);
        if self.is_on_next_line {
            let is_title = get_line_prefix(&self.text[..self.label.range.end])
                .trim_start_matches(['#', ' ', '*'])
                .starts_with(char::is_uppercase)
                && self.is_label_heading();
            return is_title && !word.contains(char::is_uppercase) && !self.text[..self.offset].ends_with("- ");
        }
        let is_listed = self.get_prefix().ends_with(", ")
            || preceding_words.first().is_some_and(|word| ["with", "and", "using"].contains(&word.as_str()))
            || preceding_words.get(1).is_some_and(|word| word == "connect");
        is_listed && !ATTRIBUTE_NOUNS.contains(word) && preceding_words.iter().any(|word| ACCOUNT_WORDS.contains(word))
    }

    /// Returns the range of the password in `user:password` or `user / password`.
    fn accept_login(&self, value: &Value) -> Option<Range<usize>> {
        let token = &self.text[value.range.clone()];
        let range = match token.find([':', '/']) {
            Some(offset) if classify_value(token) >= ValueShape::Word => {
                value.range.start + offset + 1..value.range.end
            }
            _ if self.text[value.end..].starts_with(" / ") => read_value(self.text, value.end + 3)?.range,
            _ => return is_secret(self.label, token, self.binding).then(|| value.range.clone()),
        };
        let is_password = classify_value(&self.text[range.clone()]) >= ValueShape::Mixed;
        (self.binding >= Binding::Adjacent && is_password).then_some(range)
    }
}
