//! Renders plain text as HTML, with the same escaping as memhtml.

use super::href::encode_href;
use super::{Link, Memory};
use crate::util::time::{Time, Zone};

pub fn escape_text(plain: &str) -> String {
    html_escape::encode_text(plain).replace('\u{a0}', "&nbsp;")
}

/// Escapes `plain` for a double-quoted attribute value.
pub fn escape_attribute(plain: &str) -> String {
    let mut escaped = String::with_capacity(plain.len());
    for c in plain.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '"' => escaped.push_str("&quot;"),
            '\u{a0}' => escaped.push_str("&nbsp;"),
            '\r' => escaped.push_str("&#13;"),
            '\n' => escaped.push_str("&#10;"),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Renders an `<a>` that links to the memory at `path`.
pub fn render_anchor(path: &str, label: &str) -> String {
    format!("<a href=\"{}\">{}</a>", escape_attribute(&encode_href(path)), escape_text(label))
}

/// Whether `name` may be a `data-lang`.
pub fn is_language(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_+#.-".contains(c);
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}

pub fn render_date(time: Time, zone: &Zone) -> String {
    format!("<time datetime=\"{0}\">{0}</time>", time.to_date(zone))
}

/// Returns the words that follow a page's quotation of `memory`; empty unless it has expired.
pub fn get_expiry_note(memory: &Memory, now: Time, zone: &Zone) -> &'static str {
    if memory.is_expired(now, zone) { " (expired)" } else { "" }
}

pub(super) fn render_meta_tag(name: &str, value: &str) -> String {
    format!("<meta name=\"{}\" content=\"{}\">", escape_attribute(name), escape_attribute(value))
}

pub(super) fn render_link_tag(link: &Link) -> String {
    format!("<link rel=\"{}\" href=\"/{}\">", link.rel.to_token(), escape_attribute(&link.target))
}

/// Renders a complete file. `head` and `body` are HTML in which every line ends with a line break.
pub fn render_document(title: &str, head: &str, body: &str) -> String {
    let title = escape_text(title);
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n<title>{title}</title>\n{head}</head>\n<body>\n{body}</body>\n</html>\n"
    )
}
