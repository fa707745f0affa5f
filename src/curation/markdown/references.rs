//! Extracts links to other notes and `#tags` from a note.

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use crate::domain::format::LinkRelation;
use crate::util::tokenize;

/// Normalises `name` to the key by which link targets and note names are compared.
pub(super) fn to_link_key(name: &str) -> String {
    let name = tokenize::fold_case(name.trim());
    let name = name.trim_start_matches("memory://").trim_start_matches('/');
    name.strip_suffix(".md").unwrap_or(name).to_owned()
}

fn parse_wikilink_target(target: &str) -> Option<String> {
    // In a table, the `|` before a label is escaped.
    let name = target.split(['#', '|']).next()?.trim_end_matches('\\');
    Some(to_link_key(name)).filter(|key| !key.is_empty())
}

/// Returns the link key of the note that the link or embed `tag` refers to.
pub(super) fn get_linked_note_key(tag: &Tag<'_>) -> Option<String> {
    let (Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = tag else { return None };
    if matches!(link_type, LinkType::WikiLink { .. }) || dest_url.starts_with("memory://") {
        return parse_wikilink_target(dest_url);
    }
    let path = percent_decode_str(dest_url.split('#').next()?).decode_utf8().ok()?;
    (!path.contains("://") && path.to_lowercase().ends_with(".md")).then(|| to_link_key(&path))
}

/// Returns the relation and link key of each link in `events`. `- part_of [[Plan]]` keeps its relation if the format
/// defines it.
pub(super) fn extract_links(events: &[Event<'_>]) -> Vec<(LinkRelation, String)> {
    let parse_link = |(index, event): (usize, &Event<'_>)| {
        let Event::Start(tag) = event else { return None };
        let relation = match &events[..index] {
            [.., Event::Start(Tag::Item | Tag::Paragraph), Event::Text(word)] => {
                word.trim().trim_matches('"').replace([' ', '-'], "_").parse().ok()
            }
            _ => None,
        };
        // Superseding hides a memory, which a word in a note must not do.
        let relation = relation
            .filter(|relation: &LinkRelation| relation.is_memory_relation() && *relation != LinkRelation::Supersedes);
        Some((relation.unwrap_or(LinkRelation::RelatesTo), get_linked_note_key(tag)?))
    };
    events.iter().enumerate().filter_map(parse_link).collect()
}

/// Returns the `[[wikilinks]]` in the front matter field `value`.
pub(super) fn extract_field_links(value: &str) -> impl Iterator<Item = (LinkRelation, String)> {
    let targets = value.split("[[").skip(1).filter_map(|rest| parse_wikilink_target(rest.split_once("]]")?.0));
    targets.map(|target| (LinkRelation::RelatesTo, target))
}

/// Returns the `#tags` outside code. A tag must contain a letter.
pub(super) fn extract_tags(events: &[Event<'_>]) -> Vec<String> {
    let mut tags = Vec::new();
    let mut is_in_code = false;
    for event in events {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Event::End(TagEnd::CodeBlock) => is_in_code = false,
            Event::Text(text) if !is_in_code => {
                let is_tag_character = |c: char| c.is_alphanumeric() || "_-/".contains(c);
                let names = text
                    .split_whitespace()
                    .filter_map(|word| word.strip_prefix('#')?.split(|c| !is_tag_character(c)).next());
                tags.extend(names.filter(|name| name.contains(char::is_alphabetic)).map(str::to_owned));
            }
            _ => {}
        }
    }
    tags
}
