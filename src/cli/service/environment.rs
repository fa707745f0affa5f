//! The unit's `EnvironmentFile=`. A user unit inherits the service manager's variables, not the shell's.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::settings;
use crate::util::error::RequestError;

const FILE_HEADER: &str =
    "# Variables of dormouse.service, one per line. `dormouse service install` updates this file.\n";

/// The variables that the daemon or its libraries read, in addition to those that the settings name.
const VARIABLE_NAMES: &[&str] = &[
    "ALL_PROXY",
    "ANTHROPIC_API_KEY",
    "DORMOUSE_LOG",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "HUGGINGFACE_HUB_CACHE",
    "NO_PROXY",
    "OPENAI_API_KEY",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TRANSFORMERS_OFFLINE",
    "TZ",
    "TZDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// The file is not in the configuration directory, because it holds keys and users often publish that directory.
pub(super) fn get_file_path() -> Result<PathBuf> {
    Ok(settings::get_data_directory()?.join("service.env"))
}

/// Saves the variables that affect the daemon, with mode 0600, and returns the names of all variables in the file.
///
/// A saved variable that is now unset is retained, so that reinstalling from another shell loses no key.
pub(super) fn save_variables(path: &Path, configured_names: &[String]) -> Result<Vec<String>> {
    let mut assignments = read_assignments(path)?;
    for (name, value) in std::env::vars_os() {
        let Some(name) = name.to_str().filter(|name| is_relevant(name, configured_names)) else { continue };
        let value = value.to_str().filter(|value| !value.contains(['\n', '\r'])).ok_or_else(|| {
            RequestError::Invalid(format!("cannot save {name} for the service: its value is not one line of UTF-8"))
        })?;
        assignments.insert(name.to_owned(), quote_value(value));
    }
    let lines: String = assignments.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    let mut file = tempfile::NamedTempFile::new_in(settings::create_private_directory(path.with_file_name(""))?)?;
    write!(file, "{FILE_HEADER}{lines}")?;
    file.as_file().sync_all()?;
    file.persist(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(assignments.into_keys().collect())
}

fn is_relevant(name: &str, configured_names: &[String]) -> bool {
    settings::is_setting_variable(name)
        || name.starts_with("HF_")
        || VARIABLE_NAMES.contains(&name)
        || configured_names.iter().any(|configured_name| configured_name == name)
}

/// Returns the file's values by name, still quoted.
fn read_assignments(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        result => result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with(['#', ';']));
    let assignments = lines.filter_map(|line| line.split_once('='));
    Ok(assignments.map(|(name, value)| (name.trim_end().to_owned(), value.to_owned())).collect())
}

/// Quotes `value` as systemd.exec(5) specifies, which is also the syntax of a POSIX shell.
fn quote_value(value: &str) -> String {
    format!("\"{}\"", super::escape_characters(value, &['"', '\\', '`', '$']))
}
