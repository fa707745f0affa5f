//! Fetches a model from the Hugging Face hub into the cache that the hub's own clients use.
//!
//! The `hf-hub` crate (1.0) is not used: it restarts an interrupted HTTP download, takes no cancellation flag, ignores
//! `HF_HUB_OFFLINE`, and would link reqwest and hf-xet as a second HTTP stack.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body, RequestBuilder};

use super::blob::Blob;
use super::local::MODEL_FILES;
use crate::settings::expand_home;
use crate::util::environment::read_variable;
use crate::util::http_client::{self, StatusError};

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: u32 = 10;
const DEFAULT_REVISION: &str = "main";
const COMMIT_HEX_DIGITS: usize = 40;
/// The first is the default endpoint. The token may be sent to these, as well as to `HF_ENDPOINT`.
const HUB_ORIGINS: [&str; 2] = ["https://huggingface.co", "https://hf.co"];
/// The first of these that has a value decides.
const OFFLINE_VARIABLES: [&str; 2] = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"];

pub(super) struct Hub {
    endpoint: String,
    token: Option<String>,
    /// Why the saved token could not be read. A public model is downloaded without it.
    token_error: Option<String>,
    /// The environment variable that forbids downloads.
    offline_variable: Option<&'static str>,
    model: String,
    /// A commit hash, a branch or a tag.
    revision: String,
    /// `models--<owner>--<name>` in the cache.
    repository_directory: PathBuf,
    lock_directory: PathBuf,
}

/// The hub's response to a HEAD request for a file.
struct RemoteFileMetadata {
    url: String,
    commit: String,
    etag: String,
    size: Option<u64>,
}

impl Hub {
    pub(super) fn from_environment(model: &str, revision: Option<&str>) -> Self {
        let read_path = |name| read_variable(name).map(|path| expand_home(path.as_ref()));
        let get_user_cache = || read_path("XDG_CACHE_HOME").unwrap_or_else(|| expand_home("~/.cache".as_ref()));
        let home = read_path("HF_HOME").unwrap_or_else(|| get_user_cache().join("huggingface"));
        let cache = read_path("HF_HUB_CACHE")
            .or_else(|| read_path("HUGGINGFACE_HUB_CACHE"))
            .unwrap_or_else(|| home.join("hub"));
        let token_path = read_path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let is_set = |name| {
            read_variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
        };
        let (token, token_error) = match read_variable("HF_TOKEN").map_or_else(|| fs::read_to_string(&token_path), Ok) {
            Ok(token) => (Some(token.trim().to_owned()), None),
            Err(error) if error.kind() == ErrorKind::NotFound => (None, None),
            Err(error) => (None, Some(format!("cannot read {}: {error}", token_path.display()))),
        };
        let offline_variable = OFFLINE_VARIABLES.into_iter().find(|name| read_variable(name).is_some());
        let directory_name = format!("models--{}", model.replace('/', "--"));
        Self {
            endpoint: read_variable("HF_ENDPOINT").as_deref().unwrap_or(HUB_ORIGINS[0]).trim_end_matches('/').into(),
            token: token.filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            token_error,
            offline_variable: offline_variable.filter(|name| is_set(*name)),
            model: model.to_owned(),
            revision: revision.unwrap_or(DEFAULT_REVISION).to_owned(),
            repository_directory: cache.join(&directory_name),
            lock_directory: cache.join(".locks").join(&directory_name),
        }
    }

    /// Changes whenever an attempt that failed might now succeed.
    pub(super) fn get_backoff_key(&self) -> String {
        format!(
            "{:?}",
            (
                &self.endpoint,
                &self.token,
                self.offline_variable,
                &self.repository_directory,
                self.find_cached_snapshot()
            )
        )
    }

