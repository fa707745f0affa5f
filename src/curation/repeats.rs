//! Decides whether a new memory repeats a stored one, or only has the same text.

use std::collections::BTreeSet;

use jiff::civil::Date;
use rustc_hash::FxHashMap;

use crate::curation::statement::{TextRelation, compare_texts, compute_frame_key, compute_topic_key};
use crate::domain::format::{Memory, MemoryType, entity, meta, paths};
use crate::util::time::{Time, Zone};
use crate::util::tokenize;

/// Up to this many memories with one text are each compared with a new one. More are looked up by key.
const MAX_SCANNED_MEMORIES: usize = 64;
/// How many of the later statements with one key are compared.
const MAX_COMPARED_STATEMENTS: usize = 12;

/// Whether `new`, which has the words of `stored`, also has its workspace, day, subject and markup.
pub(crate) fn is_repeat(stored: &Memory, new: &Memory, zone: &Zone) -> bool {
    let is_dated = has_explicit_date(new) || stored.kind == MemoryType::Episodic;
    stored.get_markup_digest() == new.get_markup_digest()
        && list_workspaces(stored).contains(&new.get_workspace())
        && (!is_dated || stored.get_effective_time().to_date(zone) == new.get_effective_time().to_date(zone))
        && !has_different_subject(stored, new)
}

fn has_explicit_date(memory: &Memory) -> bool {
    memory.kind == MemoryType::Episodic || memory.event_time.is_some() || memory.get_meta(meta::VALID_FROM).is_some()
}

/// Returns the current workspace of `memory`, and the one that it had before `placement` moved it.
fn list_workspaces(memory: &Memory) -> [Option<&str>; 2] {
    let was_placed = memory.get_meta(meta::PLACED).is_some();
    [
        memory.get_workspace(),
        if was_placed { paths::get_workspace(memory.get_original_path()) } else { memory.get_workspace() },
    ]
}

/// Returns the normal forms of each entity of `memory`: as it stands, and as it was authored.
fn list_entity_forms(memory: &Memory) -> Vec<Vec<String>> {
    let list_forms = |entity| memory.list_spellings(entity).chain([entity]).map(entity::normalize_entity).collect();
    memory.entities.iter().map(String::as_str).map(list_forms).collect()
}

/// Whether the two memories are about different things that only their entities name.
///
/// An entity that the claim spells out is a label for the same statement, and never makes another subject.
pub(crate) fn has_different_subject(first: &Memory, second: &Memory) -> bool {
    if first.entities.is_empty() || second.entities.is_empty() || first.entities == second.entities {
        return false;
    }
    let first_forms = list_entity_forms(first);
    let second_forms = list_entity_forms(second);
    let claims = tokenize::normalize_phrase(&format!("{} {}", first.claim, second.claim));
    let is_shared = |forms: &[String], others: &[Vec<String>]| others.iter().flatten().any(|form| forms.contains(form));
    let list_exclusive = |own: &[Vec<String>], others: &[Vec<String>]| -> Vec<String> {
        let is_spelled_out = |form: &String| claims.contains(&tokenize::normalize_phrase(entity::split_entity(form).1));
        let exclusive = own.iter().filter(|forms| !is_shared(forms, others) && !forms.iter().any(is_spelled_out));
        exclusive.map(|forms| forms[0].clone()).collect()
    };
    let only_first = list_exclusive(&first_forms, &second_forms);
    let only_second = list_exclusive(&second_forms, &first_forms);
    if only_first.is_empty() || only_second.is_empty() {
        return false;
    }
    let first_types: BTreeSet<&str> = only_first.iter().map(|name| entity::split_entity(name).0).collect();
    if only_second.iter().any(|name| first_types.contains(entity::split_entity(name).0)) {
        return true;
    }
    let is_mentioned = |name: &String| {
        let mut name_words =
            tokenize::split_words(entity::split_entity(name).1).filter(|word| !tokenize::is_stop_word(word));
        name_words.any(|word| claims.contains(&tokenize::normalize_phrase(word)))
    };
    let has_shared_entity = first_forms.iter().any(|forms| is_shared(forms, &second_forms));
    !has_shared_entity && !only_first.iter().chain(&only_second).any(is_mentioned)
}

