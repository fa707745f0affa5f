//! Splits an article into passages, which delimit sentences that have no final punctuation.

use super::html::{Document, Node, require_single_element};
use super::{ParseError, article};
use crate::util::encoding::decode;
use crate::util::text::collapse_whitespace;

/// Returns the text of each paragraph, item, quotation, table row and line of code in a memory file.
///
/// A `<cite>` is left out: it names the speaker, note or heading, which is not what the memory says.
pub fn read_passages(bytes: &[u8]) -> Result<Vec<String>, ParseError> {
    let document = Document::parse(&decode(bytes)?)?;
    let mut text = String::new();
    collect_text(require_single_element(&document, "article")?, &mut text);
    Ok(text.lines().map(collapse_whitespace).filter(|passage| !passage.is_empty()).collect())
}

fn collect_text(parent: Node<'_>, text: &mut String) {
    for node in parent.children() {
        match (node.as_text(), node.get_tag_name()) {
            (Some(node_text), _) => text.push_str(&node_text.replace('\n', " ")),
            (None, "pre") => text.extend(["\n", &article::extract_text(node), "\n"]),
            (None, "cite") => text.push('\n'),
            // An import closes a note with a line that gives its title, type and day.
            (None, "p") if is_source_line(node) => {}
            (None, name) => {
                let separator = match name {
                    "td" | "th" | "dt" | "dd" => " ",
                    name if name != "q" && article::is_inline(name) => "",
                    _ => "\n",
                };
                text.push_str(separator);
                collect_text(node, text);
                text.push_str(separator);
            }
        }
    }
}

fn is_source_line(paragraph: Node<'_>) -> bool {
    let is_label = |node: Node<'_>| match node.as_text().map(str::trim) {
        Some(text) => text.is_empty() || (text.starts_with('(') && text.ends_with(')')),
        None => matches!(node.get_tag_name(), "cite" | "time"),
    };
    paragraph.children().all(is_label)
}
