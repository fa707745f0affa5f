//! Builds a chain of commits one directory at a time, so that each tree is read once for all commits.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use git2::ObjectType;
use rayon::prelude::*;

use super::trees::TREE_MODE;
use super::{FILE_MODE, Oid, PendingObjects, RepoPool};
use crate::util::time::Time;

/// Commits to build, each on the one before.
#[derive(Default)]
pub(crate) struct CommitChainBuilder {
    messages: Vec<String>,
    writes: Vec<TreeWrite>,
}

struct TreeWrite {
    path: Arc<str>,
    commit_index: u32,
    /// `None` removes the path.
    id: Option<Oid>,
}

/// Modes and ids by name. A directory's name ends in a slash, which makes this git's order.
type TreeEntries = BTreeMap<Vec<u8>, (i32, Oid)>;
/// The commits that change a directory, with its tree after each. An emptied directory has none.
type TreeVersions = Vec<(u32, Option<Oid>)>;

impl CommitChainBuilder {
    /// Adds a commit. Of two writes to one path, the later wins.
    pub(crate) fn push(&mut self, message: String, files: impl Iterator<Item = (Arc<str>, Option<Oid>)>) {
        let commit_index = self.messages.len() as u32;
        self.messages.push(message);
        self.writes.extend(files.map(|(path, id)| TreeWrite { path, commit_index, id }));
    }

    /// Adds the trees and commits to `objects`, and returns the commits.
    pub(crate) fn build(
        mut self,
        repo_pool: &RepoPool,
        mut parent: Option<Oid>,
        now: Time,
        objects: &PendingObjects,
    ) -> Result<Vec<Oid>> {
        self.writes.par_sort_by(|a, b| a.path.cmp(&b.path));
        let base = repo_pool.with_repo(|repo| repo.get_tree_id(parent))?;
        let roots = write_tree(repo_pool, objects, base, &self.writes, 0)?;
        let signature = format!("Dormouse <dormouse@localhost> {} +0000", now.to_seconds().max(0));
        let mut commits = Vec::new();
        let mut root = base;
        for (commit_index, message) in (0..).zip(&self.messages) {
            root = roots.iter().find(|(changed_by, _)| *changed_by == commit_index).map_or(root, |(_, tree)| *tree);
            let tree = root.context("the commit would leave the repository empty")?;
            let parent_line = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
            let text = format!("tree {tree}\n{parent_line}author {signature}\ncommitter {signature}\n\n{message}");
            let id = objects.add(ObjectType::Commit, text.as_bytes())?;
            commits.push(id);
            parent = Some(id);
        }
        Ok(commits)
    }
}

/// `writes` are sorted by path, and share the first `prefix_length` bytes of it.
fn write_tree(
    repo_pool: &RepoPool,
    objects: &PendingObjects,
    base: Option<Oid>,
    writes: &[TreeWrite],
    prefix_length: usize,
) -> Result<TreeVersions> {
    let mut entries = base.map(|tree| read_entries(repo_pool, tree)).transpose()?.unwrap_or_default();
    let find_name_end = |write: &TreeWrite| {
        write.path[prefix_length..].find('/').map_or(write.path.len(), |end| prefix_length + end + 1)
    };
    let mut updates = Vec::new();
    let mut subdirectories = Vec::new();
    for group in writes.chunk_by(|a, b| a.path[..find_name_end(a)] == b.path[..find_name_end(b)]) {
        match &group[0].path[prefix_length..find_name_end(&group[0])] {
            name if name.ends_with('/') => subdirectories.push((name, group)),
            name => updates.extend(group.iter().map(|write| (write.commit_index, name, write.id))),
        }
    }
    let write_subdirectory = |&(name, group): &(&str, &[TreeWrite])| {
        write_tree(
            repo_pool,
            objects,
            entries.get(name.as_bytes()).map(|(_, id)| *id),
            group,
            prefix_length + name.len(),
        )
    };
    let subtree_versions: Vec<TreeVersions> =
        subdirectories.par_iter().map(write_subdirectory).collect::<Result<_>>()?;
    for ((name, _), versions) in subdirectories.into_iter().zip(subtree_versions) {
        updates.extend(versions.into_iter().map(|(commit_index, tree)| (commit_index, name, tree)));
    }
    updates.sort_by_key(|(commit_index, ..)| *commit_index);
    let mut versions = TreeVersions::new();
    for commit_updates in updates.chunk_by(|a, b| a.0 == b.0) {
        for &(_, name, id) in commit_updates {
            set_entry(&mut entries, name, id)?;
        }
        let tree =
            if entries.is_empty() { None } else { Some(objects.add(ObjectType::Tree, &serialize_tree(&entries)?)?) };
        versions.push((commit_updates[0].0, tree));
    }
    Ok(versions)
}

