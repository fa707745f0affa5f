//! Locates the user's data and configuration directories.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::paths::{expand_path, get_path_variable};

/// Returns the directory for data that belongs to no single store: the HTTP key and the other animas.
pub fn get_data_directory() -> Result<PathBuf> {
    Ok(expand_base_directory("XDG_DATA_HOME", dirs::data_dir())?.join("dormouse"))
}

/// Returns the user's configuration directory, normally `~/.config`.
pub fn get_config_directory() -> Result<PathBuf> {
    expand_base_directory("XDG_CONFIG_HOME", dirs::config_dir())
}

/// Expands `directory` if it is the value of `variable`. `dirs` ignores a relative value, as the XDG standard requires.
fn expand_base_directory(variable: &str, directory: Option<PathBuf>) -> Result<PathBuf> {
    let directory = directory.context("no home directory is known; set HOME")?;
    if get_path_variable(variable).as_ref() == Some(&directory) {
        expand_path(variable, &directory)
    } else {
        Ok(directory)
    }
}

/// Creates `directory` with mode 0700 if it is missing.
pub fn create_private_directory(directory: PathBuf) -> Result<PathBuf> {
    let result = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory);
    result.with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}

/// Returns the directory that holds one store for each anima except the default one.
pub fn get_animas_directory() -> Result<PathBuf> {
    Ok(get_data_directory()?.join("animas"))
}
