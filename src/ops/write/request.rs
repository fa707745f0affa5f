//! Validates and redacts a caller's description of a memory, and turns it into a draft.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::prose;
use crate::domain::format::workspace::Workspace;
use crate::domain::format::{
    self, ContentHash, Draft, Memory, MemoryType, ParsedMemory, TaskStatus, entity, meta, paths,
};
use crate::ops::{build_invalid_error, parse_enum};
use crate::storage::index::WorkspaceDirectories;
use crate::util::error::RequestError;
use crate::util::redact::{find_credential, redact};
use crate::util::text::{collapse_whitespace, strip_control_sequences, truncate_at_word};
use crate::util::time::{Time, Zone};

pub(crate) const MAX_TEXT_BYTES: usize = 256 * 1024;
const MAX_FIELD_BYTES: usize = 1000;
const MAX_LABELS: usize = 100;
const MAX_SEGMENT_BYTES: usize = 200;
const DERIVED_TITLE_CHARACTERS: usize = 80;

/// Takes the keys of both `memhtml apply` and `memory_write`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["title", "memory_type"]))]
pub(crate) struct NewMemory {
    #[schemars(skip)]
    pub op: Option<String>,
    /// A few words that name the fact.
    pub title: Option<String>,
    /// episodic, semantic, procedural, agent_insight, user_preference, error_pattern, verdict, precedent or task.
    #[serde(alias = "type")]
    pub memory_type: Option<String>,
    /// Plain text. Its first sentence is the claim, and should stand alone. Give this or article_html.
    pub body: Option<String>,
    /// The inside of the article, with the claim in one <mark> in its first paragraph.
    pub article_html: Option<String>,
    /// Where to put the file. Leave it out to have the memory filed by type, workspace and tag.
    pub path: Option<String>,
    /// Refuse a malformed path instead of ignoring it.
    pub strict_path: Option<bool>,
    /// The project that it belongs to.
    pub workspace: Option<String>,
    #[serde(default, alias = "tag", deserialize_with = "deserialize_one_or_many")]
    pub tags: Option<Vec<String>>,
    /// Each as type:name, such as "person:Ines Moro".
    #[serde(default, alias = "entity", deserialize_with = "deserialize_one_or_many")]
    pub entities: Option<Vec<String>>,
    /// 1 to 10; 5 if absent. From 8 it never decays.
    #[serde(default, deserialize_with = "deserialize_whole_number")]
    pub importance: Option<i64>,
    /// 0 to 1; 1 if absent.
    pub confidence: Option<f64>,
    pub session_id: Option<String>,
    pub prompt_id: Option<String>,
    pub turn_uuid: Option<String>,
    /// When it happened or became true, if not now (ISO 8601).
    pub at: Option<String>,
    /// For a task: todo, doing, blocked or done.
    pub status: Option<String>,
    /// A date or time (ISO 8601).
    pub due: Option<String>,
}

fn deserialize_one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Labels {
        One(String),
        Many(Vec<String>),
    }
    Ok(Option::deserialize(deserializer)?.map(|labels| match labels {
        Labels::One(label) => vec![label],
        Labels::Many(labels) => labels,
    }))
}

/// Accepts `7.0`, which JSON does not tell from `7` and which data frame libraries write.
fn deserialize_whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(number) if number.fract() != 0.0 => {
            Err(serde::de::Error::custom(format!("expected a whole number, got {number}")))
        }
        number => Ok(number.map(|number| number as i64)),
    }
}

/// A request that passed every check which needs no store.
pub(crate) struct PreparedMemory {
    pub draft: Draft,
    /// The draft as it will be read back, at its preferred path.
    pub memory: Memory,
    /// Whether the caller chose that path, so that no other may be allocated.
    pub is_path_fixed: bool,
    /// The article as plain text.
    pub text: String,
    pub workspace: Option<Workspace>,
}

impl PreparedMemory {
    /// Moves it into the directory that the store has for its workspace, and records that workspace.
    pub(crate) fn assign_project(&mut self, directories: &mut WorkspaceDirectories<'_>, zone: &Zone) -> Result<()> {
        let Some(workspace) = self.workspace.clone() else { return Ok(()) };
        let project = directories.reserve_directory(workspace)?;
        if !self.is_path_fixed {
            self.memory.path = self.draft.get_preferred_path(Some(&project.directory), zone);
        }
        let meta_count = self.draft.metas.len();
        self.draft.set_project(&project, &self.memory.path);
        let added_metas =
            self.draft.metas[meta_count..].iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        self.memory.metas = self.memory.metas.iter().cloned().chain(added_metas).collect();
        Ok(())
    }

