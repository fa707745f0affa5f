//! Looks up a path's git attributes: filters and line ending conversion.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{AttrCheckFlags, AttrValue, Index, Repository};

use super::attribute_patterns::{AttributeGroup, PatternSuffixes};
use super::publish::build_index_entry;
use super::{FileStat, Oid, Repo, allow_not_found};
use crate::domain::format::paths;
use crate::storage::fs::allow_missing;

pub(crate) const ATTRIBUTES_FILE: &str = ".gitattributes";
const SYSTEM_ATTRIBUTES_FILE: &str = "/etc/gitattributes";

impl Repo {
    /// Git falls back on its index for an attributes file that is not on disk, so libgit2 reads that index whole.
    /// This avoids that read: from now on, the `committed` attributes files replace the index.
    pub fn load_committed_attributes<'a>(&self, committed: impl Iterator<Item = (&'a str, Oid)>) -> Result<()> {
        if self.attribute_repository.get().is_none() {
            let handle = Repository::open(&self.root)?;
            handle.set_index(&mut Index::new_ext(handle.object_format())?)?;
            self.attribute_repository.get_or_init(|| handle);
        }
        let mut index = self.get_attribute_source().index()?;
        let objects = self.inner.odb()?;
        for (path, blob) in committed {
            // A directory or submodule may have that name.
            if allow_not_found(objects.read_header(blob))?.is_some_and(|(_, kind)| kind == git2::ObjectType::Blob) {
                index.add(&build_index_entry(path, FileStat::default(), blob, super::FILE_MODE))?;
            }
        }
        self.pattern_suffixes.borrow_mut().clear();
        Ok(())
    }

    fn get_attribute_source(&self) -> &Repository {
        self.attribute_repository.get().unwrap_or(&self.inner)
    }

    fn read_attribute(&self, path: &str, name: &str) -> Result<AttrValue<'_>> {
        let value = self.get_attribute_source().get_attr_bytes(Path::new(path), name, AttrCheckFlags::FILE_THEN_INDEX);
        Ok(AttrValue::from_bytes(value.with_context(|| format!("cannot read the git attribute {name} of {path}"))?))
    }

    /// False if no attributes file can set an attribute of `group` for `path`. It reads each file once.
    fn may_have_attribute(&self, path: &str, group: AttributeGroup) -> Result<bool> {
        let directory = paths::get_directory(path);
        self.load_pattern_suffixes(directory)?;
        Ok(self.pattern_suffixes.borrow()[directory].may_match(path, group))
    }

    /// Caches the patterns of every attributes file that applies in `directory`.
    fn load_pattern_suffixes(&self, directory: &str) -> Result<()> {
        if self.pattern_suffixes.borrow().contains_key(directory) {
            return Ok(());
        }
        let relative_file = Path::new(directory).join(ATTRIBUTES_FILE);
        let mut files = vec![self.root.join(&relative_file)];
        let mut suffixes = PatternSuffixes::default();
        if directory.is_empty() {
            files.extend(self.list_global_attributes_files()?);
        } else {
            self.load_pattern_suffixes(paths::get_directory(directory))?;
            suffixes = self.pattern_suffixes.borrow()[paths::get_directory(directory)].clone();
        }
        for file in files {
            match allow_missing(fs::read(file)) {
                Ok(Some(bytes)) => suffixes.add_file(&bytes),
                Ok(None) => {}
                Err(_) => suffixes.match_every_path(),
            }
        }
        if let Some(entry) = self.get_attribute_source().index()?.get_path(&relative_file, 0) {
            suffixes.add_file(&self.read_blob(entry.id)?);
        }
        self.pattern_suffixes.borrow_mut().insert(directory.to_owned(), suffixes);
        Ok(())
    }

    /// The files outside the working tree that gitattributes(5) lists.
    fn list_global_attributes_files(&self) -> Result<Vec<PathBuf>> {
        let configured_file = allow_not_found(self.inner.config()?.get_path("core.attributesFile"))?;
        let user_file = configured_file.or_else(|| Some(dirs::config_dir()?.join("git/attributes")));
        let fixed_files = [self.inner.commondir().join("info/attributes"), SYSTEM_ATTRIBUTES_FILE.into()];
        Ok(fixed_files.into_iter().chain(user_file).collect())
    }

    pub fn is_autocrlf_enabled(&self) -> Result<bool> {
        let setting = allow_not_found(self.inner.config()?.get_string("core.autocrlf"))?;
        // The one value that is no boolean is `input`.
        Ok(setting.is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(true)))
    }

    /// False if no attribute turns line ending conversion on for `path`. It is cheap enough to call for every file.
    pub fn may_have_line_ending_attribute(&self, path: &str) -> Result<bool> {
        self.may_have_attribute(path, AttributeGroup::LineEndings)
    }

    /// Whether git stores this file with LF even when the working copy has CRLF.
    pub fn is_line_ending_converted(&self, path: &str) -> Result<bool> {
        Ok(match self.read_attribute(path, "text")? {
            AttrValue::False => false,
            AttrValue::Unspecified if self.read_attribute(path, "eol")? == AttrValue::Unspecified => {
                self.is_autocrlf_enabled()?
            }
            _ => true,
        })
    }

    /// [`Self::is_line_ending_converted`], but false after a failed lookup, so that the file counts as edited and
    /// is left alone.
    pub fn is_line_ending_converted_or_false(&self, path: &str) -> bool {
        self.is_line_ending_converted(path).unwrap_or_else(|error| {
            tracing::warn!("{error:#}");
            false
        })
    }

    /// Whether a filter such as git-crypt or LFS applies to `path`. Bypassing one could commit plain text.
    pub fn is_filtered(&self, path: &str) -> Result<bool> {
        Ok(self.may_have_attribute(path, AttributeGroup::Filter)?
            && !matches!(self.read_attribute(path, "filter")?, AttrValue::Unspecified | AttrValue::False))
    }
}
