//! Classifies two texts as the same, in conflict, or different, from their words alone.
//!
//! Texts are the same only if every word that carries meaning has its counterpart, in the same order or in one that
//! a known rewording explains. So any other number, name, negation or role makes them differ, in every script.

mod conflict;
mod grouping;
mod keys;
mod lexer;
mod lexicon;
mod rewording;
mod sentence;
#[cfg(test)]
mod tests;

pub(crate) use conflict::ContradictionKind;
pub(crate) use grouping::group_by_key;
pub(crate) use keys::{compute_frame_key, compute_topic_key};
pub(crate) use lexicon::list_irregular_forms;
use sentence::{Sentence, Token};

use crate::util::tokenize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextRelation {
    Same,
    /// The first text starts with the second, and adds detail that does not qualify it.
    Extends,
    /// The reverse of [`Self::Extends`].
    ExtendedBy,
    Conflict(ContradictionKind),
    Different,
}

pub(crate) fn compare_texts(a: &str, b: &str) -> TextRelation {
    Statement::new(a).compare(&Statement::new(b))
}

/// A text prepared for many comparisons.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    sentences: Vec<Sentence>,
}

impl Statement {
    pub(crate) fn new(text: &str) -> Self {
        Self {
            sentences: tokenize::split_sentences(text)
                .map(|sentence| Sentence::new(&lexer::lex_sentence(sentence)))
                .collect(),
        }
    }

    pub(crate) fn compare(&self, other: &Self) -> TextRelation {
        let pairs = || self.sentences.iter().zip(&other.sentences);
        let shared_count = pairs().take_while(|(a, b)| rewording::is_equivalent(&a.tokens, &b.tokens)).count();
        match (&self.sentences[shared_count..], &other.sentences[shared_count..]) {
            ([a, ..], [b, ..]) => {
                conflict::detect_conflict(a, b).map_or(TextRelation::Different, TextRelation::Conflict)
            }
            _ if shared_count == 0 => TextRelation::Different,
            ([], []) => TextRelation::Same,
            (extra, []) if is_elaboration(extra) => TextRelation::Extends,
            ([], extra) if is_elaboration(extra) => TextRelation::ExtendedBy,
            _ => TextRelation::Different,
        }
    }

    pub(crate) fn sentence_count(&self) -> usize {
        self.sentences.len()
    }

    /// Returns a hash that is equal for texts that are [`TextRelation::Same`].
    pub(crate) fn compute_fingerprint(&self) -> u64 {
        let is_changed_by_rewording =
            |token: &&Token| matches!(&*token.key, "by" | "we" | "of" | "live" | "keep" | "store");
        let tokens = self.sentences.iter().flat_map(|sentence| &sentence.tokens);
        tokens.filter(|token| !is_changed_by_rewording(token)).fold(0, |sum, token| keys::add_to_hash(sum, &token.key))
    }

    /// Returns a hash that is equal for texts that open with the same subject.
    pub(crate) fn compute_subject_key(&self) -> u64 {
        let subject = self.sentences.first().map_or(&[][..], |first| &first.tokens[..first.predicate_index]);
        subject.iter().filter(|token| !token.is_negation()).fold(0, |sum, token| keys::add_to_hash(sum, &token.key))
    }
}

fn is_elaboration(extra: &[Sentence]) -> bool {
    // Negations and caveats are detected from word lists, so any non-ASCII token is assumed to be one.
    let may_qualify = |token: &Token| {
        token.is_number() || token.is_negation() || lexicon::is_caveat_marker(&token.text) || !token.text.is_ascii()
    };
    !extra.iter().flat_map(|sentence| &sentence.tokens).any(may_qualify)
}
