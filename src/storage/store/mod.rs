//! One memory store: its paths, its index, and the locks with which processes share it.

mod databases;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::domain::audit_log;
use crate::domain::decay::DecayScores;
use crate::domain::decisions::{self, Decisions};
use crate::domain::format::{self, LinkRelation, Memory, ParsedMemory, paths};
use crate::settings::Settings;
use crate::storage::fs::{self, Sharing};
use crate::storage::git::{Hasher, Repo};
use crate::storage::index::Index;
use crate::storage::memhtml_access;
use crate::util::error::RequestError;
use crate::util::time::{Time, Zone};

pub use databases::{INDEX_FILE, STATE_FILE, STATE_REMEDY};

/// A cheap handle that holds nothing open, so that a thousand idle stores cost almost nothing.
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    data_directory: PathBuf,
    hasher: Hasher,
    sharing: Sharing,
    pub settings: Arc<Settings>,
}

/// Advisory file locks, which the kernel releases when their process dies.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum LockKind {
    /// Held for a daemon's whole life.
    Daemon,
    /// Held, shared, by every process whose watcher keeps the index current.
    Watch,
    /// Held for a whole cycle.
    Cycle,
    /// Held to change the working files and the branch.
    Write,
    /// Held, shared, to open `state.db`, and exclusively to replace it.
    State,
}

/// Releases its lock when dropped.
#[must_use]
pub struct LockGuard(File);

impl Drop for LockGuard {
    fn drop(&mut self) {
        // A child between fork and exec shares the descriptor, so closing it is not enough.
        let _ = self.0.unlock();
    }
}

impl Store {
    pub fn open(root: &Path, settings: Arc<Settings>) -> Result<Self> {
        let repo = Repo::open(root)?;
        let data_directory = repo.git_dir().join("dormouse");
        let sharing = repo.read_sharing()?;
        create_data_directory(&data_directory, sharing)
            .with_context(|| format!("cannot create {}; the store must be writable", data_directory.display()))?;
        Ok(Self { root: repo.root().to_owned(), data_directory, hasher: repo.get_hasher(), sharing, settings })
    }

    /// The permissions for whatever is created in this store.
    pub fn get_sharing(&self) -> Sharing {
        self.sharing
    }

