//! Replaces byte ranges of a source text.

use std::ops::Range;

/// A byte range of the source, and its replacement.
pub(super) type Splice = (Range<usize>, String);

/// The ranges of `splices` must not overlap. Insertions at the same offset keep their order.
pub(super) fn apply_splices(source: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|(range, _)| (range.start, range.end));
    let mut output = String::with_capacity(source.len() + 256);
    let mut copied_end = 0;
    for (range, text) in splices {
        output.push_str(&source[copied_end..range.start.max(copied_end)]);
        output.push_str(&text);
        copied_end = range.end.max(copied_end);
    }
    output + &source[copied_end..]
}
