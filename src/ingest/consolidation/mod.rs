//! The I/O of consolidation: loads the phase's input, and updates the events' statuses after the landing.
//! An event counts as processed only once the tree contains its memory.

mod known;
mod selection;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::curation::extraction::{self, Finding};
use crate::curation::llm_tasks::LanguageModel;
use crate::curation::llm_tasks::extraction::extract_findings;
use crate::curation::phases::inputs::ConsolidationInput;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::event::Event;
use crate::domain::format::{Memory, MemoryType, meta};
use crate::domain::run_mode::RunMode;
use crate::ingest::sources::SourceDirectories;
use crate::ingest::{markdown, transcripts};
use crate::storage::index::Label;
use crate::storage::state::events::{EventStatus, ReprocessFlags};
use crate::storage::state::{Property, StateDb};
use crate::storage::store::Store;
use crate::util::time::Time;
use crate::util::tokenize;

pub(crate) use known::list_statement_variants;

/// The rest wait for the next consolidation.
const MAX_EVENTS: usize = 50_000;

/// A new event is checked for commitments and sent to the language model.
const NEW_EVENT_STATE: EventState =
    EventState { status: EventStatus::Pending, flags: ReprocessFlags { has_open_commitment: true, needs_llm: true } };

#[derive(Clone, Copy)]
struct EventState {
    status: EventStatus,
    flags: ReprocessFlags,
}

/// The events behind a [`ConsolidationInput`], with the state of each.
#[derive(Default)]
pub(crate) struct EventBatch {
    /// The number of events that are read for the first time. They are the last in `events`.
    new_event_count: usize,
    /// In order of arrival, with the reprocessed events first.
    events: Vec<Event>,
    /// One entry for each of `events`.
    states: Vec<EventState>,
    /// Indexes of the events that repeat a known statement.
    repeated_event_indexes: FxHashSet<usize>,
}

impl EventBatch {
    /// A dry run leaves the stored events and the transcripts' cursors as they were.
    pub(crate) fn load(
        store: &Store,
        model: Option<&dyn LanguageModel>,
        now: Time,
        mode: RunMode,
    ) -> Result<(Self, ConsolidationInput)> {
        let mut input = ConsolidationInput::default();
        let state = store.open_state_db()?;
        let sources = SourceDirectories::from_store(store);
        let mut batch = Self::default();
        let rollback = if mode == RunMode::DryRun { Some(state.begin_dry_run()?) } else { None };
        input.diagnostics = transcripts::ingest(&state, &sources.transcripts, now)?;
        requeue_after_reset(store, &state)?;
        let pending = state.get_event_store().list_oldest_pending(MAX_EVENTS)?;
        batch.new_event_count = pending.len();
        input.new_event_count = pending.len();
        for (event, status, flags) in state.get_event_store().list_events_to_reprocess()? {
            batch.push_event(event, EventState { status, flags });
        }
        for event in pending {
            batch.push_event(event, NEW_EVENT_STATE);
        }
        drop(rollback);
        if !batch.events.is_empty() {
            batch.distil_events(store, model, &mut input)?;
        }
        for root in sources.markdown {
            match markdown::read_directory(&root, None, store.get_zone()) {
                Ok(directory) => input.markdown_directories.push(directory),
                Err(error) => input
                    .diagnostics
                    .push(FileDiagnostic { path: root.display().to_string(), cause: error.to_string() }),
            }
        }
        input.has_repeats = !batch.repeated_event_indexes.is_empty();
        Ok((batch, input))
    }

    fn push_event(&mut self, mut event: Event, state: EventState) {
        event.strip_control_sequences();
        self.events.push(event);
        self.states.push(state);
    }

    /// The rules' findings, with the model's in place of those that it reworded.
    fn collect_findings(&mut self, model: Option<&dyn LanguageModel>) -> Vec<Finding> {
        let unseen_indexes: Vec<usize> =
            (0..self.events.len()).filter(|index| self.states[*index].flags.needs_llm).collect();
        let (mut llm_findings, unanswered_indexes) =
            model.map(|model| extract_findings(model, &self.events, &unseen_indexes)).unwrap_or_default();
        let mut quotes_by_event = FxHashMap::<usize, String>::default();
        for finding in &llm_findings {
            quotes_by_event
                .entry(finding.event_indexes[0])
                .or_default()
                .push_str(&tokenize::normalize_phrase(finding.get_original_text()));
        }
        let mut findings = extraction::extract_rule_findings(&self.events);
        findings.retain(|finding| {
            let last_index = finding.event_indexes[finding.event_indexes.len() - 1];
            let EventState { status, flags } = self.states[last_index];
            let is_quoted = |text: &String| {
                quotes_by_event
                    .get(&last_index)
                    .is_some_and(|quotes| quotes.contains(&tokenize::normalize_phrase(text)))
            };
            let is_reworded = is_quoted(&finding.claim) && finding.details.iter().all(is_quoted);
            if finding.kind == MemoryType::Task {
                flags.has_open_commitment
            } else {
                status == EventStatus::Pending && !is_reworded
            }
        });
        findings.append(&mut llm_findings);
        findings.sort_by_key(|finding| finding.event_indexes.last().copied());
        for state in &mut self.states {
            state.flags = ReprocessFlags::default();
        }
        for index in unanswered_indexes {
            self.states[index].flags.needs_llm = true;
        }
        findings
    }

