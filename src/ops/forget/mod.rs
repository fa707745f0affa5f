//! The only operation that deletes a memory. It commits a tombstone, and [`purge_store`] erases what that covers.

mod arcs;
mod purge;
mod trace;
mod tree;

use anyhow::Result;
use serde::Serialize;

use crate::domain::change::{Action, Change, Operation};
use crate::domain::decisions;
use crate::domain::format::{LinkRelation, Memory, meta};
use crate::storage::index::Index;
use crate::storage::state::Property;
use crate::storage::store::Store;
use crate::storage::transaction::Transaction;
use crate::util::error::RequestError;
use crate::util::fail_point;
use crate::util::time::Time;
use crate::util::tokenize;
pub(crate) use purge::{purge_if_changed, purge_store};

const HISTORY_NOTICE: &str = "Git history still holds it, here and in every clone. To erase that too, rewrite the history, for instance with git filter-repo.";

const MAX_SIMILAR: usize = 20;

#[derive(Serialize)]
pub(crate) struct ForgetReport {
    /// The memory, and any archived copy with the same text. It is empty if the memory was already forgotten.
    pub removed: Vec<String>,
    /// Archived memories that it replaced. They may say much the same, and are still there.
    pub earlier_versions: Vec<String>,
    /// Other memories that have its claim, for another workspace, entity or day or among other text. They stay.
    pub similar: Vec<String>,
    pub notice: &'static str,
}

pub(crate) fn forget_memory(store: &Store, path: &str, now: Time) -> Result<ForgetReport> {
    let mut report =
        ForgetReport { removed: Vec::new(), earlier_versions: Vec::new(), similar: Vec::new(), notice: HISTORY_NOTICE };
    let mut transaction = Transaction::for_user(store, now)?;
    transaction.load_all()?;
    let index = store.open_index()?;
    let Some(memory) = find_target(&index, &transaction, path)? else {
        drop(transaction);
        purge_store(store, now)?;
        return Ok(report);
    };
    let copies = list_copies(&index, &memory)?;
    report.removed = copies.iter().map(|copy| copy.path.clone()).collect();
    let earlier_versions = memory.list_link_targets(LinkRelation::Supersedes).map(str::to_owned);
    report.earlier_versions = earlier_versions.filter(|path| !report.removed.contains(path)).collect();
    let similar = index.list_containing(&memory.claim)?.into_iter().map(|other| other.path);
    let is_unlisted = |path: &String| !report.removed.contains(path) && !report.earlier_versions.contains(path);
    report.similar = similar.filter(is_unlisted).take(MAX_SIMILAR).collect();

    let mut tombstone = Change::new(Action::Decided, decisions::FILE_PATH, "the user asked to forget a memory");
    for copy in &copies {
        if copy.path == memory.path || copy.hash != memory.hash {
            let keys = trace::build_trace(store, &transaction, &index, copy, &copies)?.to_keys(&copy.hash);
            tombstone.ops.extend(keys.map(|key| Operation::Decide { key, yes: true }));
        }
    }
    tree::stage_removal(store, &mut transaction, Some(tombstone), &copies, now)?;
    let version = transaction.snapshot().decisions.tombstones.get_version();
    transaction.land()?.require_complete()?;
    fail_point::evaluate("forget-landed");

    drop(index);
    store.open_state_db()?.set_property(Property::PurgedTree, &version)?;
    purge_store(store, now)?;
    Ok(report)
}

/// Returns the memory that `path` names; `None` if that one has been forgotten.
fn find_target(index: &Index, transaction: &Transaction<'_>, path: &str) -> Result<Option<Memory>> {
    let was_forgotten = transaction.snapshot().decisions.tombstones.has_file_name(path);
    let Some(memory) = index.locate_memory(path)? else {
        return if was_forgotten { Ok(None) } else { Err(RequestError::memory_not_found(path).into()) };
    };
    let refusal = if was_forgotten && index.to_relative_path(path) != memory.path {
        format!(
            "a memory at {path} is already forgotten; to forget {}, which has had that path too, give its path",
            memory.path
        )
    } else if memory.get_page_kind().is_some() && memory.get_meta(meta::PAGE).is_some() {
        format!("{} is built from other memories; forget those, and it goes with them", memory.path)
    } else {
        return Ok(Some(memory));
    };
    Err(RequestError::Conflict(refusal).into())
}

/// Returns `memory`, the files with its content hash, and the duplicates in the same words that were folded into it.
fn list_copies(index: &Index, memory: &Memory) -> Result<Vec<Memory>> {
    if memory.is_task() {
        return Ok(vec![memory.clone()]);
    }
    let mut copies = index.list_by_hash(&memory.hash)?;
    copies.retain(|copy| !copy.is_task());
    let get_phrase = |memory: &Memory| {
        Ok::<_, anyhow::Error>(tokenize::normalize_phrase(&index.get_text(&memory.hash)?.unwrap_or_default()))
    };
    for path in memory.list_link_targets(LinkRelation::Supersedes) {
        if let Some(earlier) =
            index.get_memory(path)?.filter(|earlier| earlier.is_archived() && earlier.hash != memory.hash)
            && get_phrase(&earlier)? == get_phrase(memory)?
        {
            copies.push(earlier);
        }
    }
    Ok(copies)
}
