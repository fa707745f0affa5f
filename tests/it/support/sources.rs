//! Events and source files for a sandbox, and queries for the memories created from them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use dormouse::domain::event::{Event, EventType, NewEvent};
use dormouse::domain::format::{self, ParsedMemory};
use dormouse::storage::state::events::AppendResult;
use serde_json::Value;

use super::{EPOCH, Sandbox};

pub fn build_message_event(content: &str) -> NewEvent {
    NewEvent { event_type: EventType::MessageIn, content: content.to_owned(), ..NewEvent::default() }
}

/// Returns a fake token, joined at run time so that no secret scanner reports this file.
pub fn build_fake_token() -> String {
    ["ghp", "q7Zk2Lw9Xv4Tb8Nc1Rd6Hy3Jm5Fp0GsA7uEe"].join("_")
}

/// Returns the contents of every file below `directory`.
pub fn read_files_recursively(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(directory).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().to_owned(), fs::read(file.path()).unwrap())).collect()
}

/// Returns the consolidation phase's section of a cycle's `report`.
pub fn get_consolidation_report(report: &Value) -> &Value {
    report["phases"].as_array().unwrap().iter().find(|phase| phase["phase"] == "consolidation").unwrap()
}

impl Sandbox {
    /// Appends `events` to the event store, as received at [`EPOCH`].
    pub fn append_events(&self, events: impl IntoIterator<Item = NewEvent>) -> Vec<Event> {
        let state = self.open_store().open_state_db().unwrap();
        let append = |event| match state.get_event_store().append(event, EPOCH.parse()?)? {
            AppendResult::Stored(event) | AppendResult::Duplicate(event) => Ok(event),
        };
        state.get_event_store().run_in_transaction(|| events.into_iter().map(append).collect()).unwrap()
    }

    /// Writes a file in the home directory, outside the store, and returns its path.
    pub fn write_home_file(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let file = self.home.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        file
    }

    /// Returns the committed memories that are neither archived nor derived pages.
    pub fn list_facts(&self) -> Vec<ParsedMemory> {
        let paths = ["areas", "projects", "resources"].into_iter().flat_map(|directory| self.list_files(directory));
        let parsed = paths.map(|path| format::parse(&path, self.read(&path).as_bytes()).unwrap());
        parsed.filter(|parsed| parsed.memory.get_page_kind().is_none()).collect()
    }

    /// Returns the claims of [`Self::list_facts`], sorted.
    pub fn list_claims(&self) -> Vec<String> {
        let mut claims: Vec<String> = self.list_facts().into_iter().map(|parsed| parsed.memory.claim).collect();
        claims.sort();
        claims
    }

    /// Returns the only fact whose text contains `substring`.
    #[track_caller]
    pub fn find_fact(&self, substring: &str) -> ParsedMemory {
        let facts: Vec<ParsedMemory> =
            self.list_facts().into_iter().filter(|parsed| parsed.text.contains(substring)).collect();
        assert_eq!(facts.len(), 1, "{substring:?} among {:#?}", self.list_claims());
        facts.into_iter().next().unwrap()
    }

    /// Returns whether `text` is in git's history or any file of the store, databases included.
    pub fn contains_text(&self, text: &str) -> bool {
        let has_text = |bytes: &[u8]| {
            bytes.to_ascii_lowercase().windows(text.len()).any(|window| window == text.to_ascii_lowercase().as_bytes())
        };
        has_text(self.run_git(&["log", "--all", "-p"]).as_bytes())
            || read_files_recursively(&self.root).values().any(|bytes| has_text(bytes))
    }
}
