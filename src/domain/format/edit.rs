//! Edits a memory file in place, preserving every byte that the edits do not affect.

use rustc_hash::FxHashMap;

use super::article::{self, ContentHash};
use super::head::HeadItem;
use super::href::{encode_href, parse_memory_href};
use super::html::{Document, Node, require_single_element};
use super::splice::{Splice, apply_splices};
use super::{Link, ParseError, generated_section, markup, meta};
use crate::util::encoding::{self, decode};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Edit {
    /// Sets the value of a single-valued meta, adding the meta if it is missing.
    SetMeta(String, String),
    /// Removes every meta of this name.
    ClearMeta(String),
    /// Adds a value to a repeatable meta, unless it is already present.
    AddMeta(String, String),
    RemoveMeta(String, String),
    /// Replaces one value of a repeatable meta in place.
    ReplaceMeta {
        name: String,
        old: String,
        new: String,
    },
    AddLink(Link),
    RemoveLink(Link),
    /// Points every reference to `from` at `to`. With no `to`, removes the head's references.
    Retarget {
        from: String,
        to: Option<String>,
    },
    SetTitle(String),
    /// Replaces the generated part of a page (see [`super::page`]), and keeps what people added.
    SetPage(String),
}

impl Edit {
    pub fn set_meta(name: &str, value: impl ToString) -> Self {
        Self::SetMeta(name.to_owned(), value.to_string())
    }

    pub fn clear_meta(name: &str) -> Self {
        Self::ClearMeta(name.to_owned())
    }

    pub fn add_meta(name: &str, value: impl ToString) -> Self {
        Self::AddMeta(name.to_owned(), value.to_string())
    }
}

/// Applies `edits` in order, except that retargeting comes last.
pub fn apply_edits(bytes: &[u8], edits: &[Edit]) -> Result<Vec<u8>, ParseError> {
    let source = decode(bytes)?;
    let page_html = edits.iter().rev().find_map(|edit| if let Edit::SetPage(html) = edit { Some(html) } else { None });
    let source = match page_html {
        Some(html) => generated_section::replace_generated_section(&source, html)?.into(),
        None => source,
    };
    let document = Document::parse(&source)?;
    let mut editor = HeadEditor::new(&source, &document)?;
    if page_html.is_some() {
        let text = article::extract_text(require_single_element(&document, "article")?);
        editor.apply_edit(&Edit::set_meta(meta::CONTENT_HASH, ContentHash::from_text(&text)));
    }
    for edit in edits {
        editor.apply_edit(edit);
    }
    editor.retarget_links(edits);
    Ok(encoding::encode_like(bytes, editor.finish()))
}

/// A meta or link. `node` is `None` if it is new, and `item` is `None` if it was removed.
struct HeadEntry<'a> {
    node: Option<Node<'a>>,
    item: Option<HeadItem>,
    is_changed: bool,
}

impl HeadEntry<'_> {
    fn set_item(&mut self, item: Option<HeadItem>) {
        self.is_changed |= self.item != item;
        self.item = item;
    }
}

struct HeadEditor<'a> {
    source: &'a str,
    document: &'a Document,
    title: Node<'a>,
    entries: Vec<HeadEntry<'a>>,
    splices: Vec<Splice>,
    new_title: Option<String>,
}

impl<'a> HeadEditor<'a> {
    fn new(source: &'a str, document: &'a Document) -> Result<Self, ParseError> {
        let entries = document
            .iter_elements()
            .filter_map(|node| {
                Some(HeadEntry { item: Some(HeadItem::from_node(node)?), node: Some(node), is_changed: false })
            })
            .collect();
        Ok(Self {
            source,
            document,
            title: require_single_element(document, "title")?,
            entries,
            splices: Vec::new(),
            new_title: None,
        })
    }

    fn apply_edit(&mut self, edit: &Edit) {
        let build_meta = |name: &str, value: &str| HeadItem::Meta(name.to_owned(), value.trim().to_owned());
        match edit {
            Edit::SetMeta(name, value) => {
                self.replace_matching(|item| item.is_meta(name), Some(build_meta(name, value)));
                self.add_item(build_meta(name, value));
            }
            Edit::ClearMeta(name) => self.replace_matching(|item| item.is_meta(name), None),
            Edit::AddMeta(name, value) => self.add_item(build_meta(name, value)),
            Edit::RemoveMeta(name, value) => self.replace_item(&build_meta(name, value), None),
            Edit::ReplaceMeta { name, old, new } => {
                self.replace_item(&build_meta(name, old), Some(build_meta(name, new)))
            }
            Edit::AddLink(link) => self.add_item(HeadItem::Link(link.clone())),
            Edit::RemoveLink(link) => self.replace_item(&HeadItem::Link(link.clone()), None),
            Edit::SetTitle(title) => self.new_title = Some(markup::escape_text(title)),
            Edit::Retarget { .. } | Edit::SetPage(_) => {}
        }
    }

    fn has_item(&self, item: &HeadItem) -> bool {
        self.entries.iter().any(|entry| entry.item.as_ref() == Some(item))
    }

