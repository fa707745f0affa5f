//! List formatting that several commands share.

use std::collections::BTreeMap;

use crate::domain::diagnostic::FileDiagnostic;

pub(super) const MAX_LISTED_ITEMS: usize = 20;

/// Returns the first `limit` of `lines`. If any are omitted, a last line gives their count and `hint`.
pub(super) fn truncate_lines(lines: impl ExactSizeIterator<Item = String>, limit: usize, hint: &str) -> Vec<String> {
    let omission_note = (lines.len() > limit).then(|| format!("      and {} more; {hint}", lines.len() - limit));
    lines.take(limit).chain(omission_note).collect()
}

/// Returns `headline`, then one line for each path in `diagnostics`.
pub(super) fn format_with_left_alone(headline: String, diagnostics: &[FileDiagnostic]) -> Vec<String> {
    let by_path: BTreeMap<&str, &FileDiagnostic> =
        diagnostics.iter().map(|diagnostic| (diagnostic.path.as_str(), diagnostic)).collect();
    let lines = by_path.values().map(|diagnostic| format!("  left alone, {}: {}", diagnostic.path, diagnostic.cause));
    [vec![headline], truncate_lines(lines, MAX_LISTED_ITEMS, "--json lists them")].concat()
}

/// Formats each non-zero count as `, COUNT LABEL`.
pub(super) fn format_nonzero_counts(counts: &[(usize, &str)]) -> String {
    counts.iter().filter(|(count, _)| *count > 0).map(|(count, label)| format!(", {count} {label}")).collect()
}
