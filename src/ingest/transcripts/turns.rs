//! The turn in a line of a Claude Code or Codex transcript. Neither format is stable, so a line that should hold a
//! turn and does not is distinguished from metadata.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::event::EventType;
use crate::util::time::Time;

/// Flags of Claude Code lines whose text neither the person nor the main agent wrote.
const EXCLUDING_FLAGS: [&str; 4] = ["isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage"];

/// Record types that can contain prose and never contain a turn of their own.
const METADATA_TYPES: [&str; 15] = [
    "agent-name",
    "ai-title",
    "attachment",
    "compacted",
    "custom-title",
    "event_msg",
    "file-history-snapshot",
    "last-prompt",
    "progress",
    "queue-operation",
    "response_item",
    "summary",
    "system",
    "turn_context",
    "world_state",
];

/// What earlier lines said about the whole file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Session {
    pub id: Option<String>,
    /// The first working directory. Later ones follow the agent's `cd`.
    pub cwd: Option<String>,
    started: Option<Time>,
    /// In the transcript of a subagent or an internal task, the "user" is a program.
    is_delegated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Harness {
    ClaudeCode,
    Codex,
}

pub(super) struct Turn {
    pub harness: Harness,
    pub event_type: EventType,
    /// The text blocks, as the transcript has them.
    pub blocks: Vec<String>,
    pub time: Option<Time>,
    /// The line's own id, which a resumed session copies into its new file.
    pub id: Option<String>,
    /// Whether it was sent while the agent was working.
    pub is_queued: bool,
    /// Whether it has the user's role although no person typed it.
    pub is_injected: bool,
}

pub(super) enum Line {
    Turn(Turn),
    /// A turn without text of the person or the agent, such as a tool result.
    EmptyTurn,
    Metadata,
    /// A record that is metadata if the file has turns, and otherwise suggests a new format.
    UnknownRecord,
    Unrecognised,
}

/// Classifies `record`, and updates `session` from it.
pub(super) fn classify_line(record: &Value, session: &mut Session) -> Line {
    let payload = &record["payload"];
    if session.cwd.is_none() {
        session.cwd = get_string(&record["cwd"]).or_else(|| get_string(&payload["cwd"]));
    }
    match (record["type"].as_str(), payload["type"].as_str()) {
        (Some("user"), _) => read_claude_turn(record, session, EventType::MessageIn, &record["message"]["content"]),
        (Some("assistant"), _) => {
            read_claude_turn(record, session, EventType::MessageOut, &record["message"]["content"])
        }
        (Some("attachment"), _) if record["attachment"]["type"] == "queued_command" => {
            read_claude_turn(record, session, EventType::MessageIn, &record["attachment"]["prompt"])
        }
        (Some("session_meta"), _) => {
            // A forked subagent repeats the metadata of its parent after its own.
            session.is_delegated |= ["subagent", "internal"].iter().any(|kind| payload["source"].get(kind).is_some());
            session.id = get_string(&payload["id"]);
            session.started = parse_timestamp(record);
            Line::Metadata
        }
        // Codex repeats each turn as a `response_item`, mixed with injected context.
        (Some("event_msg"), Some("user_message" | "agent_message")) => {
            read_codex_turn(record, session, payload, &payload["message"])
        }
        (Some("event_msg"), Some("item_completed")) => match payload["item"]["type"].as_str() {
            Some("UserMessage" | "AgentMessage") => {
                read_codex_turn(record, session, &payload["item"], &payload["item"]["content"])
            }
            _ => Line::Metadata,
        },
        (Some("response_item"), _) if payload["role"] == "assistant" => Line::UnknownRecord,
        // Early Codex files have no envelope: a line of metadata, then bare items.
        (Some("message"), _) if matches!(record["role"].as_str(), Some("user" | "assistant")) => {
            read_codex_turn(record, session, record, &record["content"])
        }
        (None, _) if record["id"].is_string() && parse_timestamp(record).is_some() && session.id.is_none() => {
            session.id = get_string(&record["id"]);
            session.started = parse_timestamp(record);
            Line::Metadata
        }
        (None, _) if record.get("record_type").is_none() => Line::Unrecognised,
        // Claude Code's copies of the messages in an API request.
        (Some(record_type), _) if record_type.starts_with("api-request") => Line::Metadata,
        // A turn under a new type name.
        _ if record["message"]["role"].is_string() => Line::Unrecognised,
        (Some(record_type), _) if !METADATA_TYPES.contains(&record_type) && has_prose(record) => Line::UnknownRecord,
        _ => Line::Metadata,
    }
}

fn read_claude_turn(record: &Value, session: &mut Session, event_type: EventType, content: &Value) -> Line {
    if let Some(id) = get_string(&record["sessionId"]) {
        session.id = Some(id);
    }
    let attachment = &record["attachment"];
    let objects = [record, attachment];
    if objects.iter().any(|object| EXCLUDING_FLAGS.iter().any(|flag| object[flag] == true)) {
        return Line::EmptyTurn;
    }
    let has_other_origin = |object: &&Value| {
        let origin = &object["origin"];
        object["hostSaysNotTyped"] == true || !origin.is_null() && origin["kind"] != "human"
    };
    let is_other_mode = attachment["commandMode"].as_str().is_some_and(|mode| mode != "prompt");
    match build_turn(record, session, Harness::ClaudeCode, event_type, content) {
        Line::Turn(turn) => Line::Turn(Turn {
            is_queued: record["type"] == "attachment",
            is_injected: event_type == EventType::MessageIn && (objects.iter().any(has_other_origin) || is_other_mode),
            ..turn
        }),
        other => other,
    }
}

/// `message` is the object that has the role and the phase, in any generation of the format.
fn read_codex_turn(record: &Value, session: &Session, message: &Value, content: &Value) -> Line {
    let is_user = message["role"] == "user" || matches!(message["type"].as_str(), Some("user_message" | "UserMessage"));
    match (is_user, message["phase"].as_str()) {
        (true, _) => build_turn(record, session, Harness::Codex, EventType::MessageIn, content),
        (false, Some("commentary")) => Line::EmptyTurn,
        (false, _) => build_turn(record, session, Harness::Codex, EventType::MessageOut, content),
    }
}

fn build_turn(record: &Value, session: &Session, harness: Harness, event_type: EventType, content: &Value) -> Line {
    match get_text_blocks(content) {
        None => Line::Unrecognised,
        Some(blocks) if blocks.is_empty() || session.is_delegated => Line::EmptyTurn,
        Some(blocks) => Line::Turn(Turn {
            harness,
            event_type,
            blocks,
            time: parse_timestamp(record).or(session.started),
            id: get_string(&record["uuid"]),
            is_queued: false,
            is_injected: false,
        }),
    }
}

/// Returns the text of a string or of a list of blocks, and `None` for any other shape.
fn get_text_blocks(content: &Value) -> Option<Vec<String>> {
    let Value::Array(blocks) = content else { return get_string(content).map(|text| vec![text]) };
    let is_text =
        |block: &&Value| matches!(block["type"].as_str(), Some("text" | "Text" | "input_text" | "output_text"));
    blocks.iter().filter(is_text).map(|block| get_string(&block["text"])).collect()
}

fn get_string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn parse_timestamp(record: &Value) -> Option<Time> {
    record["timestamp"].as_str()?.parse().ok()
}

fn has_prose(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(|c: char| c == ' ' || !c.is_ascii()),
        Value::Array(items) => items.iter().any(has_prose),
        Value::Object(fields) => fields.iter().any(|(key, value)| key == "role" || key != "cwd" && has_prose(value)),
        _ => false,
    }
}
