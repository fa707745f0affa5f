//! Tests whether evidence supports a sentence that a model wrote. The test is lexical, and prefers false negatives.

use rustc_hash::FxHashSet;

use crate::util::tokenize::{self, Term};

/// The share of a sentence's content words that the evidence must hold.
const MIN_TERM_OVERLAP: f64 = 0.8;
/// Words that a rewording needs and that assert nothing.
const FILLER_WORDS: [&str; 6] = ["user", "says", "said", "speaker", "currently", "additionally"];
/// Words that negate or restrict a statement. Some are stop words, which the term overlap ignores.
const QUALIFIER_WORDS: [&str; 14] = [
    "not", "no", "never", "t", "cannot", "without", "neither", "nor", "before", "after", "only", "always", "should",
    "must",
];

/// The words of a text that the entailment test compares.
pub(super) struct LexicalFeatures {
    /// In order.
    terms: Vec<Term>,
    /// Names, numbers, paths and addresses, which a rewording must not introduce.
    literal_tokens: Vec<String>,
    qualifiers: FxHashSet<&'static str>,
    normalized_text: String,
}

impl LexicalFeatures {
    pub(super) fn new(text: &str) -> Self {
        let normalized_text = tokenize::normalize_phrase(text);
        let content_words = normalized_text
            .split_whitespace()
            .filter(|word| !tokenize::is_stop_word(word) && !FILLER_WORDS.contains(word));
        let is_literal = |token: &&str| {
            let trimmed = token.trim_matches(|c: char| !c.is_alphanumeric());
            let lower = trimmed.to_lowercase();
            let is_name = trimmed.starts_with(char::is_uppercase)
                && !tokenize::split_words(&lower)
                    .all(|word| tokenize::is_stop_word(word) || FILLER_WORDS.contains(&word));
            is_name || trimmed.contains(|c: char| c.is_numeric() || "/\\.@<>=".contains(c))
        };
        let literal_tokens = text
            .split_whitespace()
            .filter(is_literal)
            .map(|token| tokenize::normalize_phrase(token.trim_end_matches("'s").trim_end_matches("’s")));
        let qualifiers = QUALIFIER_WORDS.iter().filter(|word| normalized_text.contains(&format!(" {word} ")));
        Self {
            terms: content_words.map(tokenize::hash_term).collect(),
            literal_tokens: literal_tokens.collect(),
            qualifiers: qualifiers
                .map(|word| if matches!(*word, "t" | "cannot" | "no" | "never") { "not" } else { word })
                .collect(),
            normalized_text,
        }
    }

    /// Whether `evidence` supports this text. `subject` holds words that it may use freely, such as the speaker's name.
    pub(super) fn is_entailed_by(&self, evidence: &LexicalFeatures, subject: &LexicalFeatures) -> bool {
        let required_terms: Vec<Term> = self
            .terms
            .iter()
            .copied()
            .filter(|term| evidence.terms.contains(term) || !subject.terms.contains(term))
            .collect();
        let shared_count = required_terms.iter().filter(|term| evidence.terms.contains(term)).count();
        let is_known =
            |token: &String| evidence.normalized_text.contains(token) || subject.normalized_text.contains(token);
        shared_count > 0
            && shared_count as f64 >= MIN_TERM_OVERLAP * required_terms.len() as f64
            && self.literal_tokens.iter().all(is_known)
            && self.qualifiers.is_subset(&evidence.qualifiers)
            && self.qualifiers.contains("not") == evidence.qualifiers.contains("not")
            && self.has_same_literal_order(evidence)
    }

    /// "Ana reports to Ben" does not support "Ben reports to Ana".
    fn has_same_literal_order(&self, evidence: &LexicalFeatures) -> bool {
        // A repeated token counts only at its first occurrence.
        let tokens = &self.literal_tokens;
        let first_occurrences = tokens.iter().enumerate().filter(|(index, token)| !tokens[..*index].contains(token));
        first_occurrences.filter_map(|(_, token)| evidence.normalized_text.find(token)).is_sorted()
    }

    /// Whether every content word of it is in one of `parts`.
    pub(super) fn is_covered_by(&self, parts: &[LexicalFeatures]) -> bool {
        self.terms.iter().all(|term| parts.iter().any(|part| part.terms.contains(term)))
            && self.qualifiers.iter().all(|qualifier| parts.iter().any(|part| part.qualifiers.contains(qualifier)))
    }
}

/// Splits `sentence` into clauses, each of which one piece of evidence must support.
pub(super) fn split_clauses(sentence: &str) -> impl Iterator<Item = &str> {
    let conjunctions = [" and ", " but ", " while ", " who ", " which "];
    let mut clauses: Vec<&str> = sentence.split([';']).flat_map(|clause| clause.split(", ")).collect();
    for conjunction in conjunctions {
        clauses = clauses.into_iter().flat_map(|clause| clause.split(conjunction)).collect();
    }
    clauses.into_iter().filter(|clause| !tokenize::extract_terms(clause).is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_name_number_negation_or_role_is_not_supported() {
        let evidence = LexicalFeatures::new("Ana has reported to Ben since 2024, I think.");
        let subject = LexicalFeatures::new("");
        let is_entailed = |claim| LexicalFeatures::new(claim).is_entailed_by(&evidence, &subject);
        assert!(is_entailed("Ana reports to Ben."));
        for claim in [
            "Ana reports to Bo.",
            "Ana has reported to Ben since 2023.",
            "Ana doesn't report to Ben.",
            "Ben reports to Ana.",
            "Ana dislikes Ben.",
            "See areas/ana.html.",
        ] {
            assert!(!is_entailed(claim), "{claim}");
        }
    }
}
