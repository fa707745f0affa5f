//! `core.sharedRepository`, which libgit2 does not implement for an existing repository.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Repo, allow_not_found};
use crate::storage::fs::Sharing;

impl Repo {
    /// Who besides the user gets access to what Dormouse creates in this repository.
    pub fn read_sharing(&self) -> Result<Sharing> {
        let config = self.inner.config()?;
        let Some(entry) = allow_not_found(config.get_entry("core.sharedRepository"))? else {
            return Ok(Sharing::PRIVATE);
        };
        if !entry.has_value() {
            return Ok(Sharing::GROUP);
        }
        let value = entry.value()?;
        parse_sharing(value).with_context(|| {
            format!("git's core.sharedRepository is {value:?}; set it to false, group, all or an octal mode")
        })
    }

    /// Sets the permissions of the files and directories that libgit2 may have created to write the ref `name`.
    pub(super) fn apply_sharing_to_ref(&self, name: &str) -> Result<()> {
        let sharing = self.read_sharing()?;
        if sharing == Sharing::PRIVATE {
            return Ok(());
        }
        let common_directory = self.inner.commondir();
        let names = [name.to_owned(), format!("logs/{name}")];
        let prefixes = names.iter().flat_map(|name| Path::new(name).ancestors());
        let paths =
            prefixes.filter(|prefix| !prefix.as_os_str().is_empty()).map(|prefix| common_directory.join(prefix));
        for path in paths.chain([self.git_dir().join("logs/HEAD")]) {
            match sharing.apply_to_path(&path) {
                // With reftable, `refs/heads` is a file.
                Err(error) if error.kind() == io::ErrorKind::NotADirectory => {}
                result => result?,
            }
        }
        Ok(sharing.apply_recursively(&common_directory.join("reftable"))?)
    }
}

/// Accepts the values that git-config(1) lists, where 1 and 2 stand for `group` and `all`.
fn parse_sharing(value: &str) -> Option<Sharing> {
    match (value, u32::from_str_radix(value, 8)) {
        ("umask", _) | (_, Ok(0)) => Some(Sharing::PRIVATE),
        ("group", _) | (_, Ok(1)) => Some(Sharing::GROUP),
        ("all" | "world" | "everybody", _) | (_, Ok(2)) => Some(Sharing::EVERYBODY),
        (_, Ok(mode)) => Some(Sharing::from_mode(mode)),
        _ => Some(if git2::Config::parse_bool(value).ok()? { Sharing::GROUP } else { Sharing::PRIVATE }),
    }
}
