//! Parses a memory file. Differences in encoding and formatting are accepted; ambiguous content is rejected.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::article::{self, ContentHash};
use super::head::{parse_managed_link, parse_managed_meta};
use super::href::parse_memory_href;
use super::html::{Document, Node, require_single_element};
use super::{Link, Memory, MemoryState, MemoryType, ParseError, TaskStatus, Variant, generated_section, meta, paths};
use crate::util::encoding::decode;
use crate::util::text::{collapse_whitespace, truncate_at_word};
use crate::util::time::{Time, Zone};
use crate::util::tokenize;

pub const MAX_FILE_BYTES: usize = 4 * 1024 * 1024;
/// The limit for a facet name, a facet value and a concept name.
const MAX_LABEL_CHARS: usize = 200;

#[derive(Clone, Debug)]
pub struct ParsedMemory {
    pub memory: Memory,
    /// The whole article as plain text.
    pub text: String,
    /// Each `<dt>` with its `<dd>`.
    pub facets: Vec<(String, String)>,
    /// `concept:` and `lang:` entities, from `<dfn>` and `<code data-lang>`.
    pub derived_entities: Vec<String>,
    /// Why the stricter memhtml CLI would refuse or warn about this file.
    pub memhtml_warning: Option<String>,
    /// Metas whose values the memhtml CLI refuses or drops, with the spelling that it accepts.
    pub normalized_metas: Vec<(&'static str, String)>,
}

pub fn parse(path: &str, bytes: &[u8]) -> Result<ParsedMemory, ParseError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ParseError::new("it is larger than the limit of 4 MB"));
    }
    let document = Document::parse(&decode(bytes)?)?;
    let article = require_single_element(&document, "article")?;
    if !article.has_end_tag() {
        return Err(ParseError::new("it is cut short: </article> is missing"));
    }
    let title = require_single_element(&document, "title")?;
    if article.contains(title) {
        return Err(ParseError::new("its <title> is inside the <article>, and belongs in the head"));
    }
    let title = collapse_whitespace(&article::extract_text(title));
    let mark = require_single_element(&document, "mark")?;
    let claim = article::extract_claim(mark);
    if title.is_empty() || claim.is_empty() || !article.contains(mark) {
        return Err(ParseError::new("it needs a <title>, and a <mark> inside the <article>, each with text"));
    }
    let mut head = ParsedHead::read(&document, path)?;
    let kind = head.take_required_meta(meta::TYPE)?.parse().expect("validated by ParsedHead::read");
    if (kind == MemoryType::Task) != head.metas.iter().any(|(name, _)| name == meta::TASK_STATUS) {
        return Err(ParseError::new("a task needs memhtml-task-status, and no other type may have it"));
    }
    let status = if paths::is_archived(path) { "archived" } else { "active" };
    if head.take_required_meta(meta::STATUS)? != status {
        head.record_warning(|| format!("its directory makes it {status}, but its {} says otherwise", meta::STATUS));
        head.normalized_metas.push((meta::STATUS, status.to_owned()));
    }
    head.take_meta(meta::CONTENT_HASH);
    let created = head.take_required_time(meta::CREATED)?;
    let updated = head.take_required_time(meta::UPDATED)?;
    let text = article::extract_text(article);
    let mut cites: Vec<String> =
        find_descendants(article, "a").filter_map(|anchor| parse_memory_href(anchor.get_attribute("href")?)).collect();
    cites.sort_unstable();
    cites.dedup();
    let confidence = head.take_meta(meta::CONFIDENCE).and_then(|value| value.parse().ok()).unwrap_or(1.0);
    let importance = head.take_meta(meta::IMPORTANCE).and_then(|value| value.parse().ok()).unwrap_or(5);
    let hash = ContentHash::from_text(&text);
    let mut memory = Memory {
        path: path.to_owned(),
        hash,
        variant: Variant::from_article(article, &text, hash),
        kind,
        title,
        has_body: text != claim,
        has_additions: false,
        terms: tokenize::extract_terms(&claim).into(),
        claim,
        created,
        updated,
        event_time: read_event_time(article),
        confidence,
        importance,
        entities: head.entities.into(),
        tags: head.tags.into(),
        links: head.links.into(),
        cites: cites.into(),
        metas: head.metas.into(),
    };
    // An import in format version 1 wrote the date of a note as midnight UTC.
    let created_date = Time::from(memory.created.to_date(&Zone::UTC));
    if memory.created == created_date && memory.get_meta(meta::SOURCE).is_some() {
        memory.created = created_date;
    }
    memory.has_additions = memory.get_page_kind().is_some() && generated_section::has_additions(article, &text);
    Ok(ParsedMemory {
        memory,
        text,
        facets: extract_facets(article),
        derived_entities: extract_derived_entities(article),
        memhtml_warning: head.warning.or_else(|| find_markup_warning(bytes, &document, article, mark)),
        normalized_metas: head.normalized_metas,
    })
}

