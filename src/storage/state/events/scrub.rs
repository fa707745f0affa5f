//! Removes forgotten text from one event.

use serde_json::Value;

use crate::domain::event::{Event, NewEvent};
use crate::domain::tombstones::Tombstones;

/// What [`Event::remove_forgotten`] did.
#[derive(PartialEq, Eq)]
pub(super) enum RemovalScope {
    None,
    Sentences,
    /// Only the id, the type and the times are left.
    Everything,
}

impl Event {
    pub(super) fn remove_forgotten(&mut self, tombstones: &Tombstones) -> RemovalScope {
        if tombstones.is_empty() {
            return RemovalScope::None;
        }
        let NewEvent { content, summary, source_uri, dedupe_key, session_id, meta, .. } = &mut self.sent;
        let mut has_changed_content = false;
        if let Some(remaining) = tombstones.remove_related_sentences(&self.id, content) {
            *content = remaining;
            has_changed_content = true;
        }
        has_changed_content |= remove_from_string(content, tombstones);
        let mut has_changed_field = false;
        for field in [summary, source_uri, dedupe_key, session_id].into_iter().flatten() {
            has_changed_field |= remove_from_string(field, tombstones);
        }
        has_changed_field |= remove_from_object(meta, tombstones);
        if has_changed_content && !content.contains(char::is_alphanumeric) {
            self.sent = NewEvent {
                event_type: self.sent.event_type,
                occurred_at: self.sent.occurred_at,
                ..NewEvent::default()
            };
            RemovalScope::Everything
        } else if has_changed_content || has_changed_field {
            RemovalScope::Sentences
        } else {
            RemovalScope::None
        }
    }
}

/// Each of these returns whether it removed anything.
fn remove_from_string(text: &mut String, tombstones: &Tombstones) -> bool {
    let Some(remaining) = tombstones.remove_from_text(text) else { return false };
    *text = remaining;
    true
}

fn remove_from_object(object: &mut serde_json::Map<String, Value>, tombstones: &Tombstones) -> bool {
    let field_count = object.len();
    object.retain(|key, _| tombstones.find_in_text(key).is_none());
    let has_removed_key = object.len() < field_count;
    remove_from_values(object.values_mut(), tombstones) || has_removed_key
}

fn remove_from_values<'a>(values: impl Iterator<Item = &'a mut Value>, tombstones: &Tombstones) -> bool {
    let mut has_removed = false;
    for value in values {
        has_removed |= match value {
            Value::String(text) => remove_from_string(text, tombstones),
            Value::Array(items) => remove_from_values(items.iter_mut(), tombstones),
            Value::Object(object) => remove_from_object(object, tombstones),
            _ => false,
        };
    }
    has_removed
}
