//! Review branches, and reading any of Dormouse's commits back as changes.

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{ChangeChunk, FileWrite};
use super::commits::{CommitBuilder, CommitMetadata};
use super::{LandingResult, PendingCommit, Transaction};
use crate::domain::audit_log::{self, AuditEntry};
use crate::domain::commit_source::{CommitSource, PhaseId};
use crate::domain::format::{self, paths};
use crate::storage::git::{CommitInfo, FileDelta, Oid, Repo};
use crate::storage::store::Store;
use crate::util::time::Time;

/// A run that waits for review.
pub(crate) struct ReviewBranch {
    pub branch: String,
    pub run_id: String,
    pub base: Option<Oid>,
    /// Oldest first.
    pub commits: Vec<RecordedCommit>,
}

/// One of Dormouse's commits, with its audit log entries.
pub(crate) struct RecordedCommit {
    pub id: Oid,
    pub source: CommitSource,
    /// Whether somebody has amended or rebased it.
    pub is_rewritten: bool,
    pub entries: Vec<AuditEntry>,
    pub files: Vec<RecordedFile>,
}

/// What a commit did to one file.
pub(crate) struct RecordedFile {
    pub path: String,
    pub moved_from: Option<String>,
    pub before: Option<Oid>,
    pub after: Option<Oid>,
    /// Indexes into the commit's entries.
    pub change_indexes: Vec<u32>,
}

impl RecordedCommit {
    pub(crate) fn read(repo: &Repo, commit: &CommitInfo) -> Result<Self> {
        let (audit_log_deltas, deltas): (Vec<FileDelta>, Vec<FileDelta>) = repo
            .diff_commits(commit.parent, Some(commit.id))?
            .into_iter()
            .partition(|delta| delta.path.starts_with(audit_log::DIRECTORY));
        // A squashed commit has the audit logs of several.
        let run_and_source =
            commit.trailers.as_ref().map(|trailers| (trailers.run_id.as_str(), trailers.source.clone()));
        let own_audit_log_deltas =
            audit_log_deltas.iter().filter(|delta| audit_log::parse_file_path(&delta.path) == run_and_source);
        let mut entries: Vec<AuditEntry> = Vec::new();
        for blob in own_audit_log_deltas.filter_map(|delta| delta.after) {
            entries.extend(audit_log::parse_entries(&repo.read_blob(blob)?));
        }
        let mut change_indexes_by_path: FxHashMap<&str, Vec<u32>> = FxHashMap::default();
        for (change_index, entry) in (0..).zip(&entries) {
            for path in entry.list_paths() {
                change_indexes_by_path.entry(path).or_default().push(change_index);
            }
        }
        let removed_blobs: FxHashMap<&str, Option<Oid>> = deltas
            .iter()
            .filter(|delta| delta.after.is_none())
            .map(|delta| (delta.path.as_str(), delta.before))
            .collect();
        let moves = entries
            .iter()
            .filter(|entry| removed_blobs.contains_key(entry.path.as_str()))
            .filter_map(|entry| Some((entry.to.as_deref()?, entry.path.as_str())));
        let sources_by_destination: FxHashMap<&str, &str> = moves.collect();
        let moved_paths: FxHashSet<&str> = sources_by_destination.values().copied().collect();
        let files = deltas.iter().filter(|delta| !moved_paths.contains(delta.path.as_str())).map(|delta| {
            let source = sources_by_destination.get(delta.path.as_str()).copied();
            RecordedFile {
                path: delta.path.clone(),
                moved_from: source.map(str::to_owned),
                before: source.map_or(delta.before, |source| removed_blobs[source]),
                after: delta.after,
                change_indexes: change_indexes_by_path.get(delta.path.as_str()).cloned().unwrap_or_default(),
            }
        });
        let files = files.collect();
        Ok(Self {
            id: commit.id,
            is_rewritten: commit.is_rewritten,
            source: commit
                .trailers
                .as_ref()
                .map_or_else(|| CommitSource::Unknown(String::new()), |trailers| trailers.source.clone()),
            entries,
            files,
        })
    }

    fn into_pending_commit(self, repo: &Repo) -> Result<PendingCommit> {
        let mut writes = Vec::new();
        for RecordedFile { path, moved_from, before, after, change_indexes } in self.files {
            let mut file = FileWrite {
                path: path.into(),
                moved_from: moved_from.map(Into::into),
                before,
                after,
                in_place: self.source == PhaseId::Intake,
                restores: false,
                changes: change_indexes,
                effects: None,
            };
            let read_memory = |path: &str, blob: Option<Oid>| -> Result<_> {
                let bytes = blob.filter(|_| paths::is_memory(path)).map(|blob| repo.read_blob(blob)).transpose()?;
                Ok(bytes.and_then(|bytes| format::parse(path, &bytes).ok()).map(|parsed| parsed.memory))
            };
            let old = read_memory(file.get_source_path(), before)?;
            let new = read_memory(&file.path, after)?;
            file.record_effects(old.as_ref(), new.as_ref());
            writes.push(file);
        }
        let mut pending_commit = PendingCommit::new(self.source);
        pending_commit.push(ChangeChunk::new(self.entries, writes));
        Ok(pending_commit)
    }
}

