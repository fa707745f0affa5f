//! Decay scores. They are a pure function of the current time, so the number of runs does not affect them.
//!
//! The forgetting curve and the stability update are those of FSRS-6, with its default weights.

use serde::Serialize;

use crate::domain::format::{Memory, MemoryType};
use crate::settings::{DecaySettings, Settings};
use crate::util::time::Time;

const CURVE_EXPONENT: f64 = 0.1542;
/// Makes retrievability 0.9 when the elapsed time equals the stability.
const CURVE_FACTOR: f64 = 0.980_346;
/// FSRS's tail never nears zero, so the score is 1 once retrievability has fallen by this much.
const MAX_RETRIEVABILITY_LOSS: f64 = 0.4;
/// The decay score from which a memory is decaying.
pub(crate) const DECAYING_THRESHOLD: f64 = 0.75;
const RECENCY_HALF_LIFE_DAYS: f64 = 7.0;
const MAX_STABILITY_DAYS: f64 = 36_500.0;

#[derive(Clone, Debug, Serialize)]
pub struct DecayScores {
    /// From 0 (new) to 1 (fully decayed).
    pub decay_score: f64,
    /// 1 when just written or used, halving each week.
    pub recency_score: f64,
    /// Days since it was last written or used, or since it happened if that is later.
    pub idle_days: f64,
    /// The idle time after which it is decaying. Each use increases it.
    pub lifetime_days: f64,
    pub uses: usize,
    pub last_used: Option<Time>,
    /// The reason that it is exempt from decay.
    pub exempt: Option<&'static str>,
    /// When it starts, or started, to decay if nobody uses it.
    pub decays_at: Option<Time>,
    /// When its `valid-until` passed.
    pub expired_at: Option<Time>,
}

impl DecayScores {
    /// `uses` must be sorted oldest first. Those after `now` are ignored.
    pub fn new(memory: &Memory, uses: &[Time], settings: &Settings, now: Time) -> Self {
        let uses = &uses[..uses.partition_point(|use_time| *use_time <= now)];
        let lifetime_per_stability =
            ((1.0 - DECAYING_THRESHOLD * MAX_RETRIEVABILITY_LOSS).powf(-1.0 / CURVE_EXPONENT) - 1.0) / CURVE_FACTOR;
        let mut stability = compute_base_lifetime(memory, &settings.decay) / lifetime_per_stability;
        let mut last_refreshed = memory.created;
        let mut last_day = None;
        for &use_time in uses {
            let day = use_time.to_date(settings.get_zone());
            if last_day != Some(day) {
                last_day = Some(day);
                stability = compute_next_stability(stability, use_time.days_since(last_refreshed));
            }
            last_refreshed = last_refreshed.max(use_time);
        }
        let last_refreshed = last_refreshed.max(memory.updated);
        // A memory about the future is not idle until that time has come.
        let idle_since = last_refreshed.max(memory.get_effective_time());
        let idle_days = now.days_since(idle_since);
        let lifetime_days = stability * lifetime_per_stability;
        let exempt = memory.get_exemption_reason();
        Self {
            decay_score: if exempt.is_some() {
                0.0
            } else {
                ((1.0 - compute_retrievability(idle_days, stability)) / MAX_RETRIEVABILITY_LOSS).min(1.0)
            },
            recency_score: (-now.days_since(last_refreshed) / RECENCY_HALF_LIFE_DAYS).exp2(),
            idle_days,
            lifetime_days,
            uses: uses.len(),
            last_used: uses.last().copied(),
            exempt,
            expired_at: memory.get_expiry(now, settings.get_zone()),
            decays_at: exempt.is_none().then(|| idle_since.add_days(lifetime_days)),
        }
    }

    pub fn is_decaying(&self) -> bool {
        self.decay_score >= DECAYING_THRESHOLD
    }
}

/// Returns the lifetime in days before any use. Two points of `importance` double it; a `confidence` of 0 halves it.
fn compute_base_lifetime(memory: &Memory, settings: &DecaySettings) -> f64 {
    let base_days = if memory.kind == MemoryType::Episodic { settings.episode_days } else { settings.fact_days };
    base_days * ((f64::from(memory.importance) - 5.0) / 2.0).exp2() * (0.5 + memory.confidence / 2.0)
}

fn compute_retrievability(elapsed_days: f64, stability: f64) -> f64 {
    (1.0 + CURVE_FACTOR * elapsed_days / stability).powf(-CURVE_EXPONENT)
}

/// FSRS's update for a successful review at medium difficulty. The gain grows as retrievability falls.
fn compute_next_stability(stability: f64, elapsed_days: f64) -> f64 {
    let forgetting_factor = (0.796 * (1.0 - compute_retrievability(elapsed_days, stability))).exp_m1();
    (stability * (1.0 + 1.8722_f64.exp() * 6.0 * stability.powf(-0.1666) * forgetting_factor)).min(MAX_STABILITY_DAYS)
}
