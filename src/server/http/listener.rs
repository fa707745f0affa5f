//! Accepts connections, and bounds their number so that they cannot exhaust the daemon's file descriptors.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::connection::Connection;

const LISTEN_BACKLOG: u32 = 4096;
const MAX_CONNECTIONS: u64 = 4096;
/// Connections get a quarter of the descriptor limit. The rest is for repositories and databases.
const DESCRIPTORS_PER_CONNECTION: u64 = 4;
/// A connection is not evicted until its client has had this long to complete a request.
const EVICTION_GRACE_PERIOD: Duration = Duration::from_millis(500);
const EVICTION_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Listens on the first usable address that `address` resolves to.
pub(super) async fn bind_listener(address: &str) -> io::Result<TcpListener> {
    let mut result = Err(io::Error::other("the host name has no address"));
    for socket_address in tokio::net::lookup_host(address).await? {
        result = result.or_else(|_| bind_socket(socket_address));
    }
    result
}

/// `TcpListener::bind` has a backlog of 128, beyond which the kernel drops connection attempts.
fn bind_socket(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Serves until the sender of `shutdown` is dropped, and then waits for the open connections to close.
pub(super) async fn serve_connections(mut listener: TcpListener, router: Router, mut shutdown: watch::Receiver<()>) {
    raise_descriptor_limit();
    let mut pool = ConnectionPool::new(get_connection_limit());
    loop {
        let accept = async {
            // axum's `accept` retries after an error.
            let (stream, _) = Listener::accept(&mut listener).await;
            (stream, pool.acquire_permit().await)
        };
        let (stream, permit) = tokio::select! {
            accepted = accept => accepted,
            _ = shutdown.changed() => break,
        };
        let connection = Arc::new(Connection::new(permit));
        let task = pool.tasks.spawn(connection.clone().serve(stream, router.clone(), shutdown.clone()));
        pool.connections.push((Arc::downgrade(&connection), task));
    }
    drop(listener);
    while pool.tasks.join_next().await.is_some() {}
}

/// The usual soft limit of 1,024 exists for programs that use `select`. The hard limit is normally far higher.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let target = limit.maximum.unwrap_or(u64::MAX).min(MAX_CONNECTIONS * DESCRIPTORS_PER_CONNECTION);
    if limit.current.is_some_and(|current| current < target)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(target), ..limit })
    {
        tracing::debug!("cannot raise the file descriptor limit to {target}: {error}");
    }
}

fn get_connection_limit() -> usize {
    let descriptor_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptor_limit / DESCRIPTORS_PER_CONNECTION).clamp(1, MAX_CONNECTIONS) as usize
}

struct ConnectionPool {
    permits: Arc<Semaphore>,
    tasks: JoinSet<()>,
    connections: Vec<(Weak<Connection>, AbortHandle)>,
}

impl ConnectionPool {
    fn new(limit: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(limit)), tasks: JoinSet::new(), connections: Vec::new() }
    }

    /// Waits for a connection permit, evicting idle connections as needed.
    async fn acquire_permit(&mut self) -> OwnedSemaphorePermit {
        while self.tasks.try_join_next().is_some() {}
        self.connections.retain(|(_, task)| !task.is_finished());
        loop {
            if self.permits.available_permits() == 0 {
                self.evict_connection();
            }
            let acquire = self.permits.clone().acquire_owned();
            if let Ok(Ok(permit)) = tokio::time::timeout(EVICTION_RETRY_INTERVAL, acquire).await {
                return permit;
            }
        }
    }

    /// Closes the connection that has waited longest for its client. One whose request is being handled is exempt.
    fn evict_connection(&self) {
        let candidates = self
            .connections
            .iter()
            .filter_map(|(connection, task)| Some((connection.upgrade()?.get_waiting_since()?, task)));
        if let Some((waiting_since, task)) = candidates.min_by_key(|(waiting_since, _)| *waiting_since)
            && waiting_since.elapsed() >= EVICTION_GRACE_PERIOD
        {
            task.abort();
        }
    }
}
