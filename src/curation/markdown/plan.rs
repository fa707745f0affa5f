//! Plans the changes that update a store from a directory of notes, for both `dormouse import` and the cycle.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::NoteDirectory;
use super::disposition::NoteDisposition;
use super::layout::parse_file_name_date;
use super::note::Note;
use super::targets::LinkTargets;
use super::versions::{OrphanedMemories, get_imported_text_key, has_same_markup, to_text_key};
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::Actor;
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{ContentHash, Edit, Link, Memory, ParseError, meta, paths};
use crate::domain::snapshot::Snapshot;
use crate::util::text::compute_short_digest;
use crate::util::time::{Time, Zone};

pub(crate) struct Importer<'a> {
    snapshot: &'a Snapshot,
    now: Time,
    zone: &'a Zone,
    /// Unlike a cycle, the user may move a memory that a task links to, and import again what was undone.
    actor: Actor,
    /// The memories that have each text or were imported with it, by [`to_text_key`]. The live ones come last.
    memories_by_text_key: FxHashMap<String, Vec<&'a Memory>>,
    /// The path planned for each new note, by its text hash, markup digest and project directory.
    planned_paths: FxHashMap<(ContentHash, u64, Option<String>), String>,
    /// The content hashes of the stored memories and the planned ones.
    pub taken_hashes: FxHashSet<ContentHash>,
    /// Memories that cannot move now.
    unmovable_paths: FxHashSet<&'a str>,
    pub allocated_paths: BTreeSet<String>,
    pub changes: Vec<Change>,
    pub unchanged_count: usize,
    pub forgotten_count: usize,
    pub deferred: Vec<FileDiagnostic>,
}

fn build_decision_key(memory: &Memory) -> DecisionKey {
    DecisionKind::Import.to_key(to_text_key(&memory.hash))
}

impl<'a> Importer<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, now: Time, zone: &'a Zone, actor: Actor) -> Self {
        let mut memories_by_text_key: FxHashMap<String, Vec<&Memory>> = FxHashMap::default();
        // A replaced version does not reserve its text, so that a note can be reverted.
        let current_memories = snapshot
            .iter()
            .filter(|memory| !memory.is_task() && memory.get_meta(meta::ARCHIVED_FOR) != Some(meta::REPLACED));
        let taken_hashes = current_memories.clone().map(|memory| memory.hash).collect();
        for memory in current_memories
            .clone()
            .filter(|memory| memory.is_archived())
            .chain(current_memories.filter(|memory| !memory.is_archived()))
        {
            let key = to_text_key(&memory.get_text_hash());
            if let Some(imported_key) = get_imported_text_key(memory).filter(|imported_key| *imported_key != key) {
                memories_by_text_key.entry(imported_key.to_owned()).or_default().push(memory);
            }
            memories_by_text_key.entry(key).or_default().push(memory);
        }
        let fixed_referrers = snapshot
            .iter()
            .filter(|memory| actor == Actor::Cycle && memory.is_task() || snapshot.dirty_paths.contains(&memory.path));
        let unmovable_paths = fixed_referrers
            .flat_map(Memory::list_references)
            .chain(
                snapshot
                    .dirty_paths
                    .iter()
                    .chain(snapshot.dirty_referrers.keys().filter(|path| snapshot.has_dirty_referrer(path)))
                    .map(String::as_str),
            )
            .collect();

