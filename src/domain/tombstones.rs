//! Tombstones: the digests by which a forgotten text is recognised. They contain none of its words.
//!
//! A tombstone is the key `forget:<content hash>`. Its trace is a second key, `forget-trace:<content hash>:<items>`,
//! which counts only while the first does. The items are separated by commas:
//!
//! | Item | Stands for |
//! |---|---|
//! | `w<word count>.<digest>` | A sentence, whatever its case, punctuation or surroundings |
//! | `x<digest>` | A sentence on the same subject in a message that the memory came from. It is kept out of events only |
//! | `p<digest>` | A file name that the memory has had |
//! | `e<id>` | An event that the memory came from, and that only another clone holds. That clone finds the related sentences |
//! | `m` | It was no task, so a copy with its content hash is the same memory |

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use uuid::Uuid;

use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::format::{ContentHash, Memory, paths};
use crate::util::text::{compute_short_digest, strip_control_sequences};
use crate::util::tokenize;

/// A shorter sentence is recognised only as a whole one, since its words also occur in unrelated text.
pub(crate) const MIN_EMBEDDED_WORDS: usize = 3;
/// A longer sentence is recognised by its start, which bounds the number of window lengths to try.
const MAX_WINDOW_WORDS: usize = 32;
/// The base of the polynomial hash over words. Digests are stored, so it must never change.
const HASH_BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// The inputs from which the digests of a new tombstone are computed.
#[derive(Default)]
pub(crate) struct TombstoneTrace {
    pub sentences: Vec<String>,
    pub event_sentences: Vec<String>,
    pub paths: BTreeSet<String>,
    pub event_ids: Vec<Uuid>,
    pub is_task: bool,
}

