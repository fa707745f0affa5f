//! The `[sources]` settings.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};

use super::paths::expand_home;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSettings {
    #[serde(deserialize_with = "deserialize_directory_list")]
    pub transcripts: Vec<PathBuf>,
    #[serde(deserialize_with = "deserialize_directory_list")]
    pub markdown: Vec<PathBuf>,
    pub gate_threshold: f64,
    pub event_days: u32,
}

impl Default for SourceSettings {
    fn default() -> Self {
        Self { transcripts: Vec::new(), markdown: Vec::new(), gate_threshold: 10.0, event_days: 30 }
    }
}

impl SourceSettings {
    pub fn validate(&self) -> Result<()> {
        // A daemon's working directory is not the user's.
        let are_absolute = [&self.transcripts, &self.markdown]
            .iter()
            .flat_map(|list| expand_directories(list))
            .all(|directory| directory.is_absolute());
        ensure!(are_absolute, "the directories in sources.transcripts and sources.markdown must start with / or ~/");
        ensure!(self.gate_threshold > 0.0, "sources.gate_threshold must be above 0");
        Ok(())
    }
}

pub(crate) fn expand_directories(directories: &[PathBuf]) -> Vec<PathBuf> {
    directories.iter().map(|directory| expand_home(directory)).collect()
}

/// Accepts a list, or one string of directories joined as in `PATH`, for environment variables.
fn deserialize_directory_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a list of directories")]
    enum DirectoryListInput {
        Listed(Vec<PathBuf>),
        Joined(String),
    }
    Ok(match DirectoryListInput::deserialize(deserializer)? {
        DirectoryListInput::Listed(directories) => directories,
        DirectoryListInput::Joined(text) => {
            std::env::split_paths(&text).filter(|directory| !directory.as_os_str().is_empty()).collect()
        }
    })
}
