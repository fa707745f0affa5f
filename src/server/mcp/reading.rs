//! The tools that find and open memories.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ToolContext, ToolDefinition, define_tool};
use crate::domain::format::MemoryType;
use crate::ops::browse::{self, Neighbourhood, ResolvedPath};
use crate::ops::overview::{self, MemhtmlStatus};
use crate::ops::parse_enum;
use crate::ops::recall::digest::{self, RecallDigest};
use crate::ops::search::{self, Filter};
use crate::ops::views::{self, MemoryDetail, MemorySummary};
use crate::util::time::Time;

const DEFAULT_LIST_LIMIT: usize = 50;
const DEFAULT_NEIGHBOUR_LIMIT: usize = 200;

pub(super) fn define_tools() -> Vec<ToolDefinition> {
    let tools = [
        define_tool(
            "memory_search",
            "Find memories by words, meaning, names and time. Takes any text, such as a question. Faded memories are found too.",
            search_memories,
        ),
        define_tool(
            "memory_recall",
            "Gather what is known about a subject, as text within a budget of characters.",
            recall_memories,
        ),
        define_tool(
            "memory_read",
            "Open a memory, wherever it has moved. This counts as a use, which slows its decay.",
            read_memory,
        ),
        define_tool("memory_list", "List memories in order of path, a page at a time.", list_memories),
        define_tool(
            "memory_neighbors",
            "List the memories linked to or from one, up to two links away.",
            list_neighbours,
        ),
        define_tool(
            "memory_resolve",
            "Follow an old path through moves and corrections to the memory that stands for it now.",
            resolve_path,
        ),
        define_tool("memory_status", "Count the memories, and show the last sleep cycle.", get_status),
    ];
    tools.into_iter().map(ToolDefinition::mark_read_only).collect()
}

fn parse_memory_types(names: impl IntoIterator<Item = String>) -> Result<Vec<MemoryType>> {
    names.into_iter().map(|name| parse_enum("memory type", &name)).collect()
}

/// Models often send an empty string for a filter that they do not want.
fn filter_non_blank(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.trim().is_empty())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    query: String,
    /// From 1 to 500; 10 if absent.
    limit: Option<usize>,
    /// Any of these types. Tasks are found only when named here.
    memory_types: Option<Vec<String>>,
    workspace: Option<String>,
    /// Any of these tags.
    tags: Option<Vec<String>>,
    /// As type:name, under any of its spellings.
    entity: Option<String>,
    /// Each as name=value.
    facets: Option<Vec<String>>,
    /// Also what was superseded, has expired or was archived on request.
    include_archived: Option<bool>,
    /// What was true at this time (ISO 8601).
    #[schemars(with = "Option<String>")]
    as_of: Option<Time>,
    /// Only what happened at this time or later (ISO 8601).
    #[schemars(with = "Option<String>")]
    after: Option<Time>,
    /// Only what happened before this time (ISO 8601).
    #[schemars(with = "Option<String>")]
    before: Option<Time>,
}

