//! Explains one memory: its state, its scores, and every change with its reason, which the tree holds.

use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use crate::curation::phases::retention::{compute_archive_date, is_archival_vetoed, predict_decaying_since};
use crate::domain::audit_log::{self, AuditEntry};
use crate::domain::commit_source::CommitSource;
use crate::domain::decay::DecayScores;
use crate::domain::format::{Memory, MemoryState, MemoryType, meta, paths};
use crate::storage::store::Store;
use crate::util::error::RequestError;
use crate::util::time::Time;

#[derive(Serialize)]
pub(crate) struct Explanation {
    pub path: String,
    pub title: String,
    pub state: MemoryState,
    #[serde(rename = "type")]
    pub kind: MemoryType,
    pub importance: u8,
    pub confidence: f64,
    pub created: Time,
    #[serde(flatten)]
    pub scores: DecayScores,
    pub decaying_since: Option<Time>,
    /// The earliest that it would be archived for having faded.
    pub archive_due: Option<Time>,
    /// Whether the user has decided that it stays out of the archive.
    pub kept: bool,
    pub superseded_by: Option<String>,
    /// Oldest first.
    pub changes: Vec<PastChange>,
}

#[derive(Serialize)]
pub(crate) struct PastChange {
    pub run: String,
    pub phase: CommitSource,
    pub at: Option<Time>,
    #[serde(flatten)]
    pub entry: AuditEntry,
    /// Whether the change was about another file, and only touched this one.
    pub incidental: bool,
}

pub(crate) fn explain_memory(store: &Store, path: &str, now: Time) -> Result<Explanation> {
    let index = store.open_fresh_index()?;
    let Some(memory) = index.locate_memory(path)? else {
        let cause = index.get_file(path)?.and_then(|file| Some(file.memory.err()?.cause));
        let error = match cause {
            Some(cause) => RequestError::Conflict(format!("{path} is skipped: {cause}")),
            None => RequestError::memory_not_found(path),
        };
        return Err(error.into());
    };
    let scores = store.compute_scores(&index, &[&memory], now)?.remove(0);
    let kept = is_archival_vetoed(&memory, &store.load_decisions()?);
    let decaying_since = memory.get_meta_time(meta::DECAYING_SINCE);
    let grace_start = predict_decaying_since(&memory, &scores, now).filter(|_| !kept && !memory.is_archived());
    Ok(Explanation {
        changes: list_past_changes(store, &memory)?,
        archive_due: grace_start.and_then(|since| compute_archive_date(&memory, since, &store.settings.retention)),
        state: memory.get_state(),
        superseded_by: memory.get_successor_path().map(str::to_owned),
        kind: memory.kind,
        importance: memory.importance,
        confidence: memory.confidence,
        created: memory.created,
        path: memory.path,
        title: memory.title,
        scores,
        decaying_since,
        kept,
    })
}

fn list_past_changes(store: &Store, memory: &Memory) -> Result<Vec<PastChange>> {
    // Every name that a move has given the file starts with its first one, so only lines with that are parsed.
    let stem = serde_json::to_string(paths::get_file_name(memory.get_original_path()).trim_end_matches(".html"))?;
    let needle = format!("/{}", &stem[1..stem.len() - 1]);
    let files = store.list_audit_log_files()?;
    let read_changes = |file: &String| -> Result<Vec<PastChange>> {
        let Some((run, phase)) = audit_log::parse_file_path(file) else { return Ok(Vec::new()) };
        let bytes = std::fs::read(store.root().join(file))?;
        let to_change = |entry| PastChange {
            run: run.to_owned(),
            phase: phase.clone(),
            at: audit_log::parse_run_time(run),
            entry,
            incidental: false,
        };
        Ok(find_lines_containing(&bytes, needle.as_bytes()).flat_map(audit_log::parse_entries).map(to_change).collect())
    };
    let mut changes: Vec<PastChange> =
        files.par_iter().map(read_changes).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let mut known_paths = BTreeSet::from([memory.path.clone(), memory.get_original_path().to_owned()]);
    for entry in changes.iter().chain(changes.iter().rev()).map(|change| &change.entry) {
        if let Some(destination) = entry
            .to
            .as_ref()
            .filter(|destination| known_paths.contains(*destination) || known_paths.contains(&entry.path))
        {
            known_paths.extend([entry.path.clone(), destination.clone()]);
        }
    }
    changes.retain(|change| change.entry.list_paths().any(|path| known_paths.contains(path)));
    for change in &mut changes {
        change.incidental = !known_paths.contains(&change.entry.path);
        change.entry.also.clear();
        change.entry.digest = None;
    }
    // Within one second, a command can only have followed the cycle that it is about.
    changes.sort_by_key(|change| (change.at, change.phase.get_phase().is_none()));
    Ok(changes)
}

fn find_lines_containing<'a>(bytes: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let finder = memchr::memmem::Finder::new(needle);
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let offset = finder.find(rest)?;
        let start = memchr::memrchr(b'\n', &rest[..offset]).map_or(0, |newline| newline + 1);
        let (line, after) =
            rest.split_at(memchr::memchr(b'\n', &rest[offset..]).map_or(rest.len(), |length| offset + length));
        rest = after;
        Some(&line[start..])
    })
}
