//! Reads the store by path: opens, reinforces and lists memories, and follows links and moves.

use anyhow::Result;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::{build_invalid_error, require_memory};
use crate::domain::format::{LinkRelation, Memory, MemoryState, ParsedMemory, paths};
use crate::ops::search::{Filter, MAX_LIMIT};
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::util::time::Time;

/// Uses closer together than this are one use, as in memhtml.
const COOLDOWN_SECONDS: i64 = 900;
const MAX_HOPS: usize = 16;
/// How many of the memories that link to one memory are read.
const MAX_REFERRERS: usize = 2000;

/// Opens a memory, wherever it has moved. This counts as a use.
pub(crate) fn read_memory(store: &Store, path: &str, now: Time) -> Result<ParsedMemory> {
    let index = store.open_fresh_index()?;
    // A file that is not in the index as a memory is read anyway, so that the error says what is wrong with it.
    let parsed =
        store.read_memory(&index.locate_memory(path)?.map_or_else(|| path.to_owned(), |memory| memory.path))?;
    record_use(store, &index, &parsed.memory, now)?;
    Ok(parsed)
}

/// Records a use of `memory` unless one is within [`COOLDOWN_SECONDS`] before `now`. Returns whether it did.
fn record_use(store: &Store, index: &Index, memory: &Memory, now: Time) -> Result<bool> {
    let is_recent = |at: &Time| (0..COOLDOWN_SECONDS).contains(&(now.to_seconds() - at.to_seconds()));
    let is_new_use = !store.load_use_times(index, &[memory])?.iter().flatten().any(is_recent);
    if is_new_use {
        store.open_state_db()?.record_use(memory, now)?;
    }
    Ok(is_new_use)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum FeedbackSignal {
    Positive,
    Neutral,
    Negative,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct ReinforceReport {
    pub bumped: Vec<String>,
    /// Already used in the last 15 minutes.
    pub cooled_down: Vec<String>,
    /// Reported as unhelpful, which must not make a memory last longer.
    pub not_counted: Vec<String>,
}

/// Counts a use of each memory. Nothing is counted if any path is unknown.
pub(crate) fn reinforce_memories(
    store: &Store,
    paths: &[String],
    signal: FeedbackSignal,
    now: Time,
) -> Result<ReinforceReport> {
    if paths.len() > MAX_LIMIT {
        return Err(build_invalid_error(format!("give at most {MAX_LIMIT} paths")));
    }
    let index = store.open_fresh_index()?;
    let mut report = ReinforceReport::default();
    for memory in paths.iter().map(|path| require_memory(&index, path)).collect::<Result<Vec<_>>>()? {
        let list = match signal {
            FeedbackSignal::Negative => &mut report.not_counted,
            _ if record_use(store, &index, &memory, now)? => &mut report.bumped,
            _ => &mut report.cooled_down,
        };
        list.push(memory.path);
    }
    Ok(report)
}

pub(crate) struct MemoryListing {
    pub memories: Vec<Memory>,
    /// Where the next page starts.
    pub next_cursor: Option<String>,
}

/// In order of path. `bucket` is one of the four top-level directories.
pub(crate) fn list_memories(
    store: &Store,
    filter: &Filter,
    bucket: Option<&str>,
    limit: usize,
    cursor: Option<&str>,
    now: Time,
) -> Result<MemoryListing> {
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(build_invalid_error(format!("the limit must be from 1 to {MAX_LIMIT}")));
    }
    if bucket.is_some_and(|bucket| !paths::TOP_LEVEL_DIRECTORIES.contains(&bucket)) {
        return Err(build_invalid_error(format!(
            "the top directories are {}",
            paths::TOP_LEVEL_DIRECTORIES.join(", ")
        )));
    }
    let filter = Filter { include_archived: filter.include_archived || bucket == Some("archive"), ..filter.clone() };
    let mut memories = store.retry_after_rebuild(|| {
        let index = store.open_fresh_index()?;
        filter.build_scope(&index, now, store.get_zone())?.list_by_path(bucket, cursor.unwrap_or_default(), limit + 1)
    })?;
    let next_cursor = (memories.len() > limit).then(|| memories[limit - 1].path.clone());
    memories.truncate(limit);
    Ok(MemoryListing { memories, next_cursor })
}

/// Returns one page of memories, by descending effective time.
pub(crate) fn list_newest(
    store: &Store,
    filter: &Filter,
    state: Option<MemoryState>,
    limit: usize,
    offset: usize,
    now: Time,
) -> Result<Vec<Memory>> {
    let index = store.open_fresh_index()?;
    let mut scope = filter.build_scope(&index, now, store.get_zone())?;
    if let Some(state) = state {
        scope = scope.filter_by_state(state);
    }
    let paths = scope.list_latest_paths(limit, offset)?;
    paths.iter().filter_map(|path| index.get_memory(path).transpose()).collect()
}

#[derive(Debug, Serialize)]
pub(crate) struct Neighbour {
    pub path: String,
    pub title: String,
    pub hop: usize,
    pub rel: LinkRelation,
    /// Always false: every link is in a file.
    pub derived: bool,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Neighbourhood {
    pub nodes: Vec<Neighbour>,
    pub edges: usize,
    pub node_limit: usize,
    pub dropped_node_count: usize,
    /// More memories link to one of them than were read.
    pub scan_saturated: bool,
}

/// The memories one or two links away, in either direction. No `rels` means every relation between memories.
pub(crate) fn find_neighbours(
    store: &Store,
    path: &str,
    depth: usize,
    rels: &[LinkRelation],
    limit: usize,
) -> Result<Neighbourhood> {
    let index = store.open_fresh_index()?;
    let is_requested = |rel: LinkRelation| if rels.is_empty() { rel.is_memory_relation() } else { rels.contains(&rel) };
    let mut neighbourhood = Neighbourhood { node_limit: limit.clamp(1, MAX_LIMIT), ..Neighbourhood::default() };
    let mut frontier = vec![require_memory(&index, path)?];
    let mut visited_paths = FxHashSet::from_iter([frontier[0].path.clone()]);
    let mut edges = FxHashSet::default();
    for hop in 1..=depth.clamp(1, 2) {
        for from in std::mem::take(&mut frontier) {
            let mut linked_memories = index.list_referrers(&from.path, MAX_REFERRERS)?;
            neighbourhood.scan_saturated |= linked_memories.len() == MAX_REFERRERS;
            for link in &from.links {
                linked_memories.extend(index.get_memory(&link.target)?);
            }
            linked_memories.sort_by(|a, b| a.path.cmp(&b.path));
            for other in linked_memories {
                let connecting_links = [(&from, &other), (&other, &from)].into_iter().flat_map(|(source, target)| {
                    let links = source.links.iter().filter(|link| link.target == target.path && is_requested(link.rel));
                    links.map(|link| (source.path.clone(), link.clone()))
                });
                let connecting_links: Vec<_> = connecting_links.collect();
                let Some(rel) = connecting_links.first().map(|(_, link)| link.rel) else { continue };
                edges.extend(connecting_links);
                if !visited_paths.insert(other.path.clone()) {
                    continue;
                }
                if neighbourhood.nodes.len() == neighbourhood.node_limit {
                    neighbourhood.dropped_node_count += 1;
                } else {
                    neighbourhood.nodes.push(Neighbour {
                        path: other.path.clone(),
                        title: other.title.clone(),
                        hop,
                        rel,
                        derived: false,
                    });
                    frontier.push(other);
                }
            }
        }
    }
    Ok(Neighbourhood { edges: edges.len(), ..neighbourhood })
}

#[derive(Debug, Serialize)]
pub(crate) struct ResolutionStep {
    pub from: String,
    pub to: String,
    /// `supersedes`, or `archive_move` for any move.
    pub via: &'static str,
}

#[derive(Debug, Serialize)]
pub(crate) struct ResolvedPath {
    pub requested: String,
    pub path: String,
    pub hops: usize,
    pub steps: Vec<ResolutionStep>,
    /// `live`, `archived`, `unindexed`, `cycle` or `hop_limit`.
    pub stop_reason: &'static str,
    pub title: Option<String>,
    pub indexed_commit: Option<String>,
}

/// Follows an old path through moves and corrections to the memory that stands for it now.
pub(crate) fn resolve_path(store: &Store, requested: &str) -> Result<ResolvedPath> {
    let index = store.open_fresh_index()?;
    let mut path = requested.trim_start_matches('/').to_owned();
    let mut title = None;
    let mut steps: Vec<ResolutionStep> = Vec::new();
    let stop_reason = loop {
        let Some(memory) = index.locate_memory(&path)? else { break "unindexed" };
        title = Some(memory.title.clone());
        let (to, via) = if memory.path == path {
            let is_successor =
                |successor: &Memory| successor.list_link_targets(LinkRelation::Supersedes).any(|target| target == path);
            let linking_successor = index
                .list_referrers(&path, MAX_REFERRERS)?
                .into_iter()
                .filter(is_successor)
                .max_by_key(|successor| successor.created);
            match linking_successor
                .map(|successor| successor.path)
                .or_else(|| memory.get_successor_path().map(str::to_owned))
            {
                Some(successor) => (successor, "supersedes"),
                None if memory.is_archived() => break "archived",
                None => break "live",
            }
        } else {
            (memory.path, "archive_move")
        };
        if steps.iter().any(|step| step.from == to) {
            break "cycle";
        } else if steps.len() == MAX_HOPS {
            break "hop_limit";
        }
        steps.push(ResolutionStep { from: path, to: to.clone(), via });
        path = to;
    };
    let indexed_commit = index.get_scanned_commit()?;
    Ok(ResolvedPath {
        requested: requested.to_owned(),
        path,
        hops: steps.len(),
        steps,
        stop_reason,
        title,
        indexed_commit,
    })
}
