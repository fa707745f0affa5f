//! Extracts findings from events by rules, without a store or a model.

/// A regular expression that is compiled on first use.
macro_rules! pattern {
    ($name:ident, $source:expr) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($source).expect("a valid pattern"));
    };
}

pub(crate) mod commitments;
pub(crate) mod cues;
mod drafting;
pub(crate) mod elements;
pub(super) mod mentions;
mod passages;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use crate::domain::event::Event;
use crate::domain::format::MemoryType;
use crate::util::tokenize;
use cues::StatementKind;

pub(crate) use drafting::MemoryCandidate;
pub(crate) use passages::{MAX_READ_BYTES, Passage, Provenance, extract_passages};

/// The limit on facts per event from an agent or from quoted text, most of which is not worth keeping.
const MAX_NON_USER_FACTS: usize = 3;
/// How many events later a fix may still belong to an error in the same session.
const MAX_FIX_EVENT_DISTANCE: usize = 8;

/// Something worth remembering.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// `Task` for a commitment, which is only ever asked about.
    pub kind: MemoryType,
    pub claim: String,
    /// Sentences that complete the claim.
    pub details: Vec<String>,
    /// The event's original text, if a model reworded it.
    pub quote: Option<String>,
    pub provenance: Provenance,
    pub speaker: Option<String>,
    /// Indexes into the input events, ascending. The last is the event that completed the finding.
    pub event_indexes: Vec<usize>,
}

impl Finding {
    fn new(kind: MemoryType, sentence: &str, passage: &Passage, event_index: usize) -> Self {
        let mut letters = sentence.chars();
        // "the build is slow" gains a capital; "iOS" and "npm" do not.
        let starts_with_stop_word = sentence.split(' ').next().is_some_and(tokenize::is_stop_word);
        let claim = match letters.next() {
            Some(first) if starts_with_stop_word => first.to_uppercase().chain(letters).collect(),
            _ => sentence.to_owned(),
        };
        Self {
            kind,
            claim,
            details: Vec::new(),
            quote: None,
            provenance: passage.provenance,
            speaker: passage.speaker.clone(),
            event_indexes: vec![event_index],
        }
    }

    /// Returns this error with the claim of `fix`, which is from the event at `fix_index`, as its detail.
    fn with_fix(&self, fix: Self, fix_index: usize) -> Self {
        let earlier_indexes = self.event_indexes.iter().copied().filter(|index| *index != fix_index);
        Self {
            details: vec![fix.claim],
            event_indexes: earlier_indexes.chain([fix_index]).collect(),
            provenance: fix.provenance.max(self.provenance),
            ..self.clone()
        }
    }

    /// Returns the text as it appears in the event.
    pub fn get_original_text(&self) -> &str {
        self.quote.as_deref().unwrap_or(&self.claim)
    }
}

/// Returns the memory type for `statement`, if `provenance` allows one. Only the user sets rules and preferences;
/// quoted text yields only plain facts.
fn infer_memory_type(statement: StatementKind, provenance: Provenance, sentence: &str) -> Option<MemoryType> {
    let is_about_agent = provenance == Provenance::Agent && cues::is_first_person(sentence);
    match (statement, provenance) {
        (_, Provenance::Tool) => None,
        (StatementKind::Fact, Provenance::Quoted) => {
            (!cues::is_directive(sentence) && !cues::is_first_person(sentence)).then_some(MemoryType::Semantic)
        }
        (_, Provenance::Quoted) | (StatementKind::Error, _) => None,
        (StatementKind::Fix | StatementKind::ErrorAndFix, _) => Some(MemoryType::ErrorPattern),
        (StatementKind::Decision, _) => Some(MemoryType::Verdict),
        (StatementKind::Commitment, _) => {
            (provenance == Provenance::User || cues::has_deadline(sentence)).then_some(MemoryType::Task)
        }
        (StatementKind::Fact, Provenance::User) => Some(MemoryType::Semantic),
        (StatementKind::Fact, Provenance::Agent) => {
            (!is_about_agent && cues::is_durable_fact(sentence) && !cues::is_directive(sentence))
                .then_some(MemoryType::Semantic)
        }
        (StatementKind::Preference | StatementKind::Rule, Provenance::User) => Some(MemoryType::UserPreference),
        (StatementKind::Episode, Provenance::User) => Some(MemoryType::Episodic),
        (StatementKind::Preference | StatementKind::Rule | StatementKind::Episode, Provenance::Agent) => None,
    }
}

/// Splits `sentence` in two if it is a request that opens with its reason: "Ana is away, so I need…".
fn split_reason_and_request(sentence: &str) -> impl Iterator<Item = &str> {
    let split = sentence
        .split_once(", so ")
        .filter(|_| cues::classify_sentence(cues::strip_lead_in(sentence)).is_none() && !sentence.ends_with('?'));
    let (first, second) = split.map_or((sentence, None), |(reason, request)| (reason, Some(request)));
    std::iter::once(first).chain(second)
}

/// Extracts the findings of `events`, which are in order of arrival.
pub(crate) fn extract_rule_findings(events: &[Event]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    // The last error of each session that has no fix yet.
    let mut errors_by_session = FxHashMap::<Option<&str>, Finding>::default();
    for (event_index, event) in
        events.iter().enumerate().filter(|(_, event)| Provenance::from_event(event) != Provenance::Tool)
    {
        let session = event.sent.session_id.as_deref();
        let mut non_user_fact_count = 0;
        for passage in extract_passages(event) {
            let mut follows_finding = false;
            for sentence in
                tokenize::split_sentences(&passage.text).flat_map(split_reason_and_request).map(cues::strip_lead_in)
            {
                let statement = cues::classify_sentence(sentence);
                let is_after_finding = follows_finding;
                follows_finding = false;
                let Some(statement) = statement else { continue };
                if statement == StatementKind::Error && passage.provenance <= Provenance::Agent {
                    errors_by_session
                        .insert(session, Finding::new(MemoryType::ErrorPattern, sentence, &passage, event_index));
                }
                let Some(kind) = infer_memory_type(statement, passage.provenance, sentence) else { continue };
                let mut finding = Finding::new(kind, sentence, &passage, event_index);
                let is_dependent = cues::is_anaphoric(sentence);
                let is_bare_fix = statement == StatementKind::Fix || kind == MemoryType::ErrorPattern && is_dependent;
                let error = errors_by_session
                    .get(&session)
                    .filter(|error| is_bare_fix && event_index - error.event_indexes[0] <= MAX_FIX_EVENT_DISTANCE);
                if let Some(error) = error {
                    finding = error.with_fix(finding, event_index);
                    errors_by_session.remove(&session);
                } else if is_dependent
                    && let Some(last) =
                        findings.last_mut().filter(|last| is_after_finding && last.kind != MemoryType::Task)
                {
                    last.details.push(finding.claim);
                    follows_finding = true;
                    continue;
                } else if is_dependent || is_bare_fix && tokenize::extract_terms(sentence).len() < 5 {
                    continue;
                }
                non_user_fact_count +=
                    usize::from(passage.provenance != Provenance::User && kind == MemoryType::Semantic);
                if kind != MemoryType::Semantic
                    || passage.provenance == Provenance::User
                    || non_user_fact_count <= MAX_NON_USER_FACTS
                {
                    findings.push(finding);
                    follows_finding = true;
                }
            }
        }
    }
    findings
}
