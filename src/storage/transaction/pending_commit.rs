//! One unpublished commit. Its changes are kept compressed, since one cycle may make millions.

use std::fmt::Write;
use std::sync::Arc;

use super::chunk::{ChangeChunk, Conflicts, FileWrite};
use crate::domain::audit_log::{self, ActionCounts, AuditEntry};
use crate::domain::change::Action;
use crate::domain::commit_source::CommitSource;
use crate::domain::diagnostic::FileDiagnostic;
use crate::storage::git::Oid;
use crate::util::compressed::Compressed;
use crate::util::text::{collapse_whitespace, to_json_lines, truncate_at_word};

const MAX_CHANGES_IN_MESSAGE: usize = 20;

pub struct PendingCommit {
    pub source: CommitSource,
    pub commit: Option<Oid>,
    /// In the order in which they were applied.
    chunks: Vec<CompressedChunk>,
    deferred: Vec<FileDiagnostic>,
}

struct CompressedChunk {
    /// Its entries, as lines of the audit log.
    audit_log_lines: Compressed<String>,
    files: Compressed<Vec<FileWrite>>,
    counts: ActionCounts,
    /// The entries that the commit message may list.
    message_entries: Vec<AuditEntry>,
}

impl CompressedChunk {
    fn parse_entries(&self) -> Vec<AuditEntry> {
        audit_log::parse_entries(self.audit_log_lines.decompress().as_bytes()).collect()
    }
}

fn select_message_entries<'a>(entries: impl Iterator<Item = &'a AuditEntry>) -> Vec<AuditEntry> {
    let mut sorted_entries: Vec<&AuditEntry> = entries.collect();
    sorted_entries.sort_by_key(|entry| entry.action);
    sorted_entries.into_iter().take(MAX_CHANGES_IN_MESSAGE).cloned().collect()
}

impl PendingCommit {
    pub(super) fn new(source: CommitSource) -> Self {
        Self { source, commit: None, chunks: Vec::new(), deferred: Vec::new() }
    }

    pub(super) fn push(&mut self, chunk: ChangeChunk) {
        let cause = "it, or a file that goes with it, was changed by somebody else or cannot be written";
        self.deferred.extend(
            chunk
                .list_dropped_entries()
                .map(|entry| FileDiagnostic { path: entry.path.clone(), cause: cause.to_owned() }),
        );
        let (entries, files) = chunk.into_kept();
        if !entries.is_empty() {
            self.chunks.push(CompressedChunk {
                audit_log_lines: Compressed::new(&String::from_utf8(to_json_lines(&entries)).expect("JSON is UTF-8")),
                files: Compressed::new(&files),
                counts: audit_log::count_actions(entries.iter()),
                message_entries: select_message_entries(entries.iter()),
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn list_entries(&self) -> impl Iterator<Item = AuditEntry> {
        self.chunks.iter().flat_map(CompressedChunk::parse_entries)
    }

    /// Lists the writes in the order of application. A path may occur again in a later chunk.
    pub(super) fn list_file_writes(&self) -> impl DoubleEndedIterator<Item = FileWrite> {
        self.chunks.iter().flat_map(|chunk| chunk.files.decompress())
    }

    pub fn count_actions(&self) -> ActionCounts {
        audit_log::sum_counts(self.chunks.iter().map(|chunk| &chunk.counts))
    }

    /// Lists the changes that were dropped because of a conflict, and are left to a later cycle.
    pub fn list_deferred(&self) -> impl Iterator<Item = FileDiagnostic> {
        self.deferred.iter().cloned()
    }

    /// Lists every existing file that the commit edits, moves or deletes.
    pub fn list_rewritten_paths(&self) -> impl Iterator<Item = Arc<str>> {
        self.list_file_writes()
            .filter(|file| !file.in_place && file.before.is_some())
            .map(|file| file.get_source_path().clone())
    }

    /// Drops the changes that conflict, and those that depend on them. Returns whether there were any.
    pub(super) fn drop_conflicting_changes(&mut self, conflicts: &mut Conflicts) -> bool {
        if conflicts.is_empty() {
            return false;
        }
        // A page in an earlier chunk may cite what a later chunk drops, so this repeats until nothing is dropped.
        let mut has_dropped_changes = false;
        while self.drop_conflicting_changes_once(conflicts) {
            has_dropped_changes = true;
        }
        has_dropped_changes
    }

    /// Makes one pass over the chunks. Returns whether it dropped a change.
    fn drop_conflicting_changes_once(&mut self, conflicts: &mut Conflicts) -> bool {
        let deferred_count = self.deferred.len();
        for compressed_chunk in std::mem::take(&mut self.chunks) {
            let files = compressed_chunk.files.decompress();
            if files.iter().any(|file| file.conflicts_with(conflicts)) {
                let mut chunk = ChangeChunk::new(compressed_chunk.parse_entries(), files);
                chunk.drop_conflicting_changes(conflicts);
                self.push(chunk);
            } else {
                self.chunks.push(compressed_chunk);
            }
        }
        self.deferred.len() > deferred_count
    }

    /// Returns the commit's audit log, or `None` if it has only plain writes, whose files record their creation time.
    pub(super) fn render_audit_log(&self) -> Option<String> {
        if self.count_actions().keys().all(|action| *action == Action::Written) {
            return None;
        }
        let byte_count = self.chunks.iter().map(|chunk| chunk.audit_log_lines.uncompressed_length()).sum();
        let mut lines = String::with_capacity(byte_count);
        for chunk in &self.chunks {
            lines.push_str(&chunk.audit_log_lines.decompress());
        }
        Some(lines)
    }

    pub(super) fn format_message(&self, run_id: &str) -> String {
        let counts = self.count_actions();
        let mut message =
            truncate_at_word(&format!("dormouse({}): {}", self.source, audit_log::format_counts(&counts)), 100)
                + "\n\n";
        // Each line is indented and flattened, so that no path or reason can pass for a trailer.
        for entry in select_message_entries(self.chunks.iter().flat_map(|chunk| &chunk.message_entries)) {
            let _ = writeln!(
                message,
                "  {}\n    {}",
                collapse_whitespace(&entry.path),
                truncate_at_word(&collapse_whitespace(&entry.reason), 300)
            );
        }
        if let unlisted_count @ 1.. = counts.values().sum::<usize>().saturating_sub(MAX_CHANGES_IN_MESSAGE) {
            let _ = writeln!(message, "  and {unlisted_count} more; `dormouse why PATH` explains each");
        }
        let counts = serde_json::to_string(&counts).expect("counts are plain data");
        format!("{message}\nDormouse-Run: {run_id}\nDormouse-Phase: {}\nDormouse-Counts: {counts}\n", self.source)
    }
}
