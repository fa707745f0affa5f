//! The `undo`, `restore` and `forget` commands.

use anyhow::Result;

use super::CommandContext;
use super::output::format_with_left_alone;
use crate::ops::{forget, restore, undo};
use crate::util::text::format_count;

pub(super) fn run_undo(context: &CommandContext, run: Option<&str>, phase: Option<&str>) -> Result<()> {
    context.print_result(&undo::undo_run(&context.open_store()?, run, phase, context.now())?, |undone| {
        let files = format_count(undone.files, "file change", "file changes");
        if undone.phases.is_empty() {
            return vec![format!("Run {} is already undone.", undone.run)];
        }
        let headline = format!(
            "Reversed {files} of run {} ({}). Later cycles will not repeat its decisions.",
            undone.run,
            undone.phases.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        );
        let mut lines = format_with_left_alone(headline, &undone.left_alone);
        if undone.can_retry {
            lines.push("Commit or discard that work and run `dormouse undo` again to reverse the rest.".to_owned());
        }
        lines
    })
}

pub(super) fn run_restore(context: &CommandContext, path: &str) -> Result<()> {
    context.print_result(&restore::restore_memory(&context.open_store()?, path, context.now())?, |restored| {
        vec![format!(
            "{} is {}, and no cycle will archive it.",
            restored.path,
            if restored.from.is_some() { "back" } else { "live" }
        )]
    })
}

pub(super) fn run_forget(context: &CommandContext, path: &str) -> Result<()> {
    context.print_result(&forget::forget_memory(&context.open_store()?, path, context.now())?, |forgotten| {
        let removed = if forgotten.removed.is_empty() {
            "That memory is already forgotten.".to_owned()
        } else {
            format!("Removed {} from the tree, the pages and the databases.", forgotten.removed.join(" and "))
        };
        let similar =
            forgotten.similar.iter().map(|path| format!("{path} has the same words; forget that too if it should go."));
        let earlier = forgotten
            .earlier_versions
            .iter()
            .map(|path| format!("An earlier version is still at {path}; forget that too if it should go."));
        [removed].into_iter().chain(earlier).chain(similar).chain([forgotten.notice.to_owned()]).collect()
    })
}
