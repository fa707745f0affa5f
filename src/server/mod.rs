//! The daemon and the MCP server. This file assembles the daemon's threads and its HTTP router.

mod app_state;
mod auth;
mod daemon;
mod daemon_handle;
mod embedder;
mod http;
mod http_error;
mod ingest_queue;
pub(crate) mod mcp;
mod systemd;
pub(crate) mod web;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::MissedTickBehavior;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::settings::SettingsLoader;
use crate::storage::store::Store;
use crate::storage::watcher::Watcher;
use crate::util::time::Clock;
use app_state::AppState;
use daemon::store_lock::{DaemonLock, renew_lock};
use daemon::worker::Worker;
use daemon_handle::{DaemonHandle, WorkerRequest};
use embedder::{BackgroundEmbedder, embed_pending_memories};
use http::{HttpServer, middleware};
use http_error::MAX_BODY_BYTES;
use systemd::notify_systemd;

const LOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Runs until SIGTERM or SIGINT.
pub(crate) fn run_daemon(store: Store, loader: &SettingsLoader, clock: Clock) -> Result<()> {
    let mut lock = Some(DaemonLock::acquire(&store)?);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(run_event_loop(store, &mut lock, loader, clock));
    runtime.shutdown_timeout(Duration::from_secs(5));
    result
}

async fn run_event_loop(
    store: Store,
    lock: &mut Option<DaemonLock>,
    loader: &SettingsLoader,
    clock: Clock,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;

    let (request_sender, request_receiver) = mpsc::channel();
    let daemon = Arc::new(DaemonHandle::new(store.settings.clone(), clock, request_sender));
    let (server, address) = HttpServer::start(daemon.clone(), build_router).await;
    address.publish(&store);
    let embedder = start_embedder(daemon.clone())?;
    let _watcher = start_watcher(&store, embedder.clone())?;
    let worker = Worker::new(daemon.clone())?;
    let mut worker_task = tokio::task::spawn_blocking(move || worker.run(&request_receiver));
    let mut scheduler = start_scheduler(daemon.clone()).await?;

    tracing::info!(root = %store.root().display(), schedule = store.settings.schedule.cron, "ready");
    notify_systemd(&[NotifyState::Ready]);
    let mut watchdog =
        tokio::time::interval(sd_notify::watchdog_enabled().map_or(Duration::from_secs(3600), |timeout| timeout / 3));
    let mut lock_check = tokio::time::interval(LOCK_CHECK_INTERVAL);
    lock_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let result = loop {
        tokio::select! {
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = hangup.recv() => {
                daemon.reload_settings(loader);
                embedder.request_embedding();
            }
            _ = watchdog.tick() => notify_systemd(&[NotifyState::Watchdog]),
            _ = lock_check.tick() => match renew_lock(&daemon, lock.take(), &address) {
                Ok(renewed_lock) => *lock = renewed_lock,
                Err(error) => break Err(error),
            },
            join_result = &mut worker_task => bail!("the cycle worker ended unexpectedly: {join_result:?}"),
        }
    };
    notify_systemd(&[NotifyState::Stopping]);
    daemon.request_stop();
    if let Some(server) = server {
        server.stop().await;
    }
    scheduler.shutdown().await?;
    worker_task.await?;
    tracing::info!("stopped");
    result
}

fn start_embedder(daemon: Arc<DaemonHandle>) -> Result<BackgroundEmbedder> {
    BackgroundEmbedder::start(move || embed_pending_memories(&daemon.open_recovered_store()?, daemon.stop_flag()))
}

fn start_watcher(store: &Store, embedder: BackgroundEmbedder) -> Result<Watcher> {
    Watcher::start(store.settings.root.clone(), store.settings.clone(), move || embedder.request_embedding())
}

/// Sends the worker a tick every second.
///
/// The scheduler freezes a zone's offset and skips missed slots, so the worker's `ScheduleState` decides what is due.
async fn start_scheduler(daemon: Arc<DaemonHandle>) -> Result<JobScheduler> {
    let scheduler = JobScheduler::new().await?;
    scheduler.add(Job::new("* * * * * *", move |_, _| daemon.send_request(WorkerRequest::Tick))?).await?;
    scheduler.start().await?;
    Ok(scheduler)
}

/// Serves every route both at the root and below the secret path prefix.
fn build_router(state: AppState) -> Router {
    let routes = http::build_routes(&state).merge(web::build_routes());
    routes
        .clone()
        .nest_service(state.get_path_prefix(), routes.with_state(state.clone()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(state.clone(), middleware::check_host))
        .layer(map_response(middleware::add_security_headers))
        .with_state(state)
}
