//! Equivalence of non-person names. One letter makes another service or host, so only formatting may differ.

use super::{lexicon, spelling};

const SEPARATORS: [char; 3] = [' ', '-', '_'];

/// Entity types whose names are machine-read, so that `a-b` and `a_b` differ.
const EXACT_TYPES: [&str; 14] = [
    "file", "path", "dir", "folder", "url", "branch", "env", "var", "flag", "function", "symbol", "table", "column",
    "email",
];
const ORGANISATION_TYPES: [&str; 7] =
    ["org", "organization", "organisation", "company", "vendor", "customer", "client"];

/// Returns a key that is equal for equivalent spellings. `kind` and `name` are in normal form.
pub(super) fn compute_equivalence_key(kind: &str, name: &str) -> String {
    if EXACT_TYPES.contains(&kind) {
        return name.to_owned();
    }
    let name = spelling::strip_accents(name).replace('’', "'");
    let key = if ORGANISATION_TYPES.contains(&kind) {
        let words = name.split([' ', ',']).map(|word| word.trim_end_matches('.'));
        remove_separators(
            &words.map(|word| lexicon::get_legal_form(word).unwrap_or(word)).collect::<Vec<_>>().join(" "),
        )
    } else if name.contains('/') || name.split('.').skip(1).any(|part| part.starts_with(char::is_alphabetic)) {
        name
    } else {
        remove_separators(&name)
    };
    lexicon::expand_abbreviation(kind, &key).map_or(key, str::to_owned)
}

/// Removes separators, unless `name` starts or ends with one. Those between digits are significant, and become `-`.
fn remove_separators(name: &str) -> String {
    if name.starts_with(SEPARATORS) || name.ends_with(SEPARATORS) {
        return name.to_owned();
    }
    let mut key = String::with_capacity(name.len());
    for part in name.split(SEPARATORS) {
        if key.ends_with(char::is_numeric) && part.starts_with(char::is_numeric) {
            key.push('-');
        }
        key.push_str(part);
    }
    key
}
