//! Folds memories that say the same thing into one.

use std::cmp::Reverse;
use std::hash::Hash;

use anyhow::Result;

use super::context::{PhaseContext, PhasePlan};
use super::facts::{self, Superseder};
use crate::curation::llm_tasks::advice;
use crate::curation::statement::{Statement, TextRelation, compute_topic_key, group_by_key};
use crate::domain::change::{Action, Change};
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::decisions;
use crate::domain::format::{Edit, Memory, MemoryType, meta};
use crate::domain::question::Question;
use crate::domain::snapshot::Snapshot;
use crate::util::time::{Time, Zone};

/// The number of survivors that one memory is compared with, which keeps the time linear for large groups.
const MAX_COMPARED_SURVIVORS: usize = 16;

pub(crate) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let mut plan = plan_folds(context.snapshot, context.now, context.get_zone());
    if let Some(model) = context.language_model {
        advice::add_advice(model, &mut plan.questions, context.snapshot);
    }
    Ok(plan)
}

pub(crate) fn plan_folds(snapshot: &Snapshot, now: Time, zone: &Zone) -> PhasePlan {
    let superseder = Superseder::new(snapshot, now);
    let mut deduplicator = Deduplicator { snapshot, now, zone, superseder, changes: Vec::new(), questions: Vec::new() };
    for topic_group in group_by_key(snapshot.list_live_evidence(), |memory| {
        (get_dedup_scope(memory, now, zone), compute_topic_key(&memory.terms))
    }) {
        for group in group_by_key(topic_group.into_iter(), |memory| Statement::new(&memory.claim).compute_fingerprint())
        {
            deduplicator.fold_group(&group);
        }
    }
    deduplicator.changes.sort_by(|a, b| a.path.cmp(&b.path));
    PhasePlan { changes: deduplicator.changes.into(), questions: deduplicator.questions, ..PhasePlan::default() }
}

/// Returns the fields that must be equal in duplicates, besides the text: workspace, the day of an episode, event
/// time, validity, cited paths, markup and qualifier.
fn get_dedup_scope(memory: &Memory, now: Time, zone: &Zone) -> impl Hash + PartialEq {
    let day = (memory.kind == MemoryType::Episodic).then(|| memory.get_effective_time().to_date(zone));
    let validity = [meta::VALID_FROM, meta::VALID_UNTIL].map(|name| memory.get_meta(name));
    let qualified_hash = memory.is_qualified().then_some(memory.hash);
    let markup = (&memory.cites, memory.get_markup_digest());
    (facts::get_effective_workspace(memory, now, zone), day, memory.event_time, validity, markup, qualified_hash)
}

struct FoldCandidate<'a> {
    memory: &'a Memory,
    statement: Statement,
    sentence_count: usize,
    /// Includes the entities inherited in this cycle.
    entities: Vec<String>,
}

struct Deduplicator<'a> {
    snapshot: &'a Snapshot,
    now: Time,
    zone: &'a Zone,
    superseder: Superseder<'a>,
    changes: Vec<Change>,
    questions: Vec<Question>,
}

impl<'a> Deduplicator<'a> {
    /// The claims of `group` must have the same fingerprint.
    fn fold_group(&mut self, group: &[&'a Memory]) {
        let to_candidate = |&memory: &&'a Memory| {
            let statement = Statement::new(&self.snapshot.read_text(memory));
            FoldCandidate {
                memory,
                sentence_count: statement.sentence_count(),
                statement,
                entities: memory.entities.to_vec(),
            }
        };
        let mut candidates: Vec<FoldCandidate> = group.iter().map(to_candidate).collect();
        candidates.sort_by_key(|FoldCandidate { memory, sentence_count, .. }| {
            (
                Reverse((memory.get_exemption_reason().is_some(), memory.importance, *sentence_count)),
                memory.created,
                memory.get_original_path(),
            )
        });
        let mut is_folded = vec![false; candidates.len()];
        let fingerprints: Vec<(usize, u64)> =
            candidates.iter().map(|candidate| candidate.statement.compute_fingerprint()).enumerate().collect();
        if candidates.len() > MAX_COMPARED_SURVIVORS {
            for exact_group in group_by_key(fingerprints.iter(), |(_, fingerprint)| fingerprint) {
                self.fold_candidates(
                    exact_group.iter().map(|(index, _)| *index).collect(),
                    &mut candidates,
                    &mut is_folded,
                );
            }
        }
        let remaining_indexes: Vec<usize> = (0..candidates.len()).filter(|&index| !is_folded[index]).collect();
        if remaining_indexes.len() <= MAX_COMPARED_SURVIVORS {
            self.fold_candidates(remaining_indexes, &mut candidates, &mut is_folded);
        }
    }

