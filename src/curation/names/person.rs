//! Parses a person's name into words, title and qualifier.

use unicode_normalization::UnicodeNormalization;

use super::{lexicon, spelling};
use crate::util::tokenize;

/// Anything longer is a description. The limits also bound the work of comparing two names.
const MAX_WORDS: usize = 8;
const MAX_BYTES: usize = 160;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NameWord {
    /// Lower case, without accents or apostrophes, and in Latin letters if it was in Greek or Cyrillic.
    pub letters: String,
    /// Equal for the common spellings of the word.
    pub phonetic_key: String,
    /// Whether a hyphen joins it to the previous word.
    pub follows_hyphen: bool,
}

impl NameWord {
    fn new(authored: &str, follows_hyphen: bool) -> Self {
        let letters = spelling::romanise_word(authored);
        Self { phonetic_key: spelling::compute_phonetic_key(&letters), letters, follows_hyphen }
    }

    pub(crate) fn is_initial(&self) -> bool {
        self.letters.len() == 1 && !self.is_number()
    }

    pub(crate) fn is_number(&self) -> bool {
        self.letters.contains(char::is_numeric)
    }

    pub(crate) fn get_initial(&self) -> &str {
        &self.letters[..self.letters.ceil_char_boundary(1)]
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PersonName {
    /// Given names first. Never empty.
    pub words: Vec<NameWord>,
    /// Distinguishes people with the same name: `jr`, a trailing remark in brackets, or the domain of
    /// `sam@example.com`.
    pub qualifier: Option<String>,
    /// `mr` or `ms`, where a title says so.
    pub gendered_title: Option<&'static str>,
    pub is_handle: bool,
    /// Whether it was written in Latin letters.
    pub is_latin: bool,
    /// Whether it is suitable as a page heading: no title, comma, handle or slug.
    pub is_display_form: bool,
}

impl PersonName {
    /// `name` is in normal form. `None` for a description, such as "Ana's manager", which only equals itself.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        if name.len() > MAX_BYTES {
            return None;
        }
        let folded = tokenize::fold_case(name).replace(['’', 'ʼ', '‘', '`'], "'").replace(['‐', '–'], "-");
        let mut person = Self::default();
        let stripped = person.take_brackets(&folded);
        let stripped = person.take_handle(stripped);
        let stripped = lexicon::strip_honorific(stripped);
        if stripped.contains("'s ") || stripped.contains(['&', '/', '+', '#', '*', ';']) {
            return None;
        }
        let mut parts: Vec<Vec<NameWord>> = Vec::new();
        for part in stripped.split(',') {
            parts.push(person.parse_words(part));
        }
        parts.retain(|part| !part.is_empty());
        if parts.len() > 2 {
            return None;
        }
        person.words = parts.into_iter().rev().flatten().collect();
        let is_description = person.words.iter().any(|word| lexicon::is_descriptive(&word.letters));
        if is_description || !(1..=MAX_WORDS).contains(&person.words.len()) {
            return None;
        }
        let authored_word_count = stripped.split([' ', '-']).count();
        person.is_display_form = stripped == folded
            && !stripped.contains([',', '_'])
            && authored_word_count == person.words.len() + usize::from(person.qualifier.is_some())
            && (stripped.contains(' ') || authored_word_count == 1);
        person.is_latin = stripped.nfd().find(|c| c.is_alphabetic()).is_some_and(|c| c < '\u{250}');
        Some(person)
    }

    /// Returns a key that is equal for equivalent spellings.
    pub(crate) fn compute_equivalence_key(&self) -> String {
        let words: Vec<&str> = self.words.iter().map(|word| word.letters.as_str()).collect();
        let script = if self.is_latin || words.len() > 1 { "" } else { "*" };
        [&words.join(" "), self.qualifier.as_deref().unwrap_or(""), self.gendered_title.unwrap_or(""), script].join("|")
    }

    /// Counts the words that are neither initials nor nicknames.
    pub(crate) fn count_full_words(&self) -> usize {
        let is_nickname = self.words.len() > 1 && !lexicon::get_formal_names(&self.words[0].letters).is_empty();
        self.words.iter().filter(|word| !word.is_initial()).count() - usize::from(is_nickname)
    }

    /// Returns a sort key that is greater for a more specific name.
    pub(crate) fn compute_specificity(&self) -> (usize, usize, bool, bool, usize) {
        let letter_count = self.words.iter().map(|word| word.letters.len()).sum();
        (
            self.count_full_words(),
            self.words.len(),
            self.qualifier.is_some(),
            self.gendered_title.is_some(),
            letter_count,
        )
    }

    fn take_brackets<'a>(&mut self, name: &'a str) -> &'a str {
        match name.strip_suffix([')', '>']).and_then(|rest| rest.rsplit_once(['(', '<'])) {
            Some((before, remark)) if !before.trim().is_empty() => {
                self.qualifier = (!remark.contains('@')).then(|| remark.trim().to_owned());
                before.trim()
            }
            _ => name,
        }
    }

    fn take_handle<'a>(&mut self, name: &'a str) -> &'a str {
        if name.contains(' ') || !name.contains('@') {
            return name;
        }
        self.is_handle = true;
        let name = name.trim_start_matches('@');
        let Some((local, domain)) = name.split_once('@') else { return name };
        if tokenize::split_words(local).nth(1).is_none() {
            self.qualifier = Some(format!("@{domain}"));
        }
        local
    }

    fn parse_words(&mut self, part: &str) -> Vec<NameWord> {
        let part = part.replace('\'', "");
        let mut authored: Vec<(&str, bool)> = part
            .split(' ')
            .flat_map(|chunk| {
                let is_hyphenated = chunk.contains('-');
                tokenize::split_words(chunk).enumerate().map(move |(index, word)| (word, is_hyphenated && index > 0))
            })
            .collect();
        while let [(first, _), (_, false), ..] = authored[..]
            && let Some(gendered_title) = lexicon::parse_title(first)
        {
            self.gendered_title = self.gendered_title.or(gendered_title);
            authored.remove(0);
        }
        while let Some(&(last, _)) = authored.last() {
            match lexicon::parse_generational_suffix(last) {
                Some(suffix) => self.qualifier = Some(suffix.to_owned()),
                None if lexicon::is_degree(last) => {}
                None => break,
            }
            authored.pop();
        }
        authored
            .into_iter()
            .map(|(word, follows_hyphen)| NameWord::new(word, follows_hyphen))
            .filter(|word| !word.letters.is_empty())
            .collect()
    }
}
