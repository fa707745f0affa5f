//! The state that HTTP handlers share: the daemon, its stores, and the limit on blocking tasks.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::auth;
use super::http_error::HttpError;
use super::ingest_queue::IngestQueue;
use crate::ops::{animas, recover_store};
use crate::server::daemon_handle::DaemonHandle;
use crate::storage::store::Store;
use crate::storage::watcher::Watcher;

/// Each task holds a repository and two databases open, so this bounds threads and file descriptors.
const MAX_BLOCKING_TASKS: usize = 32;
const MAX_WATCHED_ANIMAS: usize = 8;
/// An index of about a thousand memories. Below it, scanning the tree for each request is as quick as watching.
const MIN_WATCHED_INDEX_BYTES: u64 = 1024 * 1024;

#[derive(Clone)]
pub(crate) struct AppState(Arc<AppStateInner>);

struct AppStateInner {
    daemon: Arc<DaemonHandle>,
    bound_address: SocketAddr,
    path_prefix: String,
    ingest_queue: IngestQueue,
    blocking_permits: Arc<Semaphore>,
    /// An LRU cache, with the most recently used last.
    watchers: Mutex<VecDeque<(Uuid, Watcher)>>,
}

impl AppState {
    pub(crate) fn new(daemon: Arc<DaemonHandle>, bound_address: SocketAddr, path_prefix: String) -> Result<Self> {
        let ingest_queue = IngestQueue::start(daemon.clone())?;
        Ok(Self(Arc::new(AppStateInner {
            daemon,
            bound_address,
            path_prefix,
            ingest_queue,
            blocking_permits: Arc::new(Semaphore::new(MAX_BLOCKING_TASKS)),
            watchers: Mutex::default(),
        })))
    }

    pub(crate) fn daemon(&self) -> &DaemonHandle {
        &self.0.daemon
    }

    pub(crate) fn bound_address(&self) -> SocketAddr {
        self.0.bound_address
    }

    /// Returns the secret path, such as `/3f9c…`, to which browser cookies are scoped. Every route is also served below it.
    pub(crate) fn get_path_prefix(&self) -> &str {
        &self.0.path_prefix
    }

    pub(crate) fn ingest_queue(&self) -> &IngestQueue {
        &self.0.ingest_queue
    }

    pub(crate) fn is_valid_key(&self, candidate: &str) -> Result<bool> {
        Ok(auth::matches_secret(candidate, &auth::load_key(&self.daemon().settings())?))
    }

    /// Runs blocking work on a thread of its own. A panic fails only this request.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        task: impl FnOnce(&AppState) -> Result<T, HttpError> + Send + 'static,
    ) -> Result<T, HttpError> {
        let state = self.clone();
        let permit = self.0.blocking_permits.clone().acquire_owned().await?;
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            task(&state)
        })
        .await?
    }

    /// Opens the store of `anima` for reading. The daemon watches the default store; other large ones are watched here.
    pub(crate) fn open_store(&self, anima: Uuid) -> Result<Store> {
        if anima == animas::DEFAULT_ID {
            return self.daemon().open_recovered_store();
        }
        let store = animas::open(anima, self.daemon().settings())?;
        recover_store(&store, self.daemon().now())?;
        if store.get_data_path("index.db").metadata().is_ok_and(|index| index.len() >= MIN_WATCHED_INDEX_BYTES) {
            self.watch_store(anima, &store)?;
        }
        Ok(store)
    }

    /// Starts a watcher for `store` unless it has one, and evicts the least recently used watcher at the limit.
    fn watch_store(&self, anima: Uuid, store: &Store) -> Result<()> {
        let mut watchers = self.0.watchers.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = if let Some(index) = watchers.iter().position(|(id, _)| *id == anima)
            && let Some(entry) = watchers.remove(index)
        {
            entry
        } else {
            (anima, Watcher::start(store.root().to_owned(), store.settings.clone(), || {})?)
        };
        if watchers.len() == MAX_WATCHED_ANIMAS {
            watchers.pop_front();
        }
        watchers.push_back(entry);
        Ok(())
    }
}
