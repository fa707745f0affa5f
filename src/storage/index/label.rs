//! The keys of the `labels` table.

use super::searchable;
use crate::domain::format::workspace::Workspace;
use crate::domain::format::{ContentHash, entity, paths};

/// A key by which memories are looked up.
#[derive(Clone, Copy)]
pub enum Label<'a> {
    Entity(&'a str),
    /// Another name for one of its entities, without the type.
    Alias(&'a str),
    Tag(&'a str),
    /// Its directory under `projects/`.
    Workspace(&'a str),
    /// That directory, and the workspace that it was written for.
    Owner(&'a str, &'a Workspace),
    /// The text hash of a memory that has a qualifier.
    QualifiedText(ContentHash),
    /// It belongs to no workspace, and is not a page.
    Shared,
    Facet(&'a str, &'a str),
    /// A path that the memory links to or cites.
    Reference(&'a str),
    /// The first path of a memory that has moved.
    Origin(&'a str),
    Session(&'a str),
    /// The id of an event that it was distilled from.
    Event(&'a str),
    Untrusted,
}

impl Label<'_> {
    /// The value in the `labels` table.
    pub fn to_key(self) -> String {
        match self {
            Self::Entity(name) => format!("e:{}", entity::normalize_entity(name)),
            Self::Tag(tag) => format!("t:{}", tag.trim().to_lowercase()),
            Self::Alias(name) => format!("a:{}", searchable::to_search_phrase(name)),
            Self::Workspace(name) => format!("w:{}", paths::slugify(name)),
            Self::Owner(directory, Workspace { name, repository }) => {
                format!("{}{}/{name}", get_owner_prefix(directory), repository.as_deref().unwrap_or_default())
            }
            Self::QualifiedText(hash) => format!("q:{:x}", hash.get_prefix()),
            Self::Shared => "w:".to_owned(),
            Self::Facet(name, value) => format!("f:{}={}", name.trim().to_lowercase(), value.trim().to_lowercase()),
            Self::Reference(path) => format!("r:{path}"),
            Self::Origin(path) => format!("o:{path}"),
            Self::Session(session) => format!("s:{session}"),
            Self::Event(id) => format!("v:{id}"),
            Self::Untrusted => "u:".to_owned(),
        }
    }
}

/// Returns the common prefix of the [`Label::Owner`] keys of `directory`.
pub(super) fn get_owner_prefix(directory: &str) -> String {
    format!("n:{directory}/")
}

/// Alternative labels, of which a memory must have at least one.
#[derive(Default)]
pub struct LabelSet(Vec<String>);

impl LabelSet {
    pub fn add(&mut self, label: Label<'_>) {
        self.0.push(label.to_key());
    }

    pub(super) fn into_keys(self) -> Vec<String> {
        self.0
    }
}

impl<'a> FromIterator<Label<'a>> for LabelSet {
    fn from_iter<I: IntoIterator<Item = Label<'a>>>(labels: I) -> Self {
        Self(labels.into_iter().map(Label::to_key).collect())
    }
}
