//! Links memories that contradict each other, and asks which holds. Only the user decides.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::context::{PhaseContext, PhasePlan};
use super::facts::{self, Superseder};
use crate::curation::llm_tasks::relations;
use crate::curation::statement::{
    ContradictionKind, Statement, TextRelation, compare_texts, compute_frame_key, compute_topic_key, group_by_key,
};
use crate::domain::change::{Action, Change};
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::decisions;
use crate::domain::format::{Edit, Link, LinkRelation, Memory, MemoryType, meta};
use crate::domain::question::Question;
use crate::domain::snapshot::Snapshot;
use crate::util::time::{Time, Zone};

/// The size of the largest group in which every pair is compared.
const MAX_GROUP_SIZE: usize = 12;
/// A statement with more conflicting values than this belongs to a series, such as a log of readings.
const MAX_CONFLICTING_VALUES: usize = 2;

pub(crate) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let mut plan = plan_contradictions(context.snapshot, context.now, context.get_zone());
    if let Some(model) = context.language_model {
        plan.changes.extend(relations::plan_typed_links(model, context.snapshot));
    }
    Ok(plan)
}

pub(crate) fn plan_contradictions(snapshot: &Snapshot, now: Time, zone: &Zone) -> PhasePlan {
    let mut plan = PhasePlan::default();
    let mut superseder = Superseder::new(snapshot, now);
    let mut contradictions = find_contradictions(snapshot, now, zone);
    let mut superseded_paths = BTreeSet::new();
    for pair in contradictions.iter().filter(|pair| pair.get_answer(snapshot) == Some(true)) {
        if snapshot.decisions.is_vetoed(&decisions::get_archive_key(pair.older))
            || superseded_paths.contains(&pair.older.path)
        {
            continue;
        }
        superseded_paths.insert(&pair.older.path);
        let reason = format!("the user answered that {} replaces it", pair.newer.path);
        let change = Change::new(Action::Superseded, &pair.older.path, reason);
        let change = pair.edit_both_memories(change, Edit::RemoveLink).with_decision(pair.get_decision_key());
        plan.changes.push(superseder.supersede(change, pair.older, pair.newer));
    }
    contradictions
        .retain(|pair| !superseded_paths.contains(&pair.older.path) && !superseded_paths.contains(&pair.newer.path));
    for pair in &contradictions {
        match pair.get_answer(snapshot) {
            None => {
                plan.questions.push(pair.build_question(snapshot));
                plan.changes.extend(pair.plan_links());
            }
            Some(_) if pair.count_links() > 0 => {
                let reason = format!("the user said that both it and {} stay", pair.newer.path);
                let change = Change::new(Action::Unlinked, &pair.older.path, reason);
                plan.changes.push(pair.edit_both_memories(
                    change.with_decision(DecisionKind::Unlink.to_key(pair.get_decision_key())),
                    Edit::RemoveLink,
                ));
            }
            Some(_) => {}
        }
    }
    plan
}

struct Contradiction<'a> {
    older: &'a Memory,
    newer: &'a Memory,
    conflict: ContradictionKind,
}

fn build_supersede_key(old: &Memory, new: &Memory) -> DecisionKey {
    DecisionKind::Supersede.to_key(format!("{}:{}", old.compute_id(), new.compute_id()))
}

impl Contradiction<'_> {
    fn get_decision_key(&self) -> DecisionKey {
        build_supersede_key(self.older, self.newer)
    }

    /// A "yes" expires if the older memory is restated and becomes the newer. A "no" applies in both directions.
    fn get_answer(&self, snapshot: &Snapshot) -> Option<bool> {
        let decisions = &snapshot.decisions;
        decisions
            .get(&self.get_decision_key())
            .or_else(|| decisions.is_vetoed(&build_supersede_key(self.newer, self.older)).then_some(false))
    }

    /// How many of the two link to the other.
    fn count_links(&self) -> usize {
        let links_to = |from: &Memory, to: &Memory| {
            from.list_link_targets(LinkRelation::Contradicts).any(|target| target == to.path)
        };
        usize::from(links_to(self.older, self.newer)) + usize::from(links_to(self.newer, self.older))
    }

    fn edit_both_memories(&self, change: Change, to_edit: fn(Link) -> Edit) -> Change {
        let build_edits = |memory: &Memory| vec![to_edit(Link::new(LinkRelation::Contradicts, &memory.path))];
        change
            .edit_file_at(&self.older.path, build_edits(self.newer))
            .edit_file_at(&self.newer.path, build_edits(self.older))
    }

    fn plan_links(&self) -> Option<Change> {
        let reason = format!("it conflicts with {}: {}", self.newer.path, self.conflict);
        let change = Change::new(Action::Contradicted, &self.older.path, reason).with_decision(self.get_decision_key());
        (self.count_links() < 2).then(|| self.edit_both_memories(change, Edit::AddLink))
    }

    fn build_question(&self, snapshot: &Snapshot) -> Question {
        let mut question =
            facts::build_pair_question(snapshot, self.get_decision_key(), [self.newer, self.older], |newer, older| {
                format!("Does “{newer}” replace “{older}”? Yes archives the second; no means that both hold.")
            });
        let is_tie = get_last_stated_time(snapshot, self.newer) == get_last_stated_time(snapshot, self.older);
        let order = if is_tie {
            "They were said at the same time; if the second is right, forget the first."
        } else {
            "The first was said last."
        };
        question.notes.push(format!("They conflict because {}. {order}", self.conflict));
        question
    }
}

