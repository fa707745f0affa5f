//! Writes a pack incrementally, and reads objects back from it. It has no deltas; `git repack` computes those later.
//!
//! libgit2's builder and indexer hold or map a whole pack, and inflate and hash each object again, on one core.
//! The layout of both files is that of gitformat-pack(5), version 2.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};
use flate2::{Compress, Compression, Crc, Decompress, FlushCompress, FlushDecompress, Status};
use git2::ObjectType;
use tempfile::NamedTempFile;

use super::destination::{ObjectDestination, create_read_only_file};
use super::pruning::{KeepFile, remove_stale_keep_files};
use super::{Hasher, Oid};

const HEADER_BYTES: usize = 12;
/// A smaller pack touches the disk only when it is installed.
const MAX_BUFFERED_BYTES: usize = 1 << 20;
/// In an index, an offset with this bit is an index into the table of 64-bit offsets.
const LARGE_OFFSET_FLAG: u32 = 1 << 31;

/// One object as a pack holds it: its type and size, then its compressed contents.
pub(super) struct DeflatedObject(Vec<u8>);

impl DeflatedObject {
    pub(super) fn new(kind: ObjectType, bytes: &[u8]) -> Result<Self> {
        thread_local! {
            static DEFLATERS: RefCell<[Option<Compress>; 2]> = RefCell::default();
        }
        let mut entry = Vec::with_capacity(bytes.len() + bytes.len() / 4 + 80);
        // The size takes seven bits a byte, after the first four.
        let mut byte = (kind.raw() as u8) << 4 | (bytes.len() & 0xf) as u8;
        let mut remaining_bits = bytes.len() >> 4;
        while remaining_bits > 0 {
            entry.push(byte | 0x80);
            byte = (remaining_bits & 0x7f) as u8;
            remaining_bits >>= 7;
        }
        entry.push(byte);
        // Trees are much of what an ordinary cycle writes, and the next repack turns them into deltas anyway.
        let level = if kind == ObjectType::Tree { 1 } else { 2 };
        let status = DEFLATERS.with_borrow_mut(|deflaters| {
            let deflater =
                deflaters[level as usize - 1].get_or_insert_with(|| Compress::new(Compression::new(level), true));
            deflater.reset();
            deflater.compress_vec(bytes, &mut entry, FlushCompress::Finish)
        })?;
        ensure!(status == Status::StreamEnd, "cannot compress an object");
        Ok(Self(entry))
    }

    pub(super) fn inflate(&self) -> Result<(ObjectType, Vec<u8>)> {
        thread_local! {
            static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(true));
        }
        let (header, stream) = self.0.split_at(1 + self.0.iter().take_while(|byte| **byte >= 0x80).count());
        let size = header[1..].iter().rfold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
        let mut bytes = Vec::with_capacity((size << 4 | usize::from(header[0] & 0xf)) + 1);
        let status = INFLATER.with_borrow_mut(|inflater| {
            inflater.reset(true);
            inflater.decompress_vec(stream, &mut bytes, FlushDecompress::Finish)
        })?;
        ensure!(status == Status::StreamEnd, "an object that was just written cannot be read back");
        Ok((ObjectType::from_raw((header[0] >> 4 & 7).into()).unwrap_or(ObjectType::Any), bytes))
    }
}

#[derive(Clone, Copy)]
struct PackEntryLocation {
    offset: u64,
    length: u32,
    checksum: u32,
}

#[derive(Default)]
pub(super) struct PackWriter {
    entry_locations: BTreeMap<Oid, PackEntryLocation>,
    file: Option<NamedTempFile>,
    /// The bytes of entries in `file`. The rest are in `write_buffer`.
    written_byte_count: u64,
    write_buffer: Vec<u8>,
}

impl PackWriter {
    pub(super) fn list_ids(&self) -> impl ExactSizeIterator<Item = Oid> {
        self.entry_locations.keys().copied()
    }

