//! Gets one completion within the cycle's caps: retries, output limits, and a probe that tells a failing request
//! from a failing server.

use std::time::{Duration, Instant};

use super::api::Api;
use super::failure::{LlmError, LlmErrorKind};
use super::reply::StopReason;
use crate::domain::llm_usage::ModelUsage;
use crate::settings::llm::LlmSettings;
use crate::util::redact::redact;
use crate::util::retry::RetrySchedule;

/// A longer `Retry-After` ends this cycle's requests.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(20);
/// Lower than in real text, so that token counts are overestimated.
const BYTES_PER_TOKEN: usize = 3;
/// A smaller output limit leaves no useful room for reasoning.
const MIN_REASONING_LIMIT: usize = 512;
/// Any working server accepts this request.
const PROBE_REQUEST: Request<'static> =
    Request { instructions: "Reply with one word.", input: "hello", answer_tokens: 16 };

pub(super) struct Request<'a> {
    pub instructions: &'a str,
    pub input: &'a str,
    /// The output tokens that the answer needs, reasoning excluded.
    pub answer_tokens: usize,
}

impl Request<'_> {
    fn estimate_input_tokens(&self) -> usize {
        (self.instructions.len() + self.input.len()) / BYTES_PER_TOKEN
    }

    /// The output limit to try after the server rejected `output_limit`.
    fn reduce_limit(&self, output_limit: usize) -> usize {
        let reduced_limit = output_limit / 4;
        if reduced_limit < MIN_REASONING_LIMIT { self.answer_tokens } else { reduced_limit.max(self.answer_tokens) }
    }
}

pub(super) struct Client {
    api: Api,
    pub settings: LlmSettings,
    pub usage: ModelUsage,
    /// The output limit that the server accepted after it rejected a higher one; `usize::MAX` until then.
    server_output_limit: usize,
}

impl Client {
    pub(super) fn new(settings: &LlmSettings) -> Self {
        Self {
            api: Api::new(settings),
            settings: settings.clone(),
            usage: ModelUsage::default(),
            server_output_limit: usize::MAX,
        }
    }

    /// Returns the redacted answer, which is complete and not empty. The kinds `Rejected`, `CutOff` and `Timeout`
    /// concern `request` alone; any other but `CapReached` means that the server is failing.
    pub(super) fn complete_request(&mut self, request: &Request<'_>, max_retries: usize) -> Result<String, LlmError> {
        use LlmErrorKind::{InvalidRequest, Rejected, ServerError, TooLarge};
        let failure = match self.send_with_retries(request, max_retries) {
            Err(failure) if matches!(failure.kind, ServerError | InvalidRequest | TooLarge) => failure,
            result => return result,
        };
        if failure.retry_after.is_some_and(|delay| delay > MAX_RETRY_DELAY) {
            return Err(failure);
        }
        let previous_limit = self.server_output_limit;
        self.probe_server()?;
        if failure.kind == InvalidRequest && self.server_output_limit < previous_limit {
            return self.complete_request(request, max_retries);
        }
        Err(LlmError { kind: Rejected, ..failure })
    }

    /// Servers word their maximum output limit in many ways, so an unexplained client error reduces the probe's limit.
    fn probe_server(&mut self) -> Result<(), LlmError> {
        loop {
            let output_limit = self.choose_output_limit(&PROBE_REQUEST);
            let Err(failure) = self.send_with_retries(&PROBE_REQUEST, 0) else { return Ok(()) };
            match failure.kind {
                LlmErrorKind::CutOff | LlmErrorKind::Rejected => return Ok(()),
                LlmErrorKind::InvalidRequest if output_limit > PROBE_REQUEST.answer_tokens => {
                    self.server_output_limit = PROBE_REQUEST.reduce_limit(output_limit);
                }
                LlmErrorKind::Timeout => return Err(LlmError { kind: LlmErrorKind::Unavailable, ..failure }),
                _ => return Err(failure),
            }
        }
    }

