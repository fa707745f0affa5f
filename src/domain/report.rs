//! What a run did, for the summary, `log`, the web page and metrics.

use serde::{Deserialize, Serialize};

use crate::domain::audit_log::{self, ActionCounts, AuditEntry};
use crate::domain::commit_source::PhaseId;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::llm_usage::ModelUsage;
use crate::util::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunReport {
    pub run: String,
    pub started: Time,
    pub duration_ms: u64,
    pub dry_run: bool,
    pub phases: Vec<PhaseReport>,
    /// The branch where the commits wait for `dormouse merge`.
    pub review_branch: Option<String>,
    /// Why the whole run failed.
    pub error: Option<String>,
    /// Files that are not readable as memories.
    pub unreadable: Vec<FileDiagnostic>,
    pub questions: usize,
    /// Present if a language model is configured.
    pub model: Option<ModelUsage>,
    /// The memory counts after the run.
    pub memories: StateCounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseReport {
    pub phase: PhaseId,
    pub status: PhaseStatus,
    pub counts: ActionCounts,
    pub commit: Option<String>,
    pub duration_ms: u64,
    /// Informational messages for the user.
    pub notes: Vec<String>,
    /// The files that the phase skipped, each with the reason.
    pub left_alone: Vec<FileDiagnostic>,
    pub error: Option<String>,
    /// Every change, for a dry run only; a real run's are in the audit log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<AuditEntry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PhaseStatus {
    #[default]
    Ok,
    /// The phase failed, or validation rejected its changes.
    Failed,
    /// A phase that it depends on failed.
    Skipped,
}

impl RunReport {
    pub fn is_success(&self) -> bool {
        self.get_first_error().is_none()
    }

    /// Returns the run's error, else that of the first failed phase.
    pub fn get_first_error(&self) -> Option<String> {
        self.error.clone().or_else(|| {
            self.phases.iter().find_map(|phase| Some(format!("{}: {}", phase.phase, phase.error.as_ref()?)))
        })
    }

    pub fn count_commits(&self) -> usize {
        self.phases.iter().filter(|phase| phase.commit.is_some()).count()
    }

    /// Returns the change counts of all phases, by action.
    pub fn sum_action_counts(&self) -> ActionCounts {
        audit_log::sum_counts(self.phases.iter().map(|phase| &phase.counts))
    }

    pub fn count_changes(&self) -> usize {
        self.phases.iter().flat_map(|phase| phase.counts.values()).sum()
    }
}

impl PhaseReport {
    pub fn format_summary(&self) -> String {
        let changes = (!self.counts.is_empty()).then(|| audit_log::format_counts(&self.counts));
        let error = self.error.as_ref().map(|error| format!("{}: {error}", self.status));
        let parts: Vec<String> = error.into_iter().chain(changes).chain(self.notes.iter().cloned()).collect();
        if parts.is_empty() { "nothing to do".to_owned() } else { parts.join("; ") }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateCounts {
    pub active: usize,
    pub decaying: usize,
    pub archived: usize,
}
