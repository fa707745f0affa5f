//! File system primitives. Working files are read without following symbolic links.

mod disk;
mod permissions;

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};

use crate::domain::format::{MAX_FILE_BYTES, paths};

pub(crate) use disk::DiskFullError;
pub(crate) use permissions::{Sharing, get_mode};

const BLOCKING_IO_THREADS: usize = 32;

/// Turns "there is no such path" into `None`, and keeps every other failure.
pub(crate) fn allow_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

/// Like [`allow_missing`] for [`read_up_to`]: a directory, symbolic link or device is no file either.
pub(crate) fn read_if_regular(file: &Path, max_bytes: u64) -> io::Result<Option<(Vec<u8>, Metadata)>> {
    allow_missing(read_up_to(file, max_bytes)).or_else(|error| match allow_missing(fs::symlink_metadata(file))? {
        Some(metadata) if metadata.is_file() => Err(error),
        _ => Ok(None),
    })
}

/// Runs `operation` on each of `items` on up to [`BLOCKING_IO_THREADS`] threads. It is for I/O-bound work: syncing a
/// file, or deleting one on a file system that discards its blocks.
pub(crate) fn run_blocking_io<T: Sync>(
    items: &[T],
    operation: impl Fn(&T) -> anyhow::Result<()> + Sync,
) -> anyhow::Result<()> {
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(BLOCKING_IO_THREADS).max(1));
        let threads: Vec<_> = chunks.map(|chunk| scope.spawn(|| chunk.iter().try_for_each(&operation))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("file operations do not panic"))
    })
}

/// Reads a regular file, stopping one byte past the size limit.
pub(crate) fn read_file(file: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    read_up_to(file, MAX_FILE_BYTES as u64 + 1)
}

fn read_up_to(file: &Path, max_bytes: u64) -> io::Result<(Vec<u8>, Metadata)> {
    let handle = File::from(rustix::fs::open(
        file,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(max_bytes) as usize + 1);
    handle.take(max_bytes).read_to_end(&mut bytes)?;
    Ok((bytes, metadata))
}

/// Checks that a path's parents are real directories, so that nothing is read or written through a symbolic link.
pub(crate) struct SymlinkChecker<'a> {
    root: &'a Path,
    checked_directories: FxHashMap<String, bool>,
}

impl<'a> SymlinkChecker<'a> {
    pub(crate) fn new(root: &'a Path) -> Self {
        Self { root, checked_directories: [(String::new(), true)].into_iter().collect() }
    }

    /// A directory that does not exist yet counts as real.
    pub(crate) fn has_real_parents(&mut self, path: &str) -> bool {
        let directory = paths::get_directory(path);
        if let Some(is_real) = self.checked_directories.get(directory) {
            return *is_real;
        }
        let is_real = self.has_real_parents(directory)
            && fs::symlink_metadata(self.root.join(directory)).ok().is_none_or(|metadata| metadata.is_dir());
        self.checked_directories.insert(directory.to_owned(), is_real);
        is_real
    }
}
