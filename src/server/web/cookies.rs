//! Reads the `Cookie` header and builds `Set-Cookie` headers.

use axum::http::{HeaderMap, header};

pub(super) fn find_cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Split as bytes, because another local site's cookie may not be UTF-8.
    let pairs =
        headers.get_all(header::COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

pub(super) fn build_set_cookie_header(
    base_path: &str,
    name: &str,
    value: &str,
    max_age_seconds: u64,
) -> [(header::HeaderName, String); 1] {
    let path = if base_path.is_empty() { "/" } else { base_path };
    [(header::SET_COOKIE, format!("{name}={value}; Max-Age={max_age_seconds}; Path={path}; HttpOnly; SameSite=Strict"))]
}
