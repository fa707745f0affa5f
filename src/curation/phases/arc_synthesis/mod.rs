//! A page for each recurring theme, and a `part-of` link to it from each memory on that theme.
//!
//! Each cycle computes the themes from the evidence alone. The existing links then map a theme to its arc, so an arc
//! keeps its path, only gains members, and is not created twice.

mod page;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::holds;
use crate::curation::clustering::{self, ThemeSummary};
use crate::curation::llm_tasks::summaries::generate_summaries;
use crate::curation::phases::context::{PhaseContext, PhasePlan};
use crate::curation::similarity::FeatureSpace;
use crate::domain::change::{Action, Change};
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::format::{Edit, Link, LinkRelation, Memory, MemoryType, meta, paths};
use crate::domain::snapshot::Snapshot;
use crate::settings::embeddings::EmbeddingProvider;
use crate::util::text::format_count;

/// An arc matches a theme if they share `1 / OVERLAP_DIVISOR` of the members of the smaller one.
const OVERLAP_DIVISOR: usize = 4;
/// The number of members recorded with a new arc, which identify its theme after an `undo`.
const MAX_RECORDED_INITIAL_MEMBERS: usize = 64;

struct ThemeArc<'a> {
    /// `None` until it is written.
    file: Option<&'a Memory>,
    members: Vec<&'a Memory>,
    /// The number of elements at the end of `members` that this cycle adds.
    new_member_count: usize,
}

/// Every arc, archived ones too, and the arcs that each memory is part of.
struct ArcIndex<'a> {
    arcs: Vec<ThemeArc<'a>>,
    indexes_by_member: FxHashMap<&'a str, Vec<usize>>,
}

pub(super) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let space = FeatureSpace::new(context.snapshot.list_current_evidence(), context.inputs.vectors.as_ref());
    let (mut arcs, themes) =
        rayon::join(|| ArcIndex::from_snapshot(context.snapshot), || clustering::find_themes(&space));
    for theme in themes {
        arcs.assign_theme(&theme, context.snapshot);
    }
    let resolved_arcs = resolve_arcs(context, &arcs, &space);
    let has_vectors = space.has_vectors();
    drop(space);
    let mut plan = PhasePlan::default();
    let basis = if has_vectors { "meaning and words" } else { "words" };
    plan.changes.extend_in_parallel(&resolved_arcs, |arc| plan_arc_changes(context, arc, basis));
    if context.settings.embeddings.provider != EmbeddingProvider::Off && !has_vectors {
        plan.notes.push("worked from words, without embeddings; `dormouse status` says why".to_owned());
    }
    Ok(plan)
}

impl<'a> ArcIndex<'a> {
    fn from_snapshot(snapshot: &'a Snapshot) -> Self {
        let files = snapshot.iter().filter(|memory| memory.kind == MemoryType::Arc);
        let mut arcs: Vec<ThemeArc> =
            files.clone().map(|file| ThemeArc { file: Some(file), members: Vec::new(), new_member_count: 0 }).collect();
        // The memhtml CLI archives a file and leaves the links to its old path.
        let mut index_by_path: FxHashMap<&str, usize> =
            files.clone().map(|file| paths::strip_archive_prefix(&file.path)).zip(0..).collect();
        index_by_path.extend(files.map(|file| file.path.as_str()).zip(0..));
        let mut indexes_by_member: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for memory in snapshot.list_current_evidence() {
            for &index in memory.list_link_targets(LinkRelation::PartOf).filter_map(|target| index_by_path.get(target))
            {
                let indexes = indexes_by_member.entry(&memory.path).or_default();
                if !indexes.contains(&index) {
                    indexes.push(index);
                    arcs[index].members.push(memory);
                }
            }
        }
        Self { arcs, indexes_by_member }
    }

    /// Adds the members of `theme` that are in no arc to the matching arc, or to a new one.
    fn assign_theme(&mut self, theme: &[&'a Memory], snapshot: &Snapshot) {
        let is_unassigned = |memory: &&Memory| {
            !self.indexes_by_member.contains_key(memory.path.as_str())
                && !snapshot.dirty_paths.contains(&memory.path)
                && !snapshot.decisions.is_vetoed(&build_member_key(memory))
        };
        let unassigned: Vec<&Memory> = theme.iter().copied().filter(is_unassigned).collect();
        if unassigned.is_empty() {
            return;
        }
        let was_undone = || {
            theme.iter().filter(|memory| snapshot.decisions.is_vetoed(&build_initial_member_key(memory))).count() >= 2
        };
        match self.find_arc_index(theme).map(|index| &mut self.arcs[index]) {
            // An archived arc gains no members, and its theme gets no new arc.
            Some(arc) if arc.file.is_some_and(Memory::is_archived) => {}
            Some(arc) => {
                arc.new_member_count += unassigned.len();
                arc.members.extend(unassigned);
            }
            None if clustering::has_enough_members(&unassigned) && !was_undone() => {
                self.arcs.push(ThemeArc { file: None, new_member_count: unassigned.len(), members: unassigned });
            }
            None => {}
        }
    }

    fn find_arc_index(&self, theme: &[&Memory]) -> Option<usize> {
        let mut shared_counts: BTreeMap<usize, usize> = BTreeMap::new();
        for index in theme.iter().filter_map(|memory| self.indexes_by_member.get(memory.path.as_str())).flatten() {
            *shared_counts.entry(*index).or_default() += 1;
        }
        let overlaps = |&(index, shared_count): &(usize, usize)| {
            let size = self.arcs[index].members.len() - self.arcs[index].new_member_count;
            shared_count >= size.min(2) && shared_count * OVERLAP_DIVISOR >= size.min(theme.len())
        };
        shared_counts.into_iter().filter(overlaps).max_by_key(|(_, count)| *count).map(|(index, _)| index)
    }
}

/// Returns the holds on the arcs at `paths`.
pub(super) fn list_hold_keys(snapshot: &Snapshot, paths: &FxHashSet<&str>) -> Vec<DecisionKey> {
    let arcs = ArcIndex::from_snapshot(snapshot).arcs.into_iter();
    arcs.filter_map(|arc| Some(get_hold_key(arc.file.filter(|file| paths.contains(file.path.as_str()))?, &arc.members)))
        .collect()
}

fn get_hold_key(file: &Memory, members: &[&Memory]) -> DecisionKey {
    holds::get_key("arc", &file.compute_id().to_string(), members.iter().copied())
}

/// A veto of this key excludes `memory` from all arcs.
fn build_member_key(memory: &Memory) -> DecisionKey {
    DecisionKind::PartOf.to_key(memory.compute_id())
}

/// A veto of this key for two members of a theme prevents an arc for that theme.
fn build_initial_member_key(memory: &Memory) -> DecisionKey {
    DecisionKind::Arc.to_key(memory.compute_id())
}

/// An arc with its path and title resolved.
struct ResolvedArc<'a> {
    arc: &'a ThemeArc<'a>,
    path: String,
    summary: Option<ThemeSummary<'a>>,
    /// From the language model.
    llm_summary: Option<String>,
    /// Somebody may have linked the same memories to two arcs, and no two files may have the same text.
    is_duplicate: bool,
}

