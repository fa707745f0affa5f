//! The "Fading" page: state counts over time, and the upcoming archivals.

use maud::html;

use super::components::{self, Pagination};
use super::layout::PageContent;
use super::plots;
use super::request::PageRequest;
use crate::ops::retention_forecast::{FORECAST_DAYS, RetentionForecast, compute_forecast};
use crate::server::http_error::HttpError;
use crate::util::text::format_count;

const LEAD_TEXT: &str = "Memories fade when nobody uses them. Archiving is a move: nothing is deleted.";

pub(super) fn render_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let RetentionForecast { history, archivals } = compute_forecast(&request.store, request.now)?;
    let index = request.store.open_fresh_index()?;
    let total_count = archivals.len();
    let (archivals, pagination) = Pagination::paginate_rows(request, archivals)?;
    let body = html! {
        (components::render_heading("Fading", LEAD_TEXT))
        section.card { (components::render_state_counts(index.count_by_state()?)) (plots::render_state_history(&history, request.now, request.store.get_zone())) }
        @if total_count == 0 {
            (components::render_empty_state(&format!("Nothing is due for the archive in the next {FORECAST_DAYS} days.")))
        } @else {
            h2 { (format_count(total_count, "memory", "memories")) " will be archived in the next " (FORECAST_DAYS) " days" }
            ul.rows.card {
                @for archival in &archivals {
                    @if let Some(memory) = index.get_memory(&archival.path)? {
                        li {
                            div.row { (components::render_memory_link(request, &memory)) (components::render_keep_button(request, &memory)) }
                            span.quiet {
                                "Around " (request.format_date(archival.due_at))
                                @if archival.has_decayed { ", unless it is used before then." }
                                @else { ", for being past its valid-until date." }
                            }
                        }
                    }
                }
            }
            (pagination.render_links(request))
        }
    };
    Ok(PageContent::new("Fading", body))
}
