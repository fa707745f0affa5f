//! Archives what has expired or long faded, and brings back what is used again. Nothing is deleted.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{PhaseContext, PhasePlan};
use crate::domain::change::{Action, Change};
use crate::domain::decay::DecayScores;
use crate::domain::decision_key::DecisionKind;
use crate::domain::decisions::{Decisions, get_archive_key};
use crate::domain::format::{Edit, Memory, MemoryState, MemoryType, meta, paths};
use crate::settings::RetentionSettings;
use crate::util::text::format_count;
use crate::util::time::{Time, Zone};

const SMALL_STORE_DAILY_CAP: usize = 20;
const REPRIEVE_DAYS: f64 = 14.0;
const MAX_REPRIEVES: f64 = 3.0;
const MIN_REPRIEVE_IMPORTANCE: u8 = 7;

/// Why a memory is due for the archive. Smaller values go first, and ties go in path order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ArchivalPriority {
    Expired,
    Faded { importance: u8, decaying_since: Time, created: Time },
}

impl ArchivalPriority {
    pub(crate) fn for_faded(memory: &Memory, decaying_since: Time) -> Self {
        Self::Faded { importance: memory.importance, decaying_since, created: memory.created }
    }

    pub(crate) fn is_faded(self) -> bool {
        self != Self::Expired
    }
}

/// The source of a link that can keep its target out of the archive. The greater value blocks more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ArchivalHold {
    ActiveMemory,
    Task,
}

impl ArchivalHold {
    /// A task blocks every archival; an active memory blocks only that of a faded memory.
    pub(crate) fn blocks(self, priority: ArchivalPriority) -> bool {
        self == Self::Task || priority.is_faded()
    }
}

struct ArchiveCandidate<'a> {
    memory: &'a Memory,
    priority: ArchivalPriority,
    reason: String,
}

pub(crate) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let snapshot = context.snapshot;
    let mut plan = PhasePlan::default();
    let revived_count = plan_revivals(context, &mut plan);
    let mut candidates = process_expired_memories(context, &mut plan);
    let faded_candidates = find_faded_candidates(context);
    let active_targets =
        if faded_candidates.is_empty() { FxHashSet::default() } else { list_active_targets(context, &candidates) };
    let targets_by_hold =
        [(ArchivalHold::Task, snapshot.list_task_targets()), (ArchivalHold::ActiveMemory, active_targets)];
    candidates.extend(faded_candidates);
    // A memory that cannot move must not use up the daily quota.
    candidates.retain(|ArchiveCandidate { memory, priority, .. }| {
        let path = memory.path.as_str();
        let is_held = targets_by_hold.iter().any(|(hold, targets)| hold.blocks(*priority) && targets.contains(path));
        !is_held
            && !snapshot.dirty_paths.contains(path)
            && !snapshot.has_dirty_referrer(path)
            && !is_archival_vetoed(memory, &snapshot.decisions)
    });
    let quota = get_remaining_quota(context, revived_count);
    if candidates.len() > quota {
        plan.notes.push(format!(
            "{} for another day's allowance",
            format_count(candidates.len() - quota, "more waits", "more wait")
        ));
    }
    let mut allocated_paths = BTreeSet::new();
    for ArchiveCandidate { memory, priority, reason } in candidates.into_iter().take(quota) {
        let cause = if priority.is_faded() { meta::FADED } else { meta::EXPIRED };
        let destination =
            snapshot.allocate_path(&paths::to_archive_path(&memory.path, context.now), &mut allocated_paths);
        let change = Change::new(Action::Archived, &memory.path, reason).with_decision(get_archive_key(memory));
        plan.changes.push(change.edit_file(vec![Edit::set_meta(meta::ARCHIVED_FOR, cause)]).move_memory(
            memory,
            &destination,
            context.now,
        ));
    }
    Ok(plan)
}

/// When a memory that starts to decay at `decaying_since` is due for the archive, if its type ever is.
pub(crate) fn compute_archive_date(
    memory: &Memory,
    decaying_since: Time,
    settings: &RetentionSettings,
) -> Option<Time> {
    (memory.get_exemption_reason().is_none() && (memory.kind == MemoryType::Episodic || settings.archive_facts))
        .then(|| decaying_since.add_days(settings.grace_days.into()))
}

/// Returns the date of [`compute_archive_date`] as an instant, unless `memory` has expired by then or by `now`.
/// After its `valid-until`, only expiry archives a memory.
pub(crate) fn compute_faded_due_time(
    memory: &Memory,
    decaying_since: Time,
    settings: &RetentionSettings,
    now: Time,
    zone: &Zone,
) -> Option<Time> {
    let due_at = compute_archive_date(memory, decaying_since, settings)?.resolve(zone);
    (!memory.is_expired(now.max(due_at), zone)).then_some(due_at)
}

