//! Converts directories of Markdown notes to memories. One parser serves every tool, and source files are read-only.

mod article;
mod directory;
mod disposition;
mod entries;
mod front_matter;
pub(crate) mod layout;
pub(crate) mod note;
mod plan;
mod references;
mod targets;
mod versions;

pub(crate) use directory::NoteDirectory;
pub(crate) use plan::Importer;