    /// Whether `revision` is a commit hash, which has no file under `refs`.
    fn is_pinned(&self) -> bool {
        self.revision.len() == COMMIT_HEX_DIGITS && self.revision.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The file that records the commit of a branch or tag.
    fn get_ref_path(&self) -> PathBuf {
        self.repository_directory.join("refs").join(&self.revision)
    }

    /// Returns the model's directory, if all of its files have been downloaded.
    pub(super) fn find_cached_snapshot(&self) -> Option<PathBuf> {
        let commit =
            if self.is_pinned() { self.revision.clone() } else { fs::read_to_string(self.get_ref_path()).ok()? };
        let snapshot = self.get_snapshot_directory(commit.trim());
        MODEL_FILES.iter().all(|name| snapshot.join(name).is_file()).then_some(snapshot)
    }

    fn get_snapshot_directory(&self, commit: &str) -> PathBuf {
        self.repository_directory.join("snapshots").join(commit)
    }

    /// Returns the model's directory, after downloading the files that the cache lacks.
    pub(super) fn fetch_model(&self, stop: &AtomicBool) -> Result<PathBuf> {
        if let Some(snapshot) = self.find_cached_snapshot() {
            return Ok(snapshot);
        }
        if let Some(name) = self.offline_variable {
            bail!("{} has not been downloaded, and {name} is set", self.model);
        }
        let agent = http_client::build_agent(READ_TIMEOUT);
        let mut revision = self.revision.clone();
        for name in MODEL_FILES {
            let file = self.fetch_file(&agent, &revision, name, stop);
            revision = file.with_context(|| format!("cannot download {name} of {}", self.model))?;
        }
        if !self.is_pinned() {
            fs::create_dir_all(self.repository_directory.join("refs"))?;
            fs::write(self.get_ref_path(), &revision)?;
        }
        Ok(self.get_snapshot_directory(&revision))
    }

    /// Returns the commit that the file belongs to.
    fn fetch_file(&self, agent: &Agent, revision: &str, name: &str, stop: &AtomicBool) -> Result<String> {
        let metadata =
            self.fetch_metadata(agent, format!("{}/{}/resolve/{revision}/{name}", self.endpoint, self.model))?;
        ensure!(
            !self.is_pinned() || metadata.commit == self.revision,
            "the hub served commit {} instead of {}; check HF_ENDPOINT",
            metadata.commit,
            self.revision
        );
        let blob_directory = self.repository_directory.join("blobs");
        let snapshot = self.get_snapshot_directory(&metadata.commit);
        for directory in [&blob_directory, &snapshot] {
            fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
        }
        let lock_directory = self.lock_directory.clone();
        let blob = Blob { directory: blob_directory, lock_directory, etag: &metadata.etag, size: metadata.size };
        blob.download(stop, |offset| self.request_content(agent, &metadata.url, offset))?;
        match symlink(Path::new("../../blobs").join(&metadata.etag), snapshot.join(name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(metadata.commit),
        }
    }

    fn is_trusted(&self, url: &str) -> bool {
        let Some(origin) = parse_origin(url) else { return false };
        let mut trusted_urls = HUB_ORIGINS.into_iter().chain([self.endpoint.as_str()]);
        trusted_urls.any(|trusted_url| parse_origin(trusted_url).as_ref() == Some(&origin))
    }

    fn add_headers<State>(&self, request: RequestBuilder<State>, url: &str) -> RequestBuilder<State> {
        let token = self.token.as_deref().filter(|_| self.is_trusted(url));
        http_client::with_bearer(request, token).header("Accept-Encoding", "identity")
    }

    /// Follows redirects up to the response that describes the file. For a large file, that is itself a redirect to
    /// a storage host, which has no such headers.
    fn fetch_metadata(&self, agent: &Agent, mut url: String) -> Result<RemoteFileMetadata> {
        for _ in 0..=MAX_REDIRECTS {
            let response = http_client::send_with_retries(|| self.add_headers(agent.head(&url), &url).call())?;
            self.check_status(&response)?;
            let get_header = |name| http_client::get_header(response.headers(), name);
            let is_redirect = response.status().is_redirection();
            if let Some(location) = get_header("location").filter(|_| is_redirect) {
                let target = resolve_location(&url, location);
                let describes_file = get_header("x-repo-commit").is_some()
                    && (get_header("x-linked-etag").is_some() || !self.is_trusted(&target));
                if !describes_file {
                    url = target;
                    continue;
                }
            }
            // Both become file names.
            let parse_id = |value: Option<&str>| {
                let value = value.unwrap_or_default().trim_start_matches("W/").trim_matches('"');
                let is_plain = !value.is_empty() && value.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
                is_plain.then(|| value.to_owned()).context("the answer is not a hub's; check HF_ENDPOINT and any proxy")
            };
            let etag = parse_id(get_header("x-linked-etag").or_else(|| get_header("etag")))?;
            let commit = parse_id(get_header("x-repo-commit"))?;
            let size = get_header("x-linked-size").or(get_header("content-length").filter(|_| !is_redirect));
            // No model file is empty: zero is the length of the response to HEAD itself.
            let size = size.and_then(|size| size.parse().ok()).filter(|size| *size > 0);
            return Ok(RemoteFileMetadata { url, commit, etag, size });
        }
        bail!("the hub redirected more than {MAX_REDIRECTS} times")
    }

    /// Requests the bytes of `url` from `offset`. A redirect to another host is followed without the token.
    fn request_content(&self, agent: &Agent, url: &str, offset: u64) -> Result<Response<Body>> {
        let response = http_client::send_with_retries(|| {
            let mut request = self.add_headers(agent.get(url), url);
            if offset > 0 {
                request = request.header("Range", format!("bytes={offset}-"));
            }
            request.config().max_redirects(MAX_REDIRECTS).build().call()
        })?;
        if offset == 0 || response.status() != StatusCode::RANGE_NOT_SATISFIABLE {
            self.check_status(&response)?;
        }
        Ok(response)
    }

    fn check_status(&self, response: &Response<Body>) -> Result<(), StatusError> {
        let status = response.status();
        let explanation = match status.as_u16() {
            ..=399 => return Ok(()),
            401 | 403 | 404 if let Some(error) = &self.token_error => format!("; no token was sent: {error}"),
            401 | 403 | 404 => {
                format!("; check embeddings.model and HF_TOKEN, or write ./{} for a local directory", self.model)
            }
            429 => "; its rate limit was reached, and the download will be retried".to_owned(),
            408 | 500.. => "; it is unavailable, and the download will be retried".to_owned(),
            _ => String::new(),
        };
        let retry_after = http_client::parse_retry_after(response.headers());
        Err(StatusError { message: format!("the hub answered {status}{explanation}"), retry_after })
    }
}

/// The scheme, host and port of an absolute URL.
fn parse_origin(url: &str) -> Option<(String, String, u16)> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str()?.to_lowercase();
    let port = uri.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    Some((scheme, uri.host()?.to_lowercase(), port))
}

/// Resolves a `Location` header against the absolute `url` that returned it.
fn resolve_location(url: &str, location: &str) -> String {
    let segments: Vec<&str> = url.split('?').next().unwrap_or(url).split('/').collect();
    if parse_origin(location).is_some() {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{}{location}", segments[0])
    } else if location.starts_with('/') {
        format!("{}{location}", segments[..3].join("/"))
    } else {
        format!("{}/{location}", segments[..(segments.len() - 1).max(3)].join("/"))
    }
}
