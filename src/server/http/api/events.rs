//! The `/events` routes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{DEFAULT_PAGE_SIZE, JsonResult, JsonResultWithStatus, MAX_PAGE_SIZE, get_anima_id_or_default};
use crate::domain::event::{Event, NewEvent};
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;
use crate::storage::state::events::{AppendResult, EventFilter};
use crate::util::error::RequestError;
use crate::util::time::Time;

pub(super) async fn create_event(State(state): State<AppState>, input: RequestInput) -> JsonResultWithStatus {
    let anima = input.get_required("anima_id")?;
    let occurred_at: Option<Time> = input.get_optional("occurred_at")?;
    let event = NewEvent {
        event_type: input.get_required("event_type")?,
        content: input.get_required("content")?,
        role: input.get_optional("role")?,
        author: input.get_optional("author")?,
        session_id: input.get_optional("session_id")?,
        dedupe_key: input.get_optional("dedupe_key")?,
        summary: input.get_optional("summary")?,
        source_uri: input.get_optional("source_uri")?,
        occurred_at: occurred_at.map(|time| time.resolve(state.daemon().settings().get_zone())),
        meta: input.get_optional("meta")?.unwrap_or_default(),
        importance_score: input.get_optional("importance_score")?,
    };
    match state.ingest_queue().append_event(anima, event).await {
        Ok(AppendResult::Stored(event)) => Ok((StatusCode::CREATED, Json(serialize_event(anima, &event)))),
        Ok(AppendResult::Duplicate(existing)) => {
            Err(HttpError::new(StatusCode::CONFLICT, format!("this event is already stored, as {}", existing.id)))
        }
        Err(error) => Err(match error.downcast_ref() {
            // The event store's validation errors begin with the name of the field.
            Some(RequestError::Invalid(cause)) => {
                input.build_field_error("value_error", cause.split(' ').next().unwrap_or(""), cause)
            }
            _ => error.into(),
        }),
    }
}

pub(super) async fn list_events(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    state
        .run_blocking(move |state| {
            let anima = get_anima_id_or_default(&input)?;
            let (limit, offset) = input.get_pagination(DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)?;
            let session_id: Option<String> = input.get_optional("session_id")?;
            let filter =
                EventFilter { session_id: session_id.as_deref(), event_type: input.get_optional("event_type")? };
            let events = state.open_store(anima)?.open_state_db()?.get_event_store().list(filter, limit, offset)?;
            Ok(Json(events.iter().map(|event| serialize_event(anima, event)).collect()))
        })
        .await
}

fn serialize_event(anima: Uuid, event: &Event) -> Value {
    let mut serialized = json!(event);
    serialized["anima_id"] = json!(anima);
    serialized
}
