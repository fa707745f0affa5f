//! Hybrid search: words, meaning, entities and time. Nothing here counts as a use, or changes the store.

mod dates;
mod events;
mod filter;
mod lexical;
mod rank;
mod semantic;
mod terms;

use std::cmp::Ordering;

use anyhow::Result;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::domain::decay::DecayScores;
use crate::domain::format::{Memory, MemoryType};
use crate::inference::embedding::Embeddings;
use crate::storage::index::{FileKey, Index, MemoryExcerpt, SearchScope, searchable};
use crate::storage::store::Store;
use crate::util::error::RequestError;
use crate::util::text::{collapse_whitespace, truncate_at_word};
use crate::util::time::{Time, Zone};
use crate::util::tokenize;
use dates::Period;
pub use events::search_events;
pub use filter::Filter;
pub use rank::MatchScores;
use rank::{Ranker, SearchCandidate};
use semantic::SemanticQuery;
pub use semantic::estimate_vector_coverage;
use terms::TermSet;

pub const DEFAULT_LIMIT: usize = 10;
pub const MAX_LIMIT: usize = 500;
/// Of a longer query, only the start is read.
const MAX_QUERY_BYTES: usize = 4000;
/// How many candidates beyond `limit` each of the lexical, semantic and temporal lookups contributes.
const EXTRA_CANDIDATE_COUNT: usize = 120;
/// How much of an article is scored word by word. A match further on still counts, once.
const SCORED_CHARACTERS: usize = 4000;
const SNIPPET_CHARACTERS: usize = 700;
/// Below this share of memories with a vector, search by meaning misses too much to be relied on.
pub const COVERAGE_FLOOR: f64 = 0.95;

pub struct Hit {
    pub memory: Memory,
    /// The start of the article, as plain text.
    pub snippet: String,
    /// From 0 to 1. Hits are in this order.
    pub score: f64,
    pub match_scores: MatchScores,
    pub scores: DecayScores,
}

pub struct SearchResults {
    pub hits: Vec<Hit>,
    /// Whether vectors took part.
    pub used_vectors: bool,
    pub vector_coverage: f64,
}

impl SearchResults {
    pub fn is_degraded(&self) -> bool {
        !self.used_vectors || self.vector_coverage < COVERAGE_FLOOR
    }
}

pub fn search_memories(store: &Store, query: &str, filter: &Filter, limit: usize, now: Time) -> Result<SearchResults> {
    store.retry_after_rebuild(|| search_index(store, &store.open_fresh_index()?, query, filter, limit, now))
}

/// [`search_memories`], for a caller that has the index open.
pub fn search_index(
    store: &Store,
    index: &Index,
    query: &str,
    filter: &Filter,
    limit: usize,
    now: Time,
) -> Result<SearchResults> {
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(RequestError::Invalid(format!("the limit must be from 1 to {MAX_LIMIT}")).into());
    }
    let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
    Embeddings::for_store(store).retry_after_rebuild(|| {
        let semantic_query = SemanticQuery::new(store, index, query)?;
        let mut matches = find_scored_candidates(
            index,
            query,
            filter,
            semantic_query.as_ref(),
            limit + EXTRA_CANDIDATE_COUNT,
            now,
            store.get_zone(),
        )?;
        matches.sort_by(|(a, first), (b, second)| {
            second.score.total_cmp(&first.score).then(compare_newest_first(&a.memory, &b.memory))
        });
        // Decay needs each memory's uses, so it is computed only for the matches that could reach the top.
        matches.truncate(limit * 2 + EXTRA_CANDIDATE_COUNT / 2);
        let memories: Vec<&Memory> = matches.iter().map(|(candidate, _)| &candidate.memory).collect();
        let scores = store.compute_scores(index, &memories, now)?;
        let hits = matches.into_iter().zip(scores).map(|((candidate, match_scores), scores)| Hit {
            score: match_scores.score * rank::compute_quality_factor(&candidate.memory, &scores),
            snippet: truncate_at_word(&collapse_whitespace(&candidate.text), SNIPPET_CHARACTERS),
            memory: candidate.memory,
            match_scores,
            scores,
        });
        let mut hits = select_top_hits(hits.collect(), filter, limit);
        for hit in hits.iter_mut().filter(|hit| hit.memory.get_page_kind().is_some()) {
            mark_expired_quotes(index, hit, now, store.get_zone())?;
        }
        Ok(SearchResults {
            hits,
            used_vectors: semantic_query.is_some(),
            vector_coverage: estimate_vector_coverage(store, index)?,
        })
    })
}

