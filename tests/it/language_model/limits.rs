//! Output limits, with models that reason and servers that restrict the limit.

use serde_json::json;

use super::{build_overloaded_response, build_person_notes, build_summary_response, has_summary, run_cycle};
use crate::support::model::{MockModel, ModelResponse, build_text_response};
use crate::support::{Sandbox, build_note, format_day};

#[test]
fn a_reasoning_model_works_with_default_settings() {
    for provider in ["openai", "anthropic"] {
        let cause = build_note("areas/x/a.html", "The cellar pump lost power.").with_created_at(&format_day(-2));
        let effect = build_note("areas/x/b.html", "Water flooded the cellar once the pump stopped.");
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes").into_iter().chain([cause, effect]));
        let _model = MockModel::serve(&mut sandbox, provider, |request, _| {
            if request.get_output_limit() < 9000 {
                return ModelResponse::Truncated(String::new());
            }
            let text = if request.get_prompt().contains("pump") { "caused_by" } else { "Ana Reyes plays cello." };
            ModelResponse::Blocks(
                json!([{"type": "thinking", "thinking": "Let me see."}, {"type": "text", "text": text}]),
            )
        });
        assert_eq!(sandbox.run_cycle(0)["model"]["cut_off"], 0);
        assert!(has_summary(&sandbox));
        assert!(sandbox.read("areas/x/b.html").contains("memhtml-caused-by"));
    }
}

#[test]
fn a_cut_off_reply_is_reported_and_requested_again_on_the_next_day() {
    type BuildResponse = fn() -> ModelResponse;
    let cases: [(&str, BuildResponse); 3] = [
        ("openai", || ModelResponse::Truncated("Ana Reyes plays cello. She".to_owned())),
        ("anthropic", || ModelResponse::Truncated("Ana Reyes plays cello. She".to_owned())),
        ("openai", || {
            let message = "Could not finish the message because max_tokens or model output limit was reached.";
            ModelResponse::Error(400, "", json!({"type": "invalid_request_error", "code": null, "message": message}))
        }),
    ];
    for (provider, build_truncated_response) in cases {
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
        let failing_model = MockModel::serve(&mut sandbox, provider, move |request, _| {
            if request.get_prompt().contains("Summarise") {
                build_truncated_response()
            } else {
                build_text_response("none")
            }
        });
        let (usage, log) = run_cycle(&sandbox, 0);
        assert_eq!(usage["cut_off"], 1);
        assert_eq!(usage["refused"], 0);
        assert_eq!(usage["stopped"], json!(null));
        assert!(log.contains("llm.reasoning_tokens"), "{log}");
        assert!(!has_summary(&sandbox));

        let call_count = failing_model.count_requests();
        sandbox.assert_cycle_commits_nothing(0);
        assert_eq!(failing_model.count_requests(), call_count);
        assert!(sandbox.run_successfully(&["--run-once", "--now", &format_day(1)]).contains("1 reply cut off"));
    }
}

#[test]
fn raising_the_limit_repeats_a_cut_off_request_at_once() {
    let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
    let _model = MockModel::serve(&mut sandbox, "openai", |request, _| {
        if request.get_output_limit() < 20_000 {
            ModelResponse::Truncated(String::new())
        } else {
            build_summary_response()
        }
    });
    sandbox.run_cycle(0);
    assert!(!has_summary(&sandbox));
    sandbox.set_env("DORMOUSE_LLM__REASONING_TOKENS", "25000");
    sandbox.run_cycle(0);
    assert!(has_summary(&sandbox));
}

#[test]
fn the_output_limit_is_reduced_for_a_server_that_rejects_it() {
    let errors = [
        json!({"code": "context_length_exceeded"}),
        json!({"message": "max_tokens is too large. This model supports at most 2048 completion tokens."}),
        json!("`inputs` tokens + `max_new_tokens` must be <= 2048"),
    ];
    for error in errors {
        let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
        let _model = MockModel::serve(&mut sandbox, "openai", move |request, _| {
            if request.get_output_limit() > 2048 {
                ModelResponse::Error(400, "", error.clone())
            } else {
                build_summary_response()
            }
        });
        assert_eq!(sandbox.run_cycle(0)["model"]["rejected"], 0);
        assert!(has_summary(&sandbox));
    }
}

#[test]
fn a_model_that_rejects_max_tokens_recovers_from_an_outage() {
    let mut sandbox = Sandbox::with_notes(build_person_notes("Ana Reyes"));
    let _model = MockModel::serve(&mut sandbox, "openai", |request, earlier_calls| match earlier_calls {
        0..3 => build_overloaded_response(),
        _ if request.body["max_completion_tokens"].is_u64() => build_summary_response(),
        _ => ModelResponse::Error(400, "", json!({"code": "unsupported_parameter", "param": "max_tokens"})),
    });
    sandbox.run_cycle(0);
    assert!(!has_summary(&sandbox));
    sandbox.run_cycle(1);
    assert!(has_summary(&sandbox));
}
