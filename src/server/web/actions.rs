//! The form actions. Each returns a result message for the next page.

use super::request::PageRequest;
use super::session::{AuthenticatedSession, open_session_store};
use crate::domain::audit_log;
use crate::domain::diagnostic::FileDiagnostic;
use crate::ops::{questions, restore, review, undo};
use crate::server::http_error::HttpError;
use crate::util::text::format_count;

pub(super) fn answer_question(request: &PageRequest) -> Result<String, HttpError> {
    let answer: questions::UserAnswer = request.input.get_required("answer")?;
    let report =
        questions::answer_question(&request.store, &request.input.get_required::<String>("id")?, answer, request.now)?;
    Ok(match (report.get_first_error(), &report.review_branch) {
        (Some(error), _) => format!("Your answer is kept, but acting on it failed: {error}"),
        _ if report.count_changes() == 0 => "Your answer is kept.".to_owned(),
        (_, Some(branch)) => format!("Your answer is kept, and what follows from it waits on {branch}."),
        _ => format!("Your answer is kept: {}.", audit_log::format_counts(&report.sum_action_counts())),
    })
}

pub(super) fn undo_run(request: &PageRequest) -> Result<String, HttpError> {
    let run: String = request.input.get_required("run")?;
    let phase: Option<String> = request.input.get_optional("phase")?;
    let undone = undo::undo_run(&request.store, Some(&run), phase.as_deref(), request.now)?;
    Ok(format!(
        "Undone: {} put back.{}",
        format_count(undone.files, "file", "files"),
        format_left_alone(&undone.left_alone)
    ))
}

pub(super) fn restore_memory(request: &PageRequest) -> Result<String, HttpError> {
    let restored =
        restore::restore_memory(&request.store, &request.input.get_required::<String>("path")?, request.now)?;
    let verb = if restored.from.is_some() { "Brought back" } else { "Kept" };
    Ok(format!("{verb}: no cycle will archive {}.", restored.path))
}

pub(super) fn merge_review(request: &PageRequest) -> Result<String, HttpError> {
    let merged = review::merge_review(&request.store, request.now)?;
    Ok(format!(
        "Merged {}.{}",
        format_count(merged.changes, "change", "changes"),
        format_left_alone(&merged.left_alone)
    ))
}

pub(super) fn request_cycle(request: &PageRequest) -> Result<String, HttpError> {
    let is_new = request.app_state.daemon().request_cycle(&request.store);
    Ok(format!("A cycle {}. Reload in a moment to see it.", if is_new { "has begun" } else { "is already running" }))
}

pub(super) fn sign_out(request: &PageRequest) -> Result<String, HttpError> {
    if let AuthenticatedSession::Browser { token } = &request.session {
        open_session_store(&request.app_state)?.consume_token(token);
    }
    Ok(String::new())
}

fn format_left_alone(diagnostics: &[FileDiagnostic]) -> String {
    diagnostics.first().map_or_else(String::new, |FileDiagnostic { path, cause }| {
        format!(" {} left alone, such as {path}: {cause}.", format_count(diagnostics.len(), "file was", "files were"))
    })
}
