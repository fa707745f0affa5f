//! The table of all authored entity names, with the memories that use each.

use std::cmp::Reverse;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::person::PersonName;
use super::thing;
use crate::domain::format::{Memory, PageKind, entity, meta};

/// The number of memories sampled per name. The oldest are used, so that the result is stable as more are added.
const MAX_SAMPLE_MEMORIES: usize = 12;

/// One entity in normal form.
pub(crate) struct EntityName<'a> {
    pub entity: String,
    pub person: Option<PersonName>,
    /// Equal for equivalent spellings.
    pub equivalence_key: String,
    /// The memories that were written with it, in the order given.
    pub memories: Vec<&'a Memory>,
    /// Whether an earlier cycle rewrote a memory to it.
    pub is_established: bool,
    /// Whether a page declares aliases for it.
    pub has_aliases: bool,
    sample_memories: OnceLock<Vec<&'a Memory>>,
}

pub(super) struct NameTable<'a> {
    /// In descending order of specificity, so that each name is grouped before its short forms.
    pub names: Vec<EntityName<'a>>,
    /// `(alias, owner)`, sorted.
    pub aliases: Vec<(usize, usize)>,
    ids_by_spelling: FxHashMap<&'a str, usize>,
    ids_by_entity: FxHashMap<String, usize>,
}

impl<'a> EntityName<'a> {
    pub(crate) fn new(entity: String) -> Self {
        let (kind, name) = entity::split_entity(&entity);
        let person = entity::get_person_name(&entity).and_then(PersonName::parse);
        let key = match &person {
            Some(person) => person.compute_equivalence_key(),
            None if kind == entity::PERSON => name.to_owned(),
            None => thing::compute_equivalence_key(kind, name),
        };
        let equivalence_key = [kind, &key].join(":");
        Self {
            entity,
            person,
            equivalence_key,
            memories: Vec::new(),
            is_established: false,
            has_aliases: false,
            sample_memories: OnceLock::new(),
        }
    }

    pub(crate) fn get_sample_memories(&self) -> &[&'a Memory] {
        self.sample_memories.get_or_init(|| {
            let mut oldest = self.memories.clone();
            oldest.sort_unstable_by_key(|memory| (memory.created, memory.hash));
            oldest.truncate(MAX_SAMPLE_MEMORIES);
            oldest.shrink_to_fit();
            oldest
        })
    }
}

impl<'a> NameTable<'a> {
    pub(super) fn new(memories: impl Iterator<Item = &'a Memory>) -> Self {
        let mut table = Self {
            names: Vec::new(),
            aliases: Vec::new(),
            ids_by_spelling: FxHashMap::default(),
            ids_by_entity: FxHashMap::default(),
        };
        let mut established: FxHashSet<&str> = FxHashSet::default();
        for memory in memories {
            table.read_aliases(memory);
            for current in memory.entities.iter().filter(|_| memory.is_evidence()) {
                for authored in memory.list_spellings(current) {
                    if authored != current {
                        established.insert(current);
                    }
                    let id = table.intern_spelling(authored);
                    table.names[id].memories.push(memory);
                }
            }
        }
        for id in established.iter().filter_map(|entity| table.ids_by_entity.get(*entity)) {
            table.names[*id].is_established = true;
        }
        table.sort_by_specificity();
        table
    }

    /// `entity` may be spelled in any way.
    pub(super) fn find_id(&self, entity: &str) -> Option<usize> {
        self.ids_by_spelling.get(entity).or_else(|| self.ids_by_entity.get(&entity::normalize_entity(entity))).copied()
    }

    /// Whether one memory lists both `a` and `b`, which suggests two people.
    pub(super) fn has_co_occurrence(&self, a: usize, b: usize) -> bool {
        let (rare, other) = if self.names[a].memories.len() <= self.names[b].memories.len() { (a, b) } else { (b, a) };
        let lists_other = |memory: &&Memory| {
            let mut authored = memory.entities.iter().flat_map(|current| memory.list_spellings(current));
            authored.any(|spelling| self.ids_by_spelling.get(spelling) == Some(&other))
        };
        self.names[rare].memories.iter().any(lists_other)
    }

    fn intern_spelling(&mut self, authored: &'a str) -> usize {
        if let Some(&id) = self.ids_by_spelling.get(authored) {
            return id;
        }
        let id = self.intern_name(authored);
        self.ids_by_spelling.insert(authored, id);
        id
    }

    fn intern_name(&mut self, authored: &str) -> usize {
        *self.ids_by_entity.entry(entity::normalize_entity(authored)).or_insert_with_key(|entity| {
            self.names.push(EntityName::new(entity.clone()));
            self.names.len() - 1
        })
    }

    /// Reads aliases only from a trusted person page with exactly one person, so that two people are never merged by
    /// it.
    fn read_aliases(&mut self, memory: &Memory) {
        if memory.get_meta(meta::ALIAS).is_none()
            || memory.get_page_kind() != Some(PageKind::Person)
            || memory.is_untrusted()
        {
            return;
        }
        let mut people = memory.list_person_entities();
        let (Some(person), None) = (people.next(), people.next()) else { return };
        let owner = self.intern_name(memory.list_spellings(person).next().unwrap_or(person));
        self.names[owner].has_aliases = true;
        for alias in memory.list_meta_values(meta::ALIAS).filter(|alias| !alias.trim().is_empty()) {
            let alias = self.intern_name(&[entity::PERSON, entity::get_person_name(alias).unwrap_or(alias)].join(":"));
            if alias != owner {
                self.aliases.push((alias, owner));
            }
        }
    }

    fn sort_by_specificity(&mut self) {
        let mut names: Vec<_> = std::mem::take(&mut self.names).into_iter().enumerate().collect();
        names.sort_by_cached_key(|(_, name)| {
            (Reverse(name.person.as_ref().map(PersonName::compute_specificity)), name.entity.clone())
        });
        let mut new_ids = vec![0; names.len()];
        for (id, (old_id, name)) in names.into_iter().enumerate() {
            new_ids[old_id] = id;
            self.names.push(name);
        }
        for id in self.ids_by_spelling.values_mut().chain(self.ids_by_entity.values_mut()) {
            *id = new_ids[*id];
        }
        for (alias, owner) in &mut self.aliases {
            *alias = new_ids[*alias];
            *owner = new_ids[*owner];
        }
        self.aliases.sort_unstable();
        self.aliases.dedup();
    }
}
