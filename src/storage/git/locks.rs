//! Finds lock files that block commits and that no running git command is about to release.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{FileStat, Repo};
use crate::storage::fs::allow_missing;

/// Git holds a lock for milliseconds, unless it waits for an editor.
const STALE_AGE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Repo {
    /// The locks on the index and on refs that have been unchanged for `STALE_AGE`. It waits for younger ones.
    pub fn find_stale_locks(&self) -> Result<Vec<PathBuf>> {
        let common_directory = self.inner.commondir();
        let mut candidates = vec![
            self.git_dir().join("index.lock"),
            self.git_dir().join("HEAD.lock"),
            common_directory.join("packed-refs.lock"),
            common_directory.join("reftable/tables.list.lock"),
        ];
        for entry in walkdir::WalkDir::new(common_directory.join("refs")).sort_by_file_name() {
            let entry = allow_missing(entry.map_err(std::io::Error::from))?;
            if let Some(entry) = entry
                && entry.path().extension().is_some_and(|extension| extension == "lock")
            {
                candidates.push(entry.into_path());
            }
        }
        let mut stale_locks = Vec::new();
        for lock in candidates {
            if is_stale(&lock)? {
                stale_locks.push(lock);
            }
        }
        Ok(stale_locks)
    }
}

fn is_stale(lock: &Path) -> Result<bool> {
    let Some(initial_metadata) = allow_missing(fs::symlink_metadata(lock))? else { return Ok(false) };
    // A modification time in the future counts as now.
    let timeout = STALE_AGE.saturating_sub(initial_metadata.modified()?.elapsed().unwrap_or_default());
    let started = Instant::now();
    while started.elapsed() < timeout {
        std::thread::sleep(POLL_INTERVAL);
        if allow_missing(fs::symlink_metadata(lock))?.as_ref().map(FileStat::from_metadata)
            != Some(FileStat::from_metadata(&initial_metadata))
        {
            return Ok(false);
        }
    }
    Ok(true)
}
