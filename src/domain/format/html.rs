//! An HTML tree that records the source byte range of each node, so that edits can splice.
//!
//! html5gum tokenises; this module adds the tree construction rules for void elements and omitted end tags.

use std::ops::Range;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Emitter, ForwardingEmitter, Span, Tokenizer};

use super::ParseError;

const MAX_DEPTH: usize = 256;
const MAX_NODE_AND_ATTRIBUTE_COUNT: usize = 400_000;

#[derive(Default)]
pub(super) struct Document {
    /// Every name, value and text, decoded.
    strings: String,
    /// In document order, so a subtree is a range.
    nodes: Vec<NodeData>,
    attributes: Vec<AttributeData>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NodeKind {
    Element,
    Text,
}

struct NodeData {
    kind: NodeKind,
    string_range: Range<usize>,
    attributes: Range<usize>,
    outer_range: Range<usize>,
    inner_range: Range<usize>,
    subtree_end: usize,
}

struct AttributeData {
    name: Range<usize>,
    value: Range<usize>,
    source_range: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    document: &'a Document,
    index: usize,
}

impl Document {
    pub(super) fn parse(source: &str) -> Result<Self, ParseError> {
        let mut builder = DocumentBuilder::default();
        builder.document.strings.reserve(source.len());
        builder.document.nodes.reserve(64);
        builder.document.attributes.reserve(48);
        builder.open_elements.reserve(16);
        let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
            builder.handle_event(event, span.start..span.end).err()
        });
        emitter.naively_switch_states(true);
        if let Some(Ok(error)) = Tokenizer::new_with_emitter(source, LenientEmitter(emitter)).next() {
            return Err(error);
        }
        builder.close_elements_from(0, source.len()..source.len());
        Ok(builder.document)
    }

    pub(super) fn iter_elements(&self) -> impl Iterator<Item = Node<'_>> {
        (0..self.nodes.len()).map(|index| Node { document: self, index }).filter(|node| node.is_element())
    }

    pub(super) fn find_elements<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Node<'a>> {
        self.iter_elements().filter(move |node| node.get_tag_name() == name)
    }
}

pub(super) fn require_single_element<'a>(document: &'a Document, name: &'static str) -> Result<Node<'a>, ParseError> {
    let mut elements = document.find_elements(name);
    match (elements.next(), elements.next()) {
        (Some(node), None) => Ok(node),
        (None, _) => Err(ParseError(format!("it has no <{name}>: it is cut short, or not a memory"))),
        _ => Err(ParseError(format!("it has more than one <{name}>, and a file holds one memory"))),
    }
}

impl<'a> Node<'a> {
    fn get_data(self) -> &'a NodeData {
        &self.document.nodes[self.index]
    }

    fn is_element(self) -> bool {
        self.get_data().kind == NodeKind::Element
    }

    fn get_string(self, range: &Range<usize>) -> &'a str {
        &self.document.strings[range.clone()]
    }

    /// The tag name in lower case; empty for text.
    pub(super) fn get_tag_name(self) -> &'a str {
        if self.is_element() { self.get_string(&self.get_data().string_range) } else { "" }
    }

    pub(super) fn as_text(self) -> Option<&'a str> {
        (!self.is_element()).then(|| self.get_string(&self.get_data().string_range))
    }

    fn get_attribute_data(self) -> &'a [AttributeData] {
        &self.document.attributes[self.get_data().attributes.clone()]
    }

    fn find_attribute(self, name: &str) -> Option<&'a AttributeData> {
        self.get_attribute_data().iter().find(|attribute| self.get_string(&attribute.name) == name)
    }

    pub(super) fn list_attribute_names(self) -> impl Iterator<Item = &'a str> {
        self.get_attribute_data().iter().map(move |attribute| self.get_string(&attribute.name))
    }

    pub(super) fn get_attribute(self, name: &str) -> Option<&'a str> {
        self.find_attribute(name).map(|attribute| self.get_string(&attribute.value))
    }

    /// Returns the source range of the attribute's raw value without its quotes, or `None` if the value is empty.
    pub(super) fn get_attribute_span(self, name: &str) -> Option<Range<usize>> {
        self.find_attribute(name)?.source_range.clone()
    }

    pub(super) fn get_outer_range(self) -> Range<usize> {
        self.get_data().outer_range.clone()
    }

    pub(super) fn get_inner_range(self) -> Range<usize> {
        self.get_data().inner_range.clone()
    }

    pub(super) fn has_end_tag(self) -> bool {
        self.get_data().outer_range.end > self.get_data().inner_range.end
    }

    pub(super) fn contains(self, other: Node<'_>) -> bool {
        (self.index..self.get_data().subtree_end).contains(&other.index)
    }

    pub(super) fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.index + 1..self.get_data().subtree_end).map(move |index| Node { index, ..self })
    }

    pub(super) fn children(self) -> impl Iterator<Item = Node<'a>> {
        let get_child = move |index| (index < self.get_data().subtree_end).then_some(Node { index, ..self });
        std::iter::successors(get_child(self.index + 1), move |child| get_child(child.get_data().subtree_end))
    }
}

/// Turns off the search for parse errors, which we do not use and which is a fifth of the tokeniser's time.
struct LenientEmitter<E>(E);

impl<E: Emitter> ForwardingEmitter for LenientEmitter<E> {
    type Token = E::Token;

    fn inner(&mut self) -> &mut impl Emitter<Token = Self::Token> {
        &mut self.0
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }
}

#[derive(Default)]
struct DocumentBuilder {
    document: Document,
    open_elements: Vec<usize>,
    pending_tag: Option<PendingTag>,
}

/// A start tag whose attributes are being read.
struct PendingTag {
    name: Range<usize>,
    start: usize,
    first_attribute_index: usize,
}

