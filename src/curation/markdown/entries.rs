//! Splits a file of many facts into entries: one per top-level list item or paragraph, with its headings.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Tag, TagEnd};
use regex::Regex;

use super::article::{get_depth_delta, is_inline, to_plain_text};
use super::references;
use crate::util::time::Time;

/// Matches the comments in which OpenClaw stores an entry's metadata.
static ANNOTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*<!--\s*(observed|status|importance|trigger|openclaw[\w-]*):").expect("a valid pattern")
});
static PROMOTION_SCORE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*\[score=[^\]]*\]\s*$").expect("a valid pattern"));

#[derive(Default)]
pub(super) struct NoteEntry<'a> {
    pub events: Vec<Event<'a>>,
    pub headings: Vec<String>,
    pub is_list_item: bool,
    /// The `(key, value)` pairs of its annotation comments.
    annotations: Vec<(String, String)>,
}

impl NoteEntry<'_> {
    pub(super) fn get_annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(super) fn get_observed_time(&self) -> Option<Time> {
        self.get_annotation("observed")?.parse().ok()
    }

    /// Returns the daily note that this entry was promoted from.
    pub(super) fn get_promotion_source(&self) -> Option<&str> {
        self.get_annotation("openclaw-memory-promotion")?.split(':').find(|part| part.ends_with(".md"))
    }

    pub(super) fn is_promotion_candidate(&self) -> bool {
        let text = to_plain_text(&self.events);
        text.starts_with("Candidate:") && text.contains("confidence:") && text.contains("evidence:")
    }

    /// Whether the entry only refers to another note, as the lines of an index do.
    pub(super) fn is_index_line(&self) -> bool {
        let is_file = |word: &str| word.trim_matches(|c: char| !c.is_alphanumeric()).ends_with(".md");
        let text = to_plain_text(&self.events);
        let opens_with_link = self.events.iter().find_map(|event| match event {
            Event::Start(tag @ Tag::Link { .. }) => Some(references::get_linked_note_key(tag).is_some()),
            Event::Text(text) | Event::Code(text) if !text.trim().eq_ignore_ascii_case("see") => Some(false),
            _ => None,
        });
        let mut words = text.split(' ');
        let opens_with_file = words.next().is_some_and(|first| {
            is_file(first) && (first.ends_with(':') || words.next().is_none_or(|next| ["-", "–", "—"].contains(&next)))
        });
        opens_with_link == Some(true) || opens_with_file
    }
}

/// Returns `body` without the diary blocks that OpenClaw generates inside daily notes.
pub(super) fn strip_generated_blocks(body: &str) -> String {
    let mut is_generated = false;
    let mut stripped = String::new();
    for line in body.split_inclusive('\n') {
        if let Some(marker) = line.trim().strip_prefix("<!-- openclaw:dreaming:") {
            is_generated = marker.ends_with(":start -->");
        } else if !is_generated && !matches!(line.trim(), "## Light Sleep" | "## REM Sleep") {
            stripped.push_str(line);
        }
    }
    stripped
}

/// Returns the events of each top-level element, descendants included.
fn split_top_level_elements<'e, 'a>(events: &'e [Event<'a>]) -> impl Iterator<Item = &'e [Event<'a>]> {
    let mut depth = 0;
    events.split_inclusive(move |event| {
        depth += get_depth_delta(event);
        depth == 0
    })
}

pub(super) fn split_entries<'a>(events: &[Event<'a>]) -> Vec<NoteEntry<'a>> {
    let mut splitter = EntrySplitter::default();
    for element in split_top_level_elements(events) {
        match element {
            [Event::Start(Tag::Heading { level, .. }), ..] => {
                splitter.headings.retain(|(outer_level, _)| *outer_level < *level as usize);
                splitter.headings.push((*level as usize, to_plain_text(element)));
                splitter.is_entry_open = false;
            }
            [Event::Start(Tag::HtmlBlock), ..] if to_plain_text(element).starts_with("<!--") => {
                splitter.annotations.extend(parse_annotations(&to_plain_text(element)));
            }
            [Event::Start(Tag::List(None)), items @ .., _] if !splitter.expects_continuation() => {
                for item in split_top_level_elements(items) {
                    splitter.start_entry(unwrap_list_item(item)).is_list_item = true;
                }
                splitter.is_entry_open = false;
            }
            [Event::Start(Tag::Paragraph), ..] if !splitter.expects_continuation() => {
                splitter.start_entry(element.to_vec());
            }
            [Event::Rule] => splitter.is_entry_open = false,
            // Steps, code, tables and quotations belong to the paragraph before them.
            _ => match splitter.entries.last_mut().filter(|_| splitter.is_entry_open) {
                Some(entry) => entry.events.extend_from_slice(element),
                None => {
                    splitter.start_entry(element.to_vec());
                }
            },
        }
    }
    splitter.entries.retain(|entry| to_plain_text(&entry.events).contains(char::is_alphanumeric));
    splitter.entries
}

#[derive(Default)]
struct EntrySplitter<'a> {
    entries: Vec<NoteEntry<'a>>,
    headings: Vec<(usize, String)>,
    /// The annotations that apply to the next entry.
    annotations: Vec<(String, String)>,
    /// Whether the last entry can take more blocks.
    is_entry_open: bool,
}

impl<'a> EntrySplitter<'a> {
    /// Whether the last entry ends in a colon, so that what follows completes it.
    fn expects_continuation(&self) -> bool {
        let last = self.entries.last().filter(|_| self.is_entry_open).map(|entry| &entry.events[..]);
        matches!(last, Some([.., Event::Text(text), Event::End(TagEnd::Paragraph)]) if text.ends_with(':'))
    }

    /// Appends an entry of `events`, without their annotation comments and promotion scores, and returns it.
    fn start_entry(&mut self, events: Vec<Event<'a>>) -> &mut NoteEntry<'a> {
        let mut annotations = std::mem::take(&mut self.annotations);
        let mut content = Vec::with_capacity(events.len());
        for event in events {
            match event {
                Event::Html(comment) | Event::InlineHtml(comment) if ANNOTATION.is_match(&comment) => {
                    annotations.extend(parse_annotations(&comment));
                }
                Event::Text(text) if text.contains("[score=") => {
                    content.push(Event::Text(PROMOTION_SCORE.replace(&text, "").into_owned().into()));
                }
                other => content.push(other),
            }
        }
        let headings = self.headings.iter().map(|(_, heading)| heading.clone()).collect();
        self.is_entry_open = true;
        self.entries.push_mut(NoteEntry { events: content, headings, is_list_item: false, annotations })
    }
}

/// Parses the `key: value | key: value` pairs in one or more `comments`.
fn parse_annotations(comments: &str) -> Vec<(String, String)> {
    let pairs = comments.split("<!--").flat_map(|comment| comment.trim().trim_end_matches("-->").split('|'));
    pairs.filter_map(|pair| pair.split_once(':')).map(|(key, value)| (key.trim().into(), value.trim().into())).collect()
}

/// Returns the content of the list `item`, with its leading inline events wrapped in a paragraph.
fn unwrap_list_item<'a>(item: &[Event<'a>]) -> Vec<Event<'a>> {
    let content = item.get(1..item.len() - 1).unwrap_or_default();
    let is_block = |event: &Event<'_>| matches!(event, Event::Start(tag) if !is_inline(tag.to_end()));
    match content.split_at(content.iter().position(is_block).unwrap_or(content.len())) {
        ([], blocks) => blocks.to_vec(),
        (words, blocks) => [&[Event::Start(Tag::Paragraph)], words, &[Event::End(TagEnd::Paragraph)], blocks].concat(),
    }
}
