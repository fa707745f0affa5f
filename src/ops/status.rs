//! A summary of the state of a store.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::report::{RunReport, StateCounts};
use crate::inference::embedding::{EmbeddingStatus, Embeddings};
use crate::ops::trust::list_untrusted;
use crate::settings::schedule::Schedule;
use crate::storage::server_address::ServerAddress;
use crate::storage::state::events::EventStatus;
use crate::storage::store::{LockKind, Store};
use crate::util::time::Time;

#[derive(Serialize)]
pub(crate) struct StoreStatus {
    pub root: PathBuf,
    pub memories: StateCounts,
    pub unreadable: Vec<FileDiagnostic>,
    pub questions: usize,
    /// Live memories made from quoted text or a tool's output.
    pub untrusted: Vec<String>,
    pub pending_events: usize,
    pub embeddings: EmbeddingStatus,
    pub daemon_running: bool,
    /// Where a running daemon serves the web page and the API, or why it does not.
    pub http: Option<ServerAddress>,
    pub last_cycle: Option<CycleSummary>,
    pub last_success: Option<CycleSummary>,
    /// The next scheduled time. A cycle starts then only if a daemon is running.
    pub next_cycle: Option<Time>,
    pub review_branch: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct CycleSummary {
    pub run: String,
    pub started: Time,
    pub commits: usize,
    pub changes: usize,
    pub error: Option<String>,
}

impl From<RunReport> for CycleSummary {
    fn from(report: RunReport) -> Self {
        Self {
            commits: report.count_commits(),
            changes: report.count_changes(),
            error: report.get_first_error(),
            started: report.started,
            run: report.run,
        }
    }
}

pub(crate) fn get_status(store: &Store, now: Time) -> Result<StoreStatus> {
    let index = store.open_fresh_index()?;
    let state = store.open_state_db()?;
    let embeddings = Embeddings::for_store(store);
    Ok(StoreStatus {
        root: store.root().to_owned(),
        memories: index.count_by_state()?,
        unreadable: index.list_unreadable_files()?,
        questions: state.count_questions()?,
        untrusted: list_untrusted(&index)?.into_iter().map(|memory| memory.path).collect(),
        pending_events: state.get_event_store().count_by_status(EventStatus::Pending)?,
        embeddings: embeddings.retry_after_rebuild(|| embeddings.get_status())?,
        daemon_running: store.is_locked(LockKind::Daemon),
        http: ServerAddress::load(store),
        last_cycle: state.list_runs(1, 0)?.pop().map(CycleSummary::from),
        last_success: state.find_last_successful_run()?.map(CycleSummary::from),
        next_cycle: Schedule::new(&store.settings.schedule)?.find_next_occurrence(now),
        review_branch: store.open_repo()?.list_review_branches()?.pop().map(|(branch, _)| branch),
    })
}