        Self {
            snapshot,
            now,
            zone,
            actor,
            memories_by_text_key,
            planned_paths: FxHashMap::default(),
            taken_hashes,
            unmovable_paths,
            allocated_paths: BTreeSet::new(),
            changes: Vec::new(),
            unchanged_count: 0,
            forgotten_count: 0,
            deferred: Vec::new(),
        }
    }

    /// Returns the text hashes of the notes that it is about to import.
    pub(crate) fn list_planned_texts(&self) -> impl Iterator<Item = ContentHash> {
        self.planned_paths.keys().map(|(hash, ..)| *hash)
    }

    pub(crate) fn add_directory(&mut self, directory: &NoteDirectory) {
        let mut orphans = OrphanedMemories::new(self.snapshot, directory);
        let mut dispositions = Vec::with_capacity(directory.notes.len());
        for (note, memory) in &directory.notes {
            dispositions.push(self.resolve_disposition(directory, note, memory, &mut orphans));
        }
        let targets = LinkTargets::new(directory, &dispositions);
        for ((note, memory), disposition) in directory.notes.iter().zip(&dispositions) {
            match disposition {
                NoteDisposition::New { path, replaces } => {
                    self.plan_creation(directory, note, memory, path, *replaces, targets.resolve_links(note, path))
                }
                NoteDisposition::Existing(stored)
                    if !stored.is_archived()
                        && stored.get_meta(meta::SOURCE) == Some(&format_source(directory, note)) =>
                {
                    if !orphans.replaced_paths.contains(stored.path.as_str()) {
                        self.plan_refresh(
                            note,
                            memory,
                            stored,
                            targets.resolve_links(note, &stored.path),
                            &orphans.replaced_paths,
                        );
                    }
                }
                NoteDisposition::Existing(_) | NoteDisposition::Duplicate(_) => self.unchanged_count += 1,
                NoteDisposition::Skipped => {}
            }
        }
    }

    fn resolve_disposition(
        &mut self,
        directory: &NoteDirectory,
        note: &Note,
        memory: &Memory,
        orphans: &mut OrphanedMemories<'a>,
    ) -> NoteDisposition<'a> {
        let mut candidates = self.memories_by_text_key.get(&to_text_key(&memory.hash)).into_iter().flatten().rev();
        if let Some(stored) =
            candidates.find(|stored| has_same_markup(stored, memory) && directory.shares_workspace(stored))
        {
            return NoteDisposition::Existing(stored);
        }
        let project_directory = directory.project.as_ref().map(|project| project.directory.clone());
        let identity = (memory.hash, memory.get_markup_digest(), project_directory);
        if let Some(path) = self.planned_paths.get(&identity) {
            return NoteDisposition::Duplicate(path.clone());
        }
        let is_forgotten = self.snapshot.decisions.tombstones.find_in_memory(memory, &note.text).is_some();
        self.forgotten_count += usize::from(is_forgotten);
        let was_replaced =
            || note.is_retired && orphans.archived_text_keys.contains(to_text_key(&memory.hash).as_str());
        if is_forgotten
            || was_replaced()
            || self.actor == Actor::Cycle && self.snapshot.decisions.is_vetoed(&build_decision_key(memory))
        {
            return NoteDisposition::Skipped;
        }
        let replaces = if note.is_retired { None } else { orphans.take_previous_version(note, memory) };
        if let Some(previous) = replaces.filter(|previous| self.unmovable_paths.contains(previous.path.as_str())) {
            orphans.replaced_paths.remove(previous.path.as_str());
            let cause = format!(
                "{} has changed, but this memory, or a file that links to it, is uncommitted or a task",
                note.file
            );
            self.deferred.push(FileDiagnostic { path: previous.path.clone(), cause });
            return NoteDisposition::Skipped;
        }
        let subdirectories: String = paths::get_directory(&note.file)
            .split('/')
            .filter(|name| !name.is_empty())
            .map(|name| format!("/{}", paths::slugify(name)))
            .collect();
        let preferred_path = format!("{}{subdirectories}/{}", directory.destination, build_file_name(note, self.zone));
        let preferred_path =
            if note.is_retired { paths::to_archive_path(&preferred_path, self.now) } else { preferred_path };
        let path = self.snapshot.allocate_path(&preferred_path, &mut self.allocated_paths);
        self.planned_paths.insert(identity, path.clone());
        NoteDisposition::New { path, replaces }
    }

    fn plan_creation(
        &mut self,
        directory: &NoteDirectory,
        note: &Note,
        memory: &Memory,
        path: &str,
        replaces: Option<&Memory>,
        links: Vec<Link>,
    ) {
        let mut draft = note.draft.clone();
        draft.metas.extend([
            (meta::SOURCE, format_source(directory, note)),
            (meta::SOURCE_DIGEST, compute_source_digest(note, memory, &links)),
        ]);
        draft.links = links;
        if memory.get_markup_digest() != 0 {
            draft.metas.push((meta::SOURCE_MARKUP, format!("{:x}", memory.get_markup_digest())));
        }
        if let Some(project) = &directory.project {
            draft.set_project(project, path);
        }
        let workspace_name = directory.project.as_ref().map(|project| project.workspace.name.as_str());
        // `replaces` is archived in the same change, so a note in which only a URL changed keeps its hash.
        let is_taken = |hash: &ContentHash| {
            Ok::<_, ParseError>(
                self.taken_hashes.contains(hash) && replaces.is_none_or(|previous| previous.hash != *hash),
            )
        };
        let hash = draft.make_hash_unique(workspace_name, memory.get_effective_time().to_date(self.zone), is_taken);
        self.taken_hashes.insert(hash.expect("it rendered when it was read"));
        let create = Operation::Create {
            path: path.to_owned(),
            bytes: draft.render().expect("it rendered when it was read").into_bytes(),
        };
        let change = match replaces {
            None => Change::new(Action::Imported, path, format!("imported from the note {}", note.file))
                .with_operation(create),
            Some(previous) => {
                let archive_path = self
                    .snapshot
                    .allocate_path(&paths::to_archive_path(&previous.path, self.now), &mut self.allocated_paths);
                Change::new(
                    Action::Superseded,
                    &previous.path,
                    format!("the note {} changed, and its new version is {path}", note.file),
                )
                .with_operation(create)
                .edit_file(vec![Edit::set_meta(meta::ARCHIVED_FOR, meta::REPLACED)])
                .supersede_memory(previous, &archive_path, path, self.now)
            }
        };
        let mut change = change.with_decision(build_decision_key(memory));
        if note.is_retired {
            change = change
                .edit_file(vec![Edit::set_meta(meta::STATUS, "archived"), Edit::set_meta(meta::ARCHIVED, self.now)]);
        }
        self.changes.push(change);
    }

    /// Updates `stored` from a note whose text is unchanged. Tags, aliases and links are only added.
    fn plan_refresh(
        &mut self,
        note: &Note,
        memory: &Memory,
        stored: &Memory,
        links: Vec<Link>,
        replaced_paths: &FxHashSet<&str>,
    ) {
        let digest = compute_source_digest(note, memory, &links);
        if note.is_retired && self.actor == Actor::User {
            let archive_path =
                self.snapshot.allocate_path(&paths::to_archive_path(&stored.path, self.now), &mut self.allocated_paths);
            let reason = format!("the note {} says that it no longer holds", note.file);
            self.changes.push(Change::new(Action::Archived, &stored.path, reason).move_memory(
                stored,
                &archive_path,
                self.now,
            ));
        } else if note.is_retired {
            let cause = format!("{} says that it no longer holds; `dormouse import` archives it", note.file);
            self.deferred.push(FileDiagnostic { path: stored.path.clone(), cause });
        } else if stored.get_meta(meta::SOURCE_DIGEST) == Some(&digest) {
            self.unchanged_count += 1;
        } else {
            let outdated = stored
                .links
                .iter()
                .filter(|link| replaced_paths.contains(link.target.as_str()))
                .cloned()
                .map(Edit::RemoveLink);
            let tags = memory.tags.iter().map(|tag| Edit::add_meta(meta::TAG, tag));
            let aliases = memory.list_meta_values(meta::ALIAS).map(|alias| Edit::add_meta(meta::ALIAS, alias));
            let edits = outdated.chain(tags).chain(aliases).chain(links.into_iter().map(Edit::AddLink));
            let edits = edits.chain([Edit::set_meta(meta::SOURCE_DIGEST, &digest)]).collect();
            let reason = format!("the tags, aliases or link targets of the note {} changed", note.file);
            self.changes.push(
                Change::new(Action::Edited, &stored.path, reason)
                    .edit_file(edits)
                    .with_decision(DecisionKind::Import.to_key(digest)),
            );
        }
    }
}

/// Returns the memory's file name. A daily note gets no date prefix, because its title is a date.
fn build_file_name(note: &Note, zone: &Zone) -> String {
    let is_dated = parse_file_name_date(&note.draft.title).is_some();
    if is_dated {
        format!("{}.html", paths::slugify(&note.draft.title))
    } else {
        paths::get_file_name(&note.draft.get_preferred_path(None, zone)).to_owned()
    }
}

fn format_source(directory: &NoteDirectory, note: &Note) -> String {
    format!("{}/{}", directory.id, note.file)
}

/// Returns the note's text key, followed by a digest of its tags, link keys and link targets.
fn compute_source_digest(note: &Note, memory: &Memory, links: &[Link]) -> String {
    // File names are stable across a move to another directory or to the archive.
    let targets: Vec<&str> = links.iter().map(|link| paths::get_file_name(&link.target)).collect();
    format!(
        "{} {}",
        to_text_key(&memory.hash),
        compute_short_digest(&serde_json::json!([memory.tags, note.link_keys, targets]).to_string(), 8)
    )
}
