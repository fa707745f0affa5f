//! Loads what a phase needs from outside the snapshot, and runs it. All I/O is here, so that phases stay pure.

mod vectors;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use crate::curation::llm_tasks::LanguageModel;
use crate::curation::phases::inputs::IntakeCandidate;
use crate::curation::phases::{
    InputKind, Phase, PhaseContext, PhaseInputs, PhasePlan, integrity, placement, task_skipping,
};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, paths};
use crate::domain::llm_usage::ModelUsage;
use crate::domain::run_mode::RunMode;
use crate::inference::llm::LlmClient;
use crate::ingest::consolidation::EventBatch;
use crate::storage::fs::read_file;
use crate::storage::store::Store;
use crate::storage::transaction::{PendingCommit, Transaction};
use crate::util::fail_point;
use crate::util::time::Time;
use vectors::load_evidence_vectors;

/// A file that changed more recently may still be being written.
const MIN_FILE_AGE: Duration = Duration::from_secs(2);

/// Runs phases on a transaction's snapshot, and keeps their inputs from one phase to the next.
pub(super) struct PhaseRunner<'a> {
    store: &'a Store,
    now: Time,
    mode: RunMode,
    /// Once set, embedding ends early.
    stop_flag: &'a AtomicBool,
    llm_client: Option<LlmClient>,
    inputs: PhaseInputs,
    event_batch: EventBatch,
}

impl<'a> PhaseRunner<'a> {
    pub(super) fn new(store: &'a Store, now: Time, mode: RunMode, stop_flag: &'a AtomicBool) -> Result<Self> {
        let llm_client = LlmClient::open(store, now, mode)?;
        Ok(Self {
            store,
            now,
            mode,
            stop_flag,
            llm_client,
            inputs: PhaseInputs::default(),
            event_batch: EventBatch::default(),
        })
    }

    /// Loads the input of `phase` and returns its plan. A panic fails only that phase.
    pub(super) fn plan_phase(&mut self, phase: &Phase, transaction: &Transaction<'_>) -> Result<PhasePlan> {
        let attempt = AssertUnwindSafe(|| {
            fail_point::evaluate(phase.id.into());
            if let Some(kind) = phase.input {
                self.load_input(kind, transaction)?;
            }
            let snapshot = transaction.snapshot();
            let context = PhaseContext {
                snapshot,
                settings: &self.store.settings,
                now: self.now,
                inputs: &self.inputs,
                language_model: self.get_language_model(),
            };
            let plan = (phase.plan)(&context)?;
            snapshot.check_reads()?;
            Ok(plan)
        });
        catch_unwind(attempt)
            .unwrap_or_else(|_| Err(anyhow!("it panicked, which is a bug in Dormouse; the log has the location")))
    }

    /// Call it after the landing, to record which events the tree now holds.
    pub(super) fn mark_events_processed(&self) -> Result<()> {
        self.event_batch.mark_events_processed(&self.inputs.consolidation, self.store, self.now)
    }

    /// Returns `None` if `llm.provider` is `off`.
    pub(super) fn get_model_usage(&self) -> Option<ModelUsage> {
        self.llm_client.as_ref().map(LlmClient::get_usage)
    }

    /// Frees the memory of the loaded vectors.
    pub(super) fn release_vectors(&mut self) {
        self.inputs.vectors = None;
    }

    fn get_language_model(&self) -> Option<&dyn LanguageModel> {
        self.llm_client.as_ref().map(|client| client as &dyn LanguageModel)
    }