fn find_scored_candidates(
    index: &Index,
    query: &str,
    filter: &Filter,
    semantic_query: Option<&SemanticQuery>,
    pool_size: usize,
    now: Time,
    zone: &Zone,
) -> Result<Vec<(SearchCandidate, MatchScores)>> {
    let (mut candidates, ranker) = index.with_read_transaction(|| {
        let scope = filter.build_scope(index, now, zone)?;
        let terms = terms::parse_query(index, query)?;
        let phrase = searchable::to_search_phrase(query);
        let period = Period::find_in_words(&tokenize::split_words(&phrase).collect::<Vec<_>>(), now, zone);
        let lexical::LexicalMatches { weights, files } = lexical::find_matches(index, &scope, &terms)?;
        let mut pool = CandidatePool {
            scope: &scope,
            terms_by_id: files.iter().copied().collect(),
            seen_ids: FxHashSet::default(),
            candidates: Vec::new(),
        };
        for (id, _) in files {
            if pool.candidates.len() < pool_size {
                pool.add(FileKey::Id(id))?;
            }
        }
        let mut recent_memories = match period {
            Some(Period { start, end }) => {
                scope.clone().filter_since(start).filter_before(end).list_latest(pool_size)?
            }
            None => Vec::new(),
        };
        if let Some(semantic_query) = semantic_query {
            for key in semantic_query.find_nearest(pool_size)? {
                pool.add(FileKey::HashPrefix(key))?;
            }
            // The nearest in the whole store may all be out of scope.
            if filter.is_narrow() {
                recent_memories.extend(scope.list_latest(pool_size * 2)?);
            }
        }
        for memory in recent_memories {
            pool.add(FileKey::Path(memory.path))?;
        }
        let min_cosine = semantic_query.map_or(1.0, |semantic_query| semantic_query.min_cosine);
        Ok((pool.candidates, Ranker { terms, weights, period, min_cosine, zone }))
    })?;
    if let Some(semantic_query) = semantic_query {
        let keys: Vec<_> = candidates.iter().map(|candidate| candidate.memory.hash.get_prefix()).collect();
        for (candidate, cosine) in candidates.iter_mut().zip(semantic_query.compute_cosines(index, &keys)?) {
            candidate.cosine = cosine;
        }
    }
    Ok(ranker.score_candidates(candidates))
}

/// Breaks ties the same way before and after memories have faded or moved.
fn compare_newest_first(a: &Memory, b: &Memory) -> Ordering {
    (b.get_effective_time(), a.get_original_path(), &a.path).cmp(&(
        a.get_effective_time(),
        b.get_original_path(),
        &b.path,
    ))
}

/// The memories that get scored. All of them are in `scope`.
struct CandidatePool<'a> {
    scope: &'a SearchScope<'a>,
    terms_by_id: FxHashMap<i64, TermSet>,
    seen_ids: FxHashSet<i64>,
    candidates: Vec<SearchCandidate>,
}

impl CandidatePool<'_> {
    fn add(&mut self, key: FileKey) -> Result<()> {
        for MemoryExcerpt { id, memory, text } in self.scope.load_excerpts(key, SCORED_CHARACTERS, &self.seen_ids)? {
            self.seen_ids.insert(id);
            let is_truncated = text.chars().count() == SCORED_CHARACTERS;
            let known_terms = self.terms_by_id.get(&id).copied().filter(|_| is_truncated).unwrap_or(0);
            self.candidates.push(SearchCandidate { memory, text, known_terms, cosine: None });
        }
        Ok(())
    }
}

/// Returns the best `limit` hits, without duplicate texts. Generated pages get a tenth of `limit`, or more if there
/// are too few other hits.
fn select_top_hits(mut hits: Vec<Hit>, filter: &Filter, limit: usize) -> Vec<Hit> {
    hits.sort_by(|a, b| b.score.total_cmp(&a.score).then(compare_newest_first(&a.memory, &b.memory)));
    if !filter.include_archived {
        hits = remove_archived_duplicates(hits);
    }
    let fact_count = hits.iter().filter(|hit| hit.memory.get_page_kind().is_none()).count();
    let max_page_count = if filter.kinds.contains(&MemoryType::Arc) {
        limit
    } else {
        limit.div_ceil(10).max(limit.saturating_sub(fact_count))
    };
    let mut page_count = 0;
    let mut top_hits = Vec::new();
    for hit in hits {
        let is_page = hit.memory.get_page_kind().is_some();
        if is_page {
            page_count += 1;
        }
        if !is_page || page_count <= max_page_count {
            top_hits.push(hit);
        }
    }
    top_hits.truncate(limit);
    top_hits
}

/// Removes each archived hit that has the text of a live hit or of an earlier archived one.
fn remove_archived_duplicates(hits: Vec<Hit>) -> Vec<Hit> {
    let mut seen_hashes: FxHashSet<_> =
        hits.iter().filter(|hit| hit.memory.requires_unique_hash()).map(|hit| hit.memory.hash).collect();
    let mut distinct_hits = Vec::with_capacity(hits.len());
    for hit in hits {
        if !hit.memory.is_archived() || seen_hashes.insert(hit.memory.hash) {
            distinct_hits.push(hit);
        }
    }
    distinct_hits
}

/// Marks the claims in a page's snippet that have expired since a cycle last wrote the page.
fn mark_expired_quotes(index: &Index, page: &mut Hit, now: Time, zone: &Zone) -> Result<()> {
    // A snippet may end inside a claim, so the claim is found by its start.
    const PREFIX_BYTES: usize = 40;
    for path in &page.memory.cites {
        let Some(memory) = index.get_memory(path)? else { continue };
        let Some(expiry) = memory.get_expiry(now, zone).filter(|expiry| *expiry > page.memory.updated) else {
            continue;
        };
        let claim = memory.claim.trim_end_matches('.');
        let prefix = &claim[..claim.floor_char_boundary(PREFIX_BYTES)];
        if !prefix.is_empty() {
            page.snippet = page.snippet.replace(prefix, &format!("[expired {}] {prefix}", expiry.to_date(zone)));
        }
    }
    Ok(())
}
