//! Creates a store with the layout that the memhtml CLI creates.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::domain::change::{Action, Change, Operation};
use crate::domain::commit_source::CommandId;
use crate::domain::format::{markup, paths};
use crate::settings::Settings;
use crate::storage::fs::DiskFullError;
use crate::storage::git::Repo;
use crate::storage::store::Store;
use crate::storage::transaction;
use crate::util::time::Time;

const GITIGNORE: &str = ".memhtml/index.db\n.memhtml/state.db\n.memhtml/index.db-*\n.memhtml/state.db-*\n";
const GITATTRIBUTES: &str = "index.html merge=ours\nsitemap.xml merge=ours\n*.html diff=html\n";
const README: &str = "<article>\n<p><mark>This repository holds an agent's memory, one fact to a file.</mark> Memories live under \
<code>projects/</code>, <code>areas/</code> and <code>resources/</code>, and move to <code>archive/</code> when their time is over. \
<code>.dormouse/</code> records why each change was made.</p>\n</article>\n";

/// Returns the store, and whether anything had to be added. Files that exist are left alone.
pub(crate) fn init_store(root: &Path, settings: Arc<Settings>, now: Time) -> Result<(Store, bool)> {
    if !root.join(".git").exists() {
        Repo::init(root).map_err(|error| DiskFullError::explain_error(error, root, 0))?;
    }
    let store = Store::open(root, settings)?;
    let directories = paths::TOP_LEVEL_DIRECTORIES.into_iter().chain([
        paths::ARCS,
        paths::INBOX,
        paths::PEOPLE,
        ".memhtml/state",
        ".memhtml/sleep",
    ]);
    let files = [
        (".gitignore", GITIGNORE.to_owned()),
        (".gitattributes", GITATTRIBUTES.to_owned()),
        ("README.html", markup::render_document("Memory", "", README)),
    ];
    let files = files
        .into_iter()
        .map(|(path, text)| (path.to_owned(), text))
        .chain(directories.map(|directory| (format!("{directory}/.gitkeep"), String::new())));
    let missing_files = files.filter(|(path, _)| !store.root().join(path).exists());
    let mut change = Change::new(Action::Written, "README.html", "a new store");
    for (path, text) in missing_files {
        change = change.with_operation(Operation::Put { path, bytes: text.into_bytes() });
    }
    let landed = transaction::commit_changes(&store, now, CommandId::Init, |_| Ok(vec![change]))?;
    Ok((store, landed.get_tip_commit().is_some()))
}
