//! Checks that the configured transcript and Markdown directories can be read.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::Finding;
use crate::ingest::sources::SourceDirectories;
use crate::ingest::transcripts::is_absent_codex_archive;
use crate::storage::store::Store;

const SETTING_REMEDY: &str = "restore it, or correct the setting";
const PERMISSION_REMEDY: &str = "make it readable; until then it is skipped";

pub(super) fn check_sources(store: &Store) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for root in SourceDirectories::from_store(store).transcripts {
        // A single transcript is a valid source too.
        match fs::metadata(&root) {
            Ok(_) => findings.extend(find_unreadable(&root, &[".jsonl", ".jsonl.zst"], |_| true)),
            Err(_) if is_absent_codex_archive(&root) => {}
            Err(error) => findings.push(describe_failure(&root, "sources.transcripts", &error)),
        }
    }
    for root in SourceDirectories::from_store(store).markdown {
        match fs::read_dir(&root) {
            Ok(_) => findings.extend(find_unreadable(&root, &[".md", ".markdown"], is_imported)),
            Err(error) => findings.push(describe_failure(&root, "sources.markdown", &error)),
        }
    }
    Ok(findings)
}

fn describe_failure(root: &Path, setting: &str, error: &std::io::Error) -> Finding {
    Finding::new(root, format!("{setting} lists it, but it cannot be read: {error}"), SETTING_REMEDY)
}

fn is_imported(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
}

/// The directories below `root` that cannot be listed, and the files with one of `suffixes` that cannot be opened.
fn find_unreadable(root: &Path, suffixes: &[&str], is_visited: fn(&DirEntry) -> bool) -> Vec<Finding> {
    let check_entry = |entry: Result<DirEntry, walkdir::Error>| {
        let (path, cause) = match entry {
            Ok(entry) => {
                let name = entry.file_name().to_string_lossy().to_lowercase();
                if !entry.file_type().is_file() || !suffixes.iter().any(|suffix| name.ends_with(suffix)) {
                    return None;
                }
                (entry.path().to_owned(), File::open(entry.path()).err()?.to_string())
            }
            Err(error) => (error.path().unwrap_or(root).to_owned(), error.io_error()?.to_string()),
        };
        Some(Finding::new(path, format!("it is part of a source, but cannot be read: {cause}"), PERMISSION_REMEDY))
    };
    WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_visited).filter_map(check_entry).collect()
}
