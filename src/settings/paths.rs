//! Expansion of `~`, `$NAME` and `${NAME}` in paths that no shell has processed.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::util::error::RequestError;

/// Expands `path`, or fails with [`RequestError::Invalid`]. `origin` names the setting, variable or flag that holds it.
pub fn expand_path(origin: &str, path: &Path) -> Result<PathBuf> {
    expand_variables(path)
        .and_then(expand_tilde)
        .map_err(|cause| RequestError::Invalid(format!("cannot expand {origin} {path:?}: {cause}")).into())
}

/// Like [`expand_path`], for a `path` that loading the settings has already validated.
pub fn expand_home(path: &Path) -> PathBuf {
    expand_path("path", path).unwrap_or_else(|_| path.to_owned())
}

/// Returns the value of the environment variable `name`, unless it is unset or empty.
pub(super) fn get_path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Returns the names of the environment variables that `path` refers to.
pub(super) fn list_path_variables(path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    let record_name = |name: &str| {
        names.push(name.to_owned());
        Ok::<Option<&str>, Infallible>(None)
    };
    let Ok(_) = shellexpand::env_with_context(&path.to_string_lossy(), record_name);
    names
}

fn expand_variables(path: &Path) -> Result<PathBuf> {
    let text = path.to_string_lossy();
    // An existing path is literal, so that a store with `$` in its name stays accessible.
    if !text.contains('$') || path.exists() {
        return Ok(path.to_owned());
    }
    ensure!(path.to_str().is_some(), "it is not valid UTF-8");
    let get_value = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty()).map(Some).ok_or(());
    let expanded = shellexpand::env_with_context(&text, get_value).map_err(|error| {
        anyhow!("the variable {} is unset or empty; set it, or write $$ for a literal $", error.var_name)
    })?;
    // Syntax that was not recognised, or a variable inside a value or a default, survives the expansion.
    let is_incomplete = expanded.contains("${") || expanded.contains("$(");
    let has_nested_variable = !text.contains("$$") && !list_path_variables(Path::new(&*expanded)).is_empty();
    ensure!(
        Path::new(&*expanded).exists() || !(is_incomplete || has_nested_variable),
        "{expanded:?} is left; only $NAME, ${{NAME}} and ${{NAME:-default}} are supported, without nesting"
    );
    Ok(PathBuf::from(&*expanded))
}

fn expand_tilde(path: PathBuf) -> Result<PathBuf> {
    if let Ok(relative_path) = path.strip_prefix("~") {
        return Ok(dirs::home_dir().context("HOME is not set")?.join(relative_path));
    }
    ensure!(
        !path.as_os_str().as_encoded_bytes().starts_with(b"~") || path.exists(),
        "~user is not supported; start the path with ~/ or /"
    );
    Ok(path)
}
