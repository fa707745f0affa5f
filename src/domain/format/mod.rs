//! The memhtml file format: parsing, rendering and editing one memory.

mod article;
mod edit;
pub(crate) mod entity;
mod generated_section;
mod head;
mod href;
mod html;
pub mod markup;
mod memory;
pub mod meta;
pub(crate) mod page;
mod parse;
mod passages;
pub mod paths;
mod qualifier;
mod render;
mod revert;
mod splice;
mod validation;
mod variant;
mod vocabulary;
pub(crate) mod workspace;

use crate::util::encoding::DecodeError;
pub use article::ContentHash;
pub use edit::{Edit, apply_edits};
pub use memory::{Link, Memory, PageKind};
pub use parse::{MAX_FILE_BYTES, ParsedMemory, parse};
pub use passages::read_passages;
pub use render::Draft;
pub use revert::compute_revert_edits;
pub use validation::validate_article;
pub use variant::Variant;
pub use vocabulary::{LinkRelation, MemoryState, MemoryType, TaskStatus};

/// Why a file is not a valid memory. The message is shown to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub String);

impl ParseError {
    fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }
}

impl From<DecodeError> for ParseError {
    fn from(error: DecodeError) -> Self {
        Self(error.to_string())
    }
}
