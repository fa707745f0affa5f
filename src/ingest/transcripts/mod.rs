//! Claude Code and Codex transcripts as a source of events. Transcripts are only read, from a stored cursor.

mod cursor;
mod events;
mod json;
mod lines;
mod reader;
mod turns;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::domain::diagnostic::FileDiagnostic;
use crate::storage::state::StateDb;
use crate::util::error::RequestError;
use crate::util::time::Time;
use cursor::Cursor;

/// Codex creates this directory beside `sessions` when the first thread is archived.
const CODEX_ARCHIVE_DIRECTORY: &str = "archived_sessions";

/// What happens to the notices about skipped lines, each of which is reported once.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NoticePolicy {
    Report,
    Retain,
}

/// Stores the new turns of every transcript under `directories`, and returns what could not be read.
pub fn ingest(state: &StateDb, directories: &[PathBuf], now: Time) -> Result<Vec<FileDiagnostic>> {
    ingest_directories(state, directories, now, NoticePolicy::Report)
}

/// Like [`ingest`], for a caller that reports nothing. The next `ingest` returns the diagnostics.
pub fn ingest_without_reporting(state: &StateDb, directories: &[PathBuf], now: Time) -> Result<()> {
    ingest_directories(state, directories, now, NoticePolicy::Retain).map(drop)
}

/// Whether `directory` is Codex's archive, and Codex has not created it yet.
pub fn is_absent_codex_archive(directory: &Path) -> bool {
    directory.ends_with(CODEX_ARCHIVE_DIRECTORY) && !directory.exists() && directory.with_file_name("sessions").is_dir()
}

fn ingest_directories(
    state: &StateDb,
    directories: &[PathBuf],
    now: Time,
    notice_policy: NoticePolicy,
) -> Result<Vec<FileDiagnostic>> {
    let mut diagnostics = Vec::new();
    let directories = directories.iter().filter(|directory| !is_absent_codex_archive(directory));
    for entry in directories.flat_map(|directory| WalkDir::new(directory).sort_by_file_name()) {
        let (path, causes) = match &entry {
            Ok(entry) if entry.file_type().is_file() && is_transcript(entry.path()) => {
                (entry.path(), ingest_file(state, entry.path(), now, notice_policy)?)
            }
            Ok(_) => continue,
            Err(error) => {
                (error.path().unwrap_or(Path::new("")), Vec::from_iter(error.io_error().map(io::Error::to_string)))
            }
        };
        diagnostics.extend(causes.into_iter().map(|cause| FileDiagnostic { path: path.display().to_string(), cause }));
    }
    Ok(diagnostics)
}

fn is_transcript(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".jsonl") || name.ends_with(".jsonl.zst")
}

/// Returns the file's diagnostic messages. Only a database failure is an error.
fn ingest_file(state: &StateDb, path: &Path, now: Time, notice_policy: NoticePolicy) -> Result<Vec<String>> {
    let key = path.to_string_lossy();
    let stored_json = state.get_transcript_cursor(&key)?;
    let stored_cursor = stored_json.as_deref().map(Cursor::parse).unwrap_or_default();
    let reader::TranscriptBatch { events, mut cursor, error_message } =
        match reader::read_new_events(path, &stored_cursor) {
            Ok(batch) => batch,
            Err(error) => return Ok(vec![error.to_string()]),
        };
    if cursor == stored_cursor && (notice_policy == NoticePolicy::Retain || cursor.notices.is_empty()) {
        return Ok(Vec::from_iter(error_message));
    }
    // One transaction, so that no turn is skipped or stored twice whenever the process is killed.
    state.get_event_store().run_in_transaction(|| {
        for event in events {
            if let Err(error) = state.get_event_store().append(event, now) {
                let request_error = error.downcast::<RequestError>()?;
                cursor.add_notice(format!("a turn was skipped: {request_error}"));
            }
        }
        let mut causes =
            if notice_policy == NoticePolicy::Report { std::mem::take(&mut cursor.notices) } else { Vec::new() };
        if let Some(message) = error_message {
            causes.push(message);
        }
        state.set_transcript_cursor(&key, &serde_json::to_string(&cursor)?)?;
        Ok(causes)
    })
}
