//! Writes and removes the systemd user unit. Starting it is left to the user.

pub(super) mod command;
mod environment;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::settings::{self, SettingsLoader};
use crate::util::error::RequestError;

const UNIT_TEMPLATE: &str = include_str!("../../../systemd/dormouse.service");
const UNIT_MARKER: &str =
    "# Written by `dormouse service install`. Put your own changes in `systemctl --user edit dormouse`.\n";

/// Returns the unit's path and whether the file exists. Fails if the file does not start with [`UNIT_MARKER`].
fn find_managed_unit() -> Result<(PathBuf, bool)> {
    let unit = settings::get_config_directory()?.join("systemd/user/dormouse.service");
    let exists = unit.symlink_metadata().is_ok();
    if exists && !fs::read_to_string(&unit).is_ok_and(|text| text.starts_with(UNIT_MARKER)) {
        return Err(RequestError::Conflict(format!(
            "{} was not written by Dormouse, so it stays; move it away first",
            unit.display()
        ))
        .into());
    }
    Ok((unit, exists))
}

#[derive(Serialize)]
pub(super) struct Installation {
    pub unit: PathBuf,
    pub environment_file: PathBuf,
    /// The names of the variables in `environment_file`.
    pub variables: Vec<String>,
}

pub(super) fn install_unit(root: &Path, loader: &SettingsLoader) -> Result<Installation> {
    let (unit, _) = find_managed_unit()?;
    let environment_file = environment::get_file_path()?;
    let exec_start = format_exec_start(root, loader)?;
    // `EnvironmentFile=` takes an unquoted glob pattern.
    let pattern = escape_characters(&escape_specifiers(&environment_file)?, &['\\', '*', '?', '[']);
    let environment_line = format!("EnvironmentFile={pattern}");
    let lines = UNIT_TEMPLATE.lines().filter_map(|line| match line.split_once('=') {
        Some(("Environment", _)) => None,
        Some(("EnvironmentFile", _)) => Some(environment_line.as_str()),
        Some(("ExecStart", _)) => Some(exec_start.as_str()),
        _ => Some(line),
    });
    let variables = environment::save_variables(&environment_file, &loader.list_referenced_variables()?)?;
    fs::create_dir_all(unit.with_file_name(""))?;
    let body: String = lines.flat_map(|line| [line, "\n"]).collect();
    fs::write(&unit, format!("{UNIT_MARKER}{body}")).with_context(|| format!("cannot write {}", unit.display()))?;
    Ok(Installation { unit, environment_file, variables })
}

/// Removes the unit and its environment file. Returns the unit, if there was one.
pub(super) fn uninstall_unit() -> Result<Option<PathBuf>> {
    let (unit, exists) = find_managed_unit()?;
    if !exists {
        return Ok(None);
    }
    for path in [&environment::get_file_path()?, &unit] {
        match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result.with_context(|| format!("cannot remove {}", path.display()))?,
        }
    }
    Ok(Some(unit))
}

fn format_exec_start(root: &Path, loader: &SettingsLoader) -> Result<String> {
    let executable = std::env::current_exe()?;
    if executable.to_string_lossy().contains(['"', '\'', '\\']) {
        return Err(RequestError::Conflict(format!(
            "systemd cannot run {}, because its path contains a quote or a backslash; move the binary",
            executable.display()
        ))
        .into());
    }
    // systemd expands `$` in arguments, but not in the program's own path.
    let quote_argument = |path: &Path| quote_path(&std::path::absolute(path)?).map(|text| text.replace('$', "$$"));
    let mut line = format!("ExecStart={} --root {}", quote_path(&executable)?, quote_argument(root)?);
    if loader.config.is_some()
        && let Some(file) = loader.find_file()?
    {
        line += &format!(" --config {}", quote_argument(&file)?);
    }
    Ok(line)
}

fn quote_path(path: &Path) -> Result<String> {
    Ok(format!("\"{}\"", escape_characters(&escape_specifiers(path)?, &['\\', '"'])))
}

fn escape_specifiers(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .filter(|text| !text.contains(char::is_control))
        .with_context(|| format!("{path:?} cannot be written in a unit file"))?;
    Ok(text.replace('%', "%%"))
}

/// Puts a backslash before each of `characters` in `text`.
fn escape_characters(text: &str, characters: &[char]) -> String {
    let escape = |character: char| characters.contains(&character).then_some('\\').into_iter().chain([character]);
    text.chars().flat_map(escape).collect()
}
