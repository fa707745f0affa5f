//! Authentication: the API key, bearer tokens, and the secrets derived from the key.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::settings::{self, Settings};
use crate::util::encoding;
use crate::util::text::compute_short_digest;

/// Returns `http.key`, or else the generated key. The file is read per request, so deleting it rotates the key at once.
pub(super) fn load_key(settings: &Settings) -> Result<String> {
    let configured_key = settings.http.key.trim();
    if !configured_key.is_empty() {
        return Ok(configured_key.to_owned());
    }
    let file = settings::get_data_directory()?.join("key");
    let read_key = || {
        if !file.exists() {
            generate_key_file(&file)?;
        }
        let key = encoding::decode(&fs::read(&file)?)?.trim().to_owned();
        ensure!(!key.is_empty(), "it is empty; delete it, and a new key is generated");
        Ok(key)
    };
    read_key().with_context(|| format!("cannot use the key in {}", file.display()))
}

fn generate_key_file(file: &Path) -> Result<()> {
    // A temporary file has mode 0600 from the start.
    let mut temporary_file =
        tempfile::NamedTempFile::new_in(settings::create_private_directory(settings::get_data_directory()?)?)?;
    // Elephantasm's key format, which redaction detects if the key is pasted into a memory.
    writeln!(temporary_file, "sk_live_{}", generate_secret()?)?;
    temporary_file.as_file().sync_all()?;
    match temporary_file.persist_noclobber(file) {
        Err(error) if error.error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

/// Returns 128 random bits, in hex.
pub(super) fn generate_secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

/// Compares in constant time. Both values are hashed first, so that the length of `secret` does not leak.
pub(super) fn matches_secret(candidate: &str, secret: &str) -> bool {
    Sha256::digest(candidate).as_slice().ct_eq(Sha256::digest(secret).as_slice()).into()
}

pub(super) fn parse_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// Returns the path to which cookies are scoped. It is stable across restarts, and unpredictable without `key`.
///
/// A browser sends a cookie to every port of a host, but only for matching paths. So the prefix must never appear in
/// a response to an unauthenticated request.
pub(super) fn derive_path_prefix(key: &str) -> String {
    format!("/{}", compute_short_digest(&format!("path prefix\n{key}"), 32))
}
