//! Authenticates a request to the web page, by bearer token or by session cookie.

use anyhow::Result;
use axum::http::HeaderMap;

use super::cookies::find_cookie;
use super::token_store::TokenStore;
use crate::server::app_state::AppState;
use crate::server::auth::{self, parse_bearer_token};
use crate::util::text::compute_short_digest;

pub(super) enum AuthenticatedSession {
    /// A client that sends the key, which no other site can make a browser do.
    ApiClient,
    Browser {
        token: String,
    },
}

impl AuthenticatedSession {
    /// Returns what precedes the path of each link. A client that sends the key needs no cookie, and so no prefix.
    pub(super) fn get_base_path<'a>(&self, state: &'a AppState) -> &'a str {
        match self {
            Self::ApiClient => "",
            Self::Browser { .. } => state.get_path_prefix(),
        }
    }
}

pub(super) fn authenticate_request(state: &AppState, headers: &HeaderMap) -> Result<Option<AuthenticatedSession>> {
    if let Some(key) = parse_bearer_token(headers) {
        return Ok(state.is_valid_key(key)?.then_some(AuthenticatedSession::ApiClient));
    }
    let sessions = open_session_store(state)?;
    let token = find_cookie(headers, &get_session_cookie_name(state)).filter(|token| sessions.is_valid(token));
    Ok(token.map(|token| AuthenticatedSession::Browser { token: token.to_owned() }))
}

pub(super) fn open_session_store(state: &AppState) -> Result<TokenStore> {
    TokenStore::for_sessions(&auth::load_key(&state.daemon().settings())?)
}

/// Browsers do not keep cookies apart by port, so two daemons need two names.
pub(super) fn get_session_cookie_name(state: &AppState) -> String {
    format!("dormouse-{}", state.bound_address().port())
}

/// Returns the CSRF token of the session `session_token`, which another site cannot compute.
pub(super) fn derive_csrf_token(session_token: &str) -> String {
    compute_short_digest(&format!("form\n{session_token}"), 32)
}
