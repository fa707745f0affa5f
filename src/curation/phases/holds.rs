//! Hold keys, which stop a cycle from repeating what `undo` reverted until a source memory changes.
//!
//! A hold is a veto whose key is a digest of a subject and of the memories behind it. A new or edited memory changes
//! the digest, so the hold expires automatically. Keys are computed only in a store that has holds.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::format::{Memory, entity};
use crate::domain::snapshot::Snapshot;
use crate::util::text::compute_short_digest;

pub(super) fn has_holds(snapshot: &Snapshot) -> bool {
    !snapshot.decisions.list_by_kind(DecisionKind::Hold).is_empty()
}

/// Returns the key of the hold on `subject` for the current versions of `sources`. `kind` is the type of `subject`.
pub(super) fn get_key<'a>(kind: &str, subject: &str, sources: impl Iterator<Item = &'a Memory>) -> DecisionKey {
    let mut versions: Vec<String> = sources.map(|memory| format!("{} {}", memory.compute_id(), memory.hash)).collect();
    versions.sort_unstable();
    DecisionKind::Hold
        .to_key(format!("{kind}:{}", compute_short_digest(&format!("{subject}\n{}", versions.join("\n")), 16)))
}

/// Returns the normal forms of the entities of `memory` as its author wrote them.
pub(super) fn list_authored_names(memory: &Memory) -> impl Iterator<Item = String> {
    memory.entities.iter().flat_map(|name| memory.list_spellings(name)).map(entity::normalize_entity)
}

/// Returns the key of the hold on the spelling of each of `names`, which are in normal form.
pub(super) fn get_name_keys(snapshot: &Snapshot, names: &BTreeSet<String>) -> BTreeMap<String, DecisionKey> {
    let mut sources_by_name: BTreeMap<String, Vec<&Memory>> = BTreeMap::new();
    for memory in snapshot.iter().filter(|memory| memory.is_evidence()) {
        for name in list_authored_names(memory).filter(|name| names.contains(name)) {
            sources_by_name.entry(name).or_default().push(memory);
        }
    }
    let to_key = |(name, sources): (String, Vec<&Memory>)| {
        let key = get_key("name", &name, sources.into_iter());
        (name, key)
    };
    sources_by_name.into_iter().map(to_key).collect()
}
