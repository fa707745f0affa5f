//! Parses the YAML front matter of a note.

use std::collections::BTreeMap;

use jiff::civil;
use serde_json::Value;

use crate::util::redact::redact_json;
use crate::util::text::{collapse_whitespace, truncate_at_word};
use crate::util::time::{Time, Zone};

const MAX_BYTES: usize = 64 * 1024;
/// Keys whose value is prose, in which `#42` does not start a comment.
const PROSE_KEYS: [&str; 4] = ["title", "name", "description", "summary"];
const DATE_FORMATS: [&str; 9] =
    ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y", "%A, %B %d, %Y", "%d.%m.%Y"];

/// Fields by lower-case key. The `take_*` methods remove what they read, so only unrecognised fields remain.
#[derive(Default)]
pub(super) struct FrontMatter(BTreeMap<String, Value>);

impl FrontMatter {
    /// Splits `source` into its fields and its body. A second block overrides the first.
    pub(super) fn split(source: &str) -> Result<(Self, &str), String> {
        let mut fields = Self::default();
        let mut body = source;
        for _ in 0..2 {
            let Some((yaml, rest)) = split_yaml_block(body.trim_start())? else { break };
            fields.add_fields(parse_yaml(yaml)?);
            body = rest;
        }
        Ok((fields, body))
    }

    fn add_fields(&mut self, fields: serde_json::Map<String, Value>) {
        for (key, value) in fields {
            match (key.trim().to_lowercase(), value) {
                (key, Value::Object(nested)) if key == "metadata" => self.add_fields(nested),
                (key, value) => {
                    self.0.insert(key, value);
                }
            }
        }
    }

    /// Removes and returns the value of the first of `keys` that is not empty.
    pub(super) fn take_text(&mut self, keys: &[&str]) -> Option<String> {
        for key in keys {
            let Some(value) = self.0.remove(*key) else { continue };
            let text = format_value(&value);
            if !text.is_empty() {
                return Some(text);
            }
        }
        None
    }

    /// Removes and returns the items of all `keys`. Each value is a list or a comma-separated string.
    pub(super) fn take_list(&mut self, keys: &[&str]) -> Vec<String> {
        let mut items = Vec::new();
        for key in keys {
            match self.0.remove(*key) {
                Some(Value::Array(values)) => items.extend(values.iter().map(format_value)),
                Some(value) => items.extend(format_value(&value).split(',').map(collapse_whitespace)),
                None => {}
            }
        }
        items.retain(|item| !item.is_empty());
        items
    }

    /// Removes and returns the first date under `keys`. An invalid or ambiguous date stays a field, and adds to
    /// `warnings`.
    pub(super) fn take_date(&mut self, keys: &[&str], zone: &Zone, warnings: &mut Vec<String>) -> Option<Time> {
        for key in keys {
            let Some(text) = self.0.get(*key).map(format_value).filter(|text| !text.is_empty()) else { continue };
            if let Some(time) = parse_date(&text) {
                self.0.remove(*key);
                return Some(time.resolve_unless_date(zone));
            }
            warnings.push(format!(
                "its `{key}`, {:?}, is kept as text and not used as a date; write it like 2027-01-31",
                truncate_at_word(&text, 40)
            ));
        }
        None
    }

    pub(super) fn into_remaining_fields(self) -> Vec<(String, String)> {
        self.0
            .into_iter()
            .map(|(key, value)| (key, format_value(&value)))
            .filter(|(_, text)| !text.is_empty())
            .collect()
    }
}

/// Returns the YAML between the fences at the start of `text`, and the remaining text.
fn split_yaml_block(text: &str) -> Result<Option<(&str, &str)>, String> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let Some((_, content)) = text.split_once('\n').filter(|(first, _)| is_fence(first)) else { return Ok(None) };
    // A note may also open with a horizontal rule.
    let first = content.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or("");
    if !(is_fence(first) || first.starts_with('{') || parse_field_line(first).is_some()) {
        return Ok(None);
    }
    let mut length = 0;
    for line in content.split_inclusive('\n') {
        if is_fence(line) || line.trim_end() == "..." {
            return Ok(Some((&content[..length], &content[length + line.len()..])));
        }
        length += line.len();
    }
    Err("its front matter has no closing `---`".to_owned())
}

/// Splits a `key: value` line.
fn parse_field_line(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_key = key.starts_with(|c: char| c.is_alphanumeric() || "_\"'".contains(c)) && key.split(' ').count() <= 3;
    (is_key && value.chars().next().is_none_or(char::is_whitespace)).then(|| (key.trim_end(), value.trim()))
}

fn parse_yaml(yaml: &str) -> Result<serde_json::Map<String, Value>, String> {
    if yaml.len() > MAX_BYTES {
        return Err("its front matter is larger than the limit of 64 KB".to_owned());
    }
    let mut value: Value = serde_saphyr::from_str(&quote_plain_values(yaml)).map_err(|error| {
        // The parser's error message is not used, because it quotes the note.
        let line = error.location().map(|location| format!(" near line {}", location.line() + 1)).unwrap_or_default();
        format!(
            "its front matter is not valid YAML{line}; look for an unclosed quote or bracket, a tab or a repeated key"
        )
    })?;
    redact_json(&mut value);
    match value {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(serde_json::Map::new()),
        _ => Err("its front matter is not a list of `key: value` lines".to_owned()),
    }
}

/// Agents write values unquoted and read them by splitting at the first colon. Quoted, `Rule: ask first` is
/// valid, and `issue #42`, `1.10` and `no` stay as they were typed.
fn quote_plain_values(yaml: &str) -> String {
    let mut quoted = String::with_capacity(yaml.len() + 32);
    let mut lines = yaml.lines().peekable();
    while let Some(line) = lines.next() {
        let is_multiline = lines.peek().is_some_and(|next| next.starts_with([' ', '-']) && !next.trim().is_empty());
        match parse_field_line(line)
            .filter(|(key, value)| !is_multiline && !key.starts_with(['"', '\'']) && is_plain_scalar(key, value))
        {
            Some((key, value)) => quoted += &format!("{key}: {}", Value::from(value)),
            None => quoted += line,
        }
        quoted.push('\n');
    }
    quoted
}

fn is_plain_scalar(key: &str, value: &str) -> bool {
    let is_prose = PROSE_KEYS.contains(&key);
    let continues_after = |delimiter: char| is_prose && value[1..].contains(delimiter) && !value.ends_with(delimiter);
    match value.chars().next() {
        None | Some('{' | '|' | '>' | '&' | '!' | '~') => false,
        Some('[') => continues_after(']') || value.starts_with("[[") && value.ends_with("]]"),
        Some(quote @ ('"' | '\'')) => continues_after(quote),
        Some('#') => is_prose || !value.starts_with("# "),
        Some(_) => value != "null" && (key == "description" || !value.contains(" # ")),
    }
}

fn format_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => collapse_whitespace(text),
        Value::Array(items) => items.iter().map(format_value).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}: {}", format_value(value))).collect::<Vec<_>>().join("; ")
        }
        other => other.to_string(),
    }
}

/// Rejects formats in which the order of day and month is ambiguous.
fn parse_date(text: &str) -> Option<Time> {
    let text = text.trim_start_matches("[[").trim_end_matches("]]");
    text.parse().ok().or_else(|| {
        let mut dates = DATE_FORMATS.iter().filter_map(|format| civil::Date::strptime(format, text).ok());
        dates.find(|date| date.year() >= 1000).map(Time::from)
    })
}
