//! Operations on a pair of memories that `dedup` and `linking` share.

use std::collections::BTreeSet;

use crate::domain::change::Change;
use crate::domain::decision_key::DecisionKey;
use crate::domain::format::{Memory, entity, meta, paths};
use crate::domain::question::Question;
use crate::domain::snapshot::Snapshot;
use crate::util::text::truncate_at_word;
use crate::util::time::{Time, Zone};

const MAX_QUOTE_CHARS: usize = 160;

/// Returns `None` for a memory that was placed today. `placement` runs later in the cycle, so this keeps a second
/// cycle on the same day idempotent.
pub(super) fn get_effective_workspace<'a>(memory: &'a Memory, now: Time, zone: &Zone) -> Option<&'a str> {
    memory
        .get_workspace()
        .filter(|_| memory.get_meta_time(meta::PLACED).is_none_or(|placed| placed.to_date(zone) != now.to_date(zone)))
}

/// Whether, for some type, each names an entity that the other does not.
pub(super) fn have_conflicting_entities(a: &[String], b: &[String]) -> bool {
    let list_exclusive_types = |ours: &[String], theirs: &[String]| -> BTreeSet<String> {
        let theirs: BTreeSet<String> = theirs.iter().map(|name| entity::normalize_entity(name)).collect();
        let exclusive = ours.iter().map(|name| entity::normalize_entity(name)).filter(|name| !theirs.contains(name));
        exclusive.map(|name| entity::split_entity(&name).0.to_owned()).collect()
    };
    a != b && !list_exclusive_types(a, b).is_disjoint(&list_exclusive_types(b, a))
}

/// Builds a question from `format_question`, which receives a quote of each memory in `pair`.
pub(super) fn build_pair_question(
    snapshot: &Snapshot,
    key: DecisionKey,
    pair: [&Memory; 2],
    format_question: impl FnOnce(&str, &str) -> String,
) -> Question {
    let quote_memory = |memory: &Memory| {
        let text = snapshot.read_text(memory);
        // The claim is enough, unless the difference lies in the body or in code.
        let is_claim_sufficient = pair[0].claim != pair[1].claim && text.contains(&memory.claim);
        truncate_at_word(if is_claim_sufficient { &memory.claim } else { &text }, MAX_QUOTE_CHARS)
    };
    let weight = pair.iter().map(|memory| f64::from(memory.importance) / 10.0).sum();
    Question::new(
        key,
        format_question(&quote_memory(pair[0]), &quote_memory(pair[1])),
        pair.map(|memory| memory.path.clone()).into(),
        weight,
    )
}

/// Archives memories in favour of others.
pub(super) struct Superseder<'a> {
    snapshot: &'a Snapshot,
    now: Time,
    allocated_paths: BTreeSet<String>,
}

impl<'a> Superseder<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, now: Time) -> Self {
        Self { snapshot, now, allocated_paths: BTreeSet::new() }
    }

    /// Adds to `change` the archiving of `old`, and the references between it and `new`.
    pub(super) fn supersede(&mut self, change: Change, old: &Memory, new: &Memory) -> Change {
        let archive_path =
            self.snapshot.allocate_path(&paths::to_archive_path(&old.path, self.now), &mut self.allocated_paths);
        change.supersede_memory(old, &archive_path, &new.path, self.now)
    }
}
