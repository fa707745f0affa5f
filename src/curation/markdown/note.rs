//! Parses one Markdown file into the memories that it contains.

use pulldown_cmark::{Event, HeadingLevel, Tag, TagEnd};
use rustc_hash::FxHashSet;
use unicode_normalization::UnicodeNormalization;

use super::entries::{self, NoteEntry};
use super::front_matter::FrontMatter;
use super::layout::{self, FileRole};
use super::{article, references};
use crate::domain::format::{Draft, LinkRelation, MemoryType, entity, markup, meta, paths};
use crate::util::encoding;
use crate::util::redact::redact;
use crate::util::text::{collapse_whitespace, strip_control_sequences, truncate_at_word};
use crate::util::time::{Time, Zone};
use crate::util::tokenize;

const MAX_TITLE_CHARS: usize = 100;
const MAX_FALLBACK_CLAIM_CHARS: usize = 240;
/// The limit on each of tags, aliases and links. Any others remain only in the text.
const MAX_LABELS: usize = 200;

/// A memory read from a note.
#[derive(Clone, Debug)]
pub struct Note {
    /// The path of its file, relative to the note directory.
    pub file: String,
    pub draft: Draft,
    /// The article of `draft` as plain text, once the directory reader has validated it.
    pub text: String,
    /// Whether it is all of its file, and not one entry of many.
    pub is_whole_file: bool,
    /// Whether the note is marked as obsolete.
    pub is_retired: bool,
    /// The keys by which other notes may link to it, apart from its file's name.
    pub link_keys: Vec<String>,
    /// The keys of the notes that it links to.
    pub links: Vec<(LinkRelation, String)>,
    /// The file that this entry was copied from.
    pub copy_of: Option<String>,
}

/// A file to read, and the dates to use if it gives none.
pub(crate) struct NoteSource<'a> {
    pub file: &'a str,
    pub role: FileRole,
    pub created: Time,
    pub modified: Time,
    /// The zone of times that the file gives without one.
    pub zone: &'a Zone,
}

/// Parses `bytes` into notes. The error is the reason why the file cannot be read.
pub(crate) fn parse_notes(
    source: &NoteSource<'_>,
    bytes: &[u8],
    warnings: &mut Vec<String>,
) -> Result<Vec<Note>, String> {
    let text = encoding::decode(bytes).map_err(|cause| cause.to_string())?.replace("\r\n", "\n").replace('\r', "\n");
    // The same note saved on another system, or pasted from a browser, must not become a new version.
    let text: String = strip_control_sequences(&text).replace('\u{a0}', " ").nfc().collect();
    let text = redact(&text);
    let (fields, body) = FrontMatter::split(&text)?;
    let metadata = NoteMetadata::new(source, fields, warnings);
    let body = entries::strip_generated_blocks(body);
    let events = article::parse_events(&body);
    let mut entries = if source.role == FileRole::Note { Vec::new() } else { entries::split_entries(&events) };
    let has_index_lines = source.role == FileRole::Index && entries.iter().any(NoteEntry::is_index_line);
    // A note that merely happens to be called "index" stays whole.
    if source.role == FileRole::Note
        || source.role == FileRole::Index && !has_index_lines && metadata.stem.to_lowercase() != "memory"
    {
        return Ok(metadata.build_file_note(source, &events).into_iter().collect());
    }
    let is_about_the_index = |entry: &NoteEntry<'_>| {
        let text = article::to_plain_text(&entry.events).to_lowercase();
        !entry.is_list_item && ["index", "this file", "memories", "memory file"].iter().any(|word| text.contains(word))
    };
    entries.retain(|entry| {
        !entry.is_promotion_candidate() && !(has_index_lines && (entry.is_index_line() || is_about_the_index(entry)))
    });
    Ok(entries.iter().map(|entry| metadata.build_entry_note(source, entry)).collect())
}

/// The metadata from the front matter and the file name.
struct NoteMetadata {
    stem: String,
    title: Option<String>,
    description: Option<String>,
    permalink: Option<String>,
    aliases: Vec<String>,
    /// The `type` field, in lower case.
    declared_type: Option<String>,
    /// The day that a daily note is about.
    day: Option<Time>,
    other_fields: Vec<(String, String)>,
    /// The type, dates, tags and metas that all of the file's memories share.
    template: Draft,
}