    /// Adds a qualifier if `is_taken` holds for its content hash.
    pub(crate) fn make_hash_unique(
        &mut self,
        zone: &Zone,
        is_taken: impl FnMut(&ContentHash) -> Result<bool>,
    ) -> Result<()> {
        let workspace_name = self.memory.get_meta(meta::WORKSPACE).or(self.memory.get_workspace());
        let hash =
            self.draft.make_hash_unique(workspace_name, self.memory.get_effective_time().to_date(zone), is_taken)?;
        if hash != self.memory.hash {
            self.memory = self.draft.to_parsed(&self.memory.path)?.memory;
        }
        Ok(())
    }
}

impl NewMemory {
    /// Takes from `defaults` what this one leaves out, of the fields that a batch can share.
    #[must_use]
    pub(crate) fn with_defaults(self, defaults: &Self) -> Self {
        let defaults = defaults.clone();
        Self {
            title: self.title.or(defaults.title),
            memory_type: self.memory_type.or(defaults.memory_type),
            workspace: self.workspace.or(defaults.workspace),
            tags: self.tags.or(defaults.tags),
            entities: self.entities.or(defaults.entities),
            importance: self.importance.or(defaults.importance),
            confidence: self.confidence.or(defaults.confidence),
            session_id: self.session_id.or(defaults.session_id),
            prompt_id: self.prompt_id.or(defaults.prompt_id),
            turn_uuid: self.turn_uuid.or(defaults.turn_uuid),
            at: self.at.or(defaults.at),
            ..self
        }
    }

    pub(crate) fn prepare(&self, now: Time, zone: &Zone) -> Result<PreparedMemory> {
        if self.op.as_deref().is_some_and(|op| op != "write") {
            return Err(build_invalid_error("the only op is \"write\""));
        }
        let kind =
            self.memory_type.as_deref().map_or(Ok(MemoryType::Semantic), |name| parse_enum("memory type", name))?;
        if kind == MemoryType::Arc {
            return Err(build_invalid_error("only a sleep cycle writes an arc; choose another type"));
        }
        let title = sanitize_field("title", self.title.as_deref())?;
        let mut draft =
            Draft::new(kind, title.as_deref().unwrap_or("untitled"), self.render_article(title.as_deref())?, now);
        if self.importance.is_some_and(|importance| !(1..=10).contains(&importance)) {
            return Err(build_invalid_error("importance must be from 1 to 10"));
        }
        if self.confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
            return Err(build_invalid_error("confidence must be from 0 to 1"));
        }
        draft.importance = self.importance.map(|importance| importance as u8);
        draft.confidence = self.confidence;
        draft.tags = sanitize_labels("tag", self.tags.as_deref())?;
        draft.entities = sanitize_labels("entity", self.entities.as_deref())?;
        draft.entities.retain(|name| entity::normalize_entity(name) != "person:");
        draft.metas = self.build_metas(kind, zone)?;

