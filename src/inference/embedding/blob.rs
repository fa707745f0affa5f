//! Downloads one file into a repository's `blobs` directory in the Hugging Face cache, resuming an earlier attempt.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::http::{Response, StatusCode};

use super::create_progress_bar;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);
const LOCK_TIMEOUT: Duration = Duration::from_secs(600);
const BUFFER_BYTES: usize = 1 << 16;
const SHA256_HEX_DIGITS: usize = 64;

pub(super) struct Blob<'a> {
    pub directory: PathBuf,
    /// The directory in which the hub's own clients lock this repository's blobs.
    pub lock_directory: PathBuf,
    /// The blob's file name. A large file's ETag is its SHA-256; a small one's is a git id.
    pub etag: &'a str,
    pub size: Option<u64>,
}

impl Blob<'_> {
    /// Does nothing if the blob exists. `request_from` must return a successful response for the bytes from an
    /// offset, or a 416.
    pub(super) fn download(
        &self,
        stop: &AtomicBool,
        request_from: impl Fn(u64) -> Result<Response<Body>>,
    ) -> Result<()> {
        let path = self.directory.join(self.etag);
        if path.is_file() {
            return Ok(());
        }
        let _lock = self.acquire_lock(stop)?;
        if path.is_file() {
            return Ok(());
        }
        self.remove_abandoned_files()?;
        let partial_path = path.with_extension("incomplete");
        let mut file = open_for_append(&partial_path)?;
        // Only a digest can prove that the bytes from an earlier attempt are right.
        let can_resume = self.has_digest() && file.metadata()?.len() > 0;
        let mut is_valid = false;
        if can_resume {
            append_remainder(&mut file, stop, &request_from)?;
            is_valid = self.verify_content(&mut file)?;
        }
        if !is_valid {
            file.set_len(0)?;
            append_remainder(&mut file, stop, &request_from)?;
            is_valid = self.verify_content(&mut file)?;
        }
        if !is_valid {
            fs::remove_file(&partial_path)?;
            bail!("it arrived damaged: its size or SHA-256 is not the one that the hub announced");
        }
        file.sync_all()?;
        Ok(fs::rename(partial_path, path)?)
    }

    fn has_digest(&self) -> bool {
        self.etag.len() == SHA256_HEX_DIGITS
    }

    /// The lock is released when the returned file is closed.
    fn acquire_lock(&self, stop: &AtomicBool) -> Result<File> {
        let path = self.lock_directory.join(format!("{}.lock", self.etag));
        let file = open_for_append(&path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL_INTERVAL),
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
            }
            ensure!(!stop.load(Ordering::Relaxed), "interrupted");
            ensure!(start.elapsed() < LOCK_TIMEOUT, "another process has held {} for {LOCK_TIMEOUT:?}", path.display());
        }
    }

    /// Version 0.1.0 left a `.tmp*.incomplete` file behind for each interrupted download.
    fn remove_abandoned_files(&self) -> Result<()> {
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            let is_abandoned = entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(".tmp") && name.ends_with(".incomplete"));
            if is_abandoned
                && let Err(error) = fs::remove_file(entry.path())
                && error.kind() != ErrorKind::NotFound
            {
                tracing::warn!("cannot remove {}: {error}", entry.path().display());
            }
        }
        Ok(())
    }

    fn verify_content(&self, file: &mut File) -> Result<bool> {
        if !self.has_digest() {
            let actual_size = file.metadata()?.len();
            return Ok(self.size.is_none_or(|expected_size| expected_size == actual_size));
        }
        file.rewind()?;
        let mut digest = Sha256::new();
        let mut buffer = vec![0; BUFFER_BYTES];
        while let byte_count @ 1.. = file.read(&mut buffer)? {
            digest.update(&buffer[..byte_count]);
        }
        Ok(hex::encode(digest.finalize()) == self.etag)
    }
}

/// Creates the file and its directory if they are missing.
fn open_for_append(path: &Path) -> Result<File> {
    let created = path.parent().map_or(Ok(()), fs::create_dir_all);
    let file = created.and_then(|()| File::options().read(true).append(true).create(true).open(path));
    file.with_context(|| format!("cannot open {}", path.display()))
}

fn append_remainder(
    file: &mut File,
    stop: &AtomicBool,
    request_from: impl Fn(u64) -> Result<Response<Body>>,
) -> Result<()> {
    let response = request_from(file.metadata()?.len())?;
    match response.status() {
        // The file already has every byte, or too many.
        StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
        StatusCode::PARTIAL_CONTENT => {}
        // A server that ignores `Range` sends the whole file.
        _ => file.set_len(0)?,
    }
    let size = response.body().content_length().unwrap_or_default();
    let progress_bar = create_progress_bar(size, "Downloading the embedding model {wide_bar} {bytes}/{total_bytes}");
    let mut body = progress_bar.wrap_read(response.into_body().into_reader());
    let mut buffer = vec![0; BUFFER_BYTES];
    while let byte_count @ 1.. = body.read(&mut buffer)? {
        file.write_all(&buffer[..byte_count])?;
        ensure!(!stop.load(Ordering::Relaxed), "interrupted");
    }
    Ok(())
}
