//! An HTTP server on a loopback port, which responds with a closure and records the requests.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;

#[derive(Clone)]
pub struct RecordedRequest {
    pub method: Method,
    pub path: String,
    pub authorization: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Stops when dropped.
pub struct LoopbackServer {
    pub url: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
    _runtime: tokio::runtime::Runtime,
}

impl LoopbackServer {
    pub fn start(respond: impl Fn(&RecordedRequest) -> Response + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let respond = Arc::new(respond);
        let recorded_requests = requests.clone();
        let handler = move |method, uri: Uri, headers: HeaderMap, body| async move {
            let authorization = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
            let request = RecordedRequest { method, path: uri.path().to_owned(), authorization, headers, body };
            recorded_requests.lock().unwrap().push(request.clone());
            respond(&request)
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, requests, _runtime: runtime }
    }

    /// Returns the requests since the last call.
    pub fn take_requests(&self) -> Vec<RecordedRequest> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
