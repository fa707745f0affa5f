//! Updates the index, reading only the files that changed.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use rayon::prelude::*;
use rusqlite::OptionalExtension;
use rustc_hash::FxHashSet;

use super::reading::{FileReadResult, read_for_indexing};
use super::{Index, scan};
use crate::domain::format::paths;
use crate::storage::fs::SymlinkChecker;
use crate::storage::git::Hasher;
use crate::storage::sqlite;

/// Bounds how long other writers wait for the database.
const FILES_PER_TRANSACTION: RangeInclusive<usize> = 20_000..=100_000;
/// Each transaction rewrites most pages of the database's indexes, so a large update uses larger ones, not more.
const TARGET_TRANSACTION_COUNT: usize = 6;
/// The page cache grows with an update, so as to hold those pages.
const FILES_PER_CACHED_KIB: usize = 4;
const BULK_CACHE_KIB: usize = 24_000;
const DEFAULT_CACHE_KIB: usize = 2000;
const FILES_IN_FLIGHT: usize = 64;

impl Index {
    /// Compares the whole tree with the index. Returns how many files were read or dropped.
    pub fn refresh(&self) -> Result<usize> {
        let known_hashes = self.query_column("SELECT stamp FROM files", [])?;
        self.update_files(self.find_stale_files(&paths::TOP_LEVEL_DIRECTORIES, known_hashes)?)
    }

    /// Compares only these files and directories, which need not exist any more.
    pub fn refresh_paths(&self, candidate_paths: &[&str]) -> Result<usize> {
        let mut stale_paths = Vec::new();
        for &path in candidate_paths {
            let known_hashes: FxHashSet<i64> = self.query_column(
                "SELECT stamp FROM files WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')",
                [path],
            )?;
            let compute_stat_hash = |metadata: &fs::Metadata| {
                scan::compute_stat_hash(paths::get_directory(path), paths::get_file_name(path), metadata)
            };
            match fs::symlink_metadata(self.root.join(path)) {
                Ok(metadata) if known_hashes.contains(&compute_stat_hash(&metadata)) => {}
                Ok(metadata) if known_hashes.is_empty() && !metadata.is_dir() => stale_paths.push(path.to_owned()),
                _ => stale_paths.extend(self.find_stale_files(&[path], known_hashes)?),
            }
        }
        self.update_files(stale_paths)
    }

    /// Returns the files below `directories` whose stat hashes are not in `known_hashes`, and the indexed files whose
    /// hashes in `known_hashes` match no file.
    fn find_stale_files(&self, directories: &[&str], mut known_hashes: FxHashSet<i64>) -> Result<Vec<String>> {
        let scan::ScanResult { unchanged_stat_hashes, mut changed_paths } =
            scan::scan_directories(&self.root, directories, &known_hashes);
        if unchanged_stat_hashes.len() < known_hashes.len() {
            for stat_hash in &unchanged_stat_hashes {
                known_hashes.remove(stat_hash);
            }
            let mut select_path = self.db.prepare_cached("SELECT path FROM files WHERE stamp = ?")?;
            for stat_hash in known_hashes {
                changed_paths.extend(select_path.query_row([stat_hash], |row| row.get(0)).optional()?);
            }
        }
        Ok(changed_paths)
    }

    /// Reads these files again, and drops those that are gone.
    pub fn update_files(&self, mut files: Vec<String>) -> Result<usize> {
        files.retain(|path| paths::is_memory(path));
        files.par_sort_unstable();
        files.dedup();
        if files.len() <= FILES_IN_FLIGHT {
            return self.store_files(&files);
        }
        let set_cache_size = |kib: usize| self.db.pragma_update(None, "cache_size", -(kib as i64));
        // A checkpoint syncs twice, so it waits until the log is 256 MB long.
        self.db.pragma_update(None, "wal_autocheckpoint", 64_000)?;
        set_cache_size(BULK_CACHE_KIB + files.len() / FILES_PER_CACHED_KIB)?;
        let result = self.store_files(&files);
        set_cache_size(DEFAULT_CACHE_KIB)?;
        result
    }

    fn store_files(&self, files: &[String]) -> Result<usize> {
        let root = self.root.as_path();
        let hasher = self.hasher;
        let batch_size = files
            .len()
            .div_ceil(TARGET_TRANSACTION_COUNT)
            .clamp(*FILES_PER_TRANSACTION.start(), *FILES_PER_TRANSACTION.end());
        for batch in files.chunks(batch_size) {
            // Reading inside the transaction stops a slower process from overwriting newer data.
            let transaction = sqlite::begin_write_transaction(&self.db)?;
            thread::scope(|scope| -> Result<()> {
                let (sender, receiver) = mpsc::sync_channel(4);
                scope.spawn(move || {
                    let mut symlink_checker = SymlinkChecker::new(root);
                    for chunk in batch.chunks(FILES_IN_FLIGHT) {
                        if sender.send(read_files(root, chunk, hasher, &mut symlink_checker)).is_err() {
                            break;
                        }
                    }
                });
                for (path, read_result) in batch.iter().zip(receiver.into_iter().flatten()) {
                    self.store_file(path, read_result)?;
                }
                Ok(())
            })?;
            transaction.commit()?;
        }
        Ok(files.len())
    }

    /// Overwrites what deleted rows left in the file, for `forget`.
    pub fn erase_deleted_data(&self) -> Result<()> {
        Ok(self.db.execute_batch(
            "INSERT INTO search (search) VALUES ('optimize'); VACUUM; PRAGMA wal_checkpoint(TRUNCATE);",
        )?)
    }
}

/// Reads `files` in parallel. The result is `None` for a file that is missing or below a symbolic link.
fn read_files(
    root: &Path,
    files: &[String],
    hasher: Hasher,
    symlink_checker: &mut SymlinkChecker<'_>,
) -> Vec<Option<FileReadResult>> {
    let mut readable_paths = Vec::with_capacity(files.len());
    for path in files {
        readable_paths.push(symlink_checker.has_real_parents(path).then_some(path));
    }
    readable_paths.into_par_iter().map(|path| read_for_indexing(root, path?, hasher)).collect()
}
