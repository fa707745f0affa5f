//! Text normalisation, truncation and formatting.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

/// Collapses whitespace and drops control characters, so that text cannot break out of a line.
pub fn collapse_whitespace(text: &str) -> String {
    if text.is_ascii() && is_single_spaced(text) {
        return text.trim_ascii().to_owned();
    }
    let mut line = String::with_capacity(text.len());
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    line
}

/// Removes terminal escape sequences, byte order marks, and control characters other than tabs and line ends.
pub fn strip_control_sequences(text: &str) -> Cow<'_, str> {
    static SEQUENCE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        // ECMA-48 control sequences, operating system commands, character set designations, and single characters.
        Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x1b[()][0-B]|[\p{Cc}\x{feff}--\t\n\r]")
            .expect("a valid pattern")
    });
    let is_control = |c: char| (c.is_control() && !matches!(c, '\t' | '\n' | '\r')) || c == '\u{feff}';
    if text.contains(is_control) { SEQUENCE_PATTERN.replace_all(text, "") } else { Cow::Borrowed(text) }
}

/// Whether `text` has no ASCII control character and no consecutive spaces.
/// It uses `fold`, not `any`, because a loop without an early exit vectorises.
pub fn is_single_spaced(text: &str) -> bool {
    let bytes = text.as_bytes();
    let pairs = bytes.iter().zip(bytes.iter().skip(1));
    !bytes.iter().fold(false, |found, byte| found | byte.is_ascii_control())
        && !pairs.fold(false, |found, (a, b)| found | (*a == b' ') & (*b == b' '))
}

/// Truncates `text` to at most `max_chars` characters, at a word boundary if possible.
pub fn truncate_at_word(text: &str, max_chars: usize) -> String {
    if text.len() <= max_chars || text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let prefix: String = text.chars().take(max_chars.saturating_sub(1)).collect();
    let end = prefix.rfind(' ').filter(|offset| offset * 2 > prefix.len()).unwrap_or(prefix.len());
    format!("{}…", prefix[..end].trim_end())
}

/// Formats `count` with its noun: `1 memory`, `2 memories`.
pub fn format_count(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// Returns the first `digit_count` hex digits of the SHA-256 of `text`. `digit_count` must be even.
pub fn compute_short_digest(text: &str, digit_count: usize) -> String {
    hex::encode(&Sha256::digest(text)[..digit_count / 2])
}

/// Serialises `rows` as JSON Lines.
pub fn to_json_lines<T: serde::Serialize>(rows: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_json_lines(&mut bytes, rows).expect("rows are plain data");
    bytes
}

pub fn write_json_lines<T: serde::Serialize>(
    writer: &mut impl Write,
    rows: impl IntoIterator<Item = T>,
) -> io::Result<()> {
    for row in rows {
        serde_json::to_writer(&mut *writer, &row)?;
        writer.write_all(b"\n")?;
    }
    Ok(())
}
