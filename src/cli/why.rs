//! The `why` command.

use anyhow::Result;

use super::CommandContext;
use crate::ops::why::{self, Explanation, PastChange};
use crate::util::text::format_count;
use crate::util::time::Zone;

pub(super) fn run_why(context: &CommandContext, path: &str) -> Result<()> {
    let store = context.open_store()?;
    let explanation = store.retry_after_rebuild(|| why::explain_memory(&store, path, context.now()))?;
    context.print_result(&explanation, |explanation| format_explanation(explanation, store.get_zone()))
}

fn format_explanation(explanation: &Explanation, zone: &Zone) -> Vec<String> {
    let scores = &explanation.scores;
    let uses = scores.last_used.map_or_else(
        || "never used".to_owned(),
        |at| format!("{}, last on {}", format_count(scores.uses, "use", "uses"), at.to_date(zone)),
    );
    let forecast = match (scores.exempt, scores.decays_at) {
        (Some(cause), _) => format!("never decays, because {cause}"),
        (_, start) => format!(
            "idle {:.0} days of a lifetime of {:.0}, which ends {}",
            scores.idle_days,
            scores.lifetime_days,
            start.unwrap_or_default().to_date(zone)
        ),
    };
    let archive = if explanation.kept {
        Some("never: you ruled that it stays".to_owned())
    } else {
        explanation.archive_due.map(|due| format!("from {}, unless it is used", due.to_date(zone)))
    };
    let rows = [
        ("State", Some(explanation.state.to_string())),
        ("Replaced by", explanation.superseded_by.clone()),
        (
            "Inputs",
            Some(format!(
                "{}, importance {}, confidence {}, created {}, {uses}",
                explanation.kind,
                explanation.importance,
                explanation.confidence,
                explanation.created.to_date(zone)
            )),
        ),
        ("Decay", Some(format!("{:.2}; {forecast}", scores.decay_score))),
        ("Recency", Some(format!("{:.2}", scores.recency_score))),
        ("Archive", archive),
    ];
    let mut lines = vec![format!("{}: {}", explanation.path, explanation.title)];
    lines.extend(rows.into_iter().filter_map(|(label, value)| Some(format!("  {label:<12}{}", value?))));
    lines.push(if explanation.changes.is_empty() { "Dormouse has never changed it." } else { "Changes:" }.to_owned());
    for PastChange { run, phase, entry, incidental, .. } in &explanation.changes {
        let subject = if *incidental { format!("along with {}, ", entry.path) } else { String::new() };
        let destination = entry.to.as_ref().map_or(String::new(), |to| format!(" (moved to {to})"));
        lines.push(format!(
            "  {run} {phase}: {subject}{}: {}{destination}",
            entry.action.to_string().replace('_', " "),
            entry.reason
        ));
    }
    lines
}
