//! A store's state counts over time, and what retention will archive next if no memory is used, both from the tree.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::curation::phases::retention::{self, ArchivalHold, ArchivalPriority};
use crate::domain::decay::DecayScores;
use crate::domain::format::{LinkRelation, Memory, meta};
use crate::domain::report::StateCounts;
use crate::settings::RetentionSettings;
use crate::storage::memhtml_access;
use crate::storage::store::Store;
use crate::util::time::{Time, Zone};

pub const FORECAST_DAYS: u32 = 30;

pub struct RetentionForecast {
    /// The counts at the end of each day on which they changed, oldest first.
    pub history: Vec<(Time, StateCounts)>,
    /// Soonest first.
    pub archivals: Vec<ScheduledArchival>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ScheduledArchival {
    // The first two fields give the order in which retention takes its candidates.
    priority: ArchivalPriority,
    pub path: String,
    pub has_decayed: bool,
    pub due_at: Time,
}

impl ScheduledArchival {
    fn new(path: String, priority: ArchivalPriority, due_at: Time) -> Self {
        Self { priority, path, has_decayed: priority.is_faded(), due_at }
    }
}

pub fn compute_forecast(store: &Store, now: Time) -> Result<RetentionForecast> {
    let index = store.open_fresh_index()?;
    let decisions = store.load_decisions()?;
    let uses = store.open_state_db()?.load_uses(None, memhtml_access::read_access_rows(store.root(), None)?)?;
    let settings = &store.settings;
    let zone = store.get_zone();
    let horizon = now.add_days(FORECAST_DAYS.into());
    let after_horizon = horizon.add_days(1.0);
    let mut transitions = StateTransitions::default();
    let mut holds = ArchivalHolds::default();
    let mut archivals = Vec::new();
    let mut live_count = 0;
    index.visit_memories(|memory| {
        transitions.add(&memory, now, zone);
        if memory.is_task() {
            holds.add(&memory, ArchivalHold::Task, after_horizon);
        }
        if memory.is_archived() || !memory.is_evidence() {
            return Ok(());
        }
        live_count += 1;
        let folded =
            memory.list_link_targets(LinkRelation::Supersedes).filter_map(|path| index.get_memory(path).transpose());
        let folded: Vec<Memory> = folded.collect::<Result<_>>()?;
        let scores = DecayScores::new(&memory, &uses.list_use_times(&memory, folded.iter()), settings, now);
        let expires_at = retention::compute_expiry_date(&memory, scores.last_used, zone);
        let active_until = scores.decays_at.into_iter().chain(expires_at).min();
        holds.add(&memory, ArchivalHold::ActiveMemory, active_until.unwrap_or(after_horizon));
        let faded_archival = retention::predict_decaying_since(&memory, &scores, now).and_then(|since| {
            let due_at = retention::compute_faded_due_time(&memory, since, &settings.retention, now, zone)?;
            Some((ArchivalPriority::for_faded(&memory, since), due_at))
        });
        let expired_archival = expires_at.map(|due_at| (ArchivalPriority::Expired, due_at));
        if let Some((priority, due_at)) = faded_archival.or(expired_archival)
            && due_at <= horizon
            && !retention::is_archival_vetoed(&memory, &decisions)
        {
            archivals.push(ScheduledArchival::new(memory.path, priority, due_at));
        }
        Ok(())
    })?;
    for archival in &mut archivals {
        holds.postpone(archival);
    }
    Ok(RetentionForecast {
        history: transitions.into_history(),
        archivals: apply_daily_cap(archivals, live_count, &settings.retention, now),
    })
}

/// By linked path: the strongest hold on it, and when that hold ends.
#[derive(Default)]
struct ArchivalHolds(FxHashMap<String, (ArchivalHold, Time)>);

impl ArchivalHolds {
    /// Records `hold`, lasting until `end_time`, on each path that `source` links to or cites.
    fn add(&mut self, source: &Memory, hold: ArchivalHold, end_time: Time) {
        for path in source.list_references() {
            if let Some(strongest) = self.0.get_mut(path) {
                *strongest = (hold, end_time).max(*strongest);
            } else {
                self.0.insert(path.to_owned(), (hold, end_time));
            }
        }
    }

    /// Postpones `archival` to the end of the hold that blocks it, if any.
    fn postpone(&self, archival: &mut ScheduledArchival) {
        if let Some(&(hold, end_time)) = self.0.get(&archival.path)
            && hold.blocks(archival.priority)
        {
            archival.due_at = archival.due_at.max(end_time);
        }
    }
}

/// Assigns `archivals` to days within the daily cap, and drops those that get none of the [`FORECAST_DAYS`].
fn apply_daily_cap(
    mut archivals: Vec<ScheduledArchival>,
    live_count: usize,
    settings: &RetentionSettings,
    now: Time,
) -> Vec<ScheduledArchival> {
    archivals.sort_unstable_by_key(|archival| archival.due_at);
    let mut upcoming = archivals.into_iter().peekable();
    let mut queue = BinaryHeap::new();
    let mut schedule = Vec::new();
    for day in (1..=FORECAST_DAYS).map(|days| now.add_days(days.into())) {
        while let Some(archival) = upcoming.next_if(|archival| archival.due_at <= day) {
            queue.push(Reverse(archival));
        }
        for _ in 0..retention::compute_daily_cap(live_count - schedule.len(), settings) {
            let Some(Reverse(archival)) = queue.pop() else { break };
            schedule.push(ScheduledArchival { due_at: day, ..archival });
        }
    }
    schedule
}

/// By day: how many memories entered each state (active, decaying, archived), less those that left it.
#[derive(Default)]
struct StateTransitions(BTreeMap<jiff::civil::Date, (Time, [isize; 3])>);

impl StateTransitions {
    /// A period of decay that the memory recovered from has left no timestamp, and so counts as active.
    fn add(&mut self, memory: &Memory, now: Time, zone: &Zone) {
        let archived = memory.is_archived().then(|| memory.get_meta_time(meta::ARCHIVED).unwrap_or(memory.updated));
        let entry_times = [Some(memory.created), memory.get_meta_time(meta::DECAYING_SINCE), archived];
        let mut previous: Option<(usize, Time)> = None;
        for (state, time) in entry_times.into_iter().enumerate().filter_map(|(state, time)| Some((state, time?))) {
            let time = previous.map_or(time, |(_, earlier)| time.max(earlier)).min(now);
            let (_, deltas) = self.0.entry(time.to_date(zone)).or_insert((time, [0; 3]));
            deltas[state] += 1;
            if let Some((previous_state, _)) = previous {
                deltas[previous_state] -= 1;
            }
            previous = Some((state, time));
        }
    }

    fn into_history(self) -> Vec<(Time, StateCounts)> {
        let mut counts = [0usize; 3];
        let mut history = Vec::new();
        for (time, deltas) in self.0.into_values() {
            counts = std::array::from_fn(|state| counts[state].saturating_add_signed(deltas[state]));
            let [active, decaying, archived] = counts;
            history.push((time, StateCounts { active, decaying, archived }));
        }
        history
    }
}
