//! Classifies findings into new memories, commitments to ask about, and repeats of what is known.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{EventBatch, known};
use crate::curation::extraction::{Finding, MemoryCandidate, Provenance, commitments};
use crate::curation::phases::inputs::ConsolidationInput;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{Memory, MemoryType, meta};
use crate::storage::index::{Index, WorkspaceDirectories};
use crate::storage::store::Store;
use crate::util::time::Time;
use crate::util::tokenize;

/// How many earlier findings with the same words one is compared with, the latest first.
const MAX_COMPARED_FINDINGS: usize = 64;

/// A finding that is new to the store.
struct SelectedCandidate {
    candidate: MemoryCandidate,
    /// As it will be read back.
    memory: Memory,
    /// When the user last said it again among these events.
    repeated_at: Option<Time>,
}

impl EventBatch {
    pub(super) fn select_candidates(
        &mut self,
        store: &Store,
        findings: Vec<Finding>,
        input: &mut ConsolidationInput,
    ) -> Result<()> {
        let index = store.open_index()?;
        let decisions = store.load_decisions()?;
        let zone = store.get_zone();
        let mut directories = WorkspaceDirectories::new(&index);
        let mut selected: Vec<SelectedCandidate> = Vec::new();
        let mut indexes_by_words: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        let mut restated: BTreeMap<String, (Memory, Time)> = BTreeMap::new();
        for finding in findings {
            let Some(mut candidate) = MemoryCandidate::new(finding, &self.events) else { continue };
            candidate.project =
                candidate.workspace.clone().map(|workspace| directories.reserve_directory(workspace)).transpose()?;
            let finding = &candidate.finding;
            let path = candidate.get_preferred_path(zone);
            let parsed = match candidate.to_draft(&path).to_parsed(&path).map_err(|cause| cause.0) {
                Ok(parsed) if parsed.memhtml_warning.is_none() => parsed,
                invalid => {
                    let cause = invalid.map_or_else(|cause| cause, |parsed| parsed.memhtml_warning.unwrap_or_default());
                    input.diagnostics.push(FileDiagnostic {
                        path: format!("event {}", self.events[finding.event_indexes[0]].id),
                        cause: format!(
                            "a sentence of it makes no valid memory, because {cause}; search still finds it"
                        ),
                    });
                    continue;
                }
            };
            let is_decided = decisions.tombstones.find_in_memory(&parsed.memory, &parsed.text).is_some()
                || candidate.is_decided(&decisions);
            let user_said_at = (finding.provenance == Provenance::User).then_some(candidate.draft.created);
            let normalized_text = tokenize::normalize_phrase(
                &[&[finding.get_original_text().to_owned()], &finding.details[..]].concat().join(" "),
            );
            let earlier_indexes = indexes_by_words.entry(normalized_text).or_default();
            let earlier_index = earlier_indexes.iter().rev().take(MAX_COMPARED_FINDINGS).copied().find(|index| {
                let earlier = &selected[*index];
                // One sentence can yield several claims, but only the first time that it is said.
                let is_sibling = earlier.candidate.finding.event_indexes[0] == finding.event_indexes[0]
                    && earlier.candidate.hash != candidate.hash;
                !is_sibling
                    && earlier.candidate.first_person_name == candidate.first_person_name
                    && known::covers_candidate(&earlier.memory, &candidate, zone)
            });
            if is_decided {
                self.repeated_event_indexes.extend(&finding.event_indexes);
            } else if let Some(index) = earlier_index {
                self.repeated_event_indexes.extend(&finding.event_indexes);
                selected[index].repeated_at = selected[index].repeated_at.max(user_said_at);
            } else if let Some(memory) = known::find_known_memory(&index, &candidate, zone)? {
                self.repeated_event_indexes.extend(&finding.event_indexes);
                if let Some(said_at) = user_said_at.filter(|_| !memory.is_archived() && memory.is_evidence()) {
                    let (_, latest) = restated.entry(memory.path.clone()).or_insert((memory, said_at));
                    *latest = said_at.max(*latest);
                }
            } else {
                earlier_indexes.push(selected.len());
                selected.push(SelectedCandidate { candidate, memory: parsed.memory, repeated_at: None });
            }
        }
        self.record_repeats(&index, &mut selected, &restated, input)?;

        let completions = commitments::find_completions(&self.events);
        for SelectedCandidate { candidate, .. } in selected {
            if candidate.finding.kind != MemoryType::Task {
                input.memories.push(candidate);
            } else if !commitments::is_completed(&candidate, &completions) {
                self.states[candidate.finding.event_indexes[0]].flags.has_open_commitment = true;
                input.commitments.push(candidate);
            }
        }
        Ok(())
    }

    /// Records the repeats by which a value changed back, on new memories and for stored ones.
    fn record_repeats(
        &mut self,
        index: &Index,
        selected: &mut [SelectedCandidate],
        restated: &BTreeMap<String, (Memory, Time)>,
        input: &mut ConsolidationInput,
    ) -> Result<()> {
        let repeated = selected.iter().filter(|entry| entry.repeated_at.is_some()).map(|entry| &entry.memory);
        let mut later_statements =
            index.load_later_statements(restated.values().map(|(memory, _)| memory).chain(repeated))?;
        for entry in selected.iter().filter(|entry| entry.memory.is_evidence()) {
            later_statements.add(&entry.memory, entry.repeated_at.unwrap_or(entry.memory.created));
        }
        for (path, (memory, said_at)) in restated {
            if later_statements.is_conflict_reversed_by_repeat(memory, *said_at) {
                input.restated.insert(path.clone(), *said_at);
            }
        }
        for entry in selected {
            if let Some(said_at) = entry
                .repeated_at
                .filter(|said_at| later_statements.is_conflict_reversed_by_repeat(&entry.memory, *said_at))
            {
                entry.candidate.draft.metas.push((meta::REPEATED, said_at.to_string()));
            }
        }
        Ok(())
    }
}
