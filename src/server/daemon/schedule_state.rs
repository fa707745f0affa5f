//! When one store's next cycle is due, across restarts, suspend and failures.

use std::time::Duration;

use anyhow::Result;

use crate::settings::schedule::Schedule;
use crate::storage::state::StateDb;
use crate::util::backoff::BackoffPolicy;
use crate::util::time::Time;

const SERVED_UNTIL_KEY: &str = "schedule served";
const NEXT_SLOT_KEY: &str = "next slot";
const FAILING_SINCE_KEY: &str = "failing since";
const RETRY_AT_KEY: &str = "retry at";
const BACKOFF_POLICY: BackoffPolicy =
    BackoffPolicy { initial_delay: Duration::from_secs(2), max_delay: Duration::from_hours(1) };
/// After a smaller step back of the clock, the slots that were served are not repeated.
const MAX_CLOCK_STEP_SECONDS: i64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ScheduleState {
    /// Every slot up to this time has had its cycle.
    served_until: Time,
    /// The first slot after `served_until`. It is stored, so that a change of schedule is detected across a restart.
    next_slot: Option<Time>,
    /// The time of the first consecutive failure, and the retry time.
    backoff: Option<(Time, Time)>,
}

impl ScheduleState {
    /// Slots count from when the daemon first sees a store, so its first start is not a missed cycle.
    pub(super) fn load(state: &StateDb, schedule: &Schedule, now: Time) -> Result<Self> {
        let served_until = state.get_timestamp(SERVED_UNTIL_KEY)?.unwrap_or(now);
        let stored_slot = state.get_timestamp(NEXT_SLOT_KEY)?;
        let next_slot =
            stored_slot.filter(|slot| *slot > served_until).or_else(|| schedule.find_next_occurrence(served_until));
        let backoff = state
            .get_timestamp(FAILING_SINCE_KEY)?
            .zip(state.get_timestamp(RETRY_AT_KEY)?)
            .filter(|(failing_since, retry_at)| failing_since < retry_at);
        let mut schedule_state = Self { served_until, next_slot, backoff };
        schedule_state.adjust_for_clock_change(schedule, now);
        schedule_state.apply_schedule(schedule, now);
        if (schedule_state.served_until, schedule_state.next_slot) != (served_until, stored_slot) {
            schedule_state.save(state)?;
        }
        Ok(schedule_state)
    }

    /// Returns the state of a store that needs no cycle up to `served_until`. One cycle serves any number of slots.
    pub(super) fn new(served_until: Time, schedule: &Schedule) -> Self {
        Self { served_until, next_slot: schedule.find_next_occurrence(served_until), backoff: None }
    }

    pub(super) fn save(&self, state: &StateDb) -> Result<()> {
        let (failing_since, retry_at) = self.backoff.unwrap_or_default();
        let next_slot = self.next_slot.unwrap_or_default();
        state.set_timestamps(&[
            (SERVED_UNTIL_KEY, self.served_until),
            (NEXT_SLOT_KEY, next_slot),
            (FAILING_SINCE_KEY, failing_since),
            (RETRY_AT_KEY, retry_at),
        ])
    }

    /// A clock that was set far back must not postpone cycles until it has caught up.
    pub(super) fn adjust_for_clock_change(&mut self, schedule: &Schedule, now: Time) {
        let max_retry_seconds = now.to_seconds() + BACKOFF_POLICY.max_delay.as_secs() as i64;
        let exceeds_max_delay = self.backoff.is_some_and(|(_, retry_at)| retry_at.to_seconds() > max_retry_seconds);
        if exceeds_max_delay || self.served_until.to_seconds() > now.to_seconds() + MAX_CLOCK_STEP_SECONDS {
            *self = Self::new(self.served_until.min(now), schedule);
        }
    }

    /// Adopts `schedule`. Its past slots count only if the previous schedule also has a slot that was missed.
    pub(super) fn apply_schedule(&mut self, schedule: &Schedule, now: Time) {
        let was_missed = self.next_slot.is_some_and(|slot| slot <= now);
        self.next_slot = schedule.find_next_occurrence(self.served_until);
        if !was_missed && self.next_slot.is_some_and(|slot| slot <= now) {
            self.served_until = now;
            self.next_slot = schedule.find_next_occurrence(now);
        }
    }

    pub(super) fn is_in_backoff(&self, now: Time) -> bool {
        self.backoff.is_some_and(|(_, retry_at)| now < retry_at)
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        self.next_slot.is_some_and(|slot| slot <= now) && !self.is_in_backoff(now)
    }

    pub(super) fn clear_failure(&mut self) {
        self.backoff = None;
    }