/// Returns when the grace period of `memory` starts if it is not used again, or `None` if it never decays.
pub(crate) fn predict_decaying_since(memory: &Memory, scores: &DecayScores, now: Time) -> Option<Time> {
    let decays_at = scores.decays_at?;
    Some(memory.get_meta_time(meta::DECAYING_SINCE).unwrap_or(now).max(decays_at))
}

/// Whether the user has decided that `memory` stays out of the archive.
pub(crate) fn is_archival_vetoed(memory: &Memory, decisions: &Decisions) -> bool {
    decisions.is_vetoed(&get_archive_key(memory))
}

/// Returns how many more memories may be archived today. It is counted from the tree, so more runs do not raise it.
fn get_remaining_quota(context: &PhaseContext<'_>, revived_count: usize) -> usize {
    let was_archived_today = |memory: &&Memory| {
        memory.get_meta(meta::ARCHIVED_FOR).is_some()
            && memory
                .get_meta_time(meta::ARCHIVED)
                .is_some_and(|at| at.to_date(context.get_zone()) == context.get_date())
    };
    let archived_today_count = context.snapshot.list_in_directory("archive").filter(was_archived_today).count();
    let live_count = context.snapshot.list_live_evidence().count() + archived_today_count + revived_count;
    compute_daily_cap(live_count, &context.settings.retention).saturating_sub(archived_today_count)
}

/// How many of `live_count` live memories may be archived in a day.
pub(crate) fn compute_daily_cap(live_count: usize, settings: &RetentionSettings) -> usize {
    match settings.daily_percent as usize {
        0 => 0,
        percent => (live_count * percent / 100).max(SMALL_STORE_DAILY_CAP),
    }
}

/// Adds a change for each archived memory that must be revived, and returns their count.
fn plan_revivals(context: &PhaseContext<'_>, plan: &mut PhasePlan) -> usize {
    let archived_memories = context.snapshot.list_in_directory("archive");
    let revivals: Vec<_> =
        archived_memories.filter_map(|memory| Some((memory, get_revival_reason(context, memory)?))).collect();
    if revivals.is_empty() {
        return 0;
    }
    let live_memories = context.snapshot.iter().filter(|memory| memory.requires_unique_hash());
    let mut paths_by_hash: FxHashMap<_, &str> =
        live_memories.map(|memory| (memory.hash, memory.path.as_str())).collect();
    let mut allocated_paths = BTreeSet::new();
    let mut revived_count = 0;
    for (memory, reason) in revivals {
        let owner_path = *paths_by_hash.entry(memory.hash).or_insert(&memory.path);
        if owner_path == memory.path {
            let change = Change::new(Action::Revived, &memory.path, reason)
                .with_decision(DecisionKind::Revive.to_key(memory.compute_id()));
            let former_path = paths::strip_archive_prefix(&memory.path);
            let is_free =
                !context.snapshot.is_path_taken(former_path) && allocated_paths.insert(former_path.to_owned());
            let destination = if is_free {
                former_path.to_owned()
            } else {
                context.snapshot.allocate_path(former_path, &mut allocated_paths)
            };
            let mut change = change.move_memory(memory, &destination, context.now);
            if let Some(since) = memory.get_meta(meta::DECAYING_SINCE)
                && context.compute_scores(memory).is_decaying()
            {
                change = change.edit_file(vec![Edit::set_meta(meta::DECAYING_SINCE, since)]);
            }
            plan.changes.push(change);
            revived_count += 1;
        } else {
            plan.add_skipped_file(&memory.path, format!("{reason}, but {owner_path} has the same text"));
        }
    }
    revived_count
}

/// Returns why a memory that retention archived must come back: the rule that archived it no longer applies.
fn get_revival_reason(context: &PhaseContext<'_>, memory: &Memory) -> Option<&'static str> {
    if !memory.is_evidence()
        || memory.get_successor_path().is_some()
        || memory.is_expired(context.now, context.get_zone())
    {
        return None;
    }
    match memory.get_meta(meta::ARCHIVED_FOR)? {
        meta::FADED if !context.compute_scores(memory).is_decaying() => {
            Some("it was archived for having faded, and is in use again")
        }
        meta::FADED if is_archived_early(context, memory) => {
            Some("it was archived under a clock that was ahead, and its grace period has not ended")
        }
        meta::EXPIRED => Some("it was archived as expired, and its valid-until date has not passed"),
        _ => None,
    }
}

/// Whether `memory` was archived at a time that is still to come, and is not yet due.
fn is_archived_early(context: &PhaseContext<'_>, memory: &Memory) -> bool {
    let due_at = memory
        .get_meta_time(meta::DECAYING_SINCE)
        .and_then(|since| compute_archive_date(memory, since, &context.settings.retention));
    memory.get_meta_time(meta::ARCHIVED).is_some_and(|archived_at| archived_at > context.now)
        && due_at.is_some_and(|due_at| due_at.resolve(context.get_zone()) > context.now)
}

/// Returns why an expired `memory` gets the reprieve that begins at `start_time`, if it does.
fn get_reprieve_reason(memory: &Memory, last_used: Option<Time>, start_time: Time) -> Option<&'static str> {
    let is_in_use = last_used.is_some_and(|at| at >= start_time.add_days(-REPRIEVE_DAYS));
    memory
        .get_exemption_reason()
        .or((memory.importance >= MIN_REPRIEVE_IMPORTANCE).then_some("it is important"))
        .or(is_in_use.then_some("it is still in use"))
}

