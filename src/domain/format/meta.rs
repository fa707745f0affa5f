//! The names of `<meta>` elements.

pub const TYPE: &str = "memhtml-type";
pub const STATUS: &str = "memhtml-status";
pub const CREATED: &str = "memhtml-created";
pub const UPDATED: &str = "memhtml-updated";
pub const CONFIDENCE: &str = "memhtml-confidence";
pub const IMPORTANCE: &str = "memhtml-importance";
pub const CONTENT_HASH: &str = "memhtml-content-hash";
pub const AUTHOR: &str = "memhtml-author";
pub const SESSION: &str = "memhtml-session";
pub const PROMPT: &str = "memhtml-prompt";
pub const TURN: &str = "memhtml-turn";
pub const VALID_FROM: &str = "memhtml-valid-from";
pub const VALID_UNTIL: &str = "memhtml-valid-until";
const REPRIEVES: &str = "memhtml-reprieves";
pub const ARCHIVED: &str = "memhtml-archived";
pub const SUPERSEDED_BY: &str = "memhtml-superseded-by";
const NEEDS_REVISION: &str = "memhtml-needs-revision";
pub const TASK_STATUS: &str = "memhtml-task-status";
pub const DUE: &str = "memhtml-due";
pub const ENTITY: &str = "memhtml-entity";
pub const TAG: &str = "memhtml-tag";
pub const ALIAS: &str = "memhtml-alias";

/// The date of the first cycle that saw the memory decaying.
pub const DECAYING_SINCE: &str = "dormouse-decaying-since";
/// Why a cycle archived it: [`FADED`], [`EXPIRED`] or [`REPLACED`].
pub const ARCHIVED_FOR: &str = "dormouse-archived-for";
/// The end of the grace period that retention gave a memory past its `valid-until`.
pub const REPRIEVED_UNTIL: &str = "dormouse-reprieved-until";
/// The memory's first path, if it cannot be derived from the current one.
pub const ORIGIN: &str = "dormouse-origin";
/// When a cycle filed the memory from the inbox.
pub const PLACED: &str = "dormouse-placed";
/// `<entity> = <the same as authored>`, one for each rewritten entity.
pub const SPELLING: &str = "dormouse-spelling";
/// Marks a derived page: `person` or `arc`.
pub const PAGE: &str = "dormouse-page";
/// A digest of what was last generated for a page.
pub const DIGEST: &str = "dormouse-digest";
/// A digest of the generated title, which tells whether somebody has renamed the page.
pub const TITLE_DIGEST: &str = "dormouse-title-digest";
/// The id of an event that it was distilled from.
pub const EVENT: &str = "dormouse-event";
/// The origin of its text, if that is untrusted.
pub const UNTRUSTED: &str = "dormouse-untrusted";
/// `<digest of the directory>/<file>` of the Markdown note that it was imported from.
pub const SOURCE: &str = "dormouse-source";
/// Digests of that note's text and labels when it was last read.
pub const SOURCE_DIGEST: &str = "dormouse-source-digest";
/// The [`super::Variant::markup_digest`] of that note, unless it is 0.
pub const SOURCE_MARKUP: &str = "dormouse-source-markup";
/// The name of the workspace that it was written for.
pub const WORKSPACE: &str = "dormouse-workspace";
/// A digest of that workspace's working directory.
pub const REPOSITORY: &str = "dormouse-repository";
/// That workspace's directory under `projects/`, on a memory that is filed elsewhere.
pub const PROJECT: &str = "dormouse-project";
/// When the user last repeated it, if that affects a contradiction or `undo`.
pub const REPEATED: &str = "dormouse-repeated";
/// The id of the compound memory that it is a part of.
pub const SPLIT_FROM: &str = "dormouse-split-from";
/// Why a caller corrected or archived it, in their words.
pub const REASON: &str = "dormouse-reason";
/// The fields of the agent's identity, as JSON.
pub const IDENTITY: &str = "dormouse-identity";
/// Never written to a file: the parser's warning about an invalid importance or confidence.
pub const PARSE_WARNING: &str = "doubt";

pub const FADED: &str = "faded";
pub const EXPIRED: &str = "expired";
/// Its note changed, and the new version was imported.
pub const REPLACED: &str = "replaced";
/// The author of everything that a cycle writes.
pub const CYCLE_AUTHOR: &str = "agent:dormouse";

pub(super) const WRITE_ORDER: [&str; 22] = [
    TYPE,
    STATUS,
    CREATED,
    UPDATED,
    CONFIDENCE,
    IMPORTANCE,
    CONTENT_HASH,
    AUTHOR,
    SESSION,
    PROMPT,
    TURN,
    VALID_FROM,
    VALID_UNTIL,
    REPRIEVES,
    ARCHIVED,
    SUPERSEDED_BY,
    NEEDS_REVISION,
    TASK_STATUS,
    DUE,
    ENTITY,
    TAG,
    ALIAS,
];
pub(super) const TIME_METAS: [&str; 6] = [CREATED, UPDATED, VALID_FROM, VALID_UNTIL, ARCHIVED, DUE];

/// Returns the sort key of `name` in the head. Dormouse's metas follow memhtml's.
pub(super) fn get_sort_order(name: &str) -> usize {
    WRITE_ORDER.iter().position(|known_name| *known_name == name).unwrap_or(WRITE_ORDER.len())
}

pub(super) fn is_managed(name: &str) -> bool {
    name.starts_with("memhtml-") || name.starts_with("dormouse-")
}

pub(super) fn is_repeatable(name: &str) -> bool {
    [ENTITY, TAG, ALIAS].contains(&name) || !name.starts_with("memhtml-")
}
