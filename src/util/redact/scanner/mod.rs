//! Reads the tokens after a label until one of them is its value.
//!
//! Operators, copulas and other words update a [`Binding`], and each token is tested with the current one.

mod acceptance;

use std::ops::Range;

use super::evidence::Binding;
use super::labels::{Label, Language};
use super::syntax::{
    QUOTES, Value, get_line_prefix, is_unspaced, measure_tag, read_value, skip_inline_markup, split_preceding_words,
};
use super::values::is_placeholder;
use super::vocabulary::{
    ADVERBS, ATTRIBUTE_NOUNS, CHANGE_VERBS, CONJUNCTIONS, COPULAS, PREPOSITIONS, TARGET_PREPOSITIONS, UNSPACED_COPULAS,
};

const MAX_TOKEN_COUNT: usize = 14;
/// Longest first.
const OPERATORS: [&str; 11] = ["=&gt;", "===", "=>", ":=", "?=", "==", "=", ":", "：", "＝", "| "];
/// These stand for "is" in prose.
const COPULA_SYMBOLS: [&str; 8] = ["'s ", "’s ", "-&gt;", "->", "→", "—", "– ", "- "];
const PRONOUN_CLAUSES: [&str; 7] = ["it's ", "It's ", "it’s ", "It’s ", "it is ", "It is ", "which is "];

pub(super) struct Scanner<'a> {
    text: &'a str,
    label: &'a Label,
    offset: usize,
    /// How the token at `offset` is bound to the label.
    binding: Binding,
    /// The words since the label, in lower case, apart from copulas and adverbs.
    words: Vec<String>,
    /// Whether an operator or a copula has been read. A later copula belongs to another clause.
    has_connector: bool,
    has_change_verb: bool,
    is_on_next_line: bool,
}