    /// `indexes` must be in rank order. Inherited entities can resolve a conflict, so it repeats until nothing folds.
    fn fold_candidates(
        &mut self,
        mut indexes: Vec<usize>,
        candidates: &mut [FoldCandidate<'a>],
        is_folded: &mut [bool],
    ) {
        loop {
            let mut survivors: Vec<usize> = Vec::new();
            let mut unresolved_pairs = Vec::new();
            for &index in &indexes {
                let (higher_ranked, rest) = candidates.split_at_mut(index);
                let duplicate = &rest[0];
                let verdicts = survivors.iter().take(MAX_COMPARED_SURVIVORS).filter_map(|&survivor_index| {
                    Some((survivor_index, self.classify_pair(&higher_ranked[survivor_index], duplicate)?))
                });
                match verdicts.min_by_key(|(_, verdict)| matches!(verdict, DuplicateVerdict::AskUser)) {
                    Some((survivor_index, DuplicateVerdict::Fold(reason))) => {
                        self.fold_duplicate(&mut higher_ranked[survivor_index], duplicate.memory, reason);
                        is_folded[index] = true;
                    }
                    Some((survivor_index, DuplicateVerdict::AskUser)) => {
                        unresolved_pairs.push((higher_ranked[survivor_index].memory, duplicate.memory));
                        survivors.push(index);
                    }
                    None => survivors.push(index),
                }
            }
            if survivors.len() == indexes.len() {
                for (survivor, duplicate) in unresolved_pairs {
                    self.add_question(survivor, duplicate);
                }
                return;
            }
            indexes = survivors;
        }
    }

    fn classify_pair(&self, survivor: &FoldCandidate<'_>, duplicate: &FoldCandidate<'_>) -> Option<DuplicateVerdict> {
        let reason = match survivor.statement.compare(&duplicate.statement) {
            TextRelation::Same => "it says the same as",
            TextRelation::Extends => "all that it says is also in",
            _ => return None,
        };
        let kept = survivor.memory;
        let folded = duplicate.memory;
        let decisions = &self.snapshot.decisions;
        if get_dedup_scope(kept, self.now, self.zone) != get_dedup_scope(folded, self.now, self.zone)
            || decisions.is_vetoed(&build_fold_key(folded))
            || decisions.is_vetoed(&decisions::get_archive_key(folded))
        {
            return None;
        }
        if !facts::have_conflicting_entities(&survivor.entities, &duplicate.entities) {
            return Some(DuplicateVerdict::Fold(reason));
        }
        match decisions.get(&build_pair_key(kept, folded)) {
            Some(is_same) => is_same.then_some(DuplicateVerdict::Fold("the user confirmed that it repeats")),
            None => Some(DuplicateVerdict::AskUser),
        }
    }

    fn fold_duplicate(&mut self, survivor: &mut FoldCandidate<'_>, duplicate: &Memory, reason: &str) {
        let kept = survivor.memory;
        let mut inherited_edits: Vec<Edit> = duplicate
            .tags
            .iter()
            .filter(|tag| !kept.tags.contains(tag))
            .map(|tag| Edit::add_meta(meta::TAG, tag))
            .collect();
        for entity in &duplicate.entities {
            if !survivor.entities.contains(entity) {
                survivor.entities.push(entity.clone());
                inherited_edits.push(Edit::add_meta(meta::ENTITY, entity));
                if duplicate.list_spellings(entity).any(|authored| authored != entity) {
                    for authored in duplicate.list_spellings(entity) {
                        inherited_edits
                            .push(Edit::add_meta(meta::SPELLING, Memory::format_spelling_meta(entity, authored)));
                    }
                }
            }
        }
        inherited_edits
            .extend(duplicate.links.iter().filter(|link| link.target != kept.path).cloned().map(Edit::AddLink));
        let change = Change::new(Action::Folded, &duplicate.path, format!("{reason} {}", kept.path))
            .with_decision(build_fold_key(duplicate));
        self.changes.push(self.superseder.supersede(change, duplicate, kept).edit_file_at(&kept.path, inherited_edits));
    }

    fn add_question(&mut self, survivor: &Memory, duplicate: &Memory) {
        let mut question = facts::build_pair_question(
            self.snapshot,
            build_pair_key(survivor, duplicate),
            [survivor, duplicate],
            |kept, folded| {
                format!("Are “{kept}” and “{folded}” one fact? Yes folds the second into the first; no keeps both.")
            },
        );
        question.notes.push("The texts agree, but they are filed under different entities.".to_owned());
        self.questions.push(question);
    }
}

enum DuplicateVerdict {
    Fold(&'static str),
    /// The texts agree, and the entities do not.
    AskUser,
}

/// A veto of this key, which `undo` records, prevents `duplicate` from being folded into any memory.
fn build_fold_key(duplicate: &Memory) -> DecisionKey {
    DecisionKind::Fold.to_key(duplicate.compute_id())
}

fn build_pair_key(a: &Memory, b: &Memory) -> DecisionKey {
    let (a, b) = (a.compute_id(), b.compute_id());
    DecisionKind::SameFact.to_key(format!("{}:{}", a.min(b), a.max(b)))
}
