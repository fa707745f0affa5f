//! Replaces working files without losing a concurrent edit.
//!
//! A new file is written to a slot beside the journal and then exchanged with the old one in a single rename.
//! Only afterwards is the old one examined, so there is no instant between check and replacement: if it is not
//! the expected blob, the two are exchanged again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::domain::format::paths;
use crate::storage::fs::{allow_missing, get_mode, read_if_regular, run_blocking_io};
use crate::storage::git::{FileStat, Hasher, Oid, Repo};
use crate::storage::store::Store;
use crate::util::fail_point;
use crate::util::time::Time;

/// Threads work on different directories of slots, since the kernel serialises writes to one directory.
pub(super) const SLOTS_PER_DIRECTORY: usize = 256;
/// Beyond this many files, syncing the whole file system is quicker.
const MAX_SINGLE_SYNCS: usize = 64;
const SYNC_ERROR: &str = "cannot sync the store to disk";

/// One working file going from `before` to `after`. `None` is no file.
pub(super) struct FileSwap {
    pub slot_index: usize,
    pub path: Arc<str>,
    pub before: Option<Oid>,
    pub after: Option<Oid>,
}

/// The outcome of a completed swap.
#[derive(Clone, Copy, Default)]
pub(super) struct SwapResult {
    /// The new file, as git's index should record it.
    pub stat: FileStat,
    /// The old file's size and time when it was examined.
    replaced_size_and_mtime: (u32, (i32, u32)),
}

pub(super) struct Worktree<'a> {
    store: &'a Store,
    hasher: Hasher,
    slots_directory: &'a Path,
}

impl<'a> Worktree<'a> {
    pub(super) fn new(store: &'a Store, repo: &Repo, slots_directory: &'a Path) -> Self {
        Self { store, hasher: repo.get_hasher(), slots_directory }
    }

    fn get_slot_path(&self, swap: &FileSwap) -> PathBuf {
        self.slots_directory.join(format!("{}/{}", swap.slot_index / SLOTS_PER_DIRECTORY, swap.slot_index))
    }

    fn get_target_path(&self, swap: &FileSwap) -> PathBuf {
        self.store.root().join(&*swap.path)
    }

    /// Returns the stat of `file` if its contents are `blob`, with or without git's CRLF conversion.
    fn stat_if_blob_matches(&self, file: &Path, blob: Option<Oid>) -> Result<Option<FileStat>> {
        let Some((bytes, metadata)) = read_working_file(file)? else { return Ok(None) };
        let is_match = Some(self.hasher.hash_blob(&bytes)) == blob
            || self.hasher.hash_blob_with_lf(&bytes).is_some_and(|id| Some(id) == blob);
        Ok(is_match.then(|| FileStat::from_metadata(&metadata)))
    }

    /// Whether the working file at `path` has CRLF line endings.
    pub(super) fn has_crlf(&self, path: &str) -> Result<bool> {
        let contents = read_working_file(&self.store.root().join(path))?;
        Ok(contents.is_some_and(|(bytes, _)| memchr::memmem::find(&bytes, b"\r\n").is_some()))
    }

    /// Writes `bytes` to the slot, with the permissions of the working file `template_path`, or those of a new file.
    pub(super) fn write_slot(&self, swap: &FileSwap, bytes: &[u8], template_path: Option<&str>) -> Result<FileStat> {
        let sharing = self.store.get_sharing();
        let write_file = || -> io::Result<FileStat> {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(self.get_slot_path(swap))?;
            file.write_all(bytes)?;
            let metadata = file.metadata()?;
            let original = template_path.map(|path| allow_missing(fs::symlink_metadata(self.store.root().join(path))));
            let mode = match original.transpose()?.flatten().filter(fs::Metadata::is_file) {
                Some(original) => sharing.compute_inherited_mode(&original),
                None => sharing.compute_mode(&metadata),
            };
            if mode != get_mode(&metadata) {
                file.set_permissions(fs::Permissions::from_mode(mode))?;
            }
            Ok(FileStat::from_metadata(&metadata))
        };
        write_file().with_context(|| format!("cannot write {}", swap.path))
    }

