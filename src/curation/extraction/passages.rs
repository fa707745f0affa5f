//! Splits an event into passages by provenance. Trust depends on the origin of a text, never on its content.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use super::cues::is_sentence_label;
use super::elements::{Origin, Tag, find_tags, split_pastes};
use crate::domain::context_pack::PackSection;
use crate::domain::event::{Event, EventType};

use super::elements::remove_wrappers;

/// The limit on the typed text of one event that is distilled, and separately on its pasted text.
/// The remainder is only stored.
pub(crate) const MAX_READ_BYTES: usize = 64 * 1024;

pattern!(LIST_MARKER, r"^(?:(?:[-*+•]|\d{1,3}[.)])\s+)?(?:\[[^\]]{1,40}\]:?\s+)*");
pattern!(SPEAKER, r"^\**(\p{Lu}[\w.'-]*(?: \p{Lu}[\w.'-]*){0,2}|user|human|assistant|tool)\**[:：]\**\s+");
pattern!(PACK_LABEL, r"\[untrusted\]|\[[\d :-]+ (?:message\.\w+|tool\.\w+|system)\]");
pattern!(CONTROL_SEQUENCE, r"\x1b\[[0-9;?]*[A-Za-z]|[\p{Cc}&&[^\t\n\r]]");
pattern!(
    REPORTED_SPEECH,
    r"(?i)\b(?:pages?|site|website|e-?mail|mail|article|post|readme|docs?|document|file|comment|ticket|issue|message|output|results?|tool|it|this)\b[^.!?]{0,60}?\b(?:says|said|reads|states|wrote|contains|returned|shows)\b(?: that\b|[:,])?|\b(?:pages?|site|website|e-?mail|article|post|readme|document|output|found this|got this|pasted?|copied|forwarded|quot(?:e|ed|ing)|summari[sz]e|translate|according to)\b[^.!?:]{0,60}:(?:\s|$)|\b(?:says|said|wrote|writes):|-{3,} ?(?:forwarded|original) message ?-{3,}|\baccording to\b[^,.]{1,60},"
);
pattern!(QUOTATION, r#"["“]([^"“”]*[.!][^"“”]* [^"“”]*|[^"“”]* [^"“”]*[.!])["”]"#);

/// From the most trusted to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    User,
    Agent,
    Quoted,
    Tool,
}

impl Provenance {
    pub fn from_event(event: &Event) -> Self {
        let by_type = match event.sent.event_type {
            EventType::MessageIn => Self::User,
            EventType::MessageOut | EventType::System => Self::Agent,
            EventType::ToolCall | EventType::ToolResult => Self::Tool,
        };
        let by_role = event.sent.role.as_deref().and_then(Self::from_label).unwrap_or(Self::User);
        let is_flagged = event.sent.meta.get("untrusted").is_some_and(|flag| *flag == true);
        by_type.max(by_role).max(if is_flagged { Self::Quoted } else { Self::User })
    }

    /// Returns the provenance for a role or speaker `label`, or `None` if it is a name.
    pub fn from_label(label: &str) -> Option<Self> {
        match label.to_lowercase().as_str() {
            "user" | "human" | "me" => Some(Self::User),
            "assistant" | "agent" | "ai" | "bot" | "model" | "system" | "claude" | "codex" => Some(Self::Agent),
            "tool" | "function" | "output" | "stdout" | "stderr" | "observation" => Some(Self::Tool),
            _ => None,
        }
    }

    /// Returns why a memory with this provenance is untrusted, or `None` if it is trusted.
    pub fn get_untrusted_reason(self) -> Option<&'static str> {
        match self {
            Self::User | Self::Agent => None,
            Self::Quoted => Some("quoted text"),
            Self::Tool => Some("a tool's output"),
        }
    }
}

/// A span of text with one provenance and no line break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Passage {
    pub text: String,
    pub provenance: Provenance,
    /// The name that its line was labelled with.
    pub speaker: Option<String>,
}

