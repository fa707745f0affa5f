//! Checks that every object that a ref reaches is present and matches its id, as a clone requires.

use std::path::Path;

use anyhow::Result;
use git2::{ErrorCode, ObjectType};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::loose::write_loose_object;
use super::{Oid, Repo, RepoPool};

/// Blobs are read in parallel, this many for each task.
const BLOBS_PER_TASK: usize = 512;

pub struct DamagedObject {
    pub id: Oid,
    /// The ref or path through which the object was first reached.
    pub name: String,
    /// "is missing", or "is corrupt or unreadable" with libgit2's message.
    pub damage: String,
}

impl DamagedObject {
    fn new(id: Oid, name: String, error: &git2::Error) -> Self {
        let damage = match error.code() {
            ErrorCode::NotFound => "is missing".to_owned(),
            _ => format!("is corrupt or unreadable ({})", error.message()),
        };
        Self { id, name, damage }
    }
}

impl Repo {
    /// Reads the whole history of HEAD and of every ref. libgit2 verifies the hash of each object that it reads.
    pub fn find_damaged_objects(&self) -> Result<Vec<DamagedObject>> {
        let mut pending = Vec::new();
        for reference in self.inner.references()? {
            let reference = reference?;
            if let Some(id) = reference.target() {
                pending.push((id, String::from_utf8_lossy(reference.name_bytes()).into_owned()));
            }
        }
        if let Some(id) = self.get_head_commit()? {
            pending.push((id, "HEAD".to_owned()));
        }
        let mut visited = FxHashSet::default();
        let mut blobs = Vec::new();
        let mut damaged = Vec::new();
        while let Some((id, name)) = pending.pop() {
            if !visited.insert(id) {
                continue;
            }
            let object = match self.inner.find_object(id, None) {
                Ok(object) => object,
                Err(error) => {
                    damaged.push(DamagedObject::new(id, name, &error));
                    continue;
                }
            };
            if let Some(tag) = object.as_tag() {
                pending.push((tag.target_id(), name));
            } else if let Some(commit) = object.as_commit() {
                // In a shallow clone, libgit2 gives the oldest commits no parents.
                pending.extend(commit.parent_ids().map(|parent| (parent, name.clone())));
                pending.push((commit.tree_id(), String::new()));
            } else if let Some(tree) = object.as_tree() {
                for entry in tree {
                    let build_path = || format!("{name}{}", String::from_utf8_lossy(entry.name_bytes()));
                    match entry.kind() {
                        Some(ObjectType::Tree) if !visited.contains(&entry.id()) => {
                            pending.push((entry.id(), build_path() + "/"));
                        }
                        Some(ObjectType::Blob) if visited.insert(entry.id()) => blobs.push((entry.id(), build_path())),
                        // A submodule's commit is in another repository.
                        _ => {}
                    }
                }
            }
        }
        let repo_pool = RepoPool::new(&self.root);
        let check_chunk = |chunk: &[(Oid, String)]| repo_pool.with_repo(|repo| repo.find_damaged_blobs(chunk));
        let damaged_blobs: Vec<_> = blobs.par_chunks(BLOBS_PER_TASK).map(check_chunk).collect::<Result<_>>()?;
        damaged.extend(damaged_blobs.into_iter().flatten());
        Ok(damaged)
    }

    fn find_damaged_blobs(&self, blobs: &[(Oid, String)]) -> Result<Vec<DamagedObject>> {
        let objects = self.inner.odb()?;
        let check_blob =
            |(id, path): &(Oid, String)| Some(DamagedObject::new(*id, path.clone(), &objects.read(*id).err()?));
        Ok(blobs.iter().filter_map(check_blob).collect())
    }

    /// Stores `bytes` as a loose blob, replacing a damaged one.
    /// `staging_directory` must be on the repository's file system.
    pub fn rewrite_blob(&self, bytes: &[u8], staging_directory: &Path) -> Result<()> {
        write_loose_object(
            &self.get_destination(staging_directory)?,
            self.get_hasher().hash_blob(bytes),
            ObjectType::Blob,
            bytes,
        )
    }
}
