//! Lookup tables for names: titles, nicknames and abbreviations.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

/// A formal name and then its nicknames, one name a line.
const NICKNAMES: &str = include_str!("nicknames.txt");

/// Romanisations that no spelling rule relates. The first of each row is canonical.
const SPELLINGS: &[&[&str]] = &[
    &["muhammad", "mohammad", "mohammed", "mohamed", "muhammed", "mohamad", "md", "mohd"],
    &["ahmad", "ahmed"],
    &["yusuf", "yousef", "youssef", "yousuf"],
    &["husain", "hussein", "hussain", "hossein"],
    &["alexander", "aleksandr", "alexandr", "aleksander"],
    &["dmitri", "dmitry", "dmitrii", "dmitriy", "dimitri"],
    &["yuri", "yury", "yuriy", "iurii", "jurij"],
    &["katherine", "catherine", "katharine"],
    &["elizabeth", "elisabeth"],
    &["sara", "sarah"],
    &["hana", "hanna", "hannah"],
];

/// Well-known equivalent names of things. The first of each row is canonical.
const ABBREVIATIONS: &[&[&str]] = &[
    &["kubernetes", "k8s"],
    &["postgresql", "postgres", "pgsql"],
    &["mongodb", "mongo"],
    &["nodejs", "node.js"],
    &["react", "reactjs", "react.js"],
    &["vue", "vuejs", "vue.js"],
    &["nextjs", "next.js"],
    &["visualstudiocode", "vscode"],
    &["amazonwebservices", "aws"],
    &["googlecloudplatform", "googlecloud", "gcp"],
    &["sqlserver", "mssql", "microsoftsqlserver"],
    &["opentelemetry", "otel"],
    &["scikitlearn", "sklearn"],
    &["internationalization", "internationalisation", "i18n"],
    &["localization", "localisation", "l10n"],
    &["accessibility", "a11y"],
    &["observability", "o11y"],
];

/// Equivalent names that apply only if the entity is a language.
const LANGUAGES: &[&[&str]] = &[
    &["javascript", "js"],
    &["typescript", "ts"],
    &["python", "py"],
    &["go", "golang"],
    &["c++", "cpp"],
    &["c#", "csharp"],
];

const LEGAL_FORMS: &[&[&str]] = &[
    &["limited", "ltd"],
    &["incorporated", "inc"],
    &["corporation", "corp"],
    &["company", "co"],
    &["aktiengesellschaft", "ag"],
];

fn find_canonical_form(table: &[&'static [&'static str]], word: &str) -> Option<&'static str> {
    table.iter().find(|row| row.contains(&word)).map(|row| row[0])
}

pub(super) fn get_canonical_spelling(word: &str) -> Option<&'static str> {
    find_canonical_form(SPELLINGS, word)
}

pub(super) fn expand_abbreviation(kind: &str, name: &str) -> Option<&'static str> {
    let is_language = matches!(kind, "lang" | "language");
    find_canonical_form(ABBREVIATIONS, name).or_else(|| find_canonical_form(LANGUAGES, name).filter(|_| is_language))
}

pub(super) fn get_legal_form(word: &str) -> Option<&'static str> {
    find_canonical_form(LEGAL_FORMS, word)
}

/// Returns the formal names that `word` is a nickname for.
pub(super) fn get_formal_names(word: &str) -> &'static [&'static str] {
    static FORMAL_NAMES: LazyLock<FxHashMap<&str, Vec<&str>>> = LazyLock::new(|| {
        let mut formal_names: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
        for (name, nicknames) in NICKNAMES.lines().filter_map(|line| line.split_once(' ')) {
            for nickname in nicknames.split(' ') {
                formal_names.entry(nickname).or_default().push(name);
            }
        }
        formal_names
    });
    FORMAL_NAMES.get(word).map_or(&[], Vec::as_slice)
}

pub(super) fn is_given_name(word: &str) -> bool {
    static NAMES: LazyLock<FxHashSet<&str>> = LazyLock::new(|| NICKNAMES.split_whitespace().collect());
    NAMES.contains(word)
}

/// Returns `None` if `word` is not a title, and otherwise the gendered form that it implies, if any.
pub(super) fn parse_title(word: &str) -> Option<Option<&'static str>> {
    match word {
        "mr" | "mister" | "sir" | "herr" | "monsieur" | "señor" => Some(Some("mr")),
        "mrs" | "ms" | "miss" | "dame" | "frau" | "madame" | "mme" | "señora" | "sra" => Some(Some("ms")),
        "dr" | "dra" | "doctor" | "prof" | "professor" | "mx" | "rev" | "capt" => Some(None),
        _ => None,
    }
}

pub(super) fn strip_honorific(name: &str) -> &str {
    const HONORIFICS: [&str; 13] =
        ["さん", "さま", "様", "くん", "ちゃん", "先生", "女士", "氏", "님", "씨", "-sama", "-sensei", "-san"];
    // In "Wong Mei-san" the last syllable belongs to the name.
    let stripped = HONORIFICS.iter().find_map(|honorific| name.strip_suffix(honorific));
    let is_name = |rest: &&str| !rest.is_ascii() || rest.split_whitespace().count() == 1;
    stripped.filter(is_name).map_or(name, str::trim_end)
}

pub(super) fn parse_generational_suffix(word: &str) -> Option<&'static str> {
    match word {
        "jr" | "jnr" | "junior" => Some("jr"),
        "sr" | "snr" | "senior" => Some("sr"),
        "ii" | "2nd" => Some("ii"),
        "iii" | "3rd" => Some("iii"),
        "iv" | "4th" => Some("iv"),
        _ => None,
    }
}

pub(super) fn is_degree(word: &str) -> bool {
    matches!(word, "phd" | "esq" | "mba" | "msc")
}

/// Whether `word` indicates a role, a group or two people rather than a name.
pub(super) fn is_descriptive(word: &str) -> bool {
    matches!(
        word,
        "and" | "or" | "of" | "from" | "at" | "team" | "family" | "assistant" | "manager" | "bot" | "unknown" | "user"
    )
}

/// Whether `word` joins the parts of a surname.
pub(super) fn is_particle(word: &str) -> bool {
    matches!(
        word,
        "al" | "el"
            | "da"
            | "de"
            | "del"
            | "della"
            | "den"
            | "der"
            | "di"
            | "do"
            | "dos"
            | "du"
            | "la"
            | "le"
            | "van"
            | "von"
    )
}

/// Whether `word` means "son of" or "father of", which makes the word order significant.
pub(super) fn is_patronymic_marker(word: &str) -> bool {
    matches!(word, "bin" | "ben" | "ibn" | "bint" | "binti" | "abu")
}
