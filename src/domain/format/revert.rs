//! Reverts an earlier change in a file that has been edited since.

use rustc_hash::FxHashSet;

use super::head::HeadItem;
use super::html::Document;
use super::{Edit, ParseError, meta};
use crate::util::encoding::decode;

/// Returns the head edits that revert the change from `before` to `after` in `current`, keeping later edits.
///
/// Articles are not reverted: a cycle writes only those of pages, which the next cycle regenerates.
pub fn compute_revert_edits(before: &[u8], after: &[u8], current: &[u8]) -> Result<Vec<Edit>, ParseError> {
    let before = parse_head_items(before)?;
    let after = parse_head_items(after)?;
    let current = parse_head_items(current)?;
    let before_set: FxHashSet<&HeadItem> = before.iter().collect();
    let after_set: FxHashSet<&HeadItem> = after.iter().collect();
    let mut edits = Vec::new();
    for item in after.iter().filter(|item| !before_set.contains(item) && !is_article_meta(item)) {
        edits.push(match item.clone() {
            HeadItem::Meta(name, value) => Edit::RemoveMeta(name, value),
            HeadItem::Link(link) => Edit::RemoveLink(link),
        });
    }
    for item in before.iter().filter(|item| !after_set.contains(item) && !is_article_meta(item)) {
        match item.clone() {
            HeadItem::Meta(name, _)
                if !meta::is_repeatable(&name)
                    && current
                        .iter()
                        .any(|current_item| current_item.is_meta(&name) && !after_set.contains(current_item)) => {}
            HeadItem::Meta(name, value) => edits.push(Edit::AddMeta(name, value)),
            HeadItem::Link(link) => edits.push(Edit::AddLink(link)),
        }
    }
    Ok(edits)
}

/// Whether `item` is a meta that is derived from the article.
fn is_article_meta(item: &HeadItem) -> bool {
    [meta::CONTENT_HASH, meta::DIGEST, meta::TITLE_DIGEST, meta::PAGE].iter().any(|name| item.is_meta(name))
}

fn parse_head_items(bytes: &[u8]) -> Result<Vec<HeadItem>, ParseError> {
    Ok(Document::parse(&decode(bytes)?)?.iter_elements().filter_map(HeadItem::from_node).collect())
}
