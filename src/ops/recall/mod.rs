//! Builds packs: context for an agent, within a token budget. A pack is never cached, and does not count as a use.

mod contact;
pub(crate) mod digest;
mod layout;
mod selection;

use anyhow::Result;

use crate::domain::context_pack::PackSection;
use crate::domain::format::MemoryType;
use crate::ops::build_invalid_error;
use crate::ops::identity;
use crate::ops::identity::StoredIdentity;
use crate::ops::search::Filter;
use crate::storage::index::{Index, WorkspaceDirectories};
use crate::storage::store::Store;
use crate::util::text::truncate_at_word;
use crate::util::time::{Time, Zone};
pub use contact::{LastContact, PassageScope, PendingEvent};
use layout::PackLayout;
pub use layout::estimate_tokens;
use selection::ItemSelector;
pub use selection::PackItem;

pub const MAX_TOKENS: usize = 100_000;
const MAX_RECENT: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Preset {
    #[default]
    Default,
    Conversational,
    /// As many answers as match the query well.
    SelfDetermined,
}

impl Preset {
    fn get_max_tokens(self) -> usize {
        if self == Self::Conversational { 2000 } else { 4000 }
    }

    /// How long an episode counts as recent.
    pub fn get_window_hours(self) -> f64 {
        if self == Self::Conversational { 4.0 } else { 24.0 }
    }

