//! Workspace names, and the directories under `projects/` that each may use.
//!
//! A slug loses punctuation, so `my_app` and `my-app` have the same one. The first workspace to write there keeps
//! the slug, and any other gets a directory with a digest of its name. Each memory records its workspace.

use unicode_normalization::char::is_combining_mark;

use super::{Draft, Memory, meta, paths};
use crate::util::text::compute_short_digest;
use crate::util::tokenize;

const DIGEST_DIGITS: usize = 6;
/// Leaves room for the digest within the length of a slug.
const MAX_STEM_BYTES: usize = 72;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workspace {
    /// In lower case, with a hyphen for each run of whitespace.
    pub name: String,
    /// A digest of the working directory that gave it its name, if that is known.
    pub repository: Option<String>,
}

impl Workspace {
    pub fn from_name(name: &str) -> Self {
        Self { name: tokenize::fold_case(name).split_whitespace().collect::<Vec<_>>().join("-"), repository: None }
    }

    /// Returns the workspace `name` of the sessions that ran in `working_directory`.
    pub fn from_repository(name: &str, working_directory: &str) -> Self {
        let repository = compute_short_digest(working_directory.trim_end_matches('/'), DIGEST_DIGITS);
        Self { repository: Some(repository), ..Self::from_name(name) }
    }

    /// Returns the workspace that `memory` was written for; `None` if another program or format version 1 wrote it.
    pub fn from_memory(memory: &Memory) -> Option<Self> {
        let name = memory.get_meta(meta::WORKSPACE)?.to_owned();
        Some(Self { name, repository: memory.get_meta(meta::REPOSITORY).map(str::to_owned) })
    }

    pub fn get_slug(&self) -> String {
        paths::slugify(&self.name)
    }

    /// Returns the directory that it uses when its slug is unavailable.
    pub fn get_unique_directory(&self) -> String {
        let slug = self.get_slug();
        let stem = slug[..slug.floor_char_boundary(MAX_STEM_BYTES)].trim_end_matches('-');
        let digest = self.repository.clone().unwrap_or_else(|| compute_short_digest(&self.name, DIGEST_DIGITS));
        format!("{stem}-{digest}")
    }

    /// Whether the slug drops more than separators, as those of `C++` and `C#` do. Such a name never takes its slug.
    pub fn has_symbols(&self) -> bool {
        let is_kept = |c: char| c.is_alphanumeric() || is_combining_mark(c);
        !self.name.contains(is_kept) || self.name.contains(|c: char| !is_kept(c) && !"-_./'’".contains(c))
    }
}

/// A workspace with the directory that the store gives it.
#[derive(Clone, Debug)]
pub struct Project {
    pub workspace: Workspace,
    pub directory: String,
}

impl Draft {
    /// Records that the memory, which is about to be written to `path`, belongs to `project`.
    pub fn set_project(&mut self, project: &Project, path: &str) {
        self.metas.push((meta::WORKSPACE, project.workspace.name.clone()));
        if let Some(repository) = &project.workspace.repository {
            self.metas.push((meta::REPOSITORY, repository.clone()));
        }
        if paths::get_workspace(paths::strip_archive_prefix(path)).is_none() {
            self.metas.push((meta::PROJECT, project.directory.clone()));
        }
    }
}
