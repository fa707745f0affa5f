//! Distinguishes a run's own changes from later amendments, additions and dependencies.

use std::collections::BTreeSet;

use crate::domain::commit_source::{CommandId, CommitSource, PhaseId};
use crate::domain::decisions::get_archive_key;
use crate::domain::format::{Edit, LinkRelation, Memory, entity, meta};
use crate::domain::snapshot::Snapshot;
use crate::util::text::compute_short_digest;

/// Whether `current` differs from `written`, the version that the run wrote, only by changes that cycles make.
pub(super) fn is_only_curated(current: &Memory, written: &Memory) -> bool {
    let get_authored = |memory: &Memory| {
        let is_authored = |name: &str| {
            [meta::REPEATED, meta::UNTRUSTED, meta::REASON].contains(&name)
                || (!name.starts_with("dormouse-") && name != meta::ARCHIVED)
        };
        let metas: Vec<_> = memory.metas.iter().filter(|(name, _)| is_authored(name)).cloned().collect();
        (memory.kind, memory.importance, memory.confidence, memory.updated, memory.tags.clone(), metas)
    };
    let has_same_content = if current.get_page_kind().is_some() {
        let is_retitled = current
            .get_meta(meta::TITLE_DIGEST)
            .is_some_and(|digest| digest != compute_short_digest(&current.title, 8));
        !current.has_additions && !is_retitled
    } else {
        current.hash == written.hash
            && current.title == written.title
            && current.get_markup_digest() == written.get_markup_digest()
            && list_authored_entities(current) == list_authored_entities(written)
    };
    has_same_content && get_authored(current) == get_authored(written)
}

fn list_authored_entities(memory: &Memory) -> BTreeSet<String> {
    memory.entities.iter().flat_map(|name| memory.list_spellings(name)).map(entity::normalize_entity).collect()
}

/// Whether cycles add links with this relation to any memory, so that one says nothing about who needs its target.
fn is_derived(relation: LinkRelation) -> bool {
    matches!(relation, LinkRelation::AboutPerson | LinkRelation::PartOf | LinkRelation::Contradicts)
}

/// Returns how somebody has relied on `current`, which the run created as `written`.
///
/// `referrers` are the files outside the run's commit that point at it.
pub(super) fn find_dependency(
    snapshot: &Snapshot,
    current: &Memory,
    written: &Memory,
    referrers: &[&Memory],
) -> Option<String> {
    if snapshot.decisions.is_vetoed(&get_archive_key(current)) {
        return Some("it has been restored since".to_owned());
    }
    let count_links = |memory: &Memory| memory.links.iter().filter(|link| !is_derived(link.rel)).count();
    if count_links(current) > count_links(written) {
        return Some("it has been linked to another memory since".to_owned());
    }
    let relies_on_it = |referrer: &&&Memory| {
        let links_to_it = referrer.links.iter().any(|link| link.target == current.path && !is_derived(link.rel));
        referrer.is_task()
            || links_to_it
            || (referrer.get_page_kind().is_none() && referrer.cites.contains(&current.path))
    };
    referrers.iter().find(relies_on_it).map(|referrer| format!("{} has linked to it since", referrer.path))
}

/// Whether `edit` reverses something that `source` does. In an amended commit, anything else is the user's.
pub(super) fn reverses_work_of(source: &CommitSource, edit: &Edit) -> bool {
    let phase = source.get_phase();
    let is_import = *source == CommandId::Import || phase == Some(PhaseId::Consolidation);
    match edit {
        Edit::AddMeta(name, _) | Edit::RemoveMeta(name, _) => match name.as_str() {
            meta::STATUS | meta::ARCHIVED | meta::SUPERSEDED_BY => true,
            meta::ENTITY => matches!(phase, Some(PhaseId::EntityResolution | PhaseId::Dedup)),
            meta::TAG | meta::ALIAS => is_import || phase == Some(PhaseId::Dedup),
            name => name.starts_with("dormouse-"),
        },
        Edit::AddLink(link) | Edit::RemoveLink(link) => match phase {
            Some(PhaseId::PersonFiles) => matches!(link.rel, LinkRelation::AboutPerson | LinkRelation::Supersedes),
            Some(PhaseId::ArcSynthesis) => link.rel == LinkRelation::PartOf,
            Some(PhaseId::Dedup | PhaseId::Linking | PhaseId::Integrity) => true,
            _ => is_import,
        },
        _ => false,
    }
}
