//! A yes-or-no question that a phase leaves for the user.

use serde::{Deserialize, Serialize};

use crate::domain::commit_source::PhaseId;
use crate::domain::decision_key::DecisionKey;
use crate::util::text::compute_short_digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    /// The decision that an answer records.
    pub key: DecisionKey,
    /// The phase that asked. It is set by the cycle.
    pub phase: PhaseId,
    /// A yes-or-no question that says what each answer does.
    pub text: String,
    /// The paths of the memories that it is based on.
    pub evidence: Vec<String>,
    /// Additional context to show with the question.
    pub notes: Vec<String>,
    /// Higher is asked first: roughly, the summed importance (0 to 1 each) of the memories at stake.
    pub weight: f64,
}

impl Question {
    pub fn new(key: DecisionKey, text: String, evidence: Vec<String>, weight: f64) -> Self {
        Self {
            id: compute_short_digest(key.as_str(), 8),
            key,
            phase: PhaseId::default(),
            text,
            evidence,
            notes: Vec::new(),
            weight,
        }
    }
}