    fn add_item(&mut self, item: HeadItem) {
        if !self.has_item(&item) {
            let previous_index = self.entries.iter().rposition(|entry| {
                entry.item.as_ref().is_some_and(|other| other.get_sort_order() <= item.get_sort_order())
            });
            self.entries.insert(
                previous_index.map_or(0, |index| index + 1),
                HeadEntry { node: None, item: Some(item), is_changed: true },
            );
        }
    }

    fn replace_item(&mut self, old: &HeadItem, new: Option<HeadItem>) {
        if new.as_ref() != Some(old) {
            let new = new.filter(|new| !self.has_item(new));
            self.replace_matching(|item| item == old, new);
        }
    }

    /// Replaces the first item that satisfies `predicate` with `new`, and removes the other matches.
    fn replace_matching(&mut self, predicate: impl Fn(&HeadItem) -> bool, mut new: Option<HeadItem>) {
        for entry in self.entries.iter_mut().filter(|entry| entry.item.as_ref().is_some_and(&predicate)) {
            entry.set_item(new.take());
        }
    }

    fn retarget_links(&mut self, edits: &[Edit]) {
        let new_targets: FxHashMap<&str, Option<&str>> = edits
            .iter()
            .filter_map(|edit| {
                if let Edit::Retarget { from, to } = edit { Some((from.as_str(), to.as_deref())) } else { None }
            })
            .collect();
        if new_targets.is_empty() {
            return;
        }
        for entry in &mut self.entries {
            let retargeted_item = match &entry.item {
                Some(HeadItem::Link(link)) => {
                    new_targets.get(link.target.as_str()).map(|to| to.map(|to| HeadItem::Link(Link::new(link.rel, to))))
                }
                Some(HeadItem::Meta(name, href)) if name == meta::SUPERSEDED_BY => new_targets
                    .get(href.trim_start_matches('/'))
                    .map(|to| to.map(|to| HeadItem::Meta(name.clone(), format!("/{to}")))),
                _ => None,
            };
            if let Some(item) = retargeted_item {
                entry.set_item(item);
            }
        }
        for anchor in self.document.find_elements("a") {
            if let Some(target) = anchor.get_attribute("href").and_then(parse_memory_href)
                && let Some(Some(to)) = new_targets.get(target.as_str())
                && let Some(splice) = build_attribute_splice(self.source, anchor, "href", &encode_href(to))
            {
                self.splices.push(splice);
            }
        }
    }

    fn finish(mut self) -> String {
        let source = self.source;
        // A new tag follows the last tag that stays, and copies the line break and indent before it.
        let mut previous = self.title;
        for entry in &self.entries {
            match (entry.node, &entry.item) {
                (Some(node), Some(item)) => {
                    previous = node;
                    if entry.is_changed {
                        self.splices.push(build_item_splice(source, node, item));
                    }
                }
                (Some(node), None) => {
                    let range = node.get_outer_range();
                    let start = range.start - get_leading_whitespace(source, node).len();
                    self.splices.push((start..range.end, String::new()));
                }
                (None, Some(item)) => {
                    let offset = previous.get_outer_range().end;
                    let html = [get_leading_whitespace(source, previous), &item.render_tag()].concat();
                    self.splices.push((offset..offset, html));
                }
                (None, None) => {}
            }
        }
        if let Some(title) = self.new_title {
            self.splices.push((self.title.get_inner_range(), title));
        }
        apply_splices(source, self.splices)
    }
}

/// Returns the line break and indentation before `node`, which may be empty in a minified file.
fn get_leading_whitespace<'s>(source: &'s str, node: Node<'_>) -> &'s str {
    let prefix = source[..node.get_outer_range().start].trim_end_matches([' ', '\t']);
    let prefix = ["\r\n", "\n", "\r"].iter().find_map(|line_break| prefix.strip_suffix(line_break)).unwrap_or(prefix);
    &source[prefix.len()..node.get_outer_range().start]
}

/// Returns the splice that updates `node` to `item`: the attribute value if it has one, else the whole tag.
fn build_item_splice(source: &str, node: Node<'_>, item: &HeadItem) -> Splice {
    let attribute_splice = match item {
        HeadItem::Meta(_, value) => build_attribute_splice(source, node, "content", value),
        HeadItem::Link(link) => build_attribute_splice(source, node, "href", &format!("/{}", link.target)),
    };
    attribute_splice.unwrap_or_else(|| (node.get_outer_range(), item.render_tag()))
}

/// Returns the splice that sets `attribute` to `value`, preserving its quoting style.
fn build_attribute_splice(source: &str, node: Node<'_>, attribute: &str, value: &str) -> Option<Splice> {
    let span = node.get_attribute_span(attribute)?;
    let escaped = markup::escape_attribute(value);
    let text = match source.as_bytes()[span.start - 1] {
        b'"' => escaped,
        b'\'' => escaped.replace('\'', "&#39;"),
        _ => format!("\"{escaped}\""),
    };
    Some((span, text))
}
