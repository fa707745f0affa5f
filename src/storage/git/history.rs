//! Walking history, and the branches that wait for review.

use anyhow::Result;

use super::{Oid, Repo};
use crate::domain::commit_source::CommitSource;

const REVIEW_BRANCH_PREFIX: &str = "refs/heads/dormouse/";

pub struct CommitInfo {
    pub id: Oid,
    pub parent: Option<Oid>,
    /// Whether its committer is not its author, as after `git commit --amend` or a rebase of one of Dormouse's.
    pub is_rewritten: bool,
    /// Present on Dormouse's own commits.
    pub trailers: Option<Trailers>,
}

#[derive(Clone, Debug)]
pub struct Trailers {
    pub run_id: String,
    pub source: CommitSource,
}

impl Repo {
    /// `tip` and its ancestors, newest first. It is lazy, so finding a recent commit is cheap in a long history.
    pub fn walk_history(&self, tip: Option<Oid>) -> Result<impl Iterator<Item = Result<CommitInfo>>> {
        let mut walk = self.inner.revwalk()?;
        if let Some(tip) = tip {
            walk.push(tip)?;
        }
        Ok(walk.map(|id| self.read_commit_info(id?)))
    }

    pub fn read_commit_info(&self, id: Oid) -> Result<CommitInfo> {
        let commit = self.inner.find_commit(id)?;
        let trailers = git2::message_trailers_bytes(commit.message_bytes())?;
        let find_trailer = |key: &str| {
            trailers
                .iter()
                .find(|(name, _)| *name == key.as_bytes())
                .map(|(_, value)| String::from_utf8_lossy(value).into_owned())
        };
        let trailers = find_trailer("Dormouse-Run")
            .zip(find_trailer("Dormouse-Phase"))
            .map(|(run_id, source)| Trailers { run_id, source: source.as_str().into() });
        let is_rewritten = commit.author() != commit.committer();
        Ok(CommitInfo { id, parent: commit.parent_ids().next(), is_rewritten, trailers })
    }

    /// Whether the history is cut off, as after `git clone --depth`.
    pub fn is_shallow(&self) -> bool {
        self.inner.is_shallow()
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn is_ancestor_or_tip(&self, tip: Option<Oid>, commit: Oid) -> bool {
        tip.is_some_and(|tip| tip == commit || self.inner.graph_descendant_of(tip, commit).unwrap_or(false))
    }

    /// Short names (`dormouse/<date>`) with their tips, oldest first.
    pub fn list_review_branches(&self) -> Result<Vec<(String, Oid)>> {
        let mut branches = Vec::new();
        for reference in self.inner.references_glob(&format!("{REVIEW_BRANCH_PREFIX}*"))? {
            let reference = reference?;
            if let Some(tip) = reference.target() {
                branches.push((String::from_utf8_lossy(reference.shorthand_bytes()).into_owned(), tip));
            }
        }
        branches.sort();
        Ok(branches)
    }

    pub fn create_branch(&self, name: &str, tip: Oid) -> Result<()> {
        self.open_isolated()?.reference(&format!("refs/heads/{name}"), tip, false, "dormouse: waiting for review")?;
        self.apply_sharing_to_ref(&format!("refs/heads/{name}"))
    }

    /// Fails if the branch is checked out.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        Ok(self.inner.find_branch(name, git2::BranchType::Local)?.delete()?)
    }
}
