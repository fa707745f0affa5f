//! New memories from events, transcripts and followed Markdown directories.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::context::{PhaseContext, PhasePlan};
use crate::curation::extraction::mentions::MentionMatcher;
use crate::curation::extraction::{MemoryCandidate, commitments};
use crate::curation::llm_tasks::splitting;
use crate::curation::markdown::Importer;
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::Actor;
use crate::domain::format::{ContentHash, Edit, ParseError, entity, meta};
use crate::util::text::format_count;

pub(super) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let input = &context.inputs.consolidation;
    let mut plan = PhasePlan { left_alone: input.diagnostics.clone(), ..PhasePlan::default() };
    let mut imported_hashes = FxHashSet::default();
    let mut allocated_paths = BTreeSet::new();
    let mut taken_hashes = FxHashSet::default();
    if !input.markdown_directories.is_empty() {
        let mut importer = Importer::new(context.snapshot, context.now, context.get_zone(), Actor::Cycle);
        for directory in &input.markdown_directories {
            importer.add_directory(directory);
        }
        imported_hashes.extend(importer.list_planned_texts());
        plan.left_alone.extend(
            input
                .markdown_directories
                .iter()
                .flat_map(|directory| &directory.unreadable)
                .cloned()
                .chain(importer.deferred),
        );
        taken_hashes = importer.taken_hashes;
        allocated_paths = importer.allocated_paths;
        plan.changes = importer.changes.into();
    }
    if !input.memories.is_empty() {
        let mentions = MentionMatcher::from_memories(context.snapshot.iter().filter(|memory| !memory.is_untrusted()));
        taken_hashes.extend(context.snapshot.iter().filter(|memory| !memory.is_task()).map(|memory| memory.hash));
        for candidate in input.memories.iter().filter(|candidate| !imported_hashes.contains(&candidate.hash)) {
            let change = plan_new_memory(context, candidate, &mentions, &mut allocated_paths, &mut taken_hashes);
            plan.changes.push(change.expect("it rendered when it was selected"));
        }
    }
    for (path, restated_at) in &input.restated {
        let change = Change::new(Action::Edited, path, "the user said it again after something had contradicted it");
        plan.changes.push(change.edit_file(vec![Edit::set_meta(meta::REPEATED, restated_at)]));
    }
    if let Some(model) = context.language_model {
        plan.changes.extend(splitting::plan_splits(
            model,
            context.snapshot,
            allocated_paths,
            taken_hashes,
            context.now,
        ));
    }
    plan.questions = input
        .commitments
        .iter()
        .map(|commitment| commitments::build_question(commitment, context.get_zone()))
        .collect();
    if input.new_event_count > 0 {
        let event_count = format_count(input.new_event_count, "event", "events");
        plan.notes.push(if input.is_all_discarded() {
            format!("warning: nothing was kept from {event_count} as a memory; search still finds the messages")
        } else {
            format!("{event_count} read")
        });
    }
    Ok(plan)
}

fn plan_new_memory(
    context: &PhaseContext<'_>,
    candidate: &MemoryCandidate,
    mentions: &MentionMatcher,
    allocated_paths: &mut BTreeSet<String>,
    taken_hashes: &mut FxHashSet<ContentHash>,
) -> Result<Change, ParseError> {
    let finding = &candidate.finding;
    let path = context.snapshot.allocate_path(&candidate.get_preferred_path(context.get_zone()), allocated_paths);
    let mut draft = candidate.to_draft(&path);
    let workspace_name = candidate.workspace.as_ref().map(|workspace| workspace.name.as_str());
    let date = draft.created.to_date(context.get_zone());
    let hash = draft.make_hash_unique(workspace_name, date, |hash| Ok::<_, ParseError>(taken_hashes.contains(hash)))?;
    taken_hashes.insert(hash);
    let author_entities: Vec<String> = draft.entities.iter().map(|author| entity::normalize_entity(author)).collect();
    let mentioned_entities =
        mentions.find_entities(&[std::slice::from_ref(&finding.claim), &finding.details].concat().join(" "));
    draft.entities.extend(
        mentioned_entities.into_iter().filter(|name| !author_entities.contains(&entity::normalize_entity(name))),
    );
    let method = if finding.quote.is_some() { "by the language model, and checked against a quote" } else { "by rule" };
    let untrusted_note = finding
        .provenance
        .get_untrusted_reason()
        .map(|cause| format!("; untrusted, since it is {cause}"))
        .unwrap_or_default();
    let reason = format!(
        "distilled from {} {method}{untrusted_note}",
        format_count(finding.event_indexes.len(), "event", "events")
    );
    Ok(Change::new(Action::Distilled, &path, reason)
        .create_file(draft.render()?)
        .with_decision(candidate.get_decision_key()))
}