impl DocumentBuilder {
    fn handle_event(&mut self, event: CallbackEvent<'_>, span: Range<usize>) -> Result<(), ParseError> {
        match event {
            CallbackEvent::OpenStartTag { name } => {
                let name = self.store_string(name);
                let first_attribute_index = self.document.attributes.len();
                self.pending_tag = Some(PendingTag { name, start: span.start, first_attribute_index });
            }
            CallbackEvent::AttributeName { name } if self.pending_tag.is_some() => {
                let name = self.store_string(name);
                self.document.attributes.push(AttributeData { name, value: 0..0, source_range: None });
            }
            CallbackEvent::AttributeValue { value } if self.pending_tag.is_some() => {
                let value = self.store_string(value);
                if let Some(attribute) = self.document.attributes.last_mut() {
                    attribute.value = value;
                    attribute.source_range = Some(span);
                }
            }
            CallbackEvent::CloseStartTag { .. } => self.start_element(span.end),
            CallbackEvent::EndTag { name } => self.end_element(name, span),
            CallbackEvent::String { value } => {
                let text = self.store_string(value);
                self.push_node(NodeKind::Text, text, 0..0, span);
            }
            _ => {}
        }
        if self.open_elements.len() > MAX_DEPTH {
            return Err(ParseError(format!("its elements nest more than {MAX_DEPTH} deep")));
        }
        if self.document.nodes.len() + self.document.attributes.len() > MAX_NODE_AND_ATTRIBUTE_COUNT {
            return Err(ParseError(format!(
                "it has more than {MAX_NODE_AND_ATTRIBUTE_COUNT} elements, attributes and runs of text"
            )));
        }
        Ok(())
    }

    fn store_string(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.document.strings.len();
        self.document.strings.push_str(str::from_utf8(bytes).unwrap_or("\u{fffd}"));
        start..self.document.strings.len()
    }

    fn push_node(
        &mut self,
        kind: NodeKind,
        string_range: Range<usize>,
        attributes: Range<usize>,
        outer_range: Range<usize>,
    ) {
        let subtree_end = self.document.nodes.len() + 1;
        self.document.nodes.push(NodeData {
            kind,
            string_range,
            attributes,
            inner_range: outer_range.end..outer_range.end,
            outer_range,
            subtree_end,
        });
    }

    fn get_open_tag_name(&self, depth: usize) -> &str {
        &self.document.strings[self.document.nodes[self.open_elements[depth]].string_range.clone()]
    }

    fn start_element(&mut self, end: usize) {
        let Some(PendingTag { name, start, first_attribute_index }) = self.pending_tag.take() else { return };
        let tag = &self.document.strings[name.clone()];
        let has_content = !is_void(tag);
        if let Some(depth) = self.find_implicitly_closed_depth(tag) {
            self.close_elements_from(depth, start..start);
        }
        if has_content {
            self.open_elements.push(self.document.nodes.len());
        }
        self.push_node(NodeKind::Element, name, first_attribute_index..self.document.attributes.len(), start..end);
    }

    /// Returns the depth of the outermost open element whose end tag may be omitted before `tag`.
    fn find_implicitly_closed_depth(&self, tag: &str) -> Option<usize> {
        let (closed_tags, scope_tags): (&[&str], &[&str]) = match tag {
            "body" => (&["head"], &[]),
            "article" => (&["head", "p"], &["td", "th"]),
            "li" => (&["li", "p"], &["ul", "ol"]),
            "dt" | "dd" => (&["dt", "dd", "p"], &["dl"]),
            "td" | "th" => (&["td", "th", "caption"], &["table"]),
            "tr" => (&["tr", "caption"], &["table"]),
            "tbody" | "thead" | "tfoot" => (&["tbody", "thead", "tr", "caption"], &["table"]),
            "p" | "ul" | "ol" | "dl" | "pre" | "figure" | "figcaption" | "section" | "aside" | "details"
            | "summary" | "table" | "address" | "div" | "blockquote" | "hr" | "h1" | "h2" | "h3" | "h4" | "h5"
            | "h6" => (&["p"], &["td", "th"]),
            _ => return None,
        };
        let depths_in_scope = (0..self.open_elements.len())
            .rev()
            .take_while(|&depth| !scope_tags.contains(&self.get_open_tag_name(depth)));
        depths_in_scope.filter(|&depth| closed_tags.contains(&self.get_open_tag_name(depth))).last()
    }

    fn end_element(&mut self, name: &[u8], span: Range<usize>) {
        match (0..self.open_elements.len()).rev().find(|&depth| self.get_open_tag_name(depth).as_bytes() == name) {
            Some(depth) => self.close_elements_from(depth, span),
            // HTML turns these two stray end tags into empty elements, which separate words.
            None if name == b"p" || name == b"br" => {
                let name = self.store_string(name);
                self.push_node(NodeKind::Element, name, 0..0, span);
            }
            None => {}
        }
    }

    /// Closes the element at `depth` with `end_tag`. Its open descendants end where `end_tag` starts.
    fn close_elements_from(&mut self, depth: usize, end_tag: Range<usize>) {
        let subtree_end = self.document.nodes.len();
        for (relative_depth, index) in self.open_elements.drain(depth..).enumerate() {
            let node = &mut self.document.nodes[index];
            node.subtree_end = subtree_end;
            node.inner_range.end = end_tag.start;
            node.outer_range.end = if relative_depth == 0 { end_tag.end } else { end_tag.start };
        }
    }
}

fn is_void(tag: &str) -> bool {
    matches!(
        tag,
        "meta"
            | "link"
            | "br"
            | "hr"
            | "img"
            | "input"
            | "base"
            | "col"
            | "area"
            | "embed"
            | "source"
            | "track"
            | "wbr"
    )
}
