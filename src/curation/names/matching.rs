//! Decides from two person names alone whether they can refer to one person.

use super::lexicon;
use super::person::{NameWord, PersonName};
use super::spelling::{self, TypoKind};

/// From weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MatchStrength {
    /// Needs the user's confirmation.
    Possible,
    /// Sufficient with context evidence.
    Likely,
    /// Sufficient unless another person matches too.
    Confident,
    /// The same name.
    Exact,
}

/// The rule that relates two names, in words for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum MatchRule {
    #[strum(to_string = "a likely typing slip")]
    Typo,
    #[strum(to_string = "one part of the name")]
    Part,
    #[strum(to_string = "a handle made from the name")]
    Handle,
    #[strum(to_string = "the same words in another order")]
    Order,
    #[strum(to_string = "a nickname")]
    Nickname,
    #[strum(to_string = "initials")]
    Initials,
    #[strum(to_string = "the name with a part left out")]
    Shortened,
    #[strum(to_string = "another spelling or transliteration")]
    Spelling,
    #[strum(to_string = "the same name, written another way")]
    Plain,
    #[strum(to_string = "an alias declared on the person's page")]
    Alias,
    #[strum(to_string = "confirmed by the user")]
    Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NameMatch {
    pub strength: MatchStrength,
    pub rule: MatchRule,
}

impl NameMatch {
    pub(super) const EXACT: Self = Self { strength: MatchStrength::Exact, rule: MatchRule::Plain };
}

fn build_confident_match(rule: MatchRule) -> NameMatch {
    NameMatch { strength: MatchStrength::Confident, rule }
}

fn build_likely_match(rule: MatchRule) -> NameMatch {
    NameMatch { strength: MatchStrength::Likely, rule }
}

fn build_possible_match(rule: MatchRule) -> NameMatch {
    NameMatch { strength: MatchStrength::Possible, rule }
}

/// Matches `short` against `full`, which is at least as specific.
pub(super) fn match_people(short: &PersonName, full: &PersonName) -> Option<NameMatch> {
    let are_different = |a: Option<&str>, b: Option<&str>| a.zip(b).is_some_and(|(a, b)| a != b);
    let list_numbers = |person| filter_words(person, NameWord::is_number);
    if are_different(short.qualifier.as_deref(), full.qualifier.as_deref())
        || are_different(short.gendered_title, full.gendered_title)
        || !list_numbers(short).eq(list_numbers(full))
    {
        return None;
    }
    let name_match = match &short.words[..] {
        [word] => match_single_word(word, short, full),
        _ => match_in_order(&short.words, &full.words).max(match_reordered(&short.words, &full.words)),
    }?;
    if name_match.rule == MatchRule::Typo && full.words.iter().all(|word| spelling::is_syllabic(&word.letters)) {
        return None;
    }
    let is_qualified = |person: &PersonName| person.qualifier.is_some() && !person.is_handle;
    let upper_bound = if is_qualified(short) != is_qualified(full) {
        build_possible_match(MatchRule::Shortened)
    } else {
        build_confident_match(MatchRule::Plain)
    };
    Some(name_match.min(upper_bound))
}

fn filter_words(person: &PersonName, predicate: fn(&NameWord) -> bool) -> impl Iterator<Item = &str> {
    person.words.iter().filter(move |word| predicate(word)).map(|word| word.letters.as_str())
}

/// Returns the two parts of each common handle for a name of two or more `words`, with its match strength.
pub(super) fn generate_handles(words: &[NameWord]) -> [([&str; 2], MatchStrength); 4] {
    let first = &words[0];
    let last = &words[words.len() - 1];
    [
        ([&first.letters, &last.letters], MatchStrength::Confident),
        ([first.get_initial(), &last.letters], MatchStrength::Confident),
        ([&last.letters, first.get_initial()], MatchStrength::Likely),
        ([&first.letters, last.get_initial()], MatchStrength::Likely),
    ]
}

fn match_single_word(word: &NameWord, short: &PersonName, full: &PersonName) -> Option<NameMatch> {
    let first = &full.words[0];
    let last = &full.words[full.words.len() - 1];
    if word.is_initial() {
        return None;
    }
    if full.words.len() == 1 {
        let is_same =
            word.letters == first.letters && short.is_latin == full.is_latin && !short.is_handle && !full.is_handle;
        return if is_same {
            Some(build_confident_match(MatchRule::Plain))
        } else {
            (word.phonetic_key == first.phonetic_key).then_some(build_likely_match(MatchRule::Spelling))
        };
    }
    if !first.is_initial() && !last.is_initial() && is_concatenation_of(&word.letters, &full.words) {
        return Some(build_confident_match(MatchRule::Spelling));
    }
    if short.is_latin == full.is_latin && [first, last].iter().any(|part| part.letters == word.letters) {
        return Some(build_likely_match(MatchRule::Part));
    }
    // Without an `@`, "Alan" is more likely a name than a handle of A. Lan.
    let upper_bound = if short.is_handle && !lexicon::is_given_name(&word.letters) {
        MatchStrength::Confident
    } else {
        MatchStrength::Possible
    };
    let handle = generate_handles(&full.words).into_iter().find(|([a, b], _)| word.letters.strip_prefix(a) == Some(b));
    handle.map(|(_, strength)| NameMatch { strength: strength.min(upper_bound), rule: MatchRule::Handle })
}

