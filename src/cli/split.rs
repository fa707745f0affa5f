//! The `split` command.

use anyhow::Result;

use super::{CommandContext, cycle};
use crate::domain::commit_source::PhaseId;
use crate::ops::cycle::Cycle;
use crate::ops::split;

pub(super) fn run_split(context: &CommandContext, entity: &str) -> Result<()> {
    let store = context.open_store()?;
    split::split_entity(&store, entity, context.now())?;
    let report = cycle::run_with_progress(Cycle::for_decision(&store, PhaseId::EntityResolution, context.now()));
    cycle::print_run_report(context, &report)
}