    /// Returns the item limit of each of the knowledge and long-term sections.
    fn get_max_items(self) -> usize {
        match self {
            Self::Default => 10,
            Self::Conversational => 3,
            Self::SelfDetermined => 20,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct RecallRequest {
    pub query: Option<String>,
    pub preset: Preset,
    /// Overrides the preset's budget.
    pub max_tokens: Option<usize>,
    /// Leaves out the memories of other projects.
    pub workspace: Option<String>,
}

/// Every list holds exactly what `context` shows.
#[derive(Clone, Debug, Default)]
pub struct Pack {
    /// Markdown; empty if there is nothing to say.
    pub context: String,
    pub token_count: usize,
    pub max_tokens: usize,
    pub identity: Option<StoredIdentity>,
    pub last_contact: Option<LastContact>,
    /// Episodes inside the preset's window, latest first.
    pub recent: Vec<PackItem>,
    /// Oldest first.
    pub pending_events: Vec<PendingEvent>,
    /// Every type but episodes, best first.
    pub knowledge: Vec<PackItem>,
    /// Other episodes, best first.
    pub long_term: Vec<PackItem>,
}

pub fn build_pack(store: &Store, request: &RecallRequest, now: Time) -> Result<Pack> {
    let max_tokens = request.max_tokens.unwrap_or(request.preset.get_max_tokens());
    if !(1..=MAX_TOKENS).contains(&max_tokens) {
        return Err(build_invalid_error(format!("the budget must be from 1 to {MAX_TOKENS} tokens")));
    }
    let candidates =
        store.retry_after_rebuild(|| collect_candidates(store, &store.open_fresh_index()?, request, now))?;
    Ok(fit_to_budget(candidates, max_tokens, store.get_zone()))
}

/// The pack that an unlimited budget would hold, without its text.
fn collect_candidates(store: &Store, index: &Index, request: &RecallRequest, now: Time) -> Result<Pack> {
    let query = request.query.as_deref().filter(|query| !query.trim().is_empty());
    let filter = &Filter { workspace: request.workspace.clone(), include_shared: true, ..Filter::default() };
    let selector = ItemSelector { store, index, filter, now };
    let state = store.open_state_db()?;
    let mut recent = selector.select_recent(now.add_days(-request.preset.get_window_hours() / 24.0), MAX_RECENT)?;
    let items = query.map_or_else(|| selector.select_without_query(), |query| selector.select_by_query(query))?;
    let mut long_term = Vec::new();
    let mut knowledge = Vec::new();
    for item in items {
        if let Some(duplicate) = recent.iter_mut().find(|recent_item| recent_item.memory.path == item.memory.path) {
            duplicate.similarity = item.similarity;
        } else if item.memory.kind == MemoryType::Episodic {
            long_term.push(item);
        } else {
            knowledge.push(item);
        }
    }
    long_term.truncate(request.preset.get_max_items());
    knowledge.truncate(request.preset.get_max_items());
    let projects =
        request.workspace.as_deref().map(|name| WorkspaceDirectories::new(index).find_directories(name)).transpose()?;
    Ok(Pack {
        identity: identity::get_identity(index)?.filter(|identity| !identity.memory.is_untrusted()),
        last_contact: contact::find_last_contact(state.get_event_store(), index, projects.as_deref(), now)?,
        pending_events: contact::list_pending_events(
            state.get_event_store(),
            index,
            projects.as_deref(),
            if query.is_some() { PassageScope::All } else { PassageScope::TrustedOnly },
        )?,
        recent,
        knowledge,
        long_term,
        ..Pack::default()
    })
}

/// Fills the sections from `candidates` round-robin, so that each gets a share and unused budget goes to the others.
pub fn fit_to_budget(candidates: Pack, max_tokens: usize, zone: &Zone) -> Pack {
    let mut layout = PackLayout::new(max_tokens);
    let mut pack = Pack { max_tokens, ..Pack::default() };
    if let Some(identity) = candidates.identity {
        pack.identity = try_add_identity(&mut layout, identity, max_tokens);
    }
    if let Some(contact) = candidates.last_contact
        && layout.try_add_line(PackSection::LastContact, 0, "", &contact.formatted)
    {
        pack.last_contact = Some(contact);
    }
    let mut sections = [
        (PackSection::Knowledge, candidates.knowledge.into_iter(), &mut pack.knowledge),
        (PackSection::LongTerm, candidates.long_term.into_iter(), &mut pack.long_term),
        (PackSection::Recent, candidates.recent.into_iter(), &mut pack.recent),
    ];
    // In a tight budget the section with the highest similarity goes first.
    let get_max_similarity = |items: &[PackItem]| items.iter().filter_map(|item| item.similarity).fold(0.0, f64::max);
    sections.sort_by(|a, b| get_max_similarity(b.1.as_slice()).total_cmp(&get_max_similarity(a.1.as_slice())));
    let round_count =
        sections.iter().map(|(_, items, _)| items.len()).max().unwrap_or(0).max(candidates.pending_events.len());
    let mut events = candidates.pending_events.into_iter();
    for round in 0..round_count {
        for (section, items, added_items) in &mut sections {
            if let Some(item) = items.next()
                && let Some(item) = try_add_item(&mut layout, *section, round, item, zone)
            {
                added_items.push(item);
            }
        }
        if let Some(event) = events.next()
            && layout.try_add_line(
                PackSection::Pending,
                round_count - round,
                &format_event_label(&event, zone),
                &event.content,
            )
        {
            pack.pending_events.push(event);
        }
    }
    pack.pending_events.reverse();
    pack.context = layout.into_markdown();
    Pack { token_count: estimate_tokens(&pack.context), ..pack }
}

/// Adds `identity` truncated to `max_tokens` characters, or else to a quarter of that. At four characters a token,
/// a long identity thus leaves three quarters of the budget for memories.
fn try_add_identity(layout: &mut PackLayout, identity: StoredIdentity, max_tokens: usize) -> Option<StoredIdentity> {
    for max_length in [max_tokens, max_tokens / 4] {
        let prose = truncate_at_word(&identity.prose, max_length.max(40));
        if layout.try_add_line(PackSection::Identity, 0, "> ", &prose) {
            return Some(StoredIdentity { prose, ..identity });
        }
    }
    None
}

/// Adds `item`, or only its claim if its text does not fit, and returns it with the text that was added.
fn try_add_item(
    layout: &mut PackLayout,
    section: PackSection,
    line_index: usize,
    item: PackItem,
    zone: &Zone,
) -> Option<PackItem> {
    let memory = &item.memory;
    let tag = match memory.get_page_kind() {
        Some(page) => page.to_string(),
        None if section == PackSection::Knowledge => memory.kind.to_string(),
        None => memory.get_effective_time().to_date(zone).to_string(),
    };
    let expiry = item.expired_at.map(|until| format!("[expired {}] ", until.to_date(zone)));
    let label = format!("- [{tag}] {}{}", expiry.unwrap_or_default(), get_trust_label(memory.is_untrusted()));
    for text in [item.text.clone(), truncate_at_word(&memory.claim, item.text.chars().count())] {
        if layout.try_add_line(section, line_index, &label, &text) {
            return Some(PackItem { text, ..item });
        }
    }
    None
}

fn format_event_label(PendingEvent { event, is_untrusted, .. }: &PendingEvent, zone: &Zone) -> String {
    let time = event.get_effective_time().to_datetime(zone).strftime("%Y-%m-%d %H:%M");
    format!("- [{time} {}] {}", event.sent.event_type, get_trust_label(*is_untrusted))
}

pub fn get_trust_label(is_untrusted: bool) -> &'static str {
    if is_untrusted { "[untrusted] " } else { "" }
}
