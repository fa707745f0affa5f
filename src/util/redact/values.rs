//! Classifies a candidate value by its characters alone.

use super::MASK;
use super::vocabulary::{
    CODE_OBJECTS, FILE_SUFFIXES, FUNCTION_WORDS, PREDICATES, ROOT_DIRECTORIES, SCHEMA_WORDS, SECRET_NOUNS,
    TECHNICAL_TERMS, UNITS,
};

/// Ordered by how strongly the characters suggest a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ValueShape {
    /// A variable, a template field or a mask.
    Placeholder,
    /// A word that describes a secret ("required", "argon2id"), or code, a path or a URL that refers to one.
    Reference,
    /// An adjective such as "wrong". It is a password only where the syntax leaves no doubt.
    Predicate,
    /// Letters, possibly hyphenated.
    Word,
    Digits,
    /// Letters with digits or symbols, as people choose them: `hunter2`.
    Mixed,
    /// Alternates between character classes as no word or identifier does.
    Random,
}

pub(super) fn classify_value(value: &str) -> ValueShape {
    let trimmed_value = value.trim_start_matches("&amp;").trim_matches(['!', '?', '(', ')', '*', '_', '&']);
    match trimmed_value {
        _ if is_placeholder(value) => ValueShape::Placeholder,
        _ if PREDICATES.contains(&trimmed_value.to_lowercase()) => ValueShape::Predicate,
        _ if is_description(trimmed_value) || is_code(value) || is_location(value) => ValueShape::Reference,
        _ if trimmed_value.bytes().all(|byte| byte.is_ascii_digit()) && trimmed_value.len() == value.len() => {
            ValueShape::Digits
        }
        _ if is_random(value) => ValueShape::Random,
        _ if trimmed_value.chars().all(|c| is_letter(c) || "-_./'’".contains(c)) => ValueShape::Word,
        _ => ValueShape::Mixed,
    }
}

/// Whether `c` is a letter, or a sign of an Indic script that is written as part of one.
fn is_letter(c: char) -> bool {
    c.is_alphabetic() || matches!(c, '\u{300}'..='\u{36f}' | '\u{900}'..='\u{dff}')
}

pub(super) fn is_placeholder(value: &str) -> bool {
    let delimiters = [("<", ">"), ("&lt;", "&gt;"), ("{", "}"), ("[", "]"), ("%", "%"), ("%(", ")s"), ("#{", "}")];
    let is_field = delimiters.iter().any(|(opener, closer)| {
        let name = value.strip_prefix(opener).and_then(|value| value.strip_suffix(closer));
        // The opener alone is the first token of a field name with spaces, such as `<your password>`.
        name.is_some_and(is_field_name) || value.strip_prefix(opener).is_some_and(|word| FUNCTION_WORDS.contains(word))
    });
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let is_upper_case = !name.contains(char::is_lowercase);
        name.len() == 1 || is_identifier(name) && (is_upper_case || name.contains('_') || has_secret_noun(name))
    });
    let lowercase_value = value.to_lowercase();
    let is_example = is_field_name(value)
        && (lowercase_value.starts_with("your") && has_secret_noun(value)
            || ["_here", "-here"].iter().any(|suffix| lowercase_value.ends_with(suffix)));
    is_field
        || is_variable
        || is_example
        || value.contains(MASK.trim_end_matches(']'))
        || value.contains("${") && value.contains('}')
        || ["${", "$(", "{{", "<%", "$env:", "ENC["].iter().any(|prefix| value.starts_with(prefix))
        || ["...", "…", "****", "xxxxx", "XXXXX"].iter().any(|filler| value.ends_with(filler))
        || matches!(value, "%s" | "%v" | "!vault" | "!secret")
        || value.chars().all(|c| "*xX•●#".contains(c))
        || value.len() < 6 && !value.contains(char::is_alphanumeric)
}

fn is_field_name(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c)) && !is_random(name)
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !is_random(name)
}

/// Whether `name` contains a noun such as "password" or "token".
pub(super) fn has_secret_noun(name: &str) -> bool {
    split_identifier(name).iter().any(|word| SECRET_NOUNS.contains(word))
}

