//! The `remember`, `show` and `identity` commands.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::Args;
use serde_json::json;

use super::output::{MAX_LISTED_ITEMS, format_nonzero_counts, truncate_lines};
use super::{AlreadyReportedError, CommandContext};
use crate::domain::format::ParsedMemory;
use crate::ops::identity::{self, Identity};
use crate::ops::write::{self, BatchReport, NewMemory, WriteOptions, WriteOutcome, WriteReport};
use crate::ops::{browse, build_invalid_error, views};
use crate::util::encoding;
use crate::util::redact::redact;
use crate::util::text::{format_count, truncate_at_word};

const MAX_INPUT_BYTES: u64 = 64 * 1024 * 1024;

/// What a memory and a task are both filed by.
#[derive(Args)]
pub(super) struct LabelArguments {
    /// The project that it belongs to
    #[arg(long, value_name = "NAME")]
    workspace: Option<String>,
    /// May be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Such as "person:Ines Moro"; may be repeated
    #[arg(long = "entity", value_name = "TYPE:NAME")]
    entities: Vec<String>,
    /// From 1 to 10; from 8 it never decays [default: 5]
    #[arg(long, value_name = "N")]
    importance: Option<i64>,
    /// The agent session that it came from
    #[arg(long, value_name = "ID")]
    session_id: Option<String>,
}

impl LabelArguments {
    pub(super) fn into_memory(self) -> NewMemory {
        let Self { workspace, tags, entities, importance, session_id } = self;
        NewMemory {
            workspace,
            tags: Some(tags),
            entities: Some(entities),
            importance,
            session_id,
            ..NewMemory::default()
        }
    }
}

#[derive(Args)]
pub(super) struct RememberArguments {
    /// The memory; its first sentence is the claim. Without it, JSON Lines are read from --file or standard input
    text: Option<String>,
    /// [default: the start of the claim]
    #[arg(long)]
    title: Option<String>,
    /// episodic, semantic, procedural, agent_insight, user_preference, error_pattern, verdict or precedent [default: semantic]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    #[command(flatten)]
    labels: LabelArguments,
    /// From 0 to 1 [default: 1]
    #[arg(long, value_name = "X")]
    confidence: Option<f64>,
    /// When it happened, if not now
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Where to put the file [default: by type, workspace and tag]
    #[arg(long, requires = "text")]
    path: Option<String>,
    /// JSON Lines, one memory a line, in the format of `memhtml apply`; the flags above are then defaults
    #[arg(long, conflicts_with = "text", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Write the valid lines even if others are refused
    #[arg(long, conflicts_with = "text")]
    continue_on_error: bool,
    /// Report memories that a new one contradicts
    #[arg(long)]
    detect_conflicts: bool,
    /// Report memories that say nearly the same
    #[arg(long)]
    detect_near_duplicates: bool,
    /// Supersede a memory that gives another value for the same thing
    #[arg(long)]
    last_wins: bool,
}

pub(super) fn run_remember(context: &CommandContext, arguments: RememberArguments) -> Result<()> {
    let RememberArguments { continue_on_error, detect_conflicts, detect_near_duplicates, last_wins, .. } = arguments;
    let options = WriteOptions { continue_on_error, detect_conflicts, detect_near_duplicates, last_wins };
    let RememberArguments { text, title, kind, labels, confidence, at, path, file, .. } = arguments;
    let defaults =
        NewMemory { title, memory_type: kind, confidence, at, path, strict_path: Some(true), ..labels.into_memory() };
    let store = context.open_store()?;
    let (line_numbers, memories): (Vec<usize>, Vec<NewMemory>) = match text.filter(|text| text != "-") {
        Some(text) if !(detect_conflicts || detect_near_duplicates || last_wins) => {
            return print_write_result(
                context,
                &write::write_memory(&store, NewMemory { body: Some(text), ..defaults }, context.now())?,
            );
        }
        Some(text) => (vec![1], vec![NewMemory { body: Some(text), ..defaults }]),
        None => read_memory_lines(file.as_deref())?
            .into_iter()
            .map(|(line_number, line)| (line_number, line.with_defaults(&defaults)))
            .unzip(),
    };
    let mut report = write::write_memories(&store, &memories, options, context.now())?;
    context.print_result(&report, |report| format_batch_report(report, &line_numbers))?;
    let Some(failed) = report.results.iter_mut().find(|result| result.refusal.is_some()) else { return Ok(()) };
    let error = failed.refusal.take().expect("found by its refusal");
    eprintln!("dormouse: line {}: {error}", line_numbers[failed.index]);
    // A batch that was partly written is a failure, not bad usage.
    Err(if continue_on_error {
        AlreadyReportedError.into()
    } else {
        anyhow::Error::from(error).context(AlreadyReportedError)
    })
}

pub(super) fn print_write_result(context: &CommandContext, report: &WriteReport) -> Result<()> {
    context.print_result(report, |report| {
        vec![format!("{} {}", if report.deduped { "Already known:" } else { "Wrote" }, report.path)]
    })
}

