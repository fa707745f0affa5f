//! Reverses a cycle or an import with new commits. Later edits stay, and no cycle repeats what was reversed.

mod ownership;
mod reversal;

use anyhow::Result;
use serde::Serialize;

use super::changes::find_run;
use crate::curation::phases::{self, undo_holds};
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::{CommandId, CommitSource, PhaseId};
use crate::domain::decisions::{self, Decisions};
use crate::domain::diagnostic::FileDiagnostic;
use crate::storage::git::{CommitInfo, Repo};
use crate::storage::state::{Property, StateDb};
use crate::storage::store::Store;
use crate::storage::transaction::{RecordedCommit, Transaction};
use crate::util::error::RequestError;
use crate::util::fail_point;
use crate::util::time::Time;
use reversal::ReversalPlanner;

const COMMAND: CommandId = CommandId::Undo;
const SHALLOW_REMEDY: &str = "if this clone is shallow, run `git fetch --unshallow`";

#[derive(Serialize)]
pub(crate) struct UndoReport {
    pub run: String,
    /// In the order in which they were reversed.
    pub phases: Vec<CommitSource>,
    pub files: usize,
    /// What could not be reversed, and why.
    pub left_alone: Vec<FileDiagnostic>,
    /// Whether uncommitted work blocked a part of the reversal, which a later `undo` will resume.
    pub can_retry: bool,
}

/// Whether `undo` has anything left to do for this commit. `intake` commits the user's own files, so it is excluded.
pub(crate) fn can_undo(decisions: &Decisions, run: &str, source: &CommitSource) -> bool {
    let is_reversible =
        *source == CommandId::Import || source.get_phase().is_some_and(|phase| phase != PhaseId::Intake);
    is_reversible && decisions.get(&decisions::get_undone_key(run, source)).is_none()
}

/// With no `run`, takes the latest cycle or import that has something left to undo.
pub(crate) fn undo_run(store: &Store, run: Option<&str>, phase: Option<&str>, now: Time) -> Result<UndoReport> {
    let phase = phase.map(parse_phase).transpose()?;
    let is_selected = |decisions: &Decisions, id: &str, source: &CommitSource| {
        id.starts_with(run.unwrap_or_default())
            && phase.as_ref().is_none_or(|phase| phase == source)
            && can_undo(decisions, id, source)
    };
    // The run is chosen before the lock is taken, so that two calls at once reverse one run and not two.
    let state = store.open_state_db()?;
    let repo = store.open_repo()?;
    let decisions = store.load_decisions()?;
    let found = match find_interrupted_run(&state, &repo)?.filter(|_| run.is_none()) {
        Some(interrupted) => find_run(&repo, |id, _| id == interrupted)?,
        None => find_run(&repo, |id, source| is_selected(&decisions, id, source))?,
    };
    let Some((run_id, commits)) = found else {
        let subject =
            run.map_or_else(|| "no cycle or import on this branch".to_owned(), |run| format!("no run {run:?}"));
        let remedy = if repo.is_shallow() { SHALLOW_REMEDY } else { "`dormouse log` lists the runs" };
        return Err(RequestError::NotFound(format!("{subject} has changes left to undo; {remedy}")).into());
    };
    if commits.iter().any(|commit| commit.parent.is_none()) {
        let cause =
            format!("the history ends inside run {run_id}, so what it changed cannot be told; {SHALLOW_REMEDY}");
        return Err(RequestError::Conflict(cause).into());
    }

    let mut transaction = Transaction::for_user(store, now)?;
    transaction.load_all()?;
    let is_pending = |commit: &&CommitInfo| {
        let decisions = &transaction.snapshot().decisions;
        commit.trailers.as_ref().is_some_and(|trailers| is_selected(decisions, &trailers.run_id, &trailers.source))
    };
    let commits: Vec<&CommitInfo> = commits.iter().rev().filter(is_pending).collect();
    let mut report = UndoReport { run: run_id, phases: Vec::new(), files: 0, left_alone: Vec::new(), can_retry: false };
    stage_reversals(&mut transaction, &commits, &mut report)?;

    state.set_property(Property::PendingUndo, &report.run)?;
    let landed = transaction.land()?;
    fail_point::evaluate("undo-landed");
    report.files = landed.list_entries().filter(|entry| entry.action == Action::Undone).count();
    report.left_alone.extend(landed.commits.iter().flat_map(|commit| commit.list_deferred()));
    state.set_property(Property::PendingUndo, "")?;
    Ok(report)
}

fn parse_phase(name: &str) -> Result<CommitSource> {
    if name.trim().eq_ignore_ascii_case(&CommandId::Import.to_string()) {
        return Ok(CommandId::Import.into());
    }
    match phases::parse_phase(name)? {
        PhaseId::Intake => {
            let cause = "intake only commits your own files, so it is never undone; use `dormouse forget`";
            Err(RequestError::Conflict(cause.to_owned()).into())
        }
        phase => Ok(phase.into()),
    }
}

/// Returns the run of an `undo` that landed and was killed before it returned. A retry must not reverse another run.
fn find_interrupted_run(state: &StateDb, repo: &Repo) -> Result<Option<String>> {
    let run = state.get_property(Property::PendingUndo)?;
    let head = repo.get_head_commit()?.map(|id| repo.read_commit_info(id)).transpose()?;
    let has_landed = head.and_then(|commit| commit.trailers).is_some_and(|trailers| trailers.source == COMMAND);
    Ok((has_landed && !run.is_empty()).then_some(run))
}

/// Stages one commit for each of `commits`, newest first, and a last one with holds for the changes that have no veto.
fn stage_reversals(transaction: &mut Transaction<'_>, commits: &[&CommitInfo], report: &mut UndoReport) -> Result<()> {
    let mut reverted = undo_holds::RevertedChanges::default();
    for commit in commits {
        let commit = RecordedCommit::read(transaction.repo(), commit)?;
        let plan = ReversalPlanner::new(transaction, &commit, &report.run)?.build_plan()?;
        report.left_alone.extend(plan.left_alone);
        report.can_retry |= plan.can_retry;
        let skipped = transaction.stage(COMMAND, plan.changes)?;
        report.left_alone.extend(skipped);
        if let Some(phase) = commit.source.get_phase() {
            reverted.paths_by_phase.insert(phase, plan.memory_paths);
        }
        reverted.deleted_people.extend(plan.deleted_people);
        report.phases.push(commit.source);
    }
    let mut change = Change::new(
        Action::Decided,
        decisions::FILE_PATH,
        format!("what run {} derived waits for a new memory", report.run),
    );
    let keys = undo_holds::list_hold_keys(transaction.snapshot(), &reverted).into_iter();
    change.ops.extend(
        keys.filter(|key| !transaction.snapshot().decisions.is_vetoed(key))
            .map(|key| Operation::Decide { key, yes: false }),
    );
    if !change.ops.is_empty() {
        report.left_alone.extend(transaction.stage(COMMAND, vec![change])?);
    }
    Ok(())
}
