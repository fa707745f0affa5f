//! The changes to the tree that a phase or a command requests, each with its reason.

mod list;

use serde::{Deserialize, Serialize};

use crate::domain::audit_log::digest_contents;
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::format::{Edit, Link, LinkRelation, Memory, meta, paths};
use crate::util::time::Time;

pub use crate::domain::action::Action;
pub use list::ChangeList;

/// One decision. Its operations, and the link repairs that they need, land together or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    /// The path of the affected file before the change.
    pub path: String,
    /// Names paths and rules. It never quotes a memory, because it outlives `forget`.
    pub reason: String,
    /// Keys in [`crate::domain::decisions`]. A "no" to one blocks the change, and `undo` records a "no" to each.
    pub decisions: Vec<DecisionKey>,
    pub ops: Vec<Operation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Create {
        path: String,
        bytes: Vec<u8>,
    },
    /// Commits a working file as it is.
    Adopt {
        path: String,
        bytes: Vec<u8>,
    },
    Edit {
        path: String,
        edits: Vec<Edit>,
    },
    /// Links to the file are repaired.
    Move {
        from: String,
        to: String,
    },
    /// Creates or replaces a whole file. Writing what is already there is no change.
    Put {
        path: String,
        bytes: Vec<u8>,
    },
    /// Links to the file are removed. No cycle may delete a memory.
    Delete {
        path: String,
    },
    /// Records the user's yes or no.
    Decide {
        key: DecisionKey,
        yes: bool,
    },
}

impl Change {
    pub fn new(action: Action, path: &str, reason: impl Into<String>) -> Self {
        Self { action, path: path.to_owned(), reason: reason.into(), decisions: Vec::new(), ops: Vec::new() }
    }

    #[must_use]
    pub fn with_operation(mut self, operation: Operation) -> Self {
        // Most changes have one operation, and `push` would allocate for four.
        if self.ops.is_empty() {
            self.ops.reserve_exact(1);
        }
        self.ops.push(operation);
        self
    }

    #[must_use]
    pub fn with_decision(mut self, key: DecisionKey) -> Self {
        self.decisions.push(key);
        self
    }

    /// Creates the file at `self.path`.
    #[must_use]
    pub fn create_file(self, html: String) -> Self {
        let path = self.path.clone();
        self.with_operation(Operation::Create { path, bytes: html.into_bytes() })
    }

    /// Creates or replaces the file at `self.path`.
    #[must_use]
    pub fn put_file(self, bytes: Vec<u8>) -> Self {
        let path = self.path.clone();
        self.with_operation(Operation::Put { path, bytes })
    }

    /// Like [`Self::put_file`], for a file that a cycle generates. After `undo`, no cycle writes these same `bytes` again.
    #[must_use]
    pub fn put_generated_file(self, bytes: Vec<u8>) -> Self {
        let key = DecisionKind::Record.to_key(format!("{}:{}", self.path, digest_contents(&bytes)));
        self.with_decision(key).put_file(bytes)
    }

    /// Edits the file at `self.path`.
    #[must_use]
    pub fn edit_file(self, edits: Vec<Edit>) -> Self {
        let path = self.path.clone();
        self.edit_file_at(&path, edits)
    }

    #[must_use]
    pub fn edit_file_at(self, path: &str, edits: Vec<Edit>) -> Self {
        self.with_operation(Operation::Edit { path: path.to_owned(), edits })
    }

    /// Moves `memory` to `to`, preserving its id, and updates its status if it enters or leaves `archive/`.
    #[must_use]
    pub fn move_memory(self, memory: &Memory, to: &str, now: Time) -> Self {
        let mut edits = match (memory.is_archived(), paths::is_archived(to)) {
            (false, true) => vec![Edit::set_meta(meta::STATUS, "archived"), Edit::set_meta(meta::ARCHIVED, now)],
            (true, false) => {
                let stale_metas = [meta::ARCHIVED, meta::ARCHIVED_FOR, meta::SUPERSEDED_BY, meta::DECAYING_SINCE];
                stale_metas.into_iter().map(Edit::clear_meta).chain([Edit::set_meta(meta::STATUS, "active")]).collect()
            }
            _ => Vec::new(),
        };
        if paths::strip_archive_prefix(to) != memory.get_original_path() {
            edits.push(Edit::set_meta(meta::ORIGIN, memory.get_original_path()));
        }
        self.edit_file_at(&memory.path, edits)
            .with_operation(Operation::Move { from: memory.path.clone(), to: to.to_owned() })
    }

    /// Archives `superseded` at `to`, and links it and `successor_path` in both directions, as memhtml expects.
    #[must_use]
    pub fn supersede_memory(self, superseded: &Memory, to: &str, successor_path: &str, now: Time) -> Self {
        self.edit_file_at(&superseded.path, vec![Edit::set_meta(meta::SUPERSEDED_BY, format!("/{successor_path}"))])
            .move_memory(superseded, to, now)
            .edit_file_at(successor_path, vec![Edit::AddLink(Link::new(LinkRelation::Supersedes, to))])
    }
}
