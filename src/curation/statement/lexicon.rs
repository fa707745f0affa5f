//! Lookup tables for words. All are English, except for the negations.

use std::borrow::Cow;
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::util::tokenize;

/// One set of synonyms per line. The first word is canonical.
const SYNONYMS: &str = include_str!("synonyms.txt");
/// A verb and then its past forms. A verb alone on its line is its own participle.
const IRREGULAR_VERBS: &str = include_str!("irregular.txt");
/// A word and then its opposites.
const ANTONYMS: &str = include_str!("antonyms.txt");

const IRREGULAR_PLURALS: [(&str, &str); 6] = [
    ("men", "man"),
    ("women", "woman"),
    ("children", "child"),
    ("people", "person"),
    ("feet", "foot"),
    ("mice", "mouse"),
];
const NUMBER_WORDS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                       sixteen seventeen eighteen nineteen twenty";
pub(super) const NO_LONGER: &str = "no longer";
pub(super) const NEGATIONS: &str = "not no never nicht kein keine keinen nie ne pas jamais nunca não non niet geen inte ikke nie не нет ні δεν değil 不 没 沒 未 안 لا ليس לא नहीं không tidak";

/// Closed sets whose members exclude each other.
const EXCLUSIVE_SETS: [&str; 7] = [
    "monday tuesday wednesday thursday friday saturday sunday",
    "january february march april may june july august september october november december",
    "ms millisecond second minute hour day week month year",
    "hourly daily weekly monthly quarterly yearly",
    "north south east west",
    "red orange yellow green blue purple pink brown black white grey",
    "dollar euro pound yen cent",
];

type Table<T> = LazyLock<FxHashMap<Cow<'static, str>, T>>;

fn parse_rows(table: &'static str) -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static str>)> {
    table
        .lines()
        .map(|line| line.split_once(' ').unwrap_or((line, "")))
        .map(|(head, rest)| (head, rest.split_whitespace()))
}

static PAST_FORMS: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| {
    parse_rows(IRREGULAR_VERBS).flat_map(|(verb, forms)| forms.map(move |form| (form, verb))).collect()
});

/// Returns the forms of `word` that a stemmer does not join, such as `buy` and `bought`; none for a regular word.
pub(crate) fn list_irregular_forms(word: &str) -> Vec<&'static str> {
    let verbs = IRREGULAR_VERBS.lines().filter(|forms| forms.split(' ').any(|form| form == word));
    let nouns = IRREGULAR_PLURALS.iter().filter(|(plural, singular)| *plural == word || *singular == word);
    verbs.flat_map(|forms| forms.split(' ')).chain(nouns.flat_map(|(plural, singular)| [*plural, *singular])).collect()
}

/// Returns `word` without its inflection. Unlike a stem, this distinguishes `organ` from `organise`.
fn lemmatise_word(word: &str) -> Cow<'_, str> {
    let find_singular = || IRREGULAR_PLURALS.iter().find(|(plural, _)| *plural == word).map(|(_, singular)| singular);
    let word = match word {
        "has" => "have",
        "does" => "do",
        "goes" => "go",
        _ => PAST_FORMS.get(word).or_else(find_singular).copied().unwrap_or(word),
    };
    let stem = tokenize::stem_word(word);
    let base = ["ing", "ed", "es", "s", "e"].iter().find_map(|suffix| word.strip_suffix(suffix)).unwrap_or(word);
    if base.len() > stem.len() + 1 { Cow::Borrowed(base) } else { stem }
}

/// Returns the key that the lower-case `word` shares with its inflections and synonyms.
pub(super) fn to_canonical_key(word: &str) -> String {
    static CANONICAL_LEMMAS: Table<Cow<'static, str>> = LazyLock::new(|| {
        parse_rows(SYNONYMS)
            .flat_map(|(head, rest)| rest.map(move |word| (lemmatise_word(word), lemmatise_word(head))))
            .collect()
    });
    let lemma = lemmatise_word(word);
    CANONICAL_LEMMAS.get(&*lemma).map_or(&*lemma, |head| head).to_owned()
}

pub(super) fn parse_number_word(word: &str) -> Option<usize> {
    static VALUES: LazyLock<FxHashMap<&str, usize>> =
        LazyLock::new(|| NUMBER_WORDS.split_whitespace().zip(0..).collect());
    VALUES.get(word).copied()
}

pub(super) fn is_past_form(word: &str) -> bool {
    PAST_FORMS.contains_key(word) || (word.len() > 3 && word.ends_with("ed") && !word.ends_with("eed"))
}

