//! The HTTP client for every outgoing request.

use std::io::ErrorKind;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::config::RedirectAuthHeaders;
use ureq::http::{HeaderMap, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder, Timeout};

use super::retry::{MAX_RETRIES, RetrySchedule};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A longer `Retry-After` ends the retries of [`send_with_retries`].
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);
/// A longer `Retry-After` is reduced to this, so that one response cannot disable a provider indefinitely.
pub(crate) const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

/// An error status, with the delay that the server requested before the next attempt.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct StatusError {
    pub message: String,
    pub retry_after: Option<Duration>,
}

/// Trusts the system's certificates, follows the usual proxy variables, and returns error statuses as responses.
/// It follows no redirect, which could send a request's text or key to a server that the user did not configure.
/// `io_timeout` limits each read and each write.
pub(crate) fn build_agent(io_timeout: Duration) -> Agent {
    Agent::config_builder()
        .user_agent(concat!("dormouse/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .max_redirects(0)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(io_timeout))
        .timeout_per_write(Some(io_timeout))
        .build()
        .new_agent()
}

pub(crate) fn with_bearer<Body>(request: RequestBuilder<Body>, key: Option<&str>) -> RequestBuilder<Body> {
    match key {
        Some(key) => request.header("Authorization", format!("Bearer {key}")),
        None => request,
    }
}

/// Whether `url` has anything after its host and port. It must have no trailing slash.
pub(crate) fn has_path(url: &str) -> bool {
    url.split_once("://").is_some_and(|(_, rest)| rest.contains('/'))
}

pub(crate) fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The delay in `retry-after-ms`, in `Retry-After` (seconds or an HTTP date), or in the `t` parameter of an
/// exhausted `RateLimit`, which the Hugging Face hub sends.
pub(crate) fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let parse_seconds = |value: &str| Duration::try_from_secs_f64(value.trim().parse().ok()?).ok();
    let parse_date = |value: &str| {
        let date = DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(Duration::try_from(date.duration_since(Timestamp::now())).unwrap_or_default())
    };
    let parse_rate_limit = |value: &str| {
        let get_parameter = |prefix| value.split(';').find_map(|parameter| parameter.trim().strip_prefix(prefix));
        parse_seconds(get_parameter("t=").filter(|_| get_parameter("r=") == Some("0"))?)
    };
    let delay = get_header(headers, "retry-after-ms")
        .and_then(|value| Some(parse_seconds(value)? / 1000))
        .or_else(|| get_header(headers, "retry-after").and_then(|value| parse_seconds(value).or(parse_date(value))))
        .or_else(|| get_header(headers, "ratelimit").and_then(parse_rate_limit));
    delay.map(|delay| delay.min(MAX_RETRY_AFTER))
}

/// Repeats `send` after a 408, 429 or 5xx, up to [`MAX_RETRIES`] times. Returns the last response, whatever its status.
pub(crate) fn send_with_retries(
    send: impl Fn() -> Result<Response<Body>, ureq::Error>,
) -> Result<Response<Body>, ureq::Error> {
    let mut schedule = RetrySchedule::new(MAX_RETRIES);
    loop {
        let response = send()?;
        if matches!(response.status().as_u16(), 408 | 429 | 500..)
            && let Some(delay) = schedule.take_delay(parse_retry_after(response.headers()), MAX_RETRY_DELAY)
        {
            std::thread::sleep(delay);
        } else {
            return Ok(response);
        }
    }
}

/// Whether the server accepted the connection, and then closed it or timed out. The request's content can cause that.
pub(crate) fn is_failure_after_connect(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Timeout(timeout) => !matches!(timeout, Timeout::Resolve | Timeout::Connect),
        ureq::Error::Io(error) => matches!(
            error.kind(),
            ErrorKind::UnexpectedEof
                | ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_delays_are_parsed_in_every_format() {
        let cases = [
            ("retry-after", "7", Some(Duration::from_secs(7))),
            ("retry-after-ms", "250", Some(Duration::from_millis(250))),
            ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT", Some(Duration::ZERO)),
            ("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT", Some(MAX_RETRY_AFTER)),
            ("retry-after", "999999999", Some(MAX_RETRY_AFTER)),
            ("retry-after", "-1", None),
            ("ratelimit", "\"resolvers\";r=0;t=55", Some(Duration::from_secs(55))),
            ("ratelimit", "\"resolvers\";r=40;t=55", None),
        ];
        for (name, value, expected) in cases {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(parse_retry_after(&headers), expected, "{name}: {value}");
        }
    }
}