    pub(super) fn create_slot_directories(&self, swaps: &[FileSwap]) -> io::Result<()> {
        for group in swaps.chunk_by(|a, b| a.slot_index / SLOTS_PER_DIRECTORY == b.slot_index / SLOTS_PER_DIRECTORY) {
            let directory = self.get_slot_path(&group[0]).with_file_name("");
            self.store.get_sharing().create_directories(&directory)?;
        }
        Ok(())
    }

    pub(super) fn sync_slots(&self, swaps: &[FileSwap]) -> Result<()> {
        if swaps.len() > MAX_SINGLE_SYNCS {
            return rustix::fs::syncfs(File::open(self.slots_directory)?).context(SYNC_ERROR);
        }
        sync_files(swaps.iter().filter(|swap| swap.after.is_some()).map(|swap| self.get_slot_path(swap)).collect())
    }

    /// Syncs the directories of `swaps` one by one, never with `syncfs`: other processes can see the swapped files by
    /// now, so this must not wait for unrelated writes.
    pub(super) fn sync_directories(&self, swaps: &[FileSwap]) -> Result<()> {
        let directories: BTreeSet<&str> = swaps.iter().map(|swap| paths::get_directory(&swap.path)).collect();
        sync_files(
            directories
                .into_iter()
                .map(|directory| self.store.root().join(directory))
                .filter(|directory| directory.exists())
                .collect(),
        )
    }

    /// Makes `swap`, or returns `None` with nothing changed if another process changed the working file first.
    pub(super) fn apply_swap(&self, swap: &FileSwap, slot_stat: FileStat) -> Result<Option<SwapResult>> {
        let slot = self.get_slot_path(swap);
        let target = self.get_target_path(swap);
        let rename_result = match (swap.before, swap.after) {
            (None, _) => self.rename_no_replace(&slot, &target),
            (Some(_), Some(_)) => exchange_files(&slot, &target),
            (Some(_), None) => fs::rename(&target, &slot),
        };
        match rename_result.map_err(|error| (error.kind(), error)) {
            Ok(()) => fail_point::evaluate("landing-file-swapped"),
            Err((ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::NotADirectory, _)) => return Ok(None),
            Err((ErrorKind::InvalidInput | ErrorKind::CrossesDevices, error)) => {
                bail!(
                    "cannot swap {} atomically ({error}); keep the store and its .git on one local file system",
                    swap.path
                )
            }
            Err((_, error)) => return Err(error).with_context(|| format!("cannot write {}", swap.path)),
        }
        let replaced_stat = if swap.before.is_some() {
            self.stat_if_blob_matches(&slot, swap.before)?
        } else {
            Some(FileStat::default())
        };
        let Some(replaced_stat) = replaced_stat else {
            self.revert_swap(swap)?;
            return Ok(None);
        };
        // Only the ctime is taken after the rename, so an edit since then still shows as one to git.
        let ctime =
            fs::symlink_metadata(&target).map_or(slot_stat.ctime, |metadata| FileStat::from_metadata(&metadata).ctime);
        Ok(Some(SwapResult {
            stat: FileStat { ctime, ..slot_stat },
            replaced_size_and_mtime: (replaced_stat.size, replaced_stat.mtime),
        }))
    }

