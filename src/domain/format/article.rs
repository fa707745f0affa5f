//! The text of an article, and the content hash over it.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::html::Node;
use crate::util::text::{collapse_whitespace, is_single_spaced};

/// SHA-256 of an article's text. Markup and the `<head>` do not affect it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContentHash(pub [u8; 32]);

impl ContentHash {
    pub fn from_text(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }

    /// Reads the form that `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(hex::decode(text.strip_prefix("sha256:")?).ok()?.try_into().ok()?))
    }

    /// The first 64 bits, as a compact key.
    pub fn get_prefix(&self) -> i64 {
        i64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

pub(super) fn is_inline(tag: &str) -> bool {
    matches!(
        tag,
        "mark"
            | "time"
            | "data"
            | "cite"
            | "q"
            | "dfn"
            | "abbr"
            | "code"
            | "kbd"
            | "samp"
            | "var"
            | "a"
            | "strong"
            | "em"
            | "span"
    )
}

/// Returns the text that is hashed: whitespace is collapsed except in `<pre>`, and a space separates blocks.
pub(super) fn extract_text(node: Node<'_>) -> String {
    TextCollector::collect_text(node, &[])
}

/// Returns the text of `mark` without its `<code>` and `<pre>` elements.
pub(super) fn extract_claim(mark: Node<'_>) -> String {
    collapse_whitespace(&TextCollector::collect_text(mark, &["code", "pre"]))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Whitespace {
    Collapse,
    Preserve,
}

struct TextCollector<'a> {
    text: String,
    is_space_pending: bool,
    skipped_tags: &'a [&'a str],
}

impl<'a> TextCollector<'a> {
    fn collect_text(node: Node<'_>, skipped_tags: &'a [&'a str]) -> String {
        let mut collector =
            Self { text: String::with_capacity(node.get_inner_range().len()), is_space_pending: false, skipped_tags };
        collector.visit_children(node, Whitespace::Collapse);
        collector.text
    }

    fn visit_children(&mut self, parent: Node<'_>, whitespace: Whitespace) {
        for (index, node) in parent.children().enumerate() {
            match node.as_text() {
                // HTML drops the line break that follows `<pre>`.
                Some(text) if index == 0 && parent.get_tag_name() == "pre" => {
                    self.push_text(text.strip_prefix('\n').unwrap_or(text))
                }
                Some(text) if whitespace == Whitespace::Preserve => self.push_text(text),
                Some(text) => self.push_collapsed_text(text),
                None if self.skipped_tags.contains(&node.get_tag_name()) => {}
                None => {
                    let is_block = !is_inline(node.get_tag_name());
                    self.is_space_pending |= is_block;
                    let child_whitespace = if node.get_tag_name() == "pre" { Whitespace::Preserve } else { whitespace };
                    self.visit_children(node, child_whitespace);
                    self.is_space_pending |= is_block;
                }
            }
        }
    }

    fn push_collapsed_text(&mut self, text: &str) {
        self.is_space_pending |= text.starts_with(|c: char| c.is_ascii_whitespace());
        if is_single_spaced(text.trim_ascii()) {
            self.push_text(text.trim_ascii());
        } else {
            for (index, word) in text.split_ascii_whitespace().enumerate() {
                self.is_space_pending |= index > 0;
                self.push_text(word);
            }
        }
        self.is_space_pending |= text.ends_with(|c: char| c.is_ascii_whitespace());
    }

    fn push_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if self.is_space_pending && !self.text.is_empty() {
            self.text.push(' ');
        }
        self.is_space_pending = false;
        self.text.push_str(text);
    }
}
