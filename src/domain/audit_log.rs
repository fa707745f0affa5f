//! The committed record of why each change was made: one JSON Lines file per commit, or several if it is large.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::domain::action::Action;
use crate::domain::commit_source::CommitSource;
use crate::domain::decision_key::DecisionKey;
use crate::domain::format::paths;
use crate::util::time::Time;

pub(crate) const DIRECTORY: &str = ".dormouse/runs";
/// Git hosts refuse large files, GitHub from 100 MB.
pub(crate) const MAX_FILE_BYTES: usize = 16 * 1024 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub action: Action,
    pub path: String,
    /// Where the file moved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<DecisionKey>,
    /// The other files that the change wrote, link repairs included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// The [`digest_contents`] of the created file, which `undo` uses to detect later edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

impl AuditEntry {
    pub fn list_paths(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.path).chain(&self.to).chain(&self.also).map(String::as_str)
    }
}

/// Returns a checksum of a file. It only has to reveal an edit, and a cycle may create a million files.
pub(crate) fn digest_contents(bytes: &[u8]) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    format!("{:08x}", checksum.sum())
}

pub(crate) type ActionCounts = BTreeMap<Action, usize>;

pub(crate) fn count_actions<'a>(entries: impl Iterator<Item = &'a AuditEntry>) -> ActionCounts {
    let mut counts = ActionCounts::new();
    for entry in entries {
        *counts.entry(entry.action).or_default() += 1;
    }
    counts
}

pub(crate) fn sum_counts<'a>(parts: impl Iterator<Item = &'a ActionCounts>) -> ActionCounts {
    let mut totals = ActionCounts::new();
    for (action, count) in parts.flatten() {
        *totals.entry(*action).or_default() += count;
    }
    totals
}

/// `2 memories archived, 1 expired memory reprieved`.
pub(crate) fn format_counts(counts: &ActionCounts) -> String {
    counts.iter().map(|(action, count)| action.format_count(*count)).collect::<Vec<_>>().join(", ")
}

/// Skips lines that do not parse, such as those from a later version or a manual edit.
pub(crate) fn parse_entries(bytes: &[u8]) -> impl Iterator<Item = AuditEntry> {
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

const RUN_TIME_FORMAT: &str = "%Y%m%d-%H%M%S";

/// `20270102-030000-1a2b3c4`: the clock and the tree that the run started from, so that equal runs have equal ids.
pub(crate) fn build_run_id(now: Time, base_tree: &str) -> String {
    format!("{}-{base_tree:.7}", now.to_timestamp().strftime(RUN_TIME_FORMAT))
}

pub(crate) fn parse_run_time(run_id: &str) -> Option<Time> {
    jiff::civil::DateTime::strptime(RUN_TIME_FORMAT, run_id.get(..15)?)
        .ok()
        .and_then(|time| format!("{time}Z").parse().ok())
}

/// `commit_index` keeps a run's files in the order of its commits, and `part_index` the files of one commit in theirs.
pub(crate) fn get_file_path(run_id: &str, commit_index: usize, part_index: usize, source: &CommitSource) -> String {
    let part = if part_index == 0 { String::new() } else { format!("_{part_index:04}") };
    format!("{DIRECTORY}/{run_id:.6}/{run_id}.{commit_index:02}{part}.{source}.jsonl")
}

/// Splits `text` after each line that brings a part to `max_bytes` or more.
pub(crate) fn split_into_parts(mut text: &str, max_bytes: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let line_end = text.as_bytes().get(max_bytes - 1..).and_then(|remainder| memchr::memchr(b'\n', remainder));
        let (part, remainder) = text.split_at(line_end.map_or(text.len(), |offset| max_bytes + offset));
        text = remainder;
        (!part.is_empty()).then_some(part)
    })
}

/// Returns the run id and the commit source of the audit log file at `path`.
pub(crate) fn parse_file_path(path: &str) -> Option<(&str, CommitSource)> {
    let name = paths::get_file_name(path.strip_prefix(DIRECTORY)?).strip_suffix(".jsonl")?;
    Some((name.split_once('.')?.0, name.rsplit_once('.')?.1.into()))
}

/// Replaces the path of a forgotten memory, since a file name usually repeats its claim.
const FORGOTTEN_PLACEHOLDER: &str = "(forgotten)";

