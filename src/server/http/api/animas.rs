//! The `/animas` routes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{AnimaIdPath, DEFAULT_PAGE_SIZE, JsonResult, JsonResultWithStatus, MAX_PAGE_SIZE};
use crate::ops::animas::{self, Anima};
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;

const MAX_NAME_CHARS: usize = 255;

pub(super) async fn create_anima(State(state): State<AppState>, input: RequestInput) -> JsonResultWithStatus {
    let mut anima = Anima {
        // A client that migrates from Elephantasm can keep its existing id.
        id: input.get_optional("id")?.unwrap_or_else(Uuid::new_v4),
        name: input.get_required("name")?,
        description: input.get_optional("description")?,
        meta: input.get_optional("meta")?,
        created_at: state.daemon().now(),
    };
    if anima.name.chars().count() > MAX_NAME_CHARS {
        return Err(input.build_field_error(
            "string_too_long",
            "name",
            &format!("name is longer than {MAX_NAME_CHARS} characters"),
        ));
    }
    state
        .run_blocking(move |state| {
            let store = animas::create_anima(&mut anima, state.daemon().settings())?;
            state.daemon().notify_store_changed(&store);
            Ok((StatusCode::CREATED, Json(serialize_anima(&anima))))
        })
        .await
}

pub(super) async fn list_animas(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    let (limit, offset) = input.get_pagination(DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)?;
    state
        .run_blocking(move |state| {
            let animas = animas::list_animas(&state.daemon().settings())?;
            Ok(Json(animas.iter().skip(offset).take(limit).map(serialize_anima).collect()))
        })
        .await
}

pub(super) async fn get_anima(State(state): State<AppState>, AnimaIdPath(id): AnimaIdPath) -> JsonResult {
    state
        .run_blocking(move |state| Ok(Json(serialize_anima(&animas::get_anima(id, &state.daemon().settings())?))))
        .await
}

fn serialize_anima(anima: &Anima) -> Value {
    json!({
        "id": anima.id,
        "name": anima.name,
        "description": anima.description,
        "meta": anima.meta,
        "user_id": null,
        "created_at": anima.created_at,
        "updated_at": anima.created_at,
    })
}
