//! Embeds new memories as they arrive, so that a cycle or a search finds their vectors cached.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::Result;

use crate::inference::embedding::Embeddings;
use crate::storage::store::Store;

/// The delay between reads of the index, so that a stream of writes is embedded in batches.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
/// The delay before a retry after a failure, even if no request arrives.
const RETRY_INTERVAL: Duration = Duration::from_secs(300);
const NICENESS: i32 = 10;

/// A handle to the embedding thread, which ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct BackgroundEmbedder(SyncSender<()>);

impl BackgroundEmbedder {
    /// `embed_pending` runs for each request, and returns whether it embedded every pending memory.
    pub(super) fn start(embed_pending: impl Fn() -> Result<bool> + Send + 'static) -> Result<Self> {
        let (sender, requests) = mpsc::sync_channel(1);
        std::thread::Builder::new().name("embedder".to_owned()).spawn(move || {
            let mut timeout = Duration::MAX;
            while requests.recv_timeout(timeout) != Err(mpsc::RecvTimeoutError::Disconnected) {
                let is_done = embed_pending().unwrap_or_else(|error| {
                    tracing::warn!("cannot embed new memories: {error:#}");
                    false
                });
                timeout = if is_done { Duration::MAX } else { RETRY_INTERVAL };
                std::thread::sleep(BATCH_INTERVAL);
            }
        })?;
        Ok(Self(sender))
    }

    pub(super) fn request_embedding(&self) {
        // If the queue is full, a request is already pending.
        let _ = self.0.try_send(());
    }
}

pub(super) fn embed_pending_memories(store: &Store, stop_flag: &AtomicBool) -> Result<bool> {
    let embeddings = Embeddings::for_store(store);
    if !embeddings.is_enabled() {
        return Ok(true);
    }
    // A separate pool with half the cores, so that a search does not queue behind a backlog.
    let thread_count = std::thread::available_parallelism()?.get().div_ceil(2);
    // On Linux this lowers the priority of the one thread. A failure leaves the priority unchanged.
    let lower_priority = |_| _ = rustix::process::nice(NICENESS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).start_handler(lower_priority).build()?;
    pool.install(|| {
        embeddings.retry_after_rebuild(|| embeddings.embed_missing_from_index(&store.open_index()?, stop_flag))
    })
}
