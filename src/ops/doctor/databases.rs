//! Checks each SQLite file on its own, and repairs only a damaged one.

use anyhow::Result;

use super::Finding;
use crate::storage::sqlite;
use crate::storage::store::{STATE_FILE, STATE_REMEDY, Store};
use crate::util::time::Time;

const VECTORS_FILE: &str = "vectors.db";

/// A damaged index is not a finding: it is named in the log and rebuilt at once, as by any other command.
pub(super) fn check_databases(store: &Store) -> Result<Vec<Finding>> {
    let describe_damage = |name: &str, damage: String, remedy| {
        Finding::new(store.get_data_path(name), format!("the database is damaged: {damage}"), remedy)
    };
    let state_finding = store.find_state_damage()?.map(|damage| describe_damage(STATE_FILE, damage, STATE_REMEDY));
    let vectors_finding = find_vectors_damage(store)?.map(|damage| {
        describe_damage(
            VECTORS_FILE,
            damage,
            "run `dormouse doctor --fix`, which deletes it; the vectors are recomputed",
        )
    });
    store.delete_index_if_damaged()?;
    Ok(state_finding.into_iter().chain(vectors_finding).collect())
}

pub(super) fn repair_databases(store: &Store, now: Time) -> Result<usize> {
    let mut repair_count = 0;
    if store.find_state_damage()?.is_some() {
        let kept_path = store.salvage_state(now)?;
        tracing::warn!("salvaged the readable rows of {STATE_FILE}; the damaged file is {}", kept_path.display());
        repair_count += 1;
    }
    if find_vectors_damage(store)?.is_some() {
        sqlite::delete_database(&store.get_data_path(VECTORS_FILE));
        repair_count += 1;
    }
    Ok(repair_count + usize::from(store.delete_index_if_damaged()?))
}

fn find_vectors_damage(store: &Store) -> Result<Option<String>> {
    sqlite::find_damage(&store.get_data_path(VECTORS_FILE), |_, _, _| true)
}