impl TombstoneTrace {
    /// Returns the decision keys that forget the memory with `hash`.
    pub(crate) fn to_keys(&self, hash: &ContentHash) -> [DecisionKey; 2] {
        let mut items = BTreeSet::new();
        for sentence in &self.sentences {
            let prefixes = hash_prefixes(sentence);
            let word_count = (prefixes.len() - 1).min(MAX_WINDOW_WORDS);
            if word_count > 0 {
                items.insert(format!("w{word_count}.{:016x}", prefixes[word_count]));
            }
        }
        items.extend(self.event_sentences.iter().map(|sentence| format!("x{:016x}", hash_words(sentence))));
        items.extend(self.paths.iter().map(|path| format!("p{}", digest_file_name(path))));
        items.extend(self.event_ids.iter().map(|id| format!("e{id}")));
        if !self.is_task {
            items.insert("m".to_owned());
        }
        [
            DecisionKind::Forget.to_key(hash),
            DecisionKind::ForgetTrace.to_key(format!("{hash}:{}", Vec::from_iter(items).join(","))),
        ]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tombstones {
    /// The keys that are in force, sorted.
    keys: Vec<DecisionKey>,
    hashes: FxHashSet<ContentHash>,
    memory_hashes: BTreeSet<ContentHash>,
    /// By word count, then by digest: the tombstone that has such a sentence.
    sentences: BTreeMap<usize, FxHashMap<u64, ContentHash>>,
    event_sentence_digests: FxHashSet<u64>,
    file_name_digests: FxHashSet<String>,
    event_ids: BTreeSet<Uuid>,
}

impl Tombstones {
    pub fn is_key(key: &DecisionKey) -> bool {
        key.has_kind(DecisionKind::Forget) || key.has_kind(DecisionKind::ForgetTrace)
    }

    /// Reads the output of [`Self::format_keys`].
    pub fn parse_keys(text: &str) -> Self {
        let keys: Vec<DecisionKey> = text.lines().map(DecisionKey::from_stored).collect();
        Self::from_keys(keys.iter())
    }

    /// `keys` are the decisions that say yes. Those of other kinds are ignored.
    pub fn from_keys<'a>(keys: impl Iterator<Item = &'a DecisionKey> + Clone) -> Self {
        let mut tombstones = Self::default();
        for key in keys.clone() {
            if let Some(hash) = key.get_subject(DecisionKind::Forget).and_then(ContentHash::parse) {
                tombstones.hashes.insert(hash);
                tombstones.keys.push(key.to_owned());
            }
        }
        let mut trace_keys: Vec<&DecisionKey> = keys.filter(|key| key.has_kind(DecisionKind::ForgetTrace)).collect();
        trace_keys.sort_unstable();
        for key in trace_keys {
            let Some((hash, items)) =
                key.get_subject(DecisionKind::ForgetTrace).and_then(|subject| subject.rsplit_once(':'))
            else {
                continue;
            };
            if let Some(hash) = ContentHash::parse(hash).filter(|hash| tombstones.hashes.contains(hash)) {
                for item in items.split(',') {
                    tombstones.add_item(hash, item);
                }
                tombstones.keys.push(key.to_owned());
            }
        }
        tombstones.keys.sort_unstable();
        tombstones
    }

    /// Returns `None` for an item that this version does not know.
    fn add_item(&mut self, hash: ContentHash, item: &str) -> Option<()> {
        match item.split_at_checked(1)? {
            ("w", sentence) => {
                let (word_count, digest) = sentence.split_once('.')?;
                let word_count = word_count.parse().ok().filter(|count| (1..=MAX_WINDOW_WORDS).contains(count))?;
                self.sentences.entry(word_count).or_default().insert(u64::from_str_radix(digest, 16).ok()?, hash);
            }
            ("x", digest) => {
                self.event_sentence_digests.insert(u64::from_str_radix(digest, 16).ok()?);
            }
            ("p", digest) => {
                self.file_name_digests.insert(digest.to_owned());
            }
            ("e", id) => {
                self.event_ids.insert(id.parse().ok()?);
            }
            ("m", "") => {
                self.memory_hashes.insert(hash);
            }
            _ => return None,
        }
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Returns the keys that are in force, one to a line.
    pub fn format_keys(&self) -> String {
        self.keys.iter().map(DecisionKey::as_str).collect::<Vec<_>>().join("\n")
    }

    /// Returns a digest that changes whenever a tombstone is added or withdrawn; empty if there are none.
    pub fn get_version(&self) -> String {
        if self.is_empty() { String::new() } else { compute_short_digest(&self.format_keys(), 32) }
    }

    pub fn list_hashes(&self) -> impl Iterator<Item = &ContentHash> {
        self.hashes.iter()
    }

    /// Returns the content hashes that no memory other than a task may have.
    pub fn list_memory_hashes(&self) -> impl Iterator<Item = &ContentHash> {
        self.memory_hashes.iter()
    }

    pub fn has_hash(&self, hash: &ContentHash) -> bool {
        self.hashes.contains(hash)
    }

    /// If the event `id` is the source of a memory that another clone forgot, returns its `content` without the
    /// sentences that share a term with a forgotten one. Once those are gone it returns `None`.
    pub fn remove_related_sentences(&self, id: &Uuid, content: &str) -> Option<String> {
        if !self.event_ids.contains(id) {
            return None;
        }
        let forgotten_sentences =
            tokenize::split_sentences(content).filter(|sentence| self.find_in_text(sentence).is_some());
        let terms: Vec<tokenize::Term> = forgotten_sentences.flat_map(tokenize::extract_terms).collect();
        let is_related = |sentence: &str| tokenize::extract_terms(sentence).iter().any(|term| terms.contains(term));
        (!terms.is_empty()).then(|| remove_sentences(content, content, is_related).trim().to_owned())
    }

    /// Whether a forgotten memory has had the file name of `path`. Another memory may have it too.
    pub fn has_file_name(&self, path: &str) -> bool {
        !self.file_name_digests.is_empty() && self.file_name_digests.contains(&digest_file_name(path))
    }

    /// Returns the tombstone of a forgotten text that `memory` holds. `text` is the text of its article.
    pub fn find_in_memory(&self, memory: &Memory, text: &str) -> Option<ContentHash> {
        if self.is_empty() {
            return None;
        }
        let metas = memory.metas.iter().map(|(_, value)| value);
        let labels = [&memory.title].into_iter().chain(&memory.tags).chain(metas);
        let hash_match = [memory.hash, memory.get_text_hash()].into_iter().find(|hash| self.has_hash(hash));
        hash_match.or_else(|| [text, &memory.claim].into_iter().find_map(|text| self.find_in_text(text))).or_else(
            || labels.map(|label| hash_prefixes(label)).find_map(|prefixes| self.find_embedded_sentence(&prefixes)),
        )
    }

    /// Returns the tombstone of a forgotten sentence that `text` holds.
    pub fn find_in_text(&self, text: &str) -> Option<ContentHash> {
        if self.is_empty() {
            return None;
        }
        self.find_embedded_sentence(&hash_prefixes(text))
            .or_else(|| tokenize::split_sentences(text).find_map(|sentence| self.find_whole_sentence(sentence)))
    }

    fn find_embedded_sentence(&self, prefixes: &[u64]) -> Option<ContentHash> {
        self.sentences.range(MIN_EMBEDDED_WORDS..).find_map(|(word_count, digests)| {
            let shift = HASH_BASE.wrapping_pow(*word_count as u32);
            let mut windows = prefixes.windows(word_count + 1);
            windows
                .find_map(|window| digests.get(&window[*word_count].wrapping_sub(window[0].wrapping_mul(shift))))
                .copied()
        })
    }

    /// Also matches a tombstone without a trace, if the text of its memory was exactly `sentence`.
    fn find_whole_sentence(&self, sentence: &str) -> Option<ContentHash> {
        let prefixes = hash_prefixes(sentence);
        let word_count = prefixes.len() - 1;
        let word_match = self.sentences.get(&word_count).and_then(|digests| digests.get(&prefixes[word_count]));
        word_match.or_else(|| self.hashes.get(&ContentHash::from_text(sentence))).copied()
    }

    fn is_event_sentence(&self, sentence: &str) -> bool {
        !self.event_sentence_digests.is_empty() && self.event_sentence_digests.contains(&hash_words(sentence))
    }

    /// Returns the `text` of an event without the sentences that hold forgotten words; `None` if it has none.
    pub fn remove_from_text(&self, text: &str) -> Option<String> {
        // Each replacement keeps the byte offsets. `\n` is a line break in JSON that was sent as text.
        let unescaped = text.replace("\\n", " \n");
        if self.find_in_text(&unescaped).is_none()
            && !tokenize::split_sentences(&unescaped).any(|sentence| self.is_event_sentence(sentence))
        {
            return None;
        }
        let is_forgotten = |sentence: &str| self.find_in_text(sentence).is_some() || self.is_event_sentence(sentence);
        let mut remaining = remove_sentences(text, &unescaped, is_forgotten);
        if self.find_in_text(&remaining).is_some() {
            // The sentence is wrapped over several lines.
            remaining = remove_sentences(&remaining, &remaining.replace(['\n', '\r'], " "), is_forgotten);
        }
        Some(if self.find_in_text(&remaining).is_some() { String::new() } else { remaining.trim().to_owned() })
    }
}

/// Removes from `text` the byte ranges of the sentences in `normalized_text` that satisfy `predicate`.
/// Both texts must have the same byte offsets.
fn remove_sentences(text: &str, normalized_text: &str, predicate: impl Fn(&str) -> bool) -> String {
    let mut remaining = String::new();
    let mut copied_end = 0;
    for sentence in tokenize::split_sentences(normalized_text).filter(|sentence| predicate(sentence)) {
        let start = sentence.as_ptr().addr() - normalized_text.as_ptr().addr();
        remaining.push_str(&text[copied_end..start]);
        copied_end = start + sentence.len();
    }
    remaining + &text[copied_end..]
}

/// Returns the polynomial hash of the first 0, 1, 2 and so on folded words of `text`.
fn hash_prefixes(text: &str) -> Vec<u64> {
    let stripped_text = strip_control_sequences(text);
    let mut prefixes = vec![0_u64];
    for word in tokenize::split_words(&tokenize::segment_unspaced_scripts(&tokenize::fold_case(&stripped_text))) {
        // FNV-1a.
        let word_hash = word
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
        prefixes.push(prefixes[prefixes.len() - 1].wrapping_mul(HASH_BASE).wrapping_add(word_hash));
    }
    prefixes
}

fn hash_words(text: &str) -> u64 {
    hash_prefixes(text).pop().unwrap_or_default()
}

/// A move keeps the file name, so its digest also finds the paths that the memory had in another clone.
fn digest_file_name(path: &str) -> String {
    compute_short_digest(paths::get_file_name(path), 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_tombstones(sentences: &[&str]) -> Tombstones {
        let trace = TombstoneTrace {
            sentences: sentences.iter().map(|text| (*text).to_owned()).collect(),
            ..TombstoneTrace::default()
        };
        Tombstones::from_keys(trace.to_keys(&ContentHash::from_text("any")).iter())
    }

    #[test]
    fn only_sentences_with_forgotten_words_are_removed() {
        let tombstones = create_tombstones(&["Marek keeps the spare key.", "Has gout.", "钥匙在花盆下面。"]);
        for (text, expected) in [
            ("Hello. MAREK keeps the *spare* key! Bye.", Some("Hello.  Bye.")),
            ("Noted: Marek keeps the spare key in the shed.", Some("")),
            ("First.\nMarek keeps\nthe spare key.\nLast.", Some("First.\n\nLast.")),
            (r"a\nMarek keeps the spare key.", Some(r"a\n")),
            ("He is well. Has gout.", Some("He is well.")),
            ("你好。钥匙在花盆下面。", Some("你好。")),
            ("Nobody has gout here.", None),
            ("Marek keeps the spare keys.", None),
        ] {
            assert_eq!(tombstones.remove_from_text(text).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_trace_is_ignored_without_its_tombstone() {
        let trace =
            TombstoneTrace { sentences: vec!["Marek keeps the spare key.".to_owned()], ..TombstoneTrace::default() };
        let [_, trace_key] = trace.to_keys(&ContentHash::from_text("any"));
        let tombstones = Tombstones::from_keys([&trace_key].into_iter());
        assert_eq!(tombstones.find_in_text("Marek keeps the spare key."), None);
    }
}
