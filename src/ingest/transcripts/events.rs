//! Converts a turn to events: its text without what the harness added, with its trust, workspace and key.

use std::borrow::Cow;
use std::path::Path;

use serde_json::{Map, Value};

use super::turns::{Harness, Session, Turn};
use crate::curation::extraction::elements::{self, Origin};
use crate::domain::event::{EventType, MAX_CONTENT_BYTES, NewEvent};
use crate::util::redact::redact;
use crate::util::text::{compute_short_digest, truncate_at_word};

/// Codex puts the active file, the selection and the open tabs before this heading, and the typed text after it.
const CODEX_REQUEST_HEADING: &str = "\n## My request for Codex:";
const INTERRUPTION_NOTICES: [&str; 2] = ["[Request interrupted by user]", "[Request interrupted by user for tool use]"];
const MAX_SESSION_ID_CHARS: usize = 255;

/// The content of one event.
struct ContentPart {
    content: String,
    is_untrusted: bool,
}

/// Returns one event, or none for a turn without text, or several for a turn above `MAX_CONTENT_BYTES`.
pub(super) fn build_events(turn: &Turn, session: &Session, path: &Path) -> Vec<NewEvent> {
    let key = compute_dedupe_key(turn);
    let role = if turn.event_type == EventType::MessageIn { "user" } else { "assistant" };
    let build_event = |(index, part): (usize, ContentPart)| {
        let mut meta = build_workspace_meta(session);
        if turn.is_injected || part.is_untrusted {
            meta.insert("untrusted".to_owned(), true.into());
        }
        NewEvent {
            event_type: turn.event_type,
            content: part.content,
            role: Some(role.to_owned()),
            session_id: session.id.as_deref().map(|id| truncate_at_word(id, MAX_SESSION_ID_CHARS)),
            dedupe_key: Some(if index == 0 { key.clone() } else { format!("{key}:{index}") }),
            source_uri: Some(format!("file://{}", path.display())),
            occurred_at: turn.time,
            meta,
            ..NewEvent::default()
        }
    };
    split_content(&extract_text(turn)).into_iter().enumerate().map(build_event).collect()
}

/// Returns what the person or the agent wrote in `turn`. Pasted text stays, inside its tags.
fn extract_text(turn: &Turn) -> String {
    let blocks = turn.blocks.iter().filter(|block| !INTERRUPTION_NOTICES.contains(&block.trim()));
    let texts: Vec<Cow<'_, str>> = match (turn.event_type, turn.harness) {
        (EventType::MessageIn, Harness::Codex) => {
            blocks.map(|block| elements::remove_injected_elements(remove_ide_context(block))).collect()
        }
        (EventType::MessageIn, Harness::ClaudeCode) => blocks
            .filter(|block| turn.blocks.len() == 1 || !elements::is_selection_block(block))
            .map(|block| {
                read_slash_command(block).map_or_else(|| elements::remove_injected_elements(block), Cow::Owned)
            })
            .collect(),
        _ => blocks.map(|block| elements::remove_wrappers(block)).collect(),
    };
    texts.join("\n\n").replace('\0', " ")
}

/// The context always starts with a Markdown heading. The selection can contain the request heading too.
fn remove_ide_context(text: &str) -> &str {
    let request = text.rsplit_once(CODEX_REQUEST_HEADING).filter(|_| text.trim_start().starts_with('#'));
    request.map_or(text, |(_, request)| request)
}

/// Returns the name and the typed arguments of a Claude Code slash command that has arguments.
fn read_slash_command(text: &str) -> Option<String> {
    let name = text.split_once("<command-name>")?.1.split_once("</command-name>")?.0;
    let arguments = text.split_once("<command-args>")?.1.rsplit_once("</command-args>")?.0;
    let is_command = text.trim_start().starts_with("<command-") && text.trim_end().ends_with("</command-args>");
    (is_command && !arguments.trim().is_empty()).then(|| format!("{name}\n{arguments}"))
}

/// Splits `text` into parts of at most `MAX_CONTENT_BYTES`.
fn split_content(text: &str) -> Vec<ContentPart> {
    let text = text.trim();
    if text.len() <= MAX_CONTENT_BYTES {
        let part = (!text.is_empty()).then(|| ContentPart { content: text.to_owned(), is_untrusted: false });
        return Vec::from_iter(part);
    }
    // Redaction comes first, because a split could separate a secret from its label.
    let text = redact(text);
    let mut parts = Vec::new();
    for segment in elements::split_pastes(&text) {
        let mut remainder = segment.text.trim();
        let mut is_untrusted = segment.origin == Origin::Pasted;
        while !remainder.is_empty() {
            let (content, suffix) = remainder.split_at(find_split_offset(remainder));
            parts.push(ContentPart { content: content.trim_end().to_owned(), is_untrusted });
            remainder = suffix.trim_start();
            // A continuation may start inside a quotation or a code block.
            is_untrusted = true;
        }
    }
    parts
}

/// Returns the end of the last line, sentence or word of `text` that fits into an event.
fn find_split_offset(text: &str) -> usize {
    let limit = text.floor_char_boundary(MAX_CONTENT_BYTES);
    let find_boundary = |separator: &&str| text[..limit].rfind(separator).filter(|offset| *offset > limit / 2);
    let boundary = ["\n", ". ", " "].iter().find_map(find_boundary).filter(|_| limit < text.len());
    boundary.map_or(limit, |offset| offset + 1)
}

/// A session in the home directory has no workspace.
fn build_workspace_meta(session: &Session) -> Map<String, Value> {
    let directory = session.cwd.as_deref().filter(|cwd| dirs::home_dir().as_deref() != Some(Path::new(cwd)));
    let name = directory.and_then(|directory| directory.rsplit(['/', '\\']).find(|name| !name.is_empty()));
    let fields = name.zip(directory).map(|(name, directory)| [("workspace", name), ("workspace_directory", directory)]);
    fields.into_iter().flatten().map(|(key, value)| (key.to_owned(), value.into())).collect()
}

/// The key must equal the one that Dormouse 0.1.0 stored for the turn, or a resumed or moved session would be
/// stored twice. So it hashes the turn's text as that version extracted it.
fn compute_dedupe_key(turn: &Turn) -> String {
    let text = turn.blocks.join("\n\n");
    let content = elements::remove_wrappers_for_key(&text);
    let content = content[..content.floor_char_boundary(MAX_CONTENT_BYTES)].trim();
    let time = turn.time.map(|time| time.to_string()).unwrap_or_default();
    let identity = format!("{}|{time}|{}|{content}", turn.id.as_deref().unwrap_or_default(), turn.event_type);
    format!("transcript:{}", compute_short_digest(&identity, 32))
}
