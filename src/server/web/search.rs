//! The search page. With no query it lists the newest memories.

use maud::{Html, html};

use super::components::{self, Pagination};
use super::layout::PageContent;
use super::request::PageRequest;
use crate::domain::format::Memory;
use crate::ops::search::{Filter, MAX_LIMIT};
use crate::ops::{browse, views};
use crate::server::http_error::HttpError;
use crate::util::text::truncate_at_word;

pub(super) fn render_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let query: String = request.input.get_optional("q")?.unwrap_or_default();
    let filter = Filter { include_archived: request.input.has_field("all"), ..Filter::default() };
    let (limit, offset) = Pagination::get_row_range(request)?;
    let (rows, events) = if query.trim().is_empty() {
        let newest = browse::list_newest(&request.store, &filter, None, limit, offset, request.now)?;
        (newest.iter().map(|memory| render_result_row(request, memory, "")).collect(), Vec::new())
    } else {
        let view =
            views::build_search_view(&request.store, &query, &filter, (offset + limit).min(MAX_LIMIT), request.now)?;
        let rows = view.hits.iter().skip(offset).map(|hit| render_result_row(request, &hit.memory, &hit.snippet));
        // Events are shown only on the first page.
        (rows.collect(), if offset == 0 { view.events } else { Vec::new() })
    };
    let (hits, pagination) = Pagination::from_rows(rows, offset);
    let body = html! {
        h1 { "Search" }
        form.search role="search" action=(request.prefix_path("/search")) {
            input type="search" name="q" value=(query) aria-label="Search the memories"
                placeholder="A name, a question, a date…" autofocus[query.is_empty()];
            input type="hidden" name="anima" value=(request.anima);
            button.primary { "Search" }
            label.quiet {
                input type="checkbox" name="all" checked[filter.include_archived];
                " Also what was superseded or has expired"
            }
        }
        @if hits.is_empty() {
            (components::render_empty_state("No memory matches."))
        } @else {
            @if query.trim().is_empty() { h2 { "The newest" } }
            ul.rows.card { @for hit in &hits { (hit) } }
        }
        (pagination.render_links(request))
        @if !events.is_empty() {
            h2 { "Events that are in no memory" }
            ul.rows.card {
                @for event in &events {
                    li {
                        p dir="auto" { (event.snippet) }
                        span.quiet { span.badge { (event.event_type) } (request.format_date(event.occurred_at)) }
                    }
                }
            }
        }
    };
    Ok(PageContent::new("Search", body))
}

fn render_result_row(request: &PageRequest, memory: &Memory, snippet: &str) -> Html {
    let remainder = snippet.strip_prefix(&memory.claim).filter(|_| memory.get_page_kind().is_none()).unwrap_or(snippet);
    html! {
        li {
            div { (components::render_memory_link(request, memory)) }
            @if !remainder.trim().is_empty() { p.quiet dir="auto" { (truncate_at_word(remainder, 240)) } }
            span.quiet { (components::render_badges(request, memory)) (request.format_date(memory.get_effective_time())) }
        }
    }
}
