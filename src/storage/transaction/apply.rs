//! Applies each file's plan, in parallel, and parses the results as memories.

use std::path::Path;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::Transaction;
use super::chunk::{ChangeChunk, Conflicts, FileWrite};
use super::expand::{Expansion, FilePlan};
use crate::domain::decisions::Decision;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, Memory, paths};
use crate::domain::snapshot::Snapshot;
use crate::storage::fs::read_file;
use crate::storage::git::{Hasher, Oid, PendingObjects, RepoPool};

const MIN_FILES_PER_THREAD: usize = 16;

/// Changes that are applied but not yet validated.
pub(super) struct AppliedChunk {
    pub chunk: ChangeChunk,
    /// One for each of the chunk's files.
    pub outcomes: Vec<FileOutcome>,
    pub new_decisions: Vec<Decision>,
    pub skipped: Vec<FileDiagnostic>,
}

#[derive(Default)]
pub(super) struct FileOutcome {
    pub memory: Option<Box<Memory>>,
    /// The article's text, if that changed and a phase may ask for it.
    pub new_text: Option<String>,
}

enum ApplyResult {
    Written(FileWrite, FileOutcome),
    Unchanged,
    /// The edit cannot be applied, for example because of the size limit. Other files are unaffected.
    Failed(FileWrite, String),
}

/// The parts of a transaction that threads share.
struct ApplyContext<'a> {
    root: &'a Path,
    hasher: Hasher,
    repo_pool: &'a RepoPool,
    blobs: &'a PendingObjects,
    snapshot: &'a Snapshot,
}

pub(super) fn apply_expansion(transaction: &Transaction<'_>, expansion: Expansion) -> Result<AppliedChunk> {
    let Expansion { entries, files: plans, new_decisions, mut skipped } = expansion;
    let Transaction { repo_pool, blobs, snapshot, .. } = transaction;
    let context = ApplyContext {
        root: transaction.store.root(),
        hasher: transaction.repo.get_hasher(),
        repo_pool,
        blobs,
        snapshot,
    };
    let results: Vec<Result<ApplyResult>> =
        plans.into_par_iter().with_min_len(MIN_FILES_PER_THREAD).map(|plan| apply_file_plan(plan, &context)).collect();
    let mut files = Vec::with_capacity(results.len());
    let mut outcomes = Vec::with_capacity(results.len());
    let mut conflicts = Conflicts::default();
    for result in results {
        let (file, outcome) = match result? {
            ApplyResult::Unchanged => continue,
            ApplyResult::Written(file, outcome) => (file, outcome),
            ApplyResult::Failed(file, cause) => {
                conflicts.modified_paths.insert(file.path.to_string());
                skipped.push(FileDiagnostic { path: file.path.to_string(), cause });
                (file, FileOutcome::default())
            }
        };
        files.push(file);
        outcomes.push(outcome);
    }
    let mut chunk = ChangeChunk::new(entries, files);
    chunk.drop_conflicting_changes(&mut conflicts);
    Ok(AppliedChunk { chunk, outcomes, new_decisions, skipped })
}

impl ApplyContext<'_> {
    /// Prefers the working file to git's copy, which saves finding it and mapping its pack.
    fn read_blob(&self, blob: Oid, path: &str) -> Result<Vec<u8>> {
        if let Some(bytes) = self.blobs.read(blob)? {
            return Ok(bytes);
        }
        if let Ok((bytes, _)) = read_file(&self.root.join(path))
            && self.hasher.hash_blob(&bytes) == blob
        {
            return Ok(bytes);
        }
        self.repo_pool.with_repo(|repo| repo.read_blob(blob))
    }
}

fn apply_file_plan(plan: FilePlan, context: &ApplyContext<'_>) -> Result<ApplyResult> {
    let FilePlan { path, before, contents, edits, moved_to, is_deleted, is_created, is_adopted, change_indexes } = plan;
    let old = context.snapshot.get(&path);
    let (path, moved_from) = match moved_to {
        Some(to) => (to.into(), Some(path.into())),
        None => (path.into(), None),
    };
    let mut file = FileWrite {
        path,
        moved_from,
        before,
        after: None,
        in_place: is_adopted,
        restores: contents.is_some() && !is_created && before.is_some(),
        changes: change_indexes,
        effects: None,
    };
    if is_deleted {
        file.record_effects(old, None);
        return Ok(ApplyResult::Written(file, FileOutcome::default()));
    }
    let is_edit = contents.is_none();
    let mut bytes = match (contents, before) {
        (Some(bytes), _) => bytes,
        (None, Some(blob)) => context.read_blob(blob, file.get_source_path())?,
        (None, None) => bail!("{} does not exist", file.path),
    };
    if !edits.is_empty() {
        bytes = match format::apply_edits(&bytes, &edits) {
            Ok(edited) => edited,
            Err(cause) => return Ok(ApplyResult::Failed(file, format!("it cannot be edited: {cause}"))),
        };
    }
    if file.moved_from.is_none() && before.is_some_and(|blob| blob == context.hasher.hash_blob(&bytes)) {
        return Ok(ApplyResult::Unchanged);
    }
    let mut outcome = FileOutcome::default();
    if paths::is_memory(&file.path) {
        let parsed = match format::parse(&file.path, &bytes) {
            Ok(parsed) => parsed,
            Err(cause) if is_edit && bytes.len() > format::MAX_FILE_BYTES => {
                return Ok(ApplyResult::Failed(file, format!("after the edit {cause}")));
            }
            Err(cause) => bail!("refused by the gate: {} would be unreadable: {cause}", file.path),
        };
        if is_created && let Some(warning) = parsed.memhtml_warning {
            bail!("refused by the gate: the stock memhtml CLI would object to {}: {warning}", file.path);
        }
        file.record_effects(old, Some(&parsed.memory));
        let has_new_text = parsed.memory.has_body && old.is_none_or(|old| old.hash != parsed.memory.hash);
        outcome.new_text = (has_new_text && parsed.memory.get_page_kind().is_none()).then_some(parsed.text);
        outcome.memory = Some(Box::new(parsed.memory));
    }
    file.after = Some(context.blobs.add_blob(&bytes)?);
    Ok(ApplyResult::Written(file, outcome))
}
