//! The `review` and `merge` commands.

use anyhow::Result;

use super::CommandContext;
use super::output::{MAX_LISTED_ITEMS, format_with_left_alone, truncate_lines};
use crate::domain::audit_log;
use crate::ops::review;
use crate::util::text::format_count;

pub(super) fn run_review(context: &CommandContext) -> Result<()> {
    context.print_result(&review::get_pending_review(&context.open_store()?)?, |review| {
        let Some(review) = review else { return vec!["No cycle is waiting for review.".to_owned()] };
        let mut lines = vec![format!("Run {} is waiting on {}:", review.run, review.branch)];
        for phase in &review.phases {
            let counts = audit_log::format_counts(&audit_log::count_actions(phase.changes.iter()));
            lines.push(format!("  {} {:.7}: {counts}", phase.phase, phase.commit));
            let changes = phase.changes.iter().map(|entry| format!("      {}: {}", entry.path, entry.reason));
            lines.extend(truncate_lines(changes, MAX_LISTED_ITEMS, "--json lists them"));
        }
        lines.push(format!(
            "See the edits with `git diff HEAD...{0}`. \
             Land them with `dormouse merge`, or drop them with `git branch -D {0}`.",
            review.branch
        ));
        lines
    })
}

pub(super) fn run_merge(context: &CommandContext) -> Result<()> {
    context.print_result(&review::merge_review(&context.open_store()?, context.now())?, |merged| {
        let headline = format!(
            "Landed run {}: {} in {}.",
            merged.run,
            format_count(merged.changes, "change", "changes"),
            format_count(merged.commits, "commit", "commits")
        );
        format_with_left_alone(headline, &merged.left_alone)
    })
}
