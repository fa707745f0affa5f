//! Implements [`LanguageModel`] for one cycle.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::session::Session;
use crate::curation::llm_tasks::{Answer, Budget, CompletionError, LanguageModel, Prompt};
use crate::domain::llm_usage::ModelUsage;
use crate::domain::run_mode::RunMode;
use crate::settings::llm::LlmProvider;
use crate::storage::store::Store;
use crate::util::time::Time;

/// [`Budget::Share`] is `llm.max_calls` divided by this.
const SHARE_COUNT: usize = 5;

pub(crate) struct LlmClient(Mutex<Session>);

impl LlmClient {
    /// Returns `None` if `llm.provider` is `off`. A dry run uses cached answers only.
    pub(crate) fn open(store: &Store, now: Time, mode: RunMode) -> Result<Option<Self>> {
        let settings = &store.settings.llm;
        if settings.provider == LlmProvider::Off {
            return Ok(None);
        }
        Ok(Some(Self(Mutex::new(Session::open(settings, store.open_state_db()?, now, mode)?))))
    }

    pub(crate) fn get_usage(&self) -> ModelUsage {
        self.lock_session().client.usage.clone()
    }

    fn lock_session(&self) -> MutexGuard<'_, Session> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LanguageModel for LlmClient {
    fn complete_batch(
        &self,
        prompts: &mut dyn Iterator<Item = Prompt<'_>>,
        budget: Budget,
    ) -> Vec<Result<Answer, CompletionError>> {
        let mut session = self.lock_session();
        let call_limit = match budget {
            Budget::Remaining => usize::MAX,
            Budget::Share => session.client.usage.calls + session.client.settings.max_calls.div_ceil(SHARE_COUNT),
        };
        let mut answers = Vec::new();
        while session.client.usage.calls < call_limit
            && let Some(prompt) = prompts.next()
        {
            let call_count = session.client.usage.calls;
            let text =
                session.get_answer(&prompt).unwrap_or_else(|error| Err(report_cache_error(&mut session, &error)));
            answers.push(text.map(|text| Answer { text, is_cached: session.client.usage.calls == call_count }));
        }
        answers
    }

    fn has_failed(&self, prompt: &Prompt<'_>) -> Result<bool, CompletionError> {
        let mut session = self.lock_session();
        session.has_failed(prompt).map_err(|error| report_cache_error(&mut session, &error))
    }

    fn record_refusals(&self, count: usize) {
        self.lock_session().client.usage.refused += count;
    }
}

/// An error from `state.db` ends the cycle's requests.
fn report_cache_error(session: &mut Session, error: &anyhow::Error) -> CompletionError {
    session.stop_requests(format!("cannot use the answer cache in state.db: {error:#}"))
}