        let ParsedMemory { mut memory, text, .. } = validate_draft(&draft)?;
        if title.is_none() {
            draft.title = truncate_at_word(memory.claim.trim_end_matches(['.', '。']), DERIVED_TITLE_CHARACTERS);
            memory = validate_draft(&draft)?.memory;
        }
        let requested_path = self.get_requested_path()?;
        let workspace = sanitize_field("workspace", self.workspace.as_deref())?.map(|name| Workspace::from_name(&name));
        let is_path_fixed = requested_path.is_some();
        memory.path = requested_path.unwrap_or_else(|| draft.get_preferred_path(None, zone));
        Ok(PreparedMemory { draft, memory, is_path_fixed, text, workspace })
    }

    fn render_article(&self, title: Option<&str>) -> Result<String> {
        let [body, html] =
            [&self.body, &self.article_html].map(|text| text.as_deref().filter(|text| !text.trim().is_empty()));
        if body.or(html).is_some_and(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(build_invalid_error(
                "the text is over the limit of 256 KB; a memory is one fact, and `dormouse import` takes documents",
            ));
        }
        match (body, html) {
            (Some(body), None) => prose::render_article(&sanitize_text(body), title),
            (None, Some(html)) => {
                let html = sanitize_text(html).trim().to_owned();
                format::validate_article(&html).map_err(build_invalid_memory_error)?;
                Ok(html)
            }
            _ => Err(build_invalid_error(
                "a memory needs some text: give it as the body or as article_html, but not both",
            )),
        }
    }

    fn build_metas(&self, kind: MemoryType, zone: &Zone) -> Result<Vec<(&'static str, String)>> {
        let status = match (kind, self.status.as_deref()) {
            (MemoryType::Task, status) => {
                Some(status.map_or(Ok(TaskStatus::Todo), |name| parse_enum("task status", name))?)
            }
            (_, None) => None,
            (_, Some(_)) => return Err(build_invalid_error("only a task has a status")),
        };
        let metas = [
            (meta::SESSION, sanitize_field("session_id", self.session_id.as_deref())?),
            (meta::PROMPT, sanitize_field("prompt_id", self.prompt_id.as_deref())?),
            (meta::TURN, sanitize_field("turn_uuid", self.turn_uuid.as_deref())?),
            (meta::VALID_FROM, normalize_time("at", self.at.as_deref(), zone)?),
            (meta::DUE, normalize_time("due", self.due.as_deref(), zone)?),
            (meta::TASK_STATUS, status.map(|status| status.to_string())),
        ];
        Ok(metas.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    fn get_requested_path(&self) -> Result<Option<String>> {
        let Some(path) = sanitize_field("path", self.path.as_deref())? else { return Ok(None) };
        let path = path.trim_start_matches('/');
        let is_usable = paths::is_memory(path)
            && !paths::is_archived(path)
            && !path.contains(['#', '\\'])
            && path.split('/').all(|segment| segment.len() <= MAX_SEGMENT_BYTES);
        if !is_usable && self.strict_path == Some(true) {
            return Err(build_invalid_error(
                "the path must be an .html file under projects/, areas/ or resources/, with no . or .. in it",
            ));
        }
        Ok(is_usable.then(|| path.to_owned()))
    }
}

fn build_invalid_memory_error(cause: impl std::fmt::Display) -> anyhow::Error {
    RequestError::Invalid(format!("that is not a valid memory: {cause}")).into()
}

fn validate_draft(draft: &Draft) -> Result<ParsedMemory> {
    let parsed = draft.to_parsed(&format!("{}/new.html", paths::INBOX)).map_err(build_invalid_memory_error)?;
    // Tags and character references can hide a credential from the pass over the markup.
    let credential_error =
        find_credential(&parsed.text).map(|rule| format!("its markup splits a credential ({rule}); take that out"));
    parsed
        .memhtml_warning
        .clone()
        .or(credential_error)
        .map_or(Ok(parsed), |cause| Err(build_invalid_memory_error(cause)))
}

/// Redacted, with LF line ends and no other control characters but tabs.
fn sanitize_text(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    redact(&strip_control_sequences(&text)).into_owned()
}

/// One redacted line; `None` if blank.
pub(crate) fn sanitize_field(name: &str, value: Option<&str>) -> Result<Option<String>> {
    if value.is_some_and(|value| value.len() > MAX_FIELD_BYTES) {
        return Err(build_invalid_error(format!("the {name} is over the limit of {MAX_FIELD_BYTES} bytes")));
    }
    Ok(value.map(|value| collapse_whitespace(&sanitize_text(value))).filter(|value| !value.is_empty()))
}

fn sanitize_labels(name: &str, values: Option<&[String]>) -> Result<Vec<String>> {
    let values = values.unwrap_or_default();
    if values.len() > MAX_LABELS {
        return Err(build_invalid_error(format!(
            "a memory may have at most {MAX_LABELS} tags and {MAX_LABELS} entities"
        )));
    }
    let mut labels = Vec::new();
    for label in values {
        if let Some(label) = sanitize_field(name, Some(label))?
            && !labels.contains(&label)
        {
            labels.push(label);
        }
    }
    Ok(labels)
}

/// Returns `value` in the time syntax of the file format. A date without a time stays a date.
fn normalize_time(name: &str, value: Option<&str>, zone: &Zone) -> Result<Option<String>> {
    let Some(value) = sanitize_field(name, value)? else { return Ok(None) };
    let time: Time = value.parse().map_err(|cause| build_invalid_error(format!("{name}: {cause}")))?;
    Ok(Some(time.resolve_unless_date(zone).to_file_string()))
}
