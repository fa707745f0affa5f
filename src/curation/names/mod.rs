//! Entity resolution: groups the names of one person or thing, and picks a canonical name for each group.
//!
//! The input is always the authored names, so a merge by an earlier cycle can be reversed.

mod candidates;
mod evidence;
mod grouping;
mod lexicon;
mod matching;
mod person;
mod spelling;
mod table;
#[cfg(test)]
mod tests;
mod thing;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use grouping::NameGrouping;
pub(crate) use grouping::UnresolvedReason;
pub(crate) use matching::MatchRule;
pub(crate) use table::EntityName;
use table::NameTable;

use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::decisions::Decisions;
use crate::domain::format::Memory;
use crate::util::text::compute_short_digest;

/// Decisions outlive `forget`, so their keys contain a hash instead of the name.
fn hash_entity(entity: &str) -> String {
    compute_short_digest(entity, 16)
}

/// Returns the key of the decision on whether the normalised entities `a` and `b` are the same.
pub(crate) fn build_decision_key(a: &str, b: &str) -> DecisionKey {
    DecisionKind::SameEntity.to_key(format!("{}:{}", hash_entity(a.min(b)), hash_entity(a.max(b))))
}

fn list_answers(name_table: &NameTable<'_>, decisions: &Decisions) -> Vec<(usize, usize, bool)> {
    let entity_decisions = decisions.list_by_kind(DecisionKind::SameEntity);
    if entity_decisions.is_empty() {
        return Vec::new();
    }
    let ids: FxHashMap<String, usize> =
        name_table.names.iter().map(|name| hash_entity(&name.entity)).zip(0..).collect();
    let parse_answer = |(pair, is_same): (&str, bool)| {
        let (a, b) = pair.split_once(':')?;
        Some((*ids.get(a)?, *ids.get(b)?, is_same))
    };
    entity_decisions.into_iter().filter_map(parse_answer).collect()
}

/// Two names that may refer to one entity, for the user to decide.
pub(crate) struct UnresolvedMatch<'r, 'a> {
    pub name: &'r EntityName<'a>,
    /// The canonical name of the group that it may belong to.
    pub candidate: &'r EntityName<'a>,
    pub reason: UnresolvedReason,
}

pub(crate) struct EntityResolution<'a> {
    name_table: NameTable<'a>,
    canonical_ids: Vec<usize>,
    /// The names merged into each canonical one, itself included. Only for groups of two or more.
    groups: FxHashMap<usize, Vec<usize>>,
    rules: FxHashMap<usize, MatchRule>,
    unresolved_matches: Vec<(usize, usize, UnresolvedReason)>,
}

impl<'a> EntityResolution<'a> {
    /// `memories` is the whole store, archive included, so that archiving a memory changes no verdict.
    pub(crate) fn new(memories: impl Iterator<Item = &'a Memory>, decisions: &Decisions) -> Self {
        let name_table = NameTable::new(memories);
        let NameGrouping { members, rules, unresolved_matches, .. } =
            NameGrouping::new(&name_table, &list_answers(&name_table, decisions));
        let mut canonical_ids: Vec<usize> = (0..name_table.names.len()).collect();
        for (&group_id, group) in &members {
            let best_id = group.iter().max_by_key(|&&id| (compute_canonical_rank(&name_table.names[id]), Reverse(id)));
            for &id in group {
                canonical_ids[id] = best_id.copied().unwrap_or(group_id);
            }
        }
        let groups = members.into_iter().map(|(group_id, group)| (canonical_ids[group_id], group)).collect();
        Self { name_table, canonical_ids, groups, rules, unresolved_matches }
    }

    /// Returns the canonical entity for `authored`, or `None` if no memory uses that name.
    pub(crate) fn get_canonical(&self, authored: &str) -> Option<&str> {
        Some(&self.name_table.names[self.canonical_ids[self.name_table.find_id(authored)?]].entity)
    }

    /// Returns the normal form of `authored` and the rule that merged it, or `None` if it was not merged into another
    /// name.
    pub(crate) fn get_merge_rule(&self, authored: &str) -> Option<(&str, MatchRule)> {
        let id = self.name_table.find_id(authored).filter(|&id| self.canonical_ids[id] != id)?;
        let name = &self.name_table.names[id];
        let canonical_name = &self.name_table.names[self.canonical_ids[id]];
        let rule = [id, self.canonical_ids[id]].iter().filter_map(|id| self.rules.get(id)).min().copied();
        Some((
            &name.entity,
            rule.filter(|_| name.equivalence_key != canonical_name.equivalence_key).unwrap_or(MatchRule::Plain),
        ))
    }

    /// Returns the normalised names in the group of `entity`; none if it is not merged with another.
    pub(crate) fn list_group_members(&self, entity: &str) -> impl Iterator<Item = &str> {
        let members = self.name_table.find_id(entity).and_then(|id| self.groups.get(&self.canonical_ids[id]));
        members.into_iter().flatten().map(|&id| self.name_table.names[id].entity.as_str())
    }

    pub(crate) fn list_unresolved_matches(&self) -> impl Iterator<Item = UnresolvedMatch<'_, 'a>> {
        let get_canonical_name = |id: usize| &self.name_table.names[self.canonical_ids[id]];
        self.unresolved_matches.iter().map(move |&(name, candidate, reason)| UnresolvedMatch {
            name: get_canonical_name(name),
            candidate: get_canonical_name(candidate),
            reason,
        })
    }
}

/// Returns a sort key that is greater for a better canonical name. An established name is replaced only by a better
/// kind of name, never by a more frequent one.
fn compute_canonical_rank(name: &EntityName<'_>) -> impl Ord {
    let (full_word_count, is_display_form) =
        name.person.as_ref().map_or((0, false), |person| (person.count_full_words().min(2), person.is_display_form));
    let is_accented = name.person.as_ref().is_some_and(|person| person.is_latin) && !name.entity.is_ascii();
    let is_handle = name.person.as_ref().is_some_and(|person| person.is_handle);
    (
        name.has_aliases,
        !is_handle,
        full_word_count,
        is_display_form,
        name.is_established,
        is_accented,
        name.memories.len(),
        !name.entity.contains('_'),
        name.entity.len(),
    )
}
