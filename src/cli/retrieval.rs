//! The `search` and `recall` commands.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::CommandContext;
use crate::domain::format::MemoryType;
use crate::ops::parse_enum;
use crate::ops::recall::{self, Pack, PackItem, Preset, RecallRequest};
use crate::ops::search::{DEFAULT_LIMIT, Filter};
use crate::ops::views::{self, SearchView};
use crate::util::text::truncate_at_word;
use crate::util::time::{Time, Zone};

const MAX_SNIPPET_CHARS: usize = 200;

#[derive(Args)]
pub(super) struct SearchArguments {
    /// Any text. Put `--` before one that starts with a hyphen
    #[arg(required = true)]
    query: Vec<String>,
    #[arg(long, default_value_t = DEFAULT_LIMIT, value_name = "N")]
    limit: usize,
    /// Only this type; may be repeated. Tasks are found only when asked for
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = |name: &str| parse_enum::<MemoryType>("memory type", name))]
    kinds: Vec<MemoryType>,
    /// Only this project
    #[arg(long, value_name = "NAME")]
    workspace: Option<String>,
    /// Only with this tag; if repeated, with any of them
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only about this entity, under any of its names
    #[arg(long, value_name = "TYPE:NAME")]
    entity: Option<String>,
    /// Only with this entry in a definition list; may be repeated
    #[arg(long = "facet", value_name = "NAME=VALUE")]
    facets: Vec<String>,
    /// Only what happened at this time or later
    #[arg(long, visible_alias = "since", value_name = "TIME")]
    after: Option<Time>,
    /// Only what happened before this time
    #[arg(long, visible_alias = "until", value_name = "TIME")]
    before: Option<Time>,
    /// What was true at this time, superseded since or not
    #[arg(long, value_name = "TIME")]
    as_of: Option<Time>,
    /// Also what was superseded, has expired or was archived on request
    #[arg(long)]
    include_archived: bool,
}

pub(super) fn run_search(context: &CommandContext, arguments: SearchArguments) -> Result<()> {
    let SearchArguments {
        query,
        limit,
        kinds,
        workspace,
        tags,
        entity,
        facets,
        after,
        before,
        as_of,
        include_archived,
    } = arguments;
    let filter =
        Filter { kinds, workspace, tags, entity, facets, after, before, as_of, include_archived, ..Filter::default() };
    context.print_result(
        &views::build_search_view(&context.open_store()?, &query.join(" "), &filter, limit, context.now())?,
        |view| format_search_results(view, context.now(), context.settings.get_zone()),
    )
}

fn format_search_results(view: &SearchView, now: Time, zone: &Zone) -> Vec<String> {
    let format_snippet = |text: &str| format!("    {}", truncate_at_word(text, MAX_SNIPPET_CHARS));
    let mut lines = Vec::new();
    for hit in &view.hits {
        let memory = &hit.memory;
        lines.extend([
            format!(
                "{} ({}, {})",
                memory.path,
                views::format_status_labels(memory, now, zone),
                memory.get_effective_time().to_date(zone)
            ),
            format_snippet(&hit.snippet),
        ]);
    }
    for event in &view.events {
        lines.extend([
            format!("An event, not a memory ({}, {})", event.event_type, event.occurred_at.to_date(zone)),
            format_snippet(&event.snippet),
        ]);
    }
    if lines.is_empty() { vec!["Nothing matches.".to_owned()] } else { lines }
}

#[derive(Args)]
pub(super) struct RecallArguments {
    /// What the pack should be about. Without it, the pack holds what is always worth knowing
    query: Vec<String>,
    /// The most tokens that the text may take [default: the preset's]
    #[arg(long, visible_alias = "max-tokens", value_name = "TOKENS")]
    budget: Option<usize>,
    /// default, conversational or self_determined
    #[arg(long, default_value_t, value_parser = |name: &str| parse_enum::<Preset>("preset", name))]
    preset: Preset,
    /// Leave out the memories of other projects. Takes a name, or the absolute path of a repository
    #[arg(long, value_name = "NAME")]
    workspace: Option<String>,
}

pub(super) fn run_recall(
    context: &CommandContext,
    RecallArguments { query, budget, preset, workspace }: RecallArguments,
) -> Result<()> {
    let request = RecallRequest { query: Some(query.join(" ")), preset, max_tokens: budget, workspace };
    let pack = recall::build_pack(&context.open_store()?, &request, context.now())?;
    // A hook passes on whatever is printed, so an empty pack prints nothing.
    if pack.context.is_empty() && !context.is_json_output {
        return Ok(());
    }
    context.print_result(&serialize_pack(&pack), |_| pack.context.lines().map(str::to_owned).collect())
}

fn serialize_pack(pack: &Pack) -> Value {
    let events = pack.pending_events.iter().map(|pending| {
        json!({ "id": pending.event.id, "occurred_at": pending.event.get_effective_time(), "content": pending.content })
    });
    json!({
        "context": pack.context,
        "token_count": pack.token_count,
        "max_tokens": pack.max_tokens,
        "identity": pack.identity.as_ref().map(|identity| &identity.prose),
        "temporal_context": pack.last_contact,
        "session_memories": serialize_items(&pack.recent),
        "pending_events": events.collect::<Vec<_>>(),
        "knowledge": serialize_items(&pack.knowledge),
        "long_term_memories": serialize_items(&pack.long_term),
    })
}

fn serialize_items(items: &[PackItem]) -> Vec<Value> {
    items.iter().map(serialize_item).collect()
}

fn serialize_item(PackItem { memory, text, score, reason, breakdown, .. }: &PackItem) -> Value {
    json!({
        "path": memory.path,
        "type": memory.kind,
        "text": text,
        "score": score,
        "reason": reason,
        "breakdown": breakdown,
    })
}