    fn distil_events(
        &mut self,
        store: &Store,
        model: Option<&dyn LanguageModel>,
        input: &mut ConsolidationInput,
    ) -> Result<()> {
        let findings = self.collect_findings(model);
        self.select_candidates(store, findings, input)?;
        let new_events = &self.events[self.events.len() - self.new_event_count..];
        let oversized = new_events.iter().filter(|event| {
            event.sent.content.len() > extraction::MAX_READ_BYTES
                && extraction::Provenance::from_event(event) != extraction::Provenance::Tool
        });
        let cause = "only its first 64 KB were distilled, counting typed and pasted text separately";
        input.diagnostics.extend(
            oversized.map(|event| FileDiagnostic { path: format!("event {}", event.id), cause: cause.to_owned() }),
        );
        Ok(())
    }

    /// Call it after the landing. An event whose memory did not land stays as it was, for the next run.
    /// If the process dies first, that run finds the memory in the tree, and updates the event's status.
    pub(crate) fn mark_events_processed(&self, input: &ConsolidationInput, store: &Store, now: Time) -> Result<()> {
        let state = store.open_state_db()?;
        // Two runs must agree that the time has passed, so that one under a wrong clock deletes nothing.
        if let Some(previous_run) = state.list_runs(1, 0)?.pop() {
            let retention_days = f64::from(store.settings.sources.event_days);
            state.get_event_store().expire_events(now.min(previous_run.started).add_days(-retention_days))?;
        }
        let Some(last_event) = self.events.last() else { return Ok(()) };
        let index = store.open_index()?;
        let mut unlanded_indexes = FxHashSet::<usize>::default();
        for candidate in &input.memories {
            let event_id = self.events[candidate.finding.event_indexes[0]].id.to_string();
            // A note that was imported in the same run may hold its words instead.
            let covers_event = |memory: &Memory| {
                memory.list_meta_values(meta::EVENT).any(|id| id == event_id)
                    || (memory.get_meta(meta::SOURCE).is_some() && !memory.is_archived())
            };
            if !index.list_with_text(candidate.hash)?.iter().any(covers_event) {
                unlanded_indexes.extend(&candidate.finding.event_indexes);
            }
        }
        let mut statuses = Vec::new();
        for (event_index, (event, event_state)) in self.events.iter().zip(&self.states).enumerate() {
            if unlanded_indexes.contains(&event_index) {
                continue;
            }
            let status = match event_state.status {
                _ if !index.list_by_label(Label::Event(&event.id.to_string()))?.is_empty() => EventStatus::Cited,
                EventStatus::Pending if self.repeated_event_indexes.contains(&event_index) => EventStatus::Repeated,
                EventStatus::Pending => EventStatus::PassedOver,
                status => status,
            };
            statuses.push((event.id, status, event_state.flags));
        }
        let head = store.open_repo()?.get_head_commit()?.map(|id| id.to_string());
        state.get_event_store().run_in_transaction(|| {
            state.set_property(Property::ConsolidatedCommit, &head.unwrap_or_default())?;
            state.get_event_store().update_statuses(&statuses)?;
            if self.new_event_count > 0 { state.get_event_store().mark_seen(last_event.id) } else { Ok(()) }
        })
    }
}

/// Requeues the events whose memories are no longer on the branch, as after `git reset --hard`.
fn requeue_after_reset(store: &Store, state: &StateDb) -> Result<()> {
    let repo = store.open_repo()?;
    let consolidated_commit = state.get_property(Property::ConsolidatedCommit)?;
    if consolidated_commit.is_empty()
        || repo.is_ancestor_or_tip(repo.get_head_commit()?, repo.get_hasher().parse_oid(&consolidated_commit)?)
    {
        return Ok(());
    }
    let index = store.open_index()?;
    state.get_event_store().requeue_uncited(|id| Ok(!index.list_by_label(Label::Event(id))?.is_empty()))
}
