//! Finds credentials in text, so that none reaches SQLite, git, a log or a model.
//!
//! A credential is found by its own format (`formats`, `cards`), by its position (`urls`, `commands`), or by a label
//! such as "password" (`labels`, then `assignments` and `tables`). Every scan is linear in the length of the text.

mod assignments;
mod cards;
mod commands;
mod evidence;
mod formats;
mod json;
mod labels;
mod phrases;
mod scanner;
mod syntax;
mod tables;
mod urls;
mod values;
mod vocabulary;

use std::borrow::Cow;
use std::ops::Range;

pub use json::redact_json;

pub const MASK: &str = "[REDACTED]";

/// A mask can expose another credential by shortening its context. The limit keeps the total work linear.
const MAX_PASS_COUNT: usize = 8;

/// The byte range of a credential, and the name of the rule that found it.
struct Credential {
    range: Range<usize>,
    rule: &'static str,
}

/// Returns every credential in `text`, ordered by start offset. Ranges may overlap.
fn find_credentials(text: &str) -> Vec<Credential> {
    let labels = labels::find_labels(text);
    let mut credentials = formats::find_credentials(text);
    credentials.extend(urls::find_credentials(text));
    credentials.extend(commands::find_credentials(text));
    credentials.extend(cards::find_credentials(text));
    credentials.extend(assignments::find_credentials(text, &labels));
    credentials.extend(tables::find_credentials(text, &labels));
    credentials.sort_by_key(|credential| credential.range.start);
    credentials
}

/// Returns the name of the rule that finds the first credential in `text`.
pub fn find_credential(text: &str) -> Option<&'static str> {
    find_credentials(text).first().map(|credential| credential.rule)
}

/// Returns `text` with [`MASK`] in place of each credential.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mut redacted = Cow::Borrowed(text);
    for _ in 0..MAX_PASS_COUNT {
        let credentials = find_credentials(&redacted);
        if credentials.is_empty() {
            break;
        }
        redacted = Cow::Owned(mask_credentials(&redacted, &credentials));
    }
    redacted
}

pub fn redact_in_place(text: &mut String) {
    if let Cow::Owned(redacted) = redact(text) {
        *text = redacted;
    }
}

fn mask_credentials(text: &str, credentials: &[Credential]) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut copied_end = 0;
    for Credential { range, .. } in credentials {
        if range.start >= copied_end {
            masked.extend([&text[copied_end..range.start], MASK]);
        }
        copied_end = copied_end.max(range.end);
    }
    masked + &text[copied_end..]
}