// Each `read_` method consumes one token, and returns `None` when no value can follow it.
impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, label: &'a Label) -> Self {
        let preceding_words = split_preceding_words(&text[..label.range.start], 6);
        let mut scanner = Self {
            text,
            label,
            offset: label.range.end,
            binding: Binding::Adjacent,
            words: Vec::new(),
            has_connector: false,
            has_change_verb: preceding_words.iter().any(|word| CHANGE_VERBS.contains(word)),
            is_on_next_line: false,
        };
        if scanner.is_assigned_by_space(&preceding_words) {
            scanner.binding = Binding::Operator;
        }
        scanner.skip_label_closers();
        scanner.skip_value_key();
        scanner.skip_to_element_content();
        scanner
    }

    pub(super) fn find_value(mut self) -> Option<Range<usize>> {
        for _ in 0..MAX_TOKEN_COUNT {
            self.advance_to(skip_inline_markup(self.get_remainder()));
            let remainder = self.get_remainder();
            if remainder.starts_with('\n') || measure_tag(remainder).is_some() {
                self.read_line_break()?;
            } else if let Some(operator) = self.find_operator() {
                self.read_operator(operator)?;
            } else if remainder.starts_with(|c: char| is_unspaced(c) && !"「『【".contains(c)) {
                self.read_unspaced_text()?;
            } else if let Some(token) = self.find_token() {
                if let Some(range) = self.accept_value(&token) {
                    return Some(range);
                }
                self.read_word(&token)?;
            } else {
                self.read_punctuation()?;
            }
        }
        None
    }

    fn get_prefix(&self) -> &'a str {
        &self.text[..self.label.range.start]
    }

    fn get_remainder(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn advance_to(&mut self, remainder: &str) {
        self.offset = self.text.len() - remainder.len();
    }

    /// Whether a space alone assigns the value: after a command-line option, or in `.netrc` or a Dockerfile.
    fn is_assigned_by_space(&self, preceding_words: &[String]) -> bool {
        let name = &self.text[self.label.range.clone()];
        let is_option = self.get_prefix().ends_with("--") || self.get_prefix().ends_with(" -");
        let is_netrc = name == "password" && matches!(preceding_words, [_, keyword, _, ..] if keyword == "login");
        let line = self.get_remainder().lines().next().unwrap_or_default();
        let is_last_pair = line.split_whitespace().count() == 1 && !line.ends_with(['.', '?']);
        let is_setting_name = self.label.is_identifier && name.contains('_')
            || name == "password" && preceding_words.is_empty()
            || ["requirepass", "masterauth"].contains(&name);
        line.starts_with([' ', '\t']) && (is_option || is_netrc || is_last_pair && is_setting_name)
    }

    /// Skips the quote and the bracket that close a label such as `config["password"]`.
    fn skip_label_closers(&mut self) {
        let unquoted = QUOTES.iter().find_map(|(_, closer)| self.get_remainder().strip_prefix(closer));
        if let Some(suffix) = unquoted.filter(|suffix| !suffix.starts_with(|c: char| c.is_ascii_alphanumeric())) {
            self.advance_to(suffix);
        }
        let closers: &[char] = if self.get_prefix().ends_with('(') { &[')'] } else { &[']', '*'] };
        let suffix = self.get_remainder().trim_start_matches(closers);
        self.advance_to(suffix);
    }

    /// Skips to the operator after `value` in `name="password" value="…"` and its JSON and YAML equivalents.
    fn skip_value_key(&mut self) {
        let key = self.get_remainder().trim_start_matches(|c: char| c.is_whitespace() || ",\"'".contains(c));
        let suffix = ["value", "Value", "content"].iter().find_map(|name| key.strip_prefix(name));
        let suffix = suffix.map(|suffix| suffix.trim_start_matches(['"', '\'']));
        if let Some(operator) = suffix.filter(|suffix| suffix.trim_start().starts_with([':', '='])) {
            self.advance_to(operator);
        }
    }

    /// Skips to the text of the element in `<property name="password">…` and `<key>Password</key><string>…`.
    fn skip_to_element_content(&mut self) {
        let remainder = self.get_remainder();
        let is_attribute_value = ["name=\"", "key=\""].iter().any(|name| self.get_prefix().ends_with(name));
        let element_content = remainder.strip_prefix('>').filter(|_| is_attribute_value);
        let property_list_content =
            remainder.strip_prefix("</key>").and_then(|suffix| suffix.trim_start().strip_prefix("<string>"));
        if let Some(content) = element_content.or(property_list_content) {
            self.advance_to(content);
            self.binding = Binding::Environment;
            self.has_connector = true;
        }
    }

    fn find_operator(&self) -> Option<&'static str> {
        // In `PASSWORD=:abc`, the colon belongs to the value.
        if self.has_connector && self.binding >= Binding::Operator {
            return None;
        }
        OPERATORS.into_iter().chain(COPULA_SYMBOLS).find(|operator| self.get_remainder().starts_with(operator))
    }

    fn read_operator(&mut self, operator: &str) -> Option<()> {
        let is_attached = !self.text[..self.offset].ends_with(' ');
        self.offset += operator.len();
        let is_tight = is_attached && !self.get_remainder().starts_with(char::is_whitespace);
        let is_equals = operator.contains(['=', '＝']);
        let is_other_assignment = is_tight && is_equals && !self.words.is_empty();
        let is_path_separator = operator == ":" && self.get_remainder().starts_with(':');
        if is_other_assignment || is_path_separator {
            return None;
        }
        self.binding = match (self.has_connector, self.words.is_empty()) {
            _ if is_tight && operator == "=" => Binding::Environment,
            // The next cell may be a heading. `tables` decides that.
            _ if operator == "| " => Binding::Distant,
            // A comparison has a variable on its right as often as a literal.
            _ if operator.starts_with("==") => Binding::Adjacent,
            (true, false) if !is_equals && self.binding < Binding::Copula => Binding::Distant,
            (false, true) if !COPULA_SYMBOLS.contains(&operator) => Binding::Operator,
            _ => Binding::Copula,
        };
        self.has_connector = true;
        Some(())
    }

    /// Continues on the next line after an operator, under a heading, or in a hard-wrapped sentence.
    fn read_line_break(&mut self) -> Option<()> {
        let mut remainder = self.get_remainder();
        loop {
            remainder = remainder.trim_start();
            let fence_length = remainder.starts_with("```").then(|| remainder.find('\n')).flatten();
            let marker_length = ["- ", "* ", "> "].iter().any(|marker| remainder.starts_with(marker)).then_some(2);
            let underline =
                remainder.split('\n').next().filter(|line| line.len() > 2 && line.trim_matches(['-', '=']).is_empty());
            let Some(length) = measure_tag(remainder).or(fence_length).or(marker_length).or(underline.map(str::len))
            else {
                break;
            };
            remainder = &remainder[length..];
        }
        let is_wrapped = self.is_wrapped_line(remainder);
        let awaits_value = self.binding >= Binding::Adjacent && self.binding != Binding::Environment;
        if self.is_on_next_line || !is_wrapped && !awaits_value {
            return None;
        }
        self.advance_to(remainder);
        self.is_on_next_line = !is_wrapped;
        Some(())
    }

    /// Whether the line break at `offset` is in the middle of a sentence that continues with `next_line`.
    fn is_wrapped_line(&self, next_line: &str) -> bool {
        let separator = &self.text[self.offset..self.text.len() - next_line.len()];
        let next_word = next_line.split([' ', '\n']).next().unwrap_or_default();
        let is_after_word = self.text[..self.offset].trim_end().ends_with(char::is_alphanumeric);
        let is_continuation = match (self.has_connector, self.words.is_empty()) {
            (true, _) => self.binding == Binding::Copula,
            (false, true) => COPULAS.contains(next_word) || PREPOSITIONS.contains(next_word),
            (false, false) => next_word.starts_with(char::is_lowercase),
        };
        separator.trim_end_matches(' ') == "\n" && is_after_word && is_continuation
    }

    fn read_unspaced_text(&mut self) -> Option<()> {
        let remainder = self.get_remainder();
        let suffix = remainder.trim_start_matches(|c: char| is_unspaced(c) && !"：＝「『【".contains(c));
        let run = remainder[..remainder.len() - suffix.len()].trim_end_matches(['、', '，']);
        self.advance_to(suffix);
        if run.contains(['。', '！', '？', '；']) {
            return None;
        }
        let modifier = UNSPACED_COPULAS.iter().find_map(|copula| run.strip_suffix(copula));
        self.binding = match modifier {
            Some("") => Binding::Copula,
            Some(_) => Binding::Adjacent,
            None => Binding::Distant,
        };
        self.has_connector |= modifier.is_some();
        if modifier != Some("") {
            self.words.push(run.to_owned());
        }
        Some(())
    }

    fn read_punctuation(&mut self) -> Option<()> {
        let remainder = self.get_remainder();
        let suffix = remainder.strip_prefix([',', ')', '.', '?', '!'])?;
        // "I changed the password. It is hunter2."
        if let Some(value) = PRONOUN_CLAUSES.iter().find_map(|clause| suffix.trim_start().strip_prefix(clause)) {
            self.binding = Binding::Adjacent;
            self.advance_to(value);
            return Some(());
        }
        let closes_aside = remainder.starts_with(')') && self.words.iter().any(|word| word.starts_with('('));
        if !remainder.starts_with(',') && !closes_aside || self.binding >= Binding::Copula {
            return None;
        }
        if remainder.starts_with(',') {
            self.binding = Binding::Distant;
            self.has_connector = true;
        }
        self.advance_to(suffix);
        Some(())
    }

    /// Returns the token at `offset`, or `None` for punctuation.
    fn find_token(&self) -> Option<Value> {
        let remainder = self.get_remainder();
        // In `input("Password: ")`, the quote after the colon closes a string.
        let is_closing_quote = remainder.chars().next().filter(|c| "\"'`".contains(*c)).is_some_and(|quote| {
            remainder[1..].starts_with([' ', ')', ',', ';', ']', '}', '>', '.', '\n'])
                && !get_line_prefix(&self.text[..self.offset]).matches(quote).count().is_multiple_of(2)
        });
        let is_bound = self.binding >= Binding::Copula;
        let is_attached = self.offset == self.label.range.end && !remainder.starts_with(char::is_alphanumeric);
        if is_closing_quote || !is_bound && (is_attached || remainder.starts_with(['?', '!', ',', ')', '.'])) {
            return None;
        }
        // The first element of an array, or a string with a prefix such as `b"…"`.
        let has_literal_prefix =
            is_bound && ["[\"", "['", "b\"", "b'", "r\"", "@\""].iter().any(|prefix| remainder.starts_with(prefix));
        let mut value = read_value(self.text, self.offset + usize::from(has_literal_prefix))?;
        // "for staging:value" is a word and an operator.
        let token = &self.text[value.range.clone()];
        let word_length = token.find([':', '=']).filter(|length| {
            *length > 0 && token[..*length].chars().all(char::is_alphabetic) && !token[*length..].starts_with("://")
        });
        if let Some(length) = word_length.filter(|_| !is_bound && !value.is_quoted) {
            value.range.end = value.range.start + length;
            value.end = value.range.end;
        }
        Some(value)
    }

    fn read_word(&mut self, value: &Value) -> Option<()> {
        let token = &self.text[value.range.clone()];
        let word = token.to_lowercase();
        self.offset = value.end;
        // A YAML block scalar starts on the next line.
        if self.binding == Binding::Operator && ["|", "|-", ">", ">-"].contains(&token) {
            return Some(());
        }
        let is_change_verb = CHANGE_VERBS.contains(&word);
        let is_attribute = ATTRIBUTE_NOUNS.contains(&word)
            && !is_change_verb
            && !self.has_connector
            && self.words.iter().all(|word| CHANGE_VERBS.contains(word));
        let was_value = self.binding == Binding::Environment
            || self.is_on_next_line
            || self.is_setting() && !self.is_type_annotation(value)
            || is_placeholder(token) && token.len() > 1;
        // Commas enclose the aside in "the password, if you need it, is hunter2".
        let is_after_comma = self.text[..value.range.start].ends_with(", ");
        let ends_clause = CONJUNCTIONS.contains(&word) && !(is_after_comma && self.words.is_empty() && word == "if");
        if is_attribute || was_value || ends_clause {
            return None;
        }
        // These English prepositions are the copulas of Finnish and Polish.
        let is_foreign_copula = self.label.language == Language::Other && ["on", "to"].contains(&word.as_str());
        let is_copula = COPULAS.contains(&word) || is_foreign_copula;
        let is_target = TARGET_PREPOSITIONS.contains(&word) && self.has_change_verb;
        self.has_change_verb = !is_target && (self.has_change_verb || is_change_verb);
        if is_target || is_copula && (!self.has_connector || self.binding >= Binding::Copula) {
            self.binding = Binding::Copula;
            self.has_connector = true;
        } else if is_copula && is_after_comma {
            self.binding = Binding::Adjacent;
        } else if !ADVERBS.contains(&word) {
            self.binding = Binding::Distant;
            self.words.push(word);
        }
        Some(())
    }

    /// Whether the text so far is code or configuration, such as `db_password: `.
    fn is_setting(&self) -> bool {
        self.binding == Binding::Operator && self.has_connector && self.label.is_identifier
    }

    /// Whether `value` is the type in `password: str = "…"`.
    fn is_type_annotation(&self, value: &Value) -> bool {
        self.binding == Binding::Operator && self.text[value.end..].starts_with(" = ")
    }
}