#[derive(PartialEq, Eq, Hash)]
enum RepeatKey {
    Workspace(Option<String>),
    Day(Date),
    Markup(u64),
    /// `None` stands for a memory without entities.
    Entity(Option<String>),
}

/// The current memories that have one text. Finding a repeat among thousands does not visit them all.
#[derive(Default)]
pub(crate) struct SameTextGroup {
    memories: Vec<Memory>,
    /// Covers the first `keyed_count` memories, and stays empty while they are few.
    indexes_by_key: FxHashMap<RepeatKey, Vec<usize>>,
    keyed_count: usize,
}

impl SameTextGroup {
    pub(crate) fn push(&mut self, memory: Memory) {
        self.memories.push(memory);
    }

    /// Returns the memory that `new` repeats.
    pub(crate) fn find_repeated(&mut self, new: &Memory, zone: &Zone) -> Option<&mut Memory> {
        let candidates = if self.memories.len() <= MAX_SCANNED_MEMORIES {
            (0..self.memories.len()).collect()
        } else {
            self.find_candidate_indexes(new, zone)
        };
        let index = candidates.into_iter().find(|index| is_repeat(&self.memories[*index], new, zone))?;
        Some(&mut self.memories[index])
    }

    /// Returns the shortest list of indexes that the keys of `new` allow.
    fn find_candidate_indexes(&mut self, new: &Memory, zone: &Zone) -> Vec<usize> {
        for (index, memory) in self.memories.iter().enumerate().skip(self.keyed_count) {
            let mut keys = vec![
                RepeatKey::Day(memory.get_effective_time().to_date(zone)),
                RepeatKey::Markup(memory.get_markup_digest()),
            ];
            keys.extend(list_workspaces(memory).map(|name| RepeatKey::Workspace(name.map(str::to_owned))));
            keys.extend(list_entity_forms(memory).into_iter().flatten().map(|form| RepeatKey::Entity(Some(form))));
            if memory.entities.is_empty() {
                keys.push(RepeatKey::Entity(None));
            }
            for key in keys {
                self.indexes_by_key.entry(key).or_default().push(index);
            }
        }
        self.keyed_count = self.memories.len();

        let mut key_sets = vec![
            vec![RepeatKey::Workspace(new.get_workspace().map(str::to_owned))],
            vec![RepeatKey::Markup(new.get_markup_digest())],
        ];
        if has_explicit_date(new) {
            key_sets.push(vec![RepeatKey::Day(new.get_effective_time().to_date(zone))]);
        }
        if !new.entities.is_empty() {
            let forms = new.entities.iter().map(|name| Some(entity::normalize_entity(name)));
            key_sets.push(forms.chain([None]).map(RepeatKey::Entity).collect());
        }
        let get_indexes = |key: &RepeatKey| self.indexes_by_key.get(key).map_or(&[][..], Vec::as_slice);
        let shortest = key_sets.iter().min_by_key(|keys| keys.iter().map(|key| get_indexes(key).len()).sum::<usize>());
        shortest.into_iter().flatten().flat_map(get_indexes).copied().collect()
    }
}

/// Statements that may have contradicted a memory since it was last stated.
#[derive(Default)]
pub struct LaterStatements {
    /// By the keys that `linking` pairs memories by.
    by_key: FxHashMap<u64, Vec<(Time, String)>>,
}

impl LaterStatements {
    pub fn add(&mut self, memory: &Memory, stated_at: Time) {
        for key in [compute_topic_key(&memory.terms), compute_frame_key(&memory.claim)] {
            self.by_key.entry(key).or_default().push((stated_at, memory.claim.clone()));
        }
    }

    /// Whether repeating `memory` at `repeated_at` makes it the newer side of a contradiction.
    pub fn is_conflict_reversed_by_repeat(&self, memory: &Memory, repeated_at: Time) -> bool {
        let last_stated = memory.get_last_stated_time();
        let keys = [compute_topic_key(&memory.terms), compute_frame_key(&memory.claim)];
        let statements = keys.iter().filter_map(|key| self.by_key.get(key));
        let mut later = statements.flat_map(|statements| {
            statements.iter().rev().filter(|(stated_at, _)| *stated_at >= last_stated).take(MAX_COMPARED_STATEMENTS)
        });
        repeated_at > last_stated
            && later.any(|(_, claim)| matches!(compare_texts(&memory.claim, claim), TextRelation::Conflict(_)))
    }
}
