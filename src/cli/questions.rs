//! The `questions` and `answer` commands.

use anyhow::Result;

use super::CommandContext;
use super::cycle::print_run_report;
use crate::ops::questions;

pub(super) fn run_questions(context: &CommandContext, limit: usize) -> Result<()> {
    let store = context.open_store()?;
    let total_count = store.open_state_db()?.count_questions()?;
    context.print_result(
        &store.retry_after_rebuild(|| questions::list_questions(&store, limit, 0))?,
        |open_questions| {
            let mut lines = Vec::new();
            for question in open_questions {
                lines.push(format!("{}  {}", question.id, question.question));
                lines.extend(question.evidence.iter().map(|evidence| {
                    format!("    {} {}: {}", evidence.at.to_date(store.get_zone()), evidence.path, evidence.claim)
                }));
                lines.extend(question.notes.iter().map(|note| format!("    {note}")).chain([String::new()]));
            }
            lines.push(match total_count {
                0 => "No open questions.".to_owned(),
                _ => format!(
                    "{} of {total_count} shown. Answer with `dormouse answer ID yes` or `no`.",
                    open_questions.len()
                ),
            });
            lines
        },
    )
}

pub(super) fn run_answer(context: &CommandContext, id: &str, answer: questions::UserAnswer) -> Result<()> {
    let report = questions::answer_question(&context.open_store()?, id, answer, context.now())?;
    if report.is_success() && report.count_changes() == 0 && !context.is_json_output {
        return context.print_result(&(), |()| vec!["Answer recorded.".to_owned()]);
    }
    print_run_report(context, &report)
}
