//! What the index keeps of a memory so that search can find it.

use std::borrow::Cow;

use crate::domain::format::{Memory, PageKind, entity, meta};
use crate::util::time::Time;
use crate::util::tokenize;

/// Prepares `text` for FTS5, whose tokeniser neither normalises nor splits unspaced scripts.
pub(crate) fn normalize_for_fts(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(tokenize::segment_unspaced_scripts(&tokenize::fold_case(text)).into_owned())
    }
}

/// The folded words of `text`, with one space between them.
pub(crate) fn to_search_phrase(text: &str) -> String {
    tokenize::normalize_phrase(text).trim_matches(' ').to_owned()
}

/// Returns `text`, or only the claim if `memory` is a page that just repeats the memories that it cites.
pub(crate) fn get_own_text<'a>(memory: &'a Memory, text: &'a str) -> &'a str {
    if memory.get_meta(meta::DIGEST).is_some() && !memory.has_additions { &memory.claim } else { text }
}

/// Joins the entity names, aliases and tags of `memory`, which search treats as part of its text.
pub(crate) fn join_searchable_names(memory: &Memory) -> String {
    let spellings = memory.entities.iter().map(|entity| entity::split_entity(entity).1);
    let aliases = list_aliases(memory).map(|(alias, _)| alias);
    let titles = memory.list_meta_values(meta::ALIAS).filter(|_| memory.get_page_kind().is_none());
    spellings.chain(aliases).chain(titles).chain(memory.tags.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
}

/// Returns the (alias, entity) pairs of `memory`.
pub(crate) fn list_aliases(memory: &Memory) -> impl Iterator<Item = (&str, &str)> {
    let entity_aliases = memory
        .entities
        .iter()
        .flat_map(|entity| memory.list_spellings(entity).map(move |name| (name, entity.as_str())));
    let person = memory.list_person_entities().next().filter(|_| memory.get_page_kind() == Some(PageKind::Person));
    let person_aliases =
        person.into_iter().flat_map(|person| memory.list_meta_values(meta::ALIAS).map(move |name| (name, person)));
    entity_aliases.chain(person_aliases).map(|(name, entity)| (entity::split_entity(name).1, entity)).filter(
        |(name, entity)| {
            let canonical = entity::split_entity(entity).1;
            !name.eq_ignore_ascii_case(canonical) && to_search_phrase(name) != to_search_phrase(canonical)
        },
    )
}

pub(super) fn has_same_words(old: &Memory, new: &Memory) -> bool {
    (old.hash, &old.title, old.has_additions) == (new.hash, &new.title, new.has_additions)
        && join_searchable_names(old).eq_ignore_ascii_case(&join_searchable_names(new))
}

/// Whether a search without `include_archived` shows `memory`.
pub(crate) fn is_searchable(memory: &Memory) -> bool {
    memory.is_current() && memory.get_successor_path().is_none()
}

/// Returns when search stops showing it: at its `valid-until`, or at the end of its reprieve.
pub(super) fn get_served_until(memory: &Memory) -> Option<Time> {
    let until = memory.get_meta_time(meta::VALID_UNTIL)?;
    Some(memory.get_meta_time(meta::REPRIEVED_UNTIL).map_or(until, |reprieved_until| reprieved_until.max(until)))
}

pub(super) fn get_end_time(memory: &Memory) -> Option<Time> {
    let get_withdrawal_time =
        || (!is_searchable(memory)).then(|| memory.get_meta_time(meta::ARCHIVED).unwrap_or(memory.updated));
    memory.get_meta_time(meta::VALID_UNTIL).or_else(get_withdrawal_time)
}
