//! Takes changes through expansion, application and validation, into one unpublished commit.

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::apply::{self, AppliedChunk};
use super::{PendingCommit, Transaction, ensure_no_diagnostics, expand, validate};
use crate::domain::change::{Change, ChangeList};
use crate::domain::commit_source::{CommitSource, PhaseId};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::{self, paths};

/// A command with more changes than this loads the whole store, which is then cheaper than looking each one up.
const MAX_LOOKUPS: usize = 2000;
/// A chunk has at least one change for this many memories, because validation scans all of them for each chunk.
const MEMORIES_PER_CHUNKED_CHANGE: usize = 96;

impl Transaction<'_> {
    /// Turns `changes` into one unpublished commit, and returns those that cannot be made now, with the cause.
    /// If validation fails, nothing is kept.
    pub(crate) fn stage(
        &mut self,
        source: impl Into<CommitSource>,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<Vec<FileDiagnostic>> {
        let mut pending_commit = PendingCommit::new(source.into());
        let changes = Vec::from_iter(changes);
        let operation_count: usize = changes.iter().map(|change| change.ops.len()).sum();
        if operation_count > MAX_LOOKUPS && self.pending_commits.is_empty() {
            self.load_all()?;
        }
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let skipped = self.stage_chunks(&mut pending_commit, std::iter::once(changes))?;
        self.add_pending_commit(pending_commit);
        Ok(skipped)
    }

    /// Like [`Self::stage`], but a long list is applied and freed a chunk at a time. One chunk may need what a later
    /// one writes, so after a failure `replan` is called, and its changes are validated as one chunk.
    pub(crate) fn stage_in_chunks(
        &mut self,
        source: PhaseId,
        changes: ChangeList,
        replan: impl FnOnce(&Self) -> Result<ChangeList>,
    ) -> Result<Vec<FileDiagnostic>> {
        if !changes.is_splittable() {
            return self.stage(source, changes);
        }
        let mut pending_commit = PendingCommit::new(source.into());
        let chunk_length = self.snapshot.iter().len() / MEMORIES_PER_CHUNKED_CHANGE;
        if let Ok(skipped) = self.stage_chunks(&mut pending_commit, changes.into_chunks(chunk_length)) {
            self.add_pending_commit(pending_commit);
            return Ok(skipped);
        }
        self.roll_back_snapshot(&pending_commit)?;
        self.stage(source, replan(self)?)
    }

    /// Like [`Self::stage`], but a change that cannot be made is an error.
    pub(crate) fn stage_all(
        &mut self,
        source: impl Into<CommitSource>,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<()> {
        ensure_no_diagnostics(&self.stage(source, changes)?)
    }

    fn add_pending_commit(&mut self, pending_commit: PendingCommit) {
        if !pending_commit.is_empty() {
            self.pending_commits.push(pending_commit);
        }
    }

    fn stage_chunks(
        &mut self,
        pending_commit: &mut PendingCommit,
        chunks: impl Iterator<Item = Vec<Change>>,
    ) -> Result<Vec<FileDiagnostic>> {
        let mut skipped = Vec::new();
        let mut withheld_paths = FxHashSet::default();
        for changes in chunks {
            self.load_affected_files(&changes)?;
            let expansion = expand::expand_changes(self, changes, &mut withheld_paths)?;
            let mut applied = apply::apply_expansion(self, expansion)?;
            self.load_validation_inputs(&applied)?;
            validate::validate_commit(&self.snapshot, &applied, self.actor, self.now, self.store.get_zone())
                .context("refused by the gate")?;
            skipped.append(&mut applied.skipped);
            self.apply_to_snapshot(applied, pending_commit);
        }
        Ok(skipped)
    }

    fn apply_to_snapshot(&mut self, applied: AppliedChunk, pending_commit: &mut PendingCommit) {
        let AppliedChunk { chunk, outcomes, new_decisions, .. } = applied;
        let mut removed_paths = Vec::new();
        let mut memories = Vec::new();
        for (file, outcome) in chunk.files.iter().zip(outcomes).filter(|(file, _)| chunk.is_kept(file)) {
            if let Some(path) = file.get_removed_path() {
                removed_paths.push(path);
                self.written_blobs.insert(path.to_owned(), None);
            }
            if file.in_place {
                self.snapshot.dirty_paths.remove(&*file.path);
            }
            match outcome.memory.zip(file.after) {
                Some((memory, blob)) => {
                    if let Some(text) = outcome.new_text {
                        self.snapshot.cache_text(memory.hash, text);
                    }
                    memories.push((memory, blob));
                }
                None => {
                    self.written_blobs.insert(file.path.to_string(), file.after);
                }
            }
        }
        removed_paths.sort_unstable();
        self.snapshot.remove(&removed_paths);
        self.snapshot.upsert(memories);
        for decision in new_decisions {
            self.snapshot.decisions.insert(decision);
        }
        pending_commit.push(chunk);
    }

    /// Reverts the chunks of `pending_commit` in the snapshot. They only created and edited files.
    fn roll_back_snapshot(&mut self, pending_commit: &PendingCommit) -> Result<()> {
        let mut created_paths = Vec::new();
        for file in pending_commit.list_file_writes().rev() {
            let old_blob = file.before.filter(|_| paths::is_memory(&file.path));
            let bytes = old_blob.map(|blob| self.repo_pool.read_blob(&self.blobs, blob)).transpose()?;
            match bytes.and_then(|bytes| format::parse(&file.path, &bytes).ok()).zip(old_blob) {
                Some((parsed, blob)) => self.snapshot.upsert(vec![(Box::new(parsed.memory), blob)]),
                None => {
                    self.written_blobs.insert(file.path.to_string(), file.before);
                    created_paths.push(file.path);
                }
            }
        }
        created_paths.sort_unstable();
        self.snapshot.remove(&created_paths.iter().map(|path| &**path).collect::<Vec<_>>());
        Ok(())
    }
}

/// In tests, a chunk has two changes.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::change::Action;
    use crate::domain::commit_source::CommandId;
    use crate::domain::format::{Draft, Edit, Link, LinkRelation, MemoryType, meta};
    use crate::storage::git::Repo;
    use crate::storage::store::Store;
    use crate::storage::transaction::commit_changes;
    use crate::util::time::Time;

    fn get_test_time() -> Time {
        Time::from_seconds(1_800_000_000)
    }

    fn build_path(name: char) -> String {
        format!("areas/{name}.html")
    }

    fn build_create_change(name: char) -> Change {
        let draft =
            Draft::new(MemoryType::Semantic, "A fact", format!("<p><mark>Fact {name}.</mark></p>"), get_test_time());
        Change::new(Action::Distilled, &build_path(name), "new").create_file(draft.render().unwrap())
    }

    fn build_tag_change(name: char, tag: &str) -> Change {
        Change::new(Action::Edited, &build_path(name), "tagged").edit_file(vec![Edit::add_meta(meta::TAG, tag)])
    }

    fn build_link_change(from: char, to: char) -> Change {
        Change::new(Action::Linked, &build_path(from), "linked")
            .edit_file(vec![Edit::AddLink(Link::new(LinkRelation::PartOf, build_path(to)))])
    }

    fn create_store_with(names: &str) -> (tempfile::TempDir, Store) {
        let directory = tempfile::tempdir().unwrap();
        Repo::init(directory.path()).unwrap();
        let store = Store::open(directory.path(), Default::default()).unwrap();
        commit_changes(&store, get_test_time(), CommandId::Remember, |_| {
            Ok(names.chars().map(build_create_change).collect())
        })
        .unwrap();
        (directory, store)
    }

    fn split_into_chunks(changes: &[Change]) -> ChangeList {
        let mut list = ChangeList::with_chunk_length(2);
        list.extend(changes.iter().cloned());
        list
    }

    fn stage_in_chunks(transaction: &mut Transaction<'_>, changes: &[Change]) -> Result<Vec<FileDiagnostic>> {
        transaction.stage_in_chunks(PhaseId::Linking, split_into_chunks(changes), |_| Ok(split_into_chunks(changes)))
    }

    fn get_tree_id_after(stage: impl FnOnce(&mut Transaction<'_>) -> Result<Vec<FileDiagnostic>>) -> String {
        let (_directory, store) = create_store_with("abc");
        let mut transaction = Transaction::for_cycle(&store, get_test_time()).unwrap();
        assert_eq!(stage(&mut transaction).unwrap(), []);
        assert!(transaction.land().unwrap().require_complete().unwrap().get_tip_commit().is_some());
        let repo = store.open_repo().unwrap();
        assert!(!repo.has_uncommitted_changes().unwrap());
        repo.get_tree_id(repo.get_head_commit().unwrap()).unwrap().unwrap().to_string()
    }

    #[test]
    fn chunked_staging_matches_unchunked_staging() {
        let in_order = vec![
            build_tag_change('a', "x"),
            build_create_change('d'),
            build_link_change('b', 'd'),
            build_tag_change('a', "y"),
            build_tag_change('d', "z"),
            build_link_change('c', 'a'),
        ];
        let chunked_tree_id = get_tree_id_after(|transaction| {
            transaction.stage_in_chunks(PhaseId::Linking, split_into_chunks(&in_order), |_| panic!("refused"))
        });
        assert_eq!(chunked_tree_id, get_tree_id_after(|transaction| transaction.stage(PhaseId::Linking, in_order)));
        let with_forward_link = [
            build_tag_change('a', "x"),
            build_create_change('d'),
            build_link_change('b', 'e'),
            build_tag_change('a', "y"),
            build_create_change('e'),
        ];
        let chunked_tree_id = get_tree_id_after(|transaction| stage_in_chunks(transaction, &with_forward_link));
        assert_eq!(
            chunked_tree_id,
            get_tree_id_after(|transaction| transaction.stage(PhaseId::Linking, with_forward_link))
        );
    }

    #[test]
    fn validation_failure_rolls_back_earlier_chunks() {
        let (_directory, store) = create_store_with("abc");
        let mut transaction = Transaction::for_cycle(&store, get_test_time()).unwrap();
        let capture_state = |transaction: &Transaction<'_>| {
            let files = ['a', 'b', 'd'].map(|name| transaction.read_file(&build_path(name)).unwrap());
            (transaction.snapshot().iter().cloned().collect::<Vec<_>>(), files)
        };
        let before = capture_state(&transaction);
        let changes = [
            build_tag_change('a', "x"),
            build_create_change('d'),
            build_tag_change('a', "y"),
            build_tag_change('d', "z"),
            build_link_change('b', 'q'),
        ];
        assert!(format!("{:#}", stage_in_chunks(&mut transaction, &changes).unwrap_err()).contains("does not exist"));
        assert_eq!(capture_state(&transaction), before);
        assert!(transaction.pending_commits().is_empty());
    }

    #[test]
    fn concurrently_created_file_defers_links_to_it_in_other_chunks() {
        let (directory, store) = create_store_with("abc");
        let mut transaction = Transaction::for_cycle(&store, get_test_time()).unwrap();
        stage_in_chunks(
            &mut transaction,
            &[
                build_tag_change('a', "x"),
                build_create_change('d'),
                build_link_change('b', 'd'),
                build_tag_change('c', "y"),
                build_tag_change('b', "z"),
            ],
        )
        .unwrap();
        std::fs::write(directory.path().join(build_path('d')), "theirs").unwrap();
        let result = transaction.land().unwrap();
        assert_eq!(result.list_entries().map(|entry| entry.path).collect::<Vec<_>>(), ['a', 'c'].map(build_path));
        assert_eq!(result.commits[0].list_deferred().count(), 3);
        let memory = store.read_memory(&build_path('b')).unwrap().memory;
        assert!(memory.links.is_empty());
        assert!(memory.tags.is_empty());
        assert_eq!(std::fs::read(directory.path().join(build_path('d'))).unwrap(), b"theirs");
    }
}
