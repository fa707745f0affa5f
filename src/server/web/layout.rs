//! The page layout: document head, header, navigation and footer.

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Html, html};

use super::format::{format_number, format_sentence};
use super::request::PageRequest;
use super::session::AuthenticatedSession;
use crate::ops::animas;
use crate::server::http_error::HttpError;
use crate::util::text::truncate_at_word;

const NAVIGATION_LINKS: [(&str, &str); 8] = [
    ("/", "Last night"),
    ("/questions", "Questions"),
    ("/search", "Search"),
    ("/fading", "Fading"),
    ("/people", "People"),
    ("/arcs", "Arcs"),
    ("/tasks", "Tasks"),
    ("/runs", "Runs"),
];

pub(super) struct PageContent {
    title: String,
    body: Html,
}

impl PageContent {
    pub(super) fn new(title: &str, body: Html) -> Self {
        Self { title: truncate_at_word(title, 80), body }
    }
}

fn render_document(title: &str, body: &Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Dormouse" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
            }
            body { (body) }
        }
    }
}

/// `outcome` is the result message of the last action.
pub(super) fn render_layout(request: &PageRequest, page: &PageContent, outcome: Option<&str>) -> Result<Html> {
    let question_count = request.store.open_state_db()?.count_questions()?;
    let anima = animas::get_anima(request.anima, &request.store.settings)?;
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header {
            a.brand href=(request.build_url("/", &[])) { img src="/icon.svg" alt="" width="34" height="34"; "Dormouse" }
            a.anima href=(request.build_url("/stores", &[])) title="Choose another store" { (truncate_at_word(&anima.name, 30)) }
            nav aria-label="Sections" {
                @for (path, name) in NAVIGATION_LINKS {
                    a href=(request.build_url(path, &[])) aria-current=[(request.uri.path() == path).then_some("page")] {
                        (name)
                        @if path == "/questions" && question_count > 0 { " " span.count { (format_number(question_count)) } }
                    }
                }
            }
        }
        main #main {
            @if let Some(outcome) = outcome { p.notice role="status" { (outcome) } }
            (page.body)
        }
        footer {
            @if let Some(next) = request.schedule.find_next_occurrence(request.now) { span { "Next sleep: " (request.format_datetime(next)) } }
            (request.render_form("/sleep", &[], &html! { button.plain { "Sleep now" } }))
            @if matches!(request.session, AuthenticatedSession::Browser { .. }) {
                (request.render_form("/sign-out", &[], &html! { button.plain { "Sign out" } }))
            }
        }
    };
    Ok(render_document(&page.title, &body))
}

/// Renders a page that contains no data from any store.
pub(super) fn render_unauthenticated_page(
    status: StatusCode,
    title: &str,
    error_message: Option<&str>,
    content: &Html,
) -> Response {
    let body = html! {
        main.door {
            img src="/icon.svg" alt="" width="96" height="96";
            h1 { (title) }
            @if let Some(error_message) = error_message { p.notice.bad role="alert" { (error_message) } }
            (content)
        }
    };
    (status, render_document(title, &body)).into_response()
}

pub(super) fn render_error_page(error: &HttpError) -> Response {
    // Relative, so that it keeps the path prefix of the request without disclosing it.
    let back_link = html! { p { a href="./" { "Back to last night" } } };
    render_unauthenticated_page(
        error.status,
        "That did not work",
        Some(&format_sentence(error.get_message())),
        &back_link,
    )
}
