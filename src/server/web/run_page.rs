//! The page that shows the changes of one run, the latest or an earlier one.

use anyhow::Result;
use maud::{Html, html};

use super::components::{self, Pagination};
use super::format::{format_duration, format_number, format_sentence};
use super::layout::PageContent;
use super::request::PageRequest;
use super::runs;
use crate::curation::phases;
use crate::domain::change::Action;
use crate::domain::commit_source::PhaseId;
use crate::domain::format::{Memory, entity};
use crate::domain::report::RunReport;
use crate::ops::run_view::{ChangeWithDiffs, RunView};
use crate::server::http_error::HttpError;
use crate::storage::index::Index;
use crate::util::error::RequestError;
use crate::util::text::{format_count, truncate_at_word};

/// Actions that sort after this one are listed under "Housekeeping", as a line instead of a card.
const LAST_NOTABLE_ACTION: Action = Action::Placed;
const MAX_PREVIEW_ITEMS: usize = 4;
const RECENT_RUN_COUNT: usize = 5;
const MAX_DIFF_LINES: usize = 40;
const UNDO_HELP_TEXT: &str =
    "Undoing adds commits, keeps your later edits, and stops later nights from repeating these decisions.";

struct RunPage<'a> {
    request: &'a PageRequest,
    report: &'a RunReport,
    view: RunView,
    index: Index,
}

pub(super) fn render_latest_run_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let state = request.store.open_state_db()?;
    let recent_runs = state.list_runs(RECENT_RUN_COUNT, 0)?;
    let question_count = state.count_questions()?;
    let last_run = state.find_last_full_run(phases::ALL_PHASES.len())?.or_else(|| recent_runs.first().cloned());
    let has_no_commits = last_run.as_ref().is_some_and(|last_run| last_run.count_commits() == 0);
    let last_changing_run = if has_no_commits { state.find_last_run_with_commits()? } else { None };
    let body = html! {
        @match &last_run {
            Some(last_run) => (render_headline(request, "Last night", last_run)),
            None => {
                (components::render_heading("No night yet", "The first cycle runs on schedule. This page then says what it did."))
                (request.render_form("/sleep", &[], &html! { button.primary { "Sleep now" } }))
            }
        }
        div.glance {
            (components::render_state_counts(request.store.open_fresh_index()?.count_by_state()?))
            @if question_count > 0 {
                a.button.primary href=(request.build_url("/questions", &[])) {
                    (format_count(question_count, "question", "questions")) " for you →"
                }
            }
        }
        @if let Some(last_changing_run) = &last_changing_run { p.eyebrow { "The latest changes, from " (request.format_datetime(last_changing_run.started)) } }
        @if let Some(shown_run) = last_changing_run.as_ref().or(last_run.as_ref()) { (RunPage::open(request, shown_run)?.render_overview()?) }
        @if !recent_runs.is_empty() {
            h2 { "Recent runs" }
            (runs::render_run_list(request, &recent_runs))
        }
    };
    Ok(PageContent::new("Last night", body))
}

pub(super) fn render_run_page(request: &PageRequest) -> Result<PageContent, HttpError> {
    let id: String = request.input.get_required("id")?;
    let report = request
        .store
        .open_state_db()?
        .find_run(&id)?
        .ok_or_else(|| RequestError::NotFound(format!("there is no run {id:?}")))?;
    let page = RunPage::open(request, &report)?;
    let body = match request.input.get_optional::<Action>("action")? {
        None => html! { (render_headline(request, "A past run", &report)) (page.render_overview()?) },
        Some(action) => {
            let phase =
                phases::parse_phase(&request.input.get_required::<String>("phase")?).map_err(anyhow::Error::from)?;
            let count = report
                .phases
                .iter()
                .find(|phase_report| phase_report.phase == phase)
                .and_then(|phase_report| phase_report.counts.get(&action));
            let (changes, pagination) = Pagination::fetch_page(request, |limit, offset| {
                page.view.list_changes(&page.index, phase, action, limit, offset)
            })?;
            html! {
                p.eyebrow {
                    a href=(request.build_url("/run", &[("id", &report.run)])) {
                        "← The run of " (request.format_datetime(report.started))
                    }
                }
                (page.render_card(phase, action, count.copied().unwrap_or_default(), &changes, &html! {})?)
                (pagination.render_links(request))
            }
        }
    };
    Ok(PageContent::new(&format!("Run {}", report.run), body))
}

fn render_headline(request: &PageRequest, eyebrow: &str, report: &RunReport) -> Html {
    let error = report.get_first_error();
    html! {
        p.eyebrow { (eyebrow) " · " (request.format_datetime(report.started)) " · " (format_duration(report.duration_ms)) }
        h1 {
            @match (report.count_changes(), &error) {
                (0, Some(_)) => "A bad night",
                (0, None) => "A quiet night: nothing needed doing",
                (1, _) => "One change while you slept",
                (changes, _) => { (format_number(changes)) " changes while you slept" }
            }
        }
        @if let Some(error) = error { p.notice.bad role="alert" { "It failed: " (error) } }
    }
}

impl<'a> RunPage<'a> {
    fn open(request: &'a PageRequest, report: &'a RunReport) -> Result<Self> {
        Ok(Self {
            request,
            report,
            view: RunView::open(&request.store, report)?,
            index: request.store.open_fresh_index()?,
        })
    }

