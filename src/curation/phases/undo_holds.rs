//! Lists the holds that `undo` records for the changes that it reverted.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::holds::{get_name_keys, list_authored_names};
use super::{arc_synthesis, person_files};
use crate::domain::commit_source::PhaseId;
use crate::domain::decision_key::DecisionKey;
use crate::domain::snapshot::{MovedPathResolver, Snapshot};

/// The memories and pages in which `undo` reversed the work of a phase.
#[derive(Default)]
pub(crate) struct RevertedChanges {
    pub paths_by_phase: BTreeMap<PhaseId, Vec<String>>,
    /// The normal forms of the people whose pages it deleted.
    pub deleted_people: BTreeSet<String>,
}

/// Returns the keys to veto. `snapshot` is the store after the reversal.
pub(crate) fn list_hold_keys(snapshot: &Snapshot, reverted: &RevertedChanges) -> BTreeSet<DecisionKey> {
    let path_resolver = MovedPathResolver::new(snapshot);
    let mut keys = BTreeSet::new();
    for (phase, paths) in &reverted.paths_by_phase {
        // The reversal of an earlier phase may have moved a file again.
        let paths: FxHashSet<&str> = paths.iter().filter_map(|path| path_resolver.resolve_path(path)).collect();
        match phase {
            PhaseId::EntityResolution => {
                let memories = paths.iter().filter_map(|path| snapshot.get(path));
                let names: BTreeSet<String> = memories.flat_map(list_authored_names).collect();
                keys.extend(get_name_keys(snapshot, &names).into_values());
            }
            PhaseId::PersonFiles => {
                keys.extend(person_files::list_hold_keys(snapshot, &paths, &reverted.deleted_people));
            }
            PhaseId::ArcSynthesis => keys.extend(arc_synthesis::list_hold_keys(snapshot, &paths)),
            _ => {}
        }
    }
    keys
}
