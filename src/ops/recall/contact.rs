//! What the event store adds to a pack: the last contact, and what has been said since consolidation.

use anyhow::Result;
use serde::Serialize;

use crate::curation::extraction::{self, Provenance};
use crate::domain::event::Event;
use crate::domain::format::meta;
use crate::storage::index::{Index, Label, WorkspaceDirectories, searchable};
use crate::storage::state::events::EventStore;
use crate::util::text::{collapse_whitespace, format_count, truncate_at_word};
use crate::util::time::Time;

const MAX_PENDING: usize = 20;
/// How many pending events are read to find those of one workspace.
const MAX_SCANNED_EVENTS: usize = 200;
const MAX_EVENT_CHARACTERS: usize = 500;

#[derive(Clone, Debug, Serialize)]
pub struct LastContact {
    pub last_event_at: Time,
    pub hours_ago: f64,
    pub formatted: String,
    /// The claim of a memory that was made from that message.
    pub memory_summary: Option<String>,
}

/// Which passages of a pending event a pack shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassageScope {
    /// For a pack that answers a query.
    All,
    /// Omits what a tool or a quoted page said.
    TrustedOnly,
}

#[derive(Clone, Debug)]
pub struct PendingEvent {
    pub event: Event,
    /// The part of its text that the pack shows.
    pub content: String,
    pub is_untrusted: bool,
}

/// With `projects`, a memory of any other project directory is not quoted.
pub(super) fn find_last_contact(
    event_store: EventStore<'_>,
    index: &Index,
    projects: Option<&[String]>,
    now: Time,
) -> Result<Option<LastContact>> {
    let Some(event) = event_store.find_last_message(now)? else { return Ok(None) };
    let hours = now.days_since(event.get_effective_time()) * 24.0;
    let elapsed = match hours as usize {
        0 => "less than an hour ago".to_owned(),
        hours @ 1..24 => format!("{} ago", format_count(hours, "hour", "hours")),
        hours => format!("{} ago", format_count(hours / 24, "day", "days")),
    };
    let derived_memories = index.list_by_label(Label::Event(&event.id.to_string()))?;
    let memory = derived_memories.into_iter().find(|memory| {
        searchable::is_searchable(memory)
            && memory.is_evidence()
            && is_visible(memory.get_workspace(), projects)
            && memory.get_meta_time(meta::VALID_UNTIL).is_none_or(|until| until > now)
    });
    let memory_summary = memory.map(|memory| truncate_at_word(&memory.claim, 200));
    let topic = memory_summary.as_ref().map_or(String::new(), |claim| format!(" Noted then: {claim}"));
    Ok(Some(LastContact {
        last_event_at: event.get_effective_time(),
        hours_ago: (hours * 10.0).round() / 10.0,
        formatted: format!("The last message was {elapsed}.{topic}"),
        memory_summary,
    }))
}

/// Latest first. With `projects`, the events of any other project directory are left out.
pub(super) fn list_pending_events(
    event_store: EventStore<'_>,
    index: &Index,
    projects: Option<&[String]>,
    scope: PassageScope,
) -> Result<Vec<PendingEvent>> {
    let mut directories = WorkspaceDirectories::new(index);
    let mut events = Vec::new();
    // Consolidation reserves directories in order of arrival too.
    for event in event_store.list_latest_pending(if projects.is_some() { MAX_SCANNED_EVENTS } else { MAX_PENDING })? {
        let project = event.get_workspace().map(|workspace| directories.reserve_directory(workspace)).transpose()?;
        if is_visible(project.as_ref().map(|project| project.directory.as_str()), projects) {
            events.push(event);
        }
    }
    Ok(events
        .into_iter()
        .rev()
        .take(MAX_PENDING)
        .filter_map(|event| PendingEvent::from_passages(event, scope))
        .collect())
}

fn is_visible(directory: Option<&str>, projects: Option<&[String]>) -> bool {
    directory.zip(projects).is_none_or(|(directory, projects)| projects.iter().any(|project| project == directory))
}

impl PendingEvent {
    /// Returns `None` if `event` has no text within `scope`.
    pub fn from_passages(mut event: Event, scope: PassageScope) -> Option<Self> {
        event.strip_control_sequences();
        let (trusted, untrusted): (Vec<_>, Vec<_>) = extraction::extract_passages(&event)
            .into_iter()
            .partition(|passage| passage.provenance.get_untrusted_reason().is_none());
        let text = match scope {
            PassageScope::All => extraction::elements::remove_wrappers(&event.sent.content).into_owned(),
            PassageScope::TrustedOnly => trusted.into_iter().map(|passage| passage.text).collect::<Vec<_>>().join(" "),
        };
        let is_untrusted = scope == PassageScope::All
            && (!untrusted.is_empty() || Provenance::from_event(&event).get_untrusted_reason().is_some());
        let content = truncate_at_word(&collapse_whitespace(&text), MAX_EVENT_CHARACTERS);
        (!content.is_empty()).then_some(Self { event, content, is_untrusted })
    }
}
