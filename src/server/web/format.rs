//! Formats dates, numbers, durations and sentences for display.

use crate::util::time::{Time, Zone};

/// Formats the date of `at` in `zone`, as in `4 Jan 2027`.
pub(super) fn format_date(at: Time, zone: &Zone) -> String {
    at.to_date(zone).strftime("%-d %b %Y").to_string()
}

/// Formats `count` with thousands separators, as in `12,345`.
pub(super) fn format_number(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", format_number(count / 1000), count % 1000) }
}

pub(super) fn format_duration(milliseconds: u64) -> String {
    if milliseconds < 1000 { format!("{milliseconds} ms") } else { format!("{:.1} s", milliseconds as f64 / 1000.0) }
}

/// Capitalises `phrase` and ends it with a full stop. A leading path or entity keeps its case.
pub(super) fn format_sentence(phrase: &str) -> String {
    let mut sentence = phrase.trim_end_matches('.').to_owned() + ".";
    let first_word = phrase.split(' ').next().unwrap_or_default();
    if !first_word.contains(['/', ':'])
        && let Some(initial) = sentence.get_mut(..1)
    {
        initial.make_ascii_uppercase();
    }
    sentence
}
