//! Builds an arc's page, whose size is bounded for any number of members.

use std::cmp::Reverse;

use crate::curation::clustering::ThemeSummary;
use crate::curation::phases::context::PhaseContext;
use crate::domain::format::markup::{escape_text, get_expiry_note, render_anchor, render_date};
use crate::domain::format::page::PageBuilder;
use crate::domain::format::{Memory, MemoryType, PageKind};
use crate::util::text::truncate_at_word;

const MAX_CLAIM_CHARS: usize = 300;
const MAX_LESSONS: usize = 5;
const MAX_TIMELINE_ENTRIES: usize = 25;
/// A truncated timeline keeps its earliest and latest entries, and selects the rest by importance.
const EARLIEST_ENTRY_COUNT: usize = 3;
const LATEST_ENTRY_COUNT: usize = 12;

/// Builds a placeholder page if `summary` is `None`.
pub(super) fn build_page(
    context: &PhaseContext<'_>,
    path: &str,
    members: &[&Memory],
    summary: Option<&ThemeSummary<'_>>,
) -> PageBuilder {
    let Some(ThemeSummary { title, representative }) = summary else {
        return PageBuilder::new(PageKind::Arc, "An empty arc", &format!("No current memory is part of {path}."), "");
    };
    let zone = context.get_zone();
    let mut members = members.to_vec();
    members.sort_by_key(|memory| (memory.get_effective_time(), memory.get_original_path(), memory.hash));
    let first = members[0].get_effective_time();
    let last = members[members.len() - 1].get_effective_time();
    let span = if first.to_date(zone) == last.to_date(zone) {
        format!("on {}", render_date(first, zone))
    } else {
        format!("from {} to {}", render_date(first, zone), render_date(last, zone))
    };
    let introduction = match members.len() {
        1 => format!("This is the {} on this theme, {span}.", render_anchor(&representative.path, "only memory left")),
        count => {
            format!(
                "This is the {} of {count} memories on this theme, {span}.",
                render_anchor(&representative.path, "most typical")
            )
        }
    };
    let mut page = PageBuilder::new(
        PageKind::Arc,
        title,
        &truncate_at_word(&representative.claim, MAX_CLAIM_CHARS),
        &introduction,
    );

    let render_link = |memory: &Memory| {
        let archived_note = if memory.is_archived() { " (archived)" } else { "" };
        render_anchor(&memory.path, &truncate_at_word(&memory.claim, MAX_CLAIM_CHARS))
            + archived_note
            + get_expiry_note(memory, context.now, zone)
    };
    let mut lessons: Vec<&Memory> = members.iter().copied().filter(|memory| is_lesson(memory.kind)).collect();
    // Where most members are lessons, a list of them would only repeat the timeline.
    if lessons.len() * 2 <= members.len() {
        lessons.sort_by_key(|memory| Reverse((memory.importance, memory.get_effective_time())));
        page.add_list("What was learned", lessons.into_iter().take(MAX_LESSONS).map(render_link).collect());
    }

    let timeline = select_timeline_entries(&members);
    let heading = if timeline.len() < members.len() {
        format!("Timeline ({} of {}: the first, the most important and the latest)", timeline.len(), members.len())
    } else {
        "Timeline".to_owned()
    };
    page.add_list(
        &heading,
        timeline
            .into_iter()
            .map(|memory| format!("{} {}", render_date(memory.get_effective_time(), zone), render_link(memory)))
            .collect(),
    );
    page
}

/// Makes the text of `page` differ from that of another arc with the same members.
pub(super) fn add_duplicate_notice(page: &mut PageBuilder, path: &str) {
    page.add_paragraph(format!("Another arc has the same members as {}.", escape_text(path)));
}

fn is_lesson(kind: MemoryType) -> bool {
    matches!(
        kind,
        MemoryType::ErrorPattern
            | MemoryType::AgentInsight
            | MemoryType::Procedural
            | MemoryType::Verdict
            | MemoryType::Precedent
    )
}

/// `members` and the result are in order of time.
fn select_timeline_entries<'a>(members: &[&'a Memory]) -> Vec<&'a Memory> {
    let mut indexes: Vec<usize> = (0..members.len()).collect();
    indexes.sort_by_key(|&index| {
        Reverse((
            index < EARLIEST_ENTRY_COUNT || index + LATEST_ENTRY_COUNT >= members.len(),
            members[index].importance,
            index,
        ))
    });
    indexes.truncate(MAX_TIMELINE_ENTRIES);
    indexes.sort_unstable();
    indexes.into_iter().map(|index| members[index]).collect()
}
