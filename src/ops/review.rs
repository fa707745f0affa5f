//! Shows and merges a cycle that `cycle.landing = "review"` left on a branch.

use anyhow::Result;
use serde::Serialize;

use crate::domain::audit_log::AuditEntry;
use crate::domain::commit_source::CommitSource;
use crate::domain::diagnostic::FileDiagnostic;
use crate::ops::cycle;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::error::RequestError;
use crate::util::time::Time;

#[derive(Serialize)]
pub(crate) struct PendingReview {
    pub branch: String,
    pub run: String,
    pub phases: Vec<ProposedPhase>,
}

#[derive(Serialize)]
pub(crate) struct ProposedPhase {
    pub phase: CommitSource,
    pub commit: String,
    pub changes: Vec<AuditEntry>,
}

#[derive(Serialize)]
pub(crate) struct MergeReport {
    pub run: String,
    pub commits: usize,
    pub changes: usize,
    /// Changes to files that were modified since. A later cycle plans them again.
    pub left_alone: Vec<FileDiagnostic>,
}

pub(crate) fn get_pending_review(store: &Store) -> Result<Option<PendingReview>> {
    Ok(transaction::find_review_branch(&store.open_repo()?)?.map(|review_branch| PendingReview {
        phases: review_branch
            .commits
            .into_iter()
            .map(|commit| ProposedPhase {
                phase: commit.source,
                commit: commit.id.to_string(),
                changes: commit.entries,
            })
            .collect(),
        branch: review_branch.branch,
        run: review_branch.run_id,
    }))
}

pub(crate) fn merge_review(store: &Store, now: Time) -> Result<MergeReport> {
    let review_branch = transaction::find_review_branch(&store.open_repo()?)?
        .ok_or_else(|| RequestError::NotFound("no cycle is waiting for review".to_owned()))?;
    let landed = transaction::merge_review_branch(store, review_branch, now)?;
    let state = store.open_state_db()?;
    if let Some(mut report) = state.find_run(&landed.run_id)? {
        report.review_branch = None;
        cycle::record_commits_in_report(&mut report, &landed.commits);
        state.update_run(&report)?;
    }
    cycle::repack_repository(store)?;
    Ok(MergeReport {
        commits: landed.commits.iter().filter(|pending_commit| pending_commit.commit.is_some()).count(),
        changes: landed.list_entries().count(),
        left_alone: landed.commits.iter().flat_map(|commit| commit.list_deferred()).collect(),
        run: landed.run_id,
    })
}
