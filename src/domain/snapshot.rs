//! The store as a phase sees it: the committed memories, plus the changes of the phases before it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use crate::domain::blob_id::BlobId;
use crate::domain::decisions::Decisions;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{ContentHash, LinkRelation, Memory, paths};
use crate::domain::usage::UsageHistory;
use crate::util::time::Time;

/// Reads the article text of a memory, given its blob id.
pub(crate) type TextSource = Box<dyn Fn(&Memory, BlobId) -> anyhow::Result<String> + Send + Sync>;

#[derive(Default)]
pub struct Snapshot {
    /// Sorted by path, each with the blob that it was read from.
    memories: Vec<(Box<Memory>, BlobId)>,
    /// Texts that `text_source` does not have, because no working file holds them.
    texts: FxHashMap<ContentHash, String>,
    text_source: Option<TextSource>,
    /// The first failure of `text_source`. What a phase planned after it must not land.
    read_error: Mutex<Option<anyhow::Error>>,
    /// The paths that memories have moved from. They stay reserved, so that a move can be traced and reverted.
    former_paths: OnceLock<FxHashSet<String>>,
    pub decisions: Decisions,
    pub uses: UsageHistory,
    /// Paths with uncommitted or staged edits. No change may write one.
    pub dirty_paths: BTreeSet<String>,
    /// Paths that working files link to, with those files. No change may move one while such a file is dirty.
    pub dirty_referrers: FxHashMap<String, Vec<String>>,
    pub unreadable_files: Vec<FileDiagnostic>,
    /// Every other file under the top-level directories: unparsable memories, listings and attachments.
    pub other_files: BTreeSet<String>,
}

impl Snapshot {
    pub fn new(text_source: TextSource) -> Self {
        let mut snapshot = Self::default();
        snapshot.text_source = Some(text_source);
        snapshot
    }

