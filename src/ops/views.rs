//! Results in the shapes that memhtml gives them, which the CLI's JSON and MCP share.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::domain::event::Event;
use crate::domain::format::{Link, Memory, MemoryState, MemoryType, ParsedMemory, meta};
use crate::ops::search::{self, Filter, Hit, MatchScores};
use crate::storage::store::Store;
use crate::util::text::{collapse_whitespace, truncate_at_word};
use crate::util::time::{Time, Zone};

const MAX_EVENT_CHARACTERS: usize = 300;

#[derive(Serialize)]
pub(crate) struct MemorySummary {
    pub path: String,
    pub title: String,
    pub gist: String,
    pub memory_type: MemoryType,
    pub state: MemoryState,
    pub archived: bool,
    pub superseded_by: Option<String>,
    /// Where its words came from, if that is not to be trusted.
    pub untrusted: Option<String>,
    pub workspace: Option<String>,
    pub para: String,
    pub confidence: f64,
    pub importance: u8,
    pub entities: Vec<String>,
    pub tags: Vec<String>,
    pub happened_at: Time,
    pub updated_at: Time,
    /// When its `valid-until` passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expired_at: Option<Time>,
}

impl MemorySummary {
    pub(crate) fn new(memory: &Memory, now: Time, zone: &Zone) -> Self {
        Self {
            path: memory.path.clone(),
            title: memory.title.clone(),
            gist: memory.claim.clone(),
            memory_type: memory.kind,
            state: memory.get_state(),
            archived: memory.is_archived(),
            superseded_by: memory.get_successor_path().map(str::to_owned),
            untrusted: memory.get_meta(meta::UNTRUSTED).map(str::to_owned),
            workspace: memory.get_workspace().map(str::to_owned),
            para: memory.path.split('/').next().unwrap_or_default().to_owned(),
            confidence: memory.confidence,
            importance: memory.importance,
            entities: memory.entities.to_vec(),
            tags: memory.tags.to_vec(),
            happened_at: memory.get_effective_time(),
            updated_at: memory.updated,
            expired_at: memory.get_expiry(now, zone),
        }
    }
}

/// Formats the type and the status labels of `memory`, such as `episodic, archived, untrusted`.
pub(crate) fn format_status_labels(memory: &Memory, now: Time, zone: &Zone) -> String {
    let kind = memory.get_page_kind().map_or_else(|| memory.kind.to_string(), |page| page.to_string());
    let state = match memory.get_state() {
        _ if memory.get_successor_path().is_some() => Some("superseded".to_owned()),
        MemoryState::Active => memory.get_task_status().map(|status| status.to_string()),
        state => Some(state.to_string()),
    };
    let expiry = memory.get_expiry(now, zone).map(|until| format!("expired {}", until.to_date(zone)));
    [Some(kind), state, expiry, memory.is_untrusted().then(|| "untrusted".to_owned())]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

#[derive(Serialize)]
pub(crate) struct MemoryDetail {
    #[serde(flatten)]
    summary: MemorySummary,
    body: String,
    meta: BTreeMap<String, String>,
    links: Vec<Value>,
    warnings: Vec<String>,
}

impl MemoryDetail {
    pub(crate) fn new(
        ParsedMemory { memory, text, memhtml_warning, .. }: &ParsedMemory,
        now: Time,
        zone: &Zone,
    ) -> Self {
        let status = if memory.is_archived() { "archived" } else { "active" };
        let core_metas = [
            ("memoryType", memory.kind.to_string()),
            ("status", status.to_owned()),
            ("createdAt", memory.created.to_string()),
            ("updatedAt", memory.updated.to_string()),
            ("confidence", memory.confidence.to_string()),
            ("importance", memory.importance.to_string()),
            ("contentHash", memory.hash.to_string()),
        ];
        let other_metas = memory.metas.iter().map(|(name, value)| (get_meta_key(name), value.clone()));
        let link_to_json = |link: &Link| json!({ "rel": link.rel, "href": format!("/{}", link.target) });
        Self {
            summary: MemorySummary::new(memory, now, zone),
            body: text.clone(),
            meta: core_metas.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(other_metas).collect(),
            links: memory.links.iter().map(link_to_json).collect(),
            warnings: memhtml_warning.iter().cloned().collect(),
        }
    }
}

/// memhtml's key for one of its metas. Other names are returned unchanged.
fn get_meta_key(name: &str) -> String {
    let key = match name {
        meta::AUTHOR => "author",
        meta::SESSION => "sessionId",
        meta::PROMPT => "promptId",
        meta::TURN => "turnUuid",
        meta::VALID_FROM => "validFrom",
        meta::VALID_UNTIL => "validUntil",
        meta::ARCHIVED => "archivedAt",
        meta::SUPERSEDED_BY => "supersededBy",
        meta::TASK_STATUS => "taskStatus",
        meta::DUE => "dueAt",
        other => other,
    };
    key.to_owned()
}

#[derive(Serialize)]
pub(crate) struct HitView {
    #[serde(flatten)]
    summary: MemorySummary,
    score: f64,
    pub snippet: String,
    breakdown: MatchScores,
    decay_score: f64,
    #[serde(skip)]
    pub memory: Memory,
}

#[derive(Serialize)]
pub(crate) struct EventView {
    id: uuid::Uuid,
    pub event_type: String,
    pub occurred_at: Time,
    pub snippet: String,
}

#[derive(Serialize)]
pub(crate) struct SearchView {
    pub hits: Vec<HitView>,
    /// Matching events that no memory holds. A search with a filter has none.
    pub events: Vec<EventView>,
    pub degraded: bool,
    pub vector_coverage: f64,
    pub arms: Vec<&'static str>,
}

pub(crate) fn build_search_view(
    store: &Store,
    query: &str,
    filter: &Filter,
    limit: usize,
    now: Time,
) -> Result<SearchView> {
    let results = search::search_memories(store, query, filter, limit, now)?;
    let events = if filter.is_narrow() { Vec::new() } else { search::search_events(store, query)? };
    let to_event_view = |event: Event| EventView {
        id: event.id,
        event_type: event.sent.event_type.to_string(),
        occurred_at: event.get_effective_time(),
        snippet: truncate_at_word(&collapse_whitespace(&event.sent.content), MAX_EVENT_CHARACTERS),
    };
    let to_hit_view = |Hit { memory, snippet, score, match_scores, scores }| HitView {
        summary: MemorySummary::new(&memory, now, store.get_zone()),
        score,
        snippet,
        breakdown: match_scores,
        decay_score: scores.decay_score,
        memory,
    };
    let used_time = results.hits.iter().any(|hit| hit.match_scores.time.is_some());
    Ok(SearchView {
        degraded: results.is_degraded(),
        vector_coverage: results.vector_coverage,
        arms: [Some("fts"), results.used_vectors.then_some("vector"), used_time.then_some("time")]
            .into_iter()
            .flatten()
            .collect(),
        hits: results.hits.into_iter().map(to_hit_view).collect(),
        events: events.into_iter().map(to_event_view).collect(),
    })
}
