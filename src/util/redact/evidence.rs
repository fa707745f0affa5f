//! Decides whether a label, a binding and a value together identify a secret.

use super::labels::{Label, SecretKind};
use super::values::{
    ValueShape, classify_value, has_secret_noun, is_generated, is_placeholder, is_uuid, split_identifier,
};
use super::vocabulary::{FUNCTION_WORDS, PREDICATES, SCHEMA_WORDS};

const MIN_PASSWORD_CHARS: usize = 4;
const MIN_KEY_CHARS: usize = 6;

/// The syntax that connects a value to its label, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    /// Later in the same clause.
    Distant,
    /// `password value`
    Adjacent,
    /// "the password is value"
    Copula,
    /// `password: value`, `password = value` or `--password value`
    Operator,
    /// `PASSWORD=value`
    Environment,
    /// A quoted string, an XML element or a table cell.
    Literal,
}

pub(super) fn is_secret(label: &Label, value: &str, binding: Binding) -> bool {
    if value.contains(char::is_whitespace) && label.kind != SecretKind::Pin {
        return binding == Binding::Literal && label.kind == SecretKind::Password && is_passphrase(value);
    }
    let shape = classify_value(value);
    let length = value.chars().count();
    let is_hexadecimal = value.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    match label.kind {
        _ if shape <= ValueShape::Reference => false,
        kind if shape == ValueShape::Predicate => kind == SecretKind::Password && binding >= Binding::Environment,
        SecretKind::Pin => {
            let is_number = value.chars().all(|c| c.is_ascii_digit() || c == ' ');
            let is_bound = binding >= Binding::Copula || binding == Binding::Adjacent && label.is_identifier;
            is_number && is_bound && (if label.is_identifier { 3..=12 } else { 4..=12 }).contains(&length)
        }
        // A commit id near the word "password" is not one.
        SecretKind::Password if binding == Binding::Distant => shape == ValueShape::Random && !is_hexadecimal,
        SecretKind::Password => match shape {
            ValueShape::Word => {
                binding >= Binding::Copula && length >= MIN_PASSWORD_CHARS && !is_name(label, value, binding)
            }
            ValueShape::Digits if binding == Binding::Adjacent => length > MIN_PASSWORD_CHARS,
            _ => length >= MIN_PASSWORD_CHARS,
        },
        SecretKind::Key => match binding {
            Binding::Distant => is_generated(value) && !is_uuid(value),
            Binding::Adjacent => is_generated(value) || shape == ValueShape::Random,
            _ if is_generated(value) => true,
            _ if shape == ValueShape::Word => {
                binding >= Binding::Operator
                    && label.is_identifier
                    && length >= MIN_KEY_CHARS
                    && !is_name(label, value, binding)
            }
            _ => length >= MIN_KEY_CHARS && (shape != ValueShape::Digits || length >= 10),
        },
        SecretKind::Token | SecretKind::Login => match binding {
            Binding::Distant => false,
            Binding::Adjacent => is_generated(value) && !is_uuid(value),
            _ => is_generated(value) || shape == ValueShape::Random && length >= 8,
        },
    }
}

/// Whether `value` is the name of a variable or of a stored secret, as in `password=db_password`.
fn is_name(label: &Label, value: &str, binding: Binding) -> bool {
    match binding {
        Binding::Environment | Binding::Literal if label.is_identifier => false,
        Binding::Literal => value == "Password",
        Binding::Copula => has_secret_noun(value),
        _ => has_secret_noun(value) && value != "secret",
    }
}

/// Whether a quoted `value` with spaces is a passphrase, not a message such as "Enter your password".
fn is_passphrase(value: &str) -> bool {
    let words = split_identifier(value);
    let has_function_word = words.iter().any(|word| FUNCTION_WORDS.contains(word));
    let is_prompt = has_secret_noun(value) && (has_function_word || value.starts_with(char::is_uppercase));
    let is_description = words.iter().any(|word| PREDICATES.contains(word) || SCHEMA_WORDS.contains(word))
        && value.split_whitespace().all(|word| classify_value(word) < ValueShape::Word);
    !is_placeholder(value.trim()) && !is_prompt && !is_description
}
