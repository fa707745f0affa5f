//! The search routes: `/memories/search/semantic`, `/knowledge/search/semantic` and `/query`.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::memories::{self, KnowledgeType, build_knowledge_filter, serialize_knowledge, serialize_memory};
use super::{JsonResult, identities};
use crate::domain::format::{Memory, MemoryState};
use crate::ops::identity;
use crate::ops::recall::PassageScope;
use crate::ops::recall::{self, Pack, PackItem, PendingEvent};
use crate::ops::search::{self, Filter, Hit};
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::util::time::Time;

/// Hits to fetch beyond the limit, since the threshold and the request's conditions drop some.
const OVERFETCH_COUNT: usize = 40;

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum QuerySource {
    Memories,
    Knowledge,
    Identity,
}

#[derive(Default, Deserialize)]
struct TimeRange {
    after: Option<Time>,
    before: Option<Time>,
}

/// The fields that all three requests have.
struct SearchRequest {
    anima: Uuid,
    query: String,
    limit: usize,
    threshold: f64,
    store: Store,
    index: Index,
    now: Time,
}

impl SearchRequest {
    fn from_input(state: &AppState, input: &RequestInput, default_limit: usize) -> Result<Self, HttpError> {
        let anima = input.get_required("anima_id")?;
        let query = input.get_required("query")?;
        let limit = input.get_in_range("limit", default_limit, 1..=100)?;
        let threshold = input.get_in_range("threshold", 0.7, 0.0..=1.0)?;
        let store = state.open_store(anima)?;
        Ok(Self { anima, query, limit, threshold, index: store.open_fresh_index()?, store, now: state.daemon().now() })
    }

    /// `extra_count` is how many hits `predicate` may be expected to drop.
    fn find_hits(&self, filter: &Filter, extra_count: usize, predicate: impl Fn(&Memory) -> bool) -> Result<Vec<Hit>> {
        let fetch_limit = (self.limit + extra_count + OVERFETCH_COUNT).min(search::MAX_LIMIT);
        let mut hits = search::search_memories(&self.store, &self.query, filter, fetch_limit, self.now)?.hits;
        hits.retain(|hit| {
            hit.match_scores.similarity >= self.threshold && hit.memory.path != identity::PATH && predicate(&hit.memory)
        });
        hits.truncate(self.limit);
        // Clients expect descending scores, but the ranking uses more than similarity. Raise each to its successor's.
        for index in (1..hits.len()).rev() {
            hits[index - 1].match_scores.similarity =
                hits[index - 1].match_scores.similarity.max(hits[index].match_scores.similarity);
        }
        Ok(hits)
    }
}

pub(super) async fn search_memories(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    state
        .run_blocking(move |state| {
            let request = SearchRequest::from_input(state, &input, 10)?;
            let memory_state = input.get_optional::<MemoryState>("state")?;
            let filter = Filter { include_archived: memory_state == Some(MemoryState::Archived), ..Filter::default() };
            let extra_count = if memory_state.is_some() { search::MAX_LIMIT } else { 0 };
            let hits = request.find_hits(&filter, extra_count, |memory| {
                memory_state.is_none_or(|expected| memory.get_state() == expected)
            })?;
            let serialize_hit = |hit: &Hit| {
                let memory = serialize_memory(request.anima, &request.index, &hit.memory, &hit.scores)?;
                Ok(json!({ "memory": memory, "score": hit.match_scores.similarity }))
            };
            Ok(Json(hits.iter().map(serialize_hit).collect::<Result<_>>()?))
        })
        .await
}

pub(super) async fn search_knowledge(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    state
        .run_blocking(move |state| {
            let request = SearchRequest::from_input(state, &input, 10)?;
            let serialize_hit = |hit: &Hit| {
                let knowledge = serialize_knowledge(request.anima, &request.index, &hit.memory, &hit.scores)?;
                Ok(json!({ "knowledge": knowledge, "score": hit.match_scores.similarity }))
            };
            Ok(Json(
                request
                    .find_hits(&build_knowledge_filter(&input)?, 0, |_| true)?
                    .iter()
                    .map(serialize_hit)
                    .collect::<Result<_>>()?,
            ))
        })
        .await
}

pub(super) async fn query_sources(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    state
        .run_blocking(move |state| {
            let request = SearchRequest::from_input(state, &input, 20)?;
            let max_tokens = input.get_in_range("max_tokens", 2000, 100..=16_000)?;
            let sources: Vec<QuerySource> = input.get_optional("sources")?.unwrap_or_default();
            let is_selected = |source| sources.is_empty() || sources.contains(&source);
            let includes_memories = is_selected(QuerySource::Memories);
            let includes_knowledge = is_selected(QuerySource::Knowledge);
            let excluded_ids: FxHashSet<Uuid> = input.get_optional("exclude_ids")?.unwrap_or_default();
            let TimeRange { after, before } = input.get_optional("time_range")?.unwrap_or_default();
            let type_filter = if includes_memories { Filter::default() } else { build_knowledge_filter(&input)? };
            let filter = Filter { after, before, ..type_filter };

            let mut candidates = Pack::default();
            if includes_memories || includes_knowledge {
                let hits = request
                    .find_hits(&filter, excluded_ids.len(), |memory| !excluded_ids.contains(&memory.compute_id()))?;
                (candidates.knowledge, candidates.long_term) = hits
                    .into_iter()
                    .map(PackItem::from)
                    .partition(|item| KnowledgeType::from_memory_type(item.memory.kind).is_some());
            }
            if includes_memories && !filter.is_narrow() {
                let events = search::search_events(&request.store, &request.query)?.into_iter();
                let events = events.filter(|event| !excluded_ids.contains(&event.id));
                candidates.pending_events =
                    events.filter_map(|event| PendingEvent::from_passages(event, PassageScope::All)).collect();
            }
            if is_selected(QuerySource::Identity) {
                candidates.identity =
                    identity::get_identity(&request.index)?.filter(|identity| !identity.memory.is_untrusted());
            }
            let pack = recall::fit_to_budget(candidates, max_tokens, request.store.get_zone());
            let mut items: Vec<&PackItem> = pack.knowledge.iter().chain(&pack.long_term).collect();
            items.sort_by(|a, b| b.score.total_cmp(&a.score));
            let results = items.into_iter().map(|item| {
                let knowledge_type = KnowledgeType::from_memory_type(item.memory.kind).filter(|_| includes_knowledge);
                serialize_query_result(item, knowledge_type)
            });
            Ok(Json(json!({
                "context": pack.context,
                "token_estimate": pack.token_count,
                "identity_context": pack.identity.as_ref().map(identities::serialize_identity_context),
                "results": Vec::from_iter(results),
            })))
        })
        .await
}

fn serialize_query_result(
    PackItem { memory, text, similarity, expired_at, .. }: &PackItem,
    knowledge_type: Option<KnowledgeType>,
) -> Value {
    json!({
        "id": memory.compute_id(),
        "source": if knowledge_type.is_some() { "knowledge" } else { "memory" },
        "content": memories::prepend_warnings(memory, *expired_at, text),
        "similarity": similarity,
        "type": knowledge_type,
        "topic": memories::get_topic(memory),
        "importance": memories::normalize_importance(memory),
        "confidence": memory.confidence,
        "time_start": memory.get_effective_time(),
    })
}
