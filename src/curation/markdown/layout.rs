//! Detects which tool wrote a directory of notes, and assigns each file its role.

use crate::domain::format::{MemoryType, paths};
use crate::util::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileRole {
    /// One memory.
    Note,
    /// One memory for each list item or paragraph.
    Entries,
    /// Like `Entries`, but lines that only refer to other notes are skipped.
    Index,
    /// Obsolete entries, which are imported as archived.
    Retired,
    /// Not read, for this reason.
    Skipped(&'static str),
}

pub(crate) struct Layout {
    is_openclaw: bool,
    is_obsidian: bool,
    is_letta: bool,
    is_codex: bool,
}

/// The subdirectories by which a tool's notes are recognised.
pub(crate) struct LayoutMarkers {
    pub has_dreams: bool,
    pub has_obsidian: bool,
    pub has_git: bool,
    pub has_system: bool,
}

impl Layout {
    /// `files` are relative to the directory.
    pub(crate) fn detect(markers: LayoutMarkers, files: &[&str]) -> Self {
        let has_file = |name: &str| files.contains(&name);
        let has_daily_notes =
            files.iter().any(|file| paths::get_directory(file) == "memory" && parse_file_name_date(file).is_some());
        Self {
            is_openclaw: has_daily_notes
                || markers.has_dreams
                || has_file("DREAMS.md")
                || has_file("USER.md") && has_file("MEMORY.md"),
            is_obsidian: markers.has_obsidian,
            is_letta: markers.has_git && (has_file("MEMORY.md") || markers.has_system),
            is_codex: has_file("memory_summary.md"),
        }
    }

    pub(crate) fn get_file_role(&self, file: &str) -> FileRole {
        let name = paths::get_file_name(file);
        let relative_path = file.strip_prefix("memory/").unwrap_or(file);
        let is_diary = file.eq_ignore_ascii_case("dreams.md") && self.is_openclaw
            || relative_path.starts_with("dreaming/") && parse_file_name_date(file).is_some();
        let is_instructions =
            matches!(
                file,
                "AGENTS.md" | "SOUL.md" | "IDENTITY.md" | "TOOLS.md" | "HEARTBEAT.md" | "BOOT.md" | "BOOTSTRAP.md"
            ) || !self.is_obsidian && file.contains('/') && !file.starts_with("memory/") && name != "USER.md";
        let is_digest = matches!(file, "memory_summary.md" | "raw_memories.md" | "phase2_workspace_diff.md");
        match name {
            _ if is_diary => FileRole::Skipped("a generated diary"),
            _ if self.is_codex && is_digest => FileRole::Skipped("a generated digest"),
            _ if self.is_openclaw && is_instructions => FileRole::Skipped("not one of OpenClaw's memory files"),
            "MEMORY.md" | "index.md" | "INDEX.md" | "Index.md" | "_index.md" => FileRole::Index,
            "memory.md" if self.is_openclaw => FileRole::Index,
            "ARCHIVE.md" if self.is_letta && file == name => FileRole::Retired,
            "USER.md" => FileRole::Entries,
            _ if self.is_openclaw && parse_file_name_date(file).is_some() => FileRole::Entries,
            _ => FileRole::Note,
        }
    }
}

/// Parses the date that the name of a daily note starts with.
pub(crate) fn parse_file_name_date(file: &str) -> Option<Time> {
    let name = paths::get_file_name(file);
    name.get(..10).filter(|date| date.as_bytes()[4] == b'-' && !name[10..].starts_with(char::is_numeric))?.parse().ok()
}

/// Returns the type for a note that declares none.
pub(crate) fn infer_type_from_path(file: &str) -> MemoryType {
    match paths::get_file_name(file) {
        "USER.md" => MemoryType::UserPreference,
        "human.md" if paths::get_directory(file).ends_with("system") => MemoryType::UserPreference,
        "SKILL.md" => MemoryType::Procedural,
        _ if parse_file_name_date(file).is_some() => MemoryType::Episodic,
        _ => MemoryType::Semantic,
    }
}

/// Maps the lower-case `type` field of a note to a memory type, never `Task` or `Arc`.
pub(crate) fn parse_declared_type(declared: &str) -> Option<MemoryType> {
    match declared.replace([' ', '-'], "_").as_str() {
        "user" | "feedback" | "preference" => Some(MemoryType::UserPreference),
        "decision" | "adr" => Some(MemoryType::Verdict),
        "procedure" | "howto" | "how_to" | "guide" | "runbook" | "skill" => Some(MemoryType::Procedural),
        "daily" | "journal" | "meeting" | "event" | "log" => Some(MemoryType::Episodic),
        "project" | "reference" | "person" => Some(MemoryType::Semantic),
        other => other.parse().ok().filter(|kind| !matches!(kind, MemoryType::Task | MemoryType::Arc)),
    }
}
