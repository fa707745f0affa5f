//! The filter that selects the memories of a search, a list or a pack, and its translation to a [`SearchScope`].

use std::collections::BTreeMap;

use anyhow::Result;
use strum::VariantArray;

use crate::domain::format::{MemoryType, entity};
use crate::storage::index::{Index, Label, LabelSet, SearchScope, WorkspaceDirectories, searchable};
use crate::util::error::RequestError;
use crate::util::time::{Time, Zone};

const MAX_VALUES: usize = 100;
/// How many memories with an alias are read to find the entities that it names.
const MAX_ALIAS_MEMORIES: usize = 8;

/// The default leaves out tasks, and what was superseded, has expired or was archived by hand.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Any of these.
    pub kinds: Vec<MemoryType>,
    pub workspace: Option<String>,
    /// With a workspace, also admits what belongs to none, except pages, which mix workspaces.
    pub include_shared: bool,
    /// Any of these.
    pub tags: Vec<String>,
    /// `type:name` or a bare name, under any of its spellings.
    pub entity: Option<String>,
    /// `name=value`: any of the values given for each name.
    pub facets: Vec<String>,
    pub session: Option<String>,
    /// It happened at this time or later.
    pub after: Option<Time>,
    /// It happened before this time.
    pub before: Option<Time>,
    /// What was true at this time, superseded since or not.
    pub as_of: Option<Time>,
    pub include_archived: bool,
}

impl Filter {
    /// Whether any field restricts the results more than the default filter does.
    pub fn is_narrow(&self) -> bool {
        !(self.kinds.is_empty() && self.tags.is_empty() && self.facets.is_empty())
            || [&self.workspace, &self.entity, &self.session].iter().any(|value| value.is_some())
            || self.after.or(self.before).or(self.as_of).is_some()
    }

    pub fn build_scope<'a>(&self, index: &'a Index, now: Time, zone: &'a Zone) -> Result<SearchScope<'a>> {
        if self.tags.len().max(self.facets.len()) > MAX_VALUES {
            return Err(RequestError::Invalid(format!("give at most {MAX_VALUES} tags and {MAX_VALUES} facets")).into());
        }
        let is_requested = |kind: &MemoryType| {
            if self.kinds.is_empty() { *kind != MemoryType::Task } else { self.kinds.contains(kind) }
        };
        let mut scope = SearchScope::new(index, zone, MemoryType::VARIANTS.iter().copied().filter(is_requested));
        if let Some(time) = self.as_of {
            scope = scope.filter_as_of(time);
        } else if !self.include_archived {
            scope = scope.filter_searchable_at(now);
        }
        if let Some(start) = self.after {
            scope = scope.filter_since(start);
        }
        if let Some(end) = self.before {
            scope = scope.filter_before(end);
        }
        for facets in self.group_facets_by_name()? {
            scope = scope.filter_by_any_label(facets);
        }
        scope = scope.filter_by_any_label(self.tags.iter().map(|tag| Label::Tag(tag)).collect());
        if let Some(name) = &self.workspace {
            let directories = WorkspaceDirectories::new(index).find_directories(name)?;
            let mut labels: LabelSet = directories.iter().map(|directory| Label::Workspace(directory)).collect();
            if self.include_shared {
                labels.add(Label::Shared);
            }
            scope = scope.filter_by_any_label(labels);
        }
        if let Some(name) = &self.entity {
            scope = scope.filter_by_any_label(list_entity_labels(index, name)?);
        }
        if let Some(session) = &self.session {
            scope = scope.filter_by_any_label(LabelSet::from_iter([Label::Session(session)]));
        }
        Ok(scope)
    }

    fn group_facets_by_name(&self) -> Result<Vec<LabelSet>> {
        let mut by_name = BTreeMap::<String, LabelSet>::new();
        for facet in &self.facets {
            let (name, value) =
                facet.split_once('=').ok_or_else(|| RequestError::Invalid("write a facet as name=value".to_owned()))?;
            by_name.entry(name.trim().to_lowercase()).or_default().add(Label::Facet(name, value));
        }
        Ok(by_name.into_values().collect())
    }
}

/// Returns the entities that have the alias `name`, which has no type prefix.
pub(super) fn find_entities_by_alias(index: &Index, name: &str) -> Result<Vec<String>> {
    let memories = index.list_searchable_by_label(Label::Alias(name), MAX_ALIAS_MEMORIES)?;
    let name = searchable::to_search_phrase(name);
    let aliases = memories
        .iter()
        .flat_map(searchable::list_aliases)
        .filter(|(alias, _)| searchable::to_search_phrase(alias) == name);
    let mut entities: Vec<String> = aliases.map(|(_, entity)| entity::normalize_entity(entity)).collect();
    entities.sort_unstable();
    entities.dedup();
    Ok(entities)
}

fn list_entity_labels(index: &Index, requested_entity: &str) -> Result<LabelSet> {
    let normalized = entity::normalize_entity(requested_entity);
    let (kind, name) = entity::split_entity(&normalized);
    let is_bare = !normalized.contains(':');
    let mut entities = find_entities_by_alias(index, name)?;
    entities.retain(|entity| is_bare || entity::split_entity(entity).0 == kind);
    if is_bare {
        entities.extend(index.list_entity_types(MAX_VALUES)?.iter().map(|kind| format!("{kind}:{name}")));
    }
    Ok(entities.iter().chain([&normalized]).map(|entity| Label::Entity(entity)).collect())
}
