//! Parses the XML-like elements that a harness adds to a message: injected context, reasoning and pasted text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

/// Elements that a harness injects. Dedupe keys depend on this list, so a change to it duplicates stored turns.
const INJECTED_ELEMENTS: [&str; 15] = [
    "system-reminder",
    "task-notification",
    "command-name",
    "command-message",
    "command-args",
    "local-command-stdout",
    "local-command-stderr",
    "local-command-caveat",
    "bash-input",
    "bash-stdout",
    "bash-stderr",
    "ide_opened_file",
    "ide_selection",
    "environment_context",
    "user_instructions",
];
/// A model writes this element. In a user's message, the user typed it.
const REASONING_ELEMENT: &str = "thinking";
const SELECTION_ELEMENT: &str = "ide_selection";
const PASTE_ELEMENT: &str = "pasted_content";

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<(/?)([A-Za-z][\w-]*)(\s[^<>]{0,400})?>").expect("a valid pattern"));

/// An opening or closing tag. Claude Code repeats the attributes of a paste on its closing tag.
pub(crate) struct Tag<'a> {
    pub range: Range<usize>,
    pub name: &'a str,
    attributes: &'a str,
    pub is_closing: bool,
}

impl Tag<'_> {
    /// Whether the text after this opening tag in `text` continues a sentence, as in "the `<div>` tag".
    pub(crate) fn is_mention(&self, text: &str) -> bool {
        let suffix = &text[self.range.end..];
        text[..self.range.start].ends_with('`') && suffix.starts_with('`')
            || is_mid_sentence(&text[..self.range.start]) && suffix.starts_with([' ', ',', '.', '?', ')'])
    }

    /// Whether the content of this element is foreign even if no closing tag follows, as in a truncated message.
    pub(crate) fn is_harness_element(&self) -> bool {
        INJECTED_ELEMENTS.contains(&self.name) || self.name == PASTE_ELEMENT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Typed,
    Pasted,
}

pub(crate) struct Segment<'a> {
    pub text: &'a str,
    pub origin: Origin,
}

pub(crate) fn find_tags(text: &str) -> impl Iterator<Item = Tag<'_>> {
    TAG.captures_iter(text).map(|tag| Tag {
        range: tag.get_match().range(),
        name: tag.get(2).map_or("", |name| name.as_str()),
        attributes: tag.get(3).map_or("", |attributes| attributes.as_str().trim()),
        is_closing: !tag[1].is_empty(),
    })
}

fn is_mid_sentence(prefix: &str) -> bool {
    prefix.strip_suffix(' ').is_some_and(|prefix| prefix.ends_with(|c: char| c.is_alphanumeric() || c == ','))
}

/// Whether all of `block` is one selection from an IDE, whatever tags the selected text contains.
pub(crate) fn is_selection_block(block: &str) -> bool {
    let content = block.trim().strip_prefix(&format!("<{SELECTION_ELEMENT}>"));
    content.is_some_and(|content| content.ends_with(&format!("</{SELECTION_ELEMENT}>")))
}

/// Returns a user's message without the elements that the harness injected.
pub(crate) fn remove_injected_elements(text: &str) -> Cow<'_, str> {
    remove_elements(text, |name| INJECTED_ELEMENTS.contains(&name))
}

/// Returns `text` without injected elements and without a model's reasoning.
pub(crate) fn remove_wrappers(text: &str) -> Cow<'_, str> {
    remove_elements(text, is_wrapper)
}

fn is_wrapper(name: &str) -> bool {
    INJECTED_ELEMENTS.contains(&name) || name == REASONING_ELEMENT
}

