//! A daemon that serves HTTP on a free loopback port, and a client for it.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;
use ureq::http::{HeaderMap, Request, Uri};

use super::Sandbox;
use super::process::Process;

/// Killed with SIGKILL when dropped.
pub struct Server {
    pub process: Process,
    /// `http.url` of `status`: the origin and the path prefix.
    pub url: String,
    /// The host and port.
    pub authority: String,
    pub key: String,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl HttpResponse {
    #[track_caller]
    pub fn expect_json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Server {
    /// Starts a daemon whose clock starts at `now`.
    pub fn start(sandbox: &Sandbox, now: &str) -> Self {
        Self::spawn(sandbox, &mut sandbox.build_command(&["--now", now]))
    }

    /// `command` must run the daemon.
    pub fn spawn(sandbox: &Sandbox, command: &mut Command) -> Self {
        let process = sandbox.spawn(command.env("DORMOUSE_HTTP__LISTEN", "127.0.0.1:0"));
        process.wait_for_log("ready");
        let url = sandbox.run_json(&["status"])["http"]["url"].as_str().unwrap().to_owned();
        let key = fs::read_to_string(sandbox.home.path().join(".local/share/dormouse/key")).unwrap_or_default();
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        let authority = url.parse::<Uri>().unwrap().authority().unwrap().to_string();
        Self { process, url, authority, key: key.trim().to_owned(), agent: config.build().new_agent() }
    }

    pub fn get_path_prefix(&self) -> &str {
        self.url.split_once(&self.authority).unwrap().1
    }

    /// Sends only the headers given.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> HttpResponse {
        self.send_to_url(method, &format!("http://{}{path}", self.authority), headers, body)
    }

    pub fn send_to_url(&self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> HttpResponse {
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let (head, mut body) = self.agent.run(request.body(body).unwrap()).unwrap().into_parts();
        HttpResponse { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }

    /// Sends a request with the headers that Elephantasm's clients send.
    pub fn send_authenticated(&self, method: &str, path: &str, body: &str) -> HttpResponse {
        let bearer = format!("Bearer {}", self.key);
        self.send(method, path, &[("Authorization", &bearer), ("Content-Type", "application/json")], body)
    }

    pub fn get(&self, path: &str) -> HttpResponse {
        self.send_authenticated("GET", path, "")
    }

    pub fn post(&self, path: &str, body: &Value) -> HttpResponse {
        self.send_authenticated("POST", path, &body.to_string())
    }

    /// Sends SIGTERM, and returns whether the daemon exits with status 0.
    pub fn terminate(mut self) -> bool {
        self.process.signal_and_wait(Signal::TERM).success()
    }
}