/// The commits of `tip`'s run, newest first, if the branch holds nothing else that HEAD lacks.
fn find_unmerged_run(repo: &Repo, tip: Oid) -> Result<Option<Vec<CommitInfo>>> {
    let mut commits: Vec<CommitInfo> = Vec::new();
    let mut next = Some(tip);
    while let Some(commit) = next.map(|id| repo.read_commit_info(id)).transpose()? {
        let get_run_id = |commit: &CommitInfo| commit.trailers.as_ref().map(|trailers| trailers.run_id.clone());
        if get_run_id(&commit).is_none()
            || commits.first().is_some_and(|first| get_run_id(first) != get_run_id(&commit))
        {
            break;
        }
        next = commit.parent;
        commits.push(commit);
    }
    Ok(Some(commits).filter(|commits| !commits.is_empty()))
}

/// Whether the commits from `tip` back to the start of its run are as a cycle wrote them.
pub(crate) fn is_unmodified_run(repo: &Repo, tip: Oid) -> Result<bool> {
    Ok(find_unmerged_run(repo, tip)?.is_some_and(|commits| commits.iter().all(|commit| !commit.is_rewritten)))
}

/// The newest run that waits for review.
pub(crate) fn find_review_branch(repo: &Repo) -> Result<Option<ReviewBranch>> {
    let head = repo.get_head_commit()?;
    let Some((branch, tip)) =
        repo.list_review_branches()?.into_iter().rfind(|(_, tip)| !repo.is_ancestor_or_tip(head, *tip))
    else {
        return Ok(None);
    };
    let Some(commits) = find_unmerged_run(repo, tip)? else {
        bail!("{branch} ends in a commit that is not Dormouse's; merge it with git, or delete it")
    };
    let oldest = commits.last().expect("a run has a commit");
    let base = oldest.parent;
    let run_id = oldest.trailers.as_ref().map(|trailers| trailers.run_id.clone()).unwrap_or_default();
    Ok(Some(ReviewBranch {
        branch,
        run_id,
        base,
        commits: commits.iter().rev().map(|commit| RecordedCommit::read(repo, commit)).collect::<Result<_>>()?,
    }))
}

/// Lands `review_branch` on the current HEAD, without the changes that conflict with later ones, and deletes it.
pub(crate) fn merge_review_branch(store: &Store, review_branch: ReviewBranch, now: Time) -> Result<LandingResult> {
    let mut files = review_branch.commits.iter().flat_map(|commit| &commit.files);
    if let Some(file) = files.find(|file| file.change_indexes.is_empty()) {
        bail!("{} has a change to {} that is not Dormouse's; merge it with git", review_branch.branch, file.path);
    }
    let mut transaction = Transaction::for_user(store, now)?;
    transaction.run_id = review_branch.run_id;
    transaction.base.commit = review_branch.base;
    transaction.pending_commits = review_branch
        .commits
        .into_iter()
        .map(|commit| commit.into_pending_commit(&transaction.repo))
        .collect::<Result<_>>()?;
    let result = transaction.land()?;
    store.open_repo()?.delete_branch(&review_branch.branch)?;
    Ok(result)
}

impl Transaction<'_> {
    /// Puts the commits on `dormouse/<date>`, replacing earlier review branches, whose changes this run has replanned.
    /// Also returns the branch's name, or `None` if there is no commit.
    pub(crate) fn create_review_branch(mut self) -> Result<(LandingResult, Option<String>)> {
        self.release_snapshot();
        let commit_ids = CommitBuilder::new(&self, &CommitMetadata::new(&self)?).build(self.base.commit)?;
        self.set_commit_ids(&commit_ids);
        let old_branches = self.repo.list_review_branches()?;
        let branch = match commit_ids.into_iter().flatten().next_back() {
            Some(tip) => Some(self.replace_review_branches(old_branches, tip)?),
            None => None,
        };
        Ok((LandingResult { run_id: self.run_id, commits: self.pending_commits }, branch))
    }

    /// Deletes `old_branches`, creates a review branch at `tip`, and returns its name.
    fn replace_review_branches(&self, old_branches: Vec<(String, Oid)>, tip: Oid) -> Result<String> {
        let mut kept_branches = Vec::new();
        for (branch, old_tip) in old_branches {
            // A branch that the user has amended, added to or checked out is kept.
            if !is_unmodified_run(&self.repo, old_tip)? || self.repo.delete_branch(&branch).is_err() {
                kept_branches.push(branch);
            }
        }
        let base_name = format!("dormouse/{}", self.now.to_date(self.store.get_zone()));
        let mut name = base_name.clone();
        let mut ordinal = 1;
        while kept_branches.contains(&name) {
            ordinal += 1;
            name = format!("{base_name}-{ordinal}");
        }
        self.repo.create_branch(&name, tip)?;
        Ok(name)
    }
}
