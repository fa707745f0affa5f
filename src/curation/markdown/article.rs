//! Renders Markdown as the content of a memory's `<article>`, using only the elements that the format allows.

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};
use rustc_hash::FxHashSet;

use crate::domain::format::markup;
use crate::util::redact::redact;
use crate::util::text::collapse_whitespace;
use crate::util::tokenize;

/// If the opening sentence is longer, the title is used as the claim.
const MAX_CLAIM_BYTES: usize = 600;

/// Parses a note's `body`. Keeps text that Markdown would drop: excess table cells and unused link definitions.
pub(super) fn parse_events(body: &str) -> Vec<Event<'_>> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_WIKILINKS | Options::ENABLE_FOOTNOTES | Options::ENABLE_MATH;
    let parser = Parser::new_ext(body, options);
    let mut definitions: Vec<_> =
        parser.reference_definitions().iter().map(|(_, link)| (link.span.clone(), link.dest.to_string())).collect();
    let mut events = Vec::new();
    let mut cell_end = 0;
    let mut targets = FxHashSet::default();
    for (event, range) in parser.into_offset_iter() {
        match &event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) if !definitions.is_empty() => {
                targets.insert(dest_url.to_string());
            }
            Event::End(TagEnd::TableCell) => cell_end = range.end,
            // A row may have more cells than the table's header.
            Event::End(TagEnd::TableRow) => {
                let excess = body.get(cell_end..range.end).unwrap_or("").trim_matches(['|', ' ', '\t', '\n']);
                if !excess.is_empty() {
                    events.extend(wrap_in_tag(Tag::TableCell, excess));
                }
            }
            _ => {}
        }
        events.push(event);
    }
    definitions.sort_by_key(|(range, _)| range.start);
    for (range, _) in definitions.into_iter().filter(|(_, target)| !targets.contains(target)) {
        events.extend(wrap_in_tag(Tag::Paragraph, &body[range]));
    }
    let redact_event = |event| match event {
        // Escapes can hide a credential from the pass over the whole file.
        Event::Text(text) if text.len() >= 16 => Event::Text(redact(&text).into_owned().into()),
        other => other,
    };
    TextMergeStream::new(events.into_iter()).map(redact_event).collect()
}

fn wrap_in_tag<'a>(tag: Tag<'a>, text: &'a str) -> [Event<'a>; 3] {
    let end = Event::End(tag.to_end());
    [Event::Start(tag), Event::Text(text.into()), end]
}

/// Returns the change in nesting depth that `event` causes.
pub(super) fn get_depth_delta(event: &Event<'_>) -> isize {
    match event {
        Event::Start(_) => 1,
        Event::End(_) => -1,
        _ => 0,
    }
}

