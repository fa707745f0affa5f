//! Appends a qualifier to a new memory whose content hash is already taken.

use super::variant::{MARKER_ATTRIBUTE, MARKER_VALUE};
use super::{ContentHash, Draft, ParseError, entity, markup, paths};
use crate::util::text::truncate_at_word;

const MAX_QUALIFIER_CHARS: usize = 200;

impl Draft {
    /// Appends a qualifier if `is_taken` holds for the content hash, and returns the final hash.
    ///
    /// The qualifier lists `workspace`, the entities and `date`, plus an ordinal if the hash is still taken.
    pub fn make_hash_unique<E: From<ParseError>>(
        &mut self,
        workspace: Option<&str>,
        date: jiff::civil::Date,
        mut is_taken: impl FnMut(&ContentHash) -> Result<bool, E>,
    ) -> Result<ContentHash, E> {
        let hash = self.compute_hash()?;
        if !is_taken(&hash)? {
            return Ok(hash);
        }
        let entity_names = self.entities.iter().map(|entity| entity::split_entity(entity).1);
        let names = truncate_at_word(
            &workspace.into_iter().chain(entity_names).collect::<Vec<_>>().join(", "),
            MAX_QUALIFIER_CHARS,
        );
        let label = if names.is_empty() { date.to_string() } else { format!("{names}, {date}") };
        let unqualified = std::mem::take(&mut self.article);
        let mut set_qualifier = |ordinal: u64| {
            let label = if ordinal == 1 { label.clone() } else { format!("{label}, {ordinal}") };
            self.article = format!(
                "{unqualified}\n<p><cite {MARKER_ATTRIBUTE}=\"{MARKER_VALUE}\">({})</cite></p>",
                markup::escape_text(&label)
            );
            self.compute_hash()
        };
        let ordinal = paths::find_free_ordinal(|ordinal| Ok::<_, E>(!is_taken(&set_qualifier(ordinal)?)?))?;
        Ok(set_qualifier(ordinal)?)
    }
}
