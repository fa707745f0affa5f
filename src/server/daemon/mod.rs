//! The daemon's cycle worker, with its schedule and triggers, and its lock on the store.

mod consolidation_trigger;
mod schedule_state;
pub(super) mod store_lock;
pub(super) mod worker;
