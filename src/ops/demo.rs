//! Builds the demo store: the fictional memory of an observatory's agent, with work for a cycle to do.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::curation::phases;
use crate::domain::change::{Action, Change};
use crate::domain::commit_source::{CommandId, PhaseId};
use crate::domain::format::{Draft, MemoryType, markup, meta, paths};
use crate::ops::cycle::Cycle;
use crate::ops::init::init_store;
use crate::settings::Settings;
use crate::settings::embeddings::EmbeddingProvider;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::error::RequestError;
use crate::util::time::{Time, Zone};

/// One memory a line: directory | type | age in days | importance | entities and #tags | title | claim | body.
const MEMORIES: &str = include_str!("demo.txt");
/// Long enough ago that what was decaying then is due for the archive now.
const EARLIER_CYCLE_DAYS: f64 = 35.0;

/// It uses none of the user's settings and no model, so it needs no download and is deterministic.
pub(crate) fn build_store(root: &Path, now: Time) -> Result<Store> {
    if root.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(
            RequestError::Conflict(format!("{} is not empty; the demo needs a new directory", root.display())).into()
        );
    }
    let mut settings = Settings::default();
    settings.embeddings.provider = EmbeddingProvider::Off;
    let earlier = now.add_days(-EARLIER_CYCLE_DAYS);
    let (store, _) = init_store(root, Arc::new(settings), earlier)?;
    let memories = MEMORIES
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| parse_memory_line(line, now).with_context(|| format!("bad demo line: {line}")));
    let (old, new): (Vec<_>, Vec<_>) =
        memories.collect::<Result<Vec<_>>>()?.into_iter().partition(|(created, _)| *created <= earlier);
    let commit_memories = |memories: Vec<(Time, Change)>, time| {
        transaction::commit_changes(&store, time, CommandId::Remember, |_| {
            Ok(memories.into_iter().map(|(_, change)| change).collect())
        })
    };
    commit_memories(old, earlier)?;
    let report = Cycle { phases: phases::select_phases(&[PhaseId::DecayScoring]), ..Cycle::new(&store, earlier) }.run();
    if let Some(error) = report.get_first_error() {
        bail!(error);
    }
    commit_memories(new, now)?;
    Ok(store)
}

fn parse_memory_line(line: &str, now: Time) -> Result<(Time, Change)> {
    let fields: Vec<&str> = line.split('|').map(str::trim).collect();
    let [directory, kind, age_days, importance, labels, title, claim, body] = fields[..] else {
        bail!("it needs eight fields")
    };
    let article = format!(
        "<p>{}</p>",
        format!("<mark>{}</mark> {}", markup::escape_text(claim), markup::escape_text(body)).trim_end()
    );
    let mut draft = Draft::new(kind.parse()?, title, article, now.add_days(-age_days.parse::<f64>()?));
    draft.importance = Some(importance.parse()?);
    for label in labels.split(';').map(str::trim).filter(|label| !label.is_empty()) {
        match label.strip_prefix('#') {
            Some(tag) => draft.tags.push(tag.to_owned()),
            None => draft.entities.push(label.to_owned()),
        }
    }
    if draft.kind == MemoryType::Task {
        draft.metas = vec![
            (meta::TASK_STATUS, "todo".to_owned()),
            (meta::DUE, draft.created.add_days(14.0).to_date(&Zone::UTC).to_string()),
        ];
    }
    let path = format!("{directory}/{}.html", paths::slugify(title));
    Ok((draft.created, Change::new(Action::Written, &path, "part of the demo").create_file(draft.render()?)))
}
