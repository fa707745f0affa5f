//! What made a commit. The names are stored in commit trailers, audit log paths, run reports and questions.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use strum::{Display, EnumString, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PhaseId {
    #[default]
    Intake,
    Consolidation,
    DecayScoring,
    EntityResolution,
    Dedup,
    Linking,
    Retention,
    Placement,
    PersonFiles,
    ArcSynthesis,
    TaskSkipping,
    Integrity,
}

/// An operation that commits outside a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum CommandId {
    Anima,
    Answer,
    Archive,
    Correct,
    Doctor,
    Eval,
    Forget,
    Identity,
    Import,
    Init,
    Link,
    Remember,
    Restore,
    Split,
    Task,
    Trust,
    Undo,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitSource {
    Phase(PhaseId),
    Command(CommandId),
    /// A name in the history that this version does not know, such as one that a later version wrote.
    Unknown(String),
}

impl CommitSource {
    pub fn get_phase(&self) -> Option<PhaseId> {
        match self {
            Self::Phase(phase) => Some(*phase),
            Self::Command(_) | Self::Unknown(_) => None,
        }
    }
}

impl From<&str> for CommitSource {
    fn from(name: &str) -> Self {
        let known = name.parse().map(Self::Phase).or_else(|_| name.parse().map(Self::Command));
        known.unwrap_or_else(|_| Self::Unknown(name.to_owned()))
    }
}

impl From<PhaseId> for CommitSource {
    fn from(phase: PhaseId) -> Self {
        Self::Phase(phase)
    }
}

impl From<CommandId> for CommitSource {
    fn from(command: CommandId) -> Self {
        Self::Command(command)
    }
}

impl PartialEq<PhaseId> for CommitSource {
    fn eq(&self, phase: &PhaseId) -> bool {
        *self == Self::Phase(*phase)
    }
}

impl PartialEq<CommandId> for CommitSource {
    fn eq(&self, command: &CommandId) -> bool {
        *self == Self::Command(*command)
    }
}

impl fmt::Display for CommitSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Phase(phase) => phase.fmt(formatter),
            Self::Command(command) => command.fmt(formatter),
            Self::Unknown(name) => name.fmt(formatter),
        }
    }
}

impl Serialize for CommitSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// On whose behalf a change is made. A cycle may not change tasks, delete memories or override a veto.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Actor {
    Cycle,
    User,
}
