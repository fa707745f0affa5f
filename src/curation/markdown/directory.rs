//! The parsed notes of one directory.

use rustc_hash::FxHashSet;

use super::note::Note;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::Memory;
use crate::domain::format::workspace::Project;

pub struct NoteDirectory {
    /// A digest of the directory's path, because two projects may each have a `memory/testing.md`.
    pub id: String,
    /// The store directory that receives the memories.
    pub destination: String,
    pub project: Option<Project>,
    /// Each note, with the memory that it parses to.
    pub notes: Vec<(Note, Memory)>,
    pub files: FxHashSet<String>,
    pub skipped: Vec<FileDiagnostic>,
    pub warnings: Vec<FileDiagnostic>,
    pub unreadable: Vec<FileDiagnostic>,
}
