//! Payment card numbers. One number in ten passes the Luhn check by chance, so the issuer prefix, the grouping and the
//! preceding words are checked too.

use super::Credential;
use super::syntax::split_preceding_words;
use super::vocabulary::{CARD_WORDS, SERIAL_NUMBER_WORDS};

/// The digit counts of the groups in which card numbers are printed.
const GROUPINGS: [&[usize]; 5] = [&[4, 4, 4, 4], &[4, 4, 4, 4, 3], &[4, 6, 5], &[4, 4, 4, 3], &[4, 6, 4]];
const SEPARATORS: [char; 4] = [' ', '-', '.', '\u{a0}'];

pub(super) fn find_credentials(text: &str) -> Vec<Credential> {
    let mut credentials = Vec::new();
    let mut offset = 0;
    while let Some(distance) = text[offset..].bytes().position(|byte| byte.is_ascii_digit()) {
        let start = offset + distance;
        let card_length = measure_card_number(&text[start..]).filter(|_| is_card_context(&text[..start]));
        offset = start + card_length.unwrap_or_else(|| count_leading_digits(&text[start..]));
        if card_length.is_some() {
            credentials.push(Credential { range: start..offset, rule: "payment-card" });
        }
    }
    credentials
}

fn count_leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Returns the byte length of the card number at the start of `text`.
fn measure_card_number(text: &str) -> Option<usize> {
    let grouped_lengths = GROUPINGS.iter().filter_map(|grouping| measure_groups(text, grouping));
    grouped_lengths.chain([count_leading_digits(text)]).filter(|length| *length >= 13).find(|length| {
        let (number, suffix) = text.split_at(*length);
        let digits: String = number.chars().filter(char::is_ascii_digit).collect();
        let is_continued = suffix.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || suffix.strip_prefix(['-', '.']).is_some_and(|suffix| count_leading_digits(suffix) > 0);
        !is_continued && has_issuer_prefix(&digits) && has_luhn_checksum(&digits)
    })
}

fn measure_groups(text: &str, grouping: &[usize]) -> Option<usize> {
    let mut remainder = text;
    for (index, digit_count) in grouping.iter().enumerate() {
        if index > 0 {
            remainder = remainder.strip_prefix(SEPARATORS)?;
        }
        if count_leading_digits(remainder) != *digit_count {
            return None;
        }
        remainder = &remainder[*digit_count..];
    }
    Some(text.len() - remainder.len())
}

fn has_issuer_prefix(digits: &str) -> bool {
    let prefix: u16 = digits[..4].parse().unwrap_or_default();
    matches!(
        (prefix, digits.len()),
        (4000..=4999, 13 | 16 | 19) // Visa
            | (2200..=2204 | 2221..=2720 | 5000..=5899, 16) // Mir, Mastercard, Maestro
            | (3400..=3499 | 3700..=3799, 15) // American Express
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16) // Diners Club
            | (3528..=3589 | 6000..=6999, 16 | 19) // JCB, Discover, UnionPay, RuPay
    )
}

fn has_luhn_checksum(digits: &str) -> bool {
    let weighted_digits = digits.bytes().rev().enumerate().map(|(index, byte)| {
        let product = u32::from(byte - b'0') << (index % 2);
        product / 10 + product % 10
    });
    weighted_digits.sum::<u32>().is_multiple_of(10)
}

/// Whether a number that follows `prefix` can be a card number: it is not the tail of a longer token, and the nearest
/// word that names it is not "order", "serial" or similar.
fn is_card_context(prefix: &str) -> bool {
    let is_token_tail = prefix.ends_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '/')
        || prefix.strip_suffix(['-', '.']).is_some_and(|prefix| prefix.ends_with(|c: char| c.is_ascii_digit()));
    let words = split_preceding_words(prefix, 5);
    !is_token_tail
        && (words.iter().any(|word| CARD_WORDS.contains(word))
            || !words.iter().any(|word| SERIAL_NUMBER_WORDS.contains(word)))
}
