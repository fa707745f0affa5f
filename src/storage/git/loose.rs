//! Writes loose objects. libgit2's writer syncs one object at a time and ignores `core.sharedRepository`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::ObjectType;

use super::Oid;
use super::destination::ObjectDestination;
use crate::storage::fs::allow_missing;

/// `git prune` removes empty fan-out directories, also one that was created an instant ago.
const MAX_RENAME_ATTEMPTS: usize = 10;

pub(super) fn get_loose_path(objects_directory: &Path, id: Oid) -> PathBuf {
    let hex = id.to_string();
    objects_directory.join(&hex[..2]).join(&hex[2..])
}

/// Writes the object `id` in the format of gitformat-loose(5), synced to disk. It replaces an existing copy.
pub(super) fn write_loose_object(
    destination: &ObjectDestination<'_>,
    id: Oid,
    kind: ObjectType,
    bytes: &[u8],
) -> Result<()> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(2));
    write!(encoder, "{} {}\0", kind.str(), bytes.len())?;
    encoder.write_all(bytes)?;
    let mut file = destination.create_temporary_file()?;
    file.write_all(&encoder.finish()?)?;
    file.as_file().sync_all()?;
    let path = get_loose_path(&destination.objects_directory, id);
    let directory = path.with_file_name("");
    let mut attempt_count = 1;
    while let Err(error) = fs::rename(file.path(), &path) {
        if error.kind() != ErrorKind::NotFound || attempt_count == MAX_RENAME_ATTEMPTS {
            return Err(error.into());
        }
        destination.sharing.create_directories(&directory)?;
        attempt_count += 1;
    }
    // If a prune has removed the directory again, `PendingObjects::restore_pruned` replaces the object.
    if let Some(directory) = allow_missing(File::open(directory))? {
        directory.sync_all()?;
    }
    Ok(())
}