impl NoteMetadata {
    fn new(source: &NoteSource<'_>, mut fields: FrontMatter, warnings: &mut Vec<String>) -> Self {
        let name = paths::get_file_name(source.file);
        let day = layout::parse_file_name_date(source.file);
        let declared_date = fields
            .take_date(&["created", "created_at", "date created", "date_created", "date"], source.zone, warnings)
            .or(day);
        let modified = fields.take_date(
            &["modified", "updated", "updated_at", "date modified", "date_modified"],
            source.zone,
            warnings,
        );
        let created = declared_date.or(modified).unwrap_or(source.created);
        let declared_type = fields.take_text(&["type"]).map(|word| word.to_lowercase()).filter(|word| word != "note");
        let kind = declared_type
            .as_deref()
            .and_then(layout::parse_declared_type)
            .unwrap_or(layout::infer_type_from_path(source.file));
        let mut template = Draft::new(kind, "", String::new(), created);
        template.updated = modified.or(declared_date).unwrap_or(source.modified).max(created);
        let tags = fields.take_list(&["tags", "tag"]);
        template.tags = tags.iter().flat_map(|tags| tags.split('#')).map(collapse_whitespace).collect();
        // A clipped web page is third-party text, whatever type it declares.
        if template.tags.iter().any(|tag| tag == "clippings") {
            template.kind = MemoryType::Semantic;
            template.metas.push((meta::UNTRUSTED, "a clipped web page".to_owned()));
        }
        if let Some(word) = &declared_type
            && word.parse() != Ok(template.kind)
        {
            template.tags.push(word.clone());
        }
        if let Some(session) = fields.take_text(&["originsessionid"]) {
            template.metas.push((meta::SESSION, session));
        }
        for ignored_key in ["node_type", "cssclasses", "cssclass", "read_only", "limit"] {
            fields.take_text(&[ignored_key]);
        }
        Self {
            stem: name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned(),
            title: fields.take_text(&["title", "name"]),
            description: fields.take_text(&["description", "summary"]),
            permalink: fields.take_text(&["permalink"]),
            aliases: fields.take_list(&["aliases", "alias"]),
            declared_type,
            day,
            other_fields: fields.into_remaining_fields(),
            template,
        }
    }

    /// Builds one note from the whole file. Returns `None` if the file has no content.
    fn build_file_note(&self, source: &NoteSource<'_>, events: &[Event<'_>]) -> Option<Note> {
        let (heading, rest) = split_opening_heading(events);
        let title = self.title.clone().or(heading.clone()).unwrap_or(self.stem.clone());
        let body = if heading.as_ref() == Some(&title) { rest } else { events };
        if body.is_empty() && self.description.is_none() && self.other_fields.is_empty() && heading.is_none() {
            return None;
        }
        let html = match &self.description {
            Some(description) => render_with_claim(description, body),
            None => article::render_with_opening_claim(body)
                .map_or_else(|| render_with_claim(&build_fallback_claim(&title, body), body), |(html, _)| html),
        };
        let mut note = self.build_note(
            source,
            &title,
            html + &render_facets(&self.other_fields),
            std::slice::from_ref(&title),
            events,
        );
        note.is_whole_file = true;
        note.link_keys = [&title]
            .into_iter()
            .chain(&self.permalink)
            .chain(&self.aliases)
            .map(|name| references::to_link_key(name))
            .collect();
        note.links.extend(self.other_fields.iter().flat_map(|(_, value)| references::extract_field_links(value)));
        note.links.truncate(MAX_LABELS);
        note.draft.metas.extend(self.aliases.iter().take(MAX_LABELS).map(|alias| (meta::ALIAS, alias.clone())));
        if self.declared_type.as_deref() == Some(entity::PERSON) {
            note.draft.entities.push(format!("{}:{}", entity::PERSON, note.draft.title));
        }
        Some(note)
    }

    fn build_entry_note(&self, source: &NoteSource<'_>, entry: &NoteEntry<'_>) -> Note {
        // A heading that only names the file says nothing about the entry.
        let is_informative = |heading: &&String| {
            let heading = heading.to_lowercase();
            let is_file_name =
                heading == self.stem.to_lowercase() || heading.contains(".md") || heading.ends_with("term memory");
            !is_file_name && !heading.starts_with("promoted from short-term memory")
        };
        let headings: Vec<String> = entry.headings.iter().filter(is_informative).cloned().collect();
        let (html, claim) = article::render_with_opening_claim(&entry.events).unwrap_or_else(|| {
            let claim = headings
                .last()
                .cloned()
                .unwrap_or_else(|| truncate_at_word(&article::to_plain_text(&entry.events), MAX_TITLE_CHARS));
            (render_with_claim(&claim, &entry.events), claim)
        });
        let mut note = self.build_note(source, claim.trim_end_matches('.'), html, &headings, &entry.events);
        if let Some(observed) =
            entry.get_observed_time().or(entry.get_promotion_source().and_then(layout::parse_file_name_date))
        {
            note.draft.created = observed.resolve_unless_date(source.zone);
            note.draft.updated = note.draft.created;
        }
        note.draft.importance = entry
            .get_annotation("importance")
            .and_then(|value| value.parse().ok())
            .filter(|value| (1..=10).contains(value));
        note.is_retired = source.role == FileRole::Retired || entry.get_annotation("status") == Some("superseded");
        note.copy_of = entry.get_promotion_source().map(str::to_owned);
        note
    }

    /// The article's footer contains `context`, the declared type and the day. Equal texts about different subjects
    /// thus stay different memories, and a note that changes its type is a new version.
    fn build_note(
        &self,
        source: &NoteSource<'_>,
        title: &str,
        html: String,
        context: &[String],
        events: &[Event<'_>],
    ) -> Note {
        let citation =
            (!context.is_empty()).then(|| format!("<cite>{}</cite>", markup::escape_text(&context.join(" › "))));
        let footer: Vec<String> = citation
            .into_iter()
            .chain(self.declared_type.iter().map(|word| format!("({})", markup::escape_text(word))))
            .chain(self.day.map(|day| markup::render_date(day, source.zone)))
            .collect();
        let mut draft = self.template.clone();
        draft.title = truncate_at_word(&collapse_whitespace(title), MAX_TITLE_CHARS);
        draft.article =
            if footer.is_empty() { html.trim_end().to_owned() } else { format!("{html}<p>{}</p>", footer.join(" ")) };
        draft.tags.extend(references::extract_tags(events));
        draft.tags = deduplicate_tags(draft.tags);
        let mut links = references::extract_links(events);
        links.truncate(MAX_LABELS);
        let file = source.file.to_owned();
        Note {
            file,
            draft,
            text: String::new(),
            is_whole_file: false,
            is_retired: false,
            link_keys: Vec::new(),
            links,
            copy_of: None,
        }
    }
}

