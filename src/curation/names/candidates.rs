//! Finds candidate pairs of person names with blocking keys, without comparing all pairs.

use super::person::PersonName;
use super::{lexicon, matching, spelling};

/// How many more specific names are tried for one key. A short form that has more is ambiguous anyway.
const MAX_CANDIDATES_PER_KEY: usize = 12;

/// A name is compared with the more specific names that are indexed under a key which it queries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BlockingKeyRole {
    Indexed,
    Query,
    Both,
}

#[derive(Default)]
pub(super) struct CandidatePairs {
    /// `(id, more_specific_id)`, sorted.
    pairs: Vec<(u32, u32)>,
    /// The ids whose candidates were truncated to `MAX_CANDIDATES_PER_KEY`, sorted.
    truncated_ids: Vec<u32>,
}

impl CandidatePairs {
    /// `people` must have ascending ids, with the most specific name first.
    pub(super) fn from_people<'a>(people: impl Iterator<Item = (usize, &'a PersonName)>) -> Self {
        let mut keys: Vec<(u64, u32, BlockingKeyRole)> = Vec::new();
        for (id, person) in people {
            emit_blocking_keys(person, |parts, role| keys.push((hash_parts(parts), id as u32, role)));
        }
        keys.sort_unstable();
        keys.dedup();
        let mut candidates = Self::default();
        let mut indexed_ids = Vec::new();
        for block in keys.chunk_by(|a, b| a.0 == b.0).filter(|block| block.len() > 1) {
            indexed_ids.clear();
            for &(_, id, role) in block {
                if role != BlockingKeyRole::Indexed {
                    let matching_ids =
                        indexed_ids.iter().take(MAX_CANDIDATES_PER_KEY).filter(|&&other_id| other_id != id);
                    candidates.pairs.extend(matching_ids.map(|&other_id| (id, other_id)));
                    if role == BlockingKeyRole::Query && indexed_ids.len() > MAX_CANDIDATES_PER_KEY {
                        candidates.truncated_ids.push(id);
                    }
                }
                if role != BlockingKeyRole::Query {
                    indexed_ids.push(id);
                }
            }
        }
        candidates.pairs.sort_unstable();
        candidates.pairs.dedup();
        candidates.truncated_ids.sort_unstable();
        candidates
    }

    pub(super) fn list_more_specific(&self, id: usize) -> impl Iterator<Item = usize> {
        let start = self.pairs.partition_point(|pair| (pair.0 as usize) < id);
        self.pairs[start..].iter().take_while(move |pair| pair.0 as usize == id).map(|pair| pair.1 as usize)
    }

    pub(super) fn is_truncated(&self, id: usize) -> bool {
        self.truncated_ids.binary_search(&(id as u32)).is_ok()
    }
}

/// Returns the FNV-1a hash of the concatenated `parts`.
fn hash_parts(parts: &[&str]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

fn emit_blocking_keys(person: &PersonName, mut emit: impl FnMut(&[&str], BlockingKeyRole)) {
    let words = &person.words;
    let first = &words[0];
    let last = &words[words.len() - 1];
    if words.len() == 1 {
        emit(&[&first.letters], BlockingKeyRole::Query);
        emit(&["~", &first.phonetic_key], BlockingKeyRole::Both);
        return;
    }
    emit(&words.iter().map(|word| word.letters.as_str()).collect::<Vec<_>>(), BlockingKeyRole::Both);
    let mut phonetic_keys: Vec<&str> = words.iter().map(|word| word.phonetic_key.as_str()).chain(["~"]).collect();
    phonetic_keys.sort_unstable();
    emit(&phonetic_keys, BlockingKeyRole::Both);
    emit(&[&first.letters], BlockingKeyRole::Indexed);
    emit(&[&last.letters], BlockingKeyRole::Indexed);
    for (parts, _) in matching::generate_handles(words) {
        emit(&parts, BlockingKeyRole::Indexed);
    }

    for (index, given) in words.iter().enumerate().take(3) {
        for surname in &words[index + 1..] {
            emit(&[&given.phonetic_key, " ", &surname.phonetic_key], BlockingKeyRole::Indexed);
        }
    }
    for surname in &words[1..] {
        emit(&[first.get_initial(), " ", &surname.phonetic_key], BlockingKeyRole::Indexed);
        emit(&[&first.letters, " ", &surname.phonetic_key], BlockingKeyRole::Indexed);
    }
    emit(&[&first.phonetic_key, " ", last.get_initial()], BlockingKeyRole::Indexed);
    emit(&[&first.phonetic_key, " ", &last.phonetic_key], BlockingKeyRole::Query);
    for formal in lexicon::get_formal_names(&first.letters) {
        emit(&[formal, " ", &last.phonetic_key], BlockingKeyRole::Both);
    }
    if lexicon::is_given_name(&first.letters) {
        emit(&[&first.letters, " ", &last.phonetic_key], BlockingKeyRole::Query);
    }
    if first.is_initial() || last.is_initial() {
        return;
    }
    for [head, tail] in spelling::generate_deletion_variants(&first.letters) {
        emit(&[head, tail, "?", &last.letters], BlockingKeyRole::Both);
    }
    for [head, tail] in spelling::generate_deletion_variants(&last.letters) {
        emit(&[&first.letters, "?", head, tail], BlockingKeyRole::Both);
    }
}
