//! Where object files are written, and with which permissions.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::Repo;
use crate::storage::fs::Sharing;

pub(super) struct ObjectDestination<'a> {
    pub objects_directory: PathBuf,
    pub staging_directory: &'a Path,
    pub sharing: Sharing,
}

impl ObjectDestination<'_> {
    /// Creates a file in `staging_directory` with the read-only mode that git gives to objects.
    pub(super) fn create_temporary_file(&self) -> io::Result<NamedTempFile> {
        let file = create_read_only_file(self.staging_directory)?;
        self.sharing.apply_to_file(file.as_file())?;
        Ok(file)
    }
}

pub(super) fn create_read_only_file(directory: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o400)).tempfile_in(directory)
}

impl Repo {
    pub(super) fn get_objects_directory(&self) -> PathBuf {
        self.inner.commondir().join("objects")
    }

    pub(super) fn get_destination<'a>(&self, staging_directory: &'a Path) -> Result<ObjectDestination<'a>> {
        Ok(ObjectDestination {
            objects_directory: self.get_objects_directory(),
            staging_directory,
            sharing: self.read_sharing()?,
        })
    }
}
