//! Edits a copy of git's index, and installs it under `index.lock`, for which other processes compete.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use git2::{Index, IndexEntry, IndexTime, Repository};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{FILE_MODE, Oid, Repo};
use crate::storage::fs::{DiskFullError, allow_missing};
use crate::util::time::Time;

/// The contents of Dormouse's `index.lock`. Git's own starts with `DIRC` or is empty.
const LOCK_MARKER: &str = "dormouse is landing a commit\n";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// libgit2 shifts the rest of the index for each entry added or removed. Beyond this many, refilling is faster.
const MAX_ENTRY_SHIFTS: usize = 4000;
const UNSUPPORTED_INDEX_ERROR: &str = "cannot read git's index; if it is split or sparse, run `git update-index --no-split-index` or `git sparse-checkout disable`";
const DAMAGED_INDEX_ERROR: &str =
    "git's index is damaged; delete the file `index` in the git directory and run `git reset`";

/// The metadata that git's index caches to detect that a file has not changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileStat {
    pub ctime: (i32, u32),
    pub mtime: (i32, u32),
    pub inode: u32,
    pub owner: (u32, u32),
    pub size: u32,
}

impl FileStat {
    /// Git keeps the low 32 bits of each field.
    pub fn from_metadata(metadata: &fs::Metadata) -> Self {
        Self {
            ctime: (metadata.ctime() as i32, metadata.ctime_nsec() as u32),
            mtime: (metadata.mtime() as i32, metadata.mtime_nsec() as u32),
            inode: metadata.ino() as u32,
            owner: (metadata.uid(), metadata.gid()),
            size: metadata.size() as u32,
        }
    }
}

pub struct IndexEdit<'a> {
    pub path: &'a str,
    /// The entry's expected blob, if no other process has staged this path.
    pub before: Option<Oid>,
    pub after: Option<Oid>,
    pub stat: FileStat,
}

/// An edited copy of git's index, ready to replace it.
#[must_use]
pub struct PreparedIndex {
    pub(super) file: PathBuf,
    source_stat: Option<FileStat>,
    entry_count: usize,
    /// Paths where somebody has staged something else. These entries were left alone.
    pub conflicting_paths: Vec<String>,
}

/// Dormouse's `index.lock`. Dropping it lets git run again.
pub struct IndexLock(PathBuf);

impl Drop for IndexLock {
    fn drop(&mut self) {
        // If this fails, the marker lets the next start remove it.
        let _ = fs::remove_file(&self.0);
    }
}

impl Repo {
    pub(super) fn get_index_path(&self) -> PathBuf {
        self.git_dir().join("index")
    }

    fn stat_index(&self) -> Option<FileStat> {
        // Linking the file changes its ctime, so that field is ignored.
        fs::metadata(self.get_index_path())
            .ok()
            .map(|metadata| FileStat { ctime: (0, 0), ..FileStat::from_metadata(&metadata) })
    }

    /// The space that a write needs for its copy of git's index.
    pub fn get_index_size(&self) -> u64 {
        self.stat_index().map_or(0, |stat| stat.size.into())
    }

    fn open_index(&self, file: &Path) -> Result<Index> {
        Index::open_ext(file, self.inner.object_format()).map_err(|error| {
            let cause = match error.class() {
                git2::ErrorClass::Os => "cannot read git's index",
                _ if error.message().contains("extension") => UNSUPPORTED_INDEX_ERROR,
                _ => DAMAGED_INDEX_ERROR,
            };
            anyhow::Error::from(error).context(cause)
        })
    }

