//! Exponential backoff for an operation that keeps failing. `storage` persists it across restarts.

use std::time::Duration;

use super::http_client::MAX_RETRY_AFTER;
use super::time::Time;

/// The delay after the first failure, which doubles with each further one up to `max_delay`.
#[derive(Clone, Copy)]
pub struct BackoffPolicy {
    pub initial_delay: Duration,
    pub max_delay: Duration,
}

impl BackoffPolicy {
    fn compute_delay(self, failure_count: u32) -> Duration {
        let factor = 2u32.saturating_pow(failure_count.saturating_sub(1));
        self.initial_delay.saturating_mul(factor).min(self.max_delay)
    }

    /// For a caller that stores no failure count. A delay equal to the time since `first_failure` also doubles.
    pub fn compute_retry_time(self, first_failure: Time, now: Time) -> Time {
        let elapsed_seconds = u64::try_from(now.to_seconds() - first_failure.to_seconds()).unwrap_or(0);
        add_delay(now, Duration::from_secs(elapsed_seconds).clamp(self.initial_delay, self.max_delay))
    }
}

/// The consecutive failures of the operation that `key` identifies.
pub struct Backoff {
    pub key: String,
    pub policy: BackoffPolicy,
    pub failure_count: u32,
    pub retry_at: Time,
    /// The cause of the latest failure.
    pub cause: String,
}

impl Backoff {
    pub fn has_failed(&self) -> bool {
        self.failure_count > 0
    }

    /// A `retry_at` beyond the longest possible delay was recorded under a clock that was ahead, and is ignored.
    pub fn is_paused(&self, now: Time) -> bool {
        let max_delay = self.policy.compute_delay(self.failure_count).max(MAX_RETRY_AFTER);
        let remaining_seconds = self.retry_at.to_seconds() - now.to_seconds();
        self.has_failed() && (1..=max_delay.as_secs() as i64).contains(&remaining_seconds)
    }

    /// Pauses the operation for the policy's delay, or for the server's `retry_after` if that is longer.
    pub fn record_failure(&mut self, cause: &str, retry_after: Option<Duration>, now: Time) {
        self.failure_count += 1;
        let delay = self.policy.compute_delay(self.failure_count).max(retry_after.unwrap_or_default());
        self.retry_at = add_delay(now, delay);
        self.cause = cause.to_owned();
    }

    pub fn describe_failure(&self) -> String {
        format!("{}; the next try is after {}", self.cause, self.retry_at)
    }
}

fn add_delay(time: Time, delay: Duration) -> Time {
    Time::from_seconds(time.to_seconds() + delay.as_secs() as i64)
}
