//! The configured directories that feed one store.

use std::path::PathBuf;

use crate::settings::get_animas_directory;
use crate::settings::sources::expand_directories;
use crate::storage::store::Store;

/// The directories that feed one store.
#[derive(Default)]
pub(crate) struct SourceDirectories {
    pub transcripts: Vec<PathBuf>,
    pub markdown: Vec<PathBuf>,
}

impl SourceDirectories {
    /// The configured directories apply only to the configured store. Any other store or anima gets none.
    pub(crate) fn from_store(store: &Store) -> Self {
        let is_anima = get_animas_directory()
            .is_ok_and(|animas| animas.canonicalize().is_ok_and(|animas| store.root().starts_with(animas)));
        if is_anima || !store.settings.root.canonicalize().is_ok_and(|root| root == store.root()) {
            return Self::default();
        }
        Self {
            transcripts: expand_directories(&store.settings.sources.transcripts),
            markdown: expand_directories(&store.settings.sources.markdown),
        }
    }
}