/// Returns the prose of `event`, without code, tables and headings.
pub(crate) fn extract_passages(event: &Event) -> Vec<Passage> {
    let provenance = Provenance::from_event(event);
    let content = CONTROL_SEQUENCE.replace_all(&event.sent.content, |sequence: &Captures<'_>| {
        // A colour code can be inside a word. Any other control character separates words.
        if sequence[0].len() > 2 { "" } else { " " }
    });
    let text = remove_wrappers(&content);
    let mut reader = PassageReader::new(provenance);
    let mut typed_budget = MAX_READ_BYTES;
    let mut pasted_budget = MAX_READ_BYTES;
    for segment in split_pastes(&text) {
        let budget = if segment.origin == Origin::Typed { &mut typed_budget } else { &mut pasted_budget };
        let text = &segment.text[..segment.text.floor_char_boundary(*budget)];
        *budget -= text.len();
        match segment.origin {
            Origin::Typed => reader.read_text(text),
            Origin::Pasted => reader.read_paste(text),
        }
    }
    reader.passages
}

/// Whether `line` belongs to a context pack that was echoed back. Updates `section` at each pack heading.
fn is_from_pack(line: &str, section: &mut Option<PackSection>) -> bool {
    if let Some(heading) = line.strip_prefix("## ") {
        *section = heading.parse().ok();
        return section.is_some();
    }
    // These two sections are one line of prose each, and the others are lists.
    let is_prose =
        section.take_if(|section| matches!(section, PackSection::Identity | PackSection::LastContact)).is_some();
    is_prose || section.is_some() && line.starts_with("- [") || PACK_LABEL.is_match(line)
}

/// Returns the lines of `text`, rejoining those that an editor wrapped in mid-sentence.
fn join_wrapped_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        let is_continuation = line.starts_with(char::is_lowercase) && !SPEAKER.is_match(line);
        match lines.last_mut().filter(|last| {
            is_continuation
                && last.len() >= 60
                && !last.starts_with(['`', '~'])
                && last.ends_with(|c: char| c.is_alphanumeric() || c == ',')
        }) {
            Some(last) => last.extend([" ", line]),
            None => lines.push(line.to_owned()),
        }
    }
    lines
}

#[derive(PartialEq, Eq)]
enum QuoteState {
    Outside,
    /// After a lead-in such as "the page says:", and before the quotation's opening delimiter.
    Pending,
    /// Up to this closing delimiter.
    UntilDelimiter(String),
    /// Up to the closing tag of the element with this name.
    InElement(String),
    /// The quotation has no delimiter, so it includes all the remaining text.
    Unterminated,
}

struct PassageReader {
    passages: Vec<Passage>,
    /// A label can lower the event's trust, and never raise it.
    base_provenance: Provenance,
    provenance: Provenance,
    speaker: Option<String>,
    quote_state: QuoteState,
    /// The marker of the open code block.
    open_fence: Option<&'static str>,
    pack_section: Option<PackSection>,
    /// For each element name, the index of the last line that has a closing tag.
    last_closing_tag_lines: FxHashMap<String, usize>,
    line_index: usize,
}

impl PassageReader {
    fn new(provenance: Provenance) -> Self {
        Self {
            passages: Vec::new(),
            base_provenance: provenance,
            provenance,
            speaker: None,
            quote_state: QuoteState::Outside,
            open_fence: None,
            pack_section: None,
            last_closing_tag_lines: FxHashMap::default(),
            line_index: 0,
        }
    }

    /// A paste has its own reader, so that nothing in it affects how the text after it is read.
    fn read_paste(&mut self, text: &str) {
        let mut reader = Self::new(self.provenance.max(Provenance::Quoted));
        if self.open_fence.is_none() {
            reader.read_text(text);
        }
        self.passages.extend(reader.passages.into_iter().map(|passage| Passage { speaker: None, ..passage }));
        self.clear_pending_quote();
    }

