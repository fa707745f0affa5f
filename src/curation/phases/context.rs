//! What a phase reads, and what it returns.

use std::collections::BTreeSet;

use super::inputs::{ConsolidationInput, IntakeCandidate};
use crate::curation::llm_tasks::LanguageModel;
use crate::domain::change::ChangeList;
use crate::domain::decay::DecayScores;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::Memory;
use crate::domain::question::Question;
use crate::domain::snapshot::Snapshot;
use crate::domain::vector::VectorMap;
use crate::settings::Settings;
use crate::util::time::{Time, Zone};

/// Data from outside the snapshot. A field is filled before the first phase that declares it as its input.
#[derive(Default)]
pub struct PhaseInputs {
    /// The vectors of the evidence, if embeddings are on and all of it could be embedded.
    pub vectors: Option<VectorMap>,
    /// Working files that `intake` may commit.
    pub intake_candidates: Vec<IntakeCandidate>,
    /// Uncommitted work that `intake` may not commit.
    pub uncommitted: Vec<FileDiagnostic>,
    pub consolidation: ConsolidationInput,
    /// The existing records, listings and sitemap that a generator wrote, as opposed to a person.
    pub generated_paths: BTreeSet<String>,
}

/// Everything that a phase may read.
pub struct PhaseContext<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub now: Time,
    pub inputs: &'a PhaseInputs,
    /// `None` if `llm.provider` is `off`.
    pub language_model: Option<&'a dyn LanguageModel>,
}

impl PhaseContext<'_> {
    pub fn compute_scores(&self, memory: &Memory) -> DecayScores {
        DecayScores::new(memory, &self.snapshot.list_use_times(memory), self.settings, self.now)
    }

    pub fn get_zone(&self) -> &Zone {
        self.settings.get_zone()
    }

    /// Returns the user's current day.
    pub fn get_date(&self) -> jiff::civil::Date {
        self.now.to_date(self.get_zone())
    }
}

#[derive(Default)]
pub struct PhasePlan {
    /// They become one commit. A change may link to a file that an earlier one creates.
    pub changes: ChangeList,
    /// All open questions of the phase. They replace those of its previous run.
    pub questions: Vec<Question>,
    /// Findings for the summary, in plain words.
    pub notes: Vec<String>,
    pub left_alone: Vec<FileDiagnostic>,
}

impl PhasePlan {
    pub fn add_skipped_file(&mut self, path: &str, cause: impl Into<String>) {
        self.left_alone.push(FileDiagnostic { path: path.to_owned(), cause: cause.into() });
    }
}
