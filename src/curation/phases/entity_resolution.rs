//! Rewrites entities to one normal, canonical spelling, and keeps the authored one beside it.

use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;

use super::context::{PhaseContext, PhasePlan};
use super::holds;
use crate::curation::llm_tasks::advice;
use crate::curation::names::{self, EntityName, EntityResolution, UnresolvedMatch, UnresolvedReason};
use crate::domain::change::{Action, Change};
use crate::domain::format::{Edit, Memory, entity, meta};
use crate::domain::question::Question;
use crate::domain::snapshot::Snapshot;
use crate::util::text::truncate_at_word;

/// Memories shown for each name in a question.
const MAX_EXAMPLES_PER_NAME: usize = 2;
const MAX_VETOED_PAIRS: usize = 16;
const MAX_NAME_CHARS: usize = 80;

pub(super) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let resolution = EntityResolution::new(context.snapshot.iter(), &context.snapshot.decisions);

    let evidence = context.snapshot.par_iter().filter(|memory| memory.is_evidence());
    let mut changes: Vec<Change> = evidence.filter_map(|memory| plan_respelling(memory, &resolution)).collect();
    if !changes.is_empty() && holds::has_holds(context.snapshot) {
        remove_held_changes(context.snapshot, &mut changes);
    }
    let mut plan = PhasePlan { changes: changes.into(), ..PhasePlan::default() };
    let mut question_ids = BTreeSet::new();
    for unresolved in resolution.list_unresolved_matches() {
        let question = build_question(&unresolved);
        if question_ids.insert(question.id.clone()) {
            plan.questions.push(question);
        }
    }
    if let Some(model) = context.language_model {
        advice::add_advice(model, &mut plan.questions, context.snapshot);
    }
    Ok(plan)
}

/// Removes the changes to normal form that `undo` reverted, unless a new memory has one of their names.
fn remove_held_changes(snapshot: &Snapshot, changes: &mut Vec<Change>) {
    let list_names = |change: &Change| -> Vec<String> {
        snapshot.get(&change.path).into_iter().flat_map(holds::list_authored_names).collect()
    };
    let names: BTreeSet<String> = changes.iter().flat_map(list_names).collect();
    let keys = holds::get_name_keys(snapshot, &names);
    changes.retain(|change| {
        change.action != Action::Respelled
            || !list_names(change).iter().all(|name| snapshot.decisions.is_vetoed(&keys[name]))
    });
}

/// The authored, current and canonical spellings of one entity.
struct Spelling<'a> {
    authored: &'a str,
    current: &'a str,
    canonical: &'a str,
}

fn plan_respelling(memory: &Memory, resolution: &EntityResolution<'_>) -> Option<Change> {
    let list_spellings = || {
        memory.entities.iter().flat_map(|current| {
            memory.list_spellings(current).map(move |authored| {
                let canonical =
                    resolution.get_canonical(authored).filter(|canonical| !canonical.is_empty()).unwrap_or(current);
                Spelling { authored, current, canonical }
            })
        })
    };
    if list_spellings().all(|spelling| spelling.current == spelling.canonical) {
        return None;
    }
    let spellings: Vec<Spelling> = list_spellings().collect();
    let list_changed = || spellings.iter().filter(|spelling| spelling.current != spelling.canonical);
    let merges: Vec<_> = list_changed()
        .filter_map(|spelling| Some((resolution.get_merge_rule(spelling.authored)?, spelling.canonical)))
        .collect();
    let (action, reason) = if !merges.is_empty() {
        let rules: BTreeSet<String> = merges.iter().map(|((_, rule), _)| rule.to_string()).collect();
        (Action::Merged, format!("a name was merged into its canonical spelling: {}", Vec::from_iter(rules).join("; ")))
    } else if list_changed().any(|spelling| spelling.current != spelling.authored) {
        (Action::Split, "a name went back to its own spelling: the user split it off, it now fits two people, or it became canonical".to_owned())
    } else {
        (Action::Respelled, "entities are kept in normal form".to_owned())
    };
    let mut change = Change::new(action, &memory.path, reason).edit_file(build_edits(memory, &spellings));
    // `undo` must veto every pair, or the next cycle would merge the other members with each other.
    for ((name, _), canonical) in merges {
        let others = resolution
            .list_group_members(name)
            .filter(|other| ![name, canonical].contains(other))
            .take(MAX_VETOED_PAIRS);
        change
            .decisions
            .extend([canonical].into_iter().chain(others).map(|other| names::build_decision_key(name, other)));
    }
    Some(change)
}

