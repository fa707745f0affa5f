//! Changing stored memories: correcting, linking and archiving.

use anyhow::Result;
use serde::Serialize;

use super::write::{self, NewMemory, PathAllocator, PreparedMemory};
use super::{build_invalid_error, require_memory};
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::decisions;
use crate::domain::format::{Edit, Link, LinkRelation, Memory, MemoryType, entity, meta, paths};
use crate::storage::index::{Index, Label, WorkspaceDirectories, searchable};
use crate::storage::store::Store;
use crate::storage::transaction::commit_with_output;
use crate::util::error::RequestError;
use crate::util::time::Time;
use crate::util::tokenize;

/// How many words of a corrected claim are searched for known entities, and how many words such a name may have.
const MAX_CLAIM_WORDS: usize = 64;
const MAX_NAME_WORDS: usize = 4;

#[derive(Debug, Serialize)]
pub(crate) struct CorrectionReport {
    pub path: String,
    /// Where the old memory now is. memhtml gives it under both names.
    pub superseded: Vec<String>,
    pub archived: Vec<String>,
}

/// Replaces a memory with `new`, which inherits any type, tags, entities, importance, dates and directory that it omits.
pub(crate) fn correct_memory(
    store: &Store,
    target: &str,
    new: NewMemory,
    reason: &str,
    now: Time,
) -> Result<CorrectionReport> {
    let reason = sanitize_reason(store, reason)?;
    commit_with_output(store, now, CommandId::Correct, |index| {
        let old = require_memory(index, target)?;
        check_correctable(&old)?;
        let mut prepared = prepare_correction(store, index, &old, new, now)?;
        // The caller's reason may quote the memory, so it goes in the file, where `forget` reaches it.
        if let Some(reason) = reason {
            prepared.draft.metas.push((meta::REASON, reason));
        }
        let mut path_allocator = PathAllocator::new(index, now);
        let path = path_allocator.allocate_for_new(&prepared)?;
        let change = Change::new(Action::Superseded, &path, format!("it corrects {}", old.path))
            .create_file(prepared.draft.render()?);
        let (change, archive_path) =
            path_allocator.supersede(change, &old, &path, prepared.memory.get_effective_time())?;
        let report = CorrectionReport { path, superseded: vec![archive_path.clone()], archived: vec![archive_path] };
        Ok((vec![change], report))
    })
}

/// Refuses a `reason` that quotes something forgotten, because it is stored in a memory's file.
fn sanitize_reason(store: &Store, reason: &str) -> Result<Option<String>> {
    let Some(reason) = write::sanitize_field("reason", Some(reason))? else { return Ok(None) };
    if let Some(tombstone) = store.load_decisions()?.tombstones.find_in_text(&reason) {
        let cause = decisions::format_tombstone_error(tombstone);
        return Err(RequestError::Conflict(format!("the reason quotes text that {cause}")).into());
    }
    Ok(Some(reason))
}

fn check_correctable(old: &Memory) -> Result<()> {
    if !searchable::is_searchable(old) {
        let successor =
            old.get_successor_path().map_or(String::new(), |successor| format!("; it was superseded by {successor}"));
        return Err(RequestError::Conflict(format!("{} is no longer current{successor}", old.path)).into());
    }
    if old.is_task() || old.get_page_kind().is_some() {
        return Err(build_invalid_error(
            "tasks, person files and arcs cannot be corrected; edit the file, or correct its sources",
        ));
    }
    Ok(())
}

/// Fills in what `new` inherits from `old`. Fails if it repeats a forgotten memory or another current one.
fn prepare_correction(
    store: &Store,
    index: &Index,
    old: &Memory,
    mut new: NewMemory,
    now: Time,
) -> Result<PreparedMemory> {
    let inherits_entities = new.entities.is_none();
    let authored = old.entities.iter().flat_map(|entity| old.list_spellings(entity)).map(str::to_owned);
    new.memory_type.get_or_insert_with(|| old.kind.to_string());
    new.tags.get_or_insert_with(|| old.tags.to_vec());
    new.entities.get_or_insert_with(|| authored.collect());
    new.importance.get_or_insert(old.importance.into());
    let zone = store.get_zone();
    let mut prepared = new.prepare(now, zone)?;
    if inherits_entities {
        new.entities = Some(replace_renamed_entities(index, old, &prepared)?);
    }
    // A corrected event happens when it did. A corrected fact holds from now, unless it has yet to begin.
    let old_time = old.get_effective_time();
    let is_episode = old.kind == MemoryType::Episodic && prepared.memory.kind == MemoryType::Episodic;
    if prepared.memory.event_time.is_none() && (is_episode || old_time.resolve(zone) > now) {
        new.at.get_or_insert_with(|| old_time.resolve_unless_date(zone).to_file_string());
    }
    prepared = new.prepare(now, zone)?;
    if let Some(valid_until) = old.get_meta(meta::VALID_UNTIL).filter(|_| !old.is_expired(now, zone)) {
        prepared.draft.metas.push((meta::VALID_UNTIL, valid_until.to_owned()));
    }
    write::check_not_forgotten(&store.load_decisions()?, &prepared)?;
    if new.workspace.is_some() {
        prepared.assign_project(&mut WorkspaceDirectories::new(index), zone)?;
    } else if !prepared.is_path_fixed {
        let inherited = [meta::WORKSPACE, meta::REPOSITORY, meta::PROJECT].into_iter();
        prepared.draft.metas.extend(inherited.filter_map(|name| Some((name, old.get_meta(name)?.to_owned()))));
        prepared.memory = prepared.draft.to_parsed(&build_sibling_path(old, &prepared.memory.path))?.memory;
    }
    let mut text_matches = write::list_current_with_text(index, &prepared.memory, now, zone)?;
    if let Some(duplicate) =
        text_matches.find_repeated(&prepared.memory, zone).filter(|duplicate| duplicate.path != old.path)
    {
        return Err(RequestError::Conflict(format!(
            "{} already says this; archive {} instead",
            duplicate.path, old.path
        ))
        .into());
    }
    prepared.make_hash_unique(zone, |hash| {
        Ok(index.list_by_hash(hash)?.iter().any(|memory| memory.requires_unique_hash() && memory.path != old.path))
    })?;
    Ok(prepared)
}

