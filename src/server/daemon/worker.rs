//! The one thread that runs cycles, for every store, so that they never overlap.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use sd_notify::NotifyState;

use super::consolidation_trigger::ConsolidationTrigger;
use super::schedule_state::ScheduleState;
use crate::curation::phases::{self, Phase};
use crate::domain::commit_source::PhaseId;
use crate::domain::report::RunReport;
use crate::ops::cycle::Cycle;
use crate::server::daemon_handle::{DaemonHandle, WorkerRequest};
use crate::server::systemd::notify_systemd;
use crate::settings::schedule::Schedule;
use crate::settings::{self, ScheduleSettings, Settings};
use crate::storage::store::Store;
use crate::util::allocator::release_free_memory;
use crate::util::text::collapse_whitespace;
use crate::util::time::Time;

/// The scheduler's ticks follow the wall clock, so after a step back they stop until it has caught up.
const TICK_TIMEOUT: Duration = Duration::from_secs(2);

struct ScheduledStore {
    schedule_state: ScheduleState,
    trigger: ConsolidationTrigger,
}

pub(crate) struct Worker {
    daemon: Arc<DaemonHandle>,
    schedule: Schedule,
    /// The settings from which `schedule` was built.
    schedule_settings: ScheduleSettings,
    stores: BTreeMap<PathBuf, ScheduledStore>,
}

impl Worker {
    pub(crate) fn new(daemon: Arc<DaemonHandle>) -> Result<Self> {
        let settings = daemon.settings();
        let schedule = Schedule::new(&settings.schedule)?;
        let mut worker =
            Self { daemon, schedule, schedule_settings: settings.schedule.clone(), stores: BTreeMap::new() };
        worker.register_store(&settings.root);
        Ok(worker)
    }

    pub(crate) fn run(mut self, requests: &mpsc::Receiver<WorkerRequest>) {
        self.register_anima_stores();
        let mut tick_deadline = Instant::now() + TICK_TIMEOUT;
        loop {
            let timeout = tick_deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout);
            let request = match timeout.and_then(|timeout| requests.recv_timeout(timeout)) {
                Ok(request) => request,
                Err(RecvTimeoutError::Timeout) => WorkerRequest::Tick,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if self.is_stopping() {
                return;
            }
            match request {
                WorkerRequest::Tick => {
                    self.handle_tick();
                    tick_deadline = Instant::now() + TICK_TIMEOUT;
                }
                WorkerRequest::StoreReplaced(root) => {
                    self.register_store(&root).trigger = ConsolidationTrigger::default()
                }
                WorkerRequest::StoreChanged(root) => self.register_store(&root).trigger.request_poll(),
                WorkerRequest::RunCycle(root) => {
                    self.run_cycle(&root, phases::ALL_PHASES.iter().collect());
                    self.daemon.finish_requested_cycle(&root);
                }
            }
        }
    }

    fn is_stopping(&self) -> bool {
        self.daemon.stop_flag().load(Ordering::Relaxed)
    }

    fn open_store(&self, root: &Path) -> Result<Store> {
        Store::open(root, self.daemon.settings())
    }

    fn register_anima_stores(&mut self) {
        let configured_root = self.daemon.settings().root.canonicalize().ok();
        let Ok(animas_directory) = settings::get_animas_directory() else { return };
        let Ok(entries) = std::fs::read_dir(animas_directory) else { return };
        for entry in entries.flatten() {
            if let Ok(root) = entry.path().canonicalize()
                && root.join(".git").exists()
                && configured_root.as_ref() != Some(&root)
            {
                self.register_store(&root);
            }
        }
    }

    fn register_store(&mut self, root: &Path) -> &mut ScheduledStore {
        if !self.stores.contains_key(root) {
            let now = self.daemon.now();
            let schedule = &self.schedule;
            let schedule_state = self
                .open_store(root)
                .and_then(|store| ScheduleState::load(&store.open_state_db()?, schedule, now))
                .unwrap_or_else(|error| {
                    tracing::error!("cannot tell when {} last slept: {error:#}", root.display());
                    ScheduleState::new(now, schedule)
                });
            self.stores
                .insert(root.to_owned(), ScheduledStore { schedule_state, trigger: ConsolidationTrigger::default() });
        }
        self.stores.get_mut(root).expect("inserted above")
    }

    /// Rebuilds the schedule if its settings have changed and are valid. Returns whether it did.
    fn update_schedule(&mut self, schedule_settings: &ScheduleSettings) -> bool {
        if *schedule_settings == self.schedule_settings {
            return false;
        }
        let Ok(schedule) = Schedule::new(schedule_settings) else { return false };
        self.schedule = schedule;
        self.schedule_settings = schedule_settings.clone();
        true
    }