    /// Extends the backoff, and returns the retry time.
    pub(super) fn record_failure(&mut self, now: Time) -> Time {
        let failing_since = self.backoff.map_or(now, |(failing_since, _)| failing_since);
        let retry_at = BACKOFF_POLICY.compute_retry_time(failing_since, now);
        self.backoff = Some((failing_since, retry_at));
        retry_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::ScheduleSettings;

    fn parse_time(text: &str) -> Time {
        text.parse().unwrap()
    }

    /// When cycles start if the daemon polls every `step_seconds` seconds from `from` to `to`.
    fn simulate_cycle_times(cron: &str, zone: &str, from: &str, to: &str, step_seconds: usize) -> Vec<String> {
        let schedule =
            Schedule::new(&ScheduleSettings { cron: cron.to_owned(), timezone: zone.parse().unwrap() }).unwrap();
        let mut schedule_state = ScheduleState::new(parse_time(from), &schedule);
        let ticks =
            (parse_time(from).to_seconds()..=parse_time(to).to_seconds()).step_by(step_seconds).map(Time::from_seconds);
        let mut cycle_times = Vec::new();
        for now in ticks {
            if schedule_state.is_due(now) {
                schedule_state = ScheduleState::new(now, &schedule);
                cycle_times.push(now.to_string());
            }
        }
        cycle_times
    }

    /// Starts a daemon on one store for each `(cron, zone, now)`, and returns whether each start runs a cycle.
    fn simulate_starts<const N: usize>(starts: [(&str, &str, &str); N]) -> [bool; N] {
        let directory = tempfile::tempdir().unwrap();
        let state = StateDb::open(&directory.path().join("state.db")).unwrap();
        starts.map(|(cron, zone, now)| {
            let settings = ScheduleSettings { cron: cron.to_owned(), timezone: zone.parse().unwrap() };
            let schedule = Schedule::new(&settings).unwrap();
            let is_due = ScheduleState::load(&state, &schedule, parse_time(now)).unwrap().is_due(parse_time(now));
            if is_due {
                ScheduleState::new(parse_time(now), &schedule).save(&state).unwrap();
            }
            is_due
        })
    }

    #[test]
    fn a_new_schedule_counts_slots_from_when_it_is_first_loaded() {
        for (cron, zone) in [("30 6 * * *", "UTC"), ("0 1 * * *", "America/Chicago"), ("0 * * * *", "UTC")] {
            let actual = simulate_starts([
                ("0 1 * * *", "UTC", "2027-05-03T01:00:00Z"),
                (cron, zone, "2027-05-03T18:10:00Z"),
                (cron, zone, "2027-05-03T18:20:00Z"),
                (cron, zone, "2027-05-04T09:00:00Z"),
            ]);
            assert_eq!(actual, [false, false, false, true], "{cron} {zone}");
        }
    }

    #[test]
    fn a_slot_that_both_schedules_missed_is_caught_up() {
        let actual = simulate_starts([
            ("0 1 * * *", "UTC", "2027-05-03T01:00:00Z"),
            ("0 4 * * *", "UTC", "2027-05-05T12:00:00Z"),
            ("0 4 * * *", "UTC", "2027-05-05T13:00:00Z"),
        ]);
        assert_eq!(actual, [false, true, false]);
    }

    #[test]
    fn the_schedule_resumes_after_a_wrong_clock() {
        for wrong_time in ["2041-01-01T12:00:00Z", "2027-05-04T11:00:00Z", "2009-01-01T12:00:00Z"] {
            let times = [
                "2027-05-03T12:00:00Z",
                wrong_time,
                "2027-05-03T13:00:00Z",
                "2027-05-03T14:00:00Z",
                "2027-05-04T12:00:00Z",
            ];
            let actual = simulate_starts(times.map(|now| ("0 1 * * *", "UTC", now)));
            assert_eq!(actual[3..], [false, true], "{wrong_time}");
        }
    }

    #[test]
    fn a_store_without_a_stored_slot_catches_up() {
        let directory = tempfile::tempdir().unwrap();
        let state = StateDb::open(&directory.path().join("state.db")).unwrap();
        state.set_timestamp(SERVED_UNTIL_KEY, parse_time("2027-05-03T12:00:00Z")).unwrap();
        let schedule = Schedule::new(&ScheduleSettings::default()).unwrap();
        let now = parse_time("2027-05-05T12:00:00Z");
        assert!(ScheduleState::load(&state, &schedule, now).unwrap().is_due(now));
    }

    #[test]
    fn a_slot_in_the_spring_gap_runs_once() {
        let cycle_times =
            simulate_cycle_times("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00:00Z", "2027-03-29T12:00:00Z", 60);
        assert_eq!(cycle_times, ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
    }

    #[test]
    fn a_slot_in_the_repeated_autumn_hour_runs_once() {
        let cycle_times =
            simulate_cycle_times("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00:00Z", "2027-11-01T12:00:00Z", 60);
        assert_eq!(cycle_times, ["2027-10-30T00:30:00Z", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    }

    #[test]
    fn waking_after_three_slots_runs_one_cycle() {
        let three_days = 3 * 86_400;
        assert_eq!(
            simulate_cycle_times(
                "0 3 * * *",
                "America/New_York",
                "2027-03-12T12:00:00Z",
                "2027-03-15T12:00:00Z",
                three_days
            ),
            ["2027-03-15T12:00:00Z"]
        );
    }

    #[test]
    fn a_day_of_failures_and_restarts_makes_few_attempts() {
        let directory = tempfile::tempdir().unwrap();
        let state = StateDb::open(&directory.path().join("state.db")).unwrap();
        let schedule =
            Schedule::new(&ScheduleSettings { cron: "* * * * * *".to_owned(), timezone: "UTC".parse().unwrap() })
                .unwrap();
        let mut attempt_count = 0;
        for now in (0..86_400).step_by(30).map(Time::from_seconds) {
            let mut schedule_state = ScheduleState::load(&state, &schedule, now).unwrap();
            if schedule_state.is_due(now) {
                attempt_count += 1;
                schedule_state.record_failure(now);
                schedule_state.save(&state).unwrap();
            }
        }
        assert!((24..40).contains(&attempt_count), "{attempt_count}");
    }
}
