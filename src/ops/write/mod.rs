//! Writes one memory, or a batch in one commit.

mod conflicts;
mod path_allocator;
mod planner;
mod prose;
mod request;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::build_invalid_error;
use crate::domain::commit_source::CommandId;
use crate::inference::embedding::Embeddings;
use crate::storage::index::WorkspaceDirectories;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::error::RequestError;
use crate::util::time::Time;
pub(crate) use conflicts::SimilarMemory;
pub(crate) use path_allocator::PathAllocator;
use planner::WritePlanner;
pub(crate) use planner::{check_not_forgotten, list_current_with_text};
pub(crate) use request::{NewMemory, PreparedMemory, sanitize_field};

const MAX_BATCH: usize = 100_000;
/// Each memory of such a batch costs a search.
const MAX_COMPARED_BATCH: usize = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WriteOptions {
    /// Write the valid memories even if others are not.
    pub continue_on_error: bool,
    pub detect_conflicts: bool,
    pub detect_near_duplicates: bool,
    /// Of memories that give a value for the same thing, keep the last, and supersede a stored one.
    pub last_wins: bool,
}

/// The result for one memory of a batch.
#[derive(Debug, Default, Serialize)]
pub(crate) struct WriteOutcome {
    pub index: usize,
    pub ok: bool,
    pub path: Option<String>,
    /// The store already had this memory, at `existing_path`.
    pub deduped: bool,
    pub existing_path: Option<String>,
    pub code: Option<&'static str>,
    pub error: Option<String>,
    /// It was valid, but another memory of the batch was not.
    pub skipped: bool,
    pub conflict: Option<SimilarMemory>,
    pub near_duplicates: Option<Vec<SimilarMemory>>,
    /// The earlier index in the batch at which its value, or a still later one, was written.
    pub consolidated_into: Option<usize>,
    /// Where the stored memory that it replaced now is.
    pub superseded_path: Option<String>,
    #[serde(skip)]
    pub refusal: Option<RequestError>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct BatchSummary {
    pub total: usize,
    pub written: usize,
    pub deduped: usize,
    pub failed: usize,
    pub skipped: usize,
    pub consolidated: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct BatchReport {
    pub results: Vec<WriteOutcome>,
    pub summary: BatchSummary,
    pub commit_sha: Option<String>,
    /// Near duplicates were asked for, and found from words alone.
    pub near_duplicates_degraded: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct WriteReport {
    pub path: String,
    pub created: bool,
    pub deduped: bool,
    pub existing_path: Option<String>,
    pub commit_sha: Option<String>,
}

pub(crate) fn write_memory(store: &Store, memory: NewMemory, now: Time) -> Result<WriteReport> {
    let mut report = write_memories(store, &[memory], WriteOptions::default(), now)?;
    let WriteOutcome { path, deduped, existing_path, refusal, .. } = report.results.remove(0);
    if let Some(refusal) = refusal {
        return Err(refusal.into());
    }
    Ok(WriteReport {
        path: path.unwrap_or_default(),
        created: !deduped,
        deduped,
        existing_path,
        commit_sha: report.commit_sha,
    })
}

/// A memory that is refused is reported in its outcome. Only what stops the whole batch is an error.
pub(crate) fn write_memories(
    store: &Store,
    memories: &[NewMemory],
    options: WriteOptions,
    now: Time,
) -> Result<BatchReport> {
    // A retry deduplicates against whatever the first attempt committed.
    store.retry_after_rebuild(|| write_batch(store, memories, options, now))
}

fn write_batch(store: &Store, memories: &[NewMemory], options: WriteOptions, now: Time) -> Result<BatchReport> {
    let needs_comparison = options.detect_conflicts || options.detect_near_duplicates;
    let limit = if needs_comparison { MAX_COMPARED_BATCH } else { MAX_BATCH };
    if memories.len() > limit {
        return Err(build_invalid_error(format!(
            "this batch has {} memories, and the limit is {limit}; split it",
            memories.len()
        )));
    }
    let mut results: Vec<WriteOutcome> =
        (0..memories.len()).map(|index| WriteOutcome { index, ..WriteOutcome::default() }).collect();
    let mut batch = Vec::new();
    for (request_index, memory) in memories.iter().enumerate() {
        match memory.prepare(now, store.get_zone()) {
            Ok(prepared) => batch.push((request_index, prepared)),
            Err(error) => results[request_index].record_rejection(error)?,
        }
    }

    let mut used_vectors = false;
    let commit_sha = if batch.is_empty() || is_batch_aborted(&results, options) {
        None
    } else {
        // Embedding is slow, so it is done before the write lock is taken.
        let claims: Vec<&str> = batch.iter().map(|(_, new)| new.memory.claim.as_str()).collect();
        let vectors = if needs_comparison { Embeddings::for_store(store).embed_queries(&claims)? } else { Vec::new() };
        used_vectors = vectors.iter().all(Option::is_some);
        // New files depend on no uncommitted work but what stands at their own paths, so the tree need not be scanned.
        let open_index =
            if options.last_wins || needs_comparison { Store::open_fresh_index } else { Store::open_committed_index };
        let landing = transaction::commit_changes_with_index(open_index, store, now, CommandId::Remember, |index| {
            let mut directories = WorkspaceDirectories::new(index);
            for (_, new) in &mut batch {
                new.assign_project(&mut directories, store.get_zone())?;
            }
            if needs_comparison {
                conflicts::detect_conflicts(store, index, &batch, &vectors, &mut results, now)?;
            }
            if options.last_wins {
                apply_last_wins(&mut batch, &mut results);
            }
            let mut planner = WritePlanner::new(store, index, options, now)?;
            for (request_index, new) in batch {
                if let Err(error) = planner.add(new, &mut results[request_index]) {
                    results[request_index].record_rejection(error)?;
                }
            }
            if is_batch_aborted(&results, options) { Ok(Vec::new()) } else { planner.finish() }
        })?;
        landing.get_tip_commit()
    };

    let summary = finalize_results(&mut results, options);
    Ok(BatchReport {
        results,
        summary,
        commit_sha,
        near_duplicates_degraded: options.detect_near_duplicates && !used_vectors,
    })
}

impl WriteOutcome {
    /// Records `error` if it is a [`RequestError`], and returns it otherwise.
    fn record_rejection(&mut self, error: anyhow::Error) -> Result<()> {
        let refusal: RequestError = error.downcast()?;
        self.code = Some(refusal.get_code());
        self.error = Some(refusal.to_string());
        self.refusal = Some(refusal);
        Ok(())
    }
}

/// As in memhtml, the last value takes the index of the first. The last is the one that became true last.
fn apply_last_wins(batch: &mut Vec<(usize, PreparedMemory)>, results: &mut [WriteOutcome]) {
    let mut indexes_by_frame: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for (request_index, new) in std::mem::take(batch) {
        let Some((frame, workspace)) = conflicts::get_frame_key(&new.memory) else {
            batch.push((request_index, new));
            continue;
        };
        let indexes = indexes_by_frame.entry((frame, workspace.map(str::to_owned))).or_default();
        let is_replaced = |index: &&usize| conflicts::has_conflicting_value(&batch[**index].1.memory, &new.memory);
        match indexes.iter().rev().take(conflicts::MAX_FRAME_MATCHES).find(is_replaced) {
            Some(&index) => {
                let (first_request_index, kept) = &mut batch[index];
                results[request_index].consolidated_into = Some(*first_request_index);
                if new.memory.get_effective_time() >= kept.memory.get_effective_time() {
                    *kept = new;
                }
            }
            None => {
                indexes.push(batch.len());
                batch.push((request_index, new));
            }
        }
    }
}

fn is_batch_aborted(results: &[WriteOutcome], options: WriteOptions) -> bool {
    !options.continue_on_error && results.iter().any(|result| result.error.is_some())
}

fn finalize_results(results: &mut [WriteOutcome], options: WriteOptions) -> BatchSummary {
    let is_aborted = is_batch_aborted(results, options);
    let mut summary = BatchSummary { total: results.len(), ..BatchSummary::default() };
    for result in results {
        if is_aborted && result.error.is_none() {
            *result = WriteOutcome { index: result.index, skipped: true, ..WriteOutcome::default() };
        }
        result.ok = result.error.is_none() && !result.skipped;
        if !options.detect_conflicts {
            result.conflict = None;
        }
        if !options.detect_near_duplicates || result.near_duplicates.as_ref().is_some_and(Vec::is_empty) {
            result.near_duplicates = None;
        }
        match result {
            WriteOutcome { skipped: true, .. } => summary.skipped += 1,
            WriteOutcome { ok: false, .. } => summary.failed += 1,
            WriteOutcome { deduped: true, .. } => summary.deduped += 1,
            WriteOutcome { consolidated_into: Some(_), .. } => summary.consolidated += 1,
            _ => summary.written += 1,
        }
    }
    summary
}
