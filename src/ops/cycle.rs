//! Runs one cycle: each phase plans on the result of the previous one, and all commits land together.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::curation::phases::{self, Phase, PhasePlan};
use crate::domain::audit_log;
use crate::domain::commit_source::PhaseId;
use crate::domain::question::Question;
use crate::domain::report::{PhaseReport, PhaseStatus, RunReport};
use crate::domain::run_mode::RunMode;
use crate::ops::forget;
use crate::ops::phase_runner::PhaseRunner;
use crate::settings::LandingMode;
use crate::storage::store::Store;
use crate::storage::transaction::{PendingCommit, Transaction};
use crate::util::time::Time;

/// A report names this many files of each kind, so that the log of runs stays small. `doctor` names them all.
const MAX_REPORTED_FILES: usize = 200;

pub struct Cycle<'a> {
    pub store: &'a Store,
    pub phases: Vec<&'a Phase>,
    pub now: Time,
    pub dry_run: bool,
    /// Called with the name of each step as it starts: `index`, the phases, `landing`.
    pub on_step: &'a dyn Fn(&str),
    /// Once set, the cycle ends at the next phase with nothing landed.
    pub stop_flag: &'a AtomicBool,
}

/// The open questions of each phase that succeeded.
type QuestionsByPhase = Vec<(PhaseId, Vec<Question>)>;

static NEVER_STOP: AtomicBool = AtomicBool::new(false);

impl<'a> Cycle<'a> {
    /// Returns a cycle that runs every phase, applies its changes and reports no progress.
    pub fn new(store: &'a Store, now: Time) -> Self {
        Self {
            store,
            phases: phases::ALL_PHASES.iter().collect(),
            now,
            dry_run: false,
            on_step: &|_| {},
            stop_flag: &NEVER_STOP,
        }
    }

    /// Returns a cycle that applies a decision: it runs `phase` and regenerates the dependent pages. Under review
    /// landing it runs every phase, because it replaces the pending review branch.
    pub fn for_decision(store: &'a Store, phase: PhaseId, now: Time) -> Self {
        let full_cycle = Self::new(store, now);
        match store.settings.cycle.landing {
            LandingMode::Auto => Self {
                phases: phases::select_phases(&[phase, PhaseId::PersonFiles, PhaseId::TaskSkipping]),
                ..full_cycle
            },
            LandingMode::Review => full_cycle,
        }
    }

    /// A failure is part of the report, which also goes into the store's log.
    pub fn run(&self) -> RunReport {
        let start_time = Instant::now();
        let mut report = RunReport {
            run: audit_log::build_run_id(self.now, "0000000"),
            started: self.now,
            dry_run: self.dry_run,
            ..RunReport::default()
        };
        self.purge_forgotten();
        report.error = self.execute(&mut report).err().map(|error| format!("{:#}", self.store.explain_error(error)));
        report.duration_ms = start_time.elapsed().as_millis() as u64;
        if !self.dry_run
            && let Err(error) = self.store.open_state_db().and_then(|state| state.record_run(&report))
        {
            report.error.get_or_insert(format!("cannot write the log of runs: {error:#}"));
        }
        self.purge_forgotten();
        report
    }

    /// Runs before the cycle for the tombstones that a pull brought, and after it for a `forget` that overlapped it.
    fn purge_forgotten(&self) {
        if !self.dry_run
            && let Err(error) = forget::purge_store(self.store, self.now)
        {
            tracing::warn!("cannot finish erasing what was forgotten: {error:#}");
        }
    }

    fn execute(&self, report: &mut RunReport) -> Result<()> {
        (self.on_step)("index");
        let transaction = Transaction::for_cycle(self.store, self.now)?;
        // Kept open to the end, since closing the last connection costs a checkpoint.
        let index = self.store.open_index()?;
        let store = self.store;
        std::thread::scope(|scope| {
            // The disk is idle while phases plan. If this fails, the next checkpoint does its work.
            scope.spawn(|| store.open_index()?.checkpoint());
            self.plan_and_land(transaction, report)
        })?;
        report.memories = index.count_by_state()?;
        Ok(())
    }

    fn plan_and_land(&self, mut transaction: Transaction<'_>, report: &mut RunReport) -> Result<()> {
        report.run = transaction.run_id().to_owned();
        let _span = tracing::info_span!("cycle", run = report.run).entered();
        report.unreadable = transaction.snapshot().unreadable_files.iter().take(MAX_REPORTED_FILES).cloned().collect();
        let mode = if self.dry_run { RunMode::DryRun } else { RunMode::Apply };
        let mut runner = PhaseRunner::new(self.store, self.now, mode, self.stop_flag)?;

        let questions = self.run_phases(&mut transaction, &mut runner, report)?;
        report.model = runner.get_model_usage();
        report.questions = questions.iter().map(|(_, phase_questions)| phase_questions.len()).sum();
        if self.dry_run {
            record_commits_in_report(report, transaction.pending_commits());
            return Ok(());
        }

        (self.on_step)("landing");
        runner.release_vectors();
        self.land(transaction, report)?;
        let state = self.store.open_state_db()?;
        state.set_questions(&questions)?;
        report.questions = state.count_questions()?;
        runner.mark_events_processed()
    }