    /// A request that is repeated with a corrected parameter does not count towards `max_retries`.
    fn send_with_retries(&mut self, request: &Request<'_>, max_retries: usize) -> Result<String, LlmError> {
        let initial_limit = self.choose_output_limit(request);
        let mut output_limit = initial_limit;
        let mut schedule = RetrySchedule::new(max_retries);
        loop {
            let failure = match self.send_request(request, output_limit) {
                Ok(answer) => {
                    if output_limit < initial_limit {
                        self.server_output_limit = output_limit;
                    }
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            match failure.kind {
                LlmErrorKind::UnsupportedLimitField if self.api.can_switch_limit_field() => {
                    self.api.switch_limit_field();
                }
                LlmErrorKind::UnsupportedLimitField => {
                    return Err(LlmError { kind: LlmErrorKind::InvalidRequest, ..failure });
                }
                LlmErrorKind::TooLarge if output_limit > request.answer_tokens => {
                    output_limit = request.reduce_limit(output_limit);
                }
                LlmErrorKind::Unavailable | LlmErrorKind::ServerError if self.check_caps(request).is_ok() => {
                    let max_delay = MAX_RETRY_DELAY.min(self.get_remaining_time());
                    let Some(delay) = schedule.take_delay(failure.retry_after, max_delay) else { return Err(failure) };
                    std::thread::sleep(delay);
                    self.usage.seconds += delay.as_secs_f64();
                }
                _ => return Err(failure),
            }
        }
    }

    fn send_request(&mut self, request: &Request<'_>, output_limit: usize) -> Result<String, LlmError> {
        self.check_caps(request)?;
        // No single request may use all of the cycle's time.
        let timeout = self.get_remaining_time().min(Duration::from_secs(self.settings.max_seconds) / 3);
        let cut_off_error = self.build_cut_off_error(request, output_limit);
        let start = Instant::now();
        let result = self.api.send_request(request.instructions, request.input, output_limit, timeout);
        self.usage.calls += 1;
        self.usage.seconds += start.elapsed().as_secs_f64();
        let reply = match result {
            Ok(reply) => reply,
            Err(failure) if failure.kind == LlmErrorKind::CutOff => {
                // An error response reports no usage, although the model generated up to the limit.
                self.usage.input_tokens += request.estimate_input_tokens();
                self.usage.output_tokens += output_limit;
                return Err(cut_off_error);
            }
            Err(_) if self.get_remaining_time().is_zero() => return Err(build_cap_error("llm.max_seconds")),
            Err(failure) => return Err(failure),
        };
        let estimated_output_tokens = match reply.stop_reason {
            StopReason::CutOff => output_limit,
            _ => reply.text.len() / BYTES_PER_TOKEN,
        };
        self.usage.input_tokens += reply.input_tokens.unwrap_or(request.estimate_input_tokens());
        self.usage.output_tokens += reply.output_tokens.unwrap_or(estimated_output_tokens);
        match reply.stop_reason {
            StopReason::CutOff => Err(cut_off_error),
            StopReason::Aborted => Err(LlmError::new(LlmErrorKind::Rejected, "the reply was refused or aborted")),
            StopReason::Complete if reply.text.is_empty() => {
                Err(LlmError::new(LlmErrorKind::Rejected, "the reply was empty"))
            }
            StopReason::Complete => Ok(redact(&reply.text).into_owned()),
        }
    }

    /// Returns `answer_tokens`, plus as much of `llm.reasoning_tokens` as the server and `llm.max_tokens` allow.
    fn choose_output_limit(&self, request: &Request<'_>) -> usize {
        let configured_limit = request.answer_tokens.saturating_add(self.settings.reasoning_tokens);
        configured_limit.min(self.server_output_limit).min(self.get_output_budget(request)).max(request.answer_tokens)
    }

    /// Names the limit that determined `output_limit`.
    fn build_cut_off_error(&self, request: &Request<'_>, output_limit: usize) -> LlmError {
        let limit_source = if output_limit - request.answer_tokens == self.settings.reasoning_tokens {
            "raise llm.reasoning_tokens"
        } else if output_limit == self.get_output_budget(request) {
            "raise llm.max_tokens"
        } else {
            "the server rejected a higher limit"
        };
        let cause = format!("the reply was cut off under a limit of {output_limit} output tokens ({limit_source})");
        LlmError::new(LlmErrorKind::CutOff, cause)
    }

    /// The tokens of `llm.max_tokens` that remain after the input of `request`.
    fn get_output_budget(&self, request: &Request<'_>) -> usize {
        let used_tokens = self.usage.input_tokens + self.usage.output_tokens;
        self.settings.max_tokens.saturating_sub(used_tokens + request.estimate_input_tokens())
    }

    fn get_remaining_time(&self) -> Duration {
        Duration::from_secs(self.settings.max_seconds).saturating_sub(Duration::from_secs_f64(self.usage.seconds))
    }

    fn check_caps(&self, request: &Request<'_>) -> Result<(), LlmError> {
        if self.usage.calls >= self.settings.max_calls {
            Err(build_cap_error("llm.max_calls"))
        } else if self.get_output_budget(request) < request.answer_tokens {
            Err(build_cap_error("llm.max_tokens"))
        } else if self.get_remaining_time().is_zero() {
            Err(build_cap_error("llm.max_seconds"))
        } else {
            Ok(())
        }
    }
}

fn build_cap_error(setting: &str) -> LlmError {
    LlmError::new(LlmErrorKind::CapReached, format!("{setting} was reached"))
}
