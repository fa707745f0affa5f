//! Reading and comparing committed trees.

use anyhow::Result;
use git2::{Tree, TreeEntry};
use rustc_hash::FxHashMap;

use super::{Oid, Repo};
use crate::domain::format::paths;

pub(super) const TREE_MODE: i32 = 0o040_000;

/// A file that differs between two commits.
#[derive(Clone, Debug)]
pub struct FileDelta {
    pub path: String,
    pub before: Option<Oid>,
    pub after: Option<Oid>,
}

/// Every file of a commit, in two allocations, so that dropping it does not fragment the heap around the snapshot.
#[derive(Default)]
pub struct TreeListing {
    paths: String,
    /// Where each path ends in `paths`.
    files: Vec<(usize, Oid)>,
}

impl TreeListing {
    /// In byte order of the paths.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Oid)> {
        let starts = std::iter::once(0).chain(self.files.iter().map(|(end, _)| *end));
        starts.zip(&self.files).map(|(start, &(end, blob))| (&self.paths[start..end], blob))
    }
}

/// Looks up paths in one commit, parsing each directory once however large it is.
pub struct TreeReader<'a> {
    repo: &'a Repo,
    trees_by_directory: FxHashMap<String, Option<Tree<'a>>>,
}

impl<'a> TreeReader<'a> {
    fn load_directory(&mut self, path: &str) -> Result<Option<&Tree<'a>>> {
        if !self.trees_by_directory.contains_key(path) {
            let repo = self.repo;
            let id = self
                .load_directory(paths::get_directory(path))?
                .and_then(|parent| parent.get_name(paths::get_file_name(path)))
                .and_then(|entry| get_subtree_id(&entry));
            self.trees_by_directory.insert(path.to_owned(), id.map(|id| repo.inner.find_tree(id)).transpose()?);
        }
        Ok(self.trees_by_directory[path].as_ref())
    }

    /// Returns the id of the blob, tree or submodule commit at `path`.
    pub fn find_id(&mut self, path: &str) -> Result<Option<Oid>> {
        Ok(self
            .load_directory(paths::get_directory(path))?
            .and_then(|directory| directory.get_name(paths::get_file_name(path)))
            .map(|entry| entry.id()))
    }

    pub fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        self.find_id(path)?.map(|blob| self.repo.read_blob(blob)).transpose()
    }
}

impl Repo {
    fn find_commit_tree(&self, commit: Option<Oid>) -> Result<Option<Tree<'_>>> {
        Ok(commit.map(|id| self.inner.find_commit(id)?.tree()).transpose()?)
    }

    pub fn get_tree_id(&self, commit: Option<Oid>) -> Result<Option<Oid>> {
        Ok(commit.map(|id| self.inner.find_commit(id)).transpose()?.map(|commit| commit.tree_id()))
    }

    pub fn open_tree_reader(&self, commit: Option<Oid>) -> Result<TreeReader<'_>> {
        Ok(TreeReader {
            repo: self,
            trees_by_directory: FxHashMap::from_iter([(String::new(), self.find_commit_tree(commit)?)]),
        })
    }

    pub fn list_files(&self, commit: Option<Oid>) -> Result<TreeListing> {
        let mut listing = TreeListing::default();
        self.compare_trees(None, self.find_commit_tree(commit)?, &mut String::new(), &mut |path, _, after| {
            listing.paths.push_str(path);
            if let Some(blob) = after {
                listing.files.push((listing.paths.len(), blob));
            }
            Ok(())
        })?;
        Ok(listing)
    }

    /// Returns the files that differ. The cost is proportional to the directories that differ.
    pub fn diff_commits(&self, before: Option<Oid>, after: Option<Oid>) -> Result<Vec<FileDelta>> {
        let mut deltas = Vec::new();
        self.compare_trees(
            self.find_commit_tree(before)?,
            self.find_commit_tree(after)?,
            &mut String::new(),
            &mut |path, before, after| {
                deltas.push(FileDelta { path: path.to_owned(), before, after });
                Ok(())
            },
        )?;
        Ok(deltas)
    }

    fn find_subtree(&self, entry: Option<&TreeEntry<'_>>) -> Result<Option<Tree<'_>>> {
        Ok(entry.and_then(get_subtree_id).map(|id| self.inner.find_tree(id)).transpose()?)
    }

    /// Calls `visit` with the path and both blobs of each file that differs. `path` starts as the trees' own prefix.
    fn compare_trees(
        &self,
        old: Option<Tree<'_>>,
        new: Option<Tree<'_>>,
        path: &mut String,
        visit: &mut DeltaVisitor<'_>,
    ) -> Result<()> {
        let find_by_name = |tree: &'_ Option<Tree<'_>>, entry: &TreeEntry<'_>| {
            tree.as_ref()?.get_name_bytes(entry.name_bytes()).map(|found| found.to_owned())
        };
        let current = new.iter().flatten().map(|entry| (find_by_name(&old, &entry), Some(entry)));
        let removed =
            old.iter().flatten().filter(|entry| find_by_name(&new, entry).is_none()).map(|entry| (Some(entry), None));
        let prefix_length = path.len();
        for (before, after) in current.chain(removed) {
            if before.as_ref().map(TreeEntry::id) == after.as_ref().map(TreeEntry::id) {
                continue;
            }
            let name = after.as_ref().or(before.as_ref()).and_then(|entry| str::from_utf8(entry.name_bytes()).ok());
            let Some(name) = name else { continue };
            path.truncate(prefix_length);
            path.push_str(name);
            let [old_file, new_file] = [&before, &after]
                .map(|entry| entry.as_ref().filter(|entry| get_subtree_id(entry).is_none()).map(TreeEntry::id));
            if old_file != new_file {
                visit(path, old_file, new_file)?;
            }
            let old_subtree = self.find_subtree(before.as_ref())?;
            let new_subtree = self.find_subtree(after.as_ref())?;
            if old_subtree.is_some() || new_subtree.is_some() {
                path.push('/');
                self.compare_trees(old_subtree, new_subtree, path, visit)?;
            }
        }
        Ok(())
    }
}

type DeltaVisitor<'a> = dyn FnMut(&str, Option<Oid>, Option<Oid>) -> Result<()> + 'a;

fn get_subtree_id(entry: &TreeEntry<'_>) -> Option<Oid> {
    (entry.filemode() == TREE_MODE).then(|| entry.id())
}