    /// Fails only if `stop_flag` is set. The failure of a phase is recorded in `report`.
    fn run_phases(
        &self,
        transaction: &mut Transaction<'_>,
        runner: &mut PhaseRunner<'_>,
        report: &mut RunReport,
    ) -> Result<QuestionsByPhase> {
        let mut questions_by_phase = Vec::new();
        for phase in &self.phases {
            ensure!(!self.stop_flag.load(Ordering::Relaxed), "stopped before anything had landed");
            (self.on_step)(phase.id.into());
            let (phase_report, questions) = self.run_phase(phase, transaction, runner, &report.phases);
            report.phases.push(phase_report);
            if let Some(questions) = questions {
                questions_by_phase.push((phase.id, questions));
            }
        }
        Ok(questions_by_phase)
    }

    /// Returns the report of `phase`, and its open questions unless it was skipped or failed.
    fn run_phase(
        &self,
        phase: &Phase,
        transaction: &mut Transaction<'_>,
        runner: &mut PhaseRunner<'_>,
        earlier_reports: &[PhaseReport],
    ) -> (PhaseReport, Option<Vec<Question>>) {
        let _span = tracing::info_span!("phase", phase = <&str>::from(phase.id)).entered();
        let start_time = Instant::now();
        let mut report = PhaseReport { phase: phase.id, ..PhaseReport::default() };
        if let Some(dependency) = find_failed_dependency(phase, earlier_reports) {
            report.status = PhaseStatus::Skipped;
            report.error = Some(format!("it needs {dependency}"));
            return (report, None);
        }
        let questions = match stage_phase(phase, transaction, runner, &mut report) {
            Ok(questions) => Some(questions),
            Err(error) => {
                report.status = PhaseStatus::Failed;
                report.error = Some(format!("{:#}", self.store.explain_error(error)));
                None
            }
        };
        report.duration_ms = start_time.elapsed().as_millis() as u64;
        (report, questions)
    }

    fn land(&self, transaction: Transaction<'_>, report: &mut RunReport) -> Result<()> {
        let sources: Vec<String> =
            transaction.pending_commits().iter().map(|pending_commit| pending_commit.source.to_string()).collect();
        let describe_failure = || format!("nothing from {} has landed", sources.join(", "));
        let landed = match self.store.settings.cycle.landing {
            LandingMode::Auto => transaction.land().with_context(describe_failure)?,
            LandingMode::Review => {
                let (proposed, branch) = transaction.create_review_branch().with_context(describe_failure)?;
                report.review_branch = branch;
                proposed
            }
        };
        record_commits_in_report(report, &landed.commits);
        // Commands leave loose objects too, so a cycle that commits nothing still repacks.
        repack_repository(self.store)
    }
}

/// Returns a dependency of `phase` that failed or was skipped.
fn find_failed_dependency(phase: &Phase, earlier_reports: &[PhaseReport]) -> Option<PhaseId> {
    let unsuccessful = earlier_reports.iter().filter(|report| report.status != PhaseStatus::Ok);
    unsuccessful.map(|report| report.phase).find(|id| phase.dependencies.contains(id))
}

/// Plans `phase`, stages its changes, adds its notes and skipped files to `report`, and returns its open questions.
fn stage_phase(
    phase: &Phase,
    transaction: &mut Transaction<'_>,
    runner: &mut PhaseRunner<'_>,
    report: &mut PhaseReport,
) -> Result<Vec<Question>> {
    let PhasePlan { changes, questions, notes, left_alone } = runner.plan_phase(phase, transaction)?;
    report.notes = notes;
    report.left_alone = left_alone;
    let replan = |transaction: &Transaction<'_>| Ok(runner.plan_phase(phase, transaction)?.changes);
    report.left_alone.extend(transaction.stage_in_chunks(phase.id, changes, replan)?);
    report.left_alone.truncate(MAX_REPORTED_FILES);
    Ok(questions)
}

/// Combines small packs and loose objects into larger packs. libgit2 cannot, so without git they are left as they are.
pub fn repack_repository(store: &Store) -> Result<()> {
    if store.open_repo()?.needs_repack() {
        let mut git = Command::new("git");
        let result = git
            .arg("-C")
            .arg(store.root())
            .args(["repack", "-d", "-q", "--geometric=2", "--no-write-bitmap-index"])
            .env_remove("GIT_DIR")
            .output();
        if !result.as_ref().is_ok_and(|output| output.status.success()) {
            tracing::warn!(
                "`git repack` did not run, so the repository is larger than it need be; git 2.32 or later has it"
            );
        }
    }
    Ok(())
}

/// Fills in what each phase changed, and its commit.
pub fn record_commits_in_report(report: &mut RunReport, commits: &[PendingCommit]) {
    for pending_commit in commits {
        let Some(phase) = report.phases.iter_mut().find(|phase| pending_commit.source == phase.phase) else { continue };
        phase.counts = pending_commit.count_actions();
        phase.commit = pending_commit.commit.map(|id| id.to_string());
        phase.left_alone.extend(pending_commit.list_deferred().take(MAX_REPORTED_FILES));
        if report.dry_run {
            phase.changes = pending_commit.list_entries().collect();
        }
    }
}