/// Whether the concatenation of `words` equals `letters`.
fn is_concatenation_of(letters: &str, words: &[NameWord]) -> bool {
    words.iter().try_fold(letters, |rest, word| rest.strip_prefix(&word.letters)) == Some("")
}

fn match_reordered(short: &[NameWord], full: &[NameWord]) -> Option<NameMatch> {
    let sort_keys = |words: &[NameWord]| {
        let mut phonetic_keys: Vec<String> = words.iter().map(|word| word.phonetic_key.clone()).collect();
        phonetic_keys.sort_unstable();
        phonetic_keys
    };
    if short.len() != full.len()
        || full.iter().any(|word| lexicon::is_patronymic_marker(&word.letters))
        || sort_keys(short) != sort_keys(full)
    {
        return None;
    }
    let is_rotation =
        |offset: usize| full.iter().cycle().skip(offset).zip(short).all(|(a, b)| a.phonetic_key == b.phonetic_key);
    let has_surname_moved = is_rotation(1) || is_rotation(full.len() - 1);
    Some(if has_surname_moved { build_confident_match(MatchRule::Order) } else { build_likely_match(MatchRule::Order) })
}

/// The state of a partial alignment of a short name with a full one.
#[derive(Clone, Copy)]
struct Alignment {
    name_match: NameMatch,
    matched_count: usize,
    /// Words that are not initials and match on both sides.
    anchor_count: usize,
    /// Whether the short name has an initial where the full one has a word, and the reverse.
    abbreviates: [bool; 2],
    typo_count: usize,
    /// Whole words of the full name that the short one leaves out.
    omission_count: usize,
}

impl Alignment {
    fn cap_match(self, name_match: NameMatch) -> Self {
        Self { name_match: self.name_match.min(name_match), ..self }
    }
}

fn match_in_order(short: &[NameWord], full: &[NameWord]) -> Option<NameMatch> {
    let empty_alignment = Alignment {
        name_match: build_confident_match(MatchRule::Plain),
        matched_count: 0,
        anchor_count: 0,
        abbreviates: [false; 2],
        typo_count: 0,
        omission_count: 0,
    };
    // "Tim J. Lee" has fewer full words than "Timothy Lee" but more words, so the reverse alignment is tried too.
    let reverse_match = (short.len() > full.len()).then(|| align_words(full, short, empty_alignment)).flatten();
    let reverse_match = reverse_match.map(|name_match| {
        if short[0].is_initial() { name_match.min(build_likely_match(MatchRule::Initials)) } else { name_match }
    });
    align_words(short, full, empty_alignment).max(reverse_match)
}

/// Returns the best in-order alignment of every word of `short`, omitting words of `full` as needed.
fn align_words(short: &[NameWord], full: &[NameWord], alignment: Alignment) -> Option<NameMatch> {
    let Some(word) = short.first() else { return finish_alignment(full, alignment) };
    let other = full.first()?;
    let mut best = None;
    let align_rest = |short_count: usize, full_count: usize, next: Alignment| {
        align_words(&short[short_count..], &full[full_count..], next)
    };
    let matched = Alignment { matched_count: alignment.matched_count + 1, ..alignment };
    if let Some(next) = align_first_words(short, full, matched) {
        best = best.max(align_rest(1, 1, next));
    }
    let joined = Alignment { anchor_count: alignment.anchor_count + 1, ..matched };
    for count in 2..=3 {
        if full.get(..count).is_some_and(|parts| is_concatenation_of(&word.letters, parts)) {
            best = best.max(align_rest(1, count, joined));
        }
        if short.get(..count).is_some_and(|parts| is_concatenation_of(&other.letters, parts)) {
            best = best.max(align_rest(count, 1, joined));
        }
    }
    let is_first = alignment.matched_count == 0;
    let splits_given_name = alignment.matched_count == 1 && other.follows_hyphen && alignment.anchor_count == 1;
    let omission_count =
        alignment.omission_count + usize::from(!other.is_initial() && !lexicon::is_particle(&other.letters));
    let is_risky = (is_first && (!other.is_initial() || word.is_initial())) || splits_given_name || omission_count > 1;
    if !(is_first && word.is_initial() && !other.is_initial()) {
        let upper_bound = if is_risky {
            build_likely_match(MatchRule::Shortened)
        } else {
            build_confident_match(MatchRule::Shortened)
        };
        let next = Alignment { omission_count, ..alignment }.cap_match(upper_bound);
        best = best.max(align_rest(0, 1, next));
    }
    best
}

