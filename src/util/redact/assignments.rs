//! Finds the value that belongs to each label, in prose, code and configuration files.

use std::ops::Range;

use super::Credential;
use super::evidence::{Binding, is_secret};
use super::labels::{Label, SecretKind};
use super::phrases::is_clause_end;
use super::scanner::Scanner;
use super::syntax::{get_line_prefix, measure_token, read_value, split_preceding_words, take_prefix};
use super::values::has_secret_noun;
use super::vocabulary::PREPOSITIONS;

/// Only this much text after a label is read, which keeps the scan linear.
const MAX_WINDOW_BYTES: usize = 640;

pub(super) fn find_credentials(text: &str, labels: &[Label]) -> Vec<Credential> {
    let mut credentials: Vec<Credential> = Vec::new();
    let mut scanned_end = 0;
    for label in labels {
        if label.range.start < scanned_end {
            continue;
        }
        let window = take_prefix(text, label.range.end + MAX_WINDOW_BYTES);
        let range = find_element_value(window, label)
            .or_else(|| find_argument_value(window, label))
            .or_else(|| find_login_argument(window, label))
            .or_else(|| Scanner::new(window, label).find_value())
            .or_else(|| find_preceding_value(window, label));
        let Some(mut range) = range else { continue };
        // The value may continue past the window.
        if window[range.end..].trim_start_matches(['.', ',', ';', ':', ')', ']', '}']).is_empty() {
            range.end = range.end.max(range.start + measure_token(&text[range.start..]));
        }
        scanned_end = range.end;
        credentials.push(Credential { range, rule: label.kind.get_rule_name() });
    }
    credentials
}

/// `<password>value</password>`
fn find_element_value(text: &str, label: &Label) -> Option<Range<usize>> {
    let opener = get_line_prefix(&text[..label.range.start]).rsplit_once('<')?.1;
    if !opener.is_empty() && (!opener.ends_with(':') || opener.contains([' ', '>', '/'])) {
        return None;
    }
    let content_start = label.range.end + text[label.range.end..].find('>')? + 1;
    let (content, _) = text[content_start..].split_once(&format!("</{opener}{}>", &text[label.range.clone()]))?;
    let value = content.trim_start().trim_start_matches("<![CDATA[");
    let start = content_start + content.len() - value.len();
    let value = value.trim_end().trim_end_matches("]]>");
    (!value.contains("</") && is_secret(label, value, Binding::Literal)).then_some(start..start + value.len())
}

/// `setPassword("value")` and `define('DB_PASSWORD', 'value')`
fn find_argument_value(text: &str, label: &Label) -> Option<Range<usize>> {
    let suffix = &text[label.range.end..];
    let second_argument = suffix.strip_prefix(['"', '\'']).and_then(|suffix| suffix.strip_prefix(','));
    let argument = suffix.strip_prefix('(').or(second_argument)?.trim_start();
    let value = read_value(text, text.len() - argument.len()).filter(|value| value.is_quoted)?;
    let value_text = &text[value.range.clone()];
    let is_setter = text[label.range.clone()].contains("set") || second_argument.is_some() && label.is_identifier;
    let binding = if is_setter && !has_secret_noun(value_text) { Binding::Literal } else { Binding::Adjacent };
    (text[value.end..].starts_with(')') && is_secret(label, value_text, binding)).then_some(value.range)
}

/// `login("user", "value")` and `auth=("user", "value")`
fn find_login_argument(text: &str, label: &Label) -> Option<Range<usize>> {
    let is_login = label.kind == SecretKind::Login || text[label.range.clone()].to_lowercase().ends_with("auth");
    let arguments = text[label.range.end..].trim_start_matches([' ', '=']).strip_prefix('(').filter(|_| is_login)?;
    let user = read_value(text, text.len() - arguments.len())?;
    let argument = text[user.end..].strip_prefix(',')?.trim_start();
    let value = read_value(text, text.len() - argument.len()).filter(|value| value.is_quoted)?;
    let password_label = Label { kind: SecretKind::Password, ..label.clone() };
    is_secret(&password_label, &text[value.range.clone()], Binding::Copula).then_some(value.range)
}

/// "hunter2 is the wifi password" and "use hunter2 as the password"
fn find_preceding_value(text: &str, label: &Label) -> Option<Range<usize>> {
    const COPULAS: [&str; 9] = [" is ", " was ", " as ", " ist ", " als ", " es ", " est ", " como ", " comme "];
    if !is_clause_end(&text[label.range.end..]) || label.kind == SecretKind::Token {
        return None;
    }
    let prefix = get_line_prefix(&text[..label.range.start]);
    let (subject, modifiers) =
        COPULAS.iter().filter_map(|copula| prefix.rsplit_once(copula)).max_by_key(|(subject, _)| subject.len())?;
    let is_modifier = |word: &str| !PREPOSITIONS.contains(word) && !word.ends_with("ing") && !word.ends_with("ed");
    if modifiers.split_whitespace().count() > 3 || !modifiers.split_whitespace().all(is_modifier) {
        return None;
    }
    let subject = subject.trim_end_matches("</code>");
    let token = subject.rsplit([' ', '>']).next()?;
    let token_end = label.range.start - prefix.len() + subject.len();
    let value = read_value(&text[..token_end], token_end - token.len())?;
    let preceding_word = split_preceding_words(&text[..value.range.start], 1).pop().unwrap_or_default();
    let is_object = PREPOSITIONS.contains(&preceding_word) && preceding_word != "with";
    let value_text = &text[value.range.clone()];
    let binding = if value.is_quoted { Binding::Copula } else { Binding::Adjacent };
    (!is_object && is_secret(label, value_text, binding)).then_some(value.range)
}
