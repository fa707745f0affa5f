//! Builds a person's page, whose size is bounded for any number of memories.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::people::{Person, PersonIndex};
use crate::domain::format::markup::{escape_text, get_expiry_note, render_anchor, render_date};
use crate::domain::format::page::PageBuilder;
use crate::domain::format::{Memory, PageKind, meta};
use crate::util::text::{format_count, truncate_at_word};
use crate::util::time::{Time, Zone};

const MAX_FACTS: usize = 7;
const MAX_TIMELINE_ENTRIES: usize = 20;
const MAX_NAMES: usize = 10;
const MAX_TASKS: usize = 5;
const MAX_NAME_CHARS: usize = 120;
const MAX_LABEL_CHARS: usize = 240;
/// A memory that names more people than this is a list, and says nothing about who works with whom.
const MAX_COOCCURRING_PEOPLE: usize = 12;

pub(super) fn build_page(person: &Person<'_>, person_index: &PersonIndex<'_>, now: Time, zone: &Zone) -> PageBuilder {
    let name = truncate_at_word(&person.name, MAX_NAME_CHARS);
    let past_times =
        person.memories.iter().map(|memory| memory.get_effective_time()).filter(|time| time.resolve(zone) <= now);
    let date_range = match past_times.clone().min().zip(past_times.max()) {
        Some((first, last)) => {
            format!("First seen {}, last seen {}.", render_date(first, zone), render_date(last, zone))
        }
        None => String::new(),
    };
    let claim = match (person.memories.len(), person.tasks.len()) {
        (0, 0) => format!("No current memory names {name}."),
        (0, task_count) => format!("{name} appears in {}.", format_count(task_count, "task", "tasks")),
        (memory_count, _) => format!("{name} appears in {}.", format_count(memory_count, "memory", "memories")),
    };
    let mut page = PageBuilder::new(PageKind::Person, &name, &claim, &date_range);
    if !person.other_names.is_empty() {
        let names: Vec<String> = person
            .other_names
            .iter()
            .take(MAX_NAMES)
            .map(|name| escape_text(&truncate_at_word(name, MAX_NAME_CHARS)))
            .collect();
        page.add_paragraph(format!("Also written as: {}", names.join(" · ")));
    }
    let render_link =
        |memory: &Memory, label: &str| render_anchor(&memory.path, &truncate_at_word(label, MAX_LABEL_CHARS));
    let current: Vec<&Memory> =
        person.memories.iter().copied().filter(|memory| !memory.is_expired(now, zone)).collect();
    let facts = select_top_memories(&current, MAX_FACTS, |memory| {
        (!memory.is_archived(), memory.importance, memory.get_effective_time())
    });
    page.add_list("Most important", facts.iter().map(|memory| render_link(memory, &memory.claim)).collect());
    let latest = select_top_memories(&person.memories, MAX_TIMELINE_ENTRIES, Memory::get_effective_time);
    let heading = if latest.len() < person.memories.len() {
        format!("Timeline (the latest {MAX_TIMELINE_ENTRIES})")
    } else {
        "Timeline".to_owned()
    };
    let render_entry = |memory: &&Memory| {
        let date = render_date(memory.get_effective_time(), zone);
        format!("{date} {}{}", render_link(memory, &memory.title), get_expiry_note(memory, now, zone))
    };
    page.add_list(&heading, latest.iter().rev().map(render_entry).collect());
    let tasks = select_top_memories(&person.tasks, MAX_TASKS, |task| task.created);
    let render_task = |task: &&Memory| {
        format!("{} ({})", render_link(task, &task.title), task.get_meta(meta::TASK_STATUS).unwrap_or_default())
    };
    page.add_list("Open tasks", tasks.iter().map(render_task).collect());
    page.add_list("Appears with", render_cooccurring_people(person, person_index));
    page
}

/// Builds the content of `duplicate`, a second page about `person`, as a link to the main page.
pub(super) fn build_redirect_page(duplicate: &Memory, person: &Person<'_>) -> PageBuilder {
    let claim = format!("{} is a further page about {}.", duplicate.path, person.name);
    PageBuilder::new(
        PageKind::Person,
        &duplicate.title,
        &claim,
        &format!("See {}.", render_anchor(&person.path, &person.name)),
    )
}

/// The `limit` memories with the highest keys, highest first.
fn select_top_memories<'a, K: Ord>(
    memories: &[&'a Memory],
    limit: usize,
    get_key: impl Fn(&Memory) -> K,
) -> Vec<&'a Memory> {
    let mut keyed: Vec<(Reverse<K>, Reverse<usize>)> =
        memories.iter().enumerate().map(|(index, memory)| (Reverse(get_key(memory)), Reverse(index))).collect();
    keyed.sort_unstable();
    keyed.into_iter().take(limit).map(|(_, Reverse(index))| memories[index]).collect()
}

fn render_cooccurring_people(person: &Person<'_>, person_index: &PersonIndex<'_>) -> Vec<String> {
    let mut shared_counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    let names_small_group = |memory: &Memory| {
        (2..=MAX_COOCCURRING_PEOPLE).contains(&memory.list_person_entities().take(MAX_COOCCURRING_PEOPLE + 1).count())
    };
    for memory in person.memories.iter().filter(|memory| names_small_group(memory)) {
        for other in person_index.list_people_in(memory) {
            if other.entity != person.entity && (other.page.is_some() || !other.is_held) {
                *shared_counts.entry((&other.name, &other.path)).or_default() += 1;
            }
        }
    }
    let mut shared_counts: Vec<_> = shared_counts.into_iter().collect();
    shared_counts.sort_by_key(|(_, count)| Reverse(*count));
    shared_counts
        .into_iter()
        .take(MAX_NAMES)
        .map(|((name, path), count)| {
            format!(
                "{} ({})",
                render_anchor(path, &truncate_at_word(name, MAX_NAME_CHARS)),
                format_count(count, "memory", "memories")
            )
        })
        .collect()
}
