//! Puts the names of one person or thing into one group.
//!
//! Names are assigned from the most specific to the least. A name joins a group only if it matches the group's most
//! specific name and conflicts with no other member, so a short form never merges two people.

use rustc_hash::FxHashMap;

use super::candidates::CandidatePairs;
use super::evidence::ContextEvidence;
use super::matching::{self, MatchRule, MatchStrength, NameMatch};
use super::table::NameTable;

/// A typo is a rare spelling. If both names occur more often than this, no question is asked.
const MAX_TYPO_OCCURRENCES: usize = 2;
/// How many members of a group are checked before a name joins it.
const MAX_CHECKED_MEMBERS: usize = 32;
/// How many candidates are offered for one ambiguous name.
const MAX_QUESTIONS_PER_NAME: usize = 4;

/// Why two names that may refer to one entity were not merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnresolvedReason {
    Ambiguous,
    CoOccurring,
    InsufficientEvidence(MatchRule),
}

/// The user's answers about pairs of names: `(id, other_id, is_same)`.
pub(super) type Answers = [(usize, usize, bool)];

pub(super) struct NameGrouping<'r, 'a> {
    name_table: &'r NameTable<'a>,
    evidence: ContextEvidence<'r, 'a>,
    /// Each name's group, which is the id of one of its members.
    pub group_ids: Vec<usize>,
    /// Only for groups of two or more.
    pub members: FxHashMap<usize, Vec<usize>>,
    /// The rule by which each name joined.
    pub rules: FxHashMap<usize, MatchRule>,
    /// `(id, more_specific_id, reason)`.
    pub unresolved_matches: Vec<(usize, usize, UnresolvedReason)>,
    rejected_matches: FxHashMap<usize, Vec<usize>>,
}

impl<'r, 'a> NameGrouping<'r, 'a> {
    pub(super) fn new(name_table: &'r NameTable<'a>, answers: &Answers) -> Self {
        let names = &name_table.names;
        let mut grouping = Self {
            name_table,
            evidence: ContextEvidence::new(names),
            group_ids: (0..names.len()).collect(),
            members: FxHashMap::default(),
            rules: FxHashMap::default(),
            unresolved_matches: Vec::new(),
            rejected_matches: FxHashMap::default(),
        };
        for &(a, b, _) in answers.iter().filter(|answer| !answer.2) {
            grouping.rejected_matches.entry(a).or_default().push(b);
            grouping.rejected_matches.entry(b).or_default().push(a);
        }
        let first_ids = grouping.merge_equivalent_spellings();
        for &(a, b, _) in answers.iter().filter(|answer| answer.2) {
            grouping.merge_groups(a.max(b), a.min(b), MatchRule::Answer);
        }
        for declarations in name_table.aliases.chunk_by(|a, b| a.0 == b.0) {
            grouping.merge_alias(declarations);
        }
        let list_people = || first_ids.iter().filter_map(|&id| Some((id, names[id].person.as_ref()?)));
        let candidates = CandidatePairs::from_people(list_people());
        for (id, _) in list_people() {
            grouping.assign_group(id, &candidates);
        }
        let mut unresolved_matches = std::mem::take(&mut grouping.unresolved_matches);
        unresolved_matches
            .retain(|&(a, b, _)| grouping.group_ids[a] != grouping.group_ids[b] && !grouping.is_merge_rejected(a, b));
        Self { unresolved_matches, ..grouping }
    }

    /// Returns the ids of the names in the group of `id`.
    fn get_group_members(&self, id: usize) -> &[usize] {
        self.members.get(&self.group_ids[id]).map_or(std::slice::from_ref(&self.group_ids[id]), Vec::as_slice)
    }

