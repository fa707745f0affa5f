//! The list pages: people, arcs, skipped tasks and animas.

use maud::html;

use super::components::{self, Pagination};
use super::layout::PageContent;
use super::plots::{self, TimeAxis};
use super::request::PageRequest;
use crate::domain::format::{PageKind, meta};
use crate::ops::{animas, timelines};
use crate::server::http_error::HttpError;
use crate::util::text::{format_count, truncate_at_word};

const MAX_BLOCKERS: usize = 5;

pub(super) fn render_people_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    render_timelines_page(request, PageKind::Person, "People", "Everyone whom a memory names, and when they came up.")
}

pub(super) fn render_arcs_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    render_timelines_page(request, PageKind::Arc, "Arcs", "Themes that keep coming back. Each dot is a memory.")
}

fn render_timelines_page(
    request: &PageRequest,
    kind: PageKind,
    title: &str,
    lead: &str,
) -> Result<PageContent, HttpError> {
    let index = request.store.open_fresh_index()?;
    let (pages, pagination) =
        Pagination::fetch_page(request, |limit, offset| timelines::list_pages(&index, kind, limit, offset))?;
    let times = pages.iter().map(|page| timelines::list_member_times(&index, page)).collect::<Result<Vec<_>, _>>()?;
    // One scale for the whole page, so that the lines can be compared.
    let start_time = times.iter().flatten().min().copied().unwrap_or(request.now);
    let axis = TimeAxis::new(start_time, request.now);
    let body = html! {
        (components::render_heading(title, lead))
        @if pages.is_empty() {
            (components::render_empty_state("None yet. A cycle writes these pages once there are memories for them."))
        } @else {
            ul.rows.card {
                @for (page, times) in pages.iter().zip(&times) {
                    li {
                        div.row.wraps {
                            (components::render_memory_link(request, page))
                            span.quiet {
                                (format_count(times.len(), "memory", "memories"))
                                @if let Some(last) = times.iter().max() { ", the latest on " (request.format_date(*last)) }
                            }
                        }
                        @if kind == PageKind::Arc { p.quiet dir="auto" { (truncate_at_word(&page.claim, 200)) } }
                        (plots::render_strip_plot(axis, times))
                    }
                }
                li.row.quiet aria-hidden="true" { span { (request.format_date(start_time)) } span { "today" } }
            }
        }
        (pagination.render_links(request))
    };
    Ok(PageContent::new(title, body))
}

pub(super) fn render_tasks_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let index = request.store.open_fresh_index()?;
    let (tasks, pagination) = Pagination::paginate_rows(request, timelines::list_skipped_tasks(&request.store)?)?;
    let body = html! {
        (components::render_heading("Skipped tasks", "A cycle never changes or moves a task. These were open at the last one."))
        @if tasks.is_empty() {
            (components::render_empty_state("There were no open tasks."))
        } @else {
            ul.rows.card {
                @for task in &tasks {
                    @if let Some(memory) = index.locate_memory(&task.path)? {
                        li {
                            div { (components::render_memory_link(request, &memory)) }
                            span.quiet {
                                span.badge { (memory.get_task_status().unwrap_or(task.status)) }
                                @if task.overdue { span.badge.bad { "overdue" } }
                                @if let Some(due) = memory.get_meta_time(meta::DUE) { "Due " (request.format_date(due)) }
                            }
                            @for blocker in task.blocked_by.iter().take(MAX_BLOCKERS) {
                                @if let Some(blocker) = index.locate_memory(blocker)? {
                                    p.quiet { "Blocked by " (components::render_memory_link(request, &blocker)) }
                                }
                            }
                        }
                    }
                }
            }
        }
        (pagination.render_links(request))
    };
    Ok(PageContent::new("Skipped tasks", body))
}

pub(super) fn render_animas_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let (animas, pagination) = Pagination::paginate_rows(request, animas::list_animas(&request.store.settings)?)?;
    let body = html! {
        (components::render_heading("Stores", "The configured store comes first. Each anima made through the API has its own."))
        ul.rows.card {
            @for anima in &animas {
                li {
                    div.row.wraps {
                        a.claim dir="auto" href={ (request.prefix_path("/")) "?anima=" (anima.id) } {
                            @if anima.name.trim().is_empty() { "Unnamed" } @else { (anima.name) }
                        }
                        code.quiet { (anima.id) }
                    }
                    @if let Some(description) = &anima.description { p.quiet dir="auto" { (truncate_at_word(description, 200)) } }
                }
            }
        }
        (pagination.render_links(request))
    };
    Ok(PageContent::new("Stores", body))
}
