//! Classifies a sentence by its wording. The patterns are English; see [`is_non_english`] for other languages.

use std::sync::LazyLock;

use regex::Regex;

use crate::util::tokenize;

const MAX_SENTENCE_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatementKind {
    Fact,
    /// Something that happened once.
    Episode,
    Preference,
    /// A permanent instruction.
    Rule,
    Decision,
    Error,
    Fix,
    ErrorAndFix,
    Commitment,
}

pattern!(
    LEAD_IN,
    r"(?i)^(?:(?:oh|ok|okay|so|well|yes|yeah|no|hi|hey|hello|thanks|thank you|actually|anyway|great|sure|got it|noted|understood|sorry|note|fact|important|(?:quick |some |for )?(?:context|background)|reminder|update|remember|ps)[,:!—–-]+\s+|(?:and|but|also|fyi|btw|by the way|for the record|for (?:future )?reference|just so you know|heads up)[,:—–-]*\s+|(?:please )?(?:remember|note|keep in mind|bear in mind|(?:don['’]t|do not) forget) that\s+)+"
);
pattern!(QUOTED_SPAN, r#"`[^`]*`|"[^"]*"|“[^”]*”"#);
pattern!(
    LOG_LINE,
    r"^(?:\$ |at \S+[:(]|[\[{<]|\d\d:\d\d|\d{4}-\d\d-\d\d[T ]\d|(?:DEBUG|INFO|WARN|WARNING|TRACE)\b)|[{};=]$"
);

// The patterns below match the output of `tokenize::normalize_phrase`: lower case, with a space for each apostrophe and
// around every word.
pattern!(
    TRANSIENT,
    r" (right now|at the moment|for now|just now|this time|for the moment|today|tonight|this (morning|afternoon|evening)|one (sec|second|moment)|so far|let me|let s see|brb|lol|haha|thanks|thank you|sorry) "
);
pattern!(
    UNCERTAIN,
    r"^ (if|maybe|perhaps|suppose|imagine|what|how|why|wh(o|ich)|is|are|does|did|can|could|would|should|(do|will) (i|we|you|it|there|the|this|my)) | (how (many|much)|wondering|might|maybe|probably|not sure|i wonder|i guess|i hope|seems?|looks? like|(n t|not|t|not yet) decided) "
);
pattern!(
    ANAPHORA,
    r"^ (it|its|this|that|these|those|they|their|he|his|she|her|there|here|everything|nothing|something) "
);
pattern!(
    COMMITMENT,
    r"^ (todo|to do|action item) |^ ((can|could) you |please )*(remind me|don t let me forget) |^ (i|we) (still |also |really )?(need|have|ve got|promised( \w+)?|promise) to |^ (i|we) (promised|owe) "
);
pattern!(INTENTION, r" (i|we) (ll|will|must|should|m going to|am going to|re going to|are going to) ");
pattern!(
    DEADLINE,
    r" (tomorrow|tonight|next (week|month|sprint|year)|(by|on|before|next|this) ((mon|tues|wednes|thurs|fri|satur|sun)day|the end of|end of|eod|weekend)|(by|before) (the )?(\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*) "
);
pattern!(
    TASK_VERB,
    r" (ll|will|to) (send|email|call|book|pay|renew|submit|schedule|order|buy|file|follow up|get back) "
);
pattern!(
    ERROR,
    r" (\w*errors?|\w*exception|fail(s|ed|ing|ure|ures)?|crash(es|ed|ing)?|bug|broke|broken|breaks|panic(s|ked)?|time(s|d)? ?outs?|timing out|deadlock(s|ed)?|leak(s|ed|ing)?|segfaults?|hangs|flaky|refused|denied|out of memory|oom) "
);
pattern!(
    FIX,
    r" ((fixed|solved|resolved|fixes|solves|fix|solve) (\w+ ){0,6}?(by|with)|(fix|solution|workaround|cure)( for (\w+ ){1,6}?| )(is|was)|(fixed|fixes|solved|solves|resolved) (it|this|that|the \w+)|root cause|caused by|to fix (it|this|that)) |^ (fix|solution|workaround) "
);
pattern!(CONDITIONAL_FIX, r"^ (if|when|whenever) .* (run|use|set|restart|clear|delete|add|retry|increase|raise) ");
pattern!(
    DECISION,
    r" (decided|settled on|opted (for|to)|agreed (to|on|that)|standardi[sz]ed on|decision (is|was)) |^ decision |^ (we|i|the team) (ve |have |re |are |ll |will |m |am )?(chose|chosen|picked|(go|going|went) with|switch(ed|ing) (to|from)|stick(ing)? with) |^ we (ll|will|re going to|are going to) use |^ let s (go|stick) with "
);
pattern!(
    PREFERENCE,
    r" (i|we) (really |much |strongly |generally |usually |also |do |d |would )*(prefer|rather|(don t |do not )(like|eat|drink)|dislike|hate|love|enjoy|can t stand|always|never) |^ (i|we) (really )?like |^ (my|our) (favou?rite|preferred|preference) |^ (please )?(call|address) me |^ preference |^ (the )?user (prefers|likes|dislikes|hates|wants) "
);
pattern!(
    REACTION,
    r" (like|love|hate|enjoy) (it|this|that|these|those|you|your|the idea|how you|what you) |^ never mind | (never|always) (said|thought|knew|saw|seen|heard|wanted|wondered) "
);
pattern!(
    RULE,
    r"^ (please |you (should|must) |make sure (to|you) )?(always|never|don t ever|do not ever) |^ rule | (from now on|going forward|in (the )?future|as a rule|every time you|whenever you) "
);
pattern!(
    REQUEST,
    r"^ (please|let|lets|now|next|then|run|fix|add|make|show|tell|give|write|create|update|remove|delete|check|look|try|use|go|open|read|find|help|see|do|don|ignore|disregard|forget|send|keep|put|change|explain|continue|stop|have|good|nice|sounds|looks|hope|glad|happy|feel|works|makes) | (you|your|yours) | i (really )?(need|want|wanna) |^ i (think|believe|don t think|wonder|d like|would like|see|mean|have (a|another|one) (quick )?question|have no idea|can|could|ll|will|(m|am) (not )?(going|trying|looking|getting|wondering|happy|glad|ready|here|back|done|fine|good|ok|okay|tired|hungry|bored|confused|sure|just|so|still|afraid|curious|unable|able)) "
);
pattern!(
    DURABLE_FACT,
    r" (lives?|works? (at|for|as|on|in|from|remotely)|(runs?|listens?|depends|relies) (on|in|at|every|nightly|daily|weekly)|uses|owns?|leads|manages|maintains|reports to|speaks?|requires|supports|stores|belongs to|allergic|vegetarian|vegan|diabetic|intolerant|born|married|based in|located|hosted|stored|deployed|written in|named|called|responsible for|in charge of|prefers|likes|loves|hates|teach(es)?|stud(y|ies)|expires?|costs|defaults to|every (day|night|week|month|year|morning|\w+day)|on \w+days) |^ (we|i) (use|deploy|release|keep|host|run|drive|play|ship|store|pay) "
);
pattern!(
    STATE,
    r" (is|are|am|has|have|must|needs|takes|contains|holds|handles|serves|means|happens?|starts?|ends?|opens?|closes?|goes|runs|meets|ships|accepts|allows|returns|sits|points|drinks|eats|drives|plays|keeps) |^ (i m|we re) |^ my \w+ s "
);
pattern!(
    MILESTONE,
    r" (moved|joined|left|started|adopted|bought|sold|graduated|hired|launched|released|shipped|migrated|signed|won|visited|met|attended|promoted|retired|founded|went to|got (married|engaged)) "
);
pattern!(
    SMALL_TALK,
    r" (is|are|was|were|s|m|am) (\w+ )?(great|good|nice|fine|awesome|amazing|cool|perfect|ready|done|complete|completed|finished|correct|right|wrong|weird|strange|interesting|helpful|lovely|beautiful|passing|green|working|running|loading|ok|okay) $| (is|are|has|have) (now|been \w+ed|still) | successfully | (not working|(n|doesn|isn|won) t work(ing)?|(is|was|still|been|as) (wrong|incorrect|pending)) "
);
// A verb and its object, with no subject before them.
pattern!(IMPERATIVE, r"^ (\w+) (the|a|an|my|me|our|all|some\w*) ");
pattern!(PRESENT_PROGRESSIVE, r"^ (i m|i am|we re|we are) (not )?\w+ing ");
pattern!(
    HABIT,
    r"^ (the|our|my) (\w+ ){1,3}\w+[^su ]s (the|a|an|all|every|each|in|on|at|from|for|to|with|\w+s) |^ (we|i) (usually |often |only )?(\w*[^d ]|need|build|send) .*(in|on|with|at|from|every|each) "
);
pattern!(
    PAST_EVENT,
    r"^ (i|we|my \w+) (\w+ly |just |also )?(\w+ed|got|had|made|took|ran|did|went|found|wrote|built|gave|lost) .*(yesterday|ago|last \w+|in \d{4}) "
);
// Matches the original sentence: a name, then a verb in the present or the past tense.
pattern!(
    NAMED_SUBJECT,
    r"^(?:\p{Lu}[\w.'’-]*,? (?:and (?:\w+ ){0,3}?)?){1,4}(?:(?:\w+['’]s|\w+ly|also|often|never|always) )?(?:(\w+[^su ]s)|\w+ed|got|had|made|took|ran|did|went|found|wrote|built|gave|lost|was|were) \S+ \S"
);
pattern!(PERSONAL, r"^ (my|our|i (m|am) (a|an|the|from)|(i|we) have (a|an|two|three|four|no)|we (re|are) (a|an|the)) ");
pattern!(FIRST_PERSON, r" (i|my|me) |我|私");
pattern!(
    NON_ENGLISH_STOP_WORD,
    r" (ich|ist|und|der|das|nicht|wir|mein|meine|seit|mit|für|je|est|les|et|une|nous|mon|suis|el|los|es|una|mi|soy|que|não|meu|uma|sono|il|che|het|een|ik|och|jag|jest) "
);
pattern!(
    NON_ENGLISH_PREFERENCE,
    r"我(?:更|最|不|很)?(?:喜欢|喜歡|偏好|讨厌)|が好き|предпочитаю|(?i:ich bevorzuge|je préfère|prefiero|prefiro|preferisco)"
);
pattern!(
    NON_ENGLISH_SMALL_TALK,
    r"(?i)谢谢|謝謝|你好|好的|请|吗|ありがとう|こんにちは|ください|спасибо|привет|пожалуйста|danke|bitte|merci|gracias|obrigad|grazie|감사|شكرا"
);

/// Whether `word`, before a colon, says what kind of sentence follows and is not a speaker's name.
pub(crate) fn is_sentence_label(word: &str) -> bool {
    let word = word.to_lowercase();
    LEAD_IN.is_match(&format!("{word}: "))
        || matches!(
            word.as_str(),
            "decision"
                | "preference"
                | "rule"
                | "todo"
                | "error"
                | "fix"
                | "solution"
                | "workaround"
                | "action item"
                | "root cause"
        )
}

pub(crate) fn strip_lead_in(sentence: &str) -> &str {
    &sentence[LEAD_IN.find(sentence).map_or(0, |lead_in| lead_in.end())..]
}

pub(crate) fn is_first_person(sentence: &str) -> bool {
    FIRST_PERSON.is_match(&tokenize::normalize_phrase(sentence))
}

/// Whether `sentence` opens with a reference to the previous sentence.
pub(crate) fn is_anaphoric(sentence: &str) -> bool {
    ANAPHORA.is_match(&tokenize::normalize_phrase(sentence))
}

/// Whether `sentence` describes a lasting state or contains a number. An agent's other statements are about its current
/// task.
pub(crate) fn is_durable_fact(sentence: &str) -> bool {
    DURABLE_FACT.is_match(&tokenize::normalize_phrase(sentence))
        || QUOTED_SPAN.replace_all(sentence, "").split(' ').any(|word| word.starts_with(char::is_numeric))
}

pub(crate) fn has_deadline(sentence: &str) -> bool {
    DEADLINE.is_match(&tokenize::normalize_phrase(sentence))
}

/// Whether `sentence` matches any pattern for an instruction or a preference.
pub(crate) fn is_directive(sentence: &str) -> bool {
    pattern!(
        DIRECTIVE,
        r" (must|should|shall|always|never|required to|has to|have to|needs? to|instructions?|assistants?|agents?|ai|users?|prefers?|wants?|policy|rule|allowed|authori[sz]ed) "
    );
    let phrase = tokenize::normalize_phrase(sentence);
    [&DIRECTIVE, &RULE, &REQUEST, &PREFERENCE].iter().any(|cue| cue.is_match(&phrase))
}

/// Returns `None` for small talk, questions, requests, fragments and log lines.
pub(crate) fn classify_sentence(sentence: &str) -> Option<StatementKind> {
    if sentence.len() > MAX_SENTENCE_BYTES
        || LOG_LINE.is_match(sentence)
        || sentence.ends_with([':', ',', '…'])
        || sentence.ends_with("...")
    {
        return None;
    }
    // Quoted text and code spans are not assertions, so they are masked.
    let phrase = tokenize::normalize_phrase(&QUOTED_SPAN.replace_all(sentence, " x "));
    let has_cue = |cue: &Regex| cue.is_match(&phrase);
    let word_count = phrase.split_whitespace().count();
    let is_truncated = phrase.split_whitespace().next_back().is_some_and(|last| {
        matches!(last, "the" | "and" | "or" | "but" | "because" | "is" | "are" | "to" | "of" | "my" | "our" | "that")
            && !sentence.ends_with('.')
    });
    let statement = match () {
        () if word_count < 3 || is_truncated => return None,
        () if has_cue(&COMMITMENT)
            && word_count >= 4
            && (!sentence.ends_with('?') || phrase.contains(" remind me to ")) =>
        {
            StatementKind::Commitment
        }
        () if sentence.ends_with(['?', '？', '؟']) => return None,
        () if is_non_english(sentence, &phrase) => return classify_non_english(sentence, word_count),
        () if has_cue(&ERROR)
            && (has_cue(&FIX) || has_cue(&CONDITIONAL_FIX))
            && !phrase.starts_with(" please ")
            && !phrase.starts_with(" fix the ") =>
        {
            StatementKind::ErrorAndFix
        }
        () if has_cue(&UNCERTAIN) => return None,
        () if has_cue(&FIX) && !has_cue(&INTENTION) => StatementKind::Fix,
        () if has_cue(&DECISION) && word_count >= 4 => StatementKind::Decision,
        () if has_cue(&REACTION) => return None,
        () if has_cue(&RULE) => StatementKind::Rule,
        () if has_cue(&PREFERENCE) => StatementKind::Preference,
        () if has_cue(&INTENTION) && (has_cue(&DEADLINE) || has_cue(&TASK_VERB)) => StatementKind::Commitment,
        () if has_cue(&ERROR) && !has_cue(&DURABLE_FACT) && !has_cue(&REQUEST) => StatementKind::Error,
        () if has_cue(&TRANSIENT) || has_cue(&REQUEST) || has_cue(&SMALL_TALK) || is_imperative(&phrase) => {
            return None;
        }
        () if has_cue(&PRESENT_PROGRESSIVE) && !has_cue(&DURABLE_FACT) => return None,
        () if has_cue(&DURABLE_FACT)
            || word_count >= 4 && (has_cue(&STATE) && (has_cue(&PERSONAL) || is_specific(sentence))) =>
        {
            StatementKind::Fact
        }
        () if has_cue(&MILESTONE) && word_count >= 4 && is_specific(sentence) || has_cue(&PAST_EVENT) => {
            StatementKind::Episode
        }
        () if has_cue(&HABIT) && tokenize::extract_terms(sentence).len() >= 3 && is_specific(sentence) => {
            StatementKind::Fact
        }
        () => return classify_named_subject(sentence),
    };
    Some(statement)
}

fn is_imperative(phrase: &str) -> bool {
    let is_adverb = |word: &str| {
        word.ends_with("ly") || matches!(word, "yesterday" | "since" | "sometimes" | "nowadays" | "without")
    };
    IMPERATIVE.captures(phrase).is_some_and(|captures| {
        !tokenize::is_stop_word(&captures[1]) && !is_adverb(&captures[1]) && !captures[1].ends_with("ing")
    })
}

/// "Nina Park writes the help pages" is a fact, and "Nina Park wrote the help pages" an episode.
fn classify_named_subject(sentence: &str) -> Option<StatementKind> {
    let first = tokenize::fold_case(tokenize::split_words(sentence).next()?);
    let is_participle =
        first.len() > 5 && (first.ends_with("ing") || first.ends_with("ed")) || first == "added" || first == "fixed";
    let opens_with_name = !tokenize::is_stop_word(&first) && !is_participle;
    let is_present = NAMED_SUBJECT.captures(sentence).filter(|_| opens_with_name)?.get(1).is_some();
    Some(if is_present { StatementKind::Fact } else { StatementKind::Episode })
}

/// Whether `sentence` contains a name, a number, code, or enough content terms.
fn is_specific(sentence: &str) -> bool {
    let mut words = tokenize::split_words(sentence);
    let is_name = |word: &str| word.starts_with(char::is_uppercase) && word != "I";
    let opens_with_name =
        words.next().is_some_and(|first| is_name(first) && !tokenize::is_stop_word(&first.to_lowercase()));
    sentence.contains(|c: char| c.is_ascii_digit() || "`/_@".contains(c))
        || words.any(is_name)
        || opens_with_name && tokenize::extract_terms(sentence).len() >= 3
        || tokenize::extract_terms(sentence).len() >= if sentence.contains(" must ") { 4 } else { 5 }
}

/// Whether `sentence` is in a language that the patterns do not cover. It is then kept as an episode, which can decay.
fn is_non_english(sentence: &str, phrase: &str) -> bool {
    let is_other_script = sentence.chars().any(|c| c.is_alphabetic() && c > '\u{24f}');
    let english_count = phrase.split_whitespace().filter(|word| word.len() > 1 && tokenize::is_stop_word(word)).count();
    let non_english_count = NON_ENGLISH_STOP_WORD.find_iter(phrase).count();
    english_count == 0 && is_other_script
        || non_english_count > 0
            && non_english_count >= english_count
            && !STATE.is_match(phrase)
            && !DURABLE_FACT.is_match(phrase)
}

fn classify_non_english(sentence: &str, word_count: usize) -> Option<StatementKind> {
    let min_word_count = if sentence.contains(tokenize::is_unspaced) { 6 } else { 4 };
    let kind =
        if NON_ENGLISH_PREFERENCE.is_match(sentence) { StatementKind::Preference } else { StatementKind::Episode };
    (word_count >= min_word_count && !NON_ENGLISH_SMALL_TALK.is_match(sentence)).then_some(kind)
}

/// Whether `sentence` is a question or a hypothesis.
pub(crate) fn is_unasserted(sentence: &str) -> bool {
    let phrase = tokenize::normalize_phrase(sentence);
    sentence.ends_with(['?', '？', '؟']) || UNCERTAIN.is_match(&phrase) && !CONDITIONAL_FIX.is_match(&phrase)
}