/// Returns the latest time at which `memory`, or a memory that it supersedes, was stated.
fn get_last_stated_time(snapshot: &Snapshot, memory: &Memory) -> Time {
    let folded = memory.list_link_targets(LinkRelation::Supersedes).filter_map(|path| snapshot.get(path));
    folded.map(Memory::get_last_stated_time).fold(memory.get_last_stated_time(), Time::max)
}

/// Sorted by path.
fn find_contradictions<'a>(snapshot: &'a Snapshot, now: Time, zone: &Zone) -> Vec<Contradiction<'a>> {
    // Episodes at different times do not conflict, so only those with the same event time are compared.
    let candidates = snapshot
        .list_live_evidence()
        .filter(|memory| memory.kind != MemoryType::Episodic || memory.event_time.is_some());
    let get_scope = |memory| {
        (
            facts::get_effective_workspace(memory, now, zone),
            memory.event_time.filter(|_| memory.kind == MemoryType::Episodic),
        )
    };
    let mut groups = group_by_key(candidates.clone(), |memory| (get_scope(memory), compute_topic_key(&memory.terms)));
    groups.extend(group_by_key(candidates, |memory| (get_scope(memory), compute_frame_key(&memory.claim))));

    let split_by_subject = |group: Vec<&'a Memory>| {
        if group.len() <= MAX_GROUP_SIZE {
            vec![group]
        } else {
            group_by_key(group.into_iter(), |memory| Statement::new(&memory.claim).compute_subject_key())
        }
    };

    let mut pairs_by_paths = BTreeMap::new();
    for group in groups.into_iter().flat_map(split_by_subject).filter(|group| group.len() <= MAX_GROUP_SIZE) {
        let claims: Vec<(&Memory, Statement)> =
            group.into_iter().map(|memory| (memory, Statement::new(&memory.claim))).collect();
        let pairs = claims.iter().enumerate().flat_map(|(index, a)| claims[index + 1..].iter().map(move |b| (a, b)));
        for (a, b) in pairs.filter(|(a, b)| get_scope(a.0) == get_scope(b.0)) {
            if let Some(pair) = detect_contradiction(snapshot, a, b) {
                pairs_by_paths.insert((&pair.older.path, &pair.newer.path), pair);
            }
        }
    }
    remove_series_pairs(snapshot, pairs_by_paths.into_values().collect())
}

fn detect_contradiction<'a>(
    snapshot: &Snapshot,
    (a, claim_a): &(&'a Memory, Statement),
    (b, claim_b): &(&'a Memory, Statement),
) -> Option<Contradiction<'a>> {
    let claim_relation = claim_a.compare(claim_b);
    if claim_relation == TextRelation::Different
        || !have_overlapping_validity(a, b)
        || facts::have_conflicting_entities(&a.entities, &b.entities)
    {
        return None;
    }
    let text_a = snapshot.read_text(a);
    let text_b = snapshot.read_text(b);
    // A claim leaves out code, which may be just where the two differ.
    let are_claims_sufficient =
        matches!(claim_relation, TextRelation::Conflict(_)) && text_a.contains(&a.claim) && text_b.contains(&b.claim);
    let relation = if are_claims_sufficient { claim_relation } else { compare_texts(&text_a, &text_b) };
    let TextRelation::Conflict(conflict) = relation else { return None };
    let get_sort_key = |memory: &'a Memory| (get_last_stated_time(snapshot, memory), memory.get_original_path());
    let (older, newer) = if get_sort_key(a) <= get_sort_key(b) { (a, b) } else { (b, a) };
    Some(Contradiction { older, newer, conflict })
}

fn have_overlapping_validity(a: &Memory, b: &Memory) -> bool {
    let ends_before = |first: &Memory, second: &Memory| {
        first.get_meta_time(meta::VALID_UNTIL).is_some_and(|end| end <= second.get_effective_time())
    };
    let replaces =
        |new: &Memory, old: &Memory| new.list_link_targets(LinkRelation::Supersedes).any(|path| path == old.path);
    !(ends_before(a, b) || ends_before(b, a) || replaces(a, b) || replaces(b, a))
}

/// Keeps the pairs that are linked or answered, so that a fourth value does not withdraw a question.
fn remove_series_pairs<'a>(snapshot: &Snapshot, mut pairs: Vec<Contradiction<'a>>) -> Vec<Contradiction<'a>> {
    let is_about_values =
        |pair: &Contradiction<'_>| matches!(pair.conflict, ContradictionKind::Quantity | ContradictionKind::Value);
    let mut conflict_counts: BTreeMap<&str, usize> = BTreeMap::new();
    for memory in pairs.iter().filter(|pair| is_about_values(pair)).flat_map(|pair| [pair.older, pair.newer]) {
        *conflict_counts.entry(&memory.path).or_default() += 1;
    }
    pairs.retain(|pair| {
        let is_in_series = is_about_values(pair)
            && [pair.older, pair.newer].iter().any(|memory| conflict_counts[&*memory.path] > MAX_CONFLICTING_VALUES);
        !is_in_series || pair.count_links() > 0 || pair.get_answer(snapshot).is_some()
    });
    pairs
}
