//! The daemon's exclusive lock on the configured store, which follows the store's path.

use std::time::Duration;

use anyhow::Result;

use crate::server::daemon_handle::{DaemonHandle, WorkerRequest};
use crate::storage::server_address::ServerAddress;
use crate::storage::store::{LockGuard, LockKind, Store};
use crate::storage::store_identity::StoreIdentity;
use crate::util::error::RequestError;

const LOCK_ATTEMPTS: usize = 10;
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct DaemonLock {
    _lock: LockGuard,
    identity: StoreIdentity,
}

impl DaemonLock {
    /// Fails with [`RequestError::Conflict`] if another daemon holds the lock of `store`.
    pub(crate) fn acquire(store: &Store) -> Result<Self> {
        let mut identity = StoreIdentity::capture(&store.settings.root, store);
        // `status` takes the lock for an instant to see whether it is free.
        for _ in 0..LOCK_ATTEMPTS {
            if let Some(lock) = store.try_lock(LockKind::Daemon)? {
                identity.add_lock(store, LockKind::Daemon);
                return Ok(Self { _lock: lock, identity });
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }
        let message = format!("another daemon is already serving {}; stop that one first", store.root().display());
        Err(RequestError::Conflict(message).into())
    }

    /// Returns whether the lock is still that of the store at the configured root.
    pub(crate) fn is_current(&self) -> bool {
        self.identity.is_current()
    }
}

/// Releases a `lock` that is stale, or else acquires a missing one. Fails if another daemon has taken the store.
///
/// The two steps take separate calls, so that a directory is not recreated while somebody is still deleting it.
pub(crate) fn renew_lock(
    daemon: &DaemonHandle,
    lock: Option<DaemonLock>,
    address: &ServerAddress,
) -> Result<Option<DaemonLock>> {
    if let Some(lock) = lock {
        if lock.is_current() {
            return Ok(Some(lock));
        }
        tracing::warn!("the store at {} was moved, deleted or replaced", daemon.settings().root.display());
        return Ok(None);
    }
    let Ok(store) = daemon.open_store() else { return Ok(None) };
    let lock = match DaemonLock::acquire(&store) {
        // A store that is being restored may not be writable yet.
        Err(error) if !error.is::<RequestError>() => return Ok(None),
        result => result?,
    };
    address.publish(&store);
    daemon.send_request(WorkerRequest::StoreReplaced(daemon.get_store_path(&store)));
    tracing::info!(root = %store.root().display(), "serving the store again");
    Ok(Some(lock))
}
