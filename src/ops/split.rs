//! Splits entity names that were merged.

use anyhow::Result;

use crate::curation::names::{self, EntityResolution};
use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::CommandId;
use crate::domain::decisions;
use crate::domain::format::entity;
use crate::storage::store::Store;
use crate::storage::transaction::Transaction;
use crate::util::error::RequestError;
use crate::util::text::truncate_at_word;
use crate::util::time::Time;

/// Vetoes the merge of `name` with each other name of its group or, if `name` is canonical, every merge in the group.
/// A name without a type prefix is treated as a person's.
pub(crate) fn split_entity(store: &Store, name: &str, now: Time) -> Result<()> {
    let mut transaction = Transaction::for_user(store, now)?;
    transaction.load_all()?;
    let resolution = EntityResolution::new(transaction.snapshot().iter(), &transaction.snapshot().decisions);
    let candidates =
        [name.to_owned(), [entity::PERSON, name].join(":")].map(|candidate| entity::normalize_entity(&candidate));
    let display_name = truncate_at_word(name, 80);
    let entity =
        candidates.iter().rfind(|candidate| resolution.get_canonical(candidate).is_some()).ok_or_else(|| {
            RequestError::NotFound(format!(
                "no memory was written with the entity {display_name:?}; give it as type:name"
            ))
        })?;
    let group: Vec<&str> = resolution.list_group_members(entity).collect();
    if group.len() < 2 {
        return Err(RequestError::Conflict(format!("{display_name:?} is not merged with any other name")).into());
    }
    let is_canonical = resolution.get_canonical(entity) == Some(entity);
    let pairs = group.iter().enumerate().flat_map(|(index, a)| group[index + 1..].iter().map(move |b| (*a, *b)));
    let vetoed_pairs = pairs.filter(|(a, b)| is_canonical || a == entity || b == entity);
    let mut change = Change::new(Action::Decided, decisions::FILE_PATH, "the user split a name");
    for (a, b) in vetoed_pairs {
        change = change.with_operation(Operation::Decide { key: names::build_decision_key(a, b), yes: false });
    }
    transaction.stage_all(CommandId::Split, vec![change])?;
    transaction.land()?.require_complete()?;
    Ok(())
}
