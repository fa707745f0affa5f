//! `/dreams`: Elephantasm's dream sessions are sleep cycles.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{JsonResult, JsonResultWithStatus, get_anima_id_or_default};
use crate::domain::audit_log::format_counts;
use crate::domain::change::Action;
use crate::domain::report::RunReport;
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;
use crate::storage::store::LockKind;
use crate::util::time::Time;

pub(super) async fn trigger_cycle(State(state): State<AppState>, input: RequestInput) -> JsonResultWithStatus {
    state
        .run_blocking(move |state| {
            let anima: Uuid = input.get_required("anima_id")?;
            let daemon = state.daemon();
            let store = state.open_store(anima)?;
            if store.is_locked(LockKind::Cycle) || !daemon.request_cycle(&store) {
                return Err(HttpError::new(StatusCode::CONFLICT, "a cycle is already running for this anima"));
            }
            // A run has its id only once it has started.
            let body =
                json!({ "anima_id": anima, "trigger_type": "MANUAL", "status": "RUNNING", "started_at": daemon.now() });
            Ok((StatusCode::ACCEPTED, Json(body)))
        })
        .await
}

pub(super) async fn list_runs(State(state): State<AppState>, input: RequestInput) -> JsonResult {
    let anima = get_anima_id_or_default(&input)?;
    let (limit, offset) = input.get_pagination(20, 100)?;
    state
        .run_blocking(move |state| {
            let runs = state.open_store(anima)?.open_state_db()?.list_runs(limit, offset)?;
            Ok(Json(runs.iter().map(|run| serialize_run(anima, run)).collect()))
        })
        .await
}

fn serialize_run(anima: Uuid, run: &RunReport) -> Value {
    use Action::*;
    let counts = run.sum_action_counts();
    let count_actions = |actions: &[Action]| actions.iter().filter_map(|action| counts.get(action)).sum::<usize>();
    let created_count = count_actions(&[Distilled, Imported, PersonCreated, ArcCreated, Adopted]);
    let archived_count = count_actions(&[Archived, Folded, Superseded, Split]);
    json!({
        "id": Uuid::new_v5(&anima, run.run.as_bytes()),
        "anima_id": anima,
        "run": run.run,
        "status": if run.is_success() { "COMPLETED" } else { "FAILED" },
        "started_at": run.started,
        "completed_at": Time::from_seconds(run.started.to_seconds() + (run.duration_ms / 1000) as i64),
        "error_message": run.get_first_error(),
        "summary": if counts.is_empty() { "nothing to do".to_owned() } else { format_counts(&counts) },
        "memories_reviewed": run.memories.active + run.memories.decaying,
        "memories_modified": run.count_changes() - created_count - archived_count - count_actions(&[Recorded]),
        "memories_created": created_count,
        "memories_archived": archived_count,
        "memories_deleted": 0,
    })
}
