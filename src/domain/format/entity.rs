//! Entities: `type:name`, split at the first colon.

use unicode_normalization::UnicodeNormalization;

use crate::util::text::collapse_whitespace;

pub(crate) const PERSON: &str = "person";

/// Returns the trimmed type and name. If either is empty, the type is `unknown`.
pub(crate) fn split_entity(entity: &str) -> (&str, &str) {
    match entity.split_once(':').map(|(entity_type, name)| (entity_type.trim(), name.trim())) {
        Some((entity_type, name)) if !entity_type.is_empty() && !name.is_empty() => (entity_type, name),
        _ => ("unknown", entity.trim()),
    }
}

/// Returns `entity` in NFC and lower case, with whitespace collapsed and none around the colon.
pub(crate) fn normalize_entity(entity: &str) -> String {
    let lowercase_entity =
        if entity.is_ascii() { entity.to_ascii_lowercase() } else { entity.to_lowercase().nfc().collect() };
    match lowercase_entity.split_once(':') {
        Some((entity_type, name)) => [collapse_whitespace(entity_type), collapse_whitespace(name)].join(":"),
        None => collapse_whitespace(&lowercase_entity),
    }
}

/// Returns the name if `entity` has the type `person` and a non-blank name.
pub(crate) fn get_person_name(entity: &str) -> Option<&str> {
    let (entity_type, name) = split_entity(entity);
    entity_type.eq_ignore_ascii_case(PERSON).then_some(name)
}
