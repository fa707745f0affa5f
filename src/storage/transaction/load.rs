//! Loads a transaction's snapshot from the index, which follows the working files, and from HEAD where the two differ.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Result, anyhow};

use super::Transaction;
use super::apply::AppliedChunk;
use crate::domain::change::{Change, Operation};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, Memory, paths};
use crate::domain::snapshot::Snapshot;
use crate::storage::git::{ATTRIBUTES_FILE, Oid, Repo};
use crate::storage::index::{Index, IndexedFile, Label};
use crate::storage::memhtml_access;

impl Transaction<'_> {
    /// Loads every memory. Call it before staging anything.
    pub(crate) fn load_all(&mut self) -> Result<()> {
        if !self.is_fully_loaded {
            let mut snapshot = self.store.retry_after_rebuild(|| self.build_full_snapshot())?;
            snapshot.decisions = std::mem::take(&mut self.snapshot.decisions);
            snapshot.uses = self
                .store
                .open_state_db()?
                .load_uses(None, memhtml_access::read_access_rows(self.store.root(), None)?)?;
            self.snapshot = snapshot;
            self.is_fully_loaded = true;
        }
        Ok(())
    }

    fn build_full_snapshot(&self) -> Result<Snapshot> {
        let repo_pool = &self.repo_pool;
        let base = self.base.commit;
        let (committed, scanned) = std::thread::scope(|scope| {
            let listing_thread = scope.spawn(|| repo_pool.with_repo(|repo| repo.list_files(base)));
            let scanned = self.store.open_scanned_index().and_then(|index| Ok((index.list_files()?, index)));
            (listing_thread.join().expect("listing a tree does not panic"), scanned)
        });
        let committed = committed?;
        let (working, index) = scanned?;
        self.repo.load_committed_attributes(
            committed.iter().filter(|(path, _)| paths::get_file_name(path) == ATTRIBUTES_FILE),
        )?;
        let mut working = working.into_iter().peekable();
        let index = Mutex::new(index);
        let root = self.store.root().to_owned();
        let mut snapshot = Snapshot::new(Box::new(move |memory, blob| {
            let indexed_text =
                index.lock().map_err(|_| anyhow!("a reader of the index panicked"))?.get_text(&memory.hash)?;
            match indexed_text {
                Some(text) => Ok(text),
                // The working file has changed since the snapshot was taken.
                None => Ok(format::parse(&memory.path, &Repo::open(&root)?.read_blob(blob.into())?)?.text),
            }
        }));
        let mut memories = Vec::with_capacity(working.len());
        for (path, blob) in committed.iter() {
            while let Some(untracked) = working.next_if(|file| file.get_path() < path) {
                record_untracked_file(&self.repo, &mut snapshot, untracked)?;
            }
            let file = working.next_if(|file| file.get_path() == path);
            if file.is_some() || paths::is_memory(path) {
                let memory = reconcile_file(&self.repo, &mut snapshot, path, Some(blob), file)?;
                memories.extend(memory);
            } else if !path.starts_with(".dormouse/") {
                snapshot.other_files.insert(path.to_owned());
            }
        }
        for untracked in working {
            record_untracked_file(&self.repo, &mut snapshot, untracked)?;
        }
        snapshot.upsert(memories);
        Ok(snapshot)
    }

    /// Loads the files that `changes` name, and those that link to a file which they move or delete.
    pub(super) fn load_affected_files(&mut self, changes: &[Change]) -> Result<()> {
        if self.is_fully_loaded {
            return Ok(());
        }
        let index = self.store.open_index()?;
        let mut required_paths = BTreeSet::new();
        for op in changes.iter().flat_map(|change| &change.ops) {
            match op {
                Operation::Create { path, .. }
                | Operation::Adopt { path, .. }
                | Operation::Edit { path, .. }
                | Operation::Put { path, .. } => {
                    required_paths.insert(path.clone());
                }
                Operation::Move { from: path, .. } | Operation::Delete { path } => {
                    required_paths.insert(path.clone());
                    required_paths
                        .extend(index.list_by_label(Label::Reference(path))?.into_iter().map(|referrer| referrer.path));
                }
                Operation::Decide { .. } => {}
            }
            if let Operation::Move { to, .. } = op {
                required_paths.insert(to.clone());
            }
        }
        self.load_paths(&index, required_paths)
    }

    /// Loads what validation compares new files with: their link targets, and other files with the same content hash.
    pub(super) fn load_validation_inputs(&mut self, applied: &AppliedChunk) -> Result<()> {
        if self.is_fully_loaded {
            return Ok(());
        }
        let index = self.store.open_index()?;
        let mut required_paths = BTreeSet::new();
        for memory in applied.outcomes.iter().filter_map(|outcome| outcome.memory.as_ref()) {
            required_paths.extend(memory.list_references().map(str::to_owned));
            required_paths.extend(index.list_by_hash(&memory.hash)?.into_iter().map(|duplicate| duplicate.path));
        }
        self.load_paths(&index, required_paths)
    }

    fn load_paths(&mut self, index: &Index, required_paths: BTreeSet<String>) -> Result<()> {
        // A watcher lags behind the files, and a plain write does not scan the tree at all.
        index.refresh_paths(
            &required_paths.iter().map(String::as_str).filter(|path| paths::is_memory(path)).collect::<Vec<_>>(),
        )?;
        let mut tree = self.repo.open_tree_reader(self.base.commit)?;
        let mut attribute_files = Vec::new();
        let directories = required_paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..=end]));
        for directory in directories.chain([""]).collect::<BTreeSet<_>>() {
            let file = format!("{directory}{ATTRIBUTES_FILE}");
            if let Some(blob) = tree.find_id(&file)? {
                attribute_files.push((file, blob));
            }
        }
        self.repo.load_committed_attributes(attribute_files.iter().map(|(file, blob)| (file.as_str(), *blob)))?;
        let mut memories = Vec::new();
        for path in
            required_paths.iter().filter(|path| paths::is_memory(path) && !self.written_blobs.contains_key(*path))
        {
            if !self.snapshot.is_path_taken(path) {
                let committed = tree.find_id(path)?;
                let working = index.get_file(path)?;
                let memory = reconcile_file(&self.repo, &mut self.snapshot, path, committed, working)?;
                memories.extend(memory);
            }
        }
        self.snapshot.upsert(memories);
        Ok(())
    }
}