    /// Reverts `swap` according to what is on disk, so it is idempotent and safe at any point.
    pub(super) fn revert_swap(&self, swap: &FileSwap) -> Result<()> {
        let slot = self.get_slot_path(swap);
        let target = self.get_target_path(swap);
        let is_slot_filled = entry_exists(&slot)?;
        let has_new_contents = |file: &Path| self.stat_if_blob_matches(file, swap.after).map(|stat| stat.is_some());
        let restore_result = match (swap.before, swap.after) {
            (None, _) if !is_slot_filled && has_new_contents(&target)? => fs::rename(&target, &slot),
            (None, _) => return Ok(()),
            _ if !is_slot_filled || has_new_contents(&slot)? => return Ok(()),
            (_, Some(_)) if has_new_contents(&target)? => exchange_files(&slot, &target),
            // Another process edited or deleted the new version, and its change is kept.
            (_, Some(_)) => Err(ErrorKind::AlreadyExists.into()),
            (_, None) => self.rename_no_replace(&slot, &target),
        };
        match restore_result {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(error).with_context(|| format!("cannot put {} back", swap.path));
            }
            _ => self.remove_empty_directories(swap),
        }
        // The slot will be deleted, so contents that git does not have are moved out of it.
        if entry_exists(&slot)? && !has_new_contents(&slot)? && self.stat_if_blob_matches(&slot, swap.before)?.is_none()
        {
            self.rescue_slot(swap, &slot)?;
        }
        Ok(())
    }

    /// Moves `slot` to `<git dir>/dormouse/rescued`, and logs its new path.
    fn rescue_slot(&self, swap: &FileSwap, slot: &Path) -> Result<()> {
        let file_name = format!("{}-{}", Time::now().to_seconds(), swap.path.replace('/', "_"));
        let rescued_path = self.store.get_data_path("rescued").join(file_name);
        self.rename_no_replace(slot, &rescued_path)?;
        tracing::warn!(
            "{} was edited twice while it was being replaced; the other version is {}",
            swap.path,
            rescued_path.display()
        );
        Ok(())
    }

    /// Deletes the replaced file of a swap that has landed. If a program that had it open has written to it since,
    /// it is restored instead, as an uncommitted edit.
    pub(super) fn finish_swap(&self, swap: &FileSwap, result: &SwapResult) -> Result<()> {
        if swap.before.is_some()
            && let Some(metadata) = allow_missing(fs::symlink_metadata(self.get_slot_path(swap)))?
        {
            let stat = FileStat::from_metadata(&metadata);
            if (stat.size, stat.mtime) != result.replaced_size_and_mtime {
                return self.revert_swap(swap);
            }
            fs::remove_file(self.get_slot_path(swap))?;
        }
        if swap.after.is_none() {
            self.remove_empty_directories(swap);
        }
        Ok(())
    }

    /// Renames, creating directories as needed and never replacing a file.
    fn rename_no_replace(&self, source: &Path, target: &Path) -> io::Result<()> {
        let rename = || renameat_with(CWD, source, CWD, target, RenameFlags::NOREPLACE);
        match rename() {
            Err(rustix::io::Errno::NOENT) => {
                self.store.get_sharing().create_directories(&target.with_file_name(""))?;
                Ok(rename()?)
            }
            result => Ok(result?),
        }
    }

    fn remove_empty_directories(&self, swap: &FileSwap) {
        let mut directory = paths::get_directory(&swap.path);
        while !directory.is_empty() && fs::remove_dir(self.store.root().join(directory)).is_ok() {
            directory = paths::get_directory(directory);
        }
    }
}

/// Unlike [`Path::exists`], it does not follow a symbolic link.
fn entry_exists(path: &Path) -> io::Result<bool> {
    Ok(allow_missing(fs::symlink_metadata(path))?.is_some())
}

fn sync_files(files: Vec<PathBuf>) -> Result<()> {
    run_blocking_io(&files, |file| Ok(File::open(file)?.sync_all()?)).context(SYNC_ERROR)
}

/// `None` if `file` is not a regular file, or if somebody has made it unreadable, which is an edit like any other.
fn read_working_file(file: &Path) -> Result<Option<(Vec<u8>, fs::Metadata)>> {
    match read_if_regular(file, u64::MAX) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        result => result.with_context(|| format!("cannot read {}", file.display())),
    }
}

fn exchange_files(a: &Path, b: &Path) -> io::Result<()> {
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}
