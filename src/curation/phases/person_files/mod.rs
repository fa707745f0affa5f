//! A page for every person, and a link to it from every memory that names them.

mod page;
mod people;

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::curation::llm_tasks::summaries;
use crate::curation::phases::context::{PhaseContext, PhasePlan};
use crate::domain::change::{Action, Change, ChangeList};
use crate::domain::decision_key::DecisionKey;
use crate::domain::decisions::get_archive_key;
use crate::domain::format::{Edit, Link, LinkRelation, Memory, meta, paths};
use crate::domain::snapshot::Snapshot;
use crate::util::text::format_count;
use people::{Person, PersonIndex};

pub(super) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let person_index = PersonIndex::from_snapshot(context.snapshot);
    let mut changes = ChangeList::default();
    let people: Vec<&Person<'_>> = person_index.people.iter().filter(|person| !person.is_held).collect();
    let subjects = people.iter().map(|person| Some((person.name.as_str(), person.memories.as_slice())));
    let summaries = summaries::generate_summaries(context.language_model, subjects);
    changes.extend_in_parallel(&Vec::from_iter(people.into_iter().zip(summaries)), |(person, llm_summary)| {
        plan_page_change(context, &person_index, person, llm_summary.clone())
    });
    let mut allocated_paths = BTreeSet::new();
    for person in person_index.people.iter().filter(|person| !person.is_held) {
        for duplicate in &person.duplicate_pages {
            changes.extend(plan_duplicate_page_change(context, duplicate, person, &mut allocated_paths));
        }
    }
    let duplicate_paths = person_index
        .people
        .iter()
        .flat_map(|person| person.duplicate_pages.iter().map(|duplicate| duplicate.path.as_str()));
    let page_paths: FxHashSet<&str> =
        person_index.people.iter().map(|person| person.path.as_str()).chain(duplicate_paths).collect();
    changes.extend_in_parallel(&Vec::from_iter(context.snapshot.iter()), |memory| {
        plan_person_links(memory, &person_index, &page_paths)
    });
    let mut notes = Vec::new();
    if !person_index.people.is_empty() {
        notes.push(format!("{} known", format_count(person_index.people.len(), "person", "people")));
    }
    Ok(PhasePlan { changes, notes, ..PhasePlan::default() })
}

/// Returns the holds on the people in `deleted_names`, and on those whose page or memories are at `paths`.
pub(super) fn list_hold_keys(
    snapshot: &Snapshot,
    paths: &FxHashSet<&str>,
    deleted_names: &BTreeSet<String>,
) -> Vec<DecisionKey> {
    let person_index = PersonIndex::from_snapshot(snapshot);
    let is_affected = |person: &&Person<'_>| {
        let mut files = person.memories.iter().chain(&person.duplicate_pages).chain(&person.page);
        deleted_names.contains(&person.entity) || files.any(|memory| paths.contains(memory.path.as_str()))
    };
    person_index.people.iter().filter(is_affected).map(Person::get_hold_key).collect()
}

fn plan_page_change(
    context: &PhaseContext<'_>,
    person_index: &PersonIndex<'_>,
    person: &Person<'_>,
    llm_summary: Option<String>,
) -> Option<Change> {
    let mut page = page::build_page(person, person_index, context.now, context.get_zone());
    page.add_summary(llm_summary);
    let source_count = format_count(person.memories.len() + person.tasks.len(), "memory names", "memories name");
    let Some(existing) = person.page else {
        let mut draft = page.to_draft(context.now);
        draft.entities.push(person.entity.clone());
        return Some(
            Change::new(Action::PersonCreated, &person.path, format!("{source_count} this person"))
                .create_file(draft.render().ok()?),
        );
    };
    let mut edits = page.compute_edits(existing);
    let renamed = existing.list_person_entities().filter(|old| *old != person.entity);
    edits.extend(renamed.map(|old| Edit::ReplaceMeta {
        name: meta::ENTITY.to_owned(),
        old: old.to_owned(),
        new: person.entity.clone(),
    }));
    (!edits.is_empty()).then(|| {
        Change::new(
            Action::PersonUpdated,
            &person.path,
            format!("rebuilt from its sources: {source_count} this person"),
        )
        .edit_file(edits)
    })
}

/// Archives a duplicate page. One that has manual edits stays, and becomes a redirect to the page of `person`.
fn plan_duplicate_page_change(
    context: &PhaseContext<'_>,
    duplicate: &Memory,
    person: &Person<'_>,
    allocated_paths: &mut BTreeSet<String>,
) -> Option<Change> {
    let reason = format!("this person's page is {}", person.path);
    let key = get_archive_key(duplicate);
    if duplicate.has_additions
        || duplicate.get_meta(meta::ALIAS).is_some()
        || context.snapshot.decisions.is_vetoed(&key)
    {
        let edits = page::build_redirect_page(duplicate, person).compute_edits(duplicate);
        return (!edits.is_empty())
            .then(|| Change::new(Action::PersonUpdated, &duplicate.path, reason).edit_file(edits));
    }
    let archive_path =
        context.snapshot.allocate_path(&paths::to_archive_path(&duplicate.path, context.now), allocated_paths);
    let change = Change::new(Action::Superseded, &duplicate.path, reason).with_decision(key);
    Some(change.supersede_memory(duplicate, &archive_path, &person.path, context.now))
}

fn plan_person_links(memory: &Memory, person_index: &PersonIndex<'_>, page_paths: &FxHashSet<&str>) -> Option<Change> {
    let expected_targets: Vec<&str> = person_index.list_people_in(memory).map(|person| person.path.as_str()).collect();
    if person_index.list_people_in(memory).all(|person| person.is_held) || memory.is_archived() || !memory.is_evidence()
    {
        return None;
    }
    let current_targets: BTreeSet<&str> = memory.list_link_targets(LinkRelation::AboutPerson).collect();
    let missing = person_index
        .list_people_in(memory)
        .filter(|person| !person.is_held && !current_targets.contains(person.path.as_str()))
        .map(|person| Edit::AddLink(Link::new(LinkRelation::AboutPerson, &person.path)));
    let stale = current_targets
        .iter()
        .filter(|page| page_paths.contains(*page) && !expected_targets.contains(page))
        .map(|page| Edit::RemoveLink(Link::new(LinkRelation::AboutPerson, *page)));
    let edits: Vec<Edit> = missing.chain(stale).collect();
    (!edits.is_empty()).then(|| {
        Change::new(Action::Linked, &memory.path, format!("it names the person in {}", expected_targets.join(" and ")))
            .edit_file(edits)
    })
}
