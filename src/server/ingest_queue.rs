//! Appends events from many clients with one disk flush for all queued requests (group commit).

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::domain::event::NewEvent;
use crate::ops::animas;
use crate::server::daemon_handle::DaemonHandle;
use crate::storage::state::StateDb;
use crate::storage::state::events::AppendResult;
use crate::storage::store::Store;
use crate::storage::store_identity::StoreIdentity;
use crate::util::error::RequestError;

const MAX_BATCH_SIZE: usize = 256;
const MAX_OPEN_EVENT_STORES: usize = 32;
/// Event stores stay open only while events follow each other within this time, because closing one costs a checkpoint.
/// An open one has a write-ahead log, which would corrupt a backup that is copied over the database.
const MAX_BURST_GAP: Duration = Duration::from_millis(5);

type ReplySender = oneshot::Sender<Result<AppendResult>>;

struct AppendRequest {
    anima: Uuid,
    event: NewEvent,
    reply_sender: ReplySender,
}

pub(crate) struct IngestQueue(Sender<AppendRequest>);

impl IngestQueue {
    pub(crate) fn start(daemon: Arc<DaemonHandle>) -> Result<Self> {
        let (sender, requests) = mpsc::channel();
        let worker = IngestWorker { daemon, open_stores: BTreeMap::new() };
        std::thread::Builder::new().name("ingest".to_owned()).spawn(move || worker.run(&requests))?;
        Ok(Self(sender))
    }

    /// Returns once the event is on disk.
    pub(crate) async fn append_event(&self, anima: Uuid, event: NewEvent) -> Result<AppendResult> {
        let (reply_sender, reply_receiver) = oneshot::channel();
        self.0.send(AppendRequest { anima, event, reply_sender }).map_err(|_| anyhow!("the daemon is stopping"))?;
        reply_receiver.await.map_err(|_| anyhow!("the event was not stored; the daemon's log has the cause"))?
    }
}

struct OpenEventStore {
    store: Store,
    state: StateDb,
    /// SQLite keeps writing to files that were moved or deleted, where nobody would read the events.
    identity: StoreIdentity,
}

impl OpenEventStore {
    fn open(anima: Uuid, daemon: &DaemonHandle) -> Result<Self> {
        let settings = daemon.settings();
        let root = animas::get_root(anima, &settings)?;
        let store = Store::open(&root, settings)?;
        let mut identity = StoreIdentity::capture(&root, &store);
        let state = store.open_state_db()?;
        for name in ["state.db", "state.db-wal", "state.db-shm"] {
            identity.add_file(store.get_data_path(name));
        }
        Ok(Self { store, state, identity })
    }
}

struct IngestWorker {
    daemon: Arc<DaemonHandle>,
    open_stores: BTreeMap<Uuid, OpenEventStore>,
}

impl IngestWorker {
    fn run(mut self, requests: &Receiver<AppendRequest>) {
        loop {
            let burst_request = requests.recv_timeout(MAX_BURST_GAP).ok();
            let is_burst = burst_request.is_some();
            if !is_burst {
                self.open_stores.clear();
            }
            let Some(first_request) = burst_request.or_else(|| requests.recv().ok()) else { return };
            let outcomes =
                self.write_requests(std::iter::once(first_request).chain(requests.try_iter()).take(MAX_BATCH_SIZE));
            if !is_burst {
                self.open_stores.clear();
            }
            for (reply_sender, outcome) in outcomes {
                // A client that has disconnected needs no reply.
                let _ = reply_sender.send(outcome);
            }
        }
    }

    /// Writes `requests` in one transaction for each anima.
    fn write_requests(
        &mut self,
        requests: impl Iterator<Item = AppendRequest>,
    ) -> Vec<(ReplySender, Result<AppendResult>)> {
        let mut batches: BTreeMap<Uuid, (Vec<NewEvent>, Vec<ReplySender>)> = BTreeMap::new();
        for AppendRequest { anima, event, reply_sender } in requests {
            let (events, reply_senders) = batches.entry(anima).or_default();
            events.push(event);
            reply_senders.push(reply_sender);
        }
        let mut outcomes = Vec::new();
        for (anima, (events, reply_senders)) in batches {
            let batch_result = catch_unwind(AssertUnwindSafe(|| self.write_batch(anima, events)));
            match batch_result.unwrap_or_else(|_| Err(anyhow!("storing it panicked, which is a bug in Dormouse"))) {
                Ok(results) => outcomes.extend(reply_senders.into_iter().zip(results)),
                Err(error) => {
                    self.open_stores.remove(&anima);
                    outcomes
                        .extend(reply_senders.into_iter().map(|reply_sender| (reply_sender, Err(clone_error(&error)))));
                }
            }
        }
        outcomes
    }

    /// An invalid event fails individually. Any other error rolls the whole batch back.
    fn write_batch(&mut self, anima: Uuid, events: Vec<NewEvent>) -> Result<Vec<Result<AppendResult>>> {
        if self.open_stores.get(&anima).is_some_and(|open_store| !open_store.identity.is_current()) {
            self.open_stores.remove(&anima);
        }
        if self.open_stores.len() >= MAX_OPEN_EVENT_STORES && !self.open_stores.contains_key(&anima) {
            self.open_stores.pop_first();
        }
        let OpenEventStore { store, state, identity } = match self.open_stores.entry(anima) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(OpenEventStore::open(anima, &self.daemon)?),
        };
        let event_store = state.get_event_store();
        let now = self.daemon.now();
        let append = |event| match event_store.append(event, now) {
            Err(error) if !error.is::<RequestError>() => Err(error),
            outcome => Ok(outcome),
        };
        let outcomes = event_store.run_in_transaction(|| events.into_iter().map(append).collect())?;
        ensure!(identity.is_current(), "the store was moved or replaced during the write; send the event again");
        self.daemon.notify_store_changed(store);
        Ok(outcomes)
    }
}

fn clone_error(error: &anyhow::Error) -> anyhow::Error {
    error
        .downcast_ref::<RequestError>()
        .map_or_else(|| anyhow!("{error:#}"), |request_error| request_error.clone().into())
}