    /// Iterates over all memories in path order, including archived ones, tasks and pages.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Memory> + Clone {
        self.memories.iter().map(|(memory, _)| memory.as_ref())
    }

    pub fn par_iter(&self) -> impl IndexedParallelIterator<Item = &Memory> + Clone {
        self.memories.par_iter().map(|(memory, _)| memory.as_ref())
    }

    /// Returns the memories that are evidence and not archived.
    pub fn list_live_evidence(&self) -> impl Iterator<Item = &Memory> + Clone {
        self.iter().filter(|memory| !memory.is_archived() && memory.is_evidence())
    }

    /// Like [`Self::list_live_evidence`], plus the memories that were archived only because they decayed.
    pub fn list_current_evidence(&self) -> impl Iterator<Item = &Memory> + Clone {
        self.iter().filter(|memory| memory.is_current() && memory.is_evidence())
    }

    /// Returns the memories under `directory`, recursively.
    pub fn list_in_directory(&self, directory: &str) -> impl Iterator<Item = &Memory> {
        let prefix = format!("{directory}/");
        let start = self.memories.partition_point(|(memory, _)| memory.path < prefix);
        self.memories[start..]
            .iter()
            .map(|(memory, _)| memory.as_ref())
            .take_while(move |memory| memory.path.starts_with(&prefix))
    }

    /// Returns the index of `path` in [`Self::iter`].
    pub fn find_index(&self, path: &str) -> Option<usize> {
        self.memories.binary_search_by(|(memory, _)| memory.path.as_str().cmp(path)).ok()
    }

    pub fn get(&self, path: &str) -> Option<&Memory> {
        self.find_index(path).map(|index| self.memories[index].0.as_ref())
    }

    pub fn get_blob_id(&self, path: &str) -> Option<BlobId> {
        self.find_index(path).map(|index| self.memories[index].1)
    }

    /// Returns the article as plain text. If `memory.has_body`, this reads the database, so call it only for candidates.
    /// For a page that the current transaction wrote, it returns only the claim.
    pub fn read_text(&self, memory: &Memory) -> String {
        if let Some(text) = self.texts.get(&memory.hash) {
            return text.clone();
        }
        let source = self.text_source.as_ref().filter(|_| memory.has_body);
        match source.zip(self.get_blob_id(&memory.path)).map(|(read_text, blob_id)| read_text(memory, blob_id)) {
            Some(Ok(text)) => return text,
            Some(Err(error)) if memory.get_page_kind().is_none() => {
                let mut read_error = self.read_error.lock().expect("no holder of this lock panics");
                read_error.get_or_insert(error.context(format!("cannot read the text of {}", memory.path)));
            }
            _ => {}
        }
        memory.claim.clone()
    }

    /// Fails if [`Self::read_text`] could not read an article since the last call, and gave only its claim.
    pub fn check_reads(&self) -> anyhow::Result<()> {
        self.read_error.lock().expect("no holder of this lock panics").take().map_or(Ok(()), Err)
    }

    pub fn list_use_times(&self, memory: &Memory) -> Vec<Time> {
        self.uses.list_use_times(
            memory,
            memory.list_link_targets(LinkRelation::Supersedes).filter_map(|path| self.get(path)),
        )
    }

    /// Returns the paths that tasks link to, which no cycle may move.
    pub fn list_task_targets(&self) -> FxHashSet<&str> {
        self.iter().filter(|memory| memory.is_task()).flat_map(Memory::list_references).collect()
    }

    /// Returns a file with uncommitted changes that links to `path`. If there is one, `path` may not move.
    pub fn find_dirty_referrer(&self, path: &str) -> Option<&str> {
        self.dirty_referrers.get(path)?.iter().map(String::as_str).find(|referrer| self.dirty_paths.contains(*referrer))
    }

    pub fn has_dirty_referrer(&self, path: &str) -> bool {
        self.find_dirty_referrer(path).is_some()
    }

    pub fn is_path_taken(&self, path: &str) -> bool {
        self.find_index(path).is_some() || self.other_files.contains(path) || self.dirty_paths.contains(path)
    }

    /// Returns `preferred_path`, numbered if it is taken or in `allocated_paths`, and adds the result to that set.
    pub fn allocate_path(&self, preferred_path: &str, allocated_paths: &mut BTreeSet<String>) -> String {
        let former_paths = self.former_paths.get_or_init(|| {
            self.par_iter().flat_map_iter(|memory| memory.list_former_paths().map(str::to_owned)).collect()
        });
        let is_taken =
            |path: &str| self.is_path_taken(path) || allocated_paths.contains(path) || former_paths.contains(path);
        let Ok(path) = paths::find_free_path(preferred_path, |path| Ok::<_, Infallible>(is_taken(path)));
        allocated_paths.insert(path.clone());
        path
    }

    pub fn cache_text(&mut self, hash: ContentHash, text: String) {
        self.texts.insert(hash, text);
    }

    /// `removed_paths` must be sorted.
    pub fn remove(&mut self, removed_paths: &[&str]) {
        if !removed_paths.is_empty() {
            self.former_paths = OnceLock::new();
            self.memories.retain(|(memory, _)| removed_paths.binary_search(&memory.path.as_str()).is_err());
        }
    }

    /// Adds the memories in `written`, or replaces those at the same paths.
    pub fn upsert(&mut self, written: Vec<(Box<Memory>, impl Into<BlobId> + Sync)>) {
        let indices: Vec<_> = written.par_iter().map(|(memory, _)| self.find_index(&memory.path)).collect();
        let mut added = Vec::new();
        for ((memory, blob_id), index) in written.into_iter().zip(indices) {
            let entry = (memory, blob_id.into());
            match index {
                Some(index) => self.memories[index] = entry,
                None => added.push(entry),
            }
        }
        if !added.is_empty() {
            self.insert(added);
        }
    }

    /// Merges `added` into the sorted list. Binary search avoids dereferencing every existing memory.
    fn insert(&mut self, mut added: Vec<(Box<Memory>, BlobId)>) {
        added.par_sort_by(|a, b| a.0.path.cmp(&b.0.path));
        let find_insertion_index =
            |(new, _): &(Box<Memory>, BlobId)| self.memories.partition_point(|(old, _)| old.path < new.path);
        let insertion_indices: Vec<usize> = added.par_iter().map(find_insertion_index).collect();
        let mut merged = Vec::with_capacity(self.memories.len() + added.len());
        let mut existing_entries = std::mem::take(&mut self.memories).into_iter();
        let mut copied_count = 0;
        for (entry, index) in added.into_iter().zip(insertion_indices) {
            merged.extend(existing_entries.by_ref().take(index - copied_count));
            merged.push(entry);
            copied_count = index;
        }
        merged.extend(existing_entries);
        self.memories = merged;
    }
}

impl Drop for Snapshot {
    /// Frees the memories in parallel, since a million take seconds on one thread.
    fn drop(&mut self) {
        std::mem::take(&mut self.memories).into_par_iter().with_min_len(1024).for_each(drop);
    }
}

/// Finds a memory by a path that it used to have.
pub(crate) struct MovedPathResolver<'a> {
    snapshot: &'a Snapshot,
    moved_paths: FxHashMap<&'a str, &'a str>,
}

impl<'a> MovedPathResolver<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        let list_moves =
            |memory: &'a Memory| memory.list_former_paths().map(|former_path| (former_path, memory.path.as_str()));
        Self { snapshot, moved_paths: snapshot.iter().flat_map(list_moves).collect() }
    }

    /// Returns the current path for `path`. It is also tried percent-decoded, without its fragment, in NFC and NFD.
    pub(crate) fn resolve_path(&self, path: &str) -> Option<&'a str> {
        let decoded = percent_encoding::percent_decode_str(path.split('#').next().unwrap_or(path)).decode_utf8_lossy();
        [path.to_owned(), decoded.nfc().collect(), decoded.nfd().collect()].iter().find_map(|path| {
            let find_current_path = |path| self.snapshot.get(path).map(|memory| memory.path.as_str());
            find_current_path(path)
                .or_else(|| self.moved_paths.get(paths::strip_archive_prefix(path)).copied())
                .or_else(|| find_current_path(paths::strip_archive_prefix(path)))
        })
    }
}
