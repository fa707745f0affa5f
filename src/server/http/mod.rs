//! The HTTP server, and its routes for the Elephantasm API and `/metrics`.

mod api;
mod connection;
mod input;
mod listener;
mod metrics;
pub(super) mod middleware;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::{Router, routing};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::server::app_state::AppState;
use crate::server::auth;
use crate::server::daemon_handle::DaemonHandle;
use crate::server::http_error::HttpError;
use crate::storage::server_address::{self, ServerAddress};

pub(super) use input::RequestInput;

/// How long requests in flight may delay the shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct HttpServer {
    shutdown_sender: watch::Sender<()>,
    server_task: JoinHandle<()>,
}

impl HttpServer {
    /// Returns no server if `http.listen` is `"off"` or cannot be bound. Cycles run in either case.
    pub(super) async fn start(
        daemon: Arc<DaemonHandle>,
        build_router: fn(AppState) -> Router,
    ) -> (Option<Self>, ServerAddress) {
        let settings = daemon.settings();
        let listen = settings.http.listen.trim();
        if listen.eq_ignore_ascii_case("off") {
            return (None, ServerAddress::Unserved("http.listen is \"off\"".to_owned()));
        }
        match Self::bind(daemon, listen, build_router).await {
            Ok((server, url)) => (Some(server), ServerAddress::Url(url)),
            Err(error) => {
                tracing::error!("no web page and no API, but cycles go on: {error:#}");
                (None, ServerAddress::Unserved(format!("{error:#}")))
            }
        }
    }

    async fn bind(
        daemon: Arc<DaemonHandle>,
        listen: &str,
        build_router: fn(AppState) -> Router,
    ) -> Result<(Self, String)> {
        let path_prefix = auth::derive_path_prefix(&auth::load_key(&daemon.settings())?);
        let listener = listener::bind_listener(listen).await.with_context(|| {
            format!("cannot listen on {listen:?} (set http.listen to a free address, such as \"127.0.0.1:7374\")")
        })?;
        let bound_address = listener.local_addr()?;
        if !bound_address.ip().is_loopback() {
            tracing::warn!("other machines can reach {bound_address}, and the key and memories travel unencrypted");
        }
        let (shutdown_sender, shutdown) = watch::channel(());
        let router = build_router(AppState::new(daemon, bound_address, path_prefix.clone())?);
        let server_task = tokio::spawn(listener::serve_connections(listener, router, shutdown));
        let origin = server_address::format_client_url(bound_address);
        tracing::info!("serving the web page and the API at {origin}");
        Ok((Self { shutdown_sender, server_task }, origin + &path_prefix))
    }

    /// Stops listening, and lets the requests in flight finish.
    pub(super) async fn stop(self) {
        drop(self.shutdown_sender);
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, self.server_task).await.is_err() {
            tracing::warn!("closing HTTP connections that did not finish");
        }
    }
}

/// Builds the routes that require the key, and the fallbacks.
pub(super) fn build_routes(state: &AppState) -> Router<AppState> {
    // Both SDKs add `/api` to the endpoint, and the MCP server does not.
    Router::new()
        .merge(api::build_routes())
        .nest("/api", api::build_routes())
        .route("/metrics", routing::get(metrics::get_metrics))
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(from_fn_with_state(state.clone(), middleware::require_key))
}
