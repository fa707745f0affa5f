//! Memories in Elephantasm's two shapes. Any of them is a `Memory`; any but an episode is `Knowledge` as well.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::VariantArray;
use uuid::Uuid;

use super::{DEFAULT_PAGE_SIZE, JsonResult, MAX_PAGE_SIZE, get_anima_id_or_default};
use crate::domain::decay::DecayScores;
use crate::domain::format::{Memory, MemoryState, MemoryType, meta};
use crate::ops::browse;
use crate::ops::recall::get_trust_label;
use crate::ops::search::Filter;
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;
use crate::storage::index::Index;
use crate::util::time::Time;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum KnowledgeType {
    Fact,
    Concept,
    Method,
    Principle,
    Experience,
}

impl KnowledgeType {
    pub(super) fn from_memory_type(memory_type: MemoryType) -> Option<Self> {
        match memory_type {
            MemoryType::Semantic | MemoryType::Verdict => Some(Self::Fact),
            MemoryType::Arc => Some(Self::Concept),
            MemoryType::Procedural | MemoryType::ErrorPattern => Some(Self::Method),
            MemoryType::AgentInsight => Some(Self::Principle),
            MemoryType::UserPreference | MemoryType::Precedent => Some(Self::Experience),
            MemoryType::Episodic | MemoryType::Task => None,
        }
    }
}

/// Builds a filter for the request's `knowledge_type`, or for all knowledge types if it is absent.
pub(super) fn build_knowledge_filter(input: &RequestInput) -> Result<Filter, HttpError> {
    let requested_type: Option<KnowledgeType> = input.get_optional("knowledge_type")?;
    let is_requested = |memory_type: &MemoryType| {
        KnowledgeType::from_memory_type(*memory_type)
            .is_some_and(|knowledge_type| requested_type.is_none_or(|requested_type| knowledge_type == requested_type))
    };
    Ok(Filter { kinds: MemoryType::VARIANTS.iter().copied().filter(is_requested).collect(), ..Filter::default() })
}

pub(super) async fn list_memories(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    state
        .run_blocking(move |state| {
            let anima = get_anima_id_or_default(&input)?;
            let (limit, offset) = input.get_pagination(DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)?;
            let store = state.open_store(anima)?;
            let memory_state = input.get_optional("state")?;
            let filter = Filter { include_archived: memory_state == Some(MemoryState::Archived), ..Filter::default() };
            let index = store.open_fresh_index()?;
            let memories = browse::list_newest(&store, &filter, memory_state, limit, offset, state.daemon().now())?;
            let scores = store.compute_scores(&index, &Vec::from_iter(&memories), state.daemon().now())?;
            let rows =
                memories.iter().zip(&scores).map(|(memory, scores)| serialize_memory(anima, &index, memory, scores));
            Ok(Json(rows.collect::<Result<_>>()?))
        })
        .await
}

pub(super) async fn list_knowledge(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    state
        .run_blocking(move |state| {
            let anima = get_anima_id_or_default(&input)?;
            let (limit, offset) = input.get_pagination(DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)?;
            let store = state.open_store(anima)?;
            let index = store.open_fresh_index()?;
            let memories = browse::list_newest(
                &store,
                &build_knowledge_filter(&input)?,
                None,
                limit,
                offset,
                state.daemon().now(),
            )?;
            let scores = store.compute_scores(&index, &Vec::from_iter(&memories), state.daemon().now())?;
            let rows =
                memories.iter().zip(&scores).map(|(memory, scores)| serialize_knowledge(anima, &index, memory, scores));
            Ok(Json(rows.collect::<Result<_>>()?))
        })
        .await
}

pub(super) fn normalize_importance(memory: &Memory) -> f64 {
    f64::from(memory.importance) / 10.0
}

pub(super) fn serialize_memory(anima: Uuid, index: &Index, memory: &Memory, scores: &DecayScores) -> Result<Value> {
    Ok(json!({
        "id": memory.compute_id(),
        "anima_id": anima,
        "content": index.get_text(&memory.hash)?,
        "summary": prepend_warnings(memory, scores.expired_at, &memory.claim),
        "state": memory.get_state(),
        "importance": normalize_importance(memory),
        "confidence": memory.confidence,
        "recency_score": scores.recency_score,
        "decay_score": scores.decay_score,
        "time_start": memory.get_effective_time(),
        "time_end": memory.get_effective_time(),
        "meta": {
            "path": memory.path,
            "type": memory.kind,
            "tags": memory.tags,
            "entities": memory.entities,
            "session_id": memory.get_meta(meta::SESSION),
            "event_ids": Vec::from_iter(memory.list_meta_values(meta::EVENT)),
            "untrusted": memory.is_untrusted(),
            "expired_at": scores.expired_at,
        },
        "created_at": memory.created,
        "updated_at": memory.updated,
    }))
}

pub(super) fn serialize_knowledge(anima: Uuid, index: &Index, memory: &Memory, scores: &DecayScores) -> Result<Value> {
    let is_external = memory.is_untrusted() || memory.get_meta(meta::SOURCE).is_some();
    Ok(json!({
        "id": memory.compute_id(),
        "anima_id": anima,
        "knowledge_type": KnowledgeType::from_memory_type(memory.kind),
        "content": prepend_warnings(memory, scores.expired_at, &index.get_text(&memory.hash)?.unwrap_or_default()),
        "topic": get_topic(memory),
        "summary": prepend_warnings(memory, scores.expired_at, &memory.claim),
        "confidence": memory.confidence,
        "source_type": if is_external { "EXTERNAL" } else { "INTERNAL" },
        "is_deleted": false,
        "created_at": memory.created,
        "updated_at": memory.updated,
    }))
}

pub(super) fn get_topic(memory: &Memory) -> Option<&str> {
    memory.tags.first().map(String::as_str).or(memory.get_workspace())
}

/// Clients pass only `text` to a model, so the warnings must be part of it.
pub(super) fn prepend_warnings(memory: &Memory, expired_at: Option<Time>, text: &str) -> String {
    let expiry_mark = if expired_at.is_some() { "[expired] " } else { "" };
    format!("{expiry_mark}{}{text}", get_trust_label(memory.is_untrusted()))
}