    fn handle_tick(&mut self) {
        let now = self.daemon.now();
        let settings = self.daemon.settings();
        let is_rescheduled = self.update_schedule(&settings.schedule);
        let mut due_roots = Vec::new();
        for (root, scheduled_store) in &mut self.stores {
            let previous_state = scheduled_store.schedule_state;
            scheduled_store.schedule_state.adjust_for_clock_change(&self.schedule, now);
            // The system's time zone can change without a reload, so a due slot is verified too.
            if is_rescheduled || scheduled_store.schedule_state.is_due(now) {
                scheduled_store.schedule_state.apply_schedule(&self.schedule, now);
            }
            if scheduled_store.schedule_state != previous_state {
                save_schedule_state(root, &settings, &scheduled_store.schedule_state);
            }
            if scheduled_store.schedule_state.is_due(now) {
                due_roots.push(root.clone());
            }
        }
        for root in due_roots {
            self.run_cycle(&root, phases::ALL_PHASES.iter().collect());
        }
        self.run_due_consolidations(now, &settings);
    }

    /// Runs only consolidation, for each store whose events have reached the threshold or whose notes have changed.
    fn run_due_consolidations(&mut self, now: Time, settings: &Arc<Settings>) {
        let mut due_roots = Vec::new();
        for (root, scheduled_store) in &mut self.stores {
            if !scheduled_store.schedule_state.is_in_backoff(now) && scheduled_store.trigger.is_due(root, settings, now)
            {
                due_roots.push(root.clone());
            }
        }
        for root in due_roots {
            self.run_cycle(
                &root,
                phases::ALL_PHASES.iter().filter(|phase| phase.id == PhaseId::Consolidation).collect(),
            );
        }
    }

    fn run_cycle(&mut self, root: &Path, phases: Vec<&Phase>) {
        let daemon = self.daemon.clone();
        let is_full_cycle = phases.len() == phases::ALL_PHASES.len();
        let started_at = daemon.now();
        if self.is_stopping() {
            return;
        }
        let store = self.open_store(root);
        let error = match &store {
            Ok(store) => {
                let on_step = |step: &str| notify_systemd(&[NotifyState::Status(&format!("sleeping: {step}"))]);
                let report =
                    Cycle { phases, stop_flag: daemon.stop_flag(), on_step: &on_step, ..Cycle::new(store, started_at) }
                        .run();
                release_free_memory();
                log_run_report(root, &report);
                report.error
            }
            Err(error) => Some(format!("{error:#}")),
        };
        // A cycle that was stopped still counts as missed at the next start.
        if error.is_some() && self.is_stopping() {
            return;
        }
        let schedule = self.schedule.clone();
        let scheduled_store = self.register_store(root);
        let status = match error {
            None => {
                if is_full_cycle {
                    scheduled_store.schedule_state = ScheduleState::new(started_at, &schedule);
                } else {
                    scheduled_store.schedule_state.clear_failure();
                }
                format!("last cycle at {started_at}")
            }
            Some(error) => {
                scheduled_store.trigger.retry_import();
                let retry_at = scheduled_store.schedule_state.record_failure(daemon.now());
                let status = format!("the cycle failed: {error}; trying again at {retry_at}");
                tracing::error!(root = %root.display(), "{status}");
                status
            }
        };
        notify_systemd(&[NotifyState::Status(&collapse_whitespace(&status))]);
        if store.is_ok() {
            save_schedule_state(root, &daemon.settings(), &scheduled_store.schedule_state);
        }
    }
}

fn save_schedule_state(root: &Path, settings: &Arc<Settings>, schedule_state: &ScheduleState) {
    if let Err(error) =
        Store::open(root, settings.clone()).and_then(|store| schedule_state.save(&store.open_state_db()?))
    {
        tracing::error!("cannot record the schedule of {}: {error:#}", root.display());
    }
}

/// `run` and `phase` become the journal's `DORMOUSE_RUN` and `DORMOUSE_PHASE`.
fn log_run_report(root: &Path, report: &RunReport) {
    let run = report.run.as_str();
    for phase in &report.phases {
        if phase.error.is_some() {
            tracing::error!(run, phase = <&str>::from(phase.phase), "{}", phase.format_summary());
        } else if !phase.counts.is_empty() {
            tracing::info!(
                run,
                phase = <&str>::from(phase.phase),
                commit = phase.commit,
                duration_ms = phase.duration_ms,
                "{}",
                phase.format_summary()
            );
        }
    }
    if let Some(first_diagnostic) = report.unreadable.first() {
        tracing::warn!(
            run,
            files = report.unreadable.len(),
            "skipped {:?}: {}; `dormouse doctor` lists every such file",
            first_diagnostic.path,
            first_diagnostic.cause
        );
    }
    if report.error.is_none()
        && (report.count_changes() > 0
            || settings::get_animas_directory().is_ok_and(|animas| !root.starts_with(animas)))
    {
        tracing::info!(run, root = %root.display(), changes = report.count_changes(), duration_ms = report.duration_ms, "cycle finished");
    }
}
