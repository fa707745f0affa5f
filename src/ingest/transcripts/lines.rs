//! The lines of a plain or zstd-compressed transcript.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

/// Far above the largest request, images included, that a model API accepts.
pub(super) const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;

/// Opens `path` at `offset`, which counts decompressed bytes.
pub(super) fn open_transcript(path: &Path, offset: u64) -> io::Result<Box<dyn BufRead>> {
    let mut file = File::open(path)?;
    if path.extension().is_some_and(|extension| extension == "zst") {
        let mut decoder = zstd::Decoder::new(file)?;
        io::copy(&mut decoder.by_ref().take(offset), &mut io::sink())?;
        return Ok(Box::new(BufReader::new(decoder)));
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(Box::new(BufReader::new(file)))
}

/// Reads at most `MAX_LINE_BYTES` of the next line into `line`, and returns the full length of the line.
pub(super) fn read_line(reader: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    let read_length = (&mut *reader).take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64;
    let is_truncated = read_length == MAX_LINE_BYTES && !line.ends_with(b"\n");
    Ok(if is_truncated { read_length + reader.skip_until(b'\n')? as u64 } else { read_length })
}
