//! Commits new memory files that nobody committed, byte for byte.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::context::{PhaseContext, PhasePlan};
use super::inputs::IntakeCandidate;
use crate::domain::change::{Action, Change, Operation};
use crate::domain::decisions;
use crate::domain::format::Memory;

pub(super) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let mut plan = PhasePlan { left_alone: context.inputs.uncommitted.clone(), ..PhasePlan::default() };
    if context.inputs.intake_candidates.is_empty() {
        return Ok(plan);
    }
    let live_memories = context.snapshot.iter().filter(|memory| memory.requires_unique_hash());
    let mut paths_by_hash: FxHashMap<_, &str> =
        live_memories.map(|memory| (memory.hash, memory.path.as_str())).collect();
    for IntakeCandidate { memory, bytes, text, credential } in &context.inputs.intake_candidates {
        let path = memory.path.as_str();
        let committed = context.snapshot.get(path);
        if let Some(rule) = credential {
            plan.add_skipped_file(
                path,
                format!("it seems to hold a credential ({rule}); remove that, or commit the file yourself"),
            );
        } else if let Some(tombstone) = context.snapshot.decisions.tombstones.find_in_memory(memory, text) {
            plan.add_skipped_file(path, format!("its text {}", decisions::format_tombstone_error(tombstone)));
        } else if committed.is_some_and(Memory::is_task) {
            plan.add_skipped_file(path, "it is a task with uncommitted changes");
        } else if memory.requires_unique_hash()
            && let Some(&duplicate_path) = paths_by_hash.get(&memory.hash)
            && duplicate_path != path
        {
            plan.add_skipped_file(path, format!("it has the same text as {duplicate_path}"));
        } else {
            if memory.requires_unique_hash() {
                paths_by_hash.insert(memory.hash, path);
            }
            let reason = if committed.is_some() {
                "an uncommitted edit, taken in as cycle.intake_edits asks"
            } else {
                "a new, valid memory that nobody had committed"
            };
            plan.changes.push(
                Change::new(Action::Adopted, path, reason)
                    .with_operation(Operation::Adopt { path: path.to_owned(), bytes: bytes.clone() }),
            );
        }
    }
    Ok(plan)
}
