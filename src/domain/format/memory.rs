//! The parsed metadata and claim of one memory.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ContentHash, LinkRelation, MemoryState, MemoryType, TaskStatus, Variant, entity, meta, paths};
use crate::util::time::{Time, Zone};
use crate::util::tokenize::Term;

const PROTECTED_IMPORTANCE: u8 = 8;
const SPELLING_SEPARATOR: &str = " = ";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Link {
    pub rel: LinkRelation,
    /// A repository path, with no leading slash.
    pub target: String,
}

impl Link {
    pub fn new(rel: LinkRelation, target: impl Into<String>) -> Self {
        Self { rel, target: target.into() }
    }
}

/// The two kinds of page that are derived from memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum PageKind {
    Person,
    Arc,
}

/// A memory's head and claim. The rest of its text is fetched on demand, to keep a million of these in memory.
/// Its lists are boxed slices for the same reason: a size of at most 256 bytes saves a third of the allocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub path: String,
    pub hash: ContentHash,
    pub kind: MemoryType,
    pub title: String,
    pub claim: String,
    /// Whether the article says more than the claim.
    pub has_body: bool,
    /// Whether it is a generated page that the user has added to.
    pub has_additions: bool,
    /// The content words of the claim.
    pub terms: Box<[Term]>,
    pub created: Time,
    pub updated: Time,
    /// The article's first `<time>`.
    pub event_time: Option<Time>,
    pub confidence: f64,
    pub importance: u8,
    /// As spelled in the file.
    pub entities: Box<[String]>,
    pub tags: Box<[String]>,
    pub links: Box<[Link]>,
    /// Memories that the article links to with `<a href>`, sorted.
    pub cites: Box<[String]>,
    /// The remaining `memhtml-*` and `dormouse-*` metas, in file order.
    pub metas: Box<[(String, String)]>,
    pub variant: Option<Box<Variant>>,
}

impl Memory {
    pub fn list_meta_values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.metas.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get_meta(&self, name: &str) -> Option<&str> {
        self.metas.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get_meta_time(&self, name: &str) -> Option<Time> {
        self.get_meta(name)?.parse().ok()
    }

    /// Returns the content hash without any qualifier.
    pub fn get_text_hash(&self) -> ContentHash {
        self.variant.as_ref().map_or(self.hash, |variant| variant.text_hash)
    }

    pub fn get_markup_digest(&self) -> u64 {
        self.variant.as_ref().map_or(0, |variant| variant.markup_digest)
    }

    /// Whether the article ends with a qualifier that distinguishes it from a memory with the same text.
    pub fn is_qualified(&self) -> bool {
        self.get_text_hash() != self.hash
    }

    /// Returns when it was last stated: when it happened, or when the user said it again.
    pub fn get_last_stated_time(&self) -> Time {
        self.get_meta_time(meta::REPEATED)
            .map_or(self.get_effective_time(), |repeated| repeated.max(self.get_effective_time()))
    }

    pub fn is_archived(&self) -> bool {
        paths::is_archived(&self.path)
    }

    pub fn is_task(&self) -> bool {
        self.kind == MemoryType::Task
    }

    pub fn get_state(&self) -> MemoryState {
        match (self.is_archived(), self.get_meta(meta::DECAYING_SINCE)) {
            (true, _) => MemoryState::Archived,
            (false, Some(_)) => MemoryState::Decaying,
            (false, None) => MemoryState::Active,
        }
    }

    /// Also recognises person files that `memhtml sleep` generated, or that the user wrote to declare aliases.
    pub fn get_page_kind(&self) -> Option<PageKind> {
        let is_external_person_file = || {
            (self.get_meta(meta::AUTHOR) == Some("agent:sleep") || self.get_meta(meta::ALIAS).is_some())
                && paths::get_directory(self.get_original_path()) == paths::PEOPLE
                && self.list_person_entities().count() == 1
        };
        match self.kind {
            MemoryType::Arc => Some(PageKind::Arc),
            MemoryType::Semantic if self.get_meta(meta::PAGE) == Some("person") || is_external_person_file() => {
                Some(PageKind::Person)
            }
            _ => None,
        }
    }

    /// Returns its `person:` entities.
    pub fn list_person_entities(&self) -> impl Iterator<Item = &str> {
        self.entities.iter().map(String::as_str).filter(|entity| entity::get_person_name(entity).is_some())
    }

    /// Whether its text came from a quoted page or a tool, and the user has not marked it as trusted.
    pub fn is_untrusted(&self) -> bool {
        self.get_meta(meta::UNTRUSTED).is_some()
    }

    /// Whether phases may reason from it: it is trusted, and neither a task nor a derived page.
    pub fn is_evidence(&self) -> bool {
        !self.is_task() && self.get_page_kind().is_none() && !self.is_untrusted()
    }

    /// Whether it is not archived, or was archived only because it decayed.
    pub fn is_current(&self) -> bool {
        !self.is_archived()
            || (self.get_meta(meta::ARCHIVED_FOR) == Some(meta::FADED) && self.get_successor_path().is_none())
    }

    /// Whether its hash must be unique in the store.
    pub fn requires_unique_hash(&self) -> bool {
        !self.is_archived() && !self.is_task()
    }

    /// Returns the reason that it is exempt from decay, if it is.
    pub fn get_exemption_reason(&self) -> Option<&'static str> {
        match self.kind {
            MemoryType::Task => Some("it is a task"),
            MemoryType::UserPreference => Some("it is a user preference"),
            MemoryType::Procedural => Some("it is a procedure"),
            MemoryType::Verdict | MemoryType::Precedent => Some("it records a decision"),
            _ if self.get_page_kind().is_some() => Some("it is a derived page"),
            _ if self.importance >= PROTECTED_IMPORTANCE => Some("its importance is 8 or more"),
            _ if self.tags.iter().any(|tag| tag.eq_ignore_ascii_case("pinned")) => Some("it is tagged pinned"),
            _ => self.get_meta(meta::PARSE_WARNING).map(|_| "its importance or confidence is unreadable"),
        }
    }

