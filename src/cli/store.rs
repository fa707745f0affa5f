//! The `init` and `status` commands.

use anyhow::Result;
use serde_json::json;

use super::CommandContext;
use crate::ops::init;
use crate::ops::status::{self, CycleSummary, StoreStatus};
use crate::util::text::format_count;

pub(super) fn run_init(context: &CommandContext) -> Result<()> {
    let (store, created) = init::init_store(&context.settings.root, context.settings.clone(), context.now())?;
    let root = store.root().display();
    context.print_result(&json!({ "root": store.root(), "created": created }), |_| {
        let outcome = if created { format!("Created a store at {root}.") } else { format!("{root} is already a store.") };
        vec![outcome, "Add to it with `dormouse remember` or `dormouse import`; `dormouse service install` has it slept every night.".to_owned()]
    })
}

pub(super) fn run_status(context: &CommandContext) -> Result<()> {
    let store = context.open_store()?;
    context.print_result(&store.retry_after_rebuild(|| status::get_status(&store, context.now()))?, format_status)
}

fn format_status(status: &StoreStatus) -> Vec<String> {
    let format_cycle = |cycle: &CycleSummary| match &cycle.error {
        Some(error) => format!("{} failed: {error}", cycle.started),
        None => format!("{}, {} (run {})", cycle.started, format_count(cycle.changes, "change", "changes"), cycle.run),
    };
    let counts = status.memories;
    let has_last_cycle_failed = status.last_cycle.as_ref().is_some_and(|last| last.error.is_some());
    let rows = [
        ("Store", Some(status.root.display().to_string())),
        (
            "Memories",
            Some(format!("{} active, {} decaying, {} archived", counts.active, counts.decaying, counts.archived)),
        ),
        (
            "Unreadable",
            (!status.unreadable.is_empty())
                .then(|| format!("{}; see `dormouse doctor`", format_count(status.unreadable.len(), "file", "files"))),
        ),
        (
            "Untrusted",
            (!status.untrusted.is_empty()).then(|| {
                format!("{}; see `dormouse trust`", format_count(status.untrusted.len(), "memory", "memories"))
            }),
        ),
        ("Events", (status.pending_events > 0).then(|| format!("{} waiting for consolidation", status.pending_events))),
        ("Embeddings", Some(status.embeddings.to_string())),
        ("Daemon", Some(if status.daemon_running { "running" } else { "not running" }.to_owned())),
        ("Web page", status.http.as_ref().map(ToString::to_string)),
        ("Last cycle", Some(status.last_cycle.as_ref().map_or_else(|| "never".to_owned(), format_cycle))),
        ("Last success", status.last_success.as_ref().filter(|_| has_last_cycle_failed).map(format_cycle)),
        (
            "Next cycle",
            status
                .next_cycle
                .map(|at| format!("{at}{}", if status.daemon_running { "" } else { ", if the daemon is running" })),
        ),
        ("Questions", (status.questions > 0).then(|| format!("{}; see `dormouse questions`", status.questions))),
        ("For review", status.review_branch.as_ref().map(|branch| format!("{branch}; see `dormouse review`"))),
    ];
    rows.into_iter().filter_map(|(label, value)| Some(format!("{label:<13}{}", value?))).collect()
}
