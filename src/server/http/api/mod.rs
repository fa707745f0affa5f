//! Elephantasm's HTTP contract, translated to and from Dormouse's operations.

mod animas;
mod dreams;
mod events;
mod identities;
mod memories;
mod packs;
mod search;

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::ops::animas::DEFAULT_ID;
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;

/// A list's default and largest `limit`.
const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 200;

type JsonResult = Result<Json<Value>, HttpError>;
type JsonResultWithStatus = Result<(StatusCode, Json<Value>), HttpError>;

pub(super) fn build_routes() -> Router<AppState> {
    Router::new()
        .route("/health", get(async || Json(json!({ "status": "healthy", "version": env!("CARGO_PKG_VERSION") }))))
        .route("/animas", get(animas::list_animas).post(animas::create_anima))
        .route("/animas/{anima_id}", get(animas::get_anima))
        .route("/events", get(events::list_events).post(events::create_event))
        .route("/animas/{anima_id}/memory-packs/latest", get(packs::get_latest_pack))
        .route("/query", post(search::query_sources))
        .route("/memories", get(memories::list_memories))
        .route("/memories/search/semantic", post(search::search_memories))
        .route("/knowledge", get(memories::list_knowledge))
        .route("/knowledge/search/semantic", post(search::search_knowledge))
        .route("/identities", post(identities::create_identity))
        .route("/identities/anima/{anima_id}", get(identities::get_identity).put(identities::replace_identity))
        .route("/dreams/trigger", post(dreams::trigger_cycle))
        .route("/dreams/sessions", get(dreams::list_runs))
}

pub(super) fn get_anima_id_or_default(input: &RequestInput) -> Result<Uuid, HttpError> {
    Ok(input.get_optional("anima_id")?.unwrap_or(DEFAULT_ID))
}

/// The `{anima_id}` of a route.
struct AnimaIdPath(Uuid);

impl FromRequestParts<AppState> for AnimaIdPath {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> Result<Self, HttpError> {
        let pairs = Path::<Vec<(String, String)>>::from_request_parts(parts, state).await;
        RequestInput::from_pairs("path", pairs.map(|Path(pairs)| pairs).unwrap_or_default())
            .get_required("anima_id")
            .map(Self)
    }
}
