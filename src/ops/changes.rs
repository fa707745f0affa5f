//! A run's changes, read back from its commits.

use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::domain::commit_source::CommitSource;
use crate::storage::git::{CommitInfo, Oid, Repo};
use crate::storage::transaction::{RecordedCommit, RecordedFile};
use crate::util::encoding::decode;

/// How many commits without trailers are skipped in search of the rest of a run.
const MAX_FOREIGN_COMMITS: usize = 100;
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// The newest run on the branch that has a commit for which `predicate(run, source)`, with its commits oldest first.
pub(crate) fn find_run(
    repo: &Repo,
    predicate: impl Fn(&str, &CommitSource) -> bool,
) -> Result<Option<(String, Vec<CommitInfo>)>> {
    // After a merge, the walk may alternate between the commits of two clones.
    let mut tips_by_run = FxHashMap::default();
    for commit in repo.walk_history(repo.get_head_commit()?)? {
        let commit = commit?;
        let Some(trailers) = commit.trailers else { continue };
        let tip = *tips_by_run.entry(trailers.run_id.clone()).or_insert(commit.id);
        if predicate(&trailers.run_id, &trailers.source) {
            let commits = list_run_commits(repo, &trailers.run_id, tip)?;
            return Ok(Some((trailers.run_id, commits)));
        }
    }
    Ok(None)
}

/// Returns the commits of `run` from its first one up to `tip`. A rebase may have put other people's between them.
fn list_run_commits(repo: &Repo, run: &str, tip: Oid) -> Result<Vec<CommitInfo>> {
    let mut commits = Vec::new();
    let mut next_id = Some(tip);
    let mut foreign_count = 0;
    while let Some(id) = next_id.filter(|_| foreign_count < MAX_FOREIGN_COMMITS) {
        let commit = repo.read_commit_info(id)?;
        next_id = commit.parent;
        match &commit.trailers {
            Some(trailers) if trailers.run_id == run => commits.push(commit),
            Some(_) => break,
            None => foreign_count += 1,
        }
    }
    commits.reverse();
    Ok(commits)
}

/// The commits of a run that has landed, oldest first; none if it changed nothing.
pub(crate) fn read_run_commits(repo: &Repo, run: &str) -> Result<Vec<RecordedCommit>> {
    let commits = find_run(repo, |id, _| id == run)?.map(|(_, commits)| commits).unwrap_or_default();
    commits.iter().map(|commit| RecordedCommit::read(repo, commit)).collect()
}

/// The lines that a commit removed from a file (`-`) and added to it (`+`).
pub(crate) fn compute_diff(repo: &Repo, file: &RecordedFile) -> Result<Vec<String>> {
    let read_bytes = |blob: Option<Oid>| blob.map_or(Ok(Vec::new()), |blob| repo.read_blob(blob));
    let before_bytes = read_bytes(file.before)?;
    let after_bytes = read_bytes(file.after)?;
    let before = decode(&before_bytes)?;
    let after = decode(&after_bytes)?;
    let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*before, &*after);
    let changed = diff.iter_all_changes().filter(|change| change.tag() != similar::ChangeTag::Equal);
    Ok(changed.map(|change| format!("{}{}", change.tag(), change.value().trim_end())).collect())
}
