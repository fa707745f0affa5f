//! Scores every memory, and edits only those that transition between active and decaying.

use anyhow::Result;
use rayon::prelude::*;

use super::context::{PhaseContext, PhasePlan};
use crate::domain::audit_log;
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::PhaseId;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{Edit, Memory, MemoryState, meta};
use crate::util::text::format_count;
use crate::util::time::Time;

/// Prevents the next cycle from repeating undone transitions, even if `retention.grace_days` is 0.
const MIN_HOLD_DAYS: f64 = 2.0;

pub(super) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let live_memories = context.snapshot.par_iter().filter(|memory| !memory.is_archived() && !memory.is_task());
    let notes = vec![format!("{} scored", format_count(live_memories.clone().count(), "memory", "memories"))];
    let diagnose_parse_warning = |memory: &Memory| {
        Some(FileDiagnostic {
            path: memory.path.clone(),
            cause: format!("{}; it does not decay until that is mended", memory.get_meta(meta::PARSE_WARNING)?),
        })
    };
    let left_alone = live_memories.clone().filter_map(diagnose_parse_warning).collect();
    let held_until = find_held_run_time(context);
    let changes: Vec<Change> =
        live_memories.filter_map(|memory| plan_state_transition(context, memory, held_until)).collect();
    Ok(PhasePlan { left_alone, changes: changes.into(), notes, ..PhasePlan::default() })
}

/// Returns the time of the latest run whose transitions `undo` reverted within the last `retention.grace_days`.
///
/// The transitions that were due by then are postponed for that long. Scores are computed, so decay continues.
fn find_held_run_time(context: &PhaseContext<'_>) -> Option<Time> {
    let hold_days = f64::from(context.settings.retention.grace_days).max(MIN_HOLD_DAYS);
    let is_recent =
        |undone_at: Time| context.now.days_since(undone_at).max(undone_at.days_since(context.now)) < hold_days;
    let undone_runs = context.snapshot.decisions.list_undone_runs(PhaseId::DecayScoring).into_iter();
    undone_runs
        .filter(|(_, undone_at)| is_recent(*undone_at))
        .filter_map(|(run, _)| audit_log::parse_run_time(run))
        .max()
}

/// Ignores a transition that happened at or before `held_until`.
fn plan_state_transition(context: &PhaseContext<'_>, memory: &Memory, held_until: Option<Time>) -> Option<Change> {
    let scores = context.compute_scores(memory);
    // A memory may recover and decay again between two cycles. `decaying-since` is then reset, as a cycle between
    // them would have done.
    // A future date was written under a wrong clock. Both bounds allow one day for a change of time zone.
    let has_valid_start_date =
        memory.get_meta_time(meta::DECAYING_SINCE).zip(scores.decays_at).is_some_and(|(since, start)| {
            let zone = context.get_zone();
            start.to_date(zone) <= since.add_days(1.0).to_date(zone)
                && since.add_days(-1.0).to_date(zone) <= context.get_date()
        });
    let refreshed_at = scores.last_used.map_or(memory.updated, |used_at| used_at.max(memory.updated));
    let transitioned_at = scores.decays_at.filter(|_| scores.is_decaying()).unwrap_or(refreshed_at);
    if held_until.is_some_and(|held_until| transitioned_at <= held_until) {
        None
    } else if scores.is_decaying() && !has_valid_start_date {
        let reason = format!(
            "idle for {:.0} days; a memory of its type, importance and use lasts {:.0}",
            scores.idle_days, scores.lifetime_days
        );
        Some(
            Change::new(Action::Faded, &memory.path, reason)
                .edit_file(vec![Edit::set_meta(meta::DECAYING_SINCE, context.get_date())]),
        )
    } else if !scores.is_decaying() && memory.get_state() == MemoryState::Decaying {
        let reason = match scores.exempt {
            Some(exemption_reason) => format!("it never decays, because {exemption_reason}"),
            None => format!("used or updated {:.0} days ago", scores.idle_days),
        };
        Some(
            Change::new(Action::Recovered, &memory.path, reason)
                .edit_file(vec![Edit::clear_meta(meta::DECAYING_SINCE)]),
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::curation::phases::PhaseInputs;
    use crate::domain::blob_id::BlobId;
    use crate::domain::change::Operation;
    use crate::domain::format::{Draft, MemoryType};
    use crate::domain::snapshot::Snapshot;
    use crate::settings::Settings;

    /// Returns a memory that was last updated at `updated` and is marked as decaying since `decaying_since`.
    fn build_memory(name: &str, updated: &str, decaying_since: Option<&str>) -> (Box<Memory>, BlobId) {
        let article = format!("<p><mark>The {name} server listens on port 8080.</mark></p>");
        let mut draft = Draft::new(MemoryType::Semantic, name, article, updated.parse().unwrap());
        if let Some(date) = decaying_since {
            draft.metas.push((meta::DECAYING_SINCE, date.to_owned()));
        }
        let memory = draft.to_parsed(&format!("areas/servers/{name}.html")).unwrap().memory;
        (Box::new(memory), BlobId::default())
    }

    #[test]
    fn only_memories_that_change_state_are_edited() {
        let mut snapshot = Snapshot::default();
        snapshot.upsert(vec![
            build_memory("active", "2030-06-14T12:00:00Z", None),
            build_memory("decaying", "2010-01-01T12:00:00Z", Some("2030-01-01")),
            build_memory("idle", "2010-01-01T12:00:00Z", None),
            build_memory("updated", "2030-06-14T12:00:00Z", Some("2030-01-01")),
        ]);
        let context = PhaseContext {
            snapshot: &snapshot,
            settings: &Settings::default(),
            now: "2030-06-15T12:00:00Z".parse().unwrap(),
            inputs: &PhaseInputs::default(),
            language_model: None,
        };

        let changes = plan(&context).unwrap().changes;

        let mut actual = Vec::new();
        for change in changes {
            let [Operation::Edit { path, edits }] = change.ops.as_slice() else {
                panic!("expected one edit operation, got {:?}", change.ops);
            };
            actual.push((change.action, path.clone(), edits.clone()));
        }
        let set_date = Edit::set_meta(meta::DECAYING_SINCE, context.get_date());
        let clear_date = Edit::clear_meta(meta::DECAYING_SINCE);
        let expected = [
            (Action::Faded, "areas/servers/idle.html".to_owned(), vec![set_date]),
            (Action::Recovered, "areas/servers/updated.html".to_owned(), vec![clear_date]),
        ];
        assert_eq!(actual, expected);
    }
}
