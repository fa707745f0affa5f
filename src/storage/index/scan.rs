//! Finds the working files that have changed. Symbolic links are never followed.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::domain::format::paths;

/// Changes whenever the file does. The lowest bit is kept for [`invalidate_if_racy`].
pub(super) fn compute_stat_hash(directory: &str, name: &str, metadata: &Metadata) -> i64 {
    let mut hasher = DefaultHasher::new();
    let timestamps = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    (directory, name, timestamps, metadata.size(), metadata.ino()).hash(&mut hasher);
    hasher.finish() as i64 & !1
}

/// A second write within one tick of the file system's clock would leave `stat_hash` unchanged, so a file changed
/// that recently gets a hash that cannot match, and is read again.
pub(super) fn invalidate_if_racy(stat_hash: i64, metadata: &Metadata) -> i64 {
    let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 12 });
    let change_time =
        SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    stat_hash | i64::from(change_time + tick > SystemTime::now())
}

#[derive(Default)]
pub(super) struct ScanResult {
    /// The known stat hashes that still match a file.
    pub unchanged_stat_hashes: Vec<i64>,
    pub changed_paths: Vec<String>,
}

impl ScanResult {
    fn merge(mut self, mut other: Self) -> Self {
        self.unchanged_stat_hashes.append(&mut other.unchanged_stat_hashes);
        self.changed_paths.append(&mut other.changed_paths);
        self
    }
}

pub(super) fn scan_directories(root: &Path, directories: &[&str], known_hashes: &FxHashSet<i64>) -> ScanResult {
    let is_canonical = |directory: &&&str| {
        root.join(directory).canonicalize().is_ok_and(|canonical_path| canonical_path == root.join(directory))
    };
    directories
        .par_iter()
        .filter(is_canonical)
        .map(|directory| scan_directory(root, directory, known_hashes))
        .reduce(ScanResult::default, ScanResult::merge)
}

fn scan_directory(root: &Path, directory: &str, known_hashes: &FxHashSet<i64>) -> ScanResult {
    let entries: Vec<fs::DirEntry> = match fs::read_dir(root.join(directory)) {
        Ok(entries) => entries.flatten().collect(),
        Err(error) => {
            if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
                tracing::warn!("cannot list {directory:?}: {error}");
            }
            return ScanResult::default();
        }
    };
    let scan_entry = |mut scan: ScanResult, entry: &fs::DirEntry| {
        let name = entry.file_name();
        let Some(name) = name.to_str() else {
            tracing::warn!("skipping {:?}: its name is not UTF-8; rename it", entry.path());
            return scan;
        };
        if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
            return if paths::is_contained(name) {
                scan.merge(scan_directory(root, &format!("{directory}/{name}"), known_hashes))
            } else {
                scan
            };
        }
        if name.ends_with(".html")
            && name != paths::LISTING_FILE_NAME
            && let Ok(metadata) = entry.metadata()
        {
            match compute_stat_hash(directory, name, &metadata) {
                stat_hash if known_hashes.contains(&stat_hash) => scan.unchanged_stat_hashes.push(stat_hash),
                _ => scan.changed_paths.push(format!("{directory}/{name}")),
            }
        }
        scan
    };
    entries.par_iter().fold(ScanResult::default, scan_entry).reduce(ScanResult::default, ScanResult::merge)
}
