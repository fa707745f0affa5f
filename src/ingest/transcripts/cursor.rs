//! The stored read position in one transcript.

use serde::{Deserialize, Serialize};

use super::turns::Session;

/// Dormouse 0.1.0 stored no version, which reads as 0.
pub(super) const VERSION: u32 = 1;
const MAX_NOTICE_COUNT: usize = 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    #[serde(default)]
    pub version: u32,
    /// The size of the file when all of it was last understood. The file is not opened until that changes.
    pub size: u64,
    pub offset: u64,
    /// The digest of the first line, which distinguishes a file that grew from one that was replaced.
    pub first_line: String,
    pub has_turns: bool,
    pub session: Session,
    /// The offset that a version 0 cursor had reached. Before it, only the turns that version 0 skipped are new.
    #[serde(default)]
    pub version_0_offset: u64,
    /// Descriptions of skipped lines that no run has reported yet.
    #[serde(default)]
    pub notices: Vec<String>,
}

impl Cursor {
    /// An invalid cursor restarts its file, whose turns are then deduplicated by their keys.
    pub(super) fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|error| Self {
            notices: vec![format!("its stored cursor was invalid ({error}), so it was read from the start")],
            ..Self::default()
        })
    }

    /// Returns the cursor from which to read a file with this first-line digest and `size`.
    pub(super) fn resume(&self, first_line: String, size: u64) -> Self {
        let is_same_file = first_line == self.first_line && size >= self.size;
        if is_same_file && self.version == VERSION {
            return self.clone();
        }
        // Version 0 kept the last working directory instead of the first, so its session cannot be continued.
        let version_0_offset = if is_same_file { self.offset } else { 0 };
        Self { version: VERSION, first_line, version_0_offset, notices: self.notices.clone(), ..Self::default() }
    }

    pub(super) fn add_notice(&mut self, notice: String) {
        if self.notices.len() < MAX_NOTICE_COUNT {
            self.notices.push(notice);
        }
    }
}