pub(super) fn to_plain_text(events: &[Event<'_>]) -> String {
    let fragments = events.iter().map(|event| match event {
        Event::Text(text) | Event::Code(text) | Event::InlineMath(text) | Event::Html(text) => text,
        Event::Start(tag) if is_inline(tag.to_end()) => "",
        Event::End(tag) if is_inline(*tag) => "",
        _ => " ",
    });
    collapse_whitespace(&fragments.collect::<String>())
}

pub(super) fn is_inline(tag: TagEnd) -> bool {
    matches!(tag, TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image)
}

/// Returns the HTML of `events` with the opening sentence marked as the claim, and that sentence as plain text. Returns
/// `None` if `events` do not open with a usable sentence.
pub(super) fn render_with_opening_claim(events: &[Event<'_>]) -> Option<(String, String)> {
    let [Event::Start(Tag::Paragraph), inline @ ..] = events else { return None };
    let mut claim = Vec::new();
    let mut rest = Vec::new();
    let mut depth = 0;
    for (index, event) in inline.iter().enumerate() {
        depth += get_depth_delta(event);
        if depth < 0 {
            rest.extend_from_slice(&inline[index..]);
            break;
        }
        if let (0, Event::Text(text)) = (depth, event)
            && let Some(first) = tokenize::split_sentences(text).next().filter(|first| first.len() < text.trim().len())
        {
            let (head, tail) = text.split_at(text.len() - text.trim_start().len() + first.len());
            claim.push(Event::Text(head.into()));
            rest.push(Event::Text(tail.into()));
            rest.extend_from_slice(&inline[index + 1..]);
            break;
        }
        claim.push(event.clone());
    }
    // The format leaves code out of a claim.
    let has_words =
        claim.iter().any(|event| matches!(event, Event::Text(text) if tokenize::split_words(text).next().is_some()));
    let sentence = to_plain_text(&claim);
    (has_words && sentence.len() <= MAX_CLAIM_BYTES)
        .then(|| (format!("<p><mark>{}</mark>{}", render_html(&claim), render_html(&rest)), sentence))
}

pub(super) fn render_html(events: &[Event<'_>]) -> String {
    let mut html = String::new();
    let mut cell_tag = "td";
    for event in events {
        match event {
            Event::Start(tag) => {
                if *tag == Tag::TableHead {
                    cell_tag = "th";
                }
                html += &render_start_tag(tag, cell_tag);
            }
            Event::End(TagEnd::TableCell) => html += &format!("</{cell_tag}>"),
            Event::End(tag) => {
                if *tag == TagEnd::TableHead {
                    cell_tag = "td";
                }
                html += render_end_tag(*tag);
            }
            Event::InlineHtml(tag) if matches!(&**tag, "<br>" | "<br/>" | "<br />") => html.push('\n'),
            // HTML in a note is shown as text, and never becomes markup.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => html += &markup::escape_text(text),
            Event::Code(code) => html += &format!("<code>{}</code>", markup::escape_text(code)),
            Event::InlineMath(math) => html += &format!("${}$", markup::escape_text(math)),
            Event::DisplayMath(math) => html += &format!("$${}$$", markup::escape_text(math)),
            Event::FootnoteReference(label) => html += &format!("[^{}]", markup::escape_text(label)),
            Event::SoftBreak | Event::HardBreak => html.push('\n'),
            Event::Rule | Event::TaskListMarker(_) => {}
        }
    }
    html
}

fn render_start_tag(tag: &Tag<'_>, cell_tag: &str) -> String {
    let start_tag = match tag {
        Tag::Link { link_type, dest_url, title, .. } | Tag::Image { link_type, dest_url, title, .. } => {
            return render_anchor(*link_type, dest_url, title);
        }
        Tag::CodeBlock(CodeBlockKind::Fenced(info)) if let Some(language) = parse_code_language(info) => {
            return format!("<pre><code data-lang=\"{language}\">");
        }
        Tag::List(Some(start)) if *start != 1 => return format!("<ol start=\"{start}\">\n"),
        Tag::FootnoteDefinition(label) => return format!("<aside>[^{}]: ", markup::escape_text(label)),
        Tag::TableCell => return format!("<{cell_tag}>"),
        Tag::Paragraph | Tag::HtmlBlock => "<p>",
        Tag::Heading { .. } => "<p><strong>",
        Tag::BlockQuote(_) => "<aside>\n",
        Tag::CodeBlock(_) => "<pre><code>",
        Tag::List(Some(_)) => "<ol>\n",
        Tag::List(None) => "<ul>\n",
        Tag::Item => "<li>",
        Tag::Table(_) => "<table>\n",
        Tag::TableHead => "<thead><tr>",
        Tag::TableRow => "<tr>",
        Tag::Emphasis => "<em>",
        Tag::Strong => "<strong>",
        _ => "",
    };
    start_tag.to_owned()
}

fn render_end_tag(tag: TagEnd) -> &'static str {
    match tag {
        TagEnd::Link | TagEnd::Image => "</a>",
        TagEnd::Paragraph | TagEnd::HtmlBlock => "</p>\n",
        TagEnd::Heading(_) => "</strong></p>\n",
        TagEnd::BlockQuote(_) | TagEnd::FootnoteDefinition => "</aside>\n",
        TagEnd::CodeBlock => "</code></pre>\n",
        TagEnd::List(true) => "</ol>\n",
        TagEnd::List(false) => "</ul>\n",
        TagEnd::Item => "</li>\n",
        TagEnd::Table => "</tbody></table>\n",
        TagEnd::TableHead => "</tr></thead>\n<tbody>\n",
        TagEnd::TableRow => "</tr>\n",
        TagEnd::Emphasis => "</em>",
        TagEnd::Strong => "</strong>",
        _ => "",
    }
}

fn parse_code_language(info: &str) -> Option<&str> {
    info.split([' ', ',']).next().filter(|name| markup::is_language(name))
}

/// Only web and mail addresses get an `href`. Any other `target` is kept in the `title` attribute.
fn render_anchor(link_type: LinkType, target: &str, title: &str) -> String {
    let target = if link_type == LinkType::Email { format!("mailto:{target}") } else { target.to_owned() };
    let has_allowed_scheme = ["https://", "http://", "mailto:"].iter().any(|scheme| target.starts_with(scheme));
    let target = markup::escape_attribute(&target);
    let title = markup::escape_attribute(title);
    match (has_allowed_scheme, title.as_str()) {
        (true, "") => format!("<a href=\"{target}\">"),
        (true, _) => format!("<a href=\"{target}\" title=\"{title}\">"),
        (false, _) => format!("<a title=\"{}\">", [target, title].join(" ").trim_end()),
    }
}