    /// Ignores an object that the pack already has, since a pack may hold each only once.
    pub(super) fn add(
        &mut self,
        id: Oid,
        DeflatedObject(entry): DeflatedObject,
        staging_directory: &Path,
    ) -> Result<()> {
        if let Entry::Vacant(vacant) = self.entry_locations.entry(id) {
            let mut checksum = Crc::new();
            checksum.update(&entry);
            let offset = HEADER_BYTES as u64 + self.written_byte_count + self.write_buffer.len() as u64;
            vacant.insert(PackEntryLocation { offset, length: entry.len().try_into()?, checksum: checksum.sum() });
            self.write_buffer.extend(entry);
        }
        if self.write_buffer.len() > MAX_BUFFERED_BYTES {
            self.flush(staging_directory)?;
        }
        Ok(())
    }

    pub(super) fn get(&self, id: Oid) -> io::Result<Option<DeflatedObject>> {
        let Some(&PackEntryLocation { offset, length, .. }) = self.entry_locations.get(&id) else { return Ok(None) };
        let mut entry = vec![0; length as usize];
        match (offset.checked_sub(HEADER_BYTES as u64 + self.written_byte_count), &self.file) {
            (None, Some(file)) => file.as_file().read_exact_at(&mut entry, offset)?,
            (start, _) => entry.copy_from_slice(&self.write_buffer[start.unwrap_or(0) as usize..][..length as usize]),
        }
        Ok(Some(DeflatedObject(entry)))
    }

    pub(super) fn flush(&mut self, staging_directory: &Path) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(create_read_only_file(staging_directory)?),
        };
        file.as_file().write_all_at(&self.write_buffer, HEADER_BYTES as u64 + self.written_byte_count)?;
        self.written_byte_count += self.write_buffer.len() as u64;
        self.write_buffer = Vec::new();
        Ok(())
    }

    /// Completes a flushed pack and adds it to the repository, synced to disk. It stays readable.
    pub(super) fn install(&self, hasher: Hasher, destination: &ObjectDestination<'_>) -> Result<Option<KeepFile>> {
        let Some(pack) = &self.file else { return Ok(None) };
        let mut file = pack.as_file();
        let header = [*b"PACK", 2_u32.to_be_bytes(), u32::try_from(self.entry_locations.len())?.to_be_bytes()];
        file.write_all_at(header.as_flattened(), 0)?;
        file.rewind()?;
        let pack_id = hasher.hash_stream(BufReader::with_capacity(MAX_BUFFERED_BYTES, file))?;
        file.write_all(pack_id.as_bytes())?;
        let mut index = destination.create_temporary_file()?;
        index.write_all(&build_pack_index(&self.entry_locations, pack_id, hasher))?;
        destination.sharing.apply_to_file(pack.as_file())?;
        let pack_directory = destination.objects_directory.join("pack");
        destination.sharing.create_directories(&pack_directory)?;
        remove_stale_keep_files(&pack_directory)?;
        let keep_file = KeepFile::create(pack_directory.join(format!("pack-{pack_id}.keep")), destination)?;
        // Git finds a pack through its index, so the index goes last.
        for (file, extension) in [(pack, "pack"), (&index, "idx")] {
            file.as_file().sync_all()?;
            fs::rename(file.path(), pack_directory.join(format!("pack-{pack_id}.{extension}")))?;
        }
        File::open(pack_directory)?.sync_all()?;
        Ok(keep_file)
    }
}

