//! The "latest" memory pack, which is compiled afresh for every request.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use uuid::Uuid;

use super::memories::{KnowledgeType, prepend_warnings};
use super::{AnimaIdPath, JsonResult, identities};
use crate::ops::recall::{self, PackItem, PendingEvent, Preset, RecallRequest};
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::util::error::RequestError;

pub(super) async fn get_latest_pack(
    State(state): State<AppState>,
    AnimaIdPath(anima): AnimaIdPath,
    input: RequestInput,
) -> JsonResult {
    let query = input.get_optional::<String>("query")?.filter(|query| !query.trim().is_empty());
    let preset = match input.get_optional::<String>("preset")?.filter(|name| !name.is_empty()) {
        Some(name) => name.trim().parse().map_err(|_| {
            RequestError::Invalid("the presets are default, conversational and self_determined".to_owned())
        })?,
        None if query.is_some() => Preset::Conversational,
        None => Preset::Default,
    };
    let request = RecallRequest { query, preset, ..RecallRequest::default() };
    state
        .run_blocking(move |state| {
            let now = state.daemon().now();
            let pack = recall::build_pack(&state.open_store(anima)?, &request, now)?;
            Ok(Json(json!({
                "id": Uuid::new_v4(),
                "anima_id": anima,
                "query": request.query,
                "preset_name": preset.to_string(),
                "session_memory_count": pack.recent.len(),
                "knowledge_count": pack.knowledge.len(),
                "long_term_memory_count": pack.long_term.len(),
                "pending_event_count": pack.pending_events.len(),
                "has_identity": pack.identity.is_some(),
                "token_count": pack.token_count,
                "max_tokens": pack.max_tokens,
                "content": {
                    "context": pack.context,
                    "identity": pack.identity.as_ref().map(identities::serialize_identity_context),
                    "temporal_context": pack.last_contact,
                    "session_memories": Vec::from_iter(pack.recent.iter().map(serialize_scored_memory)),
                    "long_term_memories": Vec::from_iter(pack.long_term.iter().map(serialize_scored_memory)),
                    "knowledge": Vec::from_iter(pack.knowledge.iter().map(serialize_scored_knowledge)),
                    "pending_events": Vec::from_iter(pack.pending_events.iter().map(serialize_pending_event)),
                    "config": { "session_window_hours": preset.get_window_hours(), "max_tokens": pack.max_tokens },
                },
                // Elephantasm's MCP server reads `context` at the top level.
                "context": pack.context,
                "compiled_at": now,
                "created_at": now,
            })))
        })
        .await
}

fn serialize_scored_memory(item: &PackItem) -> Value {
    json!({
        "id": item.memory.compute_id(),
        "summary": prepend_warnings(&item.memory, item.expired_at, &item.text),
        "score": item.score,
        "reason": item.reason,
        "breakdown": item.breakdown,
        "similarity": item.similarity,
    })
}

fn serialize_scored_knowledge(item: &PackItem) -> Value {
    json!({
        "id": item.memory.compute_id(),
        "content": prepend_warnings(&item.memory, item.expired_at, &item.text),
        "type": KnowledgeType::from_memory_type(item.memory.kind),
        "score": item.score,
        "similarity": item.similarity,
    })
}

fn serialize_pending_event(PendingEvent { event, content, .. }: &PendingEvent) -> Value {
    json!({
        "id": event.id,
        "content": content,
        "summary": event.sent.summary,
        "event_type": event.sent.event_type,
        "role": event.sent.role,
        "author": event.sent.author,
        "occurred_at": event.get_effective_time(),
    })
}
