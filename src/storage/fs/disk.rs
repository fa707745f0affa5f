//! Detects a full file system. libgit2 and SQLite report one without its errno, or under an unrelated message.

use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::storage::git;

/// What the smallest write needs for its objects, journal and write-ahead logs.
const MIN_FREE_BYTES: u64 = 512 << 10;
const MIN_FREE_INODES: u64 = 32;

#[derive(Debug, thiserror::Error)]
#[error("the disk that holds {} is full ({shortage}); free some space", path.display())]
pub(crate) struct DiskFullError {
    path: PathBuf,
    shortage: String,
}

impl DiskFullError {
    /// `Some` if the file system of `path` has no space for a write plus `extra_bytes`, as far as `statvfs` tells.
    pub(crate) fn detect(path: &Path, extra_bytes: u64) -> Option<Self> {
        let usage = path.ancestors().find_map(|ancestor| rustix::fs::statvfs(ancestor).ok())?;
        let free_bytes = usage.f_bavail.saturating_mul(usage.f_frsize);
        // A file system without a fixed limit reports a total of 0.
        let shortage = if usage.f_blocks > 0 && free_bytes < MIN_FREE_BYTES + extra_bytes {
            format!("{} KB free", free_bytes >> 10)
        } else if usage.f_files > 0 && usage.f_favail < MIN_FREE_INODES {
            format!("{} inodes free", usage.f_favail)
        } else {
            return None;
        };
        Some(Self { path: path.to_owned(), shortage })
    }

    /// Adds the cause to an `error` that a full disk can produce, if the file system of `path` is full.
    pub(crate) fn explain_error(error: anyhow::Error, path: &Path, extra_bytes: u64) -> anyhow::Error {
        if error.is::<Self>() || !error.chain().any(can_result_from_full_disk) {
            return error;
        }
        match Self::detect(path, extra_bytes) {
            Some(disk_full) => error.context(disk_full),
            None => error,
        }
    }
}

fn can_result_from_full_disk(cause: &(dyn std::error::Error + 'static)) -> bool {
    let sqlite_code = cause.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    git::is_library_error(cause)
        || matches!(sqlite_code, Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::CannotOpen))
}
