//! `/identities`. An anima has at most one, and setting it again replaces it.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{AnimaIdPath, JsonResult, JsonResultWithStatus};
use crate::ops::identity::{self, Identity, StoredIdentity};
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::util::error::RequestError;

pub(super) async fn get_identity(State(state): State<AppState>, AnimaIdPath(anima): AnimaIdPath) -> JsonResult {
    state
        .run_blocking(move |state| {
            let stored = identity::get_identity(&state.open_store(anima)?.open_fresh_index()?)?;
            let stored = stored.ok_or_else(|| RequestError::NotFound(format!("anima {anima} has no identity yet")))?;
            Ok(Json(serialize_identity(anima, &stored)))
        })
        .await
}

pub(super) async fn create_identity(state: State<AppState>, input: RequestInput) -> JsonResultWithStatus {
    Ok((StatusCode::CREATED, replace_identity(state, AnimaIdPath(input.get_required("anima_id")?), input).await?))
}

pub(super) async fn replace_identity(
    State(state): State<AppState>,
    AnimaIdPath(anima): AnimaIdPath,
    input: RequestInput,
) -> JsonResult {
    let identity = Identity {
        description: input.get_optional("description")?,
        personality_type: input.get_optional("personality_type")?,
        communication_style: input.get_optional("communication_style")?,
        self_reflection: input.get_optional("self")?,
    };
    state
        .run_blocking(move |state| {
            let stored = identity::set_identity(&state.open_store(anima)?, &identity, state.daemon().now())?;
            Ok(Json(serialize_identity(anima, &stored)))
        })
        .await
}

fn serialize_identity(anima: Uuid, StoredIdentity { fields, memory, .. }: &StoredIdentity) -> Value {
    json!({
        "id": memory.compute_id(),
        "anima_id": anima,
        "description": fields.description,
        "personality_type": fields.personality_type,
        "communication_style": fields.communication_style,
        "self": fields.self_reflection,
        "is_deleted": false,
        "created_at": memory.created,
        "updated_at": memory.updated,
    })
}

/// Elephantasm's `IdentityContext`.
pub(super) fn serialize_identity_context(StoredIdentity { fields, prose, .. }: &StoredIdentity) -> Value {
    json!({
        "personality_type": fields.personality_type,
        "communication_style": fields.communication_style,
        "self_reflection": fields.self_reflection,
        "prose": prose,
    })
}
