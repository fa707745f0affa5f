//! An index of the people in a snapshot, with their memories, tasks and pages.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use crate::curation::phases::holds;
use crate::domain::decision_key::DecisionKey;
use crate::domain::format::{Memory, PageKind, entity, meta, paths};
use crate::domain::snapshot::Snapshot;
use crate::util::text::collapse_whitespace;

#[derive(Default)]
pub(super) struct Person<'a> {
    /// In normal form.
    pub entity: String,
    pub name: String,
    pub other_names: Vec<String>,
    pub path: String,
    pub page: Option<&'a Memory>,
    /// Pages that were created before two names were merged.
    pub duplicate_pages: Vec<&'a Memory>,
    pub memories: Vec<&'a Memory>,
    pub tasks: Vec<&'a Memory>,
    /// Whether `undo` reverted this page or its links, and no memory about the person has changed since.
    pub is_held: bool,
    spelling_counts: BTreeMap<&'a str, usize>,
}

#[derive(Default)]
pub(super) struct PersonIndex<'a> {
    pub people: Vec<Person<'a>>,
    /// Keyed by the exact spelling in a file.
    index_by_entity: FxHashMap<&'a str, usize>,
    index_by_normal_form: FxHashMap<String, usize>,
}

impl<'a> PersonIndex<'a> {
    pub(super) fn from_snapshot(snapshot: &'a Snapshot) -> Self {
        let mut index = Self::default();
        index.add_memories(snapshot);
        index.add_merged_spellings();
        index.add_tasks(snapshot);
        index.add_pages(snapshot);
        index.resolve_pages(snapshot);
        index
    }

    fn add_memories(&mut self, snapshot: &'a Snapshot) {
        let is_source = |memory: &&Memory| {
            memory.list_person_entities().next().is_some() && memory.is_evidence() && memory.is_current()
        };
        for memory in snapshot.iter().filter(is_source) {
            for entity in memory.list_person_entities() {
                let person = self.get_or_insert_person(entity);
                if person.memories.last().is_none_or(|last| last.path != memory.path) {
                    person.memories.push(memory);
                }
                for spelling in memory.list_spellings(entity) {
                    *person.spelling_counts.entry(spelling).or_default() += 1;
                }
            }
        }
    }

    /// The entities of tasks and pages are never rewritten, so they resolve through the spellings that were merged.
    fn add_merged_spellings(&mut self) {
        for (index, person) in self.people.iter().enumerate() {
            for spelling in person.spelling_counts.keys() {
                self.index_by_normal_form.entry(entity::normalize_entity(spelling)).or_insert(index);
            }
        }
    }

    fn add_tasks(&mut self, snapshot: &'a Snapshot) {
        for task in snapshot.iter().filter(|memory| memory.is_task() && !memory.is_archived()) {
            for entity in task.list_person_entities() {
                let person = self.get_or_insert_person(entity);
                person.tasks.push(task);
                person.spelling_counts.entry(entity).or_default();
            }
        }
    }

    /// Adds every page to `duplicate_pages`, from which [`Self::resolve_pages`] takes the main one.
    fn add_pages(&mut self, snapshot: &'a Snapshot) {
        let is_live_page = |memory: &&Memory| memory.get_page_kind() == Some(PageKind::Person) && !memory.is_archived();
        for page in snapshot.iter().filter(is_live_page) {
            if let Some(entity) = page.list_person_entities().next() {
                self.get_or_insert_person(entity).duplicate_pages.push(page);
            }
        }
    }

    /// Sets the hold status, main page, name and path of each person.
    fn resolve_pages(&mut self, snapshot: &Snapshot) {
        let mut allocated_paths = BTreeSet::new();
        let has_holds = holds::has_holds(snapshot);
        for person in &mut self.people {
            person.is_held = has_holds && snapshot.decisions.is_vetoed(&person.get_hold_key());
            person.choose_page();
            person.choose_name();
            person.path = if let Some(page) = person.page {
                page.path.clone()
            } else {
                let preferred_path = format!("{}/{}.html", paths::PEOPLE, paths::slugify(&person.name));
                snapshot.allocate_path(&preferred_path, &mut allocated_paths)
            };
        }
    }

    fn get_or_insert_person(&mut self, entity: &'a str) -> &mut Person<'a> {
        let index = *self.index_by_entity.entry(entity).or_insert_with(|| {
            *self.index_by_normal_form.entry(entity::normalize_entity(entity)).or_insert_with_key(|normal_form| {
                self.people.push(Person { entity: normal_form.clone(), ..Person::default() });
                self.people.len() - 1
            })
        });
        &mut self.people[index]
    }

    pub(super) fn list_people_in(&self, memory: &Memory) -> impl Iterator<Item = &Person<'a>> {
        let mut indexes: Vec<usize> =
            memory.list_person_entities().filter_map(|entity| self.index_by_entity.get(entity).copied()).collect();
        indexes.sort_unstable();
        indexes.dedup();
        indexes.into_iter().map(|index| &self.people[index])
    }
}

impl Person<'_> {
    pub(super) fn get_hold_key(&self) -> DecisionKey {
        holds::get_key("person", &self.entity, self.memories.iter().chain(&self.tasks).copied())
    }

    fn choose_page(&mut self) {
        let rank_page = |page: &Memory| {
            (
                page.list_person_entities().any(|name| entity::normalize_entity(name) == self.entity),
                page.get_meta(meta::PAGE).is_some(),
                page.has_additions,
            )
        };
        let best = (0..self.duplicate_pages.len()).rev().max_by_key(|index| rank_page(self.duplicate_pages[*index]));
        if let Some(index) = best {
            self.page = Some(self.duplicate_pages.remove(index));
        }
    }

    /// Prefers the spelling that a person would use in a sentence.
    fn choose_name(&mut self) {
        let format_name =
            |spelling: &str| collapse_whitespace(entity::split_entity(spelling).1).nfc().collect::<String>();
        let rank_spelling = |(spelling, count): &(&&str, &usize)| {
            let name = entity::split_entity(spelling).1;
            (
                !name.contains(['@', ',', '_']),
                !name.starts_with(char::is_lowercase),
                entity::normalize_entity(spelling) == self.entity,
                **count,
            )
        };
        let best =
            self.spelling_counts.iter().rev().max_by_key(rank_spelling).map(|(spelling, _)| format_name(spelling));
        self.name = best.or_else(|| self.page.map(|page| page.title.clone())).unwrap_or_default();
        let mut seen_names = BTreeSet::from([self.name.to_lowercase()]);
        let aliases = self.page.into_iter().flat_map(|page| page.list_meta_values(meta::ALIAS)).map(format_name);
        for name in self.spelling_counts.keys().map(|spelling| format_name(spelling)).chain(aliases) {
            if seen_names.insert(name.to_lowercase()) {
                self.other_names.push(name);
            }
        }
    }
}