    /// Returns the event time, else `valid-from`, else the creation time.
    pub fn get_effective_time(&self) -> Time {
        self.event_time.or_else(|| self.get_meta_time(meta::VALID_FROM)).unwrap_or(self.created)
    }

    /// Returns the instant at which its `valid-until` passed, if that is not after `now`.
    pub fn get_expiry(&self, now: Time, zone: &Zone) -> Option<Time> {
        Some(self.get_meta_time(meta::VALID_UNTIL)?.resolve(zone)).filter(|until| *until <= now)
    }

    pub fn is_expired(&self, now: Time, zone: &Zone) -> bool {
        self.get_expiry(now, zone).is_some()
    }

    /// Whether its `due` has passed. A task that is due on a date has all of that day.
    pub fn is_overdue(&self, now: Time, zone: &Zone) -> bool {
        let has_passed = |due: Time| if due.is_date() { due.to_date(zone) < now.to_date(zone) } else { due < now };
        self.get_meta_time(meta::DUE).is_some_and(has_passed)
    }

    pub fn get_task_status(&self) -> Option<TaskStatus> {
        self.get_meta(meta::TASK_STATUS)?.parse().ok()
    }

    pub fn get_successor_path(&self) -> Option<&str> {
        self.get_meta(meta::SUPERSEDED_BY).map(|href| href.trim_start_matches('/'))
    }

    /// Returns its project directory, ignoring any archive prefix.
    pub fn get_workspace(&self) -> Option<&str> {
        paths::get_workspace(paths::strip_archive_prefix(&self.path)).or_else(|| self.get_meta(meta::PROJECT))
    }

    /// Returns the path that it was first written to.
    pub fn get_original_path(&self) -> &str {
        self.get_meta(meta::ORIGIN).unwrap_or_else(|| paths::strip_archive_prefix(&self.path))
    }

    /// Returns the paths that it has moved from.
    pub fn list_former_paths(&self) -> impl Iterator<Item = &str> {
        [self.get_original_path(), paths::strip_archive_prefix(&self.path)]
            .into_iter()
            .filter(|former_path| *former_path != self.path)
    }

    /// Returns an id that is stable across moves and needs no database.
    pub fn compute_id(&self) -> Uuid {
        Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("memhtml:{}@{}", self.get_original_path(), self.created).as_bytes())
    }

    pub fn list_link_targets(&self, rel: LinkRelation) -> impl Iterator<Item = &str> {
        self.links.iter().filter(move |link| link.rel == rel).map(|link| link.target.as_str())
    }

    /// Returns every path that the file refers to. Moving any of them requires an edit of this file.
    pub fn list_references(&self) -> impl Iterator<Item = &str> {
        self.links
            .iter()
            .map(|link| link.target.as_str())
            .chain(self.cites.iter().map(String::as_str))
            .chain(self.get_successor_path())
    }

    /// Returns the original spellings of `entity`: itself, unless entity resolution rewrote it.
    pub fn list_spellings<'a>(&'a self, entity: &'a str) -> impl Iterator<Item = &'a str> {
        let mut recorded_spellings = self
            .list_meta_values(meta::SPELLING)
            .filter_map(move |value| value.strip_prefix(entity)?.strip_prefix(SPELLING_SEPARATOR))
            .peekable();
        let default_spelling = recorded_spellings.peek().is_none().then_some(entity);
        recorded_spellings.chain(default_spelling)
    }

    /// The value of a [`meta::SPELLING`] meta.
    pub fn format_spelling_meta(entity: &str, original_spelling: &str) -> String {
        [entity, original_spelling].join(SPELLING_SEPARATOR)
    }
}