/// Splits `name` at punctuation, digits and camel-case boundaries, into lower-case words.
pub(super) fn split_identifier(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_alphabetic() && (!previous.is_alphabetic() || previous.is_lowercase() && c.is_uppercase()) {
            words.push(String::new());
        }
        if c.is_alphabetic()
            && let Some(word) = words.last_mut()
        {
            word.extend(c.to_lowercase());
        }
        previous = c;
    }
    words
}

/// Whether `value` is a known adjective, an algorithm, a quantity or a version.
fn is_description(value: &str) -> bool {
    let lowercase_value = value.to_lowercase();
    let is_number = |text: &str| text.chars().all(|c| c.is_ascii_digit() || "+.,".contains(c));
    let is_known = |word: &str| {
        [&SCHEMA_WORDS, &PREDICATES, &FUNCTION_WORDS, &TECHNICAL_TERMS].iter().any(|list| list.contains(word))
    };
    let is_known_part = |part: &str| {
        is_known(part)
            || UNITS.contains(part.trim_start_matches(|c: char| c.is_ascii_digit()))
            || TECHNICAL_TERMS.contains(part.trim_end_matches(|c: char| c.is_ascii_digit()))
    };
    let parts: Vec<&str> = lowercase_value.split(['-', '/']).collect();
    let is_compound = match parts[..] {
        [part] => is_known_part(part),
        // "case-sensitive", "auto-generated", "12-character", "SHA-256", but not "secret-2024".
        [first, last] if is_number(last) => TECHNICAL_TERMS.contains(first) || is_known_part(first) && last.len() < 4,
        [_, last] => is_known_part(last) || last.ends_with("ed") && last.chars().all(char::is_alphabetic),
        _ => {
            parts.iter().all(|part| is_known_part(part) || is_number(part)) && !parts.iter().all(|part| is_number(part))
        }
    };
    let version = lowercase_value.trim_start_matches(['v', '^', '~']);
    let is_version = is_number(version) && (version.contains(['.', '+', ',']) || version.len() < value.len());
    let is_date = matches!(parts[..], [year, month, _] if year.len() == 4 && month.len() == 2 && is_number(year));
    let is_possessive = ["'s", "’s", "n't", "n’t"].iter().any(|suffix| value.ends_with(suffix));
    is_known(&lowercase_value) || is_compound || is_version || is_date || is_possessive
}

/// Whether `value` as a whole is a call, a subscript, a generic type, a field access or the name of a variable.
fn is_code(value: &str) -> bool {
    let value = value.trim_start_matches(['&', '*', '(']).trim_start_matches("amp;").trim_end_matches(['?', '!']);
    let (path, arguments) = value.split_at(value.find(['(', '[', '<']).unwrap_or(value.len()));
    let names: Vec<&str> = path.split(['.', ':', '-', '>', '?', '$', '!']).filter(|name| !name.is_empty()).collect();
    if path.contains("::") && !arguments.is_empty() {
        return true;
    }
    if names.is_empty() || !names.iter().all(|name| is_identifier(name)) {
        return false;
    }
    let is_qualified = ["::", "->", "."].iter().any(|operator| path.contains(operator));
    if arguments.is_empty() {
        let is_constant = path.contains('_') && !path.contains(|c: char| c.is_lowercase() || c.is_ascii_digit());
        let has_no_digit = !path.contains(|c: char| c.is_ascii_digit());
        return is_constant && has_secret_noun(path)
            || is_qualified
                && has_no_digit
                && (CODE_OBJECTS.contains(&names[0].to_lowercase()) || has_secret_noun(path));
    }
    let is_closed = arguments.contains([')', ']', '>']) && !arguments.ends_with(|c: char| c.is_ascii_digit());
    let has_string_argument = arguments[1..].is_empty() || arguments[1..].starts_with(['"', '\'', '\\', '&']);
    let has_plain_arguments = !arguments.contains(|c: char| c.is_ascii_digit() || "!@#%^".contains(c));
    let is_function_name = is_qualified
        || path.contains('_')
        || has_secret_noun(path)
        || !path.contains(|c: char| !c.is_ascii_lowercase());
    has_string_argument || has_plain_arguments && (is_closed || is_function_name) || is_closed && is_function_name
}

