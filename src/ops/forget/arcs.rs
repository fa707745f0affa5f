//! Renames the arcs whose file names have words that only a forgotten memory had.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::domain::change::{Action, Change, Operation};
use crate::domain::format::{LinkRelation, Memory, MemoryType, paths};
use crate::domain::snapshot::Snapshot;
use crate::util::tokenize;

/// `page_paths` are the generated pages that quoted one of `forgotten`, and have been rebuilt in `snapshot`.
/// The moves record no former path, since that would keep the words.
pub(super) fn plan_renames(snapshot: &Snapshot, page_paths: &[String], forgotten: &[Memory]) -> Vec<Change> {
    let forgotten_words = collect_slug_words(forgotten.iter());
    let mut allocated_paths = BTreeSet::new();
    let mut changes = Vec::new();
    for arc in page_paths.iter().filter_map(|path| snapshot.get(path)).filter(|page| page.kind == MemoryType::Arc) {
        let is_member = |memory: &&Memory| memory.list_link_targets(LinkRelation::PartOf).any(|path| path == arc.path);
        let remaining_words = collect_slug_words(snapshot.iter().filter(is_member));
        let is_forgotten = |word: &str| forgotten_words.contains(word) && !remaining_words.contains(word);
        if !paths::get_file_name(&arc.path).trim_end_matches(".html").split('-').any(is_forgotten) {
            continue;
        }
        let slug = paths::slugify(&arc.title);
        let kept_words: Vec<&str> = slug.split('-').filter(|word| !is_forgotten(word)).collect();
        let name = if kept_words.is_empty() { "arc".to_owned() } else { kept_words.join("-") };
        let preferred_path = format!("{}/{name}.html", paths::get_directory(&arc.path));
        let new_path = snapshot.allocate_path(&preferred_path, &mut allocated_paths);
        let change = Change::new(Action::Repaired, &arc.path, "its file name came from a memory that was forgotten");
        changes.push(change.with_operation(Operation::Move { from: arc.path.clone(), to: new_path }));
    }
    changes
}

/// Returns the words that an arc's title can take from `memories`, as a file name spells them.
fn collect_slug_words<'a>(memories: impl Iterator<Item = &'a Memory>) -> FxHashSet<String> {
    let mut words = FxHashSet::default();
    for memory in memories {
        let texts = [&memory.title, &memory.claim].into_iter().chain(&memory.tags).chain(&memory.entities);
        for word in texts.flat_map(|text| tokenize::split_words(text)) {
            words.extend(paths::slugify(word).split('-').map(str::to_owned));
        }
    }
    words
}
