//! Turns page and action functions into routes, with authentication, the CSRF check and error pages.

use axum::Form;
use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use percent_encoding::{percent_decode_str, utf8_percent_encode};

use super::cookies::{build_set_cookie_header, find_cookie};
use super::layout::{self, PageContent};
use super::request::{PERCENT_ENCODE_SET, PageRequest};
use super::session::{AuthenticatedSession, authenticate_request, derive_csrf_token};
use super::sign_in::render_sign_in_form;
use crate::server::app_state::AppState;
use crate::server::auth;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;
use crate::util::text::truncate_at_word;

/// Carries an action's result message to the page that follows the redirect.
const OUTCOME_COOKIE: &str = "dormouse-outcome";
const OUTCOME_MAX_AGE_SECONDS: u64 = 30;
const MAX_OUTCOME_CHARS: usize = 300;

type PageRenderer = fn(&PageRequest) -> Result<PageContent, HttpError>;
/// Performs an action, and returns its result message.
type ActionHandler = fn(&PageRequest) -> Result<String, HttpError>;

pub(super) fn build_page_route(render: PageRenderer) -> MethodRouter<AppState> {
    get(async move |State(state): State<AppState>, uri: Uri, headers: HeaderMap| {
        let result = state.run_blocking(move |state| handle_page(render, state, uri, &headers)).await;
        result.unwrap_or_else(|error| layout::render_error_page(&error))
    })
}

pub(super) fn build_action_route(action: ActionHandler) -> MethodRouter<AppState> {
    post(async move |State(state): State<AppState>, request: Request| {
        handle_action(action, state, request).await.unwrap_or_else(|error| layout::render_error_page(&error))
    })
}

fn handle_page(render: PageRenderer, state: &AppState, uri: Uri, headers: &HeaderMap) -> Result<Response, HttpError> {
    let Some(session) = authenticate_request(state, headers)? else {
        return Ok(render_sign_in_form(None));
    };
    let request = PageRequest::new(state, session, RequestInput::from_query(&uri)?, uri)?;
    let outcome = find_cookie(headers, OUTCOME_COOKIE)
        .filter(|text| !text.is_empty())
        .map(|text| percent_decode_str(text).decode_utf8_lossy());
    let markup = layout::render_layout(&request, &render(&request)?, outcome.as_deref())?;
    let expired_cookie = outcome.map(|_| build_set_cookie_header(request.get_base_path(), OUTCOME_COOKIE, "", 0));
    Ok((expired_cookie, markup).into_response())
}

async fn handle_action(action: ActionHandler, state: AppState, request: Request) -> Result<Response, HttpError> {
    let Some(session) = authenticate_request(&state, request.headers())? else {
        return Ok(render_sign_in_form(None));
    };
    // SameSite does not distinguish two ports of one host; this header and the CSRF token do.
    let is_cross_origin = request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    let uri = request.uri().clone();
    let Form(fields) = Form::<Vec<(String, String)>>::from_request(request, &())
        .await
        .map_err(|rejection| HttpError::from_body_rejection(rejection.status(), rejection.body_text()))?;
    let input = RequestInput::from_pairs("body", fields);
    if let AuthenticatedSession::Browser { token } = &session
        && (is_cross_origin || !has_valid_csrf_token(&input, token)?)
    {
        return Err(HttpError::new(StatusCode::FORBIDDEN, "that form is not from this session; reload the page"));
    }
    state.run_blocking(move |state| run_action(action, &PageRequest::new(state, session, input, uri)?)).await
}

fn has_valid_csrf_token(input: &RequestInput, session_token: &str) -> Result<bool, HttpError> {
    let csrf_token: String = input.get_optional("token")?.unwrap_or_default();
    Ok(auth::matches_secret(&csrf_token, &derive_csrf_token(session_token)))
}

/// Runs `action`, and redirects to the form's `back` path with the result message in a cookie.
fn run_action(action: ActionHandler, request: &PageRequest) -> Result<Response, HttpError> {
    let outcome = truncate_at_word(&action(request)?, MAX_OUTCOME_CHARS);
    let encoded_outcome = utf8_percent_encode(&outcome, PERCENT_ENCODE_SET).to_string();
    let location = match request.input.get_optional::<String>("back")? {
        Some(path) if is_local_path(&path) => request.prefix_path(&path),
        _ => request.build_url("/", &[]),
    };
    let cookie =
        build_set_cookie_header(request.get_base_path(), OUTCOME_COOKIE, &encoded_outcome, OUTCOME_MAX_AGE_SECONDS);
    Ok((cookie, Redirect::to(&location)).into_response())
}

fn is_local_path(link: &str) -> bool {
    link.starts_with('/')
        && !link.starts_with("//")
        && link.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}
