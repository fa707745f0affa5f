//! Past runs, with their phases and durations.

use maud::{Html, html};

use super::components::{self, Pagination};
use super::format::{format_duration, format_sentence};
use super::layout::PageContent;
use super::request::PageRequest;
use crate::domain::audit_log;
use crate::domain::report::RunReport;
use crate::server::http_error::HttpError;

pub(super) fn render_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let (runs, pagination) =
        Pagination::fetch_page(request, |limit, offset| request.store.open_state_db()?.list_runs(limit, offset))?;
    let body = html! {
        (components::render_heading("Runs", "Every cycle that has run on this machine, the latest first."))
        @if runs.is_empty() { (components::render_empty_state("No cycle has run yet.")) } @else { (render_run_list(request, &runs)) }
        (pagination.render_links(request))
    };
    Ok(PageContent::new("Runs", body))
}

pub(super) fn render_run_list(request: &PageRequest, runs: &[RunReport]) -> Html {
    html! {
        ul.rows.card {
            @for run in runs {
                li {
                    div.row {
                        a href=(request.build_url("/run", &[("id", &run.run)])) { (request.format_datetime(run.started)) }
                        span.quiet { @if !run.is_success() { span.badge.bad { "failed" } } (format_duration(run.duration_ms)) }
                    }
                    details {
                        summary { span.quiet { (format_sentence(&format_run_outcome(run))) } " " span.toggle { "Phases" } }
                        (render_phase_table(run))
                    }
                }
            }
        }
    }
}

fn format_run_outcome(run: &RunReport) -> String {
    let changes = (run.count_changes() > 0).then(|| audit_log::format_counts(&run.sum_action_counts()));
    run.get_first_error().or(changes).unwrap_or_else(|| "nothing needed doing".to_owned())
}

pub(super) fn render_phase_table(run: &RunReport) -> Html {
    let max_duration_ms = run.phases.iter().map(|phase| phase.duration_ms).max().unwrap_or_default().max(1);
    html! {
        table.phases {
            thead { tr { th scope="col" { "Phase" } th scope="col" { "What it did" } th scope="col" { "Time" } } }
            tbody {
                @for phase in &run.phases {
                    tr.quiet[phase.counts.is_empty() && phase.error.is_none()] {
                        th scope="row" { (phase.phase) }
                        td.bad[phase.error.is_some()] { (phase.format_summary()) }
                        td {
                            (format_duration(phase.duration_ms))
                            svg.bar aria-hidden="true" {
                                rect width={ (100 * phase.duration_ms / max_duration_ms) "%" } height="100%" {}
                            }
                        }
                    }
                }
            }
        }
    }
}