/// Removes closed elements only. An unclosed tag, and an element inside a sentence, are part of what was written.
fn remove_elements(text: &str, is_removable: impl Fn(&str) -> bool) -> Cow<'_, str> {
    let mut open_offsets = FxHashMap::<&str, Vec<usize>>::default();
    let mut selection_start = None;
    let mut ranges = Vec::new();
    for tag in find_tags(text).filter(|tag| is_removable(tag.name)) {
        let offsets = open_offsets.entry(tag.name).or_default();
        if !tag.is_closing {
            if !tag.is_mention(text) {
                offsets.push(tag.range.start);
            }
            continue;
        }
        // A selection is not escaped, so it can contain its own closing tag. It then ends at a later one.
        let is_selection = tag.name == SELECTION_ELEMENT;
        let Some(start) = offsets.pop().or(selection_start.filter(|_| is_selection)) else { continue };
        if is_selection {
            selection_start = Some(start);
        }
        let suffix = text[tag.range.end..].trim_start_matches(' ');
        let is_inside_sentence =
            is_mid_sentence(&text[..start]) && !suffix.is_empty() && !suffix.starts_with(['\n', '<']);
        if !is_inside_sentence {
            ranges.push(start..tag.range.end);
        }
    }
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    ranges.sort_by_key(|range| range.start);
    let mut output = String::new();
    let mut copied_end = 0;
    for range in ranges {
        output.push_str(text.get(copied_end..range.start).unwrap_or_default());
        copied_end = copied_end.max(range.end);
    }
    Cow::Owned(output + &text[copied_end..])
}

/// Returns the text from which a transcript turn's dedupe key is computed: each wrapper is removed up to its first
/// closing tag. A text that has an unclosed wrapper, or nothing but wrappers, is returned whole.
pub(crate) fn remove_wrappers_for_key(text: &str) -> Cow<'_, str> {
    let mut output = String::new();
    let mut copied_end = 0;
    for tag in find_tags(text).filter(|tag| !tag.is_closing && is_wrapper(tag.name)) {
        if tag.range.start < copied_end {
            continue;
        }
        let closing_tag = format!("</{}>", tag.name);
        let Some(content_length) = text[tag.range.end..].find(&closing_tag) else { return Cow::Borrowed(text) };
        output.push_str(&text[copied_end..tag.range.start]);
        copied_end = tag.range.end + content_length + closing_tag.len();
    }
    output.push_str(&text[copied_end..]);
    if output.trim().is_empty() { Cow::Borrowed(text) } else { Cow::Owned(output) }
}

/// Splits `text` at the tags that enclose pasted text. A pasted segment excludes its tags.
pub(crate) fn split_pastes(text: &str) -> Vec<Segment<'_>> {
    let tags: Vec<Tag<'_>> = find_tags(text).filter(|tag| tag.name == PASTE_ELEMENT).collect();
    let mut closing_ranges = FxHashMap::<&str, Vec<&Range<usize>>>::default();
    for tag in tags.iter().filter(|tag| tag.is_closing) {
        closing_ranges.entry(tag.attributes).or_default().push(&tag.range);
    }
    let mut segments = Vec::new();
    let mut offset = 0;
    for opening_tag in tags.iter().filter(|tag| !tag.is_closing) {
        // Pasted text can contain a closing tag, but not one with the id that the harness chose afterwards.
        let closing_tag = [opening_tag.attributes, ""].iter().find_map(|attributes| {
            let ranges = closing_ranges.get(attributes)?;
            ranges.get(ranges.partition_point(|range| range.start < opening_tag.range.end))
        });
        let is_typed_tag = opening_tag.attributes.is_empty() && opening_tag.is_mention(text);
        let Some(closing_tag) = closing_tag.filter(|_| opening_tag.range.start >= offset && !is_typed_tag) else {
            continue;
        };
        segments.push(Segment { text: &text[offset..opening_tag.range.start], origin: Origin::Typed });
        segments.push(Segment { text: &text[opening_tag.range.end..closing_tag.start], origin: Origin::Pasted });
        offset = closing_tag.end;
    }
    segments.push(Segment { text: &text[offset..], origin: Origin::Typed });
    segments
}
