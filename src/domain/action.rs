//! The kinds of change that the audit log records and reports count.

use serde::{Deserialize, Serialize};

use crate::util::text::format_count;

/// Ordered for reports: the changes that users most need to review come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Archived,
    Folded,
    Superseded,
    Merged,
    Split,
    Distilled,
    Imported,
    PersonCreated,
    ArcCreated,
    Contradicted,
    Revived,
    Reprieved,
    Placed,
    Adopted,
    Faded,
    Recovered,
    PersonUpdated,
    ArcUpdated,
    Respelled,
    Linked,
    Unlinked,
    Repaired,
    Recorded,
    Written,
    Edited,
    Undone,
    Restored,
    Forgotten,
    Decided,
}

impl Action {
    /// Formats `count` changes of this kind, such as `3 memories began to decay`.
    pub fn format_count(self, count: usize) -> String {
        let memories = ("memory", "memories");
        let files = ("file", "files");
        let ((singular, plural), predicate) = match self {
            Self::Archived => (memories, "archived"),
            Self::Folded => (("duplicate", "duplicates"), "folded"),
            Self::Superseded => (memories, "superseded"),
            Self::Merged => (memories, "moved to a merged name"),
            Self::Split => (memories, "split"),
            Self::Distilled => (memories, "distilled from events"),
            Self::Imported => (("note", "notes"), "imported"),
            Self::PersonCreated => (("person file", "person files"), "written"),
            Self::ArcCreated => (("arc", "arcs"), "written"),
            Self::Contradicted => (("contradiction", "contradictions"), "flagged"),
            Self::Revived => (memories, "brought back from the archive"),
            Self::Reprieved => (("expired memory", "expired memories"), "reprieved"),
            Self::Placed => (memories, "filed from the inbox"),
            Self::Adopted => (files, "taken in"),
            Self::Faded => (memories, "began to decay"),
            Self::Recovered => (memories, "stopped decaying"),
            Self::PersonUpdated => (("person file", "person files"), "updated"),
            Self::ArcUpdated => (("arc", "arcs"), "updated"),
            Self::Respelled => (memories, "had names put in normal form"),
            Self::Linked => (memories, "linked"),
            Self::Unlinked => (memories, "unlinked"),
            Self::Repaired => (files, "repaired"),
            Self::Recorded => (("record", "records"), "brought up to date"),
            Self::Written => (memories, "written"),
            Self::Edited => (memories, "edited"),
            Self::Undone => (("change", "changes"), "undone"),
            Self::Restored => (memories, "restored"),
            Self::Forgotten => (memories, "forgotten"),
            Self::Decided => (("decision", "decisions"), "recorded"),
        };
        format!("{} {predicate}", format_count(count, singular, plural))
    }
}
