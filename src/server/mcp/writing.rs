//! The tools that change memories.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ToolContext, ToolDefinition, define_tool};
use crate::ops::browse::{self, ReinforceReport};
use crate::ops::revise::{self, ArchiveReport, CorrectionReport};
use crate::ops::write::{self, BatchReport, NewMemory, WriteOptions, WriteReport};
use crate::ops::{build_invalid_error, parse_enum};

pub(super) fn define_tools() -> Vec<ToolDefinition> {
    vec![
        define_tool(
            "memory_write",
            "Remember one fact. A fact that the store already has is not written twice; it gains the new tags, entities and importance.",
            write_memory,
        ),
        define_tool(
            "memory_write_batch",
            "Remember many facts in one commit: all of them or none, unless continue_on_error is set.",
            write_batch,
        ),
        define_tool(
            "memory_correct",
            "Replace a memory that is wrong or out of date. The new one keeps its type, tags, entities, importance and workspace; the old one is archived.",
            correct_memory,
        ),
        define_tool("memory_link", "Record how one memory relates to another.", link_memories),
        define_tool("memory_archive", "Take a memory out of search. It is moved, not deleted.", archive_memory),
        define_tool(
            "memory_reinforce",
            "Say whether memories helped. A positive or neutral signal counts as a use, which slows their decay.",
            reinforce_memories,
        ),
    ]
}

fn write_memory(context: &ToolContext<'_>, memory: NewMemory) -> Result<WriteReport> {
    write::write_memory(context.store, memory, context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    ops: Vec<NewMemory>,
    continue_on_error: Option<bool>,
    /// Report a memory that each new one contradicts.
    detect_conflicts: Option<bool>,
    /// Report memories that say nearly the same.
    detect_near_duplicates: Option<bool>,
    /// "last-wins" supersedes a memory that gives another value for the same thing.
    consolidate: Option<String>,
    session_id: Option<String>,
    prompt_id: Option<String>,
    turn_uuid: Option<String>,
}

fn write_batch(context: &ToolContext<'_>, batch: Batch) -> Result<BatchReport> {
    if batch.consolidate.as_deref().is_some_and(|mode| mode != "last-wins") {
        return Err(build_invalid_error("consolidate can only be \"last-wins\""));
    }
    let options = WriteOptions {
        continue_on_error: batch.continue_on_error == Some(true),
        detect_conflicts: batch.detect_conflicts == Some(true),
        detect_near_duplicates: batch.detect_near_duplicates == Some(true),
        last_wins: batch.consolidate.is_some(),
    };
    let Batch { ops, session_id, prompt_id, turn_uuid, .. } = batch;
    let defaults = NewMemory { session_id, prompt_id, turn_uuid, ..NewMemory::default() };
    let memories: Vec<NewMemory> = ops.into_iter().map(|memory| memory.with_defaults(&defaults)).collect();
    write::write_memories(context.store, &memories, options, context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Correct {
    target_path: String,
    title: String,
    /// Why the old memory is wrong.
    reason: String,
    /// Plain text whose first sentence is the claim. Give this or article_html.
    body: Option<String>,
    article_html: Option<String>,
    /// Each as type:name. They replace those of the old memory; give them if it was about the wrong person or thing.
    entities: Option<Vec<String>>,
    session_id: Option<String>,
}

fn correct_memory(
    context: &ToolContext<'_>,
    Correct { target_path, title, reason, body, article_html, entities, session_id }: Correct,
) -> Result<CorrectionReport> {
    let replacement =
        NewMemory { title: Some(title), body, article_html, entities, session_id, ..NewMemory::default() };
    revise::correct_memory(context.store, &target_path, replacement, &reason, context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Link {
    src_path: String,
    /// supersedes, contradicts, caused_by, leads_to, part_of, relates_to, example_of, supports or laterally_related;
    /// between tasks, blocks or subtask_of.
    rel: String,
    dst_path: String,
    /// Ignored: a link in a file has no strength.
    #[serde(rename = "strength")]
    _strength: Option<f64>,
}

fn link_memories(context: &ToolContext<'_>, link: Link) -> Result<Value> {
    let rel = parse_enum("relation", &link.rel)?;
    let (source, target) = revise::link_memories(context.store, &link.src_path, rel, &link.dst_path, context.now)?;
    Ok(json!({ "ok": true, "rel": rel, "src_path": source, "dst_path": target }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Archive {
    path: String,
    reason: String,
}

fn archive_memory(context: &ToolContext<'_>, Archive { path, reason }: Archive) -> Result<ArchiveReport> {
    revise::archive_memory(context.store, &path, &reason, context.now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reinforce {
    paths: Vec<String>,
    /// positive, neutral or negative.
    signal: String,
}

fn reinforce_memories(context: &ToolContext<'_>, Reinforce { paths, signal }: Reinforce) -> Result<ReinforceReport> {
    browse::reinforce_memories(context.store, &paths, parse_enum("signal", &signal)?, context.now)
}
