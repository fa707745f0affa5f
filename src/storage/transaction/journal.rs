//! The journal of a landing, and recovery from one that was interrupted.
//!
//! It lists every working file that is about to be swapped and every commit that the branch is about to move to.
//! If the branch reached one of those commits the landing is finished; otherwise the files are restored.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::StagingDirectory;
use super::worktree::{FileSwap, Worktree};
use crate::domain::commit_source::Actor;
use crate::storage::fs::allow_missing;
use crate::storage::git::{FileStat, IndexEdit, Oid, Repo, TreeReader};
use crate::storage::memhtml_access;
use crate::storage::store::{LockGuard, LockKind, Store};
use crate::util::fail_point;
use crate::util::text::write_json_lines;

const LANDING_DIRECTORY: &str = "landing";
const JOURNAL_FILE: &str = "journal.jsonl";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum JournalRecord {
    Swap {
        slot: usize,
        path: Arc<str>,
        before: Option<String>,
        after: Option<String>,
    },
    /// An index entry that changes while its working file does not.
    Staged {
        path: Arc<str>,
        after: Option<String>,
    },
    Tip {
        commit: String,
        moves: Vec<(String, Option<String>)>,
    },
}

/// Formats `id` as a [`JournalRecord`] holds it.
pub(super) fn format_oid(id: Option<Oid>) -> Option<String> {
    id.map(|id| id.to_string())
}

pub(super) struct LandingJournal {
    pub directory: PathBuf,
    file: File,
}

impl LandingJournal {
    pub(super) fn begin(store: &Store) -> Result<Self> {
        let directory = store.get_data_path(LANDING_DIRECTORY);
        let sharing = store.get_sharing();
        let create_file = || {
            sharing.create_directory(&directory)?;
            let file = File::options().create(true).append(true).open(directory.join(JOURNAL_FILE))?;
            sharing.apply_to_file(&file)?;
            std::io::Result::Ok(file)
        };
        let file =
            create_file().with_context(|| format!("cannot create {}", directory.join(JOURNAL_FILE).display()))?;
        Ok(Self { file, directory })
    }

    /// Returns once the records are on disk.
    pub(super) fn append(&mut self, records: impl IntoIterator<Item = JournalRecord>) -> Result<()> {
        let mut lines = BufWriter::with_capacity(1 << 16, &self.file);
        write_json_lines(&mut lines, records)
            .and_then(|()| lines.flush())
            .and_then(|()| self.file.sync_all())
            .context("cannot write the journal")
    }
}

/// Deletes the journal before the rest of `directory`: without the journal, recovery ignores the other files.
pub(super) fn delete_journal(directory: &Path) -> Result<()> {
    allow_missing(fs::remove_file(directory.join(JOURNAL_FILE)))?;
    fail_point::evaluate("landing-journal-closed");
    Ok(fs::remove_dir_all(directory)?)
}

/// Recovers from an interrupted transaction, unless a live process is writing. Read-only commands call it at startup.
pub(crate) fn recover_if_idle(store: &Store) -> Result<()> {
    for (staging_name, lock_kind) in [Actor::Cycle, Actor::User].map(Actor::get_staging_name_and_lock) {
        let staging_path = store.get_data_path(staging_name);
        if staging_path.exists()
            && let Some(_lock) = store.try_lock(lock_kind)?
        {
            // Dropping it deletes the directory.
            drop(StagingDirectory(staging_path));
        }
    }
    if store.get_data_path(LANDING_DIRECTORY).exists()
        && let Some(lock) = store.try_lock(LockKind::Write)?
    {
        recover_landing(store, &lock)?;
    }
    Ok(())
}

pub(super) fn recover_landing(store: &Store, _write_lock: &LockGuard) -> Result<()> {
    if store.get_data_path(LANDING_DIRECTORY).try_exists()? {
        tracing::warn!("recovering from an interrupted landing");
        finish_or_roll_back(store).context("cannot recover from an interrupted landing")?;
    }
    Ok(())
}