/// Parses JSON Lines from `file` or standard input, and returns each memory with its line number.
fn read_memory_lines(file: Option<&Path>) -> Result<Vec<(usize, NewMemory)>> {
    let input: Box<dyn Read> = match file.filter(|file| *file != "-") {
        Some(file) => Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?),
        None if std::io::stdin().is_terminal() => Box::new(std::io::empty()),
        None => Box::new(std::io::stdin()),
    };
    let mut bytes = Vec::new();
    let byte_count = input.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).context("cannot read the input")?;
    if byte_count as u64 > MAX_INPUT_BYTES {
        return Err(build_invalid_error("the input is over the limit of 64 MB; split it"));
    }
    let text =
        encoding::decode(&bytes).map_err(|cause| build_invalid_error(format!("cannot read the input: {cause}")))?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let parse_line = |(line_number, line)| match serde_json::from_str(line) {
        Ok(memory) => Ok((line_number, memory)),
        Err(cause) => {
            let cause = cause.to_string().replace(" at line 1 column ", " at column ");
            Err(build_invalid_error(format!(
                "line {line_number} is not a memory in JSON: {}",
                truncate_at_word(&redact(&cause), 400)
            )))
        }
    };
    let memories: Vec<_> = lines.map(parse_line).collect::<Result<_>>()?;
    if memories.is_empty() {
        return Err(build_invalid_error(
            "nothing to remember; give a text, or JSON Lines on standard input or with --file",
        ));
    }
    Ok(memories)
}

fn format_batch_report(report: &BatchReport, line_numbers: &[usize]) -> Vec<String> {
    let summary = &report.summary;
    let other_counts = format_nonzero_counts(&[
        (summary.deduped, "already known"),
        (summary.consolidated, "merged with an earlier line"),
        (summary.failed, "refused"),
        (summary.skipped, "held back for that"),
    ]);
    let format_location = |similar: &write::SimilarMemory| {
        similar
            .path
            .clone()
            .or(similar.batch_index.map(|index| format!("line {}", line_numbers[index])))
            .unwrap_or_default()
    };
    let format_notes = |result: &WriteOutcome| {
        let near_duplicates =
            result.near_duplicates.iter().flatten().map(|similar| format!("is close to {}", format_location(similar)));
        let notes = (result.error.iter().map(|error| format!("is refused: {error}")))
            .chain(result.conflict.iter().map(|similar| format!("conflicts with {}", format_location(similar))))
            .chain(result.superseded_path.iter().map(|path| format!("supersedes {path}")))
            .chain(near_duplicates);
        notes.map(|note| format!("  line {} {note}", line_numbers[result.index])).collect::<Vec<_>>()
    };
    let notes: Vec<String> = report.results.iter().flat_map(format_notes).collect();
    let mut lines = vec![format!("Wrote {}{other_counts}.", format_count(summary.written, "memory", "memories"))];
    lines.extend(truncate_lines(notes.into_iter(), MAX_LISTED_ITEMS, "--json lists them"));
    lines
}

pub(super) fn run_show(context: &CommandContext, path: &str) -> Result<()> {
    let parsed = browse::read_memory(&context.open_store()?, path, context.now())?;
    context.print_result(&views::MemoryDetail::new(&parsed, context.now(), context.settings.get_zone()), |_| {
        let ParsedMemory { memory, text, .. } = &parsed;
        let metadata = format!(
            "{}, {}, importance {}",
            views::format_status_labels(memory, context.now(), context.settings.get_zone()),
            memory.get_effective_time().to_date(context.settings.get_zone()),
            memory.importance
        );
        let mut lines = vec![memory.title.clone(), memory.path.clone(), metadata, String::new()];
        lines.extend(text.lines().map(|line| line.replace('\t', "    ")));
        let labels = [("Entities", &memory.entities), ("Tags", &memory.tags)];
        let labels = labels
            .iter()
            .filter(|(_, values)| !values.is_empty())
            .map(|(name, values)| format!("{name}: {}", values.join(", ")));
        let footer: Vec<String> =
            labels.chain(memory.links.iter().map(|link| format!("{}: {}", link.rel, link.target))).collect();
        if !footer.is_empty() {
            lines.push(String::new());
            lines.extend(footer);
        }
        lines
    })
}

pub(super) fn run_identity(context: &CommandContext, description: Option<String>) -> Result<()> {
    let store = context.open_store()?;
    let mut stored = identity::get_identity(&store.open_fresh_index()?)?;
    if description.is_some() {
        let fields = Identity { description, ..stored.map(|stored| stored.fields).unwrap_or_default() };
        stored = Some(identity::set_identity(&store, &fields, context.now())?);
    }
    let format_missing = || "No identity is set; `dormouse identity TEXT` sets one.".to_owned();
    context.print_result(&json!({ "identity": stored }), |_| {
        vec![stored.as_ref().map_or_else(format_missing, |stored| stored.prose.clone())]
    })
}
