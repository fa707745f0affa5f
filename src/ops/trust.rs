//! Lists the memories that are marked as untrusted, and clears that mark.

use anyhow::Result;

use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::format::{Edit, Memory, meta};
use crate::ops::require_memory;
use crate::storage::index::{Index, Label};
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::time::Time;

pub(crate) fn list_untrusted(index: &Index) -> Result<Vec<Memory>> {
    Ok(index.list_by_label(Label::Untrusted)?.into_iter().filter(|memory| !memory.is_archived()).collect())
}

/// Clears the mark, and returns the commit; `None` if the memory had no mark.
pub(crate) fn trust_memory(store: &Store, path: &str, now: Time) -> Result<Option<String>> {
    let landed = transaction::commit_changes(store, now, CommandId::Trust, |index| {
        let memory = require_memory(index, path)?;
        Ok(vec![
            Change::new(Action::Edited, &memory.path, "the user vouched for it")
                .edit_file(vec![Edit::clear_meta(meta::UNTRUSTED)]),
        ])
    })?;
    Ok(landed.get_tip_commit())
}
