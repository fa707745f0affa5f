//! Status notifications to systemd.

use sd_notify::NotifyState;

/// Does nothing outside systemd.
pub(super) fn notify_systemd(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
