//! Resolves wikilinks to the paths of the memories that their notes became.

use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::NoteDirectory;
use super::disposition::NoteDisposition;
use super::note::Note;
use super::references;
use crate::domain::format::{Link, paths};

/// Memory paths by link key.
pub(super) struct LinkTargets(FxHashMap<String, String>);

impl LinkTargets {
    pub(super) fn new(directory: &NoteDirectory, dispositions: &[NoteDisposition<'_>]) -> Self {
        let note_paths =
            directory.notes.iter().zip(dispositions).filter(|((note, _), _)| note.is_whole_file).filter_map(
                |((note, _), disposition)| match disposition {
                    NoteDisposition::Existing(memory) => Some((note, &memory.path)),
                    NoteDisposition::New { path, .. } | NoteDisposition::Duplicate(path) => Some((note, path)),
                    NoteDisposition::Skipped => None,
                },
            );
        // Later keys take precedence: a path over a file name, and a file name over a title or an alias.
        let titles = note_paths
            .clone()
            .flat_map(|(note, path)| note.link_keys.iter().map(move |name| (name.clone(), path.clone())));
        let file_names = note_paths
            .clone()
            .map(|(note, path)| (references::to_link_key(paths::get_file_name(&note.file)), path.clone()));
        let files = note_paths.clone().map(|(note, path)| (references::to_link_key(&note.file), path.clone()));
        Self(titles.chain(file_names).chain(files).collect())
    }

    pub(super) fn resolve_links(&self, note: &Note, own_path: &str) -> Vec<Link> {
        let directory_key = references::to_link_key(paths::get_directory(&note.file));
        let resolve_target = |name: &str| {
            let name = name.trim_start_matches("./").trim_start_matches("../");
            self.0.get(&format!("{directory_key}/{name}")).or_else(|| self.0.get(name))
        };
        let mut seen = FxHashSet::default();
        let mut links = Vec::new();
        for (relation, name) in &note.links {
            let Some(target) = resolve_target(name) else { continue };
            let link = Link::new(*relation, target);
            if link.target == own_path {
                continue;
            }
            if seen.insert(link.clone()) {
                links.push(link);
            }
        }
        links
    }
}