/// Finishes or rolls back the landing in the journal. The caller holds the write lock.
pub(super) fn finish_or_roll_back(store: &Store) -> Result<()> {
    let repo = store.open_repo()?;
    let directory = store.get_data_path(LANDING_DIRECTORY);
    repo.remove_own_locks()?;
    repo.remove_partial_objects()?;
    let head = repo.get_head_commit()?;
    let parse_blob_id = |hex: Option<String>| hex.map(|hex| repo.get_hasher().parse_oid(&hex)).transpose();
    let mut swaps = Vec::new();
    let mut staged = Vec::new();
    let mut may_have_swapped_index = false;
    for record in read_records(&directory)? {
        match record {
            JournalRecord::Swap { slot, path, before, after } => swaps.push(FileSwap {
                slot_index: slot,
                path,
                before: parse_blob_id(before)?,
                after: parse_blob_id(after)?,
            }),
            JournalRecord::Staged { path, after } => staged.push((path, parse_blob_id(after)?)),
            JournalRecord::Tip { commit, moves }
                if repo.is_reachable(repo.get_hasher().parse_oid(&commit)?, head)? =>
            {
                memhtml_access::rekey_access_rows(store.root(), &moves)?;
                return delete_journal(&directory);
            }
            JournalRecord::Tip { .. } => may_have_swapped_index = true,
        }
    }
    let worktree = Worktree::new(store, &repo, &directory);
    let mut tree = repo.open_tree_reader(head)?;
    for swap in swaps.iter().rev() {
        // A swapped file that another process has committed since must stay.
        if tree.find_id(&swap.path)? != swap.after {
            worktree.revert_swap(swap)?;
            fail_point::evaluate("recovery-file-restored");
        }
    }
    if may_have_swapped_index {
        staged.extend(swaps.into_iter().map(|swap| (swap.path, swap.after)));
        staged.sort_unstable();
        unstage_entries(&repo, &mut tree, &staged, &directory)?;
    }
    delete_journal(&directory)
}

/// A missing journal has no records, and a torn last line was never acted on. After any other failure the
/// displaced files in `directory` must stay, since one of them may be the only copy of an edit.
fn read_records(directory: &Path) -> Result<Vec<JournalRecord>> {
    let path = directory.join(JOURNAL_FILE);
    let bytes = allow_missing(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?;
    let mut records = Vec::new();
    for (index, line) in bytes.unwrap_or_default().split_inclusive(|byte| *byte == b'\n').enumerate() {
        match serde_json::from_slice(line) {
            Ok(record) => records.push(record),
            Err(_) if !line.ends_with(b"\n") => {}
            Err(_) => bail!(
                "line {} of {} is damaged; move its directory, which holds the replaced files, out of the store, \
                 and review `git status`",
                index + 1,
                path.display()
            ),
        }
    }
    Ok(records)
}

/// Resets to HEAD each index entry that still has its blob from `journaled_entries`, which is sorted by path.
fn unstage_entries(
    repo: &Repo,
    tree: &mut TreeReader<'_>,
    journaled_entries: &[(Arc<str>, Option<Oid>)],
    directory: &Path,
) -> Result<()> {
    let staged = repo.get_staged_blobs(journaled_entries.iter().map(|(path, _)| &**path))?;
    let mut edits = Vec::new();
    for (path, blob) in journaled_entries.iter().filter(|(path, blob)| staged.get(&**path) == blob.as_ref()) {
        edits.push(IndexEdit { path, before: *blob, after: tree.find_id(path)?, stat: FileStat::default() });
    }
    edits.retain(|edit| edit.before != edit.after);
    if !edits.is_empty() {
        let lock = repo.lock_index(directory)?;
        repo.install_index(&lock, &repo.prepare_index(&edits, directory)?)?;
    }
    Ok(())
}
