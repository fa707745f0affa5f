//! HTML components that several pages share.

use maud::{Html, html};

use super::format::format_number;
use super::request::PageRequest;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::Memory;
use crate::domain::report::StateCounts;
use crate::server::http_error::HttpError;
use crate::util::text::truncate_at_word;

const PAGE_SIZE: usize = 25;
const MAX_CLAIM_CHARS: usize = 280;
const MAX_DIAGNOSTICS: usize = 50;

/// The requested page of a list.
pub(super) struct Pagination {
    page_number: usize,
    has_next: bool,
}

impl Pagination {
    /// Returns the `limit` and `offset` of the requested page. `limit` includes one extra row, to detect a next page.
    pub(super) fn get_row_range(request: &PageRequest) -> Result<(usize, usize), HttpError> {
        let page_number = request.input.get_in_range("page", 1, 1..=1_000_000)?;
        Ok((PAGE_SIZE + 1, (page_number - 1) * PAGE_SIZE))
    }

    /// Makes a page of the `rows` that were fetched for [`Self::get_row_range`].
    pub(super) fn from_rows<T>(mut rows: Vec<T>, offset: usize) -> (Vec<T>, Self) {
        let has_next = rows.len() > PAGE_SIZE;
        rows.truncate(PAGE_SIZE);
        (rows, Self { page_number: offset / PAGE_SIZE + 1, has_next })
    }

    /// Fetches the requested page with `fetch_rows(limit, offset)`.
    pub(super) fn fetch_page<T>(
        request: &PageRequest,
        fetch_rows: impl FnOnce(usize, usize) -> anyhow::Result<Vec<T>>,
    ) -> Result<(Vec<T>, Self), HttpError> {
        let (limit, offset) = Self::get_row_range(request)?;
        Ok(Self::from_rows(fetch_rows(limit, offset)?, offset))
    }

    /// Pages a list that is already in memory.
    pub(super) fn paginate_rows<T>(request: &PageRequest, rows: Vec<T>) -> Result<(Vec<T>, Self), HttpError> {
        Self::fetch_page(request, |limit, offset| Ok(rows.into_iter().skip(offset).take(limit).collect()))
    }

    pub(super) fn render_links(&self, request: &PageRequest) -> Html {
        let build_link = |page_number: usize| {
            let other_parameters = request.uri.query().unwrap_or_default().split_terminator('&');
            let other_parameters: String =
                other_parameters.filter(|pair| !pair.starts_with("page=")).flat_map(|pair| [pair, "&"]).collect();
            format!("?{other_parameters}page={page_number}")
        };
        html! {
            @if self.page_number > 1 || self.has_next {
                nav.pager aria-label="Pages" {
                    @if self.page_number > 1 { a rel="prev" href=(build_link(self.page_number - 1)) { "← Previous" } }
                    span { "Page " (format_number(self.page_number)) }
                    @if self.has_next { a rel="next" href=(build_link(self.page_number + 1)) { "Next →" } }
                }
            }
        }
    }
}

pub(super) fn render_path_link(request: &PageRequest, path: &str, label: &str) -> Html {
    html! { a.claim dir="auto" href=(request.build_url("/memory", &[("path", path)])) { (truncate_at_word(label, MAX_CLAIM_CHARS)) } }
}

/// The link text is the title of a generated page, or the claim of any other memory.
pub(super) fn render_memory_link(request: &PageRequest, memory: &Memory) -> Html {
    render_path_link(
        request,
        &memory.path,
        if memory.get_page_kind().is_some() { &memory.title } else { &memory.claim },
    )
}

pub(super) fn render_badges(request: &PageRequest, memory: &Memory) -> Html {
    let type_label =
        memory.get_page_kind().map_or_else(|| memory.kind.to_string().replace('_', " "), |page| page.to_string());
    html! {
        span class={ "badge " (memory.get_state()) } { (memory.get_state()) }
        span.badge { (type_label) }
        @if memory.is_expired(request.now, request.store.get_zone()) { span.badge.bad { "expired" } }
        @if memory.is_untrusted() { span.badge.bad { "untrusted" } }
    }
}

pub(super) fn render_keep_button(request: &PageRequest, memory: &Memory) -> Html {
    let label = if memory.is_archived() { "Bring back" } else { "Keep" };
    let button = html! { button aria-label={ (label) ": " (truncate_at_word(&memory.title, 80)) } { (label) } };
    request.render_form("/keep", &[("path", &memory.path)], &button)
}

pub(super) fn render_state_counts(counts: StateCounts) -> Html {
    let StateCounts { active, decaying, archived } = counts;
    html! {
        ul.states {
            @for (state, count) in [("active", active), ("decaying", decaying), ("archived", archived)] {
                li class=(state) { strong { (format_number(count)) } " " (state) }
            }
        }
    }
}

pub(super) fn render_diagnostics(heading: &str, diagnostics: &[&FileDiagnostic]) -> Html {
    html! {
        @if !diagnostics.is_empty() {
            details.card {
                summary { (heading) " (" (format_number(diagnostics.len())) ")" }
                ul {
                    @for diagnostic in diagnostics.iter().take(MAX_DIAGNOSTICS) {
                        li { code { (diagnostic.path) } ": " (diagnostic.cause) }
                    }
                }
                @if diagnostics.len() > MAX_DIAGNOSTICS { p.quiet { code { "dormouse log RUN" } " lists the rest." } }
            }
        }
    }
}

pub(super) fn render_heading(title: &str, lead: &str) -> Html {
    html! { h1 { (title) } p.lead { (lead) } }
}

pub(super) fn render_empty_state(text: &str) -> Html {
    html! { p.empty { (text) } }
}
