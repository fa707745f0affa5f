//! Collects what identifies a memory after its deletion: its sentences, its paths and its events.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::domain::format::{self, Memory, meta, paths};
use crate::domain::tombstones::{MIN_EMBEDDED_WORDS, TombstoneTrace};
use crate::storage::git::Repo;
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::storage::transaction::Transaction;
use crate::util::tokenize;

/// A sentence of a longer memory with fewer content words, such as "Thanks for that", is not distinctive.
const MIN_TERMS: usize = 2;

/// `copies` are all the memories that are deleted with `memory`, itself included.
pub(super) fn build_trace(
    store: &Store,
    transaction: &Transaction<'_>,
    index: &Index,
    memory: &Memory,
    copies: &[Memory],
) -> Result<TombstoneTrace> {
    let passages = transaction
        .read_file(&memory.path)?
        .map(|bytes| format::read_passages(&bytes))
        .transpose()?
        .unwrap_or_default();
    let all_sentences: Vec<&str> = passages.iter().flat_map(|passage| tokenize::split_sentences(passage)).collect();
    let mut trace = TombstoneTrace { is_task: memory.is_task(), ..TombstoneTrace::default() };
    trace.sentences = select_sentences(index, &all_sentences, copies)?;

    let state = store.open_state_db()?;
    let terms: Vec<tokenize::Term> =
        all_sentences.iter().flat_map(|sentence| tokenize::extract_terms(sentence)).collect();
    for id in copies.iter().flat_map(|copy| copy.list_meta_values(meta::EVENT)).filter_map(|id| id.parse().ok()) {
        let Some(event) = state.get_event_store().get(id)? else {
            trace.event_ids.push(id);
            continue;
        };
        // The event's other sentences on this subject are erased too. The rest of it is kept.
        let is_related = |sentence: &&str| tokenize::extract_terms(sentence).iter().any(|term| terms.contains(term));
        trace
            .event_sentences
            .extend(tokenize::split_sentences(&event.sent.content).filter(is_related).map(str::to_owned));
    }

    for copy in copies {
        trace.paths.extend(copy.list_former_paths().chain([copy.path.as_str()]).map(str::to_owned));
    }
    trace.paths.append(&mut find_renamed_paths(transaction.repo(), copies)?);
    Ok(trace)
}

/// Returns the distinctive `sentences`, with runs of fragments joined into one.
///
/// Those that other memories state too, such as the lines of a template, are left out unless nothing else remains.
fn select_sentences(index: &Index, sentences: &[&str], copies: &[Memory]) -> Result<Vec<String>> {
    let is_distinctive = |text: &str| {
        tokenize::normalize_phrase(text).split_whitespace().count() >= MIN_EMBEDDED_WORDS
            && tokenize::extract_terms(text).len() >= MIN_TERMS
    };
    let mut distinctive = Vec::new();
    let mut fragments = String::new();
    for sentence in sentences {
        if sentences.len() == 1 || is_distinctive(sentence) {
            distinctive.push((*sentence).to_owned());
            fragments.clear();
            continue;
        }
        fragments.extend([" ", sentence]);
        if is_distinctive(&fragments) {
            distinctive.push(std::mem::take(&mut fragments));
        }
    }
    if distinctive.is_empty() {
        return Ok(vec![sentences.join(" ")]);
    }
    let is_other = |other: &Memory| other.is_current() && copies.iter().all(|copy| copy.path != other.path);
    let mut exclusive = Vec::new();
    for sentence in &distinctive {
        if !index.list_containing(sentence)?.iter().any(is_other) {
            exclusive.push(sentence.clone());
        }
    }
    Ok(if exclusive.is_empty() { distinctive } else { exclusive })
}

/// Returns the paths that other programs moved `copies` from. Dormouse records its own moves in the file.
fn find_renamed_paths(repo: &Repo, copies: &[Memory]) -> Result<BTreeSet<String>> {
    let mut renamed_paths = BTreeSet::new();
    for commit in repo.walk_history(repo.get_head_commit()?)? {
        let commit = commit?;
        if commit.parent.is_none() || (commit.trailers.is_some() && !commit.is_rewritten) {
            continue;
        }
        for delta in repo.diff_commits(commit.parent, Some(commit.id))? {
            let Some(blob) = delta.before.filter(|_| delta.after.is_none() && paths::is_memory(&delta.path)) else {
                continue;
            };
            let Ok(parsed) = format::parse(&delta.path, &repo.read_blob(blob)?) else { continue };
            let old = parsed.memory;
            if copies
                .iter()
                .any(|copy| copy.hash == old.hash || (copy.created == old.created && copy.title == old.title))
            {
                renamed_paths.insert(old.get_original_path().to_owned());
                renamed_paths.insert(delta.path);
            }
        }
    }
    Ok(renamed_paths)
}
