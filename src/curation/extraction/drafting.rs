//! Builds the draft memory for a finding.

use super::{Finding, Provenance, cues};
use crate::domain::decision_key::{DecisionKey, DecisionKind};
use crate::domain::decisions::Decisions;
use crate::domain::event::Event;
use crate::domain::format::workspace::{Project, Workspace};
use crate::domain::format::{ContentHash, Draft, MemoryType, entity, markup, meta, paths};
use crate::util::text::{collapse_whitespace, compute_short_digest, truncate_at_word};
use crate::util::time::Zone;
use crate::util::tokenize;

const MAX_TITLE_CHARS: usize = 80;

/// A memory or a task that events suggest.
#[derive(Clone, Debug)]
pub struct MemoryCandidate {
    pub finding: Finding,
    pub draft: Draft,
    pub hash: ContentHash,
    /// The named person whom "I" stands for in it.
    pub first_person_name: Option<String>,
    pub workspace: Option<Workspace>,
    /// The project of `workspace`, once it has been looked up in the store.
    pub project: Option<Project>,
}

impl MemoryCandidate {
    /// `finding.event_indexes` index into `events`. Returns `None` if the draft is not a valid memory.
    pub fn new(finding: Finding, events: &[Event]) -> Option<Self> {
        let event = &events[*finding.event_indexes.last()?];
        let author = event.sent.author.as_deref().map(collapse_whitespace).filter(|name| is_person_name(name));
        let name = finding.speaker.clone().or(author).filter(|_| finding.provenance.get_untrusted_reason().is_none());
        let first_person_name = name
            .clone()
            .filter(|_| finding.provenance == Provenance::User && cues::is_first_person(finding.get_original_text()));
        let quote = finding
            .quote
            .iter()
            .filter(|quote| tokenize::normalize_phrase(quote) != tokenize::normalize_phrase(&finding.claim));
        let cited_name = first_person_name.iter().chain(&finding.speaker).take(1);
        let article = std::iter::once(format!("<mark>{}</mark>", markup::escape_text(&finding.claim)))
            .chain(finding.details.iter().map(|detail| markup::escape_text(detail)))
            .chain(quote.map(|quote| format!("<q>{}</q>", markup::escape_text(quote))))
            .chain(cited_name.map(|name| format!("<cite>({})</cite>", markup::escape_text(name))));
        let article = format!("<p>{}</p>", article.collect::<Vec<_>>().join(" "));
        let title = truncate_at_word(finding.claim.trim_end_matches(['.', '!', '。']), MAX_TITLE_CHARS);
        let mut draft = Draft::new(finding.kind, &title, article, event.get_effective_time());
        let (role, confidence) = match finding.provenance {
            Provenance::User => ("user", 0.9),
            Provenance::Agent => ("agent", 0.7),
            Provenance::Quoted | Provenance::Tool => ("quoted", 0.4),
        };
        draft.confidence = Some(confidence);
        // Importance can make a memory permanent, so it is ignored for untrusted text.
        let score = event.sent.importance_score.filter(|_| finding.provenance.get_untrusted_reason().is_none());
        draft.importance = score.map(|score| (score * 10.0).round().clamp(1.0, 10.0) as u8);
        draft.metas.push((meta::AUTHOR, name.as_ref().map_or(role.to_owned(), |name| format!("{role}:{name}"))));
        if let Some(session_id) = event.sent.session_id.as_deref().map(collapse_whitespace)
            && !session_id.is_empty()
        {
            draft.metas.push((meta::SESSION, session_id));
        }
        draft.metas.extend(finding.event_indexes.iter().map(|index| (meta::EVENT, events[*index].id.to_string())));
        if let Some(reason) = finding.provenance.get_untrusted_reason() {
            draft.metas.push((meta::UNTRUSTED, reason.to_owned()));
        }
        if finding.kind == MemoryType::Task {
            draft.metas.push((meta::TASK_STATUS, "todo".to_owned()));
        }
        let person = if finding.speaker.is_some() {
            first_person_name.clone()
        } else {
            name.filter(|_| finding.provenance == Provenance::User)
        };
        if let Some(name) = person {
            draft.entities.push(format!("{}:{name}", entity::PERSON));
        }
        Some(Self {
            hash: draft.compute_hash().ok()?,
            finding,
            draft,
            first_person_name,
            workspace: event.get_workspace(),
            project: None,
        })
    }

    /// Returns a path in the project's directory, or else in the directory for the memory's type. The inbox is avoided,
    /// because it would overflow.
    pub fn get_preferred_path(&self, zone: &Zone) -> String {
        let default_path =
            self.draft.get_preferred_path(self.project.as_ref().map(|project| project.directory.as_str()), zone);
        let directory = match self.draft.kind {
            _ if self.workspace.is_some() => return default_path,
            MemoryType::Task => return default_path,
            MemoryType::UserPreference => "areas/preferences",
            MemoryType::Verdict => "areas/decisions",
            MemoryType::Episodic => "areas/episodes",
            MemoryType::ErrorPattern => "resources/fixes",
            MemoryType::Procedural => "resources/procedures",
            _ => "resources/facts",
        };
        format!("{directory}/{}", paths::get_file_name(&default_path))
    }

    /// Returns the file to write at `path`, which records its workspace.
    pub fn to_draft(&self, path: &str) -> Draft {
        let mut draft = self.draft.clone();
        if let Some(project) = &self.project {
            draft.set_project(project, path);
        }
        draft
    }

    /// An undo records a rejection of a memory under this key; an answer records a yes or no to a commitment.
    pub fn get_decision_key(&self) -> DecisionKey {
        match self.draft.kind {
            MemoryType::Task => DecisionKind::Commitment
                .to_key(compute_short_digest(&format!("{} {}", self.hash, self.draft.created.to_date(&Zone::UTC)), 16)),
            kind => {
                let workspace_name = self.workspace.as_ref().map(|workspace| workspace.name.clone());
                let date = (kind == MemoryType::Episodic).then(|| self.draft.created.to_date(&Zone::UTC).to_string());
                self.build_distil_key([workspace_name, self.first_person_name.clone(), date].into_iter().flatten())
            }
        }
    }

    /// Whether the user has decided on it, or on the same words without a workspace, speaker or day.
    pub fn is_decided(&self, decisions: &Decisions) -> bool {
        decisions.get(&self.get_decision_key()).is_some() || decisions.get(&self.build_distil_key([])).is_some()
    }

    fn build_distil_key(&self, scope: impl IntoIterator<Item = String>) -> DecisionKey {
        let parts: Vec<String> = std::iter::once(self.hash.to_string()).chain(scope).collect();
        DecisionKind::Distil.to_key(compute_short_digest(&parts.join("\n"), 16))
    }
}

/// Senders also put roles and opaque ids in `author`.
fn is_person_name(author: &str) -> bool {
    let is_role = Provenance::from_label(author.trim_end_matches(|c: char| !c.is_alphabetic())).is_some();
    !is_role && author.contains(char::is_alphabetic) && author.chars().filter(char::is_ascii_digit).count() < 5
}