    fn read_text(&mut self, text: &str) {
        let lines = join_wrapped_lines(text);
        self.last_closing_tag_lines.clear();
        for (index, line) in lines.iter().enumerate() {
            let closing_tags = find_tags(line).filter(|tag| tag.is_closing);
            self.last_closing_tag_lines.extend(closing_tags.map(|tag| (tag.name.to_owned(), index)));
        }
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            self.line_index = index;
            self.read_line(line.trim());
        }
    }

    fn read_line(&mut self, line: &str) {
        // An element ends at its closing tag even in a heading, a table or a code block that it left open.
        if let QuoteState::InElement(name) = &self.quote_state
            && let Some(closing_tag) = find_last_closing_tag(line, name)
        {
            self.read_unless_code(line[..closing_tag.range.start].trim());
            self.quote_state = QuoteState::Outside;
            self.open_fence = None;
            return self.read_prose(line[closing_tag.range.end..].trim());
        }
        self.read_unless_code(line);
    }

    fn read_unless_code(&mut self, line: &str) {
        if is_from_pack(line, &mut self.pack_section) {
            return;
        }
        let marker = ["```", "~~~"].into_iter().find(|marker| line.starts_with(marker));
        match (self.open_fence, marker) {
            (None, Some(marker)) if !line[3..].contains(marker) => self.open_fence = Some(marker),
            (Some(open), Some(marker)) if open == marker => {
                self.open_fence = None;
                self.clear_pending_quote();
            }
            (None, None) if !line.starts_with(['#', '|']) => self.read_prose(line),
            _ => {}
        }
    }

    /// Returns the first tag in `text` that opens a quotation. Any other tag is a word of the sentence.
    fn find_opening_tag<'l>(&self, text: &'l str) -> Option<Tag<'l>> {
        let tags: Vec<Tag<'l>> = find_tags(text).collect();
        let closing_offsets: FxHashMap<&str, usize> =
            tags.iter().filter(|tag| tag.is_closing).map(|tag| (tag.name, tag.range.start)).collect();
        tags.into_iter().filter(|tag| !tag.is_closing).find(|tag| {
            let content = &text[tag.range.end..];
            let is_closed_in_line = closing_offsets.get(tag.name).is_some_and(|offset| *offset > tag.range.start);
            let is_closed_later =
                self.last_closing_tag_lines.get(tag.name).is_some_and(|index| *index > self.line_index);
            let is_unclosed_block =
                tag.range.start == 0 && (content.is_empty() || tag.is_harness_element() && !content.starts_with(' '));
            is_closed_in_line || is_closed_later && !tag.is_mention(text) || is_unclosed_block
        })
    }

    fn push_unquoted(&mut self, text: &str) {
        self.push_passage(text, self.provenance, self.speaker.clone());
    }

    fn push_quoted(&mut self, text: &str) {
        self.push_passage(text, self.provenance.max(Provenance::Quoted), None);
    }

    fn push_passage(&mut self, text: &str, provenance: Provenance, speaker: Option<String>) {
        let text = LIST_MARKER.replace(text.trim(), "").replace("**", "");
        if !text.is_empty() {
            self.passages.push(Passage { text, provenance, speaker });
        }
    }

    fn clear_pending_quote(&mut self) {
        if self.quote_state == QuoteState::Pending {
            self.quote_state = QuoteState::Outside;
        }
    }

    fn read_prose(&mut self, line: &str) {
        if let Some(quoted) = line.strip_prefix('>') {
            self.clear_pending_quote();
            return self.push_quoted(quoted.trim_start_matches(['>', ' ']));
        }
        let mut rest = if self.quote_state == QuoteState::Outside { self.take_speaker_label(line) } else { line };
        while !rest.trim().is_empty() {
            rest = self.read_segment(rest.trim_start());
        }
    }

    /// Reads up to the next change of provenance, and returns the rest of `text`.
    fn read_segment<'l>(&mut self, text: &'l str) -> &'l str {
        match std::mem::replace(&mut self.quote_state, QuoteState::Outside) {
            QuoteState::Outside => self.read_unquoted_text(text),
            QuoteState::Pending => {
                let tag = find_tags(text).next().filter(|tag| tag.range.start == 0 && !tag.is_closing);
                let element = tag.map(|tag| (QuoteState::InElement(tag.name.to_owned()), tag.range.end));
                let (quote_state, delimiter_length) =
                    element.or_else(|| parse_opening_quote(text)).unwrap_or((QuoteState::Unterminated, 0));
                self.quote_state = quote_state;
                &text[delimiter_length..]
            }
            // Uses the last closing delimiter on the line, since the quoted text may contain one.
            QuoteState::UntilDelimiter(delimiter) if let Some((quoted, rest)) = text.rsplit_once(&delimiter) => {
                self.push_quoted(quoted);
                rest
            }
            QuoteState::InElement(name) if let Some(closing_tag) = find_last_closing_tag(text, &name) => {
                self.push_quoted(&text[..closing_tag.range.start]);
                &text[closing_tag.range.end..]
            }
            open => {
                self.push_quoted(text);
                self.quote_state = open;
                ""
            }
        }
    }

    fn read_unquoted_text<'l>(&mut self, text: &'l str) -> &'l str {
        if let Some((quote_state, delimiter_length)) =
            parse_opening_quote(text).filter(|(_, delimiter_length)| *delimiter_length >= 3 && !text.starts_with('“'))
        {
            self.quote_state = quote_state;
            return &text[delimiter_length..];
        }
        let reported = REPORTED_SPEECH.find(text).map(|lead_in| (lead_in.start(), lead_in.end()));
        let quoted = QUOTATION.find(text).map(|quotation| (quotation.start(), quotation.start()));
        let element = self.find_opening_tag(text).map(|tag| (tag.range.start, tag.range.start));
        let Some((start, end)) = [reported, quoted, element].into_iter().flatten().min() else {
            self.push_unquoted(text);
            return "";
        };
        // The sentence that introduces a quotation is not the author's own statement.
        let unquoted = text[..start].rfind(['.', '!', '?']).map_or("", |stop| &text[..=stop]);
        self.push_unquoted(unquoted);
        self.quote_state = QuoteState::Pending;
        &text[end..]
    }

    fn take_speaker_label<'l>(&mut self, line: &'l str) -> &'l str {
        let content = &line[LIST_MARKER.find(line).map_or(0, |marker| marker.end())..];
        let Some(label) = SPEAKER.captures(content) else { return line };
        let utterance = &content[label.get_match().end()..];
        match Provenance::from_label(&label[1]) {
            Some(provenance) => {
                self.provenance = self.base_provenance.max(provenance);
                self.speaker = None;
            }
            None if is_sentence_label(&label[1])
                || REPORTED_SPEECH.is_match(&label[0])
                || !utterance.starts_with(char::is_uppercase) =>
            {
                return line;
            }
            None => {
                self.provenance = self.base_provenance;
                self.speaker = Some(label[1].to_owned());
            }
        }
        utterance
    }
}

fn find_last_closing_tag<'l>(text: &'l str, name: &str) -> Option<Tag<'l>> {
    find_tags(text).filter(|tag| tag.is_closing && tag.name == name).last()
}

/// If `text` opens a quotation, returns the new state and the length of the opening delimiter.
fn parse_opening_quote(text: &str) -> Option<(QuoteState, usize)> {
    let delimiters = [("\"\"\"", "\"\"\""), ("\"", "\""), ("“", "”"), ("«", "»"), ("「", "」")];
    delimiters
        .into_iter()
        .find(|(open, _)| text.starts_with(open))
        .map(|(open, close)| (QuoteState::UntilDelimiter(close.to_owned()), open.len()))
}