/// Returns the first `MAX_LABELS` non-empty `tags` that are distinct, ignoring case.
fn deduplicate_tags(tags: Vec<String>) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let mut distinct = Vec::new();
    for tag in tags {
        if tag.is_empty() || distinct.len() >= MAX_LABELS {
            continue;
        }
        if seen.insert(tokenize::fold_case(&tag)) {
            distinct.push(tag);
        }
    }
    distinct
}

/// Returns the text of a leading first-level heading, if any, and the remaining events.
fn split_opening_heading<'e, 'a>(events: &'e [Event<'a>]) -> (Option<String>, &'e [Event<'a>]) {
    let starts_with_heading =
        matches!(events.first(), Some(Event::Start(Tag::Heading { level: HeadingLevel::H1, .. })));
    let end = events.iter().position(|event| starts_with_heading && matches!(event, Event::End(TagEnd::Heading(_))));
    match end.map(|end| (article::to_plain_text(&events[..end]), &events[end + 1..])) {
        Some((heading, rest)) if !heading.is_empty() => (Some(heading), rest),
        _ => (None, events),
    }
}

/// Builds the claim of a note without an opening sentence, from `title` and the first sentence in `body`.
fn build_fallback_claim(title: &str, body: &[Event<'_>]) -> String {
    let start = body.iter().position(|event| matches!(event, Event::Start(Tag::Paragraph | Tag::Item)));
    let content = start.map_or(&[][..], |start| &body[start + 1..]);
    let length = content
        .iter()
        .position(|event| matches!(event, Event::Start(Tag::List(_)) | Event::End(TagEnd::Paragraph | TagEnd::Item)));
    let text = article::to_plain_text(&content[..length.unwrap_or(0)]);
    let first = tokenize::split_sentences(&text).next();
    truncate_at_word(&first.map_or(title.to_owned(), |first| format!("{title}: {first}")), MAX_FALLBACK_CLAIM_CHARS)
}

fn render_with_claim(claim: &str, body: &[Event<'_>]) -> String {
    format!("<p><mark>{}</mark></p>\n{}", markup::escape_text(claim), article::render_html(body))
}

fn render_facets(fields: &[(String, String)]) -> String {
    let rows = fields
        .iter()
        .map(|(key, value)| format!("<dt>{}</dt><dd>{}</dd>\n", markup::escape_text(key), markup::escape_text(value)));
    if fields.is_empty() { String::new() } else { format!("<dl>\n{}</dl>\n", rows.collect::<String>()) }
}
