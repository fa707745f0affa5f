//! Collects new objects outside the repository, and then stores them in it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use anyhow::{Context, Result};
use git2::ObjectType;

use super::loose::{get_loose_path, write_loose_object};
use super::pack::{DeflatedObject, PackWriter};
use super::pruning::{KeepFile, remove_stale_keep_files};
use super::{Hasher, Oid, Repo};
use crate::storage::fs::{allow_missing, run_blocking_io};

/// Each loose object costs two syncs, so more than a handful go into a pack.
const MAX_LOOSE_OBJECTS: usize = 12;
/// Loose objects are compressed twice, so a blob larger than this also goes into a pack.
const MAX_LOOSE_BYTES: usize = 256 << 10;
/// A repack is due beyond any of these three.
const REPACK_PACK_FILE_COUNT: usize = 90;
const REPACK_LOOSE_COUNT: usize = 1000;
const REPACK_LOOSE_BYTES: u64 = 4 << 20;
const PACK_WRITE_ERROR: &str = "cannot write a git pack";

/// Objects that the repository does not have yet. Threads share it, and it keeps only their ids in memory.
///
/// Keep it until a ref reaches the objects: dropping it exposes them to `git repack -ad`.
pub(crate) struct PendingObjects {
    hasher: Hasher,
    staging_directory: PathBuf,
    pack: RwLock<PackWriter>,
    has_large_blob: AtomicBool,
    is_stored: AtomicBool,
    is_loose: AtomicBool,
    keep_files: Mutex<Vec<KeepFile>>,
}

impl PendingObjects {
    /// `staging_directory` must be on the repository's file system.
    pub(crate) fn new(hasher: Hasher, staging_directory: PathBuf) -> Self {
        Self {
            hasher,
            staging_directory,
            pack: RwLock::default(),
            has_large_blob: AtomicBool::new(false),
            is_stored: AtomicBool::new(false),
            is_loose: AtomicBool::new(false),
            keep_files: Mutex::default(),
        }
    }

    fn lock_pack_for_reading(&self) -> RwLockReadGuard<'_, PackWriter> {
        self.pack.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_pack_for_writing(&self) -> RwLockWriteGuard<'_, PackWriter> {
        self.pack.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_keep_files(&self) -> MutexGuard<'_, Vec<KeepFile>> {
        self.keep_files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add_blob(&self, bytes: &[u8]) -> Result<Oid> {
        self.has_large_blob.fetch_or(bytes.len() > MAX_LOOSE_BYTES, Ordering::Relaxed);
        self.add(ObjectType::Blob, bytes)
    }

    pub(super) fn add(&self, kind: ObjectType, bytes: &[u8]) -> Result<Oid> {
        assert!(!self.is_stored(), "stored objects take no more");
        let id = self.hasher.hash_object(kind, bytes);
        let deflated = DeflatedObject::new(kind, bytes)?;
        self.lock_pack_for_writing().add(id, deflated, &self.staging_directory).context(PACK_WRITE_ERROR)?;
        Ok(id)
    }

    pub(crate) fn read(&self, id: Oid) -> Result<Option<Vec<u8>>> {
        let deflated = self.lock_pack_for_reading().get(id)?;
        deflated.map(|deflated| Ok(deflated.inflate()?.1)).transpose()
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.is_stored.load(Ordering::Relaxed)
    }

    /// Adds the objects to the repository, synced to disk. A second call does nothing.
    ///
    /// A few are stored loose, and then need [`Self::restore_pruned`] around the ref update.
    pub(crate) fn store(&self, repo: &Repo) -> Result<()> {
        let ids: Vec<Oid> = self.lock_pack_for_reading().list_ids().take(MAX_LOOSE_OBJECTS + 1).collect();
        let was_stored = self.is_stored.swap(true, Ordering::Relaxed);
        if was_stored || ids.is_empty() {
            return Ok(());
        }
        if ids.len() > MAX_LOOSE_OBJECTS || self.has_large_blob.load(Ordering::Relaxed) {
            return self.install_pack(repo);
        }
        let destination = repo.get_destination(&self.staging_directory)?;
        self.is_loose.store(true, Ordering::Relaxed);
        let write_object = |id: &Oid| {
            let deflated = self.lock_pack_for_reading().get(*id)?.expect("the pack listed this id");
            let (kind, bytes) = deflated.inflate()?;
            write_loose_object(&destination, *id, kind, &bytes)
        };
        run_blocking_io(&ids, write_object).context("cannot write a git object")
    }

    fn install_pack(&self, repo: &Repo) -> Result<()> {
        let destination = repo.get_destination(&self.staging_directory)?;
        self.lock_pack_for_writing().flush(&self.staging_directory).context(PACK_WRITE_ERROR)?;
        let keep_file = self.lock_pack_for_reading().install(self.hasher, &destination).context(PACK_WRITE_ERROR)?;
        self.lock_keep_files().extend(keep_file);
        self.is_loose.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Copies objects that were stored loose into a pack, which no prune deletes.
    pub(crate) fn protect_from_pruning(&self, repo: &Repo) -> Result<()> {
        if self.is_loose.load(Ordering::Relaxed) { self.install_pack(repo) } else { Ok(()) }
    }

    /// Stores the objects again, in a pack, if one of them was stored loose and has been deleted since.
    pub(crate) fn restore_pruned(&self, repo: &Repo) -> Result<()> {
        let objects_directory = repo.get_objects_directory();
        let is_pruned = self.is_loose.load(Ordering::Relaxed)
            && self.lock_pack_for_reading().list_ids().any(|id| !get_loose_path(&objects_directory, id).exists());
        if is_pruned { self.install_pack(repo) } else { Ok(()) }
    }

    /// Extends the protection of `other`'s pack to the lifetime of `self`.
    pub(crate) fn take_keep_files(&self, other: &Self) {
        let keep_files = std::mem::take(&mut *other.lock_keep_files());
        self.lock_keep_files().extend(keep_files);
    }
}

impl Repo {
    /// Removes what a killed process left among the objects: `.keep` files, and libgit2's temporary files.
    pub fn remove_partial_objects(&self) -> Result<()> {
        for entry in fs::read_dir(self.get_objects_directory())? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with("tmp_object_git2_") {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(remove_stale_keep_files(&self.get_objects_directory().join("pack"))?)
    }

    /// Whether packs or loose objects exceed the repack limits, in number or in bytes. Each write leaves a loose copy
    /// of its directory's tree, so a few hundred objects can take many megabytes.
    pub fn needs_repack(&self) -> bool {
        exceeds_repack_limits(&self.get_objects_directory()).unwrap_or_else(|error| {
            tracing::warn!("cannot measure {}: {error}", self.get_objects_directory().display());
            true
        })
    }
}

fn exceeds_repack_limits(objects_directory: &Path) -> io::Result<bool> {
    let list_entries = |name: &str| -> io::Result<_> {
        Ok(allow_missing(fs::read_dir(objects_directory.join(name)))?.into_iter().flatten())
    };
    let mut loose_count = 0;
    let mut loose_bytes = 0;
    for prefix in 0..=u8::MAX {
        for entry in list_entries(&format!("{prefix:02x}"))? {
            loose_count += 1;
            loose_bytes += allow_missing(entry?.metadata())?.map_or(0, |metadata| metadata.size());
            if loose_count > REPACK_LOOSE_COUNT || loose_bytes > REPACK_LOOSE_BYTES {
                return Ok(true);
            }
        }
    }
    Ok(list_entries("pack")?.count() > REPACK_PACK_FILE_COUNT)
}