/// Returns the entities that `new` inherits from `old`. One that only the old text names is replaced by the known
/// entities of its type that only the new text names.
fn replace_renamed_entities(index: &Index, old: &Memory, new: &PreparedMemory) -> Result<Vec<String>> {
    let old_phrase = tokenize::normalize_phrase(&index.get_text(&old.hash)?.unwrap_or_default());
    let new_phrase = tokenize::normalize_phrase(&new.text);
    let is_named = |phrase: &str, name: &str| {
        tokenize::split_words(name).any(|word| phrase.contains(&tokenize::normalize_phrase(word)))
    };
    let claim_words: Vec<&str> = tokenize::split_words(&new.memory.claim).take(MAX_CLAIM_WORDS).collect();
    let mut entities = Vec::new();
    for inherited in &new.draft.entities {
        let (entity_type, name) = entity::split_entity(inherited);
        let mut replacements = Vec::new();
        if is_named(&old_phrase, name) && !new_phrase.contains(&tokenize::normalize_phrase(name)) {
            for window in (1..=MAX_NAME_WORDS).flat_map(|length| claim_words.windows(length)) {
                let candidate = format!("{entity_type}:{}", window.join(" "));
                let is_new = !old_phrase.contains(&tokenize::normalize_phrase(&window.join(" ")));
                if is_new && !index.list_by_label(Label::Entity(&candidate))?.is_empty() {
                    replacements.push(candidate);
                }
            }
        }
        if replacements.is_empty() || is_named(&new_phrase, name) {
            entities.push(inherited.clone());
        }
        entities.append(&mut replacements);
    }
    Ok(entities)
}

fn build_sibling_path(old: &Memory, preferred_path: &str) -> String {
    format!("{}/{}", paths::get_directory(paths::strip_archive_prefix(&old.path)), paths::get_file_name(preferred_path))
}

/// Returns both paths as they now stand. Linking twice changes nothing.
pub(crate) fn link_memories(
    store: &Store,
    source: &str,
    rel: LinkRelation,
    target: &str,
    now: Time,
) -> Result<(String, String)> {
    commit_with_output(store, now, CommandId::Link, |index| {
        let source = require_memory(index, source)?;
        let target = require_memory(index, target)?;
        let error_message = match (rel, source.is_task(), target.is_task()) {
            _ if source.path == target.path => Some("a memory cannot link to itself"),
            (LinkRelation::Blocks | LinkRelation::SubtaskOf, true, true) => None,
            (LinkRelation::Blocks | LinkRelation::SubtaskOf, ..) => Some("blocks and subtask_of join two tasks"),
            (rel, ..) if !rel.is_memory_relation() => Some("links to people and sessions cannot be made by hand"),
            (_, false, false) => None,
            _ => Some("a task takes only blocks and subtask_of links"),
        };
        if let Some(error_message) = error_message {
            return Err(build_invalid_error(error_message));
        }
        let change =
            Change::new(Action::Linked, &source.path, format!("a {rel} link to {} was asked for", target.path));
        let change = change.edit_file(vec![Edit::AddLink(Link::new(rel, &target.path))]);
        Ok((vec![change], (source.path, target.path)))
    })
}

#[derive(Debug, Serialize)]
pub(crate) struct ArchiveReport {
    pub path: String,
    pub archive_path: String,
}

/// Excludes a memory from search, even one that decay has already archived. Links to it are repaired.
pub(crate) fn archive_memory(store: &Store, path: &str, reason: &str, now: Time) -> Result<ArchiveReport> {
    let reason = sanitize_reason(store, reason)?;
    commit_with_output(store, now, CommandId::Archive, |index| {
        let memory = require_memory(index, path)?;
        let mut report = ArchiveReport { path: memory.path.clone(), archive_path: memory.path.clone() };
        if !memory.is_current() {
            return Ok((Vec::new(), report));
        }
        let mut edits = Vec::new();
        if let Some(reason) = reason {
            edits.push(Edit::set_meta(meta::REASON, reason));
        }
        edits.push(Edit::clear_meta(meta::ARCHIVED_FOR));
        let mut change = Change::new(Action::Archived, &memory.path, "it was archived on request").edit_file(edits);
        if !memory.is_archived() {
            report.archive_path = PathAllocator::new(index, now).allocate_archive_path(&memory)?;
            change = change.move_memory(&memory, &report.archive_path, now);
        }
        Ok((vec![change], report))
    })
}
