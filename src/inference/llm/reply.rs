//! Parses the body of a successful response from either API.

use serde::Deserialize;

pub(super) struct Reply {
    /// The answer, without the model's reasoning.
    pub text: String,
    pub stop_reason: StopReason,
    pub input_tokens: Option<usize>,
    pub output_tokens: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopReason {
    Complete,
    /// The output limit or the context window was reached.
    CutOff,
    /// The model or a content filter declined, or generation ended for another reason before the answer did.
    Aborted,
}

#[derive(Deserialize)]
struct OpenaiBody {
    choices: Vec<Choice>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Content>,
}

#[derive(Deserialize)]
struct AnthropicBody {
    content: Content,
    stop_reason: Option<String>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Usage {
    prompt_tokens: Option<usize>,
    completion_tokens: Option<usize>,
    input_tokens: Option<usize>,
    output_tokens: Option<usize>,
}

impl Content {
    fn into_answer(self) -> String {
        let text: String = match self {
            Self::Text(text) => text,
            Self::Blocks(blocks) => blocks
                .into_iter()
                .filter_map(|block| match block {
                    Block::Text { text } => Some(text),
                    Block::Other => None,
                })
                .collect(),
        };
        strip_reasoning(&text).to_owned()
    }
}

/// A server without a reasoning parser leaves `<think>…</think>` before the answer. Some chat templates put the
/// opening tag in the prompt, so that the reply has only the closing tag, at the start of a line.
pub(super) fn strip_reasoning(text: &str) -> &str {
    let answer = match text.trim_start().strip_prefix("<think>") {
        Some(rest) => rest.split_once("</think>").map_or("", |(_, answer)| answer),
        None => text.split_once("\n</think>").map_or(text, |(_, answer)| answer),
    };
    answer.trim()
}

/// `None` if `body` is not a chat completion.
pub(super) fn parse_openai_reply(body: &[u8]) -> Option<Reply> {
    let body: OpenaiBody = serde_json::from_slice(body).ok()?;
    let choice = body.choices.into_iter().next()?;
    // Compatible servers have many names for a normal stop, such as `eos_token`.
    let stop_reason = match choice.finish_reason.as_deref() {
        Some("length" | "model_length") => StopReason::CutOff,
        Some("content_filter" | "error" | "abort") => StopReason::Aborted,
        _ => StopReason::Complete,
    };
    let usage = body.usage.unwrap_or_default();
    Some(Reply {
        text: choice.message.content.map(Content::into_answer).unwrap_or_default(),
        stop_reason,
        input_tokens: usage.prompt_tokens,
        output_tokens: usage.completion_tokens,
    })
}

/// `None` if `body` is not a Messages API response.
pub(super) fn parse_anthropic_reply(body: &[u8]) -> Option<Reply> {
    let body: AnthropicBody = serde_json::from_slice(body).ok()?;
    let stop_reason = match body.stop_reason.as_deref() {
        None | Some("end_turn" | "stop_sequence") => StopReason::Complete,
        Some("max_tokens" | "model_context_window_exceeded") => StopReason::CutOff,
        Some(_) => StopReason::Aborted,
    };
    let usage = body.usage.unwrap_or_default();
    Some(Reply {
        text: body.content.into_answer(),
        stop_reason,
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reasoning_is_removed_from_every_content_format() {
        let blocks = json!([
            {"type": "thinking", "thinking": [{"type": "text", "text": "Maybe no."}]},
            {"type": "text", "text": "yes"},
        ]);
        let cases = [
            (blocks, "yes"),
            (json!("<think>Maybe no.</think>\n\nyes"), "yes"),
            (json!("Maybe no.\n</think>\nyes"), "yes"),
            (json!("<think>Maybe"), ""),
            (json!("Ana strips <think> and </think> tags."), "Ana strips <think> and </think> tags."),
            (json!(null), ""),
        ];
        for (content, expected) in cases {
            let body = json!({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]});
            assert_eq!(parse_openai_reply(body.to_string().as_bytes()).unwrap().text, expected);
        }
    }
}
