//! The questions that cycles have left for the user.

use maud::html;

use super::components::{self, Pagination};
use super::layout::PageContent;
use super::request::PageRequest;
use crate::ops::questions::list_questions;
use crate::server::http_error::HttpError;

pub(super) fn render_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let (questions, pagination) =
        Pagination::fetch_page(request, |limit, offset| list_questions(&request.store, limit, offset))?;
    let buttons = html! {
        button.primary name="answer" value="yes" { "Yes" }
        button name="answer" value="no" { "No" }
    };
    let body = html! {
        (components::render_heading("Questions", "Where the evidence was not clear, Dormouse asks you and does not guess."))
        @if questions.is_empty() { (components::render_empty_state("Nothing to ask. Enjoy your coffee.")) }
        @for question in &questions {
            section.card.question {
                @let (text, effects) = split_question(&question.question);
                h2 { (text) }
                @for note in &question.notes { p.quiet { (note) } }
                @if !question.evidence.is_empty() {
                    ol.timeline {
                        @for evidence in &question.evidence {
                            li {
                                time { (request.format_date(evidence.at)) }
                                (components::render_path_link(request, &evidence.path, &evidence.claim))
                            }
                        }
                    }
                }
                p.quiet { (effects) }
                (request.render_form("/answer", &[("id", &question.id)], &buttons))
            }
        }
        (pagination.render_links(request))
    };
    Ok(PageContent::new("Questions", body))
}

/// Splits `question` into the question and the trailing sentence that describes the effect of each answer.
fn split_question(question: &str) -> (&str, &str) {
    question.split_at(question.rfind("? ").map_or(question.len(), |index| index + 1))
}
