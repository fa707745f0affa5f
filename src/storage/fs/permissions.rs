//! The permissions of the files and directories that Dormouse creates in a store.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

const SET_GROUP_ID: u32 = 0o2000;

/// The read and write bits that group and others get. The process's umask is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sharing(u32);

impl Sharing {
    pub const PRIVATE: Self = Self(0);
    pub const GROUP: Self = Self(0o060);
    pub const EVERYBODY: Self = Self(0o064);

    pub fn from_mode(mode: u32) -> Self {
        Self(mode & 0o066)
    }

    /// Group and others get no write or execute bit that the owner lacks, as in git's `adjust_shared_perm`.
    fn compute_granted_bits(self, mode: u32) -> u32 {
        let write_bits = if mode & 0o200 == 0 { 0 } else { self.0 & 0o022 };
        let read_bits = self.0 & 0o044;
        let execute_bits = if mode & 0o100 == 0 { 0 } else { read_bits >> 2 };
        read_bits | write_bits | execute_bits
    }

    /// The mode that a file or directory should have. The owner's bits stay as they are.
    pub fn compute_mode(self, metadata: &Metadata) -> u32 {
        let mode = get_mode(metadata);
        let granted_bits = self.compute_granted_bits(mode);
        let inherits_group = metadata.is_dir() && granted_bits & 0o070 != 0;
        (mode & !0o077) | granted_bits | if inherits_group { SET_GROUP_ID } else { 0 }
    }

    /// The mode for a file that replaces `original`: its own, plus what a shared repository grants.
    pub fn compute_inherited_mode(self, original: &Metadata) -> u32 {
        get_mode(original) | self.compute_granted_bits(get_mode(original))
    }

    /// Does nothing to a symbolic link, or to a path that is missing or that this user may not change.
    pub fn apply_to_path(self, path: &Path) -> io::Result<()> {
        let result = fs::symlink_metadata(path).and_then(|metadata| {
            let mode = self.compute_mode(&metadata);
            if metadata.is_symlink() || mode == get_mode(&metadata) {
                return Ok(());
            }
            fs::set_permissions(path, fs::Permissions::from_mode(mode))
        });
        result.or_else(ignore_inaccessible)
    }

    pub fn apply_to_file(self, file: &File) -> io::Result<()> {
        file.set_permissions(fs::Permissions::from_mode(self.compute_mode(&file.metadata()?)))
    }

    /// `directory` itself comes last, so its mode tells whether an earlier call finished.
    pub fn apply_recursively(self, directory: &Path) -> io::Result<()> {
        for entry in walkdir::WalkDir::new(directory).contents_first(true) {
            match entry {
                Ok(entry) => self.apply_to_path(entry.path())?,
                Err(error) => ignore_inaccessible(error.into())?,
            }
        }
        Ok(())
    }

    /// Fails if `path` exists.
    pub fn create_directory(self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(path)?;
        self.apply_to_path(path)
    }

    /// Creates `path` and its missing ancestors. Existing directories keep their modes.
    pub fn create_directories(self, path: &Path) -> io::Result<()> {
        let result = match (self.create_directory(path), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                self.create_directories(parent)?;
                self.create_directory(path)
            }
            (result, _) => result,
        };
        result.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
    }
}

/// The permission bits, without the file type.
pub(crate) fn get_mode(metadata: &Metadata) -> u32 {
    metadata.permissions().mode() & 0o7777
}

fn ignore_inaccessible(error: io::Error) -> io::Result<()> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Ok(()),
        _ => Err(error),
    }
}
