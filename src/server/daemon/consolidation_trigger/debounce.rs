//! Decides when changes to followed notes trigger an import. Each note is debounced separately.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::stamps::Stamps;

/// How long a note must be unchanged after an isolated change.
const QUIET_PERIOD: Duration = Duration::from_secs(2);
/// How long a note must be unchanged after repeated changes. Each import of a changed note creates a version.
const REPEATED_QUIET_PERIOD: Duration = Duration::from_secs(30);
/// A note that never becomes quiet is imported after this delay, which then doubles up to [`MAX_DELAY`].
const INITIAL_DELAY: Duration = Duration::from_secs(40);
const MAX_DELAY: Duration = Duration::from_secs(3600);
/// A change counts as repeated if it follows the previous one within this time.
const ACTIVITY_WINDOW: Duration = Duration::from_secs(300);

/// A note that changed within [`ACTIVITY_WINDOW`].
struct NoteActivity {
    changed_at: Instant,
    /// The time of the first change that has not been imported.
    pending_since: Option<Instant>,
    quiet_period: Duration,
    delay: Duration,
}

impl NoteActivity {
    fn is_due(&self, now: Instant) -> bool {
        self.pending_since.is_some_and(|since| now - self.changed_at >= self.quiet_period || now - since >= self.delay)
    }
}

#[derive(Default)]
pub(super) struct Debouncer {
    /// `None` before the first poll.
    stamps: Option<Stamps>,
    activities: FxHashMap<u64, NoteActivity>,
}

impl Debouncer {
    /// Records the result of one poll, and returns whether an import is due. The caller must then run it.
    pub(super) fn record_poll(&mut self, stamps: Stamps, now: Instant) -> bool {
        let Some(previous_stamps) = self.stamps.take() else {
            let has_notes = !stamps.is_empty();
            self.stamps = Some(stamps);
            return has_notes;
        };
        self.activities
            .retain(|_, activity| activity.pending_since.is_some() || now - activity.changed_at < ACTIVITY_WINDOW);
        let changed = stamps.keys().filter(|note| previous_stamps.get(note) != stamps.get(note));
        let deleted = previous_stamps.keys().filter(|note| !stamps.contains_key(note));
        for note in changed.chain(deleted) {
            self.record_change(*note, now);
        }
        self.stamps = Some(stamps);
        let is_due = self.activities.values().any(|activity| activity.is_due(now));
        if is_due {
            self.record_import(now);
        }
        is_due
    }

    fn record_change(&mut self, note: u64, now: Instant) {
        let first_change = NoteActivity {
            changed_at: now,
            pending_since: Some(now),
            quiet_period: QUIET_PERIOD,
            delay: INITIAL_DELAY,
        };
        let repeat_change = |activity: &mut NoteActivity| {
            activity.changed_at = now;
            activity.pending_since.get_or_insert(now);
            activity.quiet_period = REPEATED_QUIET_PERIOD;
        };
        self.activities.entry(note).and_modify(repeat_change).or_insert(first_change);
    }

    /// An import reads every note, so it also covers the changes that were not due.
    fn record_import(&mut self, now: Instant) {
        for activity in self.activities.values_mut() {
            if activity.pending_since.is_some_and(|since| now - since >= activity.delay) {
                activity.delay = MAX_DELAY.min(activity.delay * 2);
            }
            activity.pending_since = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Polls every 3 s for `duration` seconds, and returns the seconds at which an import is due after the first poll.
    fn list_imports(duration: u64, get_stamps: impl Fn(u64) -> [u64; 2]) -> Vec<u64> {
        let start = Instant::now();
        let mut debouncer = Debouncer::default();
        let mut import_seconds = Vec::new();
        for second in (0..duration).step_by(3) {
            let is_due =
                debouncer.record_poll((0..).zip(get_stamps(second)).collect(), start + Duration::from_secs(second));
            if is_due && second > 0 {
                import_seconds.push(second);
            }
        }
        import_seconds
    }

    #[test]
    fn an_isolated_change_is_imported_at_the_next_poll() {
        assert_eq!(list_imports(600, |second| [0, u64::from(second >= 30)]), [33]);
    }

    #[test]
    fn a_constantly_changing_note_does_not_delay_another() {
        assert_eq!(list_imports(30, |second| [second, u64::from(second >= 12)]), [15]);
    }

    #[test]
    fn a_constantly_changing_note_is_imported_at_doubling_intervals() {
        assert_eq!(list_imports(1000, |second| [second, 0]), [45, 129, 294, 618]);
    }

    #[test]
    fn a_note_that_changes_more_slowly_than_the_polls_is_debounced() {
        assert_eq!(list_imports(300, |second| [second / 9, 0]), [12, 60, 144]);
    }

    #[test]
    fn the_last_of_many_changes_is_imported() {
        assert_eq!(list_imports(600, |second| [second.min(150), 0]), [45, 129, 180]);
    }
}
