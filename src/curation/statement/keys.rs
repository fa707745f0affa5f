//! Cheap blocking keys that two claims share if they may be equivalent or in conflict.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::lexicon;
use crate::util::tokenize::{self, Term};

/// Words that the comparison drops or treats as grammar, and the fragments of split contractions.
const IGNORED_WORDS: &str = "file near beside longer next anymore still cannot isn aren wasn weren don doesn didn hasn haven hadn \
                      shouldn wouldn couldn mustn live store keep";

/// The canonical term for each term, or `None` if it is ignored.
static CANONICAL_TERMS: LazyLock<FxHashMap<Term, Option<Term>>> = LazyLock::new(|| {
    let list_ignored_words =
        || IGNORED_WORDS.split_whitespace().chain(lexicon::NEGATIONS.split(' ')).chain(lexicon::list_antonyms());
    // A synonym of a stop word must be ignored like the stop word.
    let stop_words = lexicon::list_variable_words().filter(|word| tokenize::is_stop_word(word));
    let ignored_keys: FxHashSet<String> =
        list_ignored_words().chain(stop_words).map(lexicon::to_canonical_key).collect();
    let build_entry = |word: &str| {
        let key = lexicon::to_canonical_key(word);
        let is_ignored = ignored_keys.contains(&key) || lexicon::parse_number_word(word).is_some();
        (tokenize::hash_term(word), (!is_ignored).then(|| tokenize::hash_term(&key)))
    };
    let digits = (0..=20).map(|number: u8| (tokenize::hash_term(&number.to_string()), None));
    lexicon::list_variable_words().chain(list_ignored_words()).map(build_entry).chain(digits).collect()
});

/// Adds `item` to an order-independent hash. The mixing makes collisions between different sets unlikely.
pub(super) fn add_to_hash(sum: u64, item: impl Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(item);
    sum.wrapping_add((hash ^ (hash >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(31).wrapping_mul(hash | 1))
}

/// Returns a key shared by a claim's rewordings, negations and opposites. `terms` come from
/// [`tokenize::extract_terms`].
pub(crate) fn compute_topic_key(terms: &[Term]) -> u64 {
    let table = &*CANONICAL_TERMS;
    terms.iter().filter_map(|term| table.get(term).copied().unwrap_or(Some(*term))).fold(0, add_to_hash)
}

/// Returns a key shared by claims that differ only in names, numbers, units, or their first or last word.
pub(crate) fn compute_frame_key(claim: &str) -> u64 {
    let claim = tokenize::segment_unspaced_scripts(claim);
    let mut chunks = claim.split_ascii_whitespace();
    chunks.next();
    chunks.next_back();
    let is_frame_word = |word: &&str| {
        // Short words are mostly grammar, which rewording changes.
        word.len() > 3 - usize::from(!word.is_ascii())
            && !word.starts_with(char::is_uppercase)
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || !byte.is_ascii())
            && lexicon::find_exclusive_set(word).is_none()
            && lexicon::parse_number_word(word).is_none()
    };
    let words = chunks.map(|chunk| chunk.trim_end_matches([',', ';', ':'])).filter(is_frame_word);
    words.map(|word| lexicon::strip_negative_prefix(word).trim_end_matches('s')).fold(0, add_to_hash)
}
