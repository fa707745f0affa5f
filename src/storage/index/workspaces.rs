//! Gives each workspace its directory under `projects/`, from what the memories there say about their workspace.

use anyhow::Result;
use rusqlite::OptionalExtension;
use rustc_hash::FxHashMap;

use super::Index;
use super::label::get_owner_prefix;
use crate::domain::format::workspace::{Project, Workspace};

pub(crate) struct WorkspaceDirectories<'a> {
    index: &'a Index,
    /// By directory. It includes the reservations that are not committed yet.
    owners: FxHashMap<String, Vec<Workspace>>,
}

impl<'a> WorkspaceDirectories<'a> {
    pub(crate) fn new(index: &'a Index) -> Self {
        Self { index, owners: FxHashMap::default() }
    }

    /// Returns the directory to write the memories of `workspace` to, and reserves it.
    pub(crate) fn reserve_directory(&mut self, workspace: Workspace) -> Result<Project> {
        let directory = self.get_directory(&workspace)?;
        let owners = self.get_owners(&directory)?;
        if !owners.contains(&workspace) {
            owners.push(workspace.clone());
        }
        Ok(Project { workspace, directory })
    }

    /// Returns the directories to read for `name`: a workspace, its directory, or the absolute path of a repository.
    pub(crate) fn find_directories(&mut self, name: &str) -> Result<Vec<String>> {
        let workspace = Workspace::from_name(name);
        let directory = self.get_directory(&workspace)?;
        let slug = workspace.get_slug();
        let is_unused = self.get_owners(&directory)?.is_empty();
        // Memories from another program or from format version 1 do not say whose they are.
        let is_slug_unowned = self.get_owners(&slug)?.is_empty();
        let mut directories = vec![directory];
        if is_slug_unowned || (is_unused && slug == workspace.name) {
            directories.push(slug);
        }
        if is_unused
            && name.starts_with('/')
            && let Some(last_component) = name.rsplit('/').find(|component| !component.is_empty())
        {
            directories.push(self.get_directory(&Workspace::from_repository(last_component, name))?);
        }
        directories.dedup();
        Ok(directories)
    }

    /// Returns the directory that `workspace` has, or would be given.
    pub(crate) fn get_directory(&mut self, workspace: &Workspace) -> Result<String> {
        let unique_directory = workspace.get_unique_directory();
        let slug = workspace.get_slug();
        if !self.get_owners(&unique_directory)?.is_empty() {
            return Ok(unique_directory);
        }
        let owners = self.get_owners(&slug)?;
        let names_directory = workspace.name == slug && owners.iter().any(|owner| owner.get_unique_directory() == slug);
        // A memory that the user moved here still names the workspace that it came from.
        let slug_owners: Vec<&Workspace> = owners.iter().filter(|owner| owner.get_slug() == slug).collect();
        let iter_same_name = || slug_owners.iter().filter(|owner| owner.name == workspace.name);
        let has_other_repository = workspace.repository.is_some()
            && iter_same_name().any(|owner| owner.repository.is_some())
            && iter_same_name().all(|owner| owner.repository != workspace.repository);
        let is_own = iter_same_name().next().is_some() && !has_other_repository;
        let is_free = slug_owners.is_empty() && !workspace.has_symbols();
        Ok(if names_directory || is_own || is_free { slug } else { unique_directory })
    }

    fn get_owners(&mut self, directory: &str) -> Result<&mut Vec<Workspace>> {
        if !self.owners.contains_key(directory) {
            let owners = self.read_owners(directory)?;
            self.owners.insert(directory.to_owned(), owners);
        }
        Ok(self.owners.get_mut(directory).expect("inserted above"))
    }

    /// Reads one row for each distinct owner, however many memories it has.
    fn read_owners(&self, directory: &str) -> Result<Vec<Workspace>> {
        let prefix = get_owner_prefix(directory);
        let mut select_next = self.index.db.prepare_cached("SELECT label FROM labels WHERE label > ? LIMIT 1")?;
        let mut previous_label = prefix.clone();
        let mut owners = Vec::new();
        while let Some(label) = select_next.query_row([&previous_label], |row| row.get::<_, String>(0)).optional()?
            && let Some((repository, name)) = label.strip_prefix(&prefix).and_then(|owner| owner.split_once('/'))
        {
            let repository = (!repository.is_empty()).then(|| repository.to_owned());
            owners.push(Workspace { name: name.to_owned(), repository });
            previous_label = label;
        }
        Ok(owners)
    }
}