    /// `<git dir>/dormouse`.
    pub fn get_data_directory(&self) -> &Path {
        &self.data_directory
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A file in `<git dir>/dormouse`.
    pub fn get_data_path(&self, name: &str) -> PathBuf {
        self.data_directory.join(name)
    }

    /// Returns the time zone in which the user's days are counted.
    pub fn get_zone(&self) -> &Zone {
        self.settings.get_zone()
    }

    pub fn open_repo(&self) -> Result<Repo> {
        Repo::open(&self.root)
    }

    /// Opens the index without refreshing it, so it may lag behind the files.
    pub fn open_index(&self) -> Result<Index> {
        Index::open(&self.get_data_path(INDEX_FILE), &self.root, self.hasher)
    }

    /// Opens the index, up to date. The tree is scanned unless a watcher is running and HEAD has not moved.
    pub fn open_fresh_index(&self) -> Result<Index> {
        self.open_index_and_scan_unless(|| self.is_locked(LockKind::Watch))
    }

    /// Opens the index, up to date with HEAD but possibly not with uncommitted work.
    /// The caller refreshes the paths that it relies on.
    pub fn open_committed_index(&self) -> Result<Index> {
        self.open_index_and_scan_unless(|| true)
    }

    fn open_index_and_scan_unless(&self, is_trusted: impl Fn() -> bool) -> Result<Index> {
        self.retry_after_rebuild(|| {
            let index = self.open_index()?;
            let head = self.open_repo()?.get_head_commit()?.map(|id| id.to_string());
            if head.is_some() && index.get_scanned_commit()? == head && is_trusted() {
                Ok(index)
            } else {
                self.rescan_index(index)
            }
        })
    }

    /// Opens the index and compares every working file with it.
    pub fn open_scanned_index(&self) -> Result<Index> {
        self.retry_after_rebuild(|| self.rescan_index(self.open_index()?))
    }

    fn rescan_index(&self, index: Index) -> Result<Index> {
        let head = self.open_repo()?.get_head_commit()?;
        index.refresh()?;
        index.set_scanned_commit(head)?;
        Ok(index)
    }

    /// Parses a working file. `path` may come from a user.
    pub fn read_memory(&self, path: &str) -> Result<ParsedMemory> {
        if !paths::is_memory(path) || !fs::SymlinkChecker::new(&self.root).has_real_parents(path) {
            return Err(RequestError::memory_not_found(path).into());
        }
        let contents = match fs::read_if_regular(&self.root.join(path), format::MAX_FILE_BYTES as u64 + 1) {
            // No file can have a name that is too long.
            Err(error) if error.kind() == std::io::ErrorKind::InvalidFilename => None,
            result => result.with_context(|| format!("cannot read {path}"))?,
        };
        let (bytes, _) = contents.ok_or_else(|| RequestError::memory_not_found(path))?;
        format::parse(path, &bytes)
            .map_err(|cause| RequestError::Conflict(format!("{path} is unreadable: {cause}")).into())
    }

    /// The paths of the audit log's working files, oldest first.
    pub fn list_audit_log_files(&self) -> Result<Vec<String>> {
        let walk = walkdir::WalkDir::new(self.root.join(audit_log::DIRECTORY)).follow_root_links(false);
        let mut paths = Vec::new();
        for entry in walk.sort_by_file_name() {
            let entry = fs::allow_missing(entry.map_err(std::io::Error::from)).context("cannot list the audit log")?;
            if let Some(entry) = entry
                && entry.file_type().is_file()
                && let Some(path) = entry.path().strip_prefix(&self.root)?.to_str()
            {
                paths.push(path.to_owned());
            }
        }
        Ok(paths)
    }

    /// The decisions at HEAD.
    pub fn load_decisions(&self) -> Result<Decisions> {
        let repo = self.open_repo()?;
        Decisions::parse(
            &repo.open_tree_reader(repo.get_head_commit()?)?.read(decisions::FILE_PATH)?.unwrap_or_default(),
        )
    }

    /// Returns the use times of each of `memories`, including those of the memories folded into it.
    pub fn load_use_times(&self, index: &Index, memories: &[&Memory]) -> Result<Vec<Vec<Time>>> {
        let load_folded_memories = |memory: &&Memory| {
            memory
                .list_link_targets(LinkRelation::Supersedes)
                .filter_map(|path| index.get_memory(path).transpose())
                .collect()
        };
        let folded: Vec<Vec<Memory>> = memories.iter().map(load_folded_memories).collect::<Result<_>>()?;
        let all_memories: Vec<&Memory> = memories.iter().copied().chain(folded.iter().flatten()).collect();
        let access_paths: Vec<&str> = all_memories
            .iter()
            .flat_map(|memory| [&memory.path, paths::strip_archive_prefix(&memory.path), memory.get_original_path()])
            .collect();
        let uses = self
            .open_state_db()?
            .load_uses(Some(&all_memories), memhtml_access::read_access_rows(&self.root, Some(&access_paths))?)?;
        Ok(memories.iter().zip(&folded).map(|(memory, folded)| uses.list_use_times(memory, folded.iter())).collect())
    }

    pub fn compute_scores(&self, index: &Index, memories: &[&Memory], now: Time) -> Result<Vec<DecayScores>> {
        Ok(memories
            .iter()
            .zip(self.load_use_times(index, memories)?)
            .map(|(memory, uses)| DecayScores::new(memory, &uses, &self.settings, now))
            .collect())
    }

    fn open_lock_file(&self, lock: LockKind) -> Result<File> {
        let path = self.get_data_path(&format!("{lock}.flock"));
        let open_file = || {
            // Somebody may have deleted the whole directory to reset the index.
            // Its parents are not created, or a stale handle would bring back a store that has moved.
            if !self.data_directory.is_dir() {
                self.sharing
                    .create_directory(&self.data_directory)
                    .or_else(|error| if self.data_directory.is_dir() { Ok(()) } else { Err(error) })?;
            }
            let file = File::options().create(true).append(true).open(&path)?;
            self.sharing.apply_to_path(&path)?;
            std::io::Result::Ok(file)
        };
        open_file().with_context(|| format!("cannot open {}; the store must be writable", path.display()))
    }

    /// Waits for the lock.
    pub fn lock(&self, lock: LockKind) -> Result<LockGuard> {
        if matches!(lock, LockKind::Watch) {
            return self.lock_shared(lock);
        }
        let file = self.open_lock_file(lock)?;
        file.lock()?;
        Ok(LockGuard(file))
    }

    fn lock_shared(&self, lock: LockKind) -> Result<LockGuard> {
        let file = self.open_lock_file(lock)?;
        file.lock_shared()?;
        Ok(LockGuard(file))
    }

    pub fn try_lock(&self, lock: LockKind) -> Result<Option<LockGuard>> {
        let file = self.open_lock_file(lock)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(LockGuard(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub fn is_locked(&self, lock: LockKind) -> bool {
        // Two concurrent probes would mistake each other for the holder, so a lock on the directory serialises them.
        let probe_lock =
            File::open(&self.data_directory).and_then(|directory| directory.lock().map(|()| LockGuard(directory)));
        probe_lock.is_ok() && matches!(self.try_lock(lock), Ok(None))
    }
}

/// Also corrects the permissions of a directory that exists, which may be older than the current `sharing`.
fn create_data_directory(directory: &Path, sharing: Sharing) -> std::io::Result<()> {
    sharing.create_directories(directory)?;
    let directory = directory.canonicalize()?;
    let metadata = directory.metadata()?;
    if sharing.compute_mode(&metadata) == fs::get_mode(&metadata) {
        return Ok(());
    }
    sharing.apply_recursively(&directory)
}
