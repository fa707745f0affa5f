//! One memory: its text, its decay and its history. A person file or an arc has a timeline instead of a curve.

use anyhow::Result;
use maud::{Html, html};

use super::components::{self, Pagination};
use super::format::format_sentence;
use super::layout::PageContent;
use super::plots::{self, TimeAxis};
use super::request::PageRequest;
use crate::domain::decay::DecayScores;
use crate::domain::format::{Memory, ParsedMemory};
use crate::ops::timelines;
use crate::ops::why::{Explanation, explain_memory};
use crate::server::http_error::HttpError;
use crate::storage::index::Index;
use crate::util::text::{format_count, truncate_at_word};

const MAX_TEXT_CHARS: usize = 50_000;
const MAX_LABELS: usize = 30;
const MAX_HISTORY_ENTRIES: usize = 50;

/// Viewing this page does not count as a use, which would reset the decay that it shows.
pub(super) fn render_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let explanation = explain_memory(&request.store, &request.input.get_required::<String>("path")?, request.now)?;
    let ParsedMemory { memory, text, .. } = request.store.read_memory(&explanation.path)?;
    let index = request.store.open_fresh_index()?;
    let text = truncate_at_word(&text, MAX_TEXT_CHARS);
    let can_keep = memory.is_archived() || explanation.archive_due.is_some();
    let body = html! {
        p.eyebrow.file { (memory.path) }
        h1 dir="auto" { (truncate_at_word(&memory.title, 200)) }
        div.row {
            span.quiet { (components::render_badges(request, &memory)) (request.format_date(memory.get_effective_time())) }
            @if can_keep && !memory.is_task() { (components::render_keep_button(request, &memory)) }
        }
        @if memory.get_page_kind().is_some() {
            p.lead dir="auto" { (truncate_at_word(&memory.claim, 400)) }
            (render_timeline(request, &index, &memory)?)
            details.card open[memory.has_additions] {
                summary { "The whole text of the file" }
                p.text dir="auto" { (text) }
            }
        } @else {
            section.card {
                p.text dir="auto" {
                    @match text.split_once(&memory.claim) {
                        Some((before, after)) => { (before) mark { (memory.claim) } (after) }
                        None => (text),
                    }
                }
                (render_metadata(request, &index, &memory)?)
            }
            (render_decay(request, &index, &memory, &explanation)?)
        }
        (render_history(request, &explanation)?)
    };
    Ok(PageContent::new(&memory.title, body))
}

fn render_metadata(request: &PageRequest, index: &Index, memory: &Memory) -> Result<Html> {
    let links = memory.links.iter().map(|link| (link.rel.to_string().replace('_', " "), link.target.as_str()));
    let links =
        memory.get_successor_path().map(|successor| ("superseded by".to_owned(), successor)).into_iter().chain(links);
    Ok(html! {
        dl.facts {
            dt { "importance" } dd { (memory.importance) " of 10" }
            dt { "confidence" } dd { (format!("{:.2}", memory.confidence)) }
            @for (name, labels) in [("entities", &memory.entities), ("tags", &memory.tags)] {
                @if !labels.is_empty() {
                    dt { (name) }
                    dd { @for label in labels.iter().take(MAX_LABELS) { span.badge { (truncate_at_word(label, 80)) } } }
                }
            }
            @for (relation, target) in links.take(MAX_LABELS) {
                dt { (relation) }
                dd {
                    @match index.locate_memory(target)? {
                        Some(other) => (components::render_memory_link(request, &other)),
                        None => code { (target) },
                    }
                }
            }
        }
    })
}

fn render_decay(request: &PageRequest, index: &Index, memory: &Memory, explanation: &Explanation) -> Result<Html> {
    let now = request.now;
    let scores = &explanation.scores;
    let mut use_times = request.store.load_use_times(index, &[memory])?.remove(0);
    use_times.retain(|at| *at <= now);
    let end = scores.decays_at.unwrap_or(now).max(now);
    let axis = TimeAxis::new(memory.created.min(now), end.add_days((0.2 * end.days_since(memory.created)).max(7.0)));
    let compute_score = |at| DecayScores::new(memory, &use_times, &request.store.settings, at).decay_score;
    let forecast = match (scores.exempt, scores.decays_at) {
        (Some(cause), _) => format!("It never decays, because {cause}."),
        (_, Some(start)) if start > now => {
            format!("Left unused, it starts to decay on {}.", request.format_date(start))
        }
        _ => "It has faded; a use would refresh it.".to_owned(),
    };
    Ok(html! {
        section.card {
            div.row.wraps {
                h2 { "Decay" }
                span.quiet { (format!("score {:.2}", scores.decay_score)) " · " (format_count(scores.uses, "use", "uses")) }
            }
            (plots::render_decay_curve(axis, now, request.store.get_zone(), &use_times, compute_score))
            p.quiet {
                (forecast)
                @if let Some(due) = explanation.archive_due {
                    " The earliest it could be archived is " (request.format_date(due.max(now))) "."
                }
                @if explanation.kept { " You have ruled that it stays out of the archive." }
                " The ring is today; each dot is a use."
            }
        }
    })
}

fn render_timeline(request: &PageRequest, index: &Index, page: &Memory) -> Result<Html, HttpError> {
    let (members, pagination) =
        Pagination::fetch_page(request, |limit, offset| timelines::list_members(index, page, limit, offset))?;
    Ok(html! {
        section.card {
            h2 { "Timeline" }
            ol.timeline {
                @for member in &members {
                    li class=(member.get_state()) { time { (request.format_date(member.get_effective_time())) } (components::render_memory_link(request, member)) }
                }
            }
            @if members.is_empty() { p.quiet { "No memory links here." } }
            (pagination.render_links(request))
        }
    })
}

fn render_history(request: &PageRequest, explanation: &Explanation) -> Result<Html> {
    let state = request.store.open_state_db()?;
    let changes = &explanation.changes;
    Ok(html! {
        section.card {
            h2 { "History" }
            ol.timeline {
                @for change in changes.iter().rev().take(MAX_HISTORY_ENTRIES) {
                    li {
                        time { (change.at.map(|at| request.format_date(at)).unwrap_or_default()) }
                        span {
                            @if state.find_run(&change.run)?.is_some() {
                                a href=(request.build_url("/run", &[("id", &change.run)])) { (change.phase) }
                            } @else { (change.phase) }
                            ": "
                            @if change.incidental { "touched along with " code { (change.entry.path) } }
                            @else { (change.entry.action.to_string().replace('_', " ")) }
                            ". " span.quiet { (format_sentence(&change.entry.reason)) }
                        }
                    }
                }
                li { time { (request.format_date(explanation.created)) } span { "Created." } }
            }
            @if changes.len() > MAX_HISTORY_ENTRIES { p.quiet { code { "dormouse why" } " lists the earlier changes." } }
        }
    })
}
