//! Keeps the index synchronised with the working files. Events are only hints about where to look.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::domain::format::paths;
use crate::settings::Settings;
use crate::storage::store::{LockKind, Store};
use crate::storage::store_identity::StoreIdentity;
use crate::util::allocator;

/// Long enough to take a save, or many files of a pull, as one batch.
const BATCH_WINDOW: Duration = Duration::from_millis(40);
const LARGE_BATCH_PATH_COUNT: usize = 200;
const RETRY_DELAY: Duration = Duration::from_secs(30);
/// How often the store's identity is checked without an event, and how soon a missing store is opened again.
const IDENTITY_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Why [`watch_store`] returned.
enum WatchExitReason {
    Stopped,
    /// The store, its index or its lock file was moved, deleted or replaced.
    StoreReplaced,
}

enum WatcherMessage {
    Event(notify::Result<notify::Event>),
    Stop,
}

/// Stops when dropped. Whenever it is not watching the tree, readers scan the tree themselves.
pub(crate) struct Watcher(Sender<WatcherMessage>);

impl Watcher {
    /// Watches the store at `root`. `on_change` runs after each full scan and each batch that touched memories.
    pub(crate) fn start(root: PathBuf, settings: Arc<Settings>, on_change: impl Fn() + Send + 'static) -> Result<Self> {
        let (sender, messages) = mpsc::channel();
        let events = sender.clone();
        let run = move || run_watcher(&root, &settings, &events, &messages, &on_change);
        std::thread::Builder::new().name("watcher".to_owned()).spawn(run)?;
        Ok(Self(sender))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // The thread may have ended already.
        let _ = self.0.send(WatcherMessage::Stop);
    }
}

/// Watches the store at `root` until it is told to stop, reopening the store after a failure or a replacement.
fn run_watcher(
    root: &Path,
    settings: &Arc<Settings>,
    events: &Sender<WatcherMessage>,
    messages: &Receiver<WatcherMessage>,
    on_change: &dyn Fn(),
) {
    let mut last_failure = String::new();
    loop {
        let (delay, error) = match Store::open(root, settings.clone()) {
            Ok(store) => match watch_store(root, &store, events, messages, on_change) {
                Ok(WatchExitReason::Stopped) => return,
                Ok(WatchExitReason::StoreReplaced) => (IDENTITY_CHECK_INTERVAL, None),
                Err(error) => (RETRY_DELAY, Some(error)),
            },
            Err(error) => (IDENTITY_CHECK_INTERVAL, Some(error)),
        };
        if let Some(error) = error {
            let failure = format!("{error:#}");
            if failure != last_failure {
                tracing::warn!("not watching for now, so each command scans the tree instead: {failure}");
            }
            last_failure = failure;
        }
        if receive_messages(messages, delay).any(|message| matches!(message, WatcherMessage::Stop)) {
            return;
        }
    }
}

fn receive_messages(messages: &Receiver<WatcherMessage>, window: Duration) -> impl Iterator<Item = WatcherMessage> {
    let deadline = Instant::now() + window;
    std::iter::from_fn(move || messages.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok())
}

/// `configured_root` is the path by which `store` was opened.
fn watch_store(
    configured_root: &Path,
    store: &Store,
    events: &Sender<WatcherMessage>,
    messages: &Receiver<WatcherMessage>,
    on_change: &dyn Fn(),
) -> Result<WatchExitReason> {
    let mut identity = StoreIdentity::capture(configured_root, store);
    let root = store.root();
    let events = events.clone();
    // By default our own reads would raise events, and links out of the store would be followed.
    let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
    let mut watcher = RecommendedWatcher::new(move |event| _ = events.send(WatcherMessage::Event(event)), config)?;
    watcher.watch(root, RecursiveMode::NonRecursive)?;
    let list_top_directories = || paths::TOP_LEVEL_DIRECTORIES.iter().map(|name| root.join(name));
    for directory in list_top_directories() {
        watch_directory(&mut watcher, &directory)?;
    }
    store.open_scanned_index()?;
    identity.add_file(store.get_data_path("index.db"));
    if !identity.is_current() {
        return Ok(WatchExitReason::StoreReplaced);
    }
    let _watch_lock = store.lock(LockKind::Watch)?;
    identity.add_lock(store, LockKind::Watch);
    on_change();
    // The first scan, or a pull, takes far more memory than waiting does.
    let mut should_release_memory = true;
    loop {
        if should_release_memory {
            allocator::release_free_memory();
        }
        // Moving a parent directory or deleting the lock file raises no event, hence the timeout.
        let first = messages.recv_timeout(IDENTITY_CHECK_INTERVAL).ok();
        let batch =
            first.into_iter().flat_map(|first| std::iter::once(first).chain(receive_messages(messages, BATCH_WINDOW)));
        let mut dirty_paths: BTreeSet<PathBuf> = BTreeSet::new();
        for message in batch {
            match message {
                WatcherMessage::Stop => return Ok(WatchExitReason::Stopped),
                WatcherMessage::Event(Ok(event)) if event.need_rescan() => dirty_paths.extend(list_top_directories()),
                WatcherMessage::Event(Ok(event)) => dirty_paths.extend(event.paths),
                WatcherMessage::Event(Err(error)) if is_not_found(&error) => {}
                WatcherMessage::Event(Err(error)) => return Err(error.into()),
            }
        }
        if !identity.is_current() {
            return Ok(WatchExitReason::StoreReplaced);
        }
        should_release_memory = dirty_paths.len() >= LARGE_BATCH_PATH_COUNT;
        let is_in_top_directory =
            |path: &&str| paths::TOP_LEVEL_DIRECTORIES.contains(&path.split('/').next().unwrap_or(path));
        let dirty_paths: Vec<&str> = dirty_paths
            .iter()
            .filter_map(|path| path.strip_prefix(root).ok()?.to_str())
            .filter(is_in_top_directory)
            .collect();
        if !dirty_paths.is_empty() {
            // A file written to a new directory before its watch exists raises no event, so watch first, then scan.
            for path in &dirty_paths {
                watch_directory(&mut watcher, &root.join(path))?;
            }
            // A landing indexes its own files, so waiting for it saves reading them twice.
            drop(store.lock(LockKind::Write)?);
            store.retry_after_rebuild(|| store.open_index()?.refresh_paths(&dirty_paths))?;
            on_change();
        }
    }
}

fn watch_directory(watcher: &mut RecommendedWatcher, path: &Path) -> notify::Result<()> {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Ok(());
    }
    watcher
        .watch(path, RecursiveMode::Recursive)
        .or_else(|error| if is_not_found(&error) { Ok(()) } else { Err(error) })
}

fn is_not_found(error: &notify::Error) -> bool {
    matches!(error.kind, notify::ErrorKind::PathNotFound | notify::ErrorKind::WatchNotFound)
        || matches!(&error.kind, notify::ErrorKind::Io(error) if error.kind() == std::io::ErrorKind::NotFound)
}
