//! Detects contradictions between two sentences about one subject.

use super::sentence::{Sentence, Token};
use super::{lexicon, rewording};

/// The longest name or quantity that counts as one value.
const MAX_VALUE_TOKENS: usize = 4;
const MAX_SWAPPED_TOKENS: usize = 24;

/// How two statements disagree, in words for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum ContradictionKind {
    #[strum(to_string = "one denies what the other says")]
    Negation,
    #[strum(to_string = "they use opposite words")]
    Opposite,
    #[strum(to_string = "they give different numbers or units")]
    Quantity,
    #[strum(to_string = "they give different values")]
    Value,
    #[strum(to_string = "they put the same things in opposite order")]
    Order,
}

pub(super) fn detect_conflict(a: &Sentence, b: &Sentence) -> Option<ContradictionKind> {
    // "Some builds pass" and "some builds do not" both hold, and a question asserts nothing.
    let is_hedge = |token: &Token| matches!(&*token.text, "some" | "sometimes" | "might" | "?");
    if a.tokens.iter().chain(&b.tokens).any(is_hedge) {
        return None;
    }
    if is_negation_pair(&a.tokens, &b.tokens) {
        return Some(ContradictionKind::Negation);
    }
    let prefix_length = a.tokens.iter().zip(&b.tokens).take_while(|(a, b)| a == b).count();
    let suffix_length = a.tokens[prefix_length..]
        .iter()
        .rev()
        .zip(b.tokens[prefix_length..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let a_diff = &a.tokens[prefix_length..a.tokens.len() - suffix_length];
    let b_diff = &b.tokens[prefix_length..b.tokens.len() - suffix_length];
    let a_first = a_diff.first()?;
    let b_first = b_diff.first()?;
    if is_argument_swap(a_diff, b_diff) {
        return Some(ContradictionKind::Order);
    }
    if prefix_length + suffix_length < 1
        || a_diff.len().max(b_diff.len()) > MAX_VALUE_TOKENS
        || a_first.is_past != b_first.is_past
    {
        return None;
    }
    let prefix = &a.tokens[..prefix_length];
    let suffix = &a.tokens[a.tokens.len() - suffix_length..];
    let both_match = |predicate: fn(&[Token]) -> bool| predicate(a_diff) && predicate(b_diff);
    if prefix_length < a.predicate_index.min(b.predicate_index) {
        // A different subject makes a different fact, unless the predicate is a unique role ("is the captain").
        let is_sole_role = prefix_length == 0 && suffix.first().is_some_and(|role| role.is_stative && role.is_definite);
        let is_opposite_verb = prefix_length + a_diff.len() >= a.predicate_index
            && prefix_length == 0
            && is_opposite(a_diff, b_diff)
            && a_first.is_adverb();
        return if is_opposite_verb {
            Some(ContradictionKind::Opposite)
        } else {
            (is_sole_role && both_match(is_name)).then_some(ContradictionKind::Value)
        };
    }
    // Negated values do not conflict: "not 30" and "not 60" can both hold.
    let is_negated = prefix.iter().any(Token::is_negation);
    // Two sentences about "it" are as likely to be about two things.
    let has_pronoun_subject =
        a.tokens[..a.predicate_index].iter().any(|token| matches!(&*token.text, "it" | "he" | "she" | "they" | "this"));
    let follows_number = prefix.last().is_some_and(Token::is_number);
    let set_index = lexicon::find_exclusive_set(&a_first.text).filter(|_| a_diff.len() == 1 && b_diff.len() == 1);
    if is_opposite(a_diff, b_diff) {
        Some(ContradictionKind::Opposite)
    } else if is_negated || has_pronoun_subject {
        None
    } else if both_match(is_quantity) {
        Some(ContradictionKind::Quantity)
    } else if set_index.is_some() && set_index == lexicon::find_exclusive_set(&b_first.text) {
        Some(if follows_number { ContradictionKind::Quantity } else { ContradictionKind::Value })
    } else {
        let subject_is_unique = prefix.first().is_some_and(|subject| subject.is_definite) || prefix.len() > 1;
        let is_complement = a_first.is_stative && b_first.is_stative && suffix.is_empty() && subject_is_unique;
        let is_single_valued = prefix.iter().rev().take(2).any(|token| lexicon::is_single_valued(&token.text));
        let is_setting = is_complement && prefix.last().is_some_and(|noun| lexicon::is_setting(&noun.text));
        let is_value =
            (both_match(is_name) && (is_complement || is_single_valued)) || (is_setting && both_match(is_plain_word));
        is_value.then_some(ContradictionKind::Value)
    }
}

fn is_negation_pair(a: &[Token], b: &[Token]) -> bool {
    let is_negated = |tokens: &[Token]| tokens.iter().any(Token::is_negation);
    let strip_polarity = |tokens: &[Token]| -> Vec<Token> {
        let is_retained =
            |token: &&Token| !token.is_negation() && !matches!(&*token.text, "always" | "still" | "anymore" | "any");
        tokens.iter().filter(is_retained).cloned().collect()
    };
    is_negated(a) != is_negated(b) && rewording::is_equivalent(&strip_polarity(a), &strip_polarity(b))
}

fn is_opposite(a: &[Token], b: &[Token]) -> bool {
    matches!((a, b), ([a], [b]) if lexicon::are_opposites(&a.key, &b.key))
}

fn is_quantity(tokens: &[Token]) -> bool {
    // `api-v1` is a name with a digit in it.
    let is_amount =
        |token: &Token| token.is_number() && !token.key.trim_start_matches('v').starts_with(char::is_alphabetic);
    is_amount(&tokens[0])
        && tokens[1..]
            .iter()
            .all(|token| is_amount(token) || lexicon::find_exclusive_set(&token.text).is_some() || tokens.len() == 2)
}

fn is_name(tokens: &[Token]) -> bool {
    tokens.iter().all(|token| token.is_capitalised || token.is_literal)
}

fn is_plain_word(tokens: &[Token]) -> bool {
    matches!(tokens, [word] if !word.is_capitalised && !lexicon::is_past_form(&word.text))
}

/// Whether `a` is X, a one-way relation, Y and `b` is Y, that relation, X.
fn is_argument_swap(a: &[Token], b: &[Token]) -> bool {
    if a.len() != b.len() || a.len() > MAX_SWAPPED_TOKENS {
        return false;
    }
    let length = a.len();
    let argument_lengths = (1..=MAX_VALUE_TOKENS).flat_map(|x| (1..=MAX_VALUE_TOKENS).map(move |y| (x, y)));
    argument_lengths.filter(|(x, y)| x + y < length).any(|(x, y)| {
        let relation = &a[x..length - y];
        a[..x] == b[length - x..]
            && a[length - y..] == b[..y]
            && *relation == b[y..length - x]
            && relation.iter().any(|token| lexicon::is_asymmetric_relation(&token.text))
            && !relation.iter().any(Token::is_negation)
    })
}
