//! The settings structs and their defaults. `config/dormouse.toml` documents each setting.

mod directories;
pub mod embeddings;
pub(crate) mod llm;
mod loader;
mod paths;
pub(crate) mod schedule;
pub(crate) mod sources;

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use crate::settings::embeddings::EmbeddingSettings;
use crate::settings::llm::LlmSettings;
use crate::settings::sources::SourceSettings;
use crate::util::time::Zone;
use crate::util::tokenize::fold_case;

pub use directories::{create_private_directory, get_animas_directory, get_config_directory, get_data_directory};
pub use loader::{SettingsLoader, is_setting_variable};
pub use paths::{expand_home, expand_path};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Always set once loaded.
    pub root: PathBuf,
    pub schedule: ScheduleSettings,
    pub cycle: CycleSettings,
    pub decay: DecaySettings,
    pub retention: RetentionSettings,
    pub embeddings: EmbeddingSettings,
    pub llm: LlmSettings,
    pub sources: SourceSettings,
    pub http: HttpSettings,
}

impl Settings {
    /// Returns the time zone in which the user's days are counted.
    pub fn get_zone(&self) -> &Zone {
        &self.schedule.timezone
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleSettings {
    pub cron: String,
    pub timezone: Zone,
}

impl Default for ScheduleSettings {
    fn default() -> Self {
        Self { cron: "0 3 * * *".to_owned(), timezone: Zone::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CycleSettings {
    #[serde(deserialize_with = "deserialize_case_insensitive")]
    pub landing: LandingMode,
    pub intake_edits: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LandingMode {
    #[default]
    Auto,
    Review,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DecaySettings {
    pub episode_days: f64,
    pub fact_days: f64,
}

impl Default for DecaySettings {
    fn default() -> Self {
        Self { episode_days: 90.0, fact_days: 730.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSettings {
    pub archive_facts: bool,
    pub grace_days: u32,
    pub daily_percent: u32,
}

impl Default for RetentionSettings {
    fn default() -> Self {
        Self { archive_facts: false, grace_days: 30, daily_percent: 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    pub listen: String,
    /// If empty, a key is generated.
    pub key: String,
    /// Additional host names that are accepted in the `Host` header.
    pub hosts: Vec<String>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { listen: "127.0.0.1:7373".to_owned(), key: String::new(), hosts: Vec::new() }
    }
}

/// Reads a keyword such as `review` whatever its case and padding.
pub fn deserialize_case_insensitive<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    let keyword = fold_case(String::deserialize(deserializer)?.trim());
    T::deserialize(StringDeserializer::new(keyword))
}
