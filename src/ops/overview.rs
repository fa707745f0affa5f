//! The state of a store as memhtml's `memory_status` gives it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::inference::embedding::Embeddings;
use crate::ops::search;
use crate::storage::store::Store;
use crate::util::time::Time;

#[derive(Serialize)]
pub(crate) struct MemhtmlStatus {
    head_sha: Option<String>,
    dirty: bool,
    /// Of what is not archived.
    counts_by_type: BTreeMap<String, usize>,
    archived_count: usize,
    /// Pairs of memories of which the first links to or cites the second.
    edges: usize,
    index_fresh: bool,
    embedder_up: bool,
    vector_coverage: f64,
    vector_coverage_floor: f64,
    last_sleep: Option<MemhtmlCycleSummary>,
}

#[derive(Serialize)]
struct MemhtmlCycleSummary {
    run_id: String,
    status: &'static str,
    started_at: Time,
}

pub(crate) fn get_memhtml_status(store: &Store) -> Result<MemhtmlStatus> {
    let index = store.open_fresh_index()?;
    let repo = store.open_repo()?;
    let embeddings = Embeddings::for_store(store);
    let counts_by_type = index.count_live_by_type()?;
    let head_sha = repo.get_head_commit()?.map(|id| id.to_string());
    let last_sleep = store.open_state_db()?.list_runs(1, 0)?.pop().map(|report| MemhtmlCycleSummary {
        status: if report.is_success() { "completed" } else { "failed" },
        started_at: report.started,
        run_id: report.run,
    });
    Ok(MemhtmlStatus {
        index_fresh: index.get_scanned_commit()? == head_sha,
        head_sha,
        dirty: repo.has_uncommitted_changes()?,
        counts_by_type,
        archived_count: index.count_by_state()?.archived,
        edges: index.count_references()?,
        embedder_up: embeddings.is_enabled()
            && embeddings.retry_after_rebuild(|| embeddings.get_status())?.problem.is_none(),
        vector_coverage: embeddings.retry_after_rebuild(|| search::estimate_vector_coverage(store, &index))?,
        vector_coverage_floor: search::COVERAGE_FLOOR,
        last_sleep,
    })
}