    /// Returns the staged blob of each of `paths` that has an entry.
    pub fn get_staged_blobs<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<FxHashMap<&'a str, Oid>> {
        let index = self.open_index(&self.get_index_path())?;
        Ok(paths.filter_map(|path| Some((path, index.get_path(Path::new(path), 0)?.id))).collect())
    }

    /// Returns those of `paths` that a sparse checkout leaves out of the working tree.
    pub fn select_sparse_paths<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<FxHashSet<&'a str>> {
        let index = self.open_index(&self.get_index_path())?;
        let is_skipped =
            |entry: git2::IndexEntry| entry.flags_extended & git2::IndexEntryExtendedFlag::SKIP_WORKTREE.bits() != 0;
        Ok(paths.filter(|path| index.get_path(Path::new(path), 0).is_some_and(is_skipped)).collect())
    }

    /// Edits a private link to the index, because libgit2 would erase what others stage meanwhile.
    /// `edits` are sorted by path.
    pub fn prepare_index(&self, edits: &[IndexEdit<'_>], staging_directory: &Path) -> Result<PreparedIndex> {
        let file = staging_directory.join("index");
        for stale in [&file, &file.with_extension("lock")] {
            allow_missing(fs::remove_file(stale))?;
        }
        let source_stat = self.stat_index();
        allow_missing(link_or_copy(&self.get_index_path(), &file))?;
        let mut index = self.open_index(&file)?;
        let conflicting_paths = apply_index_edits(&mut index, edits, source_stat.unwrap_or_default().mtime.0)?;
        // With an owner, libgit2 marks entries that were edited in the instant when they were staged.
        let owner = Repository::open(&self.root)?;
        owner.set_index(&mut index)?;
        // When a write fails, libgit2 reports whichever error it met last, and removes the partial file.
        index
            .write()
            .map_err(|error| match DiskFullError::detect(self.root(), self.get_index_size()) {
                Some(disk_full) => anyhow::Error::from(disk_full),
                None => error.into(),
            })
            .context("cannot write git's index")?;
        self.read_sharing()?.apply_to_path(&file)?;
        File::open(&file)?.sync_all()?;
        Ok(PreparedIndex { file, source_stat, entry_count: index.len(), conflicting_paths })
    }

    pub fn is_index_current(&self, prepared: &PreparedIndex) -> bool {
        prepared.source_stat == self.stat_index()
    }

    /// Returns once nobody holds `index.lock`.
    pub fn wait_for_index_unlock(&self) -> Result<()> {
        self.retry_while_locked(|lock| Ok((!lock.exists()).then_some(())))
    }

    pub fn lock_index(&self, staging_directory: &Path) -> Result<IndexLock> {
        // Renaming a finished file into place means that the lock never exists without its marker.
        let marker = staging_directory.join("lock");
        fs::write(&marker, LOCK_MARKER)?;
        self.read_sharing()?.apply_to_path(&marker)?;
        File::open(&marker)?.sync_all()?;
        self.retry_while_locked(|lock| match renameat_with(CWD, &marker, CWD, lock, RenameFlags::NOREPLACE) {
            Ok(()) => Ok(Some(IndexLock(lock.to_owned()))),
            Err(rustix::io::Errno::EXIST) => Ok(None),
            Err(error) => Err(error).context("cannot create index.lock"),
        })
    }

    fn retry_while_locked<T>(&self, mut attempt: impl FnMut(&Path) -> Result<Option<T>>) -> Result<T> {
        let lock = self.git_dir().join("index.lock");
        let started = Instant::now();
        let mut has_warned = false;
        loop {
            if let Some(value) = attempt(&lock)? {
                return Ok(value);
            }
            if started.elapsed() > LOCK_TIMEOUT {
                bail!(
                    "another program has held {} for {LOCK_TIMEOUT:?}; if no git command is running, remove that file",
                    lock.display()
                );
            }
            if !has_warned && started.elapsed() > Duration::from_secs(1) {
                tracing::warn!("waiting for another program to release {}", lock.display());
                has_warned = true;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    /// Removes the locks of a killed landing. The caller holds the store's write lock, so no landing is live.
    pub fn remove_own_locks(&self) -> Result<()> {
        let lock = self.git_dir().join("index.lock");
        if !fs::metadata(&lock).is_ok_and(|metadata| metadata.len() == LOCK_MARKER.len() as u64)
            || fs::read(&lock)? != LOCK_MARKER.as_bytes()
        {
            return Ok(());
        }
        // A landing locks the ref only while it holds `index.lock`. Git holds a ref lock only briefly,
        // so one that stays unchanged belongs to the killed landing.
        if let Ok(head) = self.get_writable_head() {
            let common_directory = self.inner.commondir();
            for ref_lock in [
                common_directory.join(format!("{}.lock", head.branch)),
                common_directory.join("reftable/tables.list.lock"),
            ] {
                let read_stat = || fs::metadata(&ref_lock).ok().map(|metadata| FileStat::from_metadata(&metadata));
                if let Some(first_stat) = read_stat() {
                    std::thread::sleep(Duration::from_millis(500));
                    if read_stat() == Some(first_stat) {
                        fs::remove_file(&ref_lock)?;
                    }
                }
            }
        }
        Ok(fs::remove_file(lock)?)
    }

    pub fn install_index(&self, _lock: &IndexLock, prepared: &PreparedIndex) -> Result<()> {
        Ok(fs::rename(&prepared.file, self.get_index_path())?)
    }
}

impl PreparedIndex {
    /// `git commit` reads the index a moment before it locks it, and would write that stale copy back over this one.
    /// If somebody has just used the index, this is how long to keep the lock so that such a commit fails instead.
    pub fn get_grace_period(&self) -> Duration {
        let is_recently_used =
            self.source_stat.is_some_and(|stat| Time::now().to_seconds() - i64::from(stat.mtime.0) <= 1);
        if is_recently_used { Duration::from_micros(20_000 + 3 * self.entry_count as u64) } else { Duration::ZERO }
    }
}

/// Applies `edits`, which are sorted by path. Returns the paths that it skipped because another blob is staged there.
fn apply_index_edits(index: &mut Index, edits: &[IndexEdit<'_>], written_at_second: i32) -> Result<Vec<String>> {
    let shift_count = edits.iter().filter(|edit| edit.before.is_some() != edit.after.is_some()).count();
    let mut drained_entries =
        if shift_count > MAX_ENTRY_SHIFTS { drain_entries(index, written_at_second)? } else { Vec::new() };
    let mut conflicting_paths = Vec::new();
    for edit in edits {
        while let Some(entry) = drained_entries.pop_if(|entry| entry.path.as_slice() <= edit.path.as_bytes()) {
            index.add(&entry)?;
        }
        let path = Path::new(edit.path);
        let existing = index.get_path(path, 0);
        let staged_blob = existing.as_ref().map(|entry| entry.id);
        if staged_blob != edit.before && staged_blob != edit.after {
            conflicting_paths.push(edit.path.to_owned());
        } else if let Some(blob) = edit.after {
            let mode = existing.map_or(FILE_MODE, |entry| entry.mode);
            index.add(&build_index_entry(edit.path, edit.stat, blob, mode))?;
        } else if staged_blob.is_some() {
            index.remove(path, 0)?;
        }
    }
    for entry in drained_entries.into_iter().rev() {
        index.add(&entry)?;
    }
    Ok(conflicting_paths)
}

/// Clears `index` and its caches, and returns its entries in reverse order.
fn drain_entries(index: &mut Index, written_at_second: i32) -> Result<Vec<IndexEntry>> {
    let mut entries: Vec<IndexEntry> = index.iter().collect();
    entries.reverse();
    index.clear()?;
    // libgit2 trusts a re-added entry. A size of 0 makes git reread a file that may have changed as it was staged.
    for entry in &mut entries {
        if entry.mtime.seconds() >= written_at_second {
            entry.file_size = 0;
        }
    }
    Ok(entries)
}

pub(super) fn build_index_entry(path: &str, stat: FileStat, id: Oid, mode: u32) -> IndexEntry {
    let FileStat { ctime, mtime, inode, owner, size } = stat;
    IndexEntry {
        ctime: IndexTime::new(ctime.0, ctime.1),
        mtime: IndexTime::new(mtime.0, mtime.1),
        dev: 0,
        ino: inode,
        mode,
        uid: owner.0,
        gid: owner.1,
        file_size: size,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.into(),
    }
}

/// Linux refuses a hard link to another user's file unless it is writable. The copy keeps the modification time,
/// by which git tells entries that were edited in the instant when they were staged.
pub(super) fn link_or_copy(source: &Path, target: &Path) -> std::io::Result<()> {
    match fs::hard_link(source, target) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let modified = fs::metadata(source)?.modified()?;
            fs::copy(source, target)?;
            File::open(target)?.set_modified(modified)
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refilling_the_index_keeps_concurrently_staged_entries() {
        let directory = tempfile::tempdir().unwrap();
        let repo = Repo::init(directory.path()).unwrap();
        let [foreign_blob, new_blob] = [b"theirs" as &[u8], b"ours"].map(|bytes| repo.get_hasher().hash_blob(bytes));
        let mut index = Index::open_ext(&repo.get_index_path(), repo.inner.object_format()).unwrap();
        let build_stat = |second| FileStat { mtime: (second, 0), size: 6, ..FileStat::default() };
        let intent_to_add = git2::IndexEntryExtendedFlag::INTENT_TO_ADD.bits();
        for existing in [
            build_index_entry("a/gone", build_stat(1), foreign_blob, FILE_MODE),
            IndexEntry { flags: 2 << 12, ..build_index_entry("m/conflicted", build_stat(1), foreign_blob, FILE_MODE) },
            IndexEntry {
                flags_extended: intent_to_add,
                ..build_index_entry("m/intended", build_stat(1), foreign_blob, FILE_MODE)
            },
            build_index_entry("m/racy", build_stat(i32::MAX), foreign_blob, FILE_MODE),
            build_index_entry("m/taken", build_stat(1), foreign_blob, FILE_MODE),
            build_index_entry("z/tool", build_stat(1), foreign_blob, 0o100_755),
        ] {
            index.add(&existing).unwrap();
        }
        index.write().unwrap();
        let new_paths: Vec<String> = (0..=MAX_ENTRY_SHIFTS).map(|number| format!("b/{number:05}")).collect();
        let build_addition = |path| IndexEdit { path, before: None, after: Some(new_blob), stat: build_stat(2) };
        let removal = IndexEdit { before: Some(foreign_blob), after: None, ..build_addition("a/gone") };
        let edits: Vec<_> = [removal]
            .into_iter()
            .chain(new_paths.iter().map(String::as_str).chain(["m/taken"]).map(build_addition))
            .collect();

        let prepared = repo.prepare_index(&edits, directory.path()).unwrap();
        assert_eq!(prepared.conflicting_paths, ["m/taken"]);
        let index = Index::open_ext(&prepared.file, repo.inner.object_format()).unwrap();
        let (added_entries, kept): (Vec<_>, Vec<_>) = index.iter().partition(|entry| entry.id == new_blob);
        assert_eq!(added_entries.len(), new_paths.len());
        let summarize_entry = |entry: IndexEntry| {
            let is_intended = entry.flags_extended & intent_to_add != 0;
            (String::from_utf8(entry.path).unwrap(), entry.flags >> 12 & 3, is_intended, entry.file_size, entry.mode)
        };
        let expected = [
            ("m/conflicted", 2, false, 6, FILE_MODE),
            ("m/intended", 0, true, 6, FILE_MODE),
            ("m/racy", 0, false, 0, FILE_MODE),
            ("m/taken", 0, false, 6, FILE_MODE),
            ("z/tool", 0, false, 6, 0o100_755),
        ];
        let expected =
            expected.map(|(path, stage, intended, size, mode)| (path.to_owned(), stage, intended, size, mode));
        assert_eq!(kept.into_iter().map(summarize_entry).collect::<Vec<_>>(), expected);
    }
}