    fn load_input(&mut self, kind: InputKind, transaction: &Transaction<'_>) -> Result<()> {
        match kind {
            InputKind::IntakeCandidates => load_intake_candidates(self.store, transaction, &mut self.inputs),
            InputKind::Consolidation => {
                let (event_batch, input) =
                    EventBatch::load(self.store, self.get_language_model(), self.now, self.mode)?;
                self.event_batch = event_batch;
                self.inputs.consolidation = input;
                Ok(())
            }
            InputKind::InboxVectors if !placement::has_placement_candidates(transaction.snapshot()) => Ok(()),
            InputKind::InboxVectors | InputKind::EvidenceVectors => {
                load_evidence_vectors(self.store, transaction.snapshot(), self.stop_flag, &mut self.inputs)
            }
            InputKind::TaskRecord => verify_tasks_unchanged(self.store, transaction, &mut self.inputs),
            InputKind::GeneratedFiles => find_generated_files(transaction, &mut self.inputs),
        }
    }
}

fn load_intake_candidates(store: &Store, transaction: &Transaction<'_>, inputs: &mut PhaseInputs) -> Result<()> {
    let snapshot = transaction.snapshot();
    let repo = transaction.repo();
    if snapshot.dirty_paths.is_empty() {
        return Ok(());
    }
    let staged_blobs = repo.get_staged_blobs(snapshot.dirty_paths.iter().map(String::as_str))?;
    let mut head_tree = repo.open_tree_reader(repo.get_head_commit()?)?;
    let sparse_paths = repo.select_sparse_paths(snapshot.dirty_paths.iter().map(String::as_str))?;
    for path in snapshot.dirty_paths.iter().filter(|path| !sparse_paths.contains(path.as_str())) {
        let blob = head_tree.find_id(path)?;
        let cause = match read_file(&store.root().join(path)) {
            _ if staged_blobs.get(path.as_str()) != blob.as_ref() => "it has staged changes",
            Err(_) => "its deletion is not committed",
            Ok(_) if blob.is_none() && repo.is_ignored(path) => "git ignores it",
            Ok(_) if blob.is_some() && !store.settings.cycle.intake_edits => "it has uncommitted changes",
            Ok((_, metadata))
                if metadata.modified()?.elapsed().unwrap_or_else(|ahead| ahead.duration()) < MIN_FILE_AGE =>
            {
                "it is still being written"
            }
            Ok((bytes, _)) => {
                // A file that does not parse is already in `Snapshot::unreadable_files`.
                if let Ok(parsed) = format::parse(path, &bytes) {
                    inputs.intake_candidates.push(IntakeCandidate::new(parsed, bytes));
                }
                continue;
            }
        };
        inputs.uncommitted.push(FileDiagnostic { path: path.clone(), cause: cause.to_owned() });
    }
    Ok(())
}

/// Fails if a staged commit changes a task. The tasks come from the index, not from the snapshot that phases change.
fn verify_tasks_unchanged(store: &Store, transaction: &Transaction<'_>, inputs: &mut PhaseInputs) -> Result<()> {
    let task_paths = store.open_index()?.list_task_paths()?;
    let phase_commits = transaction.pending_commits().iter().filter(|commit| commit.source.get_phase().is_some());
    if let Some(path) =
        phase_commits.flat_map(PendingCommit::list_rewritten_paths).find(|path| task_paths.contains(&**path))
    {
        bail!("the task {path} would change");
    }
    if transaction.read_file(task_skipping::SKIPPED_TASKS_PATH)?.is_some() {
        inputs.generated_paths.insert(task_skipping::SKIPPED_TASKS_PATH.to_owned());
    }
    Ok(())
}

fn find_generated_files(transaction: &Transaction<'_>, inputs: &mut PhaseInputs) -> Result<()> {
    let mut files = transaction.open_staged_files()?;
    let has_generated_name =
        |path: &&String| paths::get_file_name(path) == paths::LISTING_FILE_NAME || *path == integrity::SITEMAP_PATH;
    for path in transaction.snapshot().other_files.iter().filter(has_generated_name) {
        if files.read(path)?.is_some_and(|bytes| integrity::is_generated(&bytes)) {
            inputs.generated_paths.insert(path.clone());
        }
    }
    Ok(())
}
