//! Finds memories by their text.

use anyhow::Result;

use super::{Index, Label};
use crate::curation::extraction::cues::strip_lead_in;
use crate::curation::repeats::LaterStatements;
use crate::curation::statement::{TextRelation, compare_texts};
use crate::domain::format::{ContentHash, LinkRelation, Memory};
use crate::util::tokenize;

/// How many memories with the words of a sentence are read, newest first.
const MAX_SENTENCE_CANDIDATES: usize = 200;
/// How many of the latest memories are searched for a contradiction that no cycle has linked yet.
const MAX_LATER_STATEMENTS: usize = 1000;

impl Index {
    /// Returns the memories, live or archived, whose text without a qualifier has `text_hash`.
    pub fn list_with_text(&self, text_hash: ContentHash) -> Result<Vec<Memory>> {
        let mut memories = self.list_by_hash(&text_hash)?;
        memories.extend(self.list_by_label(Label::QualifiedText(text_hash))?);
        Ok(memories)
    }

    /// Whether a file is at `path`, or a memory has moved from there. False if a query fails, which hides the path.
    pub fn is_known_path(&self, path: &str) -> bool {
        matches!(self.get_file(path), Ok(Some(_))) || matches!(self.locate_memory(path), Ok(Some(_)))
    }

    /// Returns the first memory that `is_candidate` accepts and that states `sentence` as a sentence of its own.
    ///
    /// A longer sentence that contains the words may deny or qualify them, and a page only quotes its sources.
    pub fn find_by_sentence(
        &self,
        sentence: &str,
        mut is_candidate: impl FnMut(&Memory) -> bool,
    ) -> Result<Option<Memory>> {
        let phrase = tokenize::normalize_phrase(sentence);
        let is_same = |stored: &str| {
            [stored, strip_lead_in(stored)].into_iter().any(|stored| {
                stored == sentence
                    || (tokenize::normalize_phrase(stored) == phrase
                        && compare_texts(stored, sentence) == TextRelation::Same)
            })
        };
        for memory in self.list_containing(sentence)?.into_iter().filter(|memory| is_candidate(memory)) {
            if is_same(&memory.claim)
                || tokenize::split_sentences(&self.get_text(&memory.hash)?.unwrap_or_default()).any(is_same)
            {
                return Ok(Some(memory));
            }
        }
        Ok(None)
    }

    /// Returns the newest memories, other than pages, whose text has the stems of `text` in a row.
    pub fn list_containing(&self, text: &str) -> Result<Vec<Memory>> {
        let phrase = tokenize::normalize_phrase(text);
        if phrase.trim().is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT record FROM search JOIN files ON id = search.rowid
                   WHERE search MATCH ? AND kind NOT IN ('person', 'arc') ORDER BY search.rowid DESC LIMIT ?";
        self.query_memories(sql, (format!("body: \"{phrase}\""), MAX_SENTENCE_CANDIDATES))
    }

    /// Returns the statements that may have contradicted any of `memories` since it was last stated.
    pub fn load_later_statements<'a>(&self, memories: impl IntoIterator<Item = &'a Memory>) -> Result<LaterStatements> {
        let mut candidates = Vec::new();
        let mut earliest = i64::MAX;
        for memory in memories {
            earliest = earliest.min(memory.get_last_stated_time().to_bits());
            for path in memory.list_link_targets(LinkRelation::Contradicts) {
                candidates.extend(self.get_memory(path)?);
            }
        }
        let sql = "SELECT record FROM files WHERE id IN (
                       SELECT id FROM files INDEXED BY files_state WHERE state = 'active' AND kind IN (
                           'semantic', 'procedural', 'agent_insight', 'user_preference', 'error_pattern', 'verdict', 'precedent'
                       ) AND happened >= ? ORDER BY happened DESC LIMIT ?)";
        if earliest < i64::MAX {
            candidates.extend(self.query_memories(sql, (earliest, MAX_LATER_STATEMENTS))?);
        }
        candidates.retain(|memory| memory.is_evidence() && memory.get_last_stated_time().to_bits() >= earliest);
        candidates.sort_by(|a, b| (a.get_last_stated_time(), &a.path).cmp(&(b.get_last_stated_time(), &b.path)));
        let mut statements = LaterStatements::default();
        for memory in &candidates {
            statements.add(memory, memory.get_last_stated_time());
        }
        Ok(statements)
    }
}