fn record_untracked_file(repo: &Repo, snapshot: &mut Snapshot, file: IndexedFile) -> Result<()> {
    let path = file.get_path().to_owned();
    reconcile_file(repo, snapshot, &path, None, Some(file)).map(drop)
}

/// Returns the committed memory at `path`, and records in `snapshot` how the working file differs from it.
fn reconcile_file(
    repo: &Repo,
    snapshot: &mut Snapshot,
    path: &str,
    committed: Option<Oid>,
    working: Option<IndexedFile>,
) -> Result<Option<(Box<Memory>, Oid)>> {
    let is_clean = |file: &IndexedFile| {
        committed.is_some()
            && (file.blob == committed
                || (file.blob_with_lf == committed && repo.is_line_ending_converted_or_false(path)))
    };
    if let Some(IndexedFile { memory: Err(diagnostic), .. }) = &working {
        snapshot.unreadable_files.push(FileDiagnostic::clone(diagnostic));
    }
    let memory = match working {
        None if committed.is_none() => return Ok(None),
        Some(file) if is_clean(&file) => file.memory.ok(),
        // Too large to hash, or not readable at all: it is reported above, and excluded from every change.
        Some(IndexedFile { blob: None, .. }) => None,
        _ => {
            snapshot.dirty_paths.insert(path.to_owned());
            for target in working.iter().flat_map(|file| &file.memory).flat_map(|memory| memory.list_references()) {
                snapshot.dirty_referrers.entry(target.to_owned()).or_default().push(path.to_owned());
            }
            let parsed = committed
                .map(|blob| repo.read_blob(blob))
                .transpose()?
                .and_then(|bytes| format::parse(path, &bytes).ok());
            if let Some(parsed) = parsed {
                snapshot.cache_text(parsed.memory.hash, parsed.text);
                Some(Box::new(parsed.memory))
            } else {
                None
            }
        }
    };
    if memory.is_none() {
        snapshot.other_files.insert(path.to_owned());
    }
    Ok(memory.zip(committed))
}
