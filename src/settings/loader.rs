//! Loads and validates the settings. In rising precedence: defaults, file, environment variables and flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use config::{Config, Environment, File, FileFormat};

use super::Settings;
use super::directories::get_config_directory;
use super::embeddings::EmbeddingProvider;
use super::paths::{expand_path, get_path_variable, list_path_variables};
use super::schedule::Schedule;
use crate::util::encoding::decode;
use crate::util::error::RequestError;
use crate::util::text::collapse_whitespace;

/// The variables that locate the cache and the token of the model hub.
const HUB_PATH_VARIABLES: [&str; 5] =
    ["HF_HOME", "HF_HUB_CACHE", "HF_TOKEN_PATH", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"];

/// The flags that say where settings come from. The daemon keeps them, to load again on SIGHUP.
#[derive(Clone, Debug, Default)]
pub struct SettingsLoader {
    pub config: Option<PathBuf>,
    pub root: Option<PathBuf>,
}

impl SettingsLoader {
    /// Returns the path of the settings file, if there is one.
    pub fn find_file(&self) -> Result<Option<PathBuf>> {
        match &self.config {
            Some(file) => expand_path("--config", file).map(Some),
            None if dirs::config_dir().is_none() => Ok(None),
            None => Ok(Some(get_config_directory()?.join("dormouse/config.toml")).filter(|file| file.exists())),
        }
    }

    /// Returns the names of the environment variables that the settings refer to, for keys or in paths.
    pub fn list_referenced_variables(&self) -> Result<Vec<String>> {
        let settings = load_layered_settings(self.find_file()?.as_deref())?;
        let base_directories = ["XDG_CONFIG_HOME", "XDG_DATA_HOME"].into_iter().filter_map(get_path_variable);
        let paths = list_input_paths(&settings).into_iter().map(|(_, path)| path).chain(base_directories);
        let key_names =
            [&settings.embeddings.api_key_env, &settings.llm.api_key_env].map(|name| name.trim().to_owned());
        Ok(paths.flat_map(|path| list_path_variables(&path)).chain(key_names).collect())
    }

    pub fn load(&self) -> Result<Settings> {
        let file = self.find_file()?;
        if let Some(missing_file) = file.as_ref().filter(|file| !file.exists()) {
            return Err(RequestError::Invalid(format!(
                "cannot read {}: no such file; create it, or leave out --config",
                missing_file.display()
            ))
            .into());
        }
        let mut settings = load_layered_settings(file.as_deref()).and_then(validate_settings).map_err(|error| {
            let file_hint = file.as_ref().map_or(String::new(), |file| format!("{} or ", file.display()));
            RequestError::Invalid(collapse_whitespace(&format!(
                "bad setting: {error:#}; fix it in {file_hint}the DORMOUSE_* variables"
            )))
        })?;
        settings.root = std::path::absolute(self.resolve_root(&settings.root, file.as_deref())?)?;
        Ok(settings)
    }

    /// Returns the expanded root of the highest precedence. `file_root` is the value of `root` in `file`.
    fn resolve_root(&self, file_root: &Path, file: Option<&Path>) -> Result<PathBuf> {
        if let Some(root) = &self.root {
            return expand_path("--root", root);
        }
        if let Some(root) = get_path_variable("DORMOUSE_ROOT") {
            return expand_path("DORMOUSE_ROOT", &root);
        }
        if let Some(directory) = file.and_then(Path::parent).filter(|_| !file_root.as_os_str().is_empty()) {
            // A relative root in a file means the same directory wherever the command is run.
            return Ok(directory.join(expand_path("root", file_root)?));
        }
        match get_path_variable("MEMHTML_ROOT") {
            Some(root) => expand_path("MEMHTML_ROOT", &root),
            None => expand_path("the default root", "~/memhtml".as_ref()),
        }
    }
}

/// Returns the unexpanded paths of sources and models that `settings` uses, each with its setting or variable.
fn list_input_paths(settings: &Settings) -> Vec<(&'static str, PathBuf)> {
    let transcripts = settings.sources.transcripts.iter().map(|path| ("sources.transcripts", path.clone()));
    let markdown = settings.sources.markdown.iter().map(|path| ("sources.markdown", path.clone()));
    let mut paths: Vec<_> = transcripts.chain(markdown).collect();
    if settings.embeddings.provider == EmbeddingProvider::Local {
        paths.push(("embeddings.model", settings.embeddings.model.trim().into()));
        paths.extend(HUB_PATH_VARIABLES.into_iter().filter_map(|name| Some((name, get_path_variable(name)?))));
    }
    paths
}

fn load_layered_settings(file: Option<&Path>) -> Result<Settings> {
    let mut builder = Config::builder();
    if let Some(file) = file {
        let bytes = std::fs::read(file).context("cannot read the file")?;
        let text = decode(&bytes)?.replace("\r\n", "\n").replace('\r', "\n");
        // A no-break space looks like an ordinary one, and the error of the TOML parser does not identify it.
        let has_no_break_space_in_key =
            |line: &'_ str| line.split(['"', '\'', '#']).next().is_some_and(|key| key.contains('\u{a0}'));
        if let Some(index) = text.lines().position(has_no_break_space_in_key) {
            bail!("line {} has a no-break space where TOML needs an ordinary one", index + 1);
        }
        builder = builder.add_source(File::from_str(&text, FileFormat::Toml));
    }
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| is_setting_variable(name));
    let environment =
        Environment::with_prefix("DORMOUSE").prefix_separator("_").separator("__").source(Some(variables.collect()));
    Ok(builder.add_source(environment).build()?.try_deserialize()?)
}

/// Whether `name` has the form `DORMOUSE_SECTION__KEY`. Other `DORMOUSE_*` variables are ignored.
pub fn is_setting_variable(name: &str) -> bool {
    name.to_ascii_uppercase().starts_with("DORMOUSE_") && name.contains("__")
}

/// Validates `settings`, and expands `embeddings.model` if it is a path.
fn validate_settings(mut settings: Settings) -> Result<Settings> {
    for (origin, path) in list_input_paths(&settings) {
        expand_path(origin, &path)?;
    }
    if settings.embeddings.provider == EmbeddingProvider::Local {
        let model = expand_path("embeddings.model", settings.embeddings.model.trim().as_ref())?;
        settings.embeddings.model = model.to_string_lossy().into_owned();
    }
    Schedule::new(&settings.schedule)?;
    settings.llm.validate()?;
    settings.sources.validate()?;
    if ![settings.decay.episode_days, settings.decay.fact_days].iter().all(|days| (1.0..=36_500.0).contains(days)) {
        bail!("decay.episode_days and decay.fact_days must be from 1 to 36500");
    }
    if settings.retention.daily_percent > 100 {
        bail!("retention.daily_percent must be from 0 to 100");
    }
    Ok(settings)
}
