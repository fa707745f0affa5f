//! The sign-in routes: by a ticket from `dormouse open`, or by the key.

use anyhow::{Context, Result};
use axum::Form;
use axum::extract::rejection::FormRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;

use super::cookies::build_set_cookie_header;
use super::layout;
use super::session::{authenticate_request, get_session_cookie_name, open_session_store};
use super::token_store::{SESSION_TTL, TokenStore};
use crate::server::app_state::AppState;
use crate::server::http_error::HttpError;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SignInCredentials {
    ticket: String,
    key: String,
}

/// The link omits the path prefix of `url`, because other users can read a browser's command line.
pub(crate) fn create_sign_in_link(url: &str) -> Result<String> {
    let uri: Uri = url.parse()?;
    let authority = uri.authority().with_context(|| format!("the daemon's URL {url:?} has no host"))?;
    Ok(format!("http://{authority}/sign-in?ticket={}", TokenStore::for_tickets()?.issue_token()?))
}

pub(super) async fn authenticate_with_ticket(
    State(state): State<AppState>,
    headers: HeaderMap,
    Query(SignInCredentials { ticket, .. }): Query<SignInCredentials>,
) -> Result<Response, HttpError> {
    state
        .run_blocking(move |state| {
            Ok(if TokenStore::for_tickets()?.consume_token(&ticket) {
                start_session(state)?
            } else if let Some(session) = authenticate_request(state, &headers)? {
                Redirect::to(&format!("{}/", session.get_base_path(state))).into_response()
            } else {
                render_sign_in_form(
                    (!ticket.is_empty()).then_some("That link has been used, or is more than two minutes old."),
                )
            })
        })
        .await
}

pub(super) async fn authenticate_with_key(
    State(state): State<AppState>,
    form: Result<Form<SignInCredentials>, FormRejection>,
) -> Result<Response, HttpError> {
    let Form(SignInCredentials { key, .. }) =
        form.map_err(|rejection| HttpError::from_body_rejection(rejection.status(), rejection.body_text()))?;
    state
        .run_blocking(move |state| {
            Ok(if state.is_valid_key(key.trim())? {
                start_session(state)?
            } else {
                render_sign_in_form(Some("That is not the key."))
            })
        })
        .await
}

fn start_session(state: &AppState) -> Result<Response> {
    let cookie = build_set_cookie_header(
        state.get_path_prefix(),
        &get_session_cookie_name(state),
        &open_session_store(state)?.issue_token()?,
        SESSION_TTL.as_secs(),
    );
    Ok((cookie, Redirect::to(&format!("{}/", state.get_path_prefix()))).into_response())
}

pub(super) fn render_sign_in_form(error_message: Option<&str>) -> Response {
    let body = html! {
        p { "Run " code { "dormouse open" } " on this machine, or paste the key." }
        form.search method="post" action="/sign-in" {
            input type="password" name="key" aria-label="The key" placeholder="The key" required;
            button.primary { "Sign in" }
        }
    };
    layout::render_unauthenticated_page(StatusCode::UNAUTHORIZED, "Sign in", error_message, &body)
}
