//! Redacts a parsed JSON value, in which a key is the label of its value.

use serde_json::Value;

use super::evidence::{Binding, is_secret};
use super::labels::{Label, find_labels};
use super::{MASK, redact_in_place};

/// Redacts every key and string in `value`, and each value whose key names a secret, as in `{"password": "…"}`.
pub fn redact_json(value: &mut Value) {
    redact_labelled_value(value, None);
}

fn redact_labelled_value(value: &mut Value, label: Option<&Label>) {
    let is_labelled_secret = |text: &str| label.is_some_and(|label| is_secret(label, text, Binding::Literal));
    match value {
        Value::String(text) if is_labelled_secret(text) => *value = MASK.into(),
        Value::Number(number) if is_labelled_secret(&number.to_string()) => *value = MASK.into(),
        Value::String(text) => redact_in_place(text),
        Value::Array(items) => {
            for item in items {
                redact_labelled_value(item, label);
            }
        }
        Value::Object(fields) => {
            // In `{"name": "DB_PASSWORD", "value": "…"}`, a sibling holds the label.
            let sibling_label = ["name", "key"].iter().find_map(|key| find_key_label(fields.get(*key)?.as_str()?));
            for (mut key, mut value) in std::mem::take(fields) {
                let label =
                    if key == "value" { sibling_label.clone().or(label.cloned()) } else { find_key_label(&key) };
                redact_labelled_value(&mut value, label.as_ref());
                redact_in_place(&mut key);
                fields.insert(key, value);
            }
        }
        _ => {}
    }
}

/// Returns the label that ends `key`.
fn find_key_label(key: &str) -> Option<Label> {
    find_labels(key).into_iter().find(|label| label.range.end == key.trim_end().len())
}
