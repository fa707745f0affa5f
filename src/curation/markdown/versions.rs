//! Finds the memory that is the previous version of a changed note.

use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::NoteDirectory;
use super::note::Note;
use crate::domain::format::{ContentHash, Memory, MemoryType, meta};
use crate::domain::snapshot::Snapshot;

/// The minimum Dice coefficient between the terms of an entry and those of its previous version.
const MIN_VERSION_SIMILARITY: f64 = 0.5;
/// How many orphaned entries of one file a new entry is compared with: the nearest in claim order.
const MAX_COMPARISONS: usize = 256;

pub(super) fn to_text_key(hash: &ContentHash) -> String {
    hex::encode(&hash.0[..8])
}

/// Returns the key of the text that `memory` was imported with. Editing the memory does not change it.
pub(super) fn get_imported_text_key(memory: &Memory) -> Option<&str> {
    memory.get_meta(meta::SOURCE_DIGEST)?.split(' ').next()
}

/// Returns the markup digest of the note that `memory` was imported from. Format version 1 did not record it.
fn get_imported_markup_digest(memory: &Memory) -> Option<u64> {
    let is_edited = get_imported_text_key(memory).is_some_and(|key| key != to_text_key(&memory.get_text_hash()));
    let recorded = memory.get_meta(meta::SOURCE_MARKUP).and_then(|digest| u64::from_str_radix(digest, 16).ok());
    recorded.or((!is_edited).then(|| memory.get_markup_digest()))
}

/// Whether `stored` has the link targets and table cells of `note`, whose words it has or was imported with.
pub(super) fn has_same_markup(stored: &Memory, note: &Memory) -> bool {
    get_imported_markup_digest(stored).is_none_or(|digest| digest == note.get_markup_digest())
}

impl NoteDirectory {
    /// Returns the note that `memory` was imported from, if it is one of this directory.
    fn get_source_file<'a>(&self, memory: &'a Memory) -> Option<&'a str> {
        memory.get_meta(meta::SOURCE)?.strip_prefix(&self.id)?.strip_prefix('/')
    }

    /// Whether `memory` belongs to the workspace that this directory is imported into.
    pub(super) fn shares_workspace(&self, memory: &Memory) -> bool {
        let directory = self.project.as_ref().map(|project| project.directory.as_str());
        if self.get_source_file(memory).is_none() {
            return memory.get_workspace() == directory;
        }
        // Its own memories stay its own if the user moves them, or imports it once with a workspace and once without.
        let imported_for = memory.get_meta(meta::WORKSPACE).zip(self.project.as_ref());
        memory.get_workspace() == directory || imported_for.is_none_or(|(name, project)| name == project.workspace.name)
    }
}

/// Live memories imported from a directory in which no note has their text any more.
#[derive(Default)]
pub(super) struct OrphanedMemories<'a> {
    by_file: FxHashMap<&'a str, Vec<&'a Memory>>,
    /// The memories whose source file is missing, by claim, since the file may have been renamed.
    by_claim: FxHashMap<&'a str, &'a Memory>,
    pub replaced_paths: FxHashSet<&'a str>,
    /// The keys of the versions that were replaced before.
    pub archived_text_keys: FxHashSet<&'a str>,
}

impl<'a> OrphanedMemories<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, directory: &NoteDirectory) -> Self {
        let mut markup_digests_by_key: FxHashMap<String, FxHashSet<u64>> = FxHashMap::default();
        for (_, memory) in directory.notes.iter().filter(|(note, _)| !note.is_retired) {
            markup_digests_by_key.entry(to_text_key(&memory.hash)).or_default().insert(memory.get_markup_digest());
        }
        let is_present = |key: &str, memory: &Memory| {
            let digests = markup_digests_by_key.get(key);
            digests.is_some_and(|digests| {
                get_imported_markup_digest(memory).is_none_or(|digest| digests.contains(&digest))
            })
        };
        let mut orphans = Self::default();
        for memory in snapshot.iter().filter(|memory| memory.kind != MemoryType::Task) {
            let file = directory.get_source_file(memory).filter(|_| directory.shares_workspace(memory));
            match file.zip(get_imported_text_key(memory)) {
                Some((_, key)) if memory.is_archived() => {
                    orphans.archived_text_keys.insert(key);
                }
                Some((_, key)) if is_present(key, memory) => {}
                Some((file, _)) if directory.files.contains(file) => {
                    orphans.by_file.entry(file).or_default().push(memory)
                }
                Some(_) => {
                    orphans.by_claim.insert(&memory.claim, memory);
                }
                None => {}
            }
        }
        for entries in orphans.by_file.values_mut() {
            entries.sort_by_key(|memory| &memory.claim);
        }
        orphans
    }

    pub(super) fn take_previous_version(&mut self, note: &Note, memory: &Memory) -> Option<&'a Memory> {
        let compute_similarity = |previous: &Memory| {
            let shared_count = previous.terms.iter().filter(|term| memory.terms.contains(term)).count();
            if note.is_whole_file {
                1.0
            } else {
                2.0 * shared_count as f64 / (previous.terms.len() + memory.terms.len()).max(1) as f64
            }
        };
        let in_same_file = self.by_file.get_mut(note.file.as_str()).and_then(|candidates| {
            let start = candidates
                .partition_point(|previous| previous.claim < memory.claim)
                .saturating_sub(MAX_COMPARISONS / 2);
            let scored = candidates
                .iter()
                .enumerate()
                .skip(start)
                .take(MAX_COMPARISONS)
                .map(|(index, previous)| (index, compute_similarity(previous)));
            let (index, _) = scored
                .filter(|(_, similarity)| *similarity >= MIN_VERSION_SIMILARITY)
                .max_by(|a, b| a.1.total_cmp(&b.1))?;
            Some(candidates.remove(index))
        });
        // An equal claim indicates a rename only if the note is not episodic and the claim has at least 3 terms.
        let may_be_renamed = memory.kind != MemoryType::Episodic && memory.terms.len() >= 3;
        let previous = match in_same_file {
            Some(previous) => previous,
            None => self.by_claim.remove(memory.claim.as_str()).filter(|_| may_be_renamed)?,
        };
        self.replaced_paths.insert(&previous.path);
        Some(previous)
    }
}