fn build_pack_index(locations: &BTreeMap<Oid, PackEntryLocation>, pack_id: Oid, hasher: Hasher) -> Vec<u8> {
    let mut index = b"\xfftOc\0\0\0\x02".to_vec();
    let mut counts_by_first_byte = [0_u32; 256];
    for id in locations.keys() {
        counts_by_first_byte[usize::from(id.as_bytes()[0])] += 1;
    }
    let mut cumulative_count = 0;
    for count in counts_by_first_byte {
        cumulative_count += count;
        index.extend(cumulative_count.to_be_bytes());
    }
    for id in locations.keys() {
        index.extend(id.as_bytes());
    }
    index.extend(locations.values().flat_map(|location| location.checksum.to_be_bytes()));
    let mut large_offsets: Vec<[u8; 8]> = Vec::new();
    for &PackEntryLocation { offset, .. } in locations.values() {
        if offset < u64::from(LARGE_OFFSET_FLAG) {
            index.extend((offset as u32).to_be_bytes());
        } else {
            index.extend((LARGE_OFFSET_FLAG | large_offsets.len() as u32).to_be_bytes());
            large_offsets.push(offset.to_be_bytes());
        }
    }
    index.extend(large_offsets.as_flattened());
    index.extend(pack_id.as_bytes());
    let checksum = hasher.hash_parts([&index, &[]]);
    index.extend(checksum.as_bytes());
    index
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use git2::ObjectFormat;

    use super::*;
    use crate::storage::fs::Sharing;

    fn run_git(directory: &Path, arguments: &[&str], input: Option<&Path>) -> String {
        let mut git = Command::new("git");
        git.current_dir(directory).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).args(arguments);
        if let Some(input) = input {
            git.stdin(File::open(input).unwrap());
        }
        let output = git.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn git_indexes_our_pack_into_the_same_bytes() {
        for (format, name) in [(ObjectFormat::Sha1, "sha1"), (ObjectFormat::Sha256, "sha256")] {
            let directory = tempfile::tempdir().unwrap();
            let hasher = Hasher(format);
            let mut rng = fastrand::Rng::with_seed(1);
            let directory = directory.path();
            run_git(directory, &["init", "-q", &format!("--object-format={name}")], None);
            let sizes = [0, 1, 15, 16, 2047, 2048, 700_000, 700_000, 0, 300];
            let blobs: Vec<Vec<u8>> = sizes.iter().map(|size| (0..*size).map(|_| rng.u8(..)).collect()).collect();
            let mut pack = PackWriter::default();
            for blob in &blobs {
                pack.add(hasher.hash_blob(blob), DeflatedObject::new(ObjectType::Blob, blob).unwrap(), directory)
                    .unwrap();
            }
            assert!(pack.written_byte_count > 0);
            assert!(!pack.write_buffer.is_empty());
            for blob in &blobs {
                assert_eq!(pack.get(hasher.hash_blob(blob)).unwrap().unwrap().inflate().unwrap().1, *blob);
            }
            pack.flush(directory).unwrap();
            let sharing = Sharing::PRIVATE;
            pack.install(
                hasher,
                &ObjectDestination { objects_directory: directory.to_owned(), staging_directory: directory, sharing },
            )
            .unwrap();
            let installed_path = fs::read_dir(directory.join("pack")).unwrap().next().unwrap().unwrap().path();
            let pack_path = installed_path.with_extension("pack");
            run_git(directory, &["index-pack", "--strict", "-o", "theirs.idx", pack_path.to_str().unwrap()], None);
            assert_eq!(
                fs::read(installed_path.with_extension("idx")).unwrap(),
                fs::read(directory.join("theirs.idx")).unwrap()
            );
        }
    }

    #[test]
    fn git_reads_offsets_beyond_two_gigabytes() {
        let directory = tempfile::tempdir().unwrap();
        let hasher = Hasher(ObjectFormat::Sha1);
        let offsets = [12, (1 << 31) - 1, 1 << 31, 5 << 30];
        let build_entry = |offset: u64| {
            (hasher.hash_blob(&offset.to_be_bytes()), PackEntryLocation { offset, length: 1, checksum: 0 })
        };
        let locations = BTreeMap::from(offsets.map(build_entry));
        let index = directory.path().join("large.idx");
        fs::write(&index, build_pack_index(&locations, hasher.hash_blob(b""), hasher)).unwrap();
        run_git(directory.path(), &["init", "-q"], None);
        let expected = locations.iter().map(|(id, location)| format!("{} {id} (00000000)\n", location.offset));
        assert_eq!(run_git(directory.path(), &["show-index"], Some(&index)), expected.collect::<String>());
    }
}
