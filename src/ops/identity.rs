//! The agent's identity: one file in the tree, which never decays and is the first section of every pack.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::format::{Memory, MemoryType, meta};
use crate::ops::build_invalid_error;
use crate::ops::write::{NewMemory, check_not_forgotten};
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::error::RequestError;
use crate::util::redact;
use crate::util::text::collapse_whitespace;
use crate::util::time::Time;

pub(crate) const PATH: &str = "areas/identity/identity.html";
const MAX_BYTES: usize = 32 * 1024;
/// Elephantasm's parts of `self`, in its output order.
const SELF_KEY_ORDER: [&str; 6] = ["being", "purpose", "principles", "philosophy", "relational", "arc"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub description: Option<String>,
    pub personality_type: Option<String>,
    pub communication_style: Option<String>,
    #[serde(rename = "self")]
    pub self_reflection: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StoredIdentity {
    #[serde(flatten)]
    pub fields: Identity,
    /// The file's text, which a person may have edited since it was set.
    pub prose: String,
    #[serde(skip)]
    pub memory: Memory,
}

pub(crate) fn get_identity(index: &Index) -> Result<Option<StoredIdentity>> {
    let Some(memory) = index.get_memory(PATH)? else { return Ok(None) };
    let fields = memory.get_meta(meta::IDENTITY).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    Ok(Some(StoredIdentity {
        fields,
        prose: collapse_whitespace(&index.get_text(&memory.hash)?.unwrap_or_default()),
        memory,
    }))
}

/// Replaces the identity. The earlier one stays in git's history.
pub(crate) fn set_identity(store: &Store, identity: &Identity, now: Time) -> Result<StoredIdentity> {
    let mut json = serde_json::to_value(identity)?;
    if json.to_string().len() > MAX_BYTES {
        return Err(build_invalid_error("the identity is over the limit of 32 KB"));
    }
    redact::redact_json(&mut json);
    let new = NewMemory {
        title: Some("Identity".to_owned()),
        memory_type: Some(MemoryType::UserPreference.to_string()),
        body: Some(serde_json::from_value::<Identity>(json.clone())?.format_prose()),
        importance: Some(10),
        tags: Some(vec!["identity".to_owned(), "pinned".to_owned()]),
        ..NewMemory::default()
    };
    let mut new = new.prepare(now, store.get_zone())?;
    new.draft.metas.push((meta::IDENTITY, json.to_string()));
    transaction::commit_changes(store, now, CommandId::Identity, |index| {
        check_not_forgotten(&store.load_decisions()?, &new)?;
        new.make_hash_unique(store.get_zone(), |hash| {
            Ok(index.list_by_hash(hash)?.iter().any(|memory| memory.requires_unique_hash() && memory.path != PATH))
        })?;
        match index.get_memory(PATH)? {
            Some(old) if old.hash == new.memory.hash && old.get_meta(meta::IDENTITY) == Some(&json.to_string()) => {
                return Ok(Vec::new());
            }
            Some(old) => new.draft.created = old.created,
            None => {}
        }
        Ok(vec![Change::new(Action::Edited, PATH, "the identity was set").put_file(new.draft.render()?.into_bytes())])
    })?;
    Ok(get_identity(&store.open_fresh_index()?)?.ok_or_else(|| RequestError::memory_not_found(PATH))?)
}

impl Identity {
    fn format_prose(&self) -> String {
        let mut parts: Vec<(&String, &Value)> = self.self_reflection.iter().flatten().collect();
        parts
            .sort_by_key(|(name, _)| SELF_KEY_ORDER.iter().position(|key| key == name).unwrap_or(SELF_KEY_ORDER.len()));
        let traits = [("Personality type", &self.personality_type), ("Communication style", &self.communication_style)];
        let traits = traits.into_iter().map(|(name, value)| (name.to_owned(), value.clone().unwrap_or_default()));
        let parts = parts.into_iter().map(|(name, value)| (name.replace('_', " "), format_value(value)));
        let sentences = traits.chain(parts).filter(|(_, value)| !value.trim().is_empty()).map(|(name, value)| {
            let (first, rest) = name.split_at(name.ceil_char_boundary(1));
            format!("{}{rest}: {}.", first.to_uppercase(), value.trim().trim_end_matches('.'))
        });
        let prose =
            collapse_whitespace(&self.description.iter().cloned().chain(sentences).collect::<Vec<_>>().join(" "));
        if prose.is_empty() { "No identity has been described yet.".to_owned() } else { prose }
    }
}

fn format_value(value: &Value) -> String {
    let join_non_empty = |parts: Vec<String>, separator| {
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => join_non_empty(items.iter().map(format_value).collect(), ", "),
        Value::Object(fields) => {
            let format_field = |(name, value): (&String, &Value)| {
                Some(format_value(value)).filter(|text| !text.is_empty()).map(|text| format!("{name} – {text}"))
            };
            join_non_empty(fields.iter().filter_map(format_field).collect(), "; ")
        }
        other => other.to_string(),
    }
}
