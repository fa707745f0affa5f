//! A few of a run's changes with their diffs, at a cost that does not grow with the number of files it wrote.

use anyhow::Result;

use super::{changes, undo};
use crate::curation::phases::ALL_PHASES;
use crate::domain::audit_log::{self, AuditEntry};
use crate::domain::change::Action;
use crate::domain::commit_source::PhaseId;
use crate::domain::decisions::{self, Decisions};
use crate::domain::format::{self, paths};
use crate::domain::report::RunReport;
use crate::storage::git::{CommitInfo, Oid, Repo};
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::storage::transaction::RecordedFile;

/// Of the other files that a change wrote, this many have their diffs shown.
const MAX_OTHER_FILES: usize = 3;

pub(crate) struct RunView {
    repo: Repo,
    run: String,
    commits: Vec<CommitInfo>,
    decisions: Decisions,
    /// Whether its commits wait on a branch for `merge`.
    pub is_pending_review: bool,
}

pub(crate) struct ChangeWithDiffs {
    pub entry: AuditEntry,
    /// Each file's path and changed lines. The lines are withheld where they may quote what was forgotten since.
    pub diffs: Vec<(String, Option<Vec<String>>)>,
}

impl RunView {
    pub(crate) fn open(store: &Store, report: &RunReport) -> Result<Self> {
        let repo = store.open_repo()?;
        let reported_ids = report.phases.iter().filter_map(|phase| phase.commit.as_deref());
        let reported_ids: Vec<Oid> = reported_ids.map(|id| repo.get_hasher().parse_oid(id)).collect::<Result<_>>()?;
        let is_pending_review = repo.list_review_branches()?.iter().any(|(_, tip)| reported_ids.last() == Some(tip));
        // Once landed, a merge or a rebase may have given the commits other ids.
        let commits = if is_pending_review || reported_ids.is_empty() {
            reported_ids.into_iter().map(|id| repo.read_commit_info(id)).collect::<Result<_>>()?
        } else {
            changes::find_run(&repo, |run, _| run == report.run)?.map(|(_, commits)| commits).unwrap_or_default()
        };
        Ok(Self { repo, run: report.run.clone(), commits, decisions: store.load_decisions()?, is_pending_review })
    }

    fn find_commit(&self, phase: PhaseId) -> Option<&CommitInfo> {
        self.commits.iter().find(|commit| commit.trailers.as_ref().is_some_and(|trailers| trailers.source == phase))
    }

    pub(crate) fn can_undo(&self, phase: PhaseId) -> bool {
        !self.is_pending_review
            && self.find_commit(phase).is_some()
            && undo::can_undo(&self.decisions, &self.run, &phase.into())
    }

    pub(crate) fn is_undone(&self, phase: PhaseId) -> bool {
        self.decisions.get(&decisions::get_undone_key(&self.run, &phase.into())).is_some()
    }

    /// Empty if the phase's commit is no longer on the branch.
    pub(crate) fn list_changes(
        &self,
        index: &Index,
        phase: PhaseId,
        action: Action,
        limit: usize,
        offset: usize,
    ) -> Result<Vec<ChangeWithDiffs>> {
        let Some(commit) = self.find_commit(phase) else { return Ok(Vec::new()) };
        let mut parent_tree = self.repo.open_tree_reader(commit.parent)?;
        let mut commit_tree = self.repo.open_tree_reader(Some(commit.id))?;
        let mut audit_log_bytes = Vec::new();
        for commit_number in 1..=ALL_PHASES.len() {
            for part_index in 0.. {
                let Some(part) =
                    commit_tree.read(&audit_log::get_file_path(&self.run, commit_number, part_index, &phase.into()))?
                else {
                    break;
                };
                audit_log_bytes.extend(part);
            }
        }
        let commit_tombstones =
            Decisions::parse(&commit_tree.read(decisions::FILE_PATH)?.unwrap_or_default())?.tombstones;
        let has_forgotten_since = self.decisions.tombstones.list_hashes().any(|hash| !commit_tombstones.has_hash(hash));
        let is_hidden = |path: &str| has_forgotten_since && !index.is_known_path(path);
        let entries =
            audit_log::parse_entries(&audit_log_bytes).filter(|entry| entry.action == action).skip(offset).take(limit);
        let mut changes = Vec::new();
        for entry in entries {
            let main_paths = (&entry.path, entry.to.as_ref().unwrap_or(&entry.path));
            let mut diffs = Vec::new();
            for (from, to) in
                std::iter::once(main_paths).chain(entry.also.iter().take(MAX_OTHER_FILES).map(|path| (path, path)))
            {
                let before = parent_tree.find_id(from)?;
                let after = commit_tree.find_id(to)?;
                let file =
                    RecordedFile { path: to.clone(), moved_from: None, before, after, change_indexes: Vec::new() };
                let is_withheld = has_forgotten_since && self.may_quote_forgotten(index, &file)?;
                let lines = if is_withheld { None } else { Some(changes::compute_diff(&self.repo, &file)?) };
                let redact = |line: &String| audit_log::redact_paths(line, is_hidden).into_owned();
                diffs.push((
                    audit_log::redact_paths(to, is_hidden).into_owned(),
                    lines.map(|lines| lines.iter().map(redact).collect()),
                ));
            }
            let entry = serde_json::from_str(&audit_log::redact_entries(&serde_json::to_string(&entry)?, is_hidden))?;
            changes.push(ChangeWithDiffs { entry, diffs });
        }
        Ok(changes)
    }

    /// Only a memory that is still there with the same text is safe: pages and listings quote other memories.
    fn may_quote_forgotten(&self, index: &Index, file: &RecordedFile) -> Result<bool> {
        for blob in [file.before, file.after].into_iter().flatten() {
            let parsed =
                format::parse(&file.path, &self.repo.read_blob(blob)?).ok().filter(|_| paths::is_memory(&file.path));
            match parsed.map(|parsed| parsed.memory).filter(|memory| memory.get_page_kind().is_none()) {
                Some(memory) if !index.list_by_hash(&memory.hash)?.is_empty() => {}
                _ => return Ok(true),
            }
        }
        Ok(false)
    }
}
