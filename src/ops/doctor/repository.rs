//! Checks the git repository: its locks, index, objects and filters.

use std::collections::BTreeMap;

use anyhow::Result;

use super::file_system::list_standard_directories;
use super::{FIX_REMEDY, Finding};
use crate::domain::format::paths;
use crate::domain::{audit_log, decisions};
use crate::storage::fs::{SymlinkChecker, read_if_regular};
use crate::storage::git::{ATTRIBUTES_FILE, DamagedObject};
use crate::storage::store::Store;
use crate::util::time::Time;

/// A lost pack can hold a million objects.
const MAX_LISTED_OBJECTS: usize = 100;
const FETCH_REMEDY: &str = "delete a corrupt copy, and take the object from a clone: `git fetch --refetch CLONE`";

pub(super) fn check_locks(store: &Store) -> Result<Vec<Finding>> {
    let problem = "another program left this lock, and git cannot update what it guards";
    let locks = store.open_repo()?.find_stale_locks()?;
    Ok(locks.into_iter().map(|lock| Finding::new(lock, problem, "if no git command is running, remove it")).collect())
}

pub(super) fn check_index(store: &Store) -> Result<Vec<Finding>> {
    let repo = store.open_repo()?;
    let failure = repo.get_staged_blobs(std::iter::empty()).err();
    let remedy = "nothing can be committed until then";
    Ok(Vec::from_iter(failure.map(|error| Finding::new(repo.git_dir().join("index"), format!("{error:#}"), remedy))))
}

pub(super) fn check_objects(store: &Store) -> Result<Vec<Finding>> {
    let objects = store.open_repo()?.find_damaged_objects()?;
    let mut findings = Vec::new();
    for object in objects.iter().take(MAX_LISTED_OBJECTS) {
        let remedy = if read_working_copy(store, object)?.is_some() { FIX_REMEDY } else { FETCH_REMEDY };
        let problem = format!("the git object {} {}, so the store cannot be cloned", object.id, object.damage);
        findings.push(Finding::new(if object.name.is_empty() { "." } else { &object.name }, problem, remedy));
    }
    if objects.len() > MAX_LISTED_OBJECTS {
        let problem = format!("{} more git objects are missing or corrupt", objects.len() - MAX_LISTED_OBJECTS);
        findings.push(Finding::new(store.root(), problem, "`git fsck` lists them"));
    }
    Ok(findings)
}

/// Stores a damaged blob again from the working file that still has its contents.
pub(super) fn restore_blobs(store: &Store, _: Time) -> Result<usize> {
    let repo = store.open_repo()?;
    let mut repair_count = 0;
    for object in repo.find_damaged_objects()? {
        if let Some(bytes) = read_working_copy(store, &object)? {
            repo.rewrite_blob(&bytes, store.get_data_directory())?;
            repair_count += 1;
        }
    }
    Ok(repair_count)
}

fn read_working_copy(store: &Store, object: &DamagedObject) -> Result<Option<Vec<u8>>> {
    if !paths::is_contained(&object.name) || !SymlinkChecker::new(store.root()).has_real_parents(&object.name) {
        return Ok(None);
    }
    let contents = read_if_regular(&store.root().join(&object.name), u64::MAX)?;
    let hasher = store.open_repo()?.get_hasher();
    Ok(contents.map(|(bytes, _)| bytes).filter(|bytes| hasher.hash_blob(bytes) == object.id))
}

/// Reports the first filtered path of each directory: a committed memory, or a file that Dormouse would create.
pub(super) fn check_filters(store: &Store) -> Result<Vec<Finding>> {
    let repo = store.open_repo()?;
    let committed = repo.list_files(repo.get_head_commit()?)?;
    repo.load_committed_attributes(committed.iter().filter(|(path, _)| paths::get_file_name(path) == ATTRIBUTES_FILE))?;
    let new_memories = list_standard_directories().map(|directory| format!("{directory}/*.html"));
    let new_memories: Vec<String> = new_memories.collect();
    let memories = committed.iter().map(|(path, _)| path).chain(new_memories.iter().map(String::as_str));
    let audit_log_pattern = format!("{}/*/*.jsonl", audit_log::DIRECTORY);
    let mut filtered_paths = BTreeMap::new();
    for path in memories.filter(|path| paths::is_memory(path)).chain([decisions::FILE_PATH, &audit_log_pattern]) {
        if !filtered_paths.contains_key(paths::get_directory(path)) && repo.is_filtered(path)? {
            filtered_paths.insert(paths::get_directory(path), path);
        }
    }
    let problem = "a git filter applies to it, and Dormouse writes no filtered file";
    let remedy = "narrow the pattern in the attributes file, or add a line with -filter";
    Ok(filtered_paths.into_values().map(|path| Finding::new(path, problem, remedy)).collect())
}

/// Dormouse overwrites nobody's uncommitted work, so an edit here blocks every command that records a decision.
pub(super) fn check_decisions_committed(store: &Store) -> Result<Vec<Finding>> {
    let repo = store.open_repo()?;
    let committed = repo.open_tree_reader(repo.get_head_commit()?)?.find_id(decisions::FILE_PATH)?;
    let working = read_if_regular(&store.root().join(decisions::FILE_PATH), u64::MAX)?.map(|(bytes, _)| bytes);
    let is_committed = match &working {
        None => committed.is_none(),
        Some(bytes) => [Some(repo.get_hasher().hash_blob(bytes)), repo.get_hasher().hash_blob_with_lf(bytes)]
            .into_iter()
            .flatten()
            .any(|blob| Some(blob) == committed),
    };
    let problem = "it has uncommitted changes, so no answer, undo or forget can be recorded";
    let remedy = "commit it, or discard the changes with `git restore`";
    Ok(if is_committed { Vec::new() } else { vec![Finding::new(decisions::FILE_PATH, problem, remedy)] })
}
