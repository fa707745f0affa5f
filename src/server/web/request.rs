//! An authenticated request to the web page, and the URLs and forms that depend on it.

use axum::http::Uri;
use maud::{Html, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use uuid::Uuid;

use super::format::format_date;
use super::session::{AuthenticatedSession, derive_csrf_token};
use crate::ops::animas;
use crate::server::app_state::AppState;
use crate::server::http::RequestInput;
use crate::server::http_error::HttpError;
use crate::settings::schedule::Schedule;
use crate::storage::store::Store;
use crate::util::time::Time;

pub(super) const PERCENT_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');

pub(super) struct PageRequest {
    pub app_state: AppState,
    pub session: AuthenticatedSession,
    pub anima: Uuid,
    pub store: Store,
    pub now: Time,
    pub schedule: Schedule,
    /// The query of a page, or the form of an action.
    pub input: RequestInput,
    pub uri: Uri,
}

impl PageRequest {
    pub(super) fn new(
        app_state: &AppState,
        session: AuthenticatedSession,
        input: RequestInput,
        uri: Uri,
    ) -> Result<Self, HttpError> {
        let anima = input.get_optional("anima")?.unwrap_or(animas::DEFAULT_ID);
        let store = app_state.open_store(anima)?;
        let schedule = Schedule::new(&store.settings.schedule)?;
        Ok(Self {
            app_state: app_state.clone(),
            session,
            anima,
            store,
            now: app_state.daemon().now(),
            schedule,
            input,
            uri,
        })
    }

    pub(super) fn get_base_path(&self) -> &str {
        self.session.get_base_path(&self.app_state)
    }

    /// Returns the URL path at which this client reaches the route `path`.
    pub(super) fn prefix_path(&self, path: &str) -> String {
        format!("{}{path}", self.get_base_path())
    }

    /// Builds the URL of another page of the same anima.
    pub(super) fn build_url(&self, path: &str, query: &[(&str, &str)]) -> String {
        let path = self.prefix_path(path);
        let anima = (self.anima != animas::DEFAULT_ID).then(|| format!("anima={}", self.anima));
        let pairs =
            query.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, PERCENT_ENCODE_SET)));
        match Vec::from_iter(pairs.chain(anima)).join("&") {
            query if query.is_empty() => path,
            query => format!("{path}?{query}"),
        }
    }

    /// Renders a form that posts to `action` and redirects back to this page. `buttons` submit it.
    pub(super) fn render_form(&self, action: &str, fields: &[(&str, &str)], buttons: &Html) -> Html {
        html! {
            form.action method="post" action=(self.prefix_path(action)) {
                @if let AuthenticatedSession::Browser { token } = &self.session {
                    input type="hidden" name="token" value=(derive_csrf_token(token));
                }
                input type="hidden" name="anima" value=(self.anima);
                input type="hidden" name="back" value=[self.uri.path_and_query()];
                @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
                (buttons)
            }
        }
    }

    /// Formats `at` as in `Mon 4 Jan 2027, 03:00`, in the schedule's time zone.
    pub(super) fn format_datetime(&self, at: Time) -> String {
        self.schedule.get_time_zone().to_datetime(at.to_timestamp()).strftime("%a %-d %b %Y, %H:%M").to_string()
    }

    /// Returns the user's day of `at`: `4 Jan 2027`.
    pub(super) fn format_date(&self, at: Time) -> String {
        format_date(at, self.store.get_zone())
    }
}
