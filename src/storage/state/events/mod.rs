//! The events in `state.db`.

mod backlog;
mod event_store;
mod scrub;

pub use backlog::Backlog;
pub use event_store::{AppendResult, EventFilter, EventStatus, EventStore, ReprocessFlags};