fn read_entries(repo_pool: &RepoPool, tree: Oid) -> Result<TreeEntries> {
    repo_pool.with_repo(|repo| {
        let tree = repo.inner.find_tree(tree)?;
        let entries = tree.iter().map(|entry| {
            let slash: &[u8] = if entry.filemode() == TREE_MODE { b"/" } else { b"" };
            ([entry.name_bytes(), slash].concat(), (entry.filemode(), entry.id()))
        });
        Ok(entries.collect())
    })
}

/// A file keeps its mode. No name is both a file and a directory.
fn set_entry(entries: &mut TreeEntries, name: &str, id: Option<Oid>) -> Result<()> {
    let old = entries.remove(name.as_bytes());
    let Some(id) = id else { return Ok(()) };
    let mode = if let Some(file_name) = name.strip_suffix('/') {
        entries.remove(file_name.as_bytes());
        TREE_MODE
    } else {
        let is_directory = old.is_none() && entries.contains_key(format!("{name}/").as_bytes());
        ensure!(
            !is_directory,
            "the file {name} would replace a committed directory; commit that directory's removal first"
        );
        old.map_or(FILE_MODE as i32, |(mode, _)| mode)
    };
    entries.insert(name.into(), (mode, id));
    Ok(())
}

fn serialize_tree(entries: &TreeEntries) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(entries.len() * 80);
    for (name, (mode, id)) in entries {
        write!(bytes, "{mode:o} ")?;
        bytes.extend(name.strip_suffix(b"/").unwrap_or(name));
        bytes.push(0);
        bytes.extend(id.as_bytes());
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::git::Repo;

    #[test]
    fn file_cannot_replace_a_directory() {
        let directory = tempfile::tempdir().unwrap();
        let repo = Repo::init(directory.path()).unwrap();
        let mut chain = CommitChainBuilder::default();
        let objects = PendingObjects::new(repo.get_hasher(), repo.git_dir().to_owned());
        for path in ["a.html/b.html", "a.html"] {
            chain.push(String::new(), [(path.into(), objects.add_blob(b"").ok())].into_iter());
        }
        let error = chain.build(&RepoPool::new(directory.path()), None, Time::default(), &objects).unwrap_err();
        assert!(error.to_string().contains("would replace a committed directory"));
    }

    /// The names sort differently as files and as directories.
    #[test]
    fn trees_match_those_built_by_libgit2() {
        let directory = tempfile::tempdir().unwrap();
        let repo = Repo::init(directory.path()).unwrap();
        let repo_pool = RepoPool::new(directory.path());
        let mut rng = fastrand::Rng::with_seed(1);
        let mut files = BTreeMap::new();
        let mut parent = None;
        for _ in 0..10 {
            let objects = PendingObjects::new(repo.get_hasher(), repo.git_dir().to_owned());
            let mut chain = CommitChainBuilder::default();
            let mut states = Vec::new();
            for _ in 0..3 {
                let mut writes = vec![(Arc::from("kept"), Some(objects.add_blob(&[rng.u8(..)]).unwrap()))];
                for _ in 0..rng.usize(..12) {
                    let directories: String =
                        (0..rng.usize(..3)).map(|_| ["a/", "a-b/", "é/"][rng.usize(..3)]).collect();
                    let path = directories + ["a.html", "a0", "a-"][rng.usize(..3)];
                    writes.push((path.into(), rng.bool().then(|| objects.add_blob(&[rng.u8(..)]).unwrap())));
                }
                files.extend(writes.clone());
                states.push(files.clone());
                chain.push("message\n".to_owned(), writes.into_iter());
            }
            let commits = chain.build(&repo_pool, parent, Time::from_seconds(1), &objects).unwrap();
            objects.store(&repo).unwrap();
            for (id, state) in commits.into_iter().zip(states) {
                let mut expected = git2::build::TreeUpdateBuilder::new();
                for (path, blob) in state.iter().filter_map(|(path, blob)| Some((path, (*blob)?))) {
                    expected.upsert(&**path, blob, git2::FileMode::Blob).unwrap();
                }
                let empty = repo.inner.find_tree(repo.inner.treebuilder(None).unwrap().write().unwrap()).unwrap();
                let commit = repo.inner.find_commit(id).unwrap();
                assert_eq!(commit.tree_id(), expected.create_updated(&repo.inner, &empty).unwrap());
                assert_eq!(commit.parent_ids().next(), parent);
                parent = Some(id);
            }
        }
    }
}
