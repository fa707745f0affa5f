//! The parts of an article that distinguish two memories with the same text.
//!
//! The content hash covers only an article's text, and memhtml requires it to be unique. A memory that repeats the
//! words of another therefore ends with a qualifier, such as `(blog)`, which is no part of what it says.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::article::{self, ContentHash};
use super::href::parse_memory_href;
use super::html::Node;

pub(super) const MARKER_ATTRIBUTE: &str = "data-dormouse";
pub(super) const MARKER_VALUE: &str = "qualifier";

/// Present only on a memory that has a qualifier, an external link or a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// The content hash without the qualifier.
    pub text_hash: ContentHash,
    /// A digest of the link targets and table cells, which the content hash ignores; 0 if there are none.
    pub markup_digest: u64,
}

impl Variant {
    /// `text` is the text of `article`, and `hash` its content hash.
    pub(super) fn from_article(article: Node<'_>, text: &str, hash: ContentHash) -> Option<Box<Self>> {
        let mut text_hash = hash;
        let mut markup = String::new();
        for node in article.descendants() {
            match node.get_tag_name() {
                "a" if let Some(target) = get_external_target(node) => markup.extend([target, "\n"]),
                "tr" => markup.push('\n'),
                "td" | "th" => markup.extend([&article::extract_text(node), "\t"]),
                "cite" if is_qualifier(node) => {
                    let unqualified = text.strip_suffix(&format!(" {}", article::extract_text(node)));
                    text_hash = unqualified.map_or(hash, ContentHash::from_text);
                }
                _ => {}
            }
        }
        if text_hash == hash && markup.is_empty() {
            return None;
        }
        let markup_digest = if markup.is_empty() {
            0
        } else {
            u64::from_be_bytes(*Sha256::digest(markup).first_chunk().expect("SHA-256 has 32 bytes"))
        };
        Some(Box::new(Self { text_hash, markup_digest }))
    }
}

fn is_qualifier(node: Node<'_>) -> bool {
    node.get_attribute(MARKER_ATTRIBUTE) == Some(MARKER_VALUE)
}

/// Returns the target of a link that is not to a memory: those change when the memory moves. An import keeps the
/// target of a link to a local file in `title`.
fn get_external_target(anchor: Node<'_>) -> Option<&str> {
    match anchor.get_attribute("href") {
        Some(href) => parse_memory_href(href).is_none().then_some(href),
        None => anchor.get_attribute("title"),
    }
}
