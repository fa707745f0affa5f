//! Checks that the file system lets Dormouse write to the store.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Access, AtFlags, CWD, RenameFlags, accessat, renameat_with};
use rustix::io::Errno;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::Finding;
use crate::domain::audit_log;
use crate::domain::format::paths;
use crate::storage::fs::{DiskFullError, allow_missing};
use crate::storage::store::Store;

/// The directories that a write or a cycle creates when it needs them.
pub(super) fn list_standard_directories() -> impl Iterator<Item = &'static str> {
    paths::TOP_LEVEL_DIRECTORIES.into_iter().chain([
        paths::INBOX,
        paths::ARCS,
        paths::PEOPLE,
        ".dormouse",
        audit_log::DIRECTORY,
    ])
}

pub(super) fn check_free_space(store: &Store) -> Result<Vec<Finding>> {
    let disk_full = DiskFullError::detect(store.root(), store.open_repo()?.get_index_size());
    let remedy = "writes and cycles can fail until then";
    Ok(disk_full.map(|disk_full| Finding::new(store.root(), disk_full.to_string(), remedy)).into_iter().collect())
}

pub(super) fn check_permissions(store: &Store) -> Result<Vec<Finding>> {
    let repo = store.open_repo()?;
    let common_directory = repo.get_common_directory();
    let mut paths: BTreeSet<PathBuf> = [store.root(), repo.git_dir()].map(Path::to_owned).into();
    // Files are replaced by renaming, which needs only their directories to be writable.
    let trees = paths::TOP_LEVEL_DIRECTORIES
        .into_iter()
        .chain([".dormouse", ".memhtml/state"])
        .map(|name| store.root().join(name));
    for tree in trees.chain(["objects", "refs/heads", "reftable"].map(|name| common_directory.join(name))) {
        paths.extend(list_paths(&tree, |entry| entry.file_type().is_dir()));
    }
    // These are written in place.
    paths.insert(repo.git_dir().join("logs/HEAD"));
    paths.extend(list_paths(&common_directory.join("logs/refs/heads"), |_| true));
    let is_database_or_lock = |entry: &walkdir::DirEntry| entry.depth() <= 1;
    paths.extend(list_paths(store.get_data_directory(), is_database_or_lock));
    let mut findings = Vec::new();
    for path in paths {
        let search_access = if path.is_dir() { Access::EXEC_OK } else { Access::empty() };
        match accessat(CWD, &path, Access::READ_OK | Access::WRITE_OK | search_access, AtFlags::EACCESS) {
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(Errno::ROFS) => {
                let remedy = "mount it read-write, or move the store";
                return Ok(vec![Finding::new(path, "it is on a read-only file system", remedy)]);
            }
            Err(error) => findings.push(Finding::new(
                path,
                format!("it is not readable and writable: {error}"),
                "correct its owner or mode with chown or chmod",
            )),
        }
    }
    Ok(findings)
}

/// The selected entries from `root` down. A path that cannot be listed is included, so that it gets checked.
pub(super) fn list_paths(root: &Path, is_selected: fn(&walkdir::DirEntry) -> bool) -> impl Iterator<Item = PathBuf> {
    WalkDir::new(root).follow_root_links(false).into_iter().filter_map(move |entry| match entry {
        Ok(entry) => is_selected(&entry).then(|| entry.into_path()),
        Err(error) => error.path().map(Path::to_owned),
    })
}

/// A landing exchanges files between the data directory and the working tree.
pub(super) fn check_atomic_exchange(store: &Store) -> Result<Vec<Finding>> {
    let directory = store.get_data_directory();
    let is_other_device = directory.metadata()?.dev() != store.root().metadata()?.dev();
    // If these cannot be created, `check_permissions` or `check_free_space` reports why.
    let is_unsupported = match (NamedTempFile::new_in(directory), NamedTempFile::new_in(directory)) {
        (Ok(first), Ok(second)) => {
            renameat_with(CWD, first.path(), CWD, second.path(), RenameFlags::EXCHANGE) == Err(Errno::INVAL)
        }
        _ => false,
    };
    let problem = "its files cannot be exchanged atomically with those in its git directory";
    let remedy = "keep the store and its .git on one local file system";
    Ok(if is_other_device || is_unsupported { vec![Finding::new(store.root(), problem, remedy)] } else { Vec::new() })
}

pub(super) fn check_directory_types(store: &Store) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for directory in list_standard_directories() {
        if allow_missing(store.root().join(directory).symlink_metadata())?.is_some_and(|metadata| !metadata.is_dir()) {
            let problem = "it is a file or a symbolic link, so nothing can be written below it";
            findings.push(Finding::new(directory, problem, "replace it with a real directory"));
        }
    }
    Ok(findings)
}