fn search_memories(context: &ToolContext<'_>, arguments: Search) -> Result<Value> {
    let filter = Filter {
        kinds: parse_memory_types(arguments.memory_types.into_iter().flatten())?,
        workspace: filter_non_blank(arguments.workspace),
        tags: arguments.tags.unwrap_or_default(),
        entity: filter_non_blank(arguments.entity),
        facets: arguments.facets.unwrap_or_default(),
        include_archived: arguments.include_archived == Some(true),
        as_of: arguments.as_of,
        after: arguments.after,
        before: arguments.before,
        ..Filter::default()
    };
    let limit = arguments.limit.unwrap_or(search::DEFAULT_LIMIT);
    let view = views::build_search_view(context.store, &arguments.query, &filter, limit, context.now)?;
    let is_scope_empty = view.hits.is_empty() && filter.is_narrow();
    // An empty result lists the archived matches, so that the caller can follow them to their successors.
    let archived_hits = if view.hits.is_empty() && !filter.include_archived && filter.as_of.is_none() {
        let archive_filter = Filter { include_archived: true, ..filter.clone() };
        search::search_memories(context.store, &arguments.query, &archive_filter, limit, context.now)?.hits
    } else {
        Vec::new()
    };
    let mut output = serde_json::to_value(view)?;
    output["entity_scope"] = json!(filter.entity);
    output["scope_empty"] = json!(is_scope_empty);
    output["archived_matches"] = json!(archived_hits.len());
    output["archived"] = archived_hits
        .iter()
        .map(|hit| json!({ "path": hit.memory.path, "superseded_by": hit.memory.get_successor_path() }))
        .collect();
    Ok(output)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Recall {
    query: String,
    /// 16000 if absent.
    budget_chars: Option<usize>,
    workspace: Option<String>,
}

fn recall_memories(
    context: &ToolContext<'_>,
    Recall { query, budget_chars, workspace }: Recall,
) -> Result<RecallDigest> {
    let filter = Filter { workspace: filter_non_blank(workspace), ..Filter::default() };
    digest::build_digest(context.store, &query, &filter, budget_chars.unwrap_or(digest::DEFAULT_BUDGET), context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    path: String,
    /// Ignored.
    #[serde(rename = "session_id")]
    _session_id: Option<String>,
}

fn read_memory(context: &ToolContext<'_>, Read { path, .. }: Read) -> Result<MemoryDetail> {
    Ok(MemoryDetail::new(
        &browse::read_memory(context.store, &path, context.now)?,
        context.now,
        context.store.get_zone(),
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    memory_type: Option<String>,
    workspace: Option<String>,
    tag: Option<String>,
    /// As type:name, under any of its spellings.
    entity: Option<String>,
    /// Each as name=value.
    facets: Option<Vec<String>>,
    /// projects, areas, resources or archive.
    para: Option<String>,
    /// From 1 to 500; 50 if absent.
    limit: Option<usize>,
    /// The next_cursor of the page before.
    cursor: Option<String>,
}

fn list_memories(context: &ToolContext<'_>, arguments: List) -> Result<Value> {
    let filter = Filter {
        kinds: parse_memory_types(filter_non_blank(arguments.memory_type))?,
        workspace: filter_non_blank(arguments.workspace),
        tags: filter_non_blank(arguments.tag).into_iter().collect(),
        entity: filter_non_blank(arguments.entity),
        facets: arguments.facets.unwrap_or_default(),
        ..Filter::default()
    };
    let limit = arguments.limit.unwrap_or(DEFAULT_LIST_LIMIT);
    let listing = browse::list_memories(
        context.store,
        &filter,
        filter_non_blank(arguments.para).as_deref(),
        limit,
        arguments.cursor.as_deref(),
        context.now,
    )?;
    let zone = context.store.get_zone();
    let files: Vec<_> = listing.memories.iter().map(|memory| MemorySummary::new(memory, context.now, zone)).collect();
    Ok(json!({ "files": files, "next_cursor": listing.next_cursor }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Neighbours {
    path: String,
    /// 1 (the default) or 2.
    depth: Option<usize>,
    /// Only these relations.
    rels: Option<Vec<String>>,
    /// At most 500; 200 if absent.
    limit: Option<usize>,
}

fn list_neighbours(
    context: &ToolContext<'_>,
    Neighbours { path, depth, rels, limit }: Neighbours,
) -> Result<Neighbourhood> {
    let rels = rels.iter().flatten().map(|name| parse_enum("relation", name)).collect::<Result<Vec<_>>>()?;
    browse::find_neighbours(context.store, &path, depth.unwrap_or(1), &rels, limit.unwrap_or(DEFAULT_NEIGHBOUR_LIMIT))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resolve {
    path: String,
}

fn resolve_path(context: &ToolContext<'_>, Resolve { path }: Resolve) -> Result<ResolvedPath> {
    browse::resolve_path(context.store, &path)
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("properties" = {}))]
struct Status {}

fn get_status(context: &ToolContext<'_>, _: Status) -> Result<MemhtmlStatus> {
    context.store.retry_after_rebuild(|| overview::get_memhtml_status(context.store))
}
