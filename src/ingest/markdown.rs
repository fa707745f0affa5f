//! Reads a directory of notes from the disk.

use std::fmt::Display;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::curation::markdown::NoteDirectory;
use crate::curation::markdown::layout::{FileRole, Layout, LayoutMarkers};
use crate::curation::markdown::note::{self, Note, NoteSource};
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::format::workspace::Project;
use crate::domain::format::{Memory, paths};
use crate::storage::git::Repo;
use crate::util::error::RequestError;
use crate::util::redact::redact;
use crate::util::text::compute_short_digest;
use crate::util::time::{Time, Zone};

const MAX_NOTE_BYTES: u64 = 512 * 1024;
const MAX_FILES: usize = 200_000;

struct MarkdownFile {
    /// Relative to the root directory, and redacted.
    name: String,
    path: PathBuf,
    metadata: Result<Metadata, String>,
}

/// The Markdown files under `root`, sorted. It excludes hidden files and those that match `.bmignore`.
fn list_markdown_files(root: &Path) -> Vec<MarkdownFile> {
    let mut ignore_rules = GitignoreBuilder::new(root);
    // An absent file or a bad pattern ignores nothing.
    let _ = ignore_rules.add(root.join(".bmignore"));
    let ignore_rules = ignore_rules.build().unwrap_or_else(|_| Gitignore::empty());
    let walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.')
            && name != "node_modules"
            && !ignore_rules.matched(entry.path(), entry.file_type().is_dir()).is_ignore()
    });
    let is_markdown = |path: &Path| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown"))
    };
    let entries = walk.filter_map(|entry| match entry {
        Ok(entry) if entry.path_is_symlink() && (is_markdown(entry.path()) || entry.path().is_dir()) => {
            Some((entry.into_path(), Err("it is a symbolic link, and links are not followed".to_owned())))
        }
        Ok(entry) if entry.file_type().is_file() && is_markdown(entry.path()) => {
            let metadata = entry.path().symlink_metadata().map_err(|error| error.to_string());
            Some((entry.into_path(), metadata))
        }
        Ok(_) => None,
        Err(error) => Some((error.path()?.to_owned(), Err(error.io_error()?.to_string()))),
    });
    let build_file = |(path, metadata): (PathBuf, _)| {
        let name = redact(&path.strip_prefix(root).unwrap_or(&path).to_string_lossy()).into_owned();
        MarkdownFile { name, path, metadata }
    };
    entries.take(MAX_FILES + 1).map(build_file).collect()
}

/// Returns each note under `root` that an import reads, with its metadata. It opens no note.
pub(crate) fn list_notes(root: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    list_markdown_files(root).into_iter().filter_map(|file| Some((file.path, file.metadata.ok()?)))
}

/// Fails only if `root` itself cannot be read.
pub(crate) fn read_directory(root: &Path, project: Option<Project>, zone: &Zone) -> Result<NoteDirectory> {
    let build_error = |cause: &dyn Display| RequestError::Invalid(format!("cannot import {}: {cause}", root.display()));
    let root = fs::read_dir(root).and_then(|_| root.canonicalize()).map_err(|error| build_error(&error))?;
    let files = list_markdown_files(&root);
    if files.len() > MAX_FILES {
        return Err(
            build_error(&format!("it has more than {MAX_FILES} notes; import its directories one by one")).into()
        );
    }
    let layout = Layout::detect(find_markers(&root), &files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>());
    // In a clone, every file's modification time is that of the checkout.
    let commit_times = Repo::open(&root).and_then(|repo| repo.compute_file_dates()).unwrap_or_default();
    let read_file = |file: &MarkdownFile| {
        let role = layout.get_file_role(&file.name);
        let mut warnings = Vec::new();
        let notes = if let FileRole::Skipped(_) = role {
            Ok(Vec::new())
        } else {
            file.read_notes(role, commit_times.get(&file.name).copied(), zone, &mut warnings)
        };
        (role, notes, warnings)
    };
    let mut directory = NoteDirectory {
        id: compute_short_digest(&root.to_string_lossy(), 8),
        destination: project.as_ref().map_or_else(
            || format!("resources/notes/{}", derive_directory_slug(&root)),
            |project| format!("projects/{}", project.directory),
        ),
        project,
        notes: Vec::new(),
        files: files.iter().map(|file| file.name.clone()).collect(),
        skipped: Vec::new(),
        warnings: Vec::new(),
        unreadable: Vec::new(),
    };
    for (file, (role, notes, warnings)) in files.iter().zip(files.par_iter().map(read_file).collect::<Vec<_>>()) {
        let build_diagnostic = |cause: &str| FileDiagnostic {
            path: redact(&file.path.to_string_lossy()).into_owned(),
            cause: cause.to_owned(),
        };
        directory.warnings.extend(warnings.iter().map(|warning| build_diagnostic(warning)));
        match (role, notes) {
            (FileRole::Skipped(reason), _) => directory.skipped.push(build_diagnostic(reason)),
            (_, Err(cause)) => directory.unreadable.push(build_diagnostic(&cause)),
            (FileRole::Index, Ok(notes)) if notes.is_empty() => directory.skipped.push(build_diagnostic("an index")),
            (_, Ok(notes)) if notes.is_empty() => directory.skipped.push(build_diagnostic("it has no text of its own")),
            (_, Ok(notes)) => directory.notes.extend(notes),
        }
    }
    directory
        .notes
        .retain(|(note, _)| note.copy_of.as_ref().is_none_or(|original| !directory.files.contains(original)));
    Ok(directory)
}

impl MarkdownFile {
    fn read_notes(
        &self,
        role: FileRole,
        commit_times: Option<(Time, Time)>,
        zone: &Zone,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(Note, Memory)>, String> {
        let metadata = self.metadata.as_ref()?;
        if metadata.len() > MAX_NOTE_BYTES {
            return Err("it is larger than the limit of 512 KB; split it".to_owned());
        }
        let modified_at = metadata
            .modified()
            .ok()
            .and_then(|time| jiff::Timestamp::try_from(time).ok())
            .map(Time::from)
            .unwrap_or_default();
        let (created, modified) = commit_times.unwrap_or((modified_at, modified_at));
        let bytes = fs::read(&self.path).map_err(|error| error.to_string())?;
        let validate_note = |note: Note| {
            let parsed = note.draft.to_parsed("resources/note.html").map_err(|cause| cause.0)?;
            parsed.memhtml_warning.map_or(Ok((Note { text: parsed.text, ..note }, parsed.memory)), Err)
        };
        note::parse_notes(&NoteSource { file: &self.name, role, created, modified, zone }, &bytes, warnings)?
            .into_iter()
            .map(validate_note)
            .collect()
    }
}

/// Skips generic directory names such as `memory`, since the parent directory identifies the agent.
fn derive_directory_slug(root: &Path) -> String {
    let mut names = root.iter().rev().map(|name| name.to_string_lossy());
    let name = names.find(|name| !matches!(&**name, "memory" | "memories" | "workspace")).unwrap_or_default();
    paths::slugify(&redact(&name))
}

fn find_markers(root: &Path) -> LayoutMarkers {
    LayoutMarkers {
        has_dreams: [".dreams", "memory/.dreams"].iter().any(|state| root.join(state).is_dir()),
        has_obsidian: root.join(".obsidian").is_dir(),
        has_git: root.join(".git").exists(),
        has_system: root.join("system").is_dir(),
    }
}
