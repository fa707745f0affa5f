//! The state that the daemon's threads share: settings, clock, the worker's queue and the stop flag.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, mpsc};

use anyhow::Result;
use sd_notify::NotifyState;

use super::systemd::notify_systemd;
use crate::ops::recover_store;
use crate::settings::{Settings, SettingsLoader};
use crate::storage::store::Store;
use crate::util::time::{Clock, Time};

pub(crate) enum WorkerRequest {
    Tick,
    RunCycle(PathBuf),
    StoreChanged(PathBuf),
    /// The store at this path is no longer the one that was polled.
    StoreReplaced(PathBuf),
}

pub(crate) struct DaemonHandle {
    settings: RwLock<Arc<Settings>>,
    /// The daemon's clock minus the wall clock. `--now` sets the start time, and the clock advances from there.
    clock_offset_seconds: i64,
    request_sender: mpsc::Sender<WorkerRequest>,
    /// The roots of the stores whose requested cycle is queued or running.
    pending_cycle_roots: RwLock<Vec<PathBuf>>,
    stop_requested: AtomicBool,
}

impl DaemonHandle {
    pub(crate) fn new(settings: Arc<Settings>, clock: Clock, request_sender: mpsc::Sender<WorkerRequest>) -> Self {
        Self {
            settings: RwLock::new(settings),
            clock_offset_seconds: clock.0.map_or(0, |start| start.to_seconds() - Time::now().to_seconds()),
            request_sender,
            pending_cycle_roots: RwLock::default(),
            stop_requested: AtomicBool::new(false),
        }
    }

    /// Opens the store that is at the configured root now, with the settings as last loaded.
    pub(crate) fn open_store(&self) -> Result<Store> {
        let settings = self.settings();
        Store::open(&settings.root, settings.clone())
    }

    /// Like [`Self::open_store`], for work that reads the store. See [`recover_store`].
    pub(crate) fn open_recovered_store(&self) -> Result<Store> {
        let store = self.open_store()?;
        recover_store(&store, self.now())?;
        Ok(store)
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn now(&self) -> Time {
        Time::from_seconds(Time::now().to_seconds() + self.clock_offset_seconds)
    }

    /// Queues a full cycle. Returns `false` if an earlier request for `store` has not finished.
    pub(crate) fn request_cycle(&self, store: &Store) -> bool {
        let mut pending_roots = self.pending_cycle_roots.write().unwrap_or_else(PoisonError::into_inner);
        let root = self.get_store_path(store);
        let is_new = !pending_roots.contains(&root);
        if is_new {
            pending_roots.push(root.clone());
            self.send_request(WorkerRequest::RunCycle(root));
        }
        is_new
    }

    /// Marks the requested cycle of `root` as finished, so that [`Self::request_cycle`] accepts another.
    pub(crate) fn finish_requested_cycle(&self, root: &Path) {
        let mut pending_roots = self.pending_cycle_roots.write().unwrap_or_else(PoisonError::into_inner);
        pending_roots.retain(|pending_root| pending_root != root);
    }

    /// Sets the stop flag, and wakes the worker so that it reads the flag.
    pub(crate) fn request_stop(&self) {
        self.stop_requested.store(true, Ordering::Relaxed);
        self.send_request(WorkerRequest::Tick);
    }

    pub(crate) fn stop_flag(&self) -> &AtomicBool {
        &self.stop_requested
    }

    /// Tells the worker that `store` is new or has new events.
    pub(crate) fn notify_store_changed(&self, store: &Store) {
        self.send_request(WorkerRequest::StoreChanged(self.get_store_path(store)));
    }

    /// Returns the worker's key for `store`. That of the configured store stays the same if a symbolic link changes.
    pub(crate) fn get_store_path(&self, store: &Store) -> PathBuf {
        let root = &self.settings().root;
        if root.canonicalize().is_ok_and(|root| root == store.root()) { root.clone() } else { store.root().to_owned() }
    }

    pub(crate) fn send_request(&self, request: WorkerRequest) {
        // The worker is gone only when the daemon is stopping.
        let _ = self.request_sender.send(request);
    }

    pub(crate) fn reload_settings(&self, loader: &SettingsLoader) {
        notify_systemd(&Vec::from_iter([NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now())));
        match loader.load() {
            Ok(settings) => {
                let mut current = self.settings.write().unwrap_or_else(PoisonError::into_inner);
                if (&settings.root, &settings.http.listen) != (&current.root, &current.http.listen) {
                    tracing::warn!("a new root or http.listen takes effect when the daemon is restarted");
                }
                *current = Arc::new(Settings { root: current.root.clone(), ..settings });
                tracing::info!("settings reloaded");
            }
            Err(error) => tracing::error!("keeping the old settings: {error:#}"),
        }
        notify_systemd(&[NotifyState::Ready]);
    }
}
