//! The keys of decisions: `<kind>:<subject>`. They are committed, so no kind is ever renamed.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// What a decision is about. Unless stated otherwise, "no" keeps a cycle from making that change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum DecisionKind {
    /// Founding an arc on a memory.
    Arc,
    Archive,
    /// "Yes" makes a task of a commitment.
    Commitment,
    Distil,
    Fold,
    /// "Yes" is a tombstone.
    Forget,
    /// The digests by which the text of a tombstone is recognised.
    ForgetTrace,
    /// Deriving a page or a name again from unchanged memories.
    Hold,
    Import,
    /// Adding a memory to an arc.
    PartOf,
    Place,
    /// Writing a generated file with particular contents.
    Record,
    Relation,
    Repair,
    Reprieve,
    Revive,
    /// Whether two names are one entity.
    SameEntity,
    /// Whether two memories state one fact.
    SameFact,
    SplitMemory,
    /// Whether one memory replaces another.
    Supersede,
    /// "Yes" says that `undo` has nothing left to do for a commit.
    Undone,
    Unlink,
}

impl DecisionKind {
    pub fn to_key(self, subject: impl Display) -> DecisionKey {
        DecisionKey(format!("{}:{subject}", <&str>::from(self)))
    }
}

/// A stored key may have a kind that this version does not know, and is then carried along unchanged.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DecisionKey(String);

impl DecisionKey {
    pub fn from_stored(text: &str) -> Self {
        Self(text.to_owned())
    }

    /// Returns the subject, if the key is of `kind`.
    pub fn get_subject(&self, kind: DecisionKind) -> Option<&str> {
        self.0.strip_prefix(<&str>::from(kind))?.strip_prefix(':')
    }

    pub fn has_kind(&self, kind: DecisionKind) -> bool {
        self.get_subject(kind).is_some()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Display for DecisionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
