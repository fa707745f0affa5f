//! The policy for repeating a failed request within one operation. Longer pauses are in [`super::backoff`].

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The default of OpenAI's and Anthropic's own clients.
pub(crate) const MAX_RETRIES: usize = 2;
const INITIAL_DELAY: Duration = Duration::from_millis(250);

/// The delays between the attempts at one request: exponential, with jitter.
///
/// Callers do the sleeping, because backon's blocking retry loop cannot take a delay from a response.
pub(crate) struct RetrySchedule(ExponentialBackoff);

impl RetrySchedule {
    pub(crate) fn new(max_retries: usize) -> Self {
        Self(ExponentialBuilder::new().with_min_delay(INITIAL_DELAY).with_jitter().with_max_times(max_retries).build())
    }

    /// Returns the delay before the next attempt, which is `retry_after` if the server sent one.
    /// Returns `None` if no retry is left, or if the delay exceeds `max_delay`.
    pub(crate) fn take_delay(&mut self, retry_after: Option<Duration>, max_delay: Duration) -> Option<Duration> {
        let default_delay = self.0.next()?;
        let delay = retry_after.unwrap_or(default_delay);
        (delay <= max_delay).then_some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_replaces_the_delay_and_counts_as_a_retry() {
        let retry_after = Some(Duration::from_secs(7));
        let mut schedule = RetrySchedule::new(2);
        let delays = [retry_after; 3].map(|retry_after| schedule.take_delay(retry_after, Duration::MAX));
        assert_eq!(delays, [retry_after, retry_after, None]);
    }

    #[test]
    fn a_delay_above_max_delay_ends_the_retries() {
        assert_eq!(RetrySchedule::new(2).take_delay(Some(Duration::from_secs(7)), Duration::from_secs(6)), None);
    }
}