/// Replaces each memory path in `text` for which `is_forgotten` holds. `text` is JSON or a commit message.
pub(crate) fn redact_paths(text: &str, mut is_forgotten: impl FnMut(&str) -> bool) -> Cow<'_, str> {
    let mut redacted = String::new();
    let mut copied_end = 0;
    let mut previous_end = 0;
    for end in text.match_indices(".html").map(|(start, suffix)| start + suffix.len()) {
        let starts = find_path_starts(text, previous_end..end);
        previous_end = end;
        // A path may hold spaces, so a directory name before it may be its start or belong to the sentence.
        let is_forgotten_from = |start: &usize| {
            let raw_path = &text[*start..end];
            let unescaped =
                raw_path.contains('\\').then(|| serde_json::from_str::<String>(&format!("\"{raw_path}\"")).ok());
            let path = unescaped.flatten().map_or(Cow::Borrowed(raw_path), Cow::Owned);
            paths::get_file_name(&path) != paths::LISTING_FILE_NAME && is_forgotten(&path)
        };
        if let Some(start) = starts.first().filter(|_| starts.iter().all(is_forgotten_from)) {
            redacted.extend([&text[copied_end..*start], FORGOTTEN_PLACEHOLDER]);
            copied_end = end;
        }
    }
    if copied_end == 0 { Cow::Borrowed(text) } else { Cow::Owned(redacted + &text[copied_end..]) }
}

/// Returns the offsets in `range` at which a path that ends with the range may start, the last one first.
fn find_path_starts(text: &str, range: Range<usize>) -> Vec<usize> {
    let mut starts = Vec::new();
    for (offset, character) in text[range.clone()].char_indices().rev() {
        let start = range.start + offset;
        let previous_character = text[..start].chars().next_back();
        if character == '\n' || (character == '"' && previous_character != Some('\\')) {
            break;
        }
        let starts_with_directory = |directory: &&str| {
            text[start..].strip_prefix(directory).is_some_and(|remainder| remainder.starts_with('/'))
        };
        let is_boundary = matches!(previous_character, None | Some(' ' | '"' | ':' | '(' | '\n'))
            || text[..start].ends_with("href=\"/");
        if is_boundary && paths::TOP_LEVEL_DIRECTORIES.iter().any(starts_with_directory) {
            starts.push(start);
        }
    }
    starts
}

/// Like [`redact_paths`], for lines of the audit log. An entry about a forgotten memory also loses its reason, which
/// may name the note that it came from.
pub(crate) fn redact_entries(text: &str, is_forgotten: impl FnMut(&str) -> bool) -> Cow<'_, str> {
    let Cow::Owned(redacted) = redact_paths(text, is_forgotten) else { return Cow::Borrowed(text) };
    redacted.split_inclusive('\n').map(redact_reason).collect()
}

fn redact_reason(line: &str) -> String {
    if line.contains(FORGOTTEN_PLACEHOLDER)
        && let Ok(entry) = serde_json::from_str::<AuditEntry>(line)
        && entry.path == FORGOTTEN_PLACEHOLDER
        && entry.action != Action::Forgotten
    {
        let entry = AuditEntry { reason: FORGOTTEN_PLACEHOLDER.to_owned(), ..entry };
        return serde_json::to_string(&entry).expect("an entry is plain data") + "\n";
    }
    line.to_owned()
}

/// Like [`redact_paths`], for a list of paths.
pub(crate) fn redact_listed_paths(text: String, paths: &[String]) -> String {
    if paths.is_empty() {
        return text;
    }
    let is_listed = |candidate: &str| {
        let has_suffix = |longer: &str, shorter: &str| {
            longer.strip_suffix(shorter).is_some_and(|start| start.is_empty() || start.ends_with(' '))
        };
        paths.iter().any(|path| has_suffix(candidate, path) || has_suffix(path, candidate))
    };
    redact_paths(&text, is_listed).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_audit_log_is_split_at_line_ends_into_files_that_sort_in_order() {
        assert_eq!(Vec::from_iter(split_into_parts("aa\nbbb\ncccccc\nd\n", 7)), ["aa\nbbb\n", "cccccc\n", "d\n"]);
        assert_eq!(split_into_parts("", 7).count(), 0);
        let run_id = "20270102-030000-1a2b3c4";
        let paths = [(1, 0), (1, 1), (1, 10), (2, 0)]
            .map(|(commit_index, part_index)| get_file_path(run_id, commit_index, part_index, &"dedup".into()));
        assert!(paths.is_sorted());
        assert_eq!(parse_file_path(&paths[2]), Some((run_id, "dedup".into())));
    }

    #[test]
    fn only_whole_paths_are_redacted() {
        let text = r#"{"path":"areas/a \"b\".html","reason":"3 are in areas/x, such as areas/x/a.html, not resources/areas/x/a.html"}"#;
        let paths = ["areas/a \"b\".html".to_owned(), "areas/x/a.html".to_owned()];
        assert_eq!(
            redact_listed_paths(text.to_owned(), &paths),
            r#"{"path":"(forgotten)","reason":"3 are in areas/x, such as (forgotten), not resources/areas/x/a.html"}"#
        );
    }
}
