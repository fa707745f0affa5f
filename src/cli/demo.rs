//! The `demo` command.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use serde_json::json;

use super::{AlreadyReportedError, CommandContext, cycle};
use crate::domain::change::Action;
use crate::ops::cycle::Cycle;
use crate::ops::{changes, demo};

pub(super) fn run_demo(context: &CommandContext) -> Result<()> {
    // Only an explicit --root counts: the demo must never be built where the real store goes.
    let root = match context.settings_loader.root {
        Some(_) => context.settings.root.clone(),
        None => {
            let permissions = Permissions::from_mode(0o700);
            tempfile::Builder::new().prefix("dormouse-demo-").permissions(permissions).tempdir()?.keep()
        }
    };
    let store = demo::build_store(&root, context.now())?;
    let report = cycle::run_with_progress(Cycle::new(&store, context.now()));
    let entries: Vec<_> = changes::read_run_commits(&store.open_repo()?, &report.run)?
        .into_iter()
        .flat_map(|commit| commit.entries)
        .collect();
    let find_first_entry = |action| entries.iter().find(|entry| entry.action == action);
    let root = store.root().display();
    context.print_result(&json!({ "root": store.root(), "report": report }), |_| {
        let mut lines = vec![
            format!("Built the memory of an agent that helps to run an observatory, in {root}, and let it sleep."),
            String::new(),
        ];
        lines.extend(cycle::format_run_summary(&report, 0));
        lines.extend([String::new(), "Some of what changed:".to_owned()]);
        let highlights = [
            Action::Archived,
            Action::Folded,
            Action::Merged,
            Action::Contradicted,
            Action::PersonCreated,
            Action::ArcCreated,
        ];
        lines.extend(highlights.into_iter().filter_map(find_first_entry).map(|entry| {
            format!("  {} ({}): {}", entry.path, entry.action.to_string().replace('_', " "), entry.reason)
        }));
        lines.extend([
            String::new(),
            "Where to look:".to_owned(),
            format!("  export DORMOUSE_ROOT={root}"),
            format!("  git -C {root} log --stat"),
        ]);
        if let Some(arc) = find_first_entry(Action::ArcCreated) {
            lines.push(format!("  cat {root}/{}", arc.path));
        }
        if let Some(archived) = find_first_entry(Action::Archived) {
            lines.push(format!("  dormouse why {}", archived.path));
        }
        lines.extend(
            [
                "  dormouse questions",
                "  dormouse search \"what goes wrong with the dome\"",
                "  dormouse & dormouse open",
            ]
            .map(str::to_owned),
        );
        lines
    })?;
    if report.is_success() { Ok(()) } else { Err(AlreadyReportedError.into()) }
}