fn resolve_arcs<'a>(
    context: &PhaseContext<'_>,
    arcs: &'a ArcIndex<'a>,
    space: &FeatureSpace<'_>,
) -> Vec<ResolvedArc<'a>> {
    let summaries: Vec<Option<ThemeSummary>> =
        arcs.arcs.par_iter().map(|arc| ThemeSummary::from_members(&arc.members, space)).collect();

    let subjects = arcs.arcs.iter().zip(&summaries).map(|(arc, summary)| {
        let is_generated = arc.file.is_none_or(|file| file.get_meta(meta::PAGE).is_some());
        summary.as_ref().filter(|_| is_generated).map(|summary| (summary.title.as_str(), arc.members.as_slice()))
    });
    let llm_summaries = generate_summaries(context.language_model, subjects);
    let mut allocated_paths = BTreeSet::new();
    let mut seen_member_hashes = FxHashSet::default();
    let mut resolved_arcs = Vec::with_capacity(arcs.arcs.len());
    for ((arc, summary), llm_summary) in arcs.arcs.iter().zip(summaries).zip(llm_summaries) {
        let path = if let Some(file) = arc.file {
            file.path.clone()
        } else {
            let slug = paths::slugify(summary.as_ref().map_or("", |summary| &summary.title));
            context.snapshot.allocate_path(&format!("{}/{slug}.html", paths::ARCS), &mut allocated_paths)
        };
        let mut member_hashes: Vec<_> = arc.members.iter().map(|memory| &memory.hash).collect();
        member_hashes.sort_unstable();
        member_hashes.dedup();
        let is_duplicate = !seen_member_hashes.insert(member_hashes);
        resolved_arcs.push(ResolvedArc { arc, path, summary, llm_summary, is_duplicate });
    }
    resolved_arcs
}

/// Returns the change to the arc's page, and then the links to it. `basis` names the features used for clustering.
fn plan_arc_changes(
    context: &PhaseContext<'_>,
    ResolvedArc { arc, path, summary, llm_summary, is_duplicate }: &ResolvedArc<'_>,
    basis: &str,
) -> Vec<Change> {
    let build_page = || {
        let mut page = page::build_page(context, path, &arc.members, summary.as_ref());
        if *is_duplicate && summary.is_some() {
            page::add_duplicate_notice(&mut page, path);
        }
        page.add_summary(llm_summary.clone());
        page
    };
    let member_count = format_count(arc.members.len(), "memory", "memories");
    let page_change = match arc.file {
        None => {
            let Ok(html) = build_page().to_draft(context.now).render() else { return Vec::new() };
            let mut change =
                Change::new(Action::ArcCreated, path, format!("{member_count} share a theme, by their {basis}"));
            change.decisions = arc
                .members
                .iter()
                .take(MAX_RECORDED_INITIAL_MEMBERS)
                .map(|memory| build_initial_member_key(memory))
                .collect();
            Some(change.create_file(html))
        }
        // An archived arc is rebuilt too, so that it keeps nothing of a memory that was forgotten.
        Some(file) if file.get_meta(meta::PAGE).is_some() => {
            let edits = build_page().compute_edits(file);
            let build_change =
                || Change::new(Action::ArcUpdated, path, format!("rebuilt from its members: {member_count}"));
            let is_held = || context.snapshot.decisions.is_vetoed(&get_hold_key(file, &arc.members));
            (!edits.is_empty() && !is_held()).then(|| build_change().edit_file(edits))
        }
        Some(_) => None,
    };
    let links = arc.members[arc.members.len() - arc.new_member_count..].iter().map(|memory| {
        Change::new(Action::Linked, &memory.path, format!("by its {basis}, it is on the theme of {path}"))
            .with_decision(build_member_key(memory))
            .edit_file(vec![Edit::AddLink(Link::new(LinkRelation::PartOf, path))])
    });
    page_change.into_iter().chain(links).collect()
}
