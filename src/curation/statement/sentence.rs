//! A sentence reduced to the words that carry its meaning, in order.

use super::lexer::Lexeme;
use super::lexicon;

#[derive(Clone, Debug, Default)]
pub(super) struct Token {
    /// Shared by inflections and synonyms.
    pub key: String,
    pub text: String,
    pub is_literal: bool,
    pub is_capitalised: bool,
    pub is_past: bool,
    /// Whether it follows a form of "be": "is blocked" is not "blocks".
    pub is_stative: bool,
    /// Whether "the" came before it.
    pub is_definite: bool,
    pub is_before_comma: bool,
}

impl Token {
    pub(super) fn from_word(text: &str) -> Self {
        Self { key: lexicon::to_canonical_key(text), text: text.to_owned(), ..Self::default() }
    }

    pub(super) fn is_number(&self) -> bool {
        self.is_literal && self.key.contains(char::is_numeric)
    }

    pub(super) fn is_negation(&self) -> bool {
        lexicon::is_negation(&self.text)
    }

    /// Whether the token can occur between an auxiliary and its verb.
    pub(super) fn is_adverb(&self) -> bool {
        let is_manner = self.text.len() > 4 && self.text.ends_with("ly") && !self.is_capitalised;
        is_manner || self.is_negation() || matches!(&*self.text, "always" | "also" | "still" | "often")
    }
}

impl PartialEq for Token {
    /// Names have neither inflections nor synonyms: Roberts is not Robert.
    fn eq(&self, other: &Self) -> bool {
        (&self.key, self.is_past, self.is_stative) == (&other.key, other.is_past, other.is_stative)
            && (self.text == other.text || !(self.is_capitalised && other.is_capitalised))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Sentence {
    pub tokens: Vec<Token>,
    /// The estimated index of the first token after the subject.
    pub predicate_index: usize,
}

/// The grammatical features of dropped words, which apply to the next token.
#[derive(Default)]
struct PendingGrammar {
    is_past: bool,
    has_copula: bool,
    is_definite: bool,
}

fn is_copula(word: &str) -> bool {
    matches!(word, "is" | "are" | "am" | "was" | "were" | "be" | "been" | "being")
}

impl Sentence {
    pub(super) fn new(lexemes: &[Lexeme]) -> Self {
        let mut tokens: Vec<Token> = Vec::with_capacity(lexemes.len());
        let mut pending = PendingGrammar::default();
        let mut auxiliary_index = None;
        let mut index = 0;
        while let Some(lexeme) = lexemes.get(index) {
            let word = lexeme.text.as_str();
            let next = lexemes.get(index + 1).map_or("", |lexeme| lexeme.text.as_str());
            // In "plan A" and "The Hague" these are parts of names.
            let is_grammar = !lexeme.is_literal
                && !next.is_empty()
                && !lexeme.is_before_comma
                && (index == 0 || !lexeme.is_capitalised);
            let mut consumed_count = 1;
            match word {
                "a" | "an" | "the" if is_grammar && !is_copula(next) => pending.is_definite = word == "the",
                "some" if is_grammar && !may_be_plural(&lexemes[index + 1..]) => {}
                "there" | "who" | "which" | "that"
                    if is_grammar && matches!(next, "is" | "are") && (word == "there") == (index == 0) =>
                {
                    consumed_count = 2
                }
                _ if is_grammar && (is_copula(word) || (matches!(word, "do" | "does" | "did") && next == "not")) => {
                    pending.is_past |= matches!(word, "was" | "were" | "did");
                    pending.has_copula |= is_copula(word);
                    auxiliary_index.get_or_insert(tokens.len());
                }
                "file" if tokens.last().is_some_and(|last| last.is_literal && last.key.contains('.')) => {}
                "no" if next == "longer" => {
                    tokens.push(Token::from_word(lexicon::NO_LONGER));
                    consumed_count = 2;
                }
                "close" | "next" if next == "to" && is_grammar => {
                    tokens.push(pending.apply_to_token(Token::from_word(if word == "close" {
                        "near"
                    } else {
                        "beside"
                    })));
                    consumed_count = 2;
                }
                _ => {
                    if lexicon::is_modal(word) || matches!(word, "has" | "have") {
                        auxiliary_index.get_or_insert(tokens.len());
                    }
                    tokens.push(pending.apply_to_token(build_token(lexeme)));
                }
            }
            index += consumed_count;
        }
        let is_finite_verb =
            |token: &Token| !token.is_literal && !token.is_capitalised && (token.is_past || token.text.ends_with('s'));
        let verb_index = tokens.iter().skip(1).position(is_finite_verb).map(|index| index + 1);
        let predicate_index =
            auxiliary_index.or(verb_index).unwrap_or(tokens.len().saturating_sub(2).max(1)).min(tokens.len());
        Self { tokens, predicate_index }
    }
}

/// "Some milk" is milk, but "some tests" are not all the tests.
fn may_be_plural(rest: &[Lexeme]) -> bool {
    let mut phrase = rest
        .iter()
        .take(3)
        .take_while(|lexeme| !matches!(&*lexeme.text, "is" | "was") && !lexicon::is_preposition(&lexeme.text));
    phrase.any(|lexeme| {
        lexeme.text.ends_with('s')
            || matches!(&*lexeme.text, "of" | "are" | "were" | "people" | "children" | "men" | "women")
    })
}

fn build_token(lexeme: &Lexeme) -> Token {
    let number = lexicon::parse_number_word(&lexeme.text);
    let key = match number {
        Some(value) => value.to_string(),
        // "No, deploy" is not "no deploy".
        None if lexeme.is_before_comma && lexicon::is_negation(&lexeme.text) => format!("{},", lexeme.text),
        None if lexeme.is_literal => lexeme.text.clone(),
        None => lexicon::to_canonical_key(&lexeme.text),
    };
    Token {
        key,
        text: lexeme.text.clone(),
        is_literal: lexeme.is_literal || number.is_some(),
        is_capitalised: lexeme.is_capitalised,
        is_before_comma: lexeme.is_before_comma,
        ..Token::default()
    }
}

impl PendingGrammar {
    fn apply_to_token(&mut self, mut token: Token) -> Token {
        if !token.is_adverb() {
            let Self { is_past, has_copula, is_definite } = std::mem::take(self);
            token.is_past = is_past || (!has_copula && lexicon::is_past_form(&token.text));
            token.is_stative = has_copula && !token.text.ends_with("ing");
            token.is_definite = is_definite;
        } else if !token.is_negation() {
            // An adverb may end the sentence, so it records the tense: "were weekly" differs from "are weekly".
            token.is_past = self.is_past && self.has_copula;
        }
        token
    }
}
