//! The outcome of matching one note against the store.

use crate::domain::format::Memory;

pub(super) enum NoteDisposition<'a> {
    /// This stored memory already has the note's text.
    Existing(&'a Memory),
    /// The note becomes a new memory at `path`, which supersedes `replaces`.
    New {
        path: String,
        replaces: Option<&'a Memory>,
    },
    /// Another new note has the same text, and is planned at this path.
    Duplicate(String),
    Skipped,
}
