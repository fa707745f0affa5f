//! Decides when to consolidate a store between cycles. An idle store costs one comparison per tick.

mod debounce;
mod stamps;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::ingest::sources::SourceDirectories;
use crate::ingest::transcripts;
use crate::settings::{LandingMode, Settings};
use crate::storage::state::events::Backlog;
use crate::storage::store::Store;
use crate::util::time::Time;
use debounce::Debouncer;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2500);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60);
/// The poll interval is this multiple of the last poll's duration, so that polling takes at most 1% of the time.
const POLL_INTERVAL_FACTOR: u32 = 100;
const FAILURE_BACKOFF: Duration = Duration::from_secs(3600);

/// Intervals use the monotonic clock, so that a step of the wall clock does not suspend polling.
#[derive(Default)]
pub(super) struct ConsolidationTrigger {
    /// The settings at the last poll. `None` forces the next poll.
    settings: Option<Arc<Settings>>,
    next_poll: Option<Instant>,
    /// When the accumulation gate opens, unless more events arrive.
    gate_opens_at: Option<Time>,
    paused_until: Option<Instant>,
    note_debouncer: Debouncer,
    /// The backlog that opened the gate at the last poll.
    last_triggering_backlog: Option<Backlog>,
}

impl ConsolidationTrigger {
    /// Forces a poll at the next tick, because the store has new events.
    pub(super) fn request_poll(&mut self) {
        self.settings = None;
    }

    /// Makes the followed notes due again, after a cycle that failed to import them.
    pub(super) fn retry_import(&mut self) {
        self.note_debouncer = Debouncer::default();
    }

    /// Whether the accumulation gate is open, or a change to a followed note is due for import.
    /// Under review landing it never is, since each run would replace the pending review branch.
    pub(super) fn is_due(&mut self, root: &Path, settings: &Arc<Settings>, now: Time) -> bool {
        let instant = Instant::now();
        let needs_poll = self.settings.as_ref().is_none_or(|previous| !Arc::ptr_eq(previous, settings))
            || self.next_poll.is_some_and(|next_poll| next_poll <= instant)
            || self.gate_opens_at.is_some_and(|opens_at| opens_at <= now);
        let is_paused = self.paused_until.is_some_and(|until| instant < until);
        if is_paused || settings.cycle.landing == LandingMode::Review || !needs_poll {
            return false;
        }
        self.settings = Some(settings.clone());
        self.poll_sources(root, settings, now).unwrap_or_else(|error| {
            tracing::error!("cannot look for new events in {}: {error:#}", root.display());
            self.pause_polling();
            false
        })
    }

    fn pause_polling(&mut self) {
        *self = Self { paused_until: Some(Instant::now() + FAILURE_BACKOFF), ..Self::default() };
    }

    fn poll_sources(&mut self, root: &Path, settings: &Arc<Settings>, now: Time) -> Result<bool> {
        let started_at = Instant::now();
        let store = Store::open(root, settings.clone())?;
        let state = store.open_state_db()?;
        let directories = SourceDirectories::from_store(&store);
        // Consolidation finds the same problems, and reports them.
        transcripts::ingest_without_reporting(&state, &directories.transcripts, now)?;
        let has_new_notes = self.note_debouncer.record_poll(stamps::read_stamps(&directories.markdown), started_at);
        let backlog = state.get_event_store().get_backlog()?;
        let opens_at = backlog.compute_due_time(settings.sources.gate_threshold);
        let is_gate_open = opens_at.is_some_and(|opens_at| opens_at <= now);
        let interval = (started_at.elapsed() * POLL_INTERVAL_FACTOR).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        let should_poll = is_gate_open || !directories.markdown.is_empty() || !directories.transcripts.is_empty();
        self.next_poll = should_poll.then(|| started_at + interval);
        self.gate_opens_at = opens_at.filter(|_| !is_gate_open);
        let previous_backlog = std::mem::replace(&mut self.last_triggering_backlog, is_gate_open.then_some(backlog));
        // An unchanged backlog means that the last consolidation failed.
        if previous_backlog == Some(backlog) {
            self.pause_polling();
            return Ok(false);
        }
        Ok(is_gate_open || has_new_notes)
    }
}