/// Returns the article's first `<time>`. In a memory file a time without a zone is UTC, as it is for memhtml.
fn read_event_time(article: Node<'_>) -> Option<Time> {
    let time: Time = find_descendants(article, "time").next()?.get_attribute("datetime")?.parse().ok()?;
    Some(time.resolve_unless_date(&Zone::UTC))
}

fn find_descendants<'a>(parent: Node<'a>, name: &'static str) -> impl Iterator<Item = Node<'a>> {
    parent.descendants().filter(move |node| node.get_tag_name() == name)
}

#[derive(Default)]
struct ParsedHead {
    metas: Vec<(String, String)>,
    entities: Vec<String>,
    tags: Vec<String>,
    links: Vec<Link>,
    warning: Option<String>,
    normalized_metas: Vec<(&'static str, String)>,
}

impl ParsedHead {
    fn read(document: &Document, path: &str) -> Result<Self, ParseError> {
        let mut head = Self::default();
        let mut seen_single_names = Vec::new();
        let mut seen_links = FxHashSet::default();
        for node in document.iter_elements() {
            if let Some((name, value)) = parse_managed_meta(node) {
                head.add_meta(&name, value, node.get_attribute("content"), &mut seen_single_names)?;
            } else if let Some(link) = parse_managed_link(node) {
                if link.target != path && seen_links.insert(link.clone()) {
                    head.links.push(link);
                }
            } else if node.get_tag_name() == "link"
                && node.get_attribute("rel").is_some_and(|rel| rel.starts_with("memhtml-"))
            {
                head.record_warning(|| {
                    "a memhtml link has an unknown rel, or an href that is not a /path inside the store".to_owned()
                });
            }
        }
        Ok(head)
    }

    /// `value` is `raw_value` trimmed. `seen_single_names` holds the single-valued metas that were already added.
    fn add_meta(
        &mut self,
        name: &str,
        value: &str,
        raw_value: Option<&str>,
        seen_single_names: &mut Vec<&'static str>,
    ) -> Result<(), ParseError> {
        let Some(&known_name) = meta::WRITE_ORDER.iter().find(|known_name| **known_name == name) else {
            if name.starts_with("memhtml-") {
                self.record_warning(|| format!("{:?} is not a memhtml meta", truncate_at_word(name, 60)));
            }
            self.metas.push((name.to_owned(), value.to_owned()));
            return Ok(());
        };
        let normalized = match normalize_meta_value(known_name, value) {
            Ok(Some(normalized)) => normalized,
            Ok(None) => return Ok(()),
            // memhtml drops these two. The warning is recorded so that importance "80" does not become 5 and decay.
            Err(error) if [meta::IMPORTANCE, meta::CONFIDENCE].contains(&known_name) => {
                self.record_warning(|| error.to_string());
                self.metas.push((meta::PARSE_WARNING.to_owned(), error.0));
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        if !meta::is_repeatable(known_name) {
            if seen_single_names.contains(&known_name) {
                if !self.metas.iter().any(|(name, first)| name == known_name && *first == normalized) {
                    return Err(ParseError(format!("it has two different values for {known_name}; keep one")));
                }
                self.record_warning(|| format!("{known_name} appears twice"));
                return Ok(());
            }
            seen_single_names.push(known_name);
            let is_strictly_parsed = meta::TIME_METAS.contains(&known_name)
                || [meta::TYPE, meta::STATUS, meta::TASK_STATUS].contains(&known_name);
            let is_padded = raw_value != Some(value);
            if normalized != value || (is_strictly_parsed && is_padded) {
                self.record_warning(|| format!("{known_name} should be written {normalized:?}"));
                self.normalized_metas.push((known_name, normalized.to_string()));
            }
        }
        match known_name {
            meta::ENTITY => self.entities.push(normalized.into_owned()),
            meta::TAG => self.tags.push(normalized.into_owned()),
            _ => self.metas.push((known_name.to_owned(), normalized.into_owned())),
        }
        Ok(())
    }

    fn record_warning(&mut self, format_warning: impl FnOnce() -> String) {
        self.warning.get_or_insert_with(format_warning);
    }

    fn take_meta(&mut self, name: &str) -> Option<String> {
        let index = self.metas.iter().position(|(key, _)| key == name)?;
        Some(self.metas.remove(index).1)
    }

    fn take_required_time(&mut self, name: &str) -> Result<Time, ParseError> {
        Ok(self.take_required_meta(name)?.parse().expect("validated by ParsedHead::read"))
    }

    fn take_required_meta(&mut self, name: &str) -> Result<String, ParseError> {
        self.take_meta(name).ok_or_else(|| ParseError(format!("it has no {name} meta")))
    }
}

/// Returns `value` as memhtml writes it, or `None` if it is empty.
fn normalize_meta_value<'a>(name: &str, value: &'a str) -> Result<Option<Cow<'a, str>>, ParseError> {
    if value.is_empty() {
        return Ok(None);
    }
    let invalid_value_error = |expected: &str| {
        ParseError(format!("its {name} is {:?}, which is not {expected}", truncate_at_word(value, 40)))
    };
    let parse_number = || value.replace(',', ".").parse::<f64>().ok();
    let normalized = match name {
        meta::TYPE => value
            .replace(['-', ' '], "_")
            .parse::<MemoryType>()
            .map_err(|_| invalid_value_error("a memory type"))?
            .to_string(),
        meta::STATUS => value
            .parse()
            .ok()
            .filter(|state: &MemoryState| *state != MemoryState::Decaying)
            .ok_or_else(|| invalid_value_error("active or archived"))?
            .to_string(),
        meta::TASK_STATUS => {
            value.parse::<TaskStatus>().map_err(|_| invalid_value_error("todo, doing, blocked or done"))?.to_string()
        }
        meta::CONFIDENCE if parse_number().is_some_and(|number| (0.0..=1.0).contains(&number)) => {
            value.replace(',', ".")
        }
        meta::CONFIDENCE => return Err(invalid_value_error("a number from 0 to 1")),
        meta::IMPORTANCE => parse_number()
            .filter(|number| number.fract() == 0.0 && (1.0..=10.0).contains(number))
            .ok_or_else(|| invalid_value_error("a whole number from 1 to 10"))?
            .to_string(),
        _ if meta::TIME_METAS.contains(&name) => {
            let time: Time =
                value.parse().map_err(|_| invalid_value_error("a time like 2027-01-31 or 2027-01-31T09:30:00Z"))?;
            if is_memhtml_time(value) { return Ok(Some(Cow::Borrowed(value))) } else { time.to_string() }
        }
        _ => return Ok(Some(Cow::Borrowed(value))),
    };
    Ok(Some(Cow::Owned(normalized)))
}

/// `value` must already have parsed as a time.
fn is_memhtml_time(value: &str) -> bool {
    matches!(
        value.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _]
            | [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _, b'Z']
    )
}