/// Whether `value` as a whole is a URL, a file path, a host name or an email address.
fn is_location(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let is_url = value.split_once("://").is_some_and(|(scheme, _)| is_name(scheme)) || value.starts_with("arn:");
    let relative_path = value.trim_start_matches(['~', '.']);
    let relative_path = relative_path.strip_prefix("C:").unwrap_or(relative_path);
    let segments: Vec<&str> = relative_path.split(['/', '\\']).collect();
    let has_plain_segments = segments.iter().all(|segment| is_name(segment) && !is_random(segment));
    let is_path = match segments[..] {
        ["", root, ..] if ROOT_DIRECTORIES.contains(root) => true,
        ["", _] => has_plain_segments && relative_path.len() < value.len(),
        [_, _, _, ..] => has_plain_segments,
        _ => false,
    };
    let has_file_suffix = value.rsplit_once('.').is_some_and(|(stem, suffix)| {
        FILE_SUFFIXES.contains(suffix) && stem.split(['/', '@']).all(|name| is_name(name) && !is_random(name))
    });
    is_url || is_path || has_file_suffix
}

/// The runs of one character class in an alphanumeric string. A capital and the lower case after it are one run.
struct RunCounts {
    total_count: usize,
    digit_count: usize,
}

fn count_runs(segment: &str) -> RunCounts {
    let mut counts = RunCounts { total_count: 0, digit_count: 0 };
    let mut previous = b' ';
    for byte in segment.bytes() {
        let continues_run = match byte {
            b'0'..=b'9' => previous.is_ascii_digit(),
            b'a'..=b'z' => previous.is_ascii_alphabetic(),
            _ => previous.is_ascii_uppercase(),
        };
        counts.total_count += usize::from(!continues_run);
        counts.digit_count += usize::from(!continues_run && byte.is_ascii_digit());
        previous = byte;
    }
    counts
}

fn split_alphanumeric(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_ascii_alphanumeric())
}

fn is_random(value: &str) -> bool {
    let has_short_runs = |segment: &str| {
        let runs = count_runs(segment);
        let length = segment.len();
        length >= 6 && runs.digit_count >= 2 && runs.total_count >= 4 && length <= runs.total_count * 4
            || length >= 8 && runs.digit_count >= 1 && runs.total_count >= 4 && length * 4 <= runs.total_count * 9
            || length >= 12 && length * 10 <= runs.total_count * 29
    };
    let has_all_classes = value.len() >= 8
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && value.trim_end_matches(['!', '?']).contains(['!', '@', '#', '$', '%', '^', '*']);
    split_alphanumeric(value).any(has_short_runs) || has_all_classes
}

/// Whether `value` has the length and the character mix of a machine-generated key.
pub(super) fn is_generated(value: &str) -> bool {
    let is_key_material = |segment: &str| {
        let digit_count = segment.bytes().filter(u8::is_ascii_digit).count();
        let capital_count = segment.bytes().filter(u8::is_ascii_uppercase).count();
        let vowel_count = segment.bytes().filter(|byte| b"aeiouyAEIOUY".contains(byte)).count();
        segment.len() >= 16 && digit_count >= 5 && digit_count < segment.len()
            || segment.len() >= 20 && (vowel_count * 10 < segment.len() * 3 || capital_count * 3 >= segment.len())
    };
    value.len() >= 12 && is_random(value) || split_alphanumeric(value).any(is_key_material) || is_uuid(value)
}

pub(super) fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && value.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// Whether `word` has the suffix of an adjective, a participle or an adverb, and so can be a predicate in prose.
pub(super) fn has_predicate_suffix(word: &str) -> bool {
    const PREDICATE_SUFFIXES: &str = "ed ing ly able ible less ful ous tive sive ical ary ory ient proof \
        lich isch iert bar ado ada ido ida ato ata ito é ée ível ável ый ий ой ая ое ен ён ан";
    const NOUN_SUFFIXES: &str = "eed fly ling ning lily elly";
    let word = word.trim_end_matches(['!', '?']).to_lowercase();
    let has_suffix = |suffixes: &str| suffixes.split(' ').any(|suffix| word.ends_with(suffix));
    has_suffix(PREDICATE_SUFFIXES) && !has_suffix(NOUN_SUFFIXES)
}
