//! The reorderings of a sentence that are known to preserve its meaning. Any other order is a different fact.

use super::lexicon;
use super::sentence::Token;

/// Longer sentences have to match word for word, which keeps the work linear.
const MAX_TOKENS: usize = 60;
const MAX_FRONTED_TOKENS: usize = 8;

pub(super) fn is_equivalent(a: &[Token], b: &[Token]) -> bool {
    let is_comparable = a.len() <= MAX_TOKENS && a.len().abs_diff(b.len()) <= 1;
    let is_rewording = |from: &[Token], to: &[Token]| generate_rewordings(from).iter().any(|reworded| reworded == to);
    a == b || (is_comparable && (is_rewording(a, b) || is_rewording(b, a)))
}

fn generate_rewordings(tokens: &[Token]) -> Vec<Vec<Token>> {
    let mut rewordings = Vec::new();
    move_fronted_phrase(tokens, &mut rewordings);
    convert_to_active_voice(tokens, &mut rewordings);
    convert_to_compounds(tokens, &mut rewordings);
    rewordings
}

/// "At noon the job starts": "the job starts at noon".
fn move_fronted_phrase(tokens: &[Token], rewordings: &mut Vec<Vec<Token>>) {
    if !tokens.first().is_some_and(|first| lexicon::is_phrase_opener(&first.text)) {
        return;
    }
    let ends = match tokens.iter().position(|token| token.is_before_comma) {
        Some(comma_index) => comma_index + 1..comma_index + 2,
        None => 2..tokens.len().saturating_sub(1).min(MAX_FRONTED_TOKENS),
    };
    rewordings.extend(ends.map(|end| [&tokens[end..], &tokens[..end]].concat()));
}

/// "The job is run by Ana at noon": "Ana runs the job at noon". With no agent, "we" do it.
fn convert_to_active_voice(tokens: &[Token], rewordings: &mut Vec<Vec<Token>>) {
    let Some(verb_index) = tokens.iter().position(|token| token.is_stative && lexicon::is_participle(&token.text))
    else {
        return;
    };
    let auxiliary_count = tokens[..verb_index]
        .iter()
        .rev()
        .take_while(|token| token.is_adverb() || lexicon::is_modal(&token.text))
        .count();
    let patient = &tokens[..verb_index - auxiliary_count];
    let rest = &tokens[verb_index + 1..];
    let mut verb_phrase = tokens[verb_index - auxiliary_count..=verb_index].to_vec();
    verb_phrase[auxiliary_count].is_stative = false;
    let Some(by_index) = rest.iter().position(|token| token.text == "by") else {
        // "The key was leaked" does not say that we leaked it.
        if !tokens[verb_index].is_past {
            rewordings.push([&[Token::from_word("we")], &verb_phrase[..], patient, rest].concat());
        }
        if matches!(&*tokens[verb_index].text, "kept" | "stored") && rest.first().is_some_and(|next| next.text == "in")
        {
            verb_phrase[auxiliary_count].key = lexicon::to_canonical_key("live");
            rewordings.push([patient, &verb_phrase, rest].concat());
        }
        return;
    };
    let manner = &rest[..by_index];
    let agent = &rest[by_index + 1..];
    let ends = (1..=agent.len()).filter(|&end| agent.get(end).is_none_or(|next| lexicon::is_phrase_opener(&next.text)));
    rewordings.extend(ends.map(|end| [&agent[..end], &verb_phrase, patient, manner, &agent[end..]].concat()));
}

/// "The size of the pool": "the pool size".
fn convert_to_compounds(tokens: &[Token], rewordings: &mut Vec<Vec<Token>>) {
    for of_index in (1..tokens.len()).filter(|&of_index| tokens[of_index].text == "of") {
        let head = &tokens[of_index - 1];
        if head.is_literal || (head.is_capitalised && of_index > 1) {
            continue;
        }
        // The whole of what follows "of" has to move: a friend of Ana's brother is not Ana's friend's brother.
        let ends_phrase = |next: &Token| {
            next.is_stative
                || next.is_past
                || next.text.ends_with("ing")
                || lexicon::is_phrase_opener(&next.text)
                || lexicon::is_modal(&next.text)
        };
        for end in
            (of_index + 2..=(of_index + 3).min(tokens.len())).filter(|&end| tokens.get(end).is_none_or(ends_phrase))
        {
            let mut compound =
                [&tokens[..of_index - 1], &tokens[of_index + 1..end], &tokens[of_index - 1..of_index], &tokens[end..]]
                    .concat();
            // The copula's features move from the head to the word that now comes first.
            if head.is_stative {
                compound[of_index - 1].is_stative = true;
                compound[of_index - 1].is_past = head.is_past;
                compound[end - 2].is_stative = false;
                compound[end - 2].is_past = false;
            }
            rewordings.push(compound);
        }
    }
}
