//! Computes the indexed data of one file. It needs no database, so files are read in parallel.

use std::fs;
use std::path::Path;

use super::{Label, scan, searchable};
use crate::domain::format::workspace::Workspace;
use crate::domain::format::{self, ParsedMemory, meta, paths};
use crate::storage::fs::read_file;
use crate::storage::git::{Hasher, Oid};

pub(super) struct FileReadResult {
    pub stat_hash: i64,
    pub blob: Option<Oid>,
    pub blob_with_lf: Option<Oid>,
    pub content: Result<IndexedContent, String>,
}

pub(super) struct IndexedContent {
    pub parsed: ParsedMemory,
    pub record: Vec<u8>,
    pub labels: Vec<String>,
    /// The title, body and names for full-text search.
    pub search_columns: [String; 3],
}

/// Returns `None` if no file exists at `path`.
pub(super) fn read_for_indexing(root: &Path, path: &str, hasher: Hasher) -> Option<FileReadResult> {
    let file = root.join(path);
    let compute_stat_hash = |metadata| {
        let stat_hash = scan::compute_stat_hash(paths::get_directory(path), paths::get_file_name(path), metadata);
        scan::invalidate_if_racy(stat_hash, metadata)
    };
    match read_file(&file) {
        Ok((bytes, metadata)) => Some(FileReadResult {
            stat_hash: compute_stat_hash(&metadata),
            blob: (bytes.len() <= format::MAX_FILE_BYTES).then(|| hasher.hash_blob(&bytes)),
            blob_with_lf: hasher.hash_blob_with_lf(&bytes),
            content: format::parse(path, &bytes).map(IndexedContent::from_parsed).map_err(|error| error.0),
        }),
        Err(error) => {
            let metadata = fs::symlink_metadata(&file).ok().filter(|metadata| !metadata.is_dir())?;
            let cause = if metadata.is_symlink() {
                "it is a symbolic link, and those are not followed".to_owned()
            } else {
                format!("it cannot be read: {error}")
            };
            Some(FileReadResult {
                stat_hash: compute_stat_hash(&metadata) | i64::from(!metadata.is_symlink()),
                blob: None,
                blob_with_lf: None,
                content: Err(cause),
            })
        }
    }
}

impl IndexedContent {
    fn from_parsed(parsed: ParsedMemory) -> Self {
        let memory = &parsed.memory;
        let spellings = memory.entities.iter().flat_map(|entity| memory.list_spellings(entity));
        let entities = memory.entities.iter().chain(&parsed.derived_entities).map(String::as_str).chain(spellings);
        let owner = Workspace::from_memory(memory);
        let mut labels: Vec<String> = (entities.map(Label::Entity))
            .chain(memory.tags.iter().map(|tag| Label::Tag(tag)))
            .chain(searchable::list_aliases(memory).map(|(alias, _)| Label::Alias(alias)))
            .chain(
                memory
                    .get_workspace()
                    .map(Label::Workspace)
                    .or(memory.get_page_kind().is_none().then_some(Label::Shared)),
            )
            .chain(memory.get_workspace().zip(owner.as_ref()).map(|(directory, owner)| Label::Owner(directory, owner)))
            .chain(memory.is_qualified().then(|| Label::QualifiedText(memory.get_text_hash())))
            .chain(parsed.facets.iter().map(|(name, value)| Label::Facet(name, value)))
            .chain(memory.list_references().map(Label::Reference))
            .chain(memory.list_former_paths().map(Label::Origin))
            .chain(memory.get_meta(meta::SESSION).map(Label::Session))
            .chain(memory.list_meta_values(meta::EVENT).map(Label::Event))
            .chain(memory.is_untrusted().then_some(Label::Untrusted))
            .map(Label::to_key)
            .collect();
        labels.sort_unstable();
        labels.dedup();
        let names = searchable::join_searchable_names(memory);
        let search_columns = [&memory.title, searchable::get_own_text(memory, &parsed.text), &names]
            .map(|text| searchable::normalize_for_fts(text).into_owned());
        Self { search_columns, record: postcard::to_vec(memory).expect("a memory is plain data"), labels, parsed }
    }
}