fn find_markup_warning(bytes: &[u8], document: &Document, article: Node<'_>, mark: Node<'_>) -> Option<String> {
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        return Some("it is saved as UTF-16".to_owned());
    }
    for node in document.iter_elements() {
        if matches!(node.get_tag_name(), "script" | "style") {
            return Some(format!("it has a <{}>", node.get_tag_name()));
        }
        if let Some(name) =
            node.list_attribute_names().find(|name| matches!(*name, "class" | "style") || name.starts_with("on"))
        {
            return Some(format!("it has a {:?} attribute", truncate_at_word(name, 40)));
        }
    }
    let first_block = article.descendants().find(|node| matches!(node.get_tag_name(), "p" | "li"));
    if !first_block.is_some_and(|first_block| first_block.contains(mark)) {
        return Some("its <mark> is not in the article's first <p> or <li>".to_owned());
    }
    let mut figure: Option<Node<'_>> = None;
    for node in article.descendants() {
        let is_in_figure = figure.is_some_and(|figure| figure.contains(node));
        match node.get_tag_name() {
            "figure" if !is_in_figure => figure = Some(node),
            "aside" | "details" if node.contains(mark) => {
                return Some(format!("its <mark> is inside <{}>", node.get_tag_name()));
            }
            "time"
                if !node
                    .get_attribute("datetime")
                    .is_some_and(|time| time.parse::<Time>().is_ok() && is_memhtml_time(time)) =>
            {
                return Some("a <time> has no datetime like 2027-01-31 or 2027-01-31T09:30:00Z".to_owned());
            }
            "div" | "span" if is_in_figure => {}
            "" | "dl" | "dt" | "dd" | "figure" | "figcaption" | "details" | "summary" | "aside" | "section" | "pre"
            | "table" | "caption" | "thead" | "tbody" | "tr" | "th" | "td" | "p" | "ul" | "ol" | "li" | "address" => {}
            name if article::is_inline(name) && name != "span" => {}
            name => return Some(format!("<{}> is not part of the format", truncate_at_word(name, 40))),
        }
    }
    None
}

fn extract_label(node: Node<'_>) -> String {
    truncate_at_word(&collapse_whitespace(&article::extract_text(node)), MAX_LABEL_CHARS)
}

fn extract_facets(article: Node<'_>) -> Vec<(String, String)> {
    let mut facets = Vec::new();
    for list in find_descendants(article, "dl") {
        let mut name = String::new();
        for item in list.children() {
            match item.get_tag_name() {
                "dt" => name = extract_label(item),
                "dd" if !name.is_empty() => facets.push((name.clone(), extract_label(item))),
                _ => {}
            }
        }
    }
    facets
}

fn extract_derived_entities(article: Node<'_>) -> Vec<String> {
    let concepts = find_descendants(article, "dfn").map(|dfn| format!("concept:{}", extract_label(dfn)));
    let languages = find_descendants(article, "code")
        .filter_map(|code| Some(format!("lang:{}", code.get_attribute("data-lang")?.to_lowercase())));
    concepts.chain(languages).collect()
}
