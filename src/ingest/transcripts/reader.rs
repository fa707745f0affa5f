//! Reads the lines that follow a cursor, and advances the cursor past those that were understood.

use std::io;
use std::path::Path;

use super::cursor::{Cursor, VERSION};
use super::events::build_events;
use super::json::parse_line;
use super::lines::{MAX_LINE_BYTES, open_transcript, read_line};
use super::turns::{Line, Session, classify_line};
use crate::domain::event::NewEvent;
use crate::util::text::{compute_short_digest, format_count};

/// The line limit of cursor version 0. It also bounds the part of the first line that is hashed.
const VERSION_0_MAX_LINE_BYTES: usize = 32 * 1024 * 1024;

pub(super) struct TranscriptBatch {
    pub events: Vec<NewEvent>,
    pub cursor: Cursor,
    /// Why the end of the file was not read. It recurs on every run until the file can be read.
    pub error_message: Option<String>,
}

pub(super) fn read_new_events(path: &Path, stored_cursor: &Cursor) -> io::Result<TranscriptBatch> {
    let size = path.metadata()?.len();
    if size == stored_cursor.size && stored_cursor.version == VERSION {
        return Ok(TranscriptBatch { events: Vec::new(), cursor: stored_cursor.clone(), error_message: None });
    }
    let mut line = Vec::new();
    read_line(&mut open_transcript(path, 0)?, &mut line)?;
    line.truncate(VERSION_0_MAX_LINE_BYTES);
    let cursor = stored_cursor.resume(compute_short_digest(String::from_utf8_lossy(&line).trim(), 16), size);
    let mut lines = open_transcript(path, cursor.offset)?;
    let mut reader = Reader::new(path, cursor);
    let read_error = loop {
        match read_line(&mut lines, &mut line) {
            Ok(0) => break None,
            Ok(length) => reader.consume_line(&line, length),
            // The turns before the damage in a compressed file are kept.
            Err(error) => break Some(error.to_string()),
        }
    };
    Ok(reader.finish(size, read_error))
}

fn is_unreadable_by_version_0(line: &[u8]) -> bool {
    line.len() > VERSION_0_MAX_LINE_BYTES || serde_json::from_slice::<serde_json::Value>(line).is_err()
}

struct Reader<'a> {
    path: &'a Path,
    events: Vec<NewEvent>,
    /// Points after the last turn.
    cursor: Cursor,
    /// The offset and the session after the last line.
    offset: u64,
    session: Session,
    /// Unrecognised lines before the last turn are damaged. Those after it may be a new format.
    damaged_count: usize,
    trailing_count: usize,
    has_unknown_records: bool,
}

impl<'a> Reader<'a> {
    fn new(path: &'a Path, cursor: Cursor) -> Self {
        let offset = cursor.offset;
        let session = cursor.session.clone();
        Self {
            path,
            events: Vec::new(),
            cursor,
            offset,
            session,
            damaged_count: 0,
            trailing_count: 0,
            has_unknown_records: false,
        }
    }

    /// `length` is that of the whole line, of which `line` may be a prefix.
    fn consume_line(&mut self, line: &[u8], length: u64) {
        let line_offset = self.offset;
        self.offset += length;
        if length > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES / (1024 * 1024);
            self.cursor.add_notice(format!("the line at byte {line_offset} exceeds {limit} MB, and was skipped"));
            return self.advance_cursor();
        }
        let is_previously_read = self.offset <= self.cursor.version_0_offset;
        let classification = match parse_line(line) {
            Ok(record) => classify_line(&record, &mut self.session),
            // The line is blank, or it is the last and is still being written.
            Err(error) if line.trim_ascii().is_empty() || error.is_eof() && !line.ends_with(b"\n") => Line::Metadata,
            Err(_) => Line::Unrecognised,
        };
        match classification {
            Line::Turn(turn) => {
                if !is_previously_read || turn.is_queued || is_unreadable_by_version_0(line) {
                    self.events.extend(build_events(&turn, &self.session, self.path));
                }
                self.advance_cursor();
            }
            Line::EmptyTurn => self.advance_cursor(),
            Line::Unrecognised => self.trailing_count += usize::from(!is_previously_read),
            Line::UnknownRecord => self.has_unknown_records = true,
            Line::Metadata => {}
        }
    }

    fn advance_cursor(&mut self) {
        self.damaged_count += self.trailing_count;
        self.trailing_count = 0;
        self.cursor.offset = self.offset;
        self.cursor.has_turns = true;
        self.cursor.session.clone_from(&self.session);
    }

    fn finish(mut self, size: u64, read_error: Option<String>) -> TranscriptBatch {
        let format_line_count = |count| format_count(count, "line", "lines");
        if self.damaged_count > 0 {
            self.cursor.add_notice(format!("{} not recognised, and skipped", format_line_count(self.damaged_count)));
        }
        let error_message = if read_error.is_some() {
            read_error
        } else if !self.cursor.has_turns && (self.has_unknown_records || self.trailing_count > 0) {
            Some("no turn in it was recognised; if it holds a conversation, the transcript format has changed".into())
        } else if self.trailing_count > 0 {
            Some(format!(
                "{} at its end not recognised, and left for a later run",
                format_line_count(self.trailing_count)
            ))
        } else {
            self.cursor.size = size;
            None
        };
        TranscriptBatch { events: self.events, cursor: self.cursor, error_message }
    }
}
