//! Finds the store's entities that a sentence mentions.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::domain::format::{Memory, PageKind, entity, meta};
use crate::util::tokenize;

const MAX_NAME_WORDS: usize = 6;

#[derive(Default)]
pub(crate) struct MentionMatcher {
    /// `(case-folded name, entity)` pairs, by the normalised words of the name.
    entities_by_name: FxHashMap<String, Vec<(String, String)>>,
    given_names: FxHashSet<String>,
}

impl MentionMatcher {
    pub(crate) fn from_memories<'a>(memories: impl Iterator<Item = &'a Memory>) -> Self {
        let mut matcher = Self::default();
        let mut seen = FxHashSet::default();
        for memory in memories {
            for authored_entity in &memory.entities {
                if seen.insert(authored_entity.as_str()) {
                    matcher.add_name(entity::split_entity(authored_entity).1, authored_entity);
                }
            }
            if let (Some(PageKind::Person), [person]) = (memory.get_page_kind(), &memory.entities[..]) {
                for alias in memory.list_meta_values(meta::ALIAS).filter(|alias| alias.contains(' ')) {
                    matcher.add_name(alias, person);
                }
            }
        }
        matcher
    }

    fn add_name(&mut self, name: &str, authored_entity: &str) {
        let key = tokenize::normalize_phrase(name);
        if entity::get_person_name(authored_entity).is_some()
            && let Some(given_name) = key.split_whitespace().next()
        {
            self.given_names.insert(given_name.to_owned());
        }
        self.entities_by_name
            .entry(key.trim().to_owned())
            .or_default()
            .push((tokenize::fold_case(name), entity::normalize_entity(authored_entity)));
    }

    /// Returns the entities that `text` mentions, preferring the longest name. A lone given name is returned as
    /// written, for entity resolution to resolve.
    pub(crate) fn find_entities(&self, text: &str) -> Vec<String> {
        let segmented = tokenize::segment_unspaced_scripts(text);
        let folded = tokenize::fold_case(text);
        let words: Vec<&str> = tokenize::split_words(&segmented).collect();
        let folded_words: Vec<String> = words.iter().map(|word| tokenize::fold_case(word)).collect();
        let is_capitalised = |index: usize| words.get(index).is_some_and(|word| word.starts_with(char::is_uppercase));
        let mut entities = Vec::new();
        let mut index = 0;
        while index < words.len() {
            // "will", "go" and "may" are names only with a capital.
            let is_name = !tokenize::is_stop_word(&folded_words[index]) && is_capitalised(index);
            let longest = (1..=MAX_NAME_WORDS.min(words.len() - index)).rev().find_map(|word_count| {
                let is_match = |(name, entity): &&(String, String)| {
                    let is_distinct =
                        name.len() >= 4 && entity::get_person_name(entity).is_none() && !tokenize::is_stop_word(name);
                    folded.contains(name) && (word_count > 1 || is_name || is_distinct)
                };
                let (_, entity) = self
                    .entities_by_name
                    .get(&folded_words[index..index + word_count].join(" "))?
                    .iter()
                    .filter(is_match)
                    .max_by_key(|(name, _)| name.len())?;
                Some((word_count, entity.clone()))
            });
            if let Some((word_count, entity)) = longest {
                entities.push(entity);
                index += word_count;
                continue;
            }
            if is_name && !is_capitalised(index + 1) && self.given_names.contains(&folded_words[index]) {
                entities.push(format!("{}:{}", entity::PERSON, words[index]));
            }
            index += 1;
        }
        entities.sort();
        entities.dedup();
        entities
    }
}
