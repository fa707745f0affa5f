//! Events: an agent's messages and tool calls, which are stored outside git until consolidation processes them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString, IntoStaticStr};
use uuid::Uuid;

use crate::domain::format::workspace::Workspace;
use crate::util::error::RequestError;
use crate::util::redact::{find_credential, redact_in_place, redact_json};
use crate::util::text::{collapse_whitespace, strip_control_sequences};
use crate::util::time::Time;
use crate::util::tokenize;

pub const MAX_CONTENT_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
pub enum EventType {
    #[default]
    #[serde(rename = "message.in")]
    #[strum(serialize = "message.in")]
    MessageIn,
    #[serde(rename = "message.out")]
    #[strum(serialize = "message.out")]
    MessageOut,
    #[serde(rename = "tool.call")]
    #[strum(serialize = "tool.call")]
    ToolCall,
    #[serde(rename = "tool.result")]
    #[strum(serialize = "tool.result")]
    ToolResult,
    #[serde(rename = "system")]
    #[strum(serialize = "system")]
    System,
}

/// An event as its sender describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewEvent {
    pub event_type: EventType,
    pub content: String,
    pub role: Option<String>,
    pub author: Option<String>,
    pub session_id: Option<String>,
    pub dedupe_key: Option<String>,
    pub summary: Option<String>,
    pub source_uri: Option<String>,
    /// The time of arrival if the sender gave none; always set in a stored event.
    pub occurred_at: Option<Time>,
    /// Consolidation reads `workspace`, `workspace_directory` and `untrusted`.
    #[serde(default)]
    pub meta: Map<String, Value>,
    pub importance_score: Option<f64>,
}

/// A stored event. It serialises as Elephantasm's `Event`, less `anima_id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: Uuid,
    #[serde(flatten)]
    pub sent: NewEvent,
    pub created_at: Time,
    pub updated_at: Time,
}

impl Event {
    pub fn get_effective_time(&self) -> Time {
        self.sent.occurred_at.unwrap_or(self.created_at)
    }

    /// Returns the workspace that its `meta` names.
    pub fn get_workspace(&self) -> Option<Workspace> {
        let get_text =
            |key: &str| self.sent.meta.get(key)?.as_str().map(collapse_whitespace).filter(|text| !text.is_empty());
        let name = get_text("workspace")?;
        Some(match get_text("workspace_directory") {
            Some(directory) => Workspace::from_repository(&name, &directory),
            None => Workspace::from_name(&name),
        })
    }

    /// Removes the control sequences from its content, which no memory file may hold.
    pub fn strip_control_sequences(&mut self) {
        if let Cow::Owned(stripped_content) = strip_control_sequences(&self.sent.content) {
            self.sent.content = stripped_content;
            // They may have split a credential.
            redact_in_place(&mut self.sent.content);
        }
    }

    pub fn build_search_text(&self) -> String {
        let text = [self.sent.summary.as_deref().unwrap_or(""), &self.sent.content].join("\n");
        tokenize::segment_unspaced_scripts(&strip_control_sequences(&text)).into_owned()
    }
}

impl NewEvent {
    pub fn validate(&self) -> Result<(), RequestError> {
        let limits = [
            ("role", &self.role, 50),
            ("author", &self.author, 255),
            ("session_id", &self.session_id, 255),
            ("dedupe_key", &self.dedupe_key, 255),
        ];
        for (field, value, limit) in limits {
            if value.as_ref().is_some_and(|value| value.chars().nth(limit).is_some()) {
                return Err(RequestError::Invalid(format!("{field} is longer than {limit} characters")));
            }
        }
        if self.content.len() > MAX_CONTENT_BYTES {
            return Err(RequestError::Invalid("content is larger than the limit of 1 MB".to_owned()));
        }
        if self.importance_score.is_some_and(|score| !(0.0..=1.0).contains(&score)) {
            return Err(RequestError::Invalid("importance_score must be between 0 and 1".to_owned()));
        }
        Ok(())
    }

    /// Returns `dedupe_key` or, as Elephantasm does, a key derived from the type, time, source and content.
    pub fn get_idempotency_key(&self) -> Option<String> {
        let derive_key = || {
            let source_uri = self.source_uri.as_ref()?;
            let occurred_at = self.occurred_at?;
            Some(format!("{}|{occurred_at}|{source_uri}|{}", self.event_type, self.content))
        };
        self.dedupe_key.clone().filter(|key| !key.is_empty()).or_else(derive_key)
    }

    pub fn redact(&mut self) {
        let Self { role, author, session_id, dedupe_key, summary, source_uri, .. } = self;
        for field in [role, author, session_id, dedupe_key, summary, source_uri].into_iter().flatten() {
            redact_in_place(field);
        }
        // A terminal escape sequence can split a credential from its label.
        if let Cow::Owned(stripped_content) = strip_control_sequences(&self.content)
            && find_credential(&stripped_content).is_some()
        {
            self.content = stripped_content;
        }
        redact_in_place(&mut self.content);
        let mut meta = Value::Object(std::mem::take(&mut self.meta));
        redact_json(&mut meta);
        if let Value::Object(meta) = meta {
            self.meta = meta;
        }
    }
}
