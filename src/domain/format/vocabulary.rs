//! The enumerations of the file format.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// A memory's type.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum MemoryType {
    Episodic,
    Semantic,
    Procedural,
    AgentInsight,
    UserPreference,
    ErrorPattern,
    Verdict,
    Precedent,
    Arc,
    Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum MemoryState {
    Active,
    Decaying,
    Archived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum TaskStatus {
    Todo,
    Doing,
    Blocked,
    Done,
}

/// The relation between a memory and the target of its link.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LinkRelation {
    Supersedes,
    Contradicts,
    CausedBy,
    LeadsTo,
    PartOf,
    RelatesTo,
    ExampleOf,
    Supports,
    LaterallyRelated,
    Blocks,
    SubtaskOf,
    AboutPerson,
    AuthoredBy,
    FromSession,
}

impl LinkRelation {
    /// The `rel` attribute, such as `memhtml-part-of`.
    pub fn to_token(self) -> String {
        format!("memhtml-{}", self.to_string().replace('_', "-"))
    }

    pub fn from_token(token: &str) -> Option<Self> {
        token.trim().to_ascii_lowercase().strip_prefix("memhtml-")?.replace('-', "_").parse().ok()
    }

    /// Whether it relates two memories, as opposed to tasks, people or sessions.
    pub fn is_memory_relation(self) -> bool {
        self <= Self::LaterallyRelated
    }
}
