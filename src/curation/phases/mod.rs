//! The phases of a cycle. Each is a pure function from a [`PhaseContext`] to a [`PhasePlan`].

mod arc_synthesis;
mod consolidation;
mod context;
mod decay_scoring;
pub(crate) mod dedup;
mod entity_resolution;
mod facts;
mod holds;
pub(crate) mod inputs;
mod intake;
pub(crate) mod integrity;
pub(crate) mod linking;
mod person_files;
pub(crate) mod placement;
pub(crate) mod retention;
pub(crate) mod task_skipping;
pub(crate) mod undo_holds;

use anyhow::Result;

use crate::domain::commit_source::PhaseId;
use crate::util::error::RequestError;

pub use context::{PhaseContext, PhaseInputs, PhasePlan};

/// The part of [`PhaseInputs`] that the cycle loads before a phase runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    IntakeCandidates,
    Consolidation,
    /// The vectors of the evidence, only if the inbox has memories to place.
    InboxVectors,
    EvidenceVectors,
    /// Loading it fails if an earlier phase changed a task.
    TaskRecord,
    GeneratedFiles,
}

pub type PlanFunction = fn(&PhaseContext<'_>) -> Result<PhasePlan>;

pub struct Phase {
    pub id: PhaseId,
    /// The phase is skipped if one of these failed.
    pub dependencies: &'static [PhaseId],
    pub input: Option<InputKind>,
    pub plan: PlanFunction,
}

impl Phase {
    pub const fn new(id: PhaseId, plan: PlanFunction) -> Self {
        Self { id, dependencies: &[], input: None, plan }
    }

    const fn with_dependencies(self, dependencies: &'static [PhaseId]) -> Self {
        Self { dependencies, ..self }
    }

    const fn with_input(self, input: InputKind) -> Self {
        Self { input: Some(input), ..self }
    }
}

/// In execution order.
pub static ALL_PHASES: &[Phase] = &[
    Phase::new(PhaseId::Intake, intake::plan).with_input(InputKind::IntakeCandidates),
    Phase::new(PhaseId::Consolidation, consolidation::plan).with_input(InputKind::Consolidation),
    Phase::new(PhaseId::DecayScoring, decay_scoring::plan),
    Phase::new(PhaseId::EntityResolution, entity_resolution::plan),
    Phase::new(PhaseId::Dedup, dedup::plan).with_dependencies(&[PhaseId::EntityResolution]),
    Phase::new(PhaseId::Linking, linking::plan).with_dependencies(&[PhaseId::Dedup]),
    Phase::new(PhaseId::Retention, retention::plan).with_dependencies(&[PhaseId::DecayScoring]),
    Phase::new(PhaseId::Placement, placement::plan).with_input(InputKind::InboxVectors),
    Phase::new(PhaseId::PersonFiles, person_files::plan).with_dependencies(&[PhaseId::EntityResolution]),
    Phase::new(PhaseId::ArcSynthesis, arc_synthesis::plan).with_input(InputKind::EvidenceVectors),
    Phase::new(PhaseId::TaskSkipping, task_skipping::plan).with_input(InputKind::TaskRecord),
    Phase::new(PhaseId::Integrity, integrity::plan).with_input(InputKind::GeneratedFiles),
];

/// Parses a phase name as a user types it: in any case, and with `_` or `-`.
pub fn parse_phase(name: &str) -> Result<PhaseId, RequestError> {
    let name = name.trim().to_lowercase().replace('_', "-");
    name.parse().map_err(|_| {
        let phase_names: Vec<&str> = ALL_PHASES.iter().map(|phase| phase.id.into()).collect();
        RequestError::Invalid(format!("there is no phase {name:?}; choose from {}", phase_names.join(", ")))
    })
}

/// Returns the phases in `ids`, in execution order.
pub fn select_phases(ids: &[PhaseId]) -> Vec<&'static Phase> {
    ALL_PHASES.iter().filter(|phase| ids.contains(&phase.id)).collect()
}
