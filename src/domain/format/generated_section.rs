//! Separates the generated section of a page from the user's additions.
//!
//! The section is one `<section data-dormouse>`. Each paragraph and list item in it carries a digest of its text. One
//! that the user edited or added has no matching digest, and is moved below the section when that is replaced.

use super::html::{Document, Node, require_single_element};
use super::splice::apply_splices;
use super::{ParseError, article, markup};
use crate::util::text::compute_short_digest;

pub(super) const MARKER_ATTRIBUTE: &str = "data-dormouse";
/// The article text of a person stub that `memhtml sleep` generated, after the name.
const MEMHTML_STUB_SUFFIX: &str = "appears in this agent's memory.";

pub(super) fn compute_text_digest(node: Node<'_>) -> String {
    // Whitespace is left out, because formatters add it between inline elements.
    compute_short_digest(&article::extract_text(node).split_whitespace().collect::<String>(), 8)
}

/// `generated` is the generated section or memhtml's stub paragraph; `nodes` are the user's additions inside it.
struct UserAdditions<'a> {
    generated: Option<Node<'a>>,
    nodes: Vec<Node<'a>>,
}

impl<'a> UserAdditions<'a> {
    fn find(article: Node<'a>) -> Self {
        let is_stub = |node: &Node<'_>| {
            node.get_tag_name() == "p"
                && node.children().count() == 1
                && article::extract_text(*node).ends_with(MEMHTML_STUB_SUFFIX)
        };
        let Some(section) = article.descendants().find(|node| node.get_attribute(MARKER_ATTRIBUTE) == Some("page"))
        else {
            return Self { generated: article.children().find(is_stub), nodes: Vec::new() };
        };
        let blocks = section.children().flat_map(|node| {
            if node.get_attribute(MARKER_ATTRIBUTE) == Some("list") { node.children().collect() } else { vec![node] }
        });
        let is_added = |node: &Node<'_>| match node.as_text() {
            Some(text) => !text.trim().is_empty(),
            None => node.get_attribute(MARKER_ATTRIBUTE) != Some(&compute_text_digest(*node)),
        };
        Self { generated: Some(section), nodes: blocks.filter(is_added).collect() }
    }
}

/// Whether the user has written anything in `article`, whose text is `text`.
pub(super) fn has_additions(article: Node<'_>, text: &str) -> bool {
    let UserAdditions { generated, nodes } = UserAdditions::find(article);
    !nodes.is_empty() || generated.is_none_or(|generated| article::extract_text(generated) != text)
}

pub(super) fn replace_generated_section(source: &str, section: &str) -> Result<String, ParseError> {
    let document = Document::parse(source)?;
    let article = require_single_element(&document, "article")?;
    let mark = require_single_element(&document, "mark")?;
    let UserAdditions { generated, nodes } = UserAdditions::find(article);
    let mut html_before = String::new();
    let mut html_after = String::new();
    for node in nodes {
        let node_html = match (node.as_text(), node.get_tag_name()) {
            (Some(text), _) => format!("<p>{}</p>", markup::escape_text(text.trim())),
            (None, "li") => format!("<ul><li>{}</li></ul>", &source[node.get_inner_range()]),
            (None, "p") => format!("<p>{}</p>", &source[node.get_inner_range()]),
            (None, _) => source[node.get_outer_range()].to_owned(),
        };
        if node.contains(mark) { html_before = node_html + "\n" } else { html_after += &format!("\n{node_html}") }
    }
    // A file has one `<mark>`. If the user wrote or edited it, the generated claim becomes plain text.
    let is_claim_generated = html_before.is_empty() && generated.is_some_and(|generated| generated.contains(mark));
    let section = if is_claim_generated {
        section.to_owned()
    } else {
        section.replacen("<mark>", "", 1).replacen("</mark>", "", 1)
    };
    let (range, html) = match generated {
        Some(generated) => (generated.get_outer_range(), format!("{html_before}{section}{html_after}")),
        None => (article.get_inner_range().end..article.get_inner_range().end, section + "\n"),
    };
    let html = if source.contains("\r\n") { html.replace("\r\n", "\n").replace('\n', "\r\n") } else { html };
    Ok(apply_splices(source, vec![(range, html)]))
}
