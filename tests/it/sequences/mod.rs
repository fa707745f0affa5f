//! Seeded sequences of commands, checked against a model of what the store must and must not hold.
//!
//! `SEQUENCES` sets how many run, `SEQUENCE_SEED` the first seed, and `SEQUENCE_EMBEDDINGS=local` runs them with the
//! default embedding model, which is downloaded to the user's cache.

mod invariants;
mod steps;

use std::panic::{AssertUnwindSafe, catch_unwind};

use dormouse::util::time::Time;
use rayon::prelude::*;

use crate::support::{EPOCH, Sandbox};

const STEP_COUNT: usize = 24;
const ZONES: [&str; 5] = ["America/Los_Angeles", "Asia/Kolkata", "Pacific/Kiritimati", "UTC", "Europe/Berlin"];

/// The expected state of one fact in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expectation {
    /// A plain search finds it.
    Current,
    /// It may have been archived or replaced, and a search of the archive finds it.
    Retained,
    /// The user undid its import.
    Unknown,
    Forgotten,
}

struct Fact {
    /// A random word that is unique to this fact.
    token: String,
    text: String,
    is_imported: bool,
    expectation: Expectation,
}

struct Simulation {
    sandbox: Sandbox,
    random: fastrand::Rng,
    now: Time,
    facts: Vec<Fact>,
    /// The steps executed so far, for the failure message.
    history: Vec<String>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut sandbox = Sandbox::new();
        let zone_variable = if seed.is_multiple_of(2) { "TZ" } else { "DORMOUSE_SCHEDULE__TIMEZONE" };
        sandbox.set_env(zone_variable, ZONES[seed as usize % ZONES.len()]);
        if std::env::var("SEQUENCE_EMBEDDINGS").is_ok_and(|provider| provider == "local") {
            use_default_embeddings(&mut sandbox);
        }
        Self {
            sandbox,
            random: fastrand::Rng::with_seed(seed),
            now: EPOCH.parse().unwrap(),
            facts: Vec::new(),
            history: Vec::new(),
        }
    }
}

fn use_default_embeddings(sandbox: &mut Sandbox) {
    sandbox.env.retain(|(name, _)| !["DORMOUSE_EMBEDDINGS__PROVIDER", "HF_HUB_OFFLINE"].contains(&name.as_str()));
    sandbox.set_env("HF_HOME", std::env::home_dir().unwrap().join(".cache/huggingface").to_str().unwrap());
    let is_inherited = |name: &str| {
        name.starts_with("HF_") || name.starts_with("SSL_CERT_") || name.to_uppercase().ends_with("_PROXY")
    };
    sandbox.env.extend(std::env::vars().filter(|(name, _)| is_inherited(name)));
}

fn read_number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// Returns the history of the sequence if an invariant fails.
fn run_sequence(seed: u64) -> Option<String> {
    let mut simulation = Simulation::new(seed);
    let result = catch_unwind(AssertUnwindSafe(|| {
        for _ in 0..STEP_COUNT {
            simulation.run_random_step();
        }
        simulation.run_cycle();
        simulation.check_facts();
        simulation.check_health();
    }));
    result.is_err().then(|| format!("SEQUENCE_SEED={seed}\n  {}", simulation.history.join("\n  ")))
}

#[test]
fn random_sequences_keep_the_invariants() {
    let first_seed = read_number("SEQUENCE_SEED", 0);
    let seeds = first_seed..first_seed + read_number("SEQUENCES", 6);
    let failures: Vec<String> = seeds.into_par_iter().filter_map(run_sequence).collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}
