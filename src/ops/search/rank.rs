//! Scores candidates against a query: words, meaning and time make the match, and freshness breaks near ties.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::dates::Period;
use super::terms::{QueryTerm, TermSet, TermStrength, normalize_for_matching};
use crate::domain::decay::DecayScores;
use crate::domain::format::Memory;
use crate::storage::index::searchable;
use crate::util::time::Zone;
use crate::util::tokenize;

const SEMANTIC_WEIGHT: f64 = 2.0;
const TIME_WEIGHT: f64 = 0.7;
/// What was noted on the same day as a good match often completes it.
const SAME_DAY_WEIGHT: f64 = 0.3;
const PAGE_FACTOR: f64 = 0.5;
/// BM25's constants. Memories vary in length for their detail more than for their wordiness, so `B` is low.
const K1: f64 = 1.2;
const B: f64 = 0.3;

pub(super) struct SearchCandidate {
    pub memory: Memory,
    /// The start of the article.
    pub text: String,
    /// Terms that the index says it has, if `text` is not all of it.
    pub known_terms: TermSet,
    pub cosine: Option<f32>,
}

/// Why a memory matches. Every part is from 0 to 1.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MatchScores {
    /// BM25, against the best of this search.
    pub words: f64,
    /// The cosine of the two vectors.
    pub meaning: Option<f64>,
    /// How near it happened to the time that the query names.
    pub time: Option<f64>,
    /// How well it answers, whatever else the store holds. As in Elephantasm, 0.7 and above is a fair answer.
    pub similarity: f64,
    #[serde(skip)]
    pub score: f64,
}

pub(super) struct Ranker<'a> {
    pub terms: Vec<QueryTerm>,
    pub weights: Vec<f64>,
    pub period: Option<Period>,
    pub min_cosine: f32,
    pub zone: &'a Zone,
}

struct TermStatistics {
    frequencies: Vec<f64>,
    length: f64,
    /// Whether it is a page whose title and names contain every term.
    matches_title: bool,
}