    /// Merges names with equal equivalence keys, and returns the first id of each resulting group.
    fn merge_equivalent_spellings(&mut self) -> Vec<usize> {
        let mut first_ids_by_key: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        let mut first_ids = Vec::new();
        'names: for (id, name) in self.name_table.names.iter().enumerate() {
            let equivalent_ids = first_ids_by_key.entry(&name.equivalence_key).or_default();
            for &first_id in equivalent_ids.iter() {
                if self.merge_groups(id, first_id, MatchRule::Plain) {
                    continue 'names;
                }
            }
            equivalent_ids.push(id);
            first_ids.push(id);
        }
        first_ids
    }

    fn merge_alias(&mut self, declarations: &[(usize, usize)]) {
        let (alias, first_owner) = declarations[0];
        let is_contested = declarations.iter().any(|&(_, owner)| self.group_ids[owner] != self.group_ids[first_owner]);
        if !is_contested {
            self.merge_groups(alias, first_owner, MatchRule::Alias);
        } else if declarations.iter().all(|&(_, owner)| self.group_ids[owner] != self.group_ids[alias]) {
            self.unresolved_matches
                .extend(declarations.iter().map(|&(_, owner)| (alias, owner, UnresolvedReason::Ambiguous)));
        }
    }

    fn is_merge_rejected(&self, a: usize, b: usize) -> bool {
        let (smaller, other) =
            if self.get_group_members(a).len() <= self.get_group_members(b).len() { (a, b) } else { (b, a) };
        let mut rejected_ids =
            self.get_group_members(smaller).iter().filter_map(|member| self.rejected_matches.get(member)).flatten();
        rejected_ids.any(|&name| self.group_ids[name] == self.group_ids[other])
    }

    /// Merges the groups of `source_id` and `target_id`, unless the user has said that two of their names differ.
    /// Returns whether they are now one group.
    fn merge_groups(&mut self, source_id: usize, target_id: usize, rule: MatchRule) -> bool {
        let a = self.group_ids[source_id];
        let b = self.group_ids[target_id];
        if a == b || self.is_merge_rejected(a, b) {
            return a == b;
        }
        let (kept_group, removed_group) = (a.min(b), a.max(b));
        let moved = self.members.remove(&removed_group).unwrap_or_else(|| vec![removed_group]);
        for &member in &moved {
            self.group_ids[member] = kept_group;
        }
        self.members.entry(kept_group).or_insert_with(|| vec![kept_group]).extend(moved);
        self.rules.entry(source_id).or_insert(rule);
        true
    }

    fn match_names(&self, a: usize, b: usize) -> Option<NameMatch> {
        let [full, short] = [a.min(b), a.max(b)].map(|id| &self.name_table.names[id]);
        if short.equivalence_key == full.equivalence_key {
            Some(NameMatch::EXACT)
        } else {
            matching::match_people(short.person.as_ref()?, full.person.as_ref()?)
        }
    }

    fn assign_group(&mut self, id: usize, candidates: &CandidatePairs) {
        // An answer or an alias has already assigned this name.
        if self.group_ids[id] != id {
            return;
        }
        let mut matches: Vec<(usize, NameMatch)> = candidates
            .list_more_specific(id)
            .filter_map(|candidate_id| Some((candidate_id, self.match_names(id, candidate_id)?)))
            .collect();
        let Some(max_strength) = matches.iter().map(|(_, name_match)| name_match.strength).max() else { return };
        matches.retain(|(_, name_match)| name_match.strength == max_strength);
        matches.sort_by_key(|&(candidate_id, _)| (self.group_ids[candidate_id], candidate_id));
        matches.dedup_by_key(|(candidate_id, _)| self.group_ids[*candidate_id]);
        let is_ambiguous = matches.len() > 1 || candidates.is_truncated(id);
        for &(candidate_id, name_match) in matches.iter().take(MAX_QUESTIONS_PER_NAME) {
            let reason = if is_ambiguous {
                Some(UnresolvedReason::Ambiguous)
            } else {
                self.find_unresolved_reason(id, candidate_id, name_match)
            };
            let is_rare = |id: usize| self.name_table.names[id].get_sample_memories().len() <= MAX_TYPO_OCCURRENCES;
            match reason {
                None => {
                    self.merge_groups(id, candidate_id, name_match.rule);
                }
                Some(_) if name_match.rule == MatchRule::Typo && !is_rare(id) && !is_rare(candidate_id) => {}
                Some(reason) => self.unresolved_matches.push((id, candidate_id, reason)),
            }
        }
    }

    fn find_unresolved_reason(
        &self,
        id: usize,
        candidate_id: usize,
        name_match: NameMatch,
    ) -> Option<UnresolvedReason> {
        let names = &self.name_table.names;
        let list_members = |id: usize| self.get_group_members(id).iter().copied().take(MAX_CHECKED_MEMBERS);
        let list_pairs = || list_members(id).flat_map(|a| list_members(candidate_id).map(move |b| (a, b)));
        let is_handle = |id: usize| names[id].person.as_ref().is_some_and(|person| person.is_handle);
        if list_pairs().any(|(a, b)| !is_handle(a) && !is_handle(b) && self.name_table.has_co_occurrence(a, b)) {
            return Some(UnresolvedReason::CoOccurring);
        }
        let group_id = self.group_ids[candidate_id];
        // Names merged by an alias or an answer need not be similar, and a single word is too little to conflict.
        let has_multiple_words = |id: usize| names[id].person.as_ref().is_some_and(|person| person.words.len() > 1);
        let is_confirmed = list_members(candidate_id)
            .any(|member| self.rules.get(&member).is_some_and(|rule| *rule >= MatchRule::Alias));
        let is_reordered = |other: usize| {
            self.match_names(other, candidate_id).is_some_and(|name_match| name_match.rule == MatchRule::Order)
        };
        let is_conflicting = |other: usize| {
            (other == group_id || (has_multiple_words(id) && has_multiple_words(other)))
                && self.match_names(id, other).is_none()
                && !is_reordered(other)
        };
        let has_evidence = || list_pairs().any(|(a, b)| self.evidence.supports_match(a, b));
        let is_sufficient = match name_match.strength {
            MatchStrength::Exact | MatchStrength::Confident => true,
            MatchStrength::Likely => has_evidence(),
            MatchStrength::Possible => false,
        };
        (!is_sufficient || (!is_confirmed && list_members(candidate_id).any(is_conflicting)))
            .then_some(UnresolvedReason::InsufficientEvidence(name_match.rule))
    }
}
