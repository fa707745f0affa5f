//! Middleware: the `Host` check, the key check and the security headers.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::server::app_state::AppState;
use crate::server::auth::parse_bearer_token;
use crate::server::http_error::HttpError;
use crate::settings::HttpSettings;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; \
                      frame-ancestors 'none'";

/// A site that points its own name at this address (DNS rebinding) still sends that name as the Host.
pub(crate) async fn check_host(
    State(state): State<AppState>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| is_allowed_host(host.host(), state.bound_address(), &state.daemon().settings().http)) {
        let message = "the Host header does not name this server; add the name to http.hosts if it should";
        return Err(HttpError::new(StatusCode::FORBIDDEN, message));
    }
    Ok(next.run(request).await)
}

fn is_allowed_host(host: &str, bound_address: SocketAddr, settings: &HttpSettings) -> bool {
    let listen_host = settings.listen.trim().rsplit_once(':').map(|(name, _)| name);
    let mut names = settings.hosts.iter().map(|name| name.trim()).chain(listen_host).chain(["localhost"]);
    names.any(|name| name.eq_ignore_ascii_case(host))
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.is_loopback() || !bound_address.ip().is_loopback())
}

pub(crate) async fn require_key(
    State(state): State<AppState>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    match parse_bearer_token(request.headers()) {
        Some(token) if state.is_valid_key(token)? => Ok(next.run(request).await),
        Some(_) => Err(HttpError::new(StatusCode::UNAUTHORIZED, "that is not this daemon's key")),
        None => Err(HttpError::new(StatusCode::UNAUTHORIZED, "send the key as `Authorization: Bearer KEY`")),
    }
}

pub(crate) async fn add_security_headers(mut response: Response) -> Response {
    let security_headers = [
        ("content-security-policy", CONTENT_SECURITY_POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    for (name, value) in security_headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_configured_hosts_and_local_addresses_are_allowed() {
        let settings = HttpSettings { hosts: vec!["memory.example".to_owned()], ..HttpSettings::default() };
        let is_allowed = |host, bound_address: &str| is_allowed_host(host, bound_address.parse().unwrap(), &settings);
        for host in ["localhost", "LOCALHOST", "127.0.0.1", "[::1]", "Memory.Example"] {
            assert!(is_allowed(host, "127.0.0.1:1"), "{host}");
        }
        for host in ["rebound.example", "localhost.example", "127.0.0.1.example", "192.0.2.7", ""] {
            assert!(!is_allowed(host, "127.0.0.1:1"), "{host}");
        }
        assert!(is_allowed("192.0.2.7", "0.0.0.0:1"));
        assert!(!is_allowed("rebound.example", "0.0.0.0:1"));
    }
}
