//! A pack's text, and the budget that counts every character of it.

use crate::domain::context_pack::PackSection;
use crate::util::text::collapse_whitespace;
use crate::util::tokenize;

/// In quarters of a token: four for a Chinese, Japanese or Thai character, and one for each UTF-8 byte of any other.
/// A budget therefore bounds the bytes too, which is how Codex limits the output of a hook.
fn compute_cost(text: &str) -> usize {
    let get_character_cost = |c: char| if tokenize::is_unspaced(c) { 4 } else { c.len_utf8() };
    text.chars().map(get_character_cost).sum()
}

/// An estimate, since each model has its own tokeniser.
pub fn estimate_tokens(text: &str) -> usize {
    compute_cost(text).div_ceil(4)
}

pub(super) struct PackLayout {
    /// In quarters of a token.
    remaining_budget: usize,
    lines: Vec<(PackSection, usize, String)>,
}

impl PackLayout {
    pub(super) fn new(max_tokens: usize) -> Self {
        Self { remaining_budget: max_tokens * 4, lines: Vec::new() }
    }

    /// Adds a line at `index` in its section, if it fits. `label` is trusted; `text` is escaped.
    pub(super) fn try_add_line(&mut self, section: PackSection, index: usize, label: &str, text: &str) -> bool {
        // A single line that starts with `label` cannot be mistaken for a heading or another item.
        let line = format!("{label}{}\n", escape_markup(&collapse_whitespace(text)));
        let is_first = self.lines.iter().all(|(other, ..)| *other != section);
        let required_budget = compute_cost(&line) + if is_first { compute_cost(&format_heading(section)) } else { 0 };
        let fits = required_budget <= self.remaining_budget;
        if fits {
            self.remaining_budget -= required_budget;
            self.lines.push((section, index, line));
        }
        fits
    }

    pub(super) fn into_markdown(mut self) -> String {
        self.lines.sort();
        let mut text = String::new();
        for lines in self.lines.chunk_by(|a, b| a.0 == b.0) {
            text += &format_heading(lines[0].0);
            text.extend(lines.iter().map(|(.., line)| line.as_str()));
        }
        text.trim().to_owned()
    }
}

fn format_heading(section: PackSection) -> String {
    format!("\n## {section}\n")
}

/// Escapes, as Markdown does, a `#` that opens a word before a space or another `#`, and a `<` that opens a tag.
fn escape_markup(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for (offset, c) in line.char_indices() {
        let next = line[offset + c.len_utf8()..].chars().next().unwrap_or(' ');
        let is_heading = c == '#' && matches!(next, ' ' | '#') && !line[..offset].ends_with(char::is_alphanumeric);
        if is_heading || (c == '<' && (next.is_ascii_alphabetic() || matches!(next, '/' | '!' | '|'))) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
