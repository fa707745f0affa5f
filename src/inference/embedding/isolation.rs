//! Isolates the texts that a model rejects, so that the rest of their batch is still embedded.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

use crate::domain::vector::Vector;

/// Any working model embeds this, so its rejection is a failure of the model and not of a text.
pub(super) const PROBE_TEXT: &str = "hello";

/// A failure that one text of a batch may have caused. It never quotes a text.
pub(super) struct Rejection(pub anyhow::Error);

/// One entry for each text, which is `None` where the model produces no usable vector.
pub(super) type BatchResult = Result<Vec<Option<Vector>>, Rejection>;
pub(super) type TextResult = Result<Option<Vector>, Rejection>;

/// Embeds `texts` as one batch, and one at a time if that is rejected. An error means that the model is unavailable.
pub(super) fn embed_isolated(
    texts: &[&str],
    stop: &AtomicBool,
    embed_batch: impl Fn(&[&str]) -> Result<BatchResult>,
) -> Result<Vec<TextResult>> {
    if let Ok(vectors) = embed_batch(texts)? {
        return Ok(vectors.into_iter().map(Ok).collect());
    }
    let probe_model = || embed_batch(&[PROBE_TEXT])?.map_err(|Rejection(error)| error);
    probe_model()?;
    let mut results = Vec::new();
    for text in texts {
        ensure!(!stop.load(Ordering::Relaxed), "interrupted");
        let result = embed_batch(&[text])?;
        if result.is_err() {
            // The model may have become unavailable since the last probe.
            probe_model()?;
        }
        results.push(result.map(|mut vectors| vectors.pop().flatten()));
    }
    Ok(results)
}
