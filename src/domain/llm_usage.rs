//! The language model's section of a run report.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::util::text::format_count;

/// The request and token counts of one cycle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelUsage {
    pub calls: usize,
    pub input_tokens: usize,
    pub output_tokens: usize,
    pub seconds: f64,
    /// Proposals in this cycle's new answers that failed the checks.
    pub refused: usize,
    pub timed_out: usize,
    /// Replies that reached the output limit.
    pub cut_off: usize,
    /// Requests that a working server did not answer.
    pub rejected: usize,
    /// Why the model was no longer called, so that the remaining tasks used their rule-based result.
    pub stopped: Option<String>,
}

impl fmt::Display for ModelUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { calls, input_tokens, output_tokens, seconds, refused, timed_out, cut_off, rejected, stopped } = self;
        write!(
            f,
            "{}, {input_tokens} tokens in, {output_tokens} out, {seconds:.1} s",
            format_count(*calls, "call", "calls")
        )?;
        if *refused > 0 {
            write!(f, "; {} refused by the checks", format_count(*refused, "proposal", "proposals"))?;
        }
        if *timed_out > 0 {
            write!(f, "; {timed_out} timed out")?;
        }
        if *cut_off > 0 {
            write!(f, "; {} cut off at the output limit", format_count(*cut_off, "reply", "replies"))?;
        }
        if *rejected > 0 {
            write!(f, "; {} rejected by the server", format_count(*rejected, "request", "requests"))?;
        }
        if let Some(cause) = stopped {
            write!(f, "; stopped: {cause}")?;
        }
        Ok(())
    }
}
