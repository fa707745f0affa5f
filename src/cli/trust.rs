//! The `trust` command.

use anyhow::Result;
use serde_json::json;

use super::CommandContext;
use crate::domain::format::meta;
use crate::ops::trust;

pub(super) fn run_trust(context: &CommandContext, path: Option<&str>) -> Result<()> {
    let store = context.open_store()?;
    if let Some(path) = path {
        let commit = trust::trust_memory(&store, path, context.now())?;
        let outcome = if commit.is_some() { "is now trusted" } else { "was not marked as untrusted" };
        return context
            .print_result(&json!({ "path": path, "commit": commit }), |_| vec![format!("{path} {outcome}.")]);
    }
    let memories = trust::list_untrusted(&store.open_fresh_index()?)?;
    let rows: Vec<_> = memories
        .iter()
        .map(|memory| json!({ "path": memory.path, "claim": memory.claim, "origin": memory.get_meta(meta::UNTRUSTED) }))
        .collect();
    context.print_result(&json!({ "untrusted": rows }), |_| {
        let lines = memories.iter().flat_map(|memory| {
            [
                format!("{} (from {})", memory.path, memory.get_meta(meta::UNTRUSTED).unwrap_or_default()),
                format!("  {}", memory.claim),
            ]
        });
        let hint = if memories.is_empty() {
            "No memory is untrusted."
        } else {
            "`dormouse trust PATH` vouches for one, and `dormouse forget PATH` removes it."
        };
        lines.chain([hint.to_owned()]).collect()
    })
}
