//! Checks and repairs the memory files: their syntax, links and hashes.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{FIX_REMEDY, Finding, open_transaction};
use crate::curation::phases::integrity::find_dangling_links;
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, Edit};
use crate::storage::store::Store;
use crate::storage::transaction::Transaction;
use crate::util::encoding;
use crate::util::time::Time;

#[derive(Default)]
struct MemoryCheckResult {
    findings: Vec<Finding>,
    repairs: Vec<Change>,
}

/// Without a `transaction`, only the files' syntax is checked.
pub(super) fn check_memories(store: &Store, transaction: Option<&Transaction<'_>>) -> Result<Vec<Finding>> {
    Ok(analyze_memories(store, transaction)?.findings)
}

/// Makes one commit.
pub(super) fn repair_memories(store: &Store, now: Time) -> Result<usize> {
    let mut transaction = open_transaction(store, now)?;
    let repairs = analyze_memories(store, Some(&transaction))?.repairs;
    transaction.stage(CommandId::Doctor, repairs)?;
    Ok(transaction.land()?.list_entries().count())
}

fn analyze_memories(store: &Store, transaction: Option<&Transaction<'_>>) -> Result<MemoryCheckResult> {
    let mut result = MemoryCheckResult::default();
    let index = if transaction.is_some() { store.open_index()? } else { store.open_scanned_index()? };
    for FileDiagnostic { path, cause } in index.list_unreadable_files()? {
        result.add_finding(&path, cause, "fix the file; until then it is skipped and left as it is");
    }
    for FileDiagnostic { path, cause } in index.list_memhtml_warnings()? {
        let repair = transaction.map(|transaction| plan_normalization(transaction, &path)).transpose()?.flatten();
        result.add_finding(
            &path,
            format!("the stock memhtml CLI objects: {cause}"),
            if repair.is_some() { FIX_REMEDY } else { "edit and commit the file; Dormouse reads it as it is" },
        );
        result.repairs.extend(repair);
    }
    if let Some(transaction) = transaction {
        result.check_graph(transaction);
    }
    Ok(result)
}

impl MemoryCheckResult {
    fn add_finding(&mut self, path: &str, problem: String, remedy: &'static str) {
        self.findings.push(Finding::new(path, problem, remedy));
    }

    fn check_graph(&mut self, transaction: &Transaction<'_>) {
        let snapshot = transaction.snapshot();
        for link in find_dangling_links(snapshot) {
            let remedy = if snapshot.dirty_paths.contains(&link.source.path) {
                "commit the file, then run `dormouse doctor --fix`"
            } else {
                FIX_REMEDY
            };
            self.add_finding(&link.source.path, format!("its link to {} dangles", link.target), remedy);
            self.repairs.push(link.plan_repair());
        }
        let mut paths_by_hash = FxHashMap::default();
        for memory in snapshot.iter().filter(|memory| memory.requires_unique_hash()) {
            if let Some(duplicate_path) = paths_by_hash.insert(memory.hash, &memory.path) {
                self.add_finding(
                    &memory.path,
                    format!("it has the same text as {duplicate_path}, which stops the stock CLI from indexing"),
                    "reword or archive one of the two",
                );
            }
        }
    }
}

/// Normalizes the meta values and the encoding as the memhtml CLI requires, without changing the content.
fn plan_normalization(transaction: &Transaction<'_>, path: &str) -> Result<Option<Change>> {
    let Some(bytes) = transaction.read_file(path)?.filter(|_| !transaction.snapshot().dirty_paths.contains(path))
    else {
        return Ok(None);
    };
    let edits = format::parse(path, &bytes)?
        .normalized_metas
        .into_iter()
        .flat_map(|(name, value)| [Edit::clear_meta(name), Edit::set_meta(name, value)]);
    let edited = format::apply_edits(&bytes, &edits.collect::<Vec<_>>())?;
    let normalized =
        if str::from_utf8(&edited).is_ok() { edited } else { encoding::decode(&edited)?.as_bytes().to_vec() };
    Ok((normalized != bytes).then(|| {
        Change::new(Action::Repaired, path, "respelled as the stock CLI requires; what it says is unchanged")
            .put_file(normalized)
    }))
}
