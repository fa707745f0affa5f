//! Repairs dangling links, and keeps memhtml's generated files current in a store that has them.

mod listings;

use anyhow::Result;
use rayon::prelude::*;

use crate::curation::phases::context::{PhaseContext, PhasePlan};
use crate::domain::change::{Action, Change};
use crate::domain::decision_key::DecisionKind;
use crate::domain::format::{Edit, Memory};
use crate::domain::snapshot::{MovedPathResolver, Snapshot};
use crate::domain::usage::{self, AccessRow};
use crate::util::text::to_json_lines;

pub(crate) use listings::{SITEMAP_PATH, is_generated};

/// A link whose target does not exist. `moved_to` is the current path of the target, if it can be resolved.
pub(crate) struct DanglingLink<'a> {
    pub source: &'a Memory,
    pub target: &'a str,
    pub moved_to: Option<&'a str>,
}

impl DanglingLink<'_> {
    pub(crate) fn plan_repair(&self) -> Change {
        let Self { source, target, moved_to } = *self;
        let reason = match moved_to {
            Some(to) => format!("its link to {target} now follows that memory to {to}"),
            None => format!("its link to {target} was removed, because no such memory exists"),
        };
        let edit = Edit::Retarget { from: target.to_owned(), to: moved_to.map(str::to_owned) };
        Change::new(Action::Repaired, &source.path, reason)
            .with_decision(DecisionKind::Repair.to_key(format!("{}:{target}", source.compute_id())))
            .edit_file(vec![edit])
    }
}

pub(crate) fn plan(context: &PhaseContext<'_>) -> Result<PhasePlan> {
    let mut plan = PhasePlan::default();
    for link in find_dangling_links(context.snapshot) {
        if link.source.is_task() {
            plan.add_skipped_file(
                &link.source.path,
                format!("its link to {} dangles, but it is a task; `dormouse doctor --fix` mends it", link.target),
            );
        } else {
            plan.changes.push(link.plan_repair());
        }
    }
    plan.changes.extend(plan_access_sidecar(context.snapshot));
    plan.changes.extend(listings::regenerate_listings(context.snapshot, &context.inputs.generated_paths));
    Ok(plan)
}

pub(crate) fn find_dangling_links(snapshot: &Snapshot) -> Vec<DanglingLink<'_>> {
    let links =
        snapshot.par_iter().flat_map_iter(|source| source.links.iter().map(move |link| (source, link.target.as_str())));
    let mut dangling: Vec<(&Memory, &str)> = links.filter(|(_, target)| !snapshot.is_path_taken(target)).collect();
    dangling.dedup_by_key(|(source, target)| (&source.path, *target));
    let path_resolver = (!dangling.is_empty()).then(|| MovedPathResolver::new(snapshot));
    dangling
        .into_iter()
        .map(|(source, target)| DanglingLink {
            source,
            target,
            moved_to: path_resolver.as_ref().and_then(|resolver| resolver.resolve_path(target)),
        })
        .collect()
}

/// Rewrites memhtml's access counts, with each row under the current path of its memory.
fn plan_access_sidecar(snapshot: &Snapshot) -> Option<Change> {
    let rows = &snapshot.uses.memhtml_access;
    let path_resolver = rows.keys().any(|path| !snapshot.is_path_taken(path)).then(|| MovedPathResolver::new(snapshot));
    let rekeyed_rows = rows.values().filter_map(|row| {
        let path = if snapshot.is_path_taken(&row.path) {
            &row.path
        } else {
            path_resolver.as_ref()?.resolve_path(&row.path)?
        };
        let mut row: AccessRow = row.clone();
        row.path = path.to_owned();
        Some(row)
    });
    let change =
        Change::new(Action::Recorded, usage::SIDECAR_PATH, "memhtml's access counts, so that a clone has them");
    (!rows.is_empty())
        .then(|| change.put_generated_file(to_json_lines(usage::merge_rows_by_path(rekeyed_rows).into_values())))
}