/// Returns `next` updated with the match between the first words of `short` and `full`, if they match.
fn align_first_words(short: &[NameWord], full: &[NameWord], mut next: Alignment) -> Option<Alignment> {
    let word = short.first()?;
    let other = full.first()?;
    let is_last = short.len() == 1;
    let is_first = next.matched_count == 1;
    let name_match = if word.is_initial() || other.is_initial() {
        if word.get_initial() != other.get_initial() {
            // The initial may be that of the formal name: "R." for Bob.
            let is_formal_initial = |initial: &NameWord, name: &NameWord| {
                lexicon::get_formal_names(&name.letters).iter().any(|formal| formal.starts_with(&initial.letters))
            };
            return (is_first && (is_formal_initial(word, other) || is_formal_initial(other, word)))
                .then(|| next.cap_match(build_likely_match(MatchRule::Initials)));
        }
        next.abbreviates[0] |= !other.is_initial();
        next.abbreviates[1] |= !word.is_initial();
        if word.letters == other.letters {
            build_confident_match(MatchRule::Plain)
        } else if is_last {
            build_likely_match(MatchRule::Initials)
        } else {
            build_confident_match(MatchRule::Initials)
        }
    } else if word.phonetic_key == other.phonetic_key {
        next.anchor_count += usize::from(!lexicon::is_particle(&word.letters) || is_last || is_first);
        build_confident_match(if word.letters == other.letters { MatchRule::Plain } else { MatchRule::Spelling })
    } else if let Some(name_match) = match_nickname(word, other).filter(|_| !is_last) {
        name_match
    } else {
        next.typo_count += 1;
        match spelling::classify_typo(&word.letters, &other.letters)? {
            TypoKind::Unambiguous => build_confident_match(MatchRule::Typo),
            TypoKind::Ambiguous if !is_first => build_likely_match(MatchRule::Typo),
            TypoKind::AtBoundary if is_first => return None,
            TypoKind::Ambiguous | TypoKind::AtBoundary => build_possible_match(MatchRule::Typo),
        }
    };
    Some(next.cap_match(name_match))
}

fn match_nickname(a: &NameWord, b: &NameWord) -> Option<NameMatch> {
    let a_formal_names = lexicon::get_formal_names(&a.letters);
    let b_formal_names = lexicon::get_formal_names(&b.letters);
    let (short, long) =
        if a.letters.len() <= b.letters.len() { (&a.letters, &b.letters) } else { (&b.letters, &a.letters) };
    if a_formal_names.contains(&b.letters.as_str()) || b_formal_names.contains(&a.letters.as_str()) {
        Some(build_confident_match(MatchRule::Nickname))
    } else if a_formal_names.iter().any(|formal| b_formal_names.contains(formal)) {
        Some(build_likely_match(MatchRule::Nickname))
    } else {
        let is_prefix = long.is_ascii() && short.len() >= 3 && long.len() >= short.len() + 3 && long.starts_with(short);
        (is_prefix && !spelling::is_syllabic(long)).then_some(build_possible_match(MatchRule::Nickname))
    }
}

/// `remaining` are the full name's words after the last aligned one: a second surname, or the only one.
fn finish_alignment(remaining: &[NameWord], alignment: Alignment) -> Option<NameMatch> {
    let is_whole = alignment.name_match.rule != MatchRule::Shortened && remaining.is_empty();
    if alignment.anchor_count == 0 || alignment.typo_count > 1 || (alignment.matched_count < 2 && !is_whole) {
        return None;
    }
    let is_speculative = alignment.typo_count == 1 && (alignment.abbreviates.contains(&true) || !remaining.is_empty());
    let upper_bound = match remaining {
        _ if is_speculative => build_possible_match(MatchRule::Typo),
        _ if alignment.abbreviates == [true; 2] => build_likely_match(MatchRule::Initials),
        [] => build_confident_match(MatchRule::Plain),
        [second] if second.follows_hyphen || (alignment.anchor_count >= 2 && alignment.omission_count == 0) => {
            build_confident_match(MatchRule::Shortened)
        }
        _ if alignment.anchor_count >= 2 => build_likely_match(MatchRule::Shortened),
        [_] => build_possible_match(MatchRule::Shortened),
        _ => return None,
    };
    Some(alignment.name_match.min(upper_bound))
}
