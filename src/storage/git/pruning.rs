//! Protects objects that no ref reaches yet from `git gc`, `git prune` and `git repack`.
//!
//! None of them deletes a pack that has a `.keep` file, or one that appeared after it started.
//! Loose objects have no such protection: a prune deletes them even after a ref has come to reach them,
//! if it read the refs earlier.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Repo;
use super::destination::ObjectDestination;
use crate::storage::fs::allow_missing;

/// Git itself ignores an older `gc.pid`.
const GC_PID_LIFETIME: Duration = Duration::from_hours(12);
const KEEP_MARKER: &str = "dormouse is about to point a ref at this pack\n";

/// A pack's `.keep` file, removed when dropped. Its file lock distinguishes it from one that a killed process left.
pub(super) struct KeepFile {
    path: PathBuf,
    _locked_file: File,
}

impl KeepFile {
    /// Returns `None` if `path` exists already.
    pub(super) fn create(path: PathBuf, destination: &ObjectDestination<'_>) -> io::Result<Option<Self>> {
        let mut file = destination.create_temporary_file()?;
        file.write_all(KEEP_MARKER.as_bytes())?;
        file.as_file().lock()?;
        match file.persist_noclobber(&path) {
            Ok(file) => Ok(Some(Self { path, _locked_file: file })),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }
}

impl Drop for KeepFile {
    fn drop(&mut self) {
        // If this fails, `remove_stale_keep_files` removes it later.
        let _ = fs::remove_file(&self.path);
    }
}

/// Removes the `.keep` files that killed Dormouse processes left in `pack_directory`.
pub(super) fn remove_stale_keep_files(pack_directory: &Path) -> io::Result<()> {
    for entry in allow_missing(fs::read_dir(pack_directory))?.into_iter().flatten() {
        let path = entry?.path();
        // A file that cannot be opened is not known to be Dormouse's, and stays.
        if path.extension().is_some_and(|extension| extension == "keep")
            && let Ok(file) = File::open(&path)
            && io::read_to_string(&file).is_ok_and(|text| text == KEEP_MARKER)
            && file.try_lock().is_ok()
        {
            allow_missing(fs::remove_file(&path))?;
        }
    }
    Ok(())
}

impl Repo {
    /// Whether a running process may delete loose objects. `git gc` announces itself in `gc.pid`; `git prune` takes
    /// no lock, so it shows only in the process table. A false positive costs one small pack.
    pub fn is_prune_possible(&self) -> bool {
        let gc_started = self.inner.commondir().join("gc.pid").metadata().and_then(|metadata| metadata.modified());
        gc_started.is_ok_and(|started| started.elapsed().unwrap_or_default() < GC_PID_LIFETIME)
            || fs::read_dir("/proc")
                .map_or(true, |mut entries| entries.any(|entry| entry.map_or(true, |entry| is_prune_process(&entry))))
    }
}

/// A process that cannot be inspected has exited.
fn is_prune_process(entry: &fs::DirEntry) -> bool {
    let read_file = |name: &str| fs::read(entry.path().join(name));
    entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)
        && read_file("comm").is_ok_and(|name| name.starts_with(b"git"))
        && read_file("cmdline").is_ok_and(|arguments| {
            arguments.split(|byte| *byte == 0).any(|argument| argument == b"prune" || argument.ends_with(b"git-prune"))
        })
}
