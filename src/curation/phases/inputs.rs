//! The inputs of `intake` and `consolidation`, as plain data.

use std::collections::BTreeMap;

use crate::curation::extraction::MemoryCandidate;
use crate::curation::markdown::NoteDirectory;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{Memory, ParsedMemory};
use crate::util::encoding;
use crate::util::redact::find_credential;
use crate::util::time::Time;

/// A valid working file that HEAD lacks, and that is no longer being written.
pub struct IntakeCandidate {
    pub memory: Memory,
    pub bytes: Vec<u8>,
    /// The article as plain text.
    pub text: String,
    pub credential: Option<&'static str>,
}

impl IntakeCandidate {
    pub fn new(parsed: ParsedMemory, bytes: Vec<u8>) -> Self {
        // Markup can split a credential, and a comment or attribute can hide one, so both views are searched.
        let credential = find_credential(&parsed.text).or_else(|| find_credential(&encoding::decode(&bytes).ok()?));
        Self { memory: parsed.memory, bytes, text: parsed.text, credential }
    }
}

#[derive(Default)]
pub struct ConsolidationInput {
    /// They duplicate neither a stored memory nor each other.
    pub memories: Vec<MemoryCandidate>,
    /// The stored memories that the user said again after something contradicted them, by path, and when.
    pub restated: BTreeMap<String, Time>,
    /// Open, and not yet answered.
    pub commitments: Vec<MemoryCandidate>,
    pub markdown_directories: Vec<NoteDirectory>,
    pub diagnostics: Vec<FileDiagnostic>,
    /// The number of events that are read for the first time.
    pub new_event_count: usize,
    /// Whether an event repeated something that the store holds.
    pub has_repeats: bool,
}

impl ConsolidationInput {
    /// Whether there were new events and none yielded anything, which may mean that the rules do not fit them.
    pub fn is_all_discarded(&self) -> bool {
        self.new_event_count > 0 && self.memories.is_empty() && self.commitments.is_empty() && !self.has_repeats
    }
}
