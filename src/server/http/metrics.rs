//! `/metrics`, in Prometheus's text format. It describes one anima: the default one, or `?anima_id=`.

use anyhow::Result;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::RequestInput;
use super::api;
use crate::domain::report::{PhaseReport, PhaseStatus, RunReport};
use crate::server::app_state::AppState;
use crate::server::http_error::HttpError;
use crate::storage::state::events::EventStatus;
use crate::storage::store::Store;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each value with its labels.
type Samples = Vec<(String, f64)>;

pub(super) async fn get_metrics(
    State(state): State<AppState>,
    input: RequestInput,
) -> Result<impl IntoResponse, HttpError> {
    let anima = api::get_anima_id_or_default(&input)?;
    let text = state.run_blocking(move |state| Ok(render_metrics(&state.open_store(anima)?)?)).await?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
}

fn render_metrics(store: &Store) -> Result<String> {
    let counts = store.retry_after_rebuild(|| store.open_fresh_index()?.count_by_state())?;
    let state = store.open_state_db()?;
    let last_run = state.list_runs(1, 0)?.pop();
    let last_successful_run = state.find_last_successful_run()?;
    let build_sample = |value: f64| vec![(String::new(), value)];
    let sample_last_run =
        |value: fn(&RunReport) -> f64| last_run.as_ref().map(value).map(build_sample).unwrap_or_default();
    // Label values are fixed identifiers, so they need no escaping.
    let sample_phases = |value: fn(&PhaseReport) -> f64| {
        let phases = last_run.iter().flat_map(|run| &run.phases);
        phases.map(|phase| (format!("{{phase=\"{}\"}}", phase.phase), value(phase))).collect()
    };
    let state_samples = [("active", counts.active), ("decaying", counts.decaying), ("archived", counts.archived)]
        .map(|(state, count)| (format!("{{state=\"{state}\"}}"), count as f64));
    let gauges: [(&str, &str, Samples); _] = [
        ("memories", "Memories by state.", state_samples.into()),
        (
            "last_success_timestamp_seconds",
            "When the last successful cycle started; 0 if none has.",
            build_sample(last_successful_run.map_or(0.0, |run| run.started.to_seconds() as f64)),
        ),
        (
            "last_cycle_timestamp_seconds",
            "When the last cycle started.",
            sample_last_run(|run| run.started.to_seconds() as f64),
        ),
        ("last_cycle_success", "1 if the last cycle succeeded.", sample_last_run(|run| run.is_success().into())),
        ("last_cycle_duration_seconds", "How long it took.", sample_last_run(|run| run.duration_ms as f64 / 1000.0)),
        (
            "phase_duration_seconds",
            "Time in each of its phases.",
            sample_phases(|phase| phase.duration_ms as f64 / 1000.0),
        ),
        (
            "phase_changes",
            "Changes by each of its phases.",
            sample_phases(|phase| phase.counts.values().sum::<usize>() as f64),
        ),
        ("phase_success", "1 if the phase succeeded.", sample_phases(|phase| (phase.status == PhaseStatus::Ok).into())),
        ("questions", "Questions that wait for an answer.", build_sample(state.count_questions()? as f64)),
        (
            "pending_events",
            "Events that wait for consolidation.",
            build_sample(state.get_event_store().count_by_status(EventStatus::Pending)? as f64),
        ),
    ];
    let mut text = String::new();
    for (name, help, samples) in gauges {
        text += &format!("# HELP dormouse_{name} {help}\n# TYPE dormouse_{name} gauge\n");
        text.extend(samples.iter().map(|(labels, value)| format!("dormouse_{name}{labels} {value}\n")));
    }
    Ok(text)
}
