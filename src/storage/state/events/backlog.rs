//! The accumulation gate: when the pending events justify a consolidation before the next cycle.

use crate::util::time::Time;

const SCORE_PER_HOUR: f64 = 1.0;
/// Elephantasm's 0.5 for the event and 0.0003 for each of its assumed 100 tokens.
const SCORE_PER_EVENT: f64 = 0.53;

/// The events that no consolidation has read yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The sequence number of the latest event.
    pub last_sequence_number: Option<i64>,
    pub event_count: usize,
    /// When the first of them arrived.
    pub first_arrival_time: Option<Time>,
}

impl Backlog {
    /// Returns when the score of the elapsed hours and the events reaches `threshold`; `None` if there are no events.
    pub fn compute_due_time(self, threshold: f64) -> Option<Time> {
        let hours = (threshold - SCORE_PER_EVENT * self.event_count as f64) / SCORE_PER_HOUR;
        Some(self.first_arrival_time?.add_days(hours / 24.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_due_time_is_earlier_with_more_events() {
        let arrival_time = Time::from_seconds(0);
        let compute_hours = |event_count| {
            Backlog { event_count, first_arrival_time: Some(arrival_time), last_sequence_number: None }
                .compute_due_time(10.0)
                .unwrap()
                .days_since(arrival_time)
                * 24.0
        };
        assert_eq!(compute_hours(19), 0.0);
        assert!(compute_hours(18) > 0.0);
        assert!((compute_hours(10) - 4.7).abs() < 0.001);
        assert!((compute_hours(1) - 9.47).abs() < 0.001);
        assert_eq!(Backlog::default().compute_due_time(10.0), None);
    }
}
