//! The user's answers, vetoes and tombstones. They are committed, so every clone and every later cycle obeys them.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::domain::commit_source::{CommitSource, PhaseId};
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::format::{ContentHash, Memory};
use crate::domain::tombstones::Tombstones;
use crate::util::encoding::decode;
use crate::util::time::Time;

pub const FILE_PATH: &str = ".dormouse/decisions.jsonl";

#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub key: DecisionKey,
    pub yes: bool,
    pub at: Time,
}

/// The answers by key. The last line for a key takes precedence.
#[derive(Clone, Debug, Default)]
pub struct Decisions {
    /// Each answer, with the time at which it was recorded.
    by_key: FxHashMap<DecisionKey, (bool, Time)>,
    pub tombstones: Tombstones,
}

impl Decisions {
    /// Fails on a line that does not parse, because skipping it could restore a forgotten memory.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = decode(bytes).context(FILE_PATH)?;
        let mut decisions = Self::default();
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let decision: Decision = serde_json::from_str(line)
                .with_context(|| format!("line {} of {FILE_PATH} is broken; fix it and commit", index + 1))?;
            decisions.by_key.insert(decision.key, (decision.yes, decision.at));
        }
        decisions.rebuild_tombstones();
        Ok(decisions)
    }

    fn rebuild_tombstones(&mut self) {
        let keys = self.by_key.iter().filter(|(_, (yes, _))| *yes).map(|(key, _)| key);
        self.tombstones = Tombstones::from_keys(keys);
    }

    pub fn get(&self, key: &DecisionKey) -> Option<bool> {
        self.by_key.get(key).map(|(yes, _)| *yes)
    }

    pub fn is_vetoed(&self, key: &DecisionKey) -> bool {
        self.get(key) == Some(false)
    }

    pub fn is_forgotten(&self, hash: &ContentHash) -> bool {
        self.tombstones.has_hash(hash)
    }

    /// Returns the subject and the answer of each decision of `kind`, sorted.
    pub fn list_by_kind(&self, kind: DecisionKind) -> Vec<(&str, bool)> {
        let mut answers: Vec<_> =
            self.by_key.iter().filter_map(|(key, (yes, _))| Some((key.get_subject(kind)?, *yes))).collect();
        answers.sort_unstable();
        answers
    }

    /// Returns the runs whose `phase` was undone, each with the time of the undo.
    pub fn list_undone_runs(&self, phase: PhaseId) -> Vec<(&str, Time)> {
        let suffix = format!(":{phase}");
        let runs = self
            .by_key
            .iter()
            .filter_map(|(key, (_, at))| Some((key.get_subject(DecisionKind::Undone)?.strip_suffix(&suffix)?, *at)));
        runs.collect()
    }

    pub fn insert(&mut self, Decision { key, yes, at }: Decision) {
        let is_tombstone = Tombstones::is_key(&key);
        self.by_key.insert(key, (yes, at));
        if is_tombstone {
            self.rebuild_tombstones();
        }
    }
}

/// Returns why a text that `tombstone` covers is refused, with the remedy. It follows the subject of a sentence.
pub fn format_tombstone_error(tombstone: ContentHash) -> String {
    format!("was forgotten; to allow it again, delete the line of forget:{tombstone} from {FILE_PATH} and commit")
}

/// "Yes" says that `undo` has nothing left to do for the commit of `source` in `run`.
pub fn get_undone_key(run: &str, source: &CommitSource) -> DecisionKey {
    DecisionKind::Undone.to_key(format!("{run}:{source}"))
}

/// "No" keeps the memory out of the archive, whatever rule would send it there.
pub fn get_archive_key(memory: &Memory) -> DecisionKey {
    DecisionKind::Archive.to_key(memory.compute_id())
}
