//! Computes when the files of an external repository were written. The repository is only read.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Repo;
use crate::util::time::Time;

/// A file that is older than this many commits dates from the oldest of them.
const MAX_COMMITS: usize = 5000;

impl Repo {
    /// For each path, the author times of the first and the last commit that wrote it.
    pub fn compute_file_dates(&self) -> Result<FxHashMap<String, (Time, Time)>> {
        let mut dates = FxHashMap::default();
        for (commit_index, info) in self.walk_history(self.get_head_commit()?)?.take(MAX_COMMITS).enumerate() {
            let commit = self.inner.find_commit(info?.id)?;
            let parent = commit
                .parents()
                .next()
                .filter(|_| commit_index + 1 < MAX_COMMITS)
                .map(|parent| parent.tree())
                .transpose()?;
            let author_time = Time::from_seconds(commit.author().when().seconds());
            for delta in self.inner.diff_tree_to_tree(parent.as_ref(), Some(&commit.tree()?), None)?.deltas() {
                let path = String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default()).into_owned();
                let (first, last) = dates.entry(path).or_insert((author_time, author_time));
                *first = author_time.min(*first);
                *last = author_time.max(*last);
            }
        }
        Ok(dates)
    }
}
