//! One cycle's requests: answers from the cache or the client, and backoff for failing servers and prompts.

use std::time::Duration;

use anyhow::Result;

use super::client::{Client, Request};
use super::failure::{LlmError, LlmErrorKind};
use super::reply::strip_reasoning;
use crate::curation::llm_tasks::{CompletionError, Prompt};
use crate::domain::run_mode::RunMode;
use crate::settings::llm::LlmSettings;
use crate::storage::state::{StateDb, llm_cache};
use crate::util::backoff::{Backoff, BackoffPolicy};
use crate::util::redact::redact;
use crate::util::retry::MAX_RETRIES;
use crate::util::text::compute_short_digest;
use crate::util::time::Time;

const SERVER_BACKOFF_POLICY: BackoffPolicy =
    BackoffPolicy { initial_delay: Duration::from_mins(5), max_delay: Duration::from_hours(6) };
const REQUEST_BACKOFF_POLICY: BackoffPolicy =
    BackoffPolicy { initial_delay: Duration::from_hours(12), max_delay: Duration::from_hours(64 * 24) };

pub(super) struct Session {
    pub client: Client,
    state: StateDb,
    now: Time,
    mode: RunMode,
    last_request_timed_out: bool,
}

impl Session {
    pub(super) fn open(settings: &LlmSettings, state: StateDb, now: Time, mode: RunMode) -> Result<Self> {
        if mode == RunMode::Apply {
            llm_cache::expire_answers(&state, now)?;
            state.delete_expired_backoffs(now)?;
        }
        Ok(Self { client: Client::new(settings), state, now, mode, last_request_timed_out: false })
    }

    /// Ends this cycle's requests. Cached answers are still used.
    pub(super) fn stop_requests(&mut self, cause: String) -> CompletionError {
        self.client.usage.stopped.get_or_insert(cause);
        CompletionError::Deferred
    }

    /// Whether the latest request for `prompt` failed, with the current settings.
    pub(super) fn has_failed(&self, prompt: &Prompt<'_>) -> Result<bool> {
        let key = self.compute_key(prompt, &redact(&prompt.input));
        Ok(self.load_request_backoff(&key)?.has_failed())
    }

    /// The outer error is a failure of `state.db`.
    pub(super) fn get_answer(&mut self, prompt: &Prompt<'_>) -> Result<Result<String, CompletionError>> {
        let input = redact(&prompt.input);
        let key = self.compute_key(prompt, &input);
        let is_read_only = self.mode == RunMode::DryRun;
        // Format 1 stored answers with their reasoning, and an empty answer for each failed request.
        let cached = llm_cache::find_answer(&self.state, &key)?
            .map(|cached| llm_cache::CachedAnswer { text: strip_reasoning(&cached.text).to_owned(), ..cached })
            .filter(|cached| !cached.text.is_empty());
        let answer = match cached {
            Some(cached) if is_read_only || !cached.needs_renewal => return Ok(Ok(cached.text)),
            Some(cached) => Ok(cached.text),
            None if is_read_only || self.client.usage.stopped.is_some() => Err(CompletionError::Deferred),
            None => self.request_answer(prompt, &input, &key)?,
        };
        if let Ok(answer) = &answer {
            llm_cache::store_answer(&self.state, &key, &prompt.memories, answer)?;
        }
        Ok(answer)
    }

    /// The cache key excludes the limits: a complete answer is valid under any of them.
    fn compute_key(&self, prompt: &Prompt<'_>, redacted_input: &str) -> String {
        let settings = &self.client.settings;
        compute_short_digest(
            &[&settings.build_endpoint_url(), &settings.model, prompt.instructions, redacted_input].join("\0"),
            32,
        )
    }

    /// Its key includes the limits, so that changing one ends the backoff.
    fn load_request_backoff(&self, key: &str) -> Result<Backoff> {
        let LlmSettings { reasoning_tokens, max_tokens, max_seconds, .. } = self.client.settings;
        self.state.load_backoff(format!("{key}:{reasoning_tokens}:{max_tokens}:{max_seconds}"), REQUEST_BACKOFF_POLICY)
    }

    fn load_server_backoff(&self) -> Result<Backoff> {
        let settings = &self.client.settings;
        let identity =
            [settings.build_endpoint_url(), settings.model.clone(), settings.read_api_key().unwrap_or_default()];
        self.state.load_backoff(compute_short_digest(&identity.join("\0"), 16), SERVER_BACKOFF_POLICY)
    }

    fn record_failure(&self, backoff: &mut Backoff, failure: &LlmError) -> Result<()> {
        backoff.record_failure(&failure.cause, failure.retry_after, self.now);
        self.state.save_backoff(backoff)
    }

    fn request_answer(
        &mut self,
        prompt: &Prompt<'_>,
        input: &str,
        key: &str,
    ) -> Result<Result<String, CompletionError>> {
        let mut server_backoff = self.load_server_backoff()?;
        let mut request_backoff = self.load_request_backoff(key)?;
        if server_backoff.is_paused(self.now) {
            return Ok(Err(self.stop_requests(server_backoff.describe_failure())));
        }
        if request_backoff.is_paused(self.now) {
            return Ok(Err(CompletionError::Deferred));
        }
        let request = Request { instructions: prompt.instructions, input, answer_tokens: prompt.answer_tokens };
        let max_retries = if server_backoff.has_failed() { 0 } else { MAX_RETRIES };
        let result = self.client.complete_request(&request, max_retries);
        let follows_timeout = self.last_request_timed_out;
        self.last_request_timed_out = result.as_ref().is_err_and(|failure| failure.kind == LlmErrorKind::Timeout);
        let failure = match result {
            Ok(answer) => {
                self.state.delete_backoff(&server_backoff.key)?;
                self.state.delete_backoff(&request_backoff.key)?;
                return Ok(Ok(answer));
            }
            Err(failure) => failure,
        };
        let usage = &mut self.client.usage;
        let failure_count = match failure.kind {
            LlmErrorKind::CapReached => return Ok(Err(self.stop_requests(failure.cause))),
            LlmErrorKind::Timeout => Some(&mut usage.timed_out),
            LlmErrorKind::CutOff => Some(&mut usage.cut_off),
            LlmErrorKind::Rejected => Some(&mut usage.rejected),
            _ => None,
        };
        if let Some(failure_count) = failure_count {
            *failure_count += 1;
            self.record_failure(&mut request_backoff, &failure)?;
            let inputs = prompt.describe_inputs();
            tracing::warn!("the language model gave no answer for {inputs}: {}", request_backoff.describe_failure());
        }
        match failure.kind {
            LlmErrorKind::CutOff | LlmErrorKind::Rejected => {
                self.state.delete_backoff(&server_backoff.key)?;
                Ok(Err(CompletionError::Rejected))
            }
            // A small model can fail to terminate on one request and succeed on the next.
            LlmErrorKind::Timeout if !follows_timeout => Ok(Err(CompletionError::Deferred)),
            _ => {
                self.record_failure(&mut server_backoff, &failure)?;
                let explanation = server_backoff.describe_failure();
                tracing::warn!("the language model failed, and plain results stand in: {explanation}");
                Ok(Err(self.stop_requests(explanation)))
            }
        }
    }
}
