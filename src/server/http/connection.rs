//! One HTTP/1 connection: its timeouts, and whether it is waiting for its client.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};

use crate::server::http_error::HttpError;

/// hyper also applies it to a connection that is idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long unread input is discarded after the last response.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    permit: OwnedSemaphorePermit,
    /// The time of the accept or of the last response. `None` while a complete request is being handled.
    waiting_since: Mutex<Option<Instant>>,
}

impl Connection {
    pub(super) fn new(permit: OwnedSemaphorePermit) -> Self {
        Self { permit, waiting_since: Mutex::new(Some(Instant::now())) }
    }

    pub(super) fn get_waiting_since(&self) -> Option<Instant> {
        *self.waiting_since.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_waiting_since(&self, waiting_since: Option<Instant>) {
        *self.waiting_since.lock().unwrap_or_else(PoisonError::into_inner) = waiting_since;
    }

    /// Errors are not reported: each one means that the client disconnected, timed out or did not send HTTP.
    pub(super) async fn serve(
        self: Arc<Self>,
        mut stream: TcpStream,
        router: Router,
        mut shutdown: watch::Receiver<()>,
    ) {
        let _ = stream.set_nodelay(true);
        let connection = self.clone();
        let service = service_fn(move |request| connection.clone().handle_request(router.clone(), request));
        let result = {
            let mut serving = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(HEADER_TIMEOUT)
                    .serve_connection(TokioIo::new(&mut stream), service)
            );
            tokio::select! {
                result = serving.as_mut() => result,
                _ = shutdown.changed() => {
                    serving.as_mut().graceful_shutdown();
                    let _ = serving.await;
                    return;
                }
            }
        };
        if result.is_err_and(|error| error.is_timeout()) {
            return;
        }
        // Closing with unread input resets the connection, and a client that is still sending misses the response.
        let mut sink = tokio::io::sink();
        tokio::select! {
            _ = tokio::time::timeout(LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut sink)) => {}
            _ = shutdown.changed() => {}
        }
    }

    async fn handle_request(
        self: Arc<Self>,
        router: Router,
        request: Request<Incoming>,
    ) -> Result<Response, Infallible> {
        self.set_waiting_since((!request.body().is_end_stream()).then(Instant::now));
        let request = request.map(|body| TrackedBody { body, connection: self.clone() });
        let mut response = tokio::select! {
            response = TowerToHyperService::new(router).call(request) => response?,
            error = self.wait_for_body_timeout() => error.into_response(),
        };
        self.set_waiting_since(Some(Instant::now()));
        // At the connection limit, keep-alive would let the current clients exclude new ones.
        if self.permit.semaphore().available_permits() == 0 {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    /// Never completes if the request body arrives within [`BODY_TIMEOUT`].
    async fn wait_for_body_timeout(&self) -> HttpError {
        tokio::time::sleep(BODY_TIMEOUT).await;
        if self.get_waiting_since().is_none() {
            return std::future::pending().await;
        }
        let message = format!("the body did not arrive within the limit of {} s", BODY_TIMEOUT.as_secs());
        HttpError::new(StatusCode::REQUEST_TIMEOUT, message)
    }
}

/// A request body that tells its connection when it is complete.
struct TrackedBody {
    body: Incoming,
    connection: Arc<Connection>,
}

impl Body for TrackedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() {
            self.connection.set_waiting_since(None);
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