/// When a memory with a `valid-until` runs out of reprieves, unless it is used again.
pub(crate) fn compute_expiry_date(memory: &Memory, last_used: Option<Time>, zone: &Zone) -> Option<Time> {
    let until = memory.get_meta_time(meta::VALID_UNTIL)?.resolve(zone);
    let get_reprieve_end = |reprieve_count: f64| until.add_days(reprieve_count * REPRIEVE_DAYS);
    let mut start_times = (0..MAX_REPRIEVES as u8).map(|reprieve_count| get_reprieve_end(reprieve_count.into()));
    Some(
        start_times
            .find(|start_time| get_reprieve_reason(memory, last_used, *start_time).is_none())
            .unwrap_or(get_reprieve_end(MAX_REPRIEVES)),
    )
}

/// Reprieves are counted from `valid-until`, not from the run, so they do not depend on how often cycles run.
fn process_expired_memories<'a>(context: &PhaseContext<'a>, plan: &mut PhasePlan) -> Vec<ArchiveCandidate<'a>> {
    let mut candidates = Vec::new();
    for memory in context.snapshot.list_live_evidence() {
        let Some(until) = memory.get_expiry(context.now, context.get_zone()) else { continue };
        let reprieve_number = (context.now.days_since(until) / REPRIEVE_DAYS).floor() + 1.0;
        let start_time = until.add_days((reprieve_number - 1.0) * REPRIEVE_DAYS);
        let end_time = until.add_days(reprieve_number * REPRIEVE_DAYS);
        match get_reprieve_reason(memory, context.compute_scores(memory).last_used, start_time)
            .filter(|_| reprieve_number <= MAX_REPRIEVES)
        {
            Some(_) if memory.get_meta_time(meta::REPRIEVED_UNTIL) == Some(end_time) => {}
            Some(reprieve_reason) => {
                let reason = format!(
                    "it expired on {}, but {reprieve_reason}; kept until {} (reprieve {reprieve_number} of {MAX_REPRIEVES})",
                    until.to_date(context.get_zone()),
                    end_time.to_date(context.get_zone())
                );
                plan.changes.push(
                    Change::new(Action::Reprieved, &memory.path, reason)
                        .with_decision(
                            DecisionKind::Reprieve.to_key(format!("{}:{reprieve_number}", memory.compute_id())),
                        )
                        .edit_file(vec![Edit::set_meta(meta::REPRIEVED_UNTIL, end_time)]),
                );
            }
            None => candidates.push(ArchiveCandidate {
                memory,
                priority: ArchivalPriority::Expired,
                reason: format!("its valid-until date, {}, has passed", until.to_date(context.get_zone())),
            }),
        }
    }
    candidates
}

/// Returns the memories whose grace period has ended, in order of priority.
fn find_faded_candidates<'a>(context: &PhaseContext<'a>) -> Vec<ArchiveCandidate<'a>> {
    let zone = context.get_zone();
    let to_candidate = |memory: &'a Memory| {
        let since = memory.get_meta_time(meta::DECAYING_SINCE)?;
        let due_at = compute_faded_due_time(memory, since, &context.settings.retention, context.now, zone)?;
        (due_at <= context.now && context.compute_scores(memory).is_decaying()).then(|| ArchiveCandidate {
            memory,
            priority: ArchivalPriority::for_faded(memory, since),
            reason: format!("decaying since {}, not used, and no active memory links to it", since.to_date(zone)),
        })
    };
    let mut candidates: Vec<_> = context.snapshot.list_live_evidence().filter_map(to_candidate).collect();
    candidates.sort_by_key(|candidate| candidate.priority);
    candidates
}

/// Returns the paths that active memories, other than those in `expired`, link to or cite.
fn list_active_targets<'a>(context: &PhaseContext<'a>, expired: &[ArchiveCandidate<'_>]) -> FxHashSet<&'a str> {
    let expired_paths: FxHashSet<&str> = expired.iter().map(|candidate| candidate.memory.path.as_str()).collect();
    let is_active =
        |memory: &&Memory| memory.get_state() == MemoryState::Active && !expired_paths.contains(memory.path.as_str());
    context.snapshot.list_live_evidence().filter(is_active).flat_map(Memory::list_references).collect()
}
