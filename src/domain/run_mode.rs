//! Whether an operation writes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunMode {
    Apply,
    /// Plans the same changes, but leaves the tree, the event store and the caches as they are, and sends no request
    /// to a language model.
    DryRun,
}