pub(super) fn is_participle(word: &str) -> bool {
    is_past_form(word) || word == "run" || IRREGULAR_VERBS.lines().any(|line| line == word)
}

pub(super) fn is_negation(word: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| NEGATIONS.split(' ').chain([NO_LONGER]).collect());
    WORDS.contains(word)
}

/// `a` and `b` are results of [`to_canonical_key`].
pub(super) fn are_opposites(a: &str, b: &str) -> bool {
    static PAIRS: LazyLock<FxHashSet<(String, String)>> = LazyLock::new(|| {
        parse_rows(ANTONYMS)
            .flat_map(|(head, rest)| rest.map(move |word| (to_canonical_key(head), to_canonical_key(word))))
            .collect()
    });
    let is_opposite = |a: &str, b: &str| strip_negative_prefix(b) == a || PAIRS.contains(&(a.to_owned(), b.to_owned()));
    a != b && (is_opposite(a, b) || is_opposite(b, a))
}

pub(super) fn strip_negative_prefix(word: &str) -> &str {
    ["un", "non"].iter().find_map(|prefix| word.strip_prefix(prefix)).filter(|rest| rest.len() >= 4).unwrap_or(word)
}

/// Returns the index in `EXCLUSIVE_SETS` of the set that contains the lower-case `word`.
pub(super) fn find_exclusive_set(word: &str) -> Option<usize> {
    static MEMBERS: LazyLock<FxHashMap<&str, usize>> = LazyLock::new(|| {
        EXCLUSIVE_SETS
            .iter()
            .enumerate()
            .flat_map(|(set_index, members)| members.split(' ').map(move |word| (word, set_index)))
            .collect()
    });
    MEMBERS.get(word.strip_suffix('s').filter(|singular| singular.len() > 1).unwrap_or(word)).copied()
}

/// Returns every word whose key may differ from its stem, or that can change without changing a claim's topic.
pub(super) fn list_variable_words() -> impl Iterator<Item = &'static str> {
    let tables = [SYNONYMS, IRREGULAR_VERBS, ANTONYMS, NUMBER_WORDS, NEGATIONS];
    tables
        .into_iter()
        .flat_map(str::split_whitespace)
        .chain(IRREGULAR_PLURALS.iter().flat_map(|(plural, singular)| [*plural, *singular]))
}

pub(super) fn list_antonyms() -> impl Iterator<Item = &'static str> {
    ANTONYMS.split_whitespace()
}

pub(super) fn is_modal(word: &str) -> bool {
    matches!(word, "can" | "could" | "may" | "might" | "must" | "shall" | "should" | "will" | "would")
}

pub(super) fn is_preposition(word: &str) -> bool {
    const WORDS: &str = "about above across after against along around at before behind below beside between by during \
                         for from in inside into near off on onto outside over since through to under until with within without";
    WORDS.split(' ').any(|known| known == word)
}

/// Whether `word` opens a phrase that can be at either end of a sentence.
pub(super) fn is_phrase_opener(word: &str) -> bool {
    is_preposition(word) || matches!(word, "if" | "when" | "unless" | "because" | "while" | "every" | "each")
}

/// Whether `word` names a relation that cannot hold in both directions.
pub(super) fn is_asymmetric_relation(word: &str) -> bool {
    matches!(
        word,
        "before"
            | "after"
            | "than"
            | "above"
            | "below"
            | "precedes"
            | "replaces"
            | "replaced"
            | "supersedes"
            | "overrides"
            | "reports"
            | "manages"
    )
}

/// Whether `word` takes only one value: nobody is born in two towns.
pub(super) fn is_single_valued(word: &str) -> bool {
    matches!(
        word,
        "born"
            | "based"
            | "located"
            | "lives"
            | "hosted"
            | "headquartered"
            | "written"
            | "owned"
            | "led"
            | "named"
            | "called"
            | "defaults"
            | "set"
            | "reports"
            | "pinned"
    )
}

/// Whether `word` names a setting, whose value may be an ordinary word.
pub(super) fn is_setting(word: &str) -> bool {
    matches!(
        word,
        "branch" | "level" | "mode" | "name" | "format" | "status" | "editor" | "shell" | "language" | "theme"
    )
}

/// Whether `word` indicates that a sentence qualifies or retracts an earlier one.
pub(super) fn is_caveat_marker(word: &str) -> bool {
    matches!(
        word,
        "but"
            | "however"
            | "except"
            | "unless"
            | "only"
            | "until"
            | "instead"
            | "without"
            | "wrong"
            | "false"
            | "outdated"
            | "obsolete"
            | "deprecated"
            | "avoid"
    )
}
