//! The `related` command.

use std::sync::atomic::AtomicBool;

use anyhow::Result;
use serde::Serialize;

use super::CommandContext;
use crate::inference::embedding::Embeddings;
use crate::ops::related::{RelatedMemory, find_related};
use crate::ops::require_memory;
use crate::util::text::{collapse_whitespace, truncate_at_word};

#[derive(Serialize)]
struct RelatedListing {
    path: String,
    related: Vec<RelatedRow>,
}

#[derive(Serialize)]
struct RelatedRow {
    path: String,
    claim: String,
    similarity: f32,
}

pub(super) fn run_related(context: &CommandContext, path: &str, limit: usize) -> Result<()> {
    let store = context.open_store()?;
    let embeddings = Embeddings::for_store(&store);
    let (memory, related) = store.retry_after_rebuild(|| {
        let index = store.open_fresh_index()?;
        let memory = require_memory(&index, path)?;
        let related = embeddings.retry_after_rebuild(|| {
            embeddings.embed_missing_from_index(&index, &AtomicBool::new(false))?;
            find_related(&index, &embeddings, &memory, limit)
        })?;
        Ok((memory, related))
    })?;
    let build_row =
        |RelatedMemory { memory, similarity }| RelatedRow { path: memory.path, claim: memory.claim, similarity };
    context.print_result(
        &RelatedListing { path: memory.path, related: related.into_iter().map(build_row).collect() },
        format_listing,
    )
}

fn format_listing(listing: &RelatedListing) -> Vec<String> {
    if listing.related.is_empty() {
        return vec![format!("Nothing is close to {}.", listing.path)];
    }
    let format_row = |row: &RelatedRow| {
        [
            format!("{:.2}  {}", row.similarity, row.path),
            format!("      {}", collapse_whitespace(&truncate_at_word(&row.claim, 200))),
        ]
    };
    listing.related.iter().flat_map(format_row).collect()
}
