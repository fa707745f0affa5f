//! Erases from a store what the tombstones at HEAD cover, whether they are local or pulled.
//!
//! Every step is idempotent, and `state.db` records a step only once it is complete. A purge that was killed, and a
//! tombstone that a pull brought, are therefore handled by the next command in the same way as a new `forget`.

use std::fs;

use anyhow::{Context, Result};

use super::tree;
use crate::domain::decisions::{self, Decisions};
use crate::domain::format;
use crate::domain::tombstones::Tombstones;
use crate::inference::embedding::Embeddings;
use crate::storage::index::Index;
use crate::storage::memhtml_access;
use crate::storage::state::{Property, StateDb};
use crate::storage::store::{LockKind, Store};
use crate::storage::transaction::{self, Transaction};
use crate::util::fail_point;
use crate::util::time::Time;

/// Like [`purge_store`], but it costs two lookups while the decisions file is unchanged. A failure is logged.
pub(crate) fn purge_if_changed(store: &Store, now: Time) {
    if let Err(error) = try_purge_if_changed(store, now) {
        tracing::warn!("cannot finish erasing what was forgotten: {error:#}");
    }
}

fn try_purge_if_changed(store: &Store, now: Time) -> Result<()> {
    let repo = store.open_repo()?;
    let blob = repo
        .open_tree_reader(repo.get_head_commit()?)?
        .find_id(decisions::FILE_PATH)?
        .map(|blob| blob.to_string())
        .unwrap_or_default();
    let state = store.open_state_db()?;
    if state.get_property(Property::CheckedDecisions)? == blob && !is_repeat_due(store, &state)? {
        return Ok(());
    }
    let tree_result = purge_tree(store, &state, now);
    purge_databases(store, &state)?;
    // A tree that cannot be written now waits for the next cycle, and does not slow every command until then.
    state.set_property(Property::CheckedDecisions, &blob)?;
    tree_result
}

/// Runs the steps that are outstanding for the current tombstones. The caller must hold no lock of the store.
pub(crate) fn purge_store(store: &Store, now: Time) -> Result<()> {
    let state = store.open_state_db()?;
    let tree_result = purge_tree(store, &state, now);
    purge_databases(store, &state)?;
    tree_result
}

fn is_repeat_due(store: &Store, state: &StateDb) -> Result<bool> {
    Ok(!state.get_property(Property::PurgeOverlappedCycle)?.is_empty() && !store.is_locked(LockKind::Cycle))
}

fn purge_tree(store: &Store, state: &StateDb, now: Time) -> Result<()> {
    let tombstones = store.load_decisions()?.tombstones;
    let version = tombstones.get_version();
    if state.get_property(Property::PurgedTree)? == version && !is_repeat_due(store, state)? {
        return Ok(());
    }
    if !tombstones.is_empty() {
        state.set_property(Property::PurgedTree, "")?;
        let mut transaction = Transaction::for_user(store, now)?;
        transaction.load_all()?;
        tree::stage_removal(store, &mut transaction, None, &[], now)?;
        if transaction.land()?.require_complete()?.get_tip_commit().is_some() {
            // The databases may hold what this commit deleted.
            state.set_property(Property::PurgedDatabases, "")?;
        }
    }
    state.set_property(Property::PurgedTree, &version)
}

fn purge_databases(store: &Store, state: &StateDb) -> Result<()> {
    let tombstones = store.load_decisions()?.tombstones;
    let version = tombstones.get_version();
    if state.get_property(Property::PurgedDatabases)? == version && !is_repeat_due(store, state)? {
        return Ok(());
    }
    let overlaps_cycle = store.is_locked(LockKind::Cycle);
    state.set_property(Property::PurgedDatabases, "")?;
    let index = store.open_scanned_index()?;
    state.purge(&tombstones, &index)?;
    fail_point::evaluate("purge-state-done");
    if !tombstones.is_empty() {
        let mut vector_keys = Vec::new();
        for hash in tombstones.list_hashes() {
            if index.list_by_hash(hash)?.is_empty() {
                vector_keys.push(hash.get_prefix());
            }
        }
        vector_keys.sort_unstable();
        Embeddings::for_store(store).erase_vectors(|key| vector_keys.binary_search(&key).is_ok())?;
        purge_memhtml_access(store, &tombstones, &index)?;
        store.delete_damaged_state_copies()?;
        purge_rescued_files(store, &tombstones)?;
        delete_stale_review_branches(store, &tombstones)?;
        index.erase_deleted_data()?;
    }
    state.set_property(Property::PurgeOverlappedCycle, if overlaps_cycle { "yes" } else { "" })?;
    state.set_property(Property::PurgedDatabases, &version)
}

fn purge_memhtml_access(store: &Store, tombstones: &Tombstones, index: &Index) -> Result<()> {
    let paths = memhtml_access::read_access_rows(store.root(), None)?.into_keys();
    let forgotten_paths = paths.filter(|path| tombstones.has_file_name(path) && !index.is_known_path(path));
    memhtml_access::rekey_access_rows(store.root(), &forgotten_paths.map(|path| (path, None)).collect::<Vec<_>>())
}

/// Deletes the forgotten memories among the versions that a landing saved from being overwritten.
fn purge_rescued_files(store: &Store, tombstones: &Tombstones) -> Result<()> {
    let directory = store.get_data_path("rescued");
    if !directory.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(&directory).with_context(|| format!("cannot list {}", directory.display()))? {
        let file = entry?.path();
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let tombstone = match format::parse("areas/rescued.html", &bytes) {
            Ok(parsed) => tombstones.find_in_memory(&parsed.memory, &parsed.text),
            Err(_) => tombstones.find_in_text(&String::from_utf8_lossy(&bytes)),
        };
        if tombstone.is_some() {
            fs::remove_file(&file).with_context(|| format!("cannot delete {}", file.display()))?;
        }
    }
    Ok(())
}

/// Deletes the cycles that wait for review and were planned without these tombstones. The next cycle plans anew.
fn delete_stale_review_branches(store: &Store, tombstones: &Tombstones) -> Result<()> {
    let repo = store.open_repo()?;
    for (branch, tip) in repo.list_review_branches()? {
        let branch_tombstones =
            Decisions::parse(&repo.open_tree_reader(Some(tip))?.read(decisions::FILE_PATH)?.unwrap_or_default())?
                .tombstones;
        let is_stale = tombstones.list_hashes().any(|hash| !branch_tombstones.has_hash(hash));
        if is_stale && transaction::is_unmodified_run(&repo, tip)? && repo.delete_branch(&branch).is_ok() {
            tracing::warn!(
                "deleted {branch}, which may quote what was forgotten; the next cycle plans its changes again"
            );
        }
    }
    Ok(())
}
