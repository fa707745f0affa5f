//! The `service` command.

use anyhow::Result;
use serde_json::json;

use super::{Installation, install_unit, uninstall_unit};
use crate::cli::CommandContext;
use crate::cli::args::ServiceAction;

pub(crate) fn run_service(context: &CommandContext, action: ServiceAction) -> Result<()> {
    match action {
        ServiceAction::Install => {
            let installation = install_unit(context.open_store()?.root(), &context.settings_loader)?;
            context.print_result(&installation, format_installation)
        }
        ServiceAction::Uninstall => {
            let unit = uninstall_unit()?;
            context.print_result(&json!({ "unit": unit }), |_| match &unit {
                Some(unit) => vec![
                    format!("Removed {}. If it is running, stop it with:", unit.display()),
                    "  systemctl --user stop dormouse".to_owned(),
                ],
                None => vec!["No unit is installed.".to_owned()],
            })
        }
    }
}

fn format_installation(Installation { unit, environment_file, variables }: &Installation) -> Vec<String> {
    let mut lines = Vec::new();
    if !variables.is_empty() {
        lines.push(format!("Saved in {}: {}.", environment_file.display(), variables.join(", ")));
    }
    lines.push(format!("Wrote {}. Start it with:", unit.display()));
    let steps = [
        "  systemctl --user daemon-reload",
        "  systemctl --user enable --now dormouse",
        "To keep it running while you are logged out:",
        "  loginctl enable-linger",
    ];
    lines.extend(steps.map(str::to_owned));
    lines
}
