//! Elephantasm's animas. Each is a store of its own, so nothing can cross between them.

use std::cmp::Reverse;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::{Uuid, uuid};

use crate::domain::change::{Action, Change};
use crate::domain::commit_source::CommandId;
use crate::ops;
use crate::settings::{self, Settings};
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::encoding;
use crate::util::error::RequestError;
use crate::util::redact::{redact_in_place, redact_json};
use crate::util::time::Time;

/// The configured store. The id is the same everywhere, so it survives a move or a fresh clone.
pub(crate) const DEFAULT_ID: Uuid = uuid!("d02e0000-0000-4000-8000-000000000000");
const PROFILE_PATH: &str = ".dormouse/anima.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Anima {
    pub id: Uuid,
    pub name: String,
    pub description: Option<String>,
    pub meta: Option<Map<String, Value>>,
    pub created_at: Time,
}

pub(crate) fn open(id: Uuid, settings: Arc<Settings>) -> Result<Store> {
    Store::open(&get_root(id, &settings)?, settings)
}

pub(crate) fn get_anima(id: Uuid, settings: &Settings) -> Result<Anima> {
    let root = get_root(id, settings)?;
    let profile = fs::read(root.join(PROFILE_PATH))
        .ok()
        .and_then(|bytes| serde_json::from_str::<Anima>(&encoding::decode(&bytes).ok()?).ok());
    Ok(Anima { id, ..profile.unwrap_or_else(|| build_default_profile(&root)) })
}

/// The default anima, and then the others, newest first.
pub(crate) fn list_animas(settings: &Settings) -> Result<Vec<Anima>> {
    let entries = match fs::read_dir(settings::get_animas_directory()?) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?.collect::<Result<_, _>>()?,
    };
    let ids = entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut animas: Vec<Anima> =
        ids.filter(|id| *id != DEFAULT_ID).filter_map(|id| get_anima(id, settings).ok()).collect();
    animas.sort_by_key(|anima| (Reverse(anima.created_at), anima.id));
    animas.insert(0, get_anima(DEFAULT_ID, settings)?);
    Ok(animas)
}

/// Makes the anima's store, and redacts `anima` as it is stored.
pub(crate) fn create_anima(anima: &mut Anima, settings: Arc<Settings>) -> Result<Store> {
    let conflict_error = RequestError::Conflict(format!("anima {} already exists", anima.id));
    if get_root(anima.id, &settings).is_ok() {
        return Err(conflict_error.into());
    }
    if let Some(description) = &mut anima.description {
        redact_in_place(description);
    }
    redact_in_place(&mut anima.name);
    if let Some(meta) = anima.meta.take() {
        let mut json = Value::Object(meta);
        redact_json(&mut json);
        anima.meta = serde_json::from_value(json).ok();
    }
    // Built in a temporary directory and then renamed, so that creation is atomic.
    let animas_directory = settings::get_animas_directory()?;
    let temporary_directory = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(settings::create_private_directory(animas_directory.join(".new"))?)?;
    let (store, _) = ops::init::init_store(temporary_directory.path(), settings.clone(), anima.created_at)?;
    let profile =
        Change::new(Action::Recorded, PROFILE_PATH, "a new anima").put_file(serde_json::to_vec_pretty(anima)?);
    transaction::commit_changes(&store, anima.created_at, CommandId::Anima, |_| Ok(vec![profile]))?;
    match fs::rename(temporary_directory.path(), animas_directory.join(anima.id.to_string())) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => return Err(conflict_error.into()),
        renamed => renamed.with_context(|| format!("cannot add a store to {}", animas_directory.display()))?,
    }
    open(anima.id, settings)
}

/// Returns the path of the anima's store, with symbolic links unresolved.
pub(crate) fn get_root(id: Uuid, settings: &Settings) -> Result<PathBuf> {
    if id == DEFAULT_ID {
        return Ok(settings.root.clone());
    }
    let root = settings::get_animas_directory()?.join(id.to_string());
    if !root.join(".git").exists() {
        return Err(RequestError::NotFound(format!("there is no anima {id}; GET /animas lists them")).into());
    }
    Ok(root)
}

/// Returns the profile of a store that was not created through the API: the name and creation time of `root`.
fn build_default_profile(root: &Path) -> Anima {
    let creation_time = fs::metadata(root).and_then(|metadata| metadata.created().or_else(|_| metadata.modified()));
    Anima {
        name: root.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        created_at: creation_time
            .ok()
            .and_then(|creation_time| jiff::Timestamp::try_from(creation_time).ok())
            .map(Time::from)
            .unwrap_or_default(),
        ..Anima::default()
    }
}
