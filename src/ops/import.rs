//! Imports a directory of Markdown notes as memories.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::curation::markdown::Importer;
use crate::domain::change::Action;
use crate::domain::commit_source::{Actor, CommandId};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::workspace::Workspace;
use crate::domain::run_mode::RunMode;
use crate::ingest::markdown::read_directory;
use crate::ops::write::sanitize_field;
use crate::storage::index::WorkspaceDirectories;
use crate::storage::store::Store;
use crate::storage::transaction::{PendingCommit, Transaction};
use crate::util::time::Time;

/// What `dormouse import` did.
#[derive(Debug, Default, Serialize)]
pub(crate) struct ImportReport {
    pub imported: usize,
    /// New versions of notes that were imported before.
    pub superseded: usize,
    /// Memories whose note gained tags, aliases or links, or was retired.
    pub updated: usize,
    pub unchanged: usize,
    /// Notes that a tombstone keeps out.
    pub forgotten: usize,
    /// Files that are not facts.
    pub skipped: Vec<FileDiagnostic>,
    pub warnings: Vec<FileDiagnostic>,
    /// Notes that could not be read or written.
    pub failed: Vec<FileDiagnostic>,
    pub commit: Option<String>,
    /// What `undo` takes to reverse it; `None` if nothing was committed.
    pub run: Option<String>,
}

/// Imports `root` in one commit. With a `workspace`, its memories belong to that project.
pub(crate) fn import_directory(
    store: &Store,
    root: &Path,
    workspace: Option<&str>,
    now: Time,
    mode: RunMode,
) -> Result<ImportReport> {
    let project = match sanitize_field("workspace", workspace)? {
        Some(name) => Some(
            WorkspaceDirectories::new(&store.open_committed_index()?).reserve_directory(Workspace::from_name(&name))?,
        ),
        None => None,
    };
    let directory = read_directory(root, project, store.get_zone())?;
    let mut transaction = Transaction::for_user(store, now)?;
    transaction.load_all()?;
    let mut importer = Importer::new(transaction.snapshot(), now, store.get_zone(), Actor::User);
    importer.add_directory(&directory);
    let changes = std::mem::take(&mut importer.changes);
    let mut deferred = std::mem::take(&mut importer.deferred);
    let unchanged = importer.unchanged_count;
    let forgotten = importer.forgotten_count;
    deferred.extend(transaction.stage(CommandId::Import, changes)?);
    let run = transaction.run_id().to_owned();
    let count_actions =
        |commits: &[PendingCommit]| commits.first().map(PendingCommit::count_actions).unwrap_or_default();
    let (counts, commit) = if mode == RunMode::DryRun {
        (count_actions(transaction.pending_commits()), None)
    } else {
        let landed = transaction.land()?;
        deferred.extend(landed.commits.iter().flat_map(|commit| commit.list_deferred()));
        (count_actions(&landed.commits), landed.get_tip_commit())
    };
    let get_count = |action| counts.get(&action).copied().unwrap_or(0);
    Ok(ImportReport {
        imported: get_count(Action::Imported),
        superseded: get_count(Action::Superseded),
        updated: get_count(Action::Edited) + get_count(Action::Archived),
        unchanged,
        forgotten,
        skipped: directory.skipped,
        warnings: directory.warnings,
        failed: [directory.unreadable, deferred].concat(),
        run: commit.is_some().then_some(run),
        commit,
    })
}
