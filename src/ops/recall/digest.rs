//! memhtml's form of a pack: the hits for a query, with their text, within a budget of characters.

use anyhow::Result;
use serde::Serialize;

use crate::domain::format::{MemoryType, meta};
use crate::ops::search::{self, Filter, Hit};
use crate::storage::store::Store;
use crate::util::time::Time;

pub(crate) const DEFAULT_BUDGET: usize = 16_000;
const MAX_HITS: usize = 30;

#[derive(Serialize)]
pub(crate) struct RecallDigest {
    sections: DigestSections,
    /// Every title, gist and body in the sections.
    spent_chars: usize,
    truncated: bool,
    degraded: bool,
    vector_coverage: f64,
}

#[derive(Default, Serialize)]
struct DigestSections {
    arcs: Vec<DigestEntry>,
    memories: Vec<DigestEntry>,
    /// The hits whose body exceeded the remaining budget.
    lateral: Vec<DigestEntry>,
}

#[derive(Serialize)]
struct DigestEntry {
    path: String,
    title: String,
    gist: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    untrusted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expired_at: Option<Time>,
}

pub(crate) fn build_digest(
    store: &Store,
    query: &str,
    filter: &Filter,
    budget: usize,
    now: Time,
) -> Result<RecallDigest> {
    let results = search::search_memories(store, query, filter, MAX_HITS, now)?;
    let mut digest = RecallDigest {
        sections: DigestSections::default(),
        spent_chars: 0,
        truncated: false,
        degraded: results.is_degraded(),
        vector_coverage: results.vector_coverage,
    };
    for Hit { memory, snippet, scores, .. } in results.hits {
        let summary_length = memory.title.chars().count() + memory.claim.chars().count();
        let full_length = summary_length + snippet.chars().count();
        let remaining_budget = budget - digest.spent_chars;
        digest.truncated |= full_length > remaining_budget;
        let (section, body, cost) = match memory.kind {
            _ if summary_length > remaining_budget => continue,
            _ if full_length > remaining_budget => (&mut digest.sections.lateral, None, summary_length),
            MemoryType::Arc => (&mut digest.sections.arcs, Some(snippet), full_length),
            _ => (&mut digest.sections.memories, Some(snippet), full_length),
        };
        let untrusted = memory.get_meta(meta::UNTRUSTED).map(str::to_owned);
        let expired_at = scores.expired_at;
        section.push(DigestEntry {
            path: memory.path,
            title: memory.title,
            gist: memory.claim,
            body,
            untrusted,
            expired_at,
        });
        digest.spent_chars += cost;
    }
    Ok(digest)
}