    fn render_overview(&self) -> Result<Html> {
        let Self { request, report, view, index } = self;
        let by_phase = report.phases.iter().map(|phase| (phase.phase, &phase.counts));
        let mut groups: Vec<(Action, PhaseId, usize)> = by_phase
            .flat_map(|(phase, counts)| counts.iter().map(move |(action, count)| (*action, phase, *count)))
            .collect();
        groups.sort_unstable();
        let (notable, routine) = groups.split_at(groups.partition_point(|(action, ..)| *action <= LAST_NOTABLE_ACTION));
        let build_list_url = |action: Action, phase: PhaseId| {
            request.build_url("/run", &[("id", &report.run), ("phase", phase.into()), ("action", &action.to_string())])
        };
        let left_alone: Vec<_> = report.phases.iter().flat_map(|phase| &phase.left_alone).collect();
        Ok(html! {
            @if view.is_pending_review {
                div.notice.row {
                    span { "These changes wait on a branch for your review." }
                    (request.render_form("/merge", &[], &html! { button.primary { "Merge them" } }))
                }
            }
            @for &(action, phase, count) in notable {
                @let footer_link = html! {
                    @if count > MAX_PREVIEW_ITEMS {
                        a.more href=(build_list_url(action, phase)) { "See all " (format_number(count)) " →" }
                    }
                };
                (self.render_card(phase, action, count, &view.list_changes(index, phase, action, MAX_PREVIEW_ITEMS, 0)?, &footer_link)?)
            }
            @if !routine.is_empty() {
                section.card {
                    h2 { "Housekeeping" }
                    ul.routine {
                        @for &(action, phase, count) in routine {
                            li {
                                a href=(build_list_url(action, phase)) { (action.format_count(count)) }
                                " " span.quiet { (phase) }
                            }
                        }
                    }
                }
            }
            (components::render_diagnostics("Left alone", &left_alone))
            (components::render_diagnostics("Skipped as unreadable", &Vec::from_iter(&report.unreadable)))
            @if !report.phases.is_empty() { section.card { h2 { "Phases" } (runs::render_phase_table(report)) } }
            @if report.phases.iter().any(|phase| view.can_undo(phase.phase)) {
                div.row.whole {
                    span.quiet { (UNDO_HELP_TEXT) }
                    (request.render_form("/undo", &[("run", &report.run)], &html! { button { "Undo the whole run" } }))
                }
            }
        })
    }

    fn render_card(
        &self,
        phase: PhaseId,
        action: Action,
        count: usize,
        changes: &[ChangeWithDiffs],
        footer_link: &Html,
    ) -> Result<Html> {
        let fields = [("run", self.report.run.as_str()), ("phase", phase.into())];
        let is_undone = self.view.is_undone(phase);
        Ok(html! {
            section.card.undone[is_undone] {
                div.row.wraps {
                    h2 { (action.format_count(count)) }
                    @if is_undone { span.badge { "undone" } }
                    @if self.view.can_undo(phase) {
                        (self.request.render_form("/undo", &fields, &html! { button.plain { "Undo " (phase) } }))
                    }
                }
                ul.rows { @for change in changes { (self.render_change(change)?) } }
                @if changes.is_empty() { p.quiet { "Nothing more of this run is on the branch." } }
                (footer_link)
            }
        })
    }

    fn render_change(&self, ChangeWithDiffs { entry, diffs }: &ChangeWithDiffs) -> Result<Html> {
        let memory = self.index.locate_memory(entry.to.as_ref().unwrap_or(&entry.path))?;
        let merged = memory.iter().filter(|_| entry.action == Action::Merged);
        Ok(html! {
            li {
                div.row {
                    @match &memory {
                        Some(memory) => {
                            (components::render_memory_link(self.request, memory))
                            @if memory.is_archived() && !memory.is_task() { (components::render_keep_button(self.request, memory)) }
                        }
                        None => code { (entry.path) },
                    }
                }
                @for (authored, name) in merged.flat_map(list_merged_names) {
                    span.badge { (authored) " → " (name) }
                }
                details {
                    summary { span.quiet { (format_sentence(&entry.reason)) } " " span.toggle { "Diff" } }
                    @if let Some(to) = &entry.to { p.file { (entry.path) " → " (to) } }
                    @for (path, lines) in diffs {
                        @if entry.to.as_ref() != Some(path) { p.file { (path) } }
                        (render_diff(lines.as_deref()))
                    }
                    @if entry.also.len() >= diffs.len() {
                        p.file { "and " (format_count(entry.also.len() + 1 - diffs.len(), "more file", "more files")) }
                    }
                }
            }
        })
    }
}

/// Returns pairs of an entity name as authored and the canonical name that it was merged into.
fn list_merged_names(memory: &Memory) -> impl Iterator<Item = (&str, &str)> {
    let pairs = memory
        .entities
        .iter()
        .flat_map(|canonical| memory.list_spellings(canonical).map(move |authored| (authored, canonical.as_str())));
    let merged =
        pairs.filter(|(authored, canonical)| entity::normalize_entity(authored) != *canonical).take(MAX_PREVIEW_ITEMS);
    merged.map(|(authored, canonical)| (entity::split_entity(authored).1, entity::split_entity(canonical).1))
}

fn render_diff(lines: Option<&[String]>) -> Html {
    html! {
        @match lines {
            None => p.quiet { "Not shown, because it may quote a memory that has been forgotten since." },
            Some([]) => {},
            Some(lines) => pre.diff {
                @for line in lines.iter().take(MAX_DIFF_LINES) {
                    @if line.starts_with('+') { ins { (truncate_at_word(line, 400)) } } @else { del { (truncate_at_word(line, 400)) } }
                }
                @if lines.len() > MAX_DIFF_LINES { span { "and " (lines.len() - MAX_DIFF_LINES) " more lines" } }
            },
        }
    }
}