impl Ranker<'_> {
    /// The candidates that match at all, in their given order.
    pub(super) fn score_candidates(&self, candidates: Vec<SearchCandidate>) -> Vec<(SearchCandidate, MatchScores)> {
        let with_statistics =
            candidates.into_iter().map(|candidate| (self.compute_term_statistics(&candidate), candidate));
        let hits: Vec<_> =
            with_statistics.filter(|(statistics, candidate)| self.is_hit(candidate, statistics)).collect();
        let average_length = hits.iter().map(|(statistics, _)| statistics.length).sum::<f64>() / hits.len() as f64;
        let bm25_scores: Vec<f64> =
            hits.iter().map(|(statistics, _)| self.compute_bm25(statistics, average_length)).collect();
        let max_bm25 = bm25_scores.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let mut matches: Vec<(SearchCandidate, MatchScores)> = Vec::new();
        for ((statistics, candidate), bm25) in hits.into_iter().zip(bm25_scores) {
            let match_scores = self.combine_scores(&candidate, &statistics, bm25 / max_bm25);
            matches.push((candidate, match_scores));
        }
        let mut max_score_by_date: FxHashMap<_, f64> = FxHashMap::default();
        for (candidate, match_scores) in
            matches.iter().filter(|(candidate, _)| candidate.memory.get_page_kind().is_none())
        {
            let max_score =
                max_score_by_date.entry(candidate.memory.get_effective_time().to_date(self.zone)).or_default();
            *max_score = max_score.max(match_scores.score);
        }
        for (candidate, match_scores) in
            matches.iter_mut().filter(|(candidate, _)| candidate.memory.get_page_kind().is_none())
        {
            let same_day_score = max_score_by_date[&candidate.memory.get_effective_time().to_date(self.zone)];
            match_scores.score = (match_scores.score + SAME_DAY_WEIGHT * same_day_score) / (1.0 + SAME_DAY_WEIGHT);
        }
        matches
    }

    fn compute_term_statistics(
        &self,
        SearchCandidate { memory, text, known_terms, .. }: &SearchCandidate,
    ) -> TermStatistics {
        let head = format!("{} {}", memory.claim, searchable::join_searchable_names(memory));
        let texts = [&memory.title, &head, searchable::get_own_text(memory, text)].map(normalize_for_matching);
        let [title, head, text] = texts.each_ref().map(|text| text.split(' ').collect::<Vec<_>>());
        let compute_frequency = |(term_index, term): (usize, &QueryTerm)| {
            let count = term.count_in(&text).max(usize::from(known_terms >> term_index & 1 == 1));
            let is_in_head = term.count_in(&head) > 0 || term.count_in(&title) > 0;
            let first_occurrence_weight = if is_in_head { 1.0 } else { 0.5 * count.min(1) as f64 };
            first_occurrence_weight + 0.2 * count.saturating_sub(1).min(3) as f64
        };
        let matches_title = memory.get_page_kind().is_some() && {
            let names =
                normalize_for_matching(&format!("{} {}", memory.title, searchable::join_searchable_names(memory)));
            let names: Vec<&str> = tokenize::split_words(&names).collect();
            self.terms.iter().all(|term| term.count_in(&names) > 0)
        };
        TermStatistics {
            frequencies: self.terms.iter().enumerate().map(compute_frequency).collect(),
            length: text.len() as f64,
            matches_title,
        }
    }

    fn is_hit(&self, candidate: &SearchCandidate, statistics: &TermStatistics) -> bool {
        let iter_frequencies = |strength| {
            let terms = self.terms.iter().zip(&statistics.frequencies);
            terms.filter(move |(term, _)| term.strength == strength).map(|(_, frequency)| *frequency)
        };
        let character_count = iter_frequencies(TermStrength::Character).count();
        let matched_character_count =
            iter_frequencies(TermStrength::Character).filter(|frequency| *frequency > 0.0).count();
        let is_in_period =
            self.period.is_some_and(|period| period.contains(candidate.memory.get_effective_time().resolve(self.zone)));
        iter_frequencies(TermStrength::Word).any(|frequency| frequency > 0.0)
            || (matched_character_count > 0 && matched_character_count * 3 >= character_count)
            || candidate.cosine.is_some_and(|cosine| cosine >= self.min_cosine)
            || (is_in_period && candidate.memory.get_page_kind().is_none())
    }

    fn compute_bm25(&self, statistics: &TermStatistics, average_length: f64) -> f64 {
        let damping = K1 * (1.0 - B + B * (statistics.length / average_length).min(4.0));
        statistics.frequencies.iter().zip(&self.weights).map(|(count, weight)| weight * count / (count + damping)).sum()
    }

    /// Returns the fraction of the total term weight that `statistics` covers.
    /// A word that no memory has counts as half an average one.
    fn compute_query_coverage(&self, statistics: &TermStatistics) -> f64 {
        let total_weight: f64 = self.weights.iter().sum();
        let known_term_count = self.weights.iter().filter(|weight| **weight > 0.0).count();
        let weights = statistics.frequencies.iter().zip(&self.weights);
        let matched_weight: f64 = weights.filter(|(count, _)| **count > 0.0).map(|(_, weight)| weight).sum();
        if known_term_count == 0 {
            0.0
        } else {
            matched_weight / total_weight * known_term_count as f64 * 2.0 / (known_term_count + self.terms.len()) as f64
        }
    }

    fn combine_scores(&self, candidate: &SearchCandidate, statistics: &TermStatistics, words: f64) -> MatchScores {
        let is_page = candidate.memory.get_page_kind().is_some();
        let meaning = candidate.cosine.map(|cosine| f64::from(cosine).clamp(0.0, 1.0));
        let time = self.period.map(|period| {
            if is_page {
                0.0
            } else {
                period.compute_proximity(candidate.memory.get_effective_time().resolve(self.zone))
            }
        });
        let mut weighted_sum = 0.0;
        let mut total_weight = 0.0;
        for (component, weight) in [(Some(words), 1.0), (meaning, SEMANTIC_WEIGHT), (time, TIME_WEIGHT)] {
            if let Some(component) = component {
                weighted_sum += component * weight;
                total_weight += weight;
            }
        }
        let uncertainty = (1.0 - self.compute_query_coverage(statistics))
            * (1.0 - meaning.unwrap_or(0.0))
            * (1.0 - time.unwrap_or(0.0) / 2.0);
        let score = weighted_sum / total_weight * if is_page && !statistics.matches_title { PAGE_FACTOR } else { 1.0 };
        MatchScores { words, meaning, time, similarity: 1.0 - 0.45 * uncertainty, score }
    }
}

/// From 0.9 to 1, so that it orders memories which match about equally well without overriding the match score.
pub(super) fn compute_quality_factor(memory: &Memory, scores: &DecayScores) -> f64 {
    1.0 - 0.03 * scores.decay_score
        - 0.01 * (1.0 - scores.recency_score)
        - 0.04 * (1.0 - f64::from(memory.importance) / 10.0)
        - 0.02 * (1.0 - memory.confidence)
}
