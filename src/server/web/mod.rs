//! The web page: rendered on the server, with no scripts. Memory text only ever goes through maud, which escapes it.

mod actions;
mod components;
mod cookies;
mod fading;
mod format;
mod handlers;
mod layout;
mod lists;
mod memory;
mod plots;
mod questions;
mod request;
mod run_page;
mod runs;
mod search;
mod session;
mod sign_in;
mod token_store;

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::server::app_state::AppState;
use handlers::{build_action_route, build_page_route};

pub(crate) use sign_in::create_sign_in_link;

pub(crate) fn build_routes() -> Router<AppState> {
    // The two static files hold nothing private, and the sign-in page needs them.
    let serve_static = |content_type: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, content_type)], text))
    };
    Router::new()
        .route("/style.css", serve_static("text/css; charset=utf-8", include_str!("style.css")))
        .route("/icon.svg", serve_static("image/svg+xml", include_str!("icon.svg")))
        .route("/sign-in", get(sign_in::authenticate_with_ticket).post(sign_in::authenticate_with_key))
        .route("/", build_page_route(run_page::render_latest_run_page))
        .route("/run", build_page_route(run_page::render_run_page))
        .route("/runs", build_page_route(runs::render_page))
        .route("/questions", build_page_route(questions::render_page))
        .route("/search", build_page_route(search::render_page))
        .route("/memory", build_page_route(memory::render_page))
        .route("/fading", build_page_route(fading::render_page))
        .route("/people", build_page_route(lists::render_people_page))
        .route("/arcs", build_page_route(lists::render_arcs_page))
        .route("/tasks", build_page_route(lists::render_tasks_page))
        .route("/stores", build_page_route(lists::render_animas_page))
        .route("/answer", build_action_route(actions::answer_question))
        .route("/undo", build_action_route(actions::undo_run))
        .route("/keep", build_action_route(actions::restore_memory))
        .route("/merge", build_action_route(actions::merge_review))
        .route("/sleep", build_action_route(actions::request_cycle))
        .route("/sign-out", build_action_route(actions::sign_out))
}
