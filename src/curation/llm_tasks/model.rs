//! The interface through which curation reaches a language model.

use uuid::Uuid;

use crate::domain::format::Memory;

pub trait LanguageModel: Sync {
    /// Returns one result for each prompt that it takes from `prompts`, in order. It stops taking prompts when `budget`
    /// is used up, so that candidates beyond it are never built.
    fn complete_batch(
        &self,
        prompts: &mut dyn Iterator<Item = Prompt<'_>>,
        budget: Budget,
    ) -> Vec<Result<Answer, CompletionError>>;

    /// Whether the latest request for `prompt` failed. It sends nothing.
    fn has_failed(&self, prompt: &Prompt<'_>) -> Result<bool, CompletionError>;

    /// Adds to the run report's count of proposals that failed validation.
    fn record_refusals(&self, count: usize);
}

/// How many calls one batch may make. Cached answers are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// All that remain of `llm.max_calls`.
    Remaining,
    /// A fifth of `llm.max_calls`, so that one use cannot starve the others.
    Share,
}

pub struct Prompt<'a> {
    pub instructions: &'static str,
    pub input: String,
    /// The memories in `input`.
    pub memories: Vec<&'a Memory>,
    /// The events in `input`.
    pub event_ids: Vec<Uuid>,
    /// The output tokens that the answer needs, reasoning excluded.
    pub answer_tokens: usize,
}

impl<'a> Prompt<'a> {
    pub fn new(instructions: &'static str, input: String, memories: Vec<&'a Memory>, answer_tokens: usize) -> Self {
        Self { instructions, input, memories, event_ids: Vec::new(), answer_tokens }
    }

    /// Memory paths and event ids, for the log, which never quotes `input`.
    pub fn describe_inputs(&self) -> String {
        let paths = self.memories.iter().map(|memory| memory.path.clone());
        let names: Vec<String> = paths.chain(self.event_ids.iter().map(|id| format!("event {id}"))).collect();
        if names.is_empty() { "a question".to_owned() } else { names.join(", ") }
    }
}

pub struct Answer {
    pub text: String,
    pub is_cached: bool,
}

/// Why a prompt has no answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CompletionError {
    /// The server rejected the prompt or cut off its reply, so a part of its input may still succeed.
    Rejected,
    /// It waits for a later cycle.
    Deferred,
}

/// The result of validating an answer.
pub(super) struct Validated<T> {
    pub value: T,
    /// The proposals in the answer that failed validation.
    pub refused_count: usize,
}

/// Sends the prompts of `candidates` as one batch, and validates each answer against its candidate.
/// Candidates beyond `budget` are not returned.
pub(super) fn complete_and_validate<'a, C, T>(
    model: &dyn LanguageModel,
    budget: Budget,
    candidates: impl Iterator<Item = (C, Prompt<'a>)>,
    validate: impl Fn(&C, &str) -> Validated<T>,
) -> Vec<(C, Result<T, CompletionError>)> {
    let mut sent_candidates = Vec::new();
    let mut prompts = candidates.map(|(candidate, prompt)| {
        sent_candidates.push(candidate);
        prompt
    });
    let answers = model.complete_batch(&mut prompts, budget);
    drop(prompts);
    let mut results = Vec::new();
    for (candidate, answer) in sent_candidates.into_iter().zip(answers) {
        let result = answer.map(|answer| {
            let validated = validate(&candidate, &answer.text);
            if !answer.is_cached {
                model.record_refusals(validated.refused_count);
            }
            validated.value
        });
        results.push((candidate, result));
    }
    results
}

/// The JSON in an answer, which models like to wrap in prose or a code fence.
pub(super) fn extract_json(answer: &str) -> Option<serde_json::Value> {
    let start = answer.find(['{', '['])?;
    serde_json::Deserializer::from_str(&answer[start..]).into_iter().next()?.ok()
}

/// The answer, if it is one word and no more.
pub(super) fn parse_single_word(answer: &str) -> Option<String> {
    let word = answer.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    (!word.contains(char::is_whitespace)).then_some(word)
}