fn build_edits(memory: &Memory, spellings: &[Spelling<'_>]) -> Vec<Edit> {
    let canonical_names: BTreeSet<&str> = spellings.iter().map(|spelling| spelling.canonical).collect();
    let rewritten: BTreeSet<&str> = spellings
        .iter()
        .filter(|spelling| spelling.authored != spelling.canonical)
        .map(|spelling| spelling.canonical)
        .collect();
    let spelling_metas: BTreeSet<String> = spellings
        .iter()
        .filter(|spelling| rewritten.contains(spelling.canonical))
        .map(|spelling| Memory::format_spelling_meta(spelling.canonical, spelling.authored))
        .collect();
    let mut edits = Vec::new();
    let mut seen_names = BTreeSet::new();
    for spelling in spellings.iter().filter(|spelling| spelling.current != spelling.canonical) {
        let is_first_occurrence = seen_names.insert(spelling.current);
        edits.push(if is_first_occurrence && !canonical_names.contains(spelling.current) {
            Edit::ReplaceMeta {
                name: meta::ENTITY.to_owned(),
                old: spelling.current.to_owned(),
                new: spelling.canonical.to_owned(),
            }
        } else {
            Edit::add_meta(meta::ENTITY, spelling.canonical)
        });
    }
    let stale_metas = memory.list_meta_values(meta::SPELLING).filter(|value| !spelling_metas.contains(*value));
    edits.extend(stale_metas.map(|value| Edit::RemoveMeta(meta::SPELLING.to_owned(), value.to_owned())));
    edits.extend(spelling_metas.into_iter().map(|value| Edit::AddMeta(meta::SPELLING.to_owned(), value)));
    edits
}

fn build_question(unresolved: &UnresolvedMatch<'_, '_>) -> Question {
    let names = [unresolved.name, unresolved.candidate];
    let [name, candidate] = names.map(|name| truncate_at_word(find_authored_spelling(name), MAX_NAME_CHARS));
    let text =
        format!("Is “{name}” the same person as “{candidate}”? Yes merges the names; no keeps them apart for good.");
    let list_examples = || names.iter().flat_map(|name| name.get_sample_memories().iter().take(MAX_EXAMPLES_PER_NAME));
    let weight = list_examples().map(|memory| f64::from(memory.importance) / 10.0).sum();
    let mut evidence: Vec<String> = list_examples().map(|memory| memory.path.clone()).collect();
    evidence.dedup();
    let mut question = Question::new(
        names::build_decision_key(&unresolved.name.entity, &unresolved.candidate.entity),
        text,
        evidence,
        weight,
    );
    question.notes.push(match unresolved.reason {
        UnresolvedReason::Ambiguous => format!("“{name}” fits more than one person."),
        UnresolvedReason::CoOccurring => "One memory lists both names, as it would for two people.".to_owned(),
        UnresolvedReason::InsufficientEvidence(rule) => {
            format!("It could be {rule}, but the memories do not settle it.")
        }
    });
    question
}

fn find_authored_spelling<'a>(name: &'a EntityName<'_>) -> &'a str {
    let mut authored = name
        .get_sample_memories()
        .iter()
        .flat_map(|memory| memory.entities.iter().flat_map(|current| memory.list_spellings(current)));
    let spelling = authored.find(|authored| entity::normalize_entity(authored) == name.entity).unwrap_or(&name.entity);
    entity::split_entity(spelling).1
}
