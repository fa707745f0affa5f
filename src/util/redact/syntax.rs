//! Lexing that is common to prose, configuration files, code and HTML: tags, quotes, and where a value ends.

use std::ops::Range;

const MAX_TAG_BYTES: usize = 256;
const MAX_CONTEXT_BYTES: usize = 160;

const INLINE_TAGS: [&str; 16] =
    ["a", "b", "i", "u", "q", "em", "tt", "code", "data", "font", "kbd", "mark", "samp", "span", "strong", "var"];
const BLOCK_TAGS: [&str; 19] = [
    "p",
    "br",
    "dd",
    "dl",
    "dt",
    "li",
    "ol",
    "td",
    "th",
    "tr",
    "ul",
    "h1",
    "h2",
    "h3",
    "h4",
    "div",
    "pre",
    "table",
    "blockquote",
];

/// Opening and closing quotes, including their escaped forms in JSON and HTML.
pub(super) const QUOTES: [(&str, &str); 17] = [
    ("'''", "'''"),
    ("\"\"\"", "\"\"\""),
    ("\\\"", "\\\""),
    ("\"", "\""),
    ("'", "'"),
    ("`", "`"),
    ("&quot;", "&quot;"),
    ("&#39;", "&#39;"),
    ("&#x27;", "&#x27;"),
    ("“", "”"),
    ("„", "“"),
    ("‘", "’"),
    ("«", "»"),
    ("「", "」"),
    ("『", "』"),
    ("【", "】"),
    ("<![CDATA[", "]]>"),
];

/// A candidate secret, without its quotes and trailing punctuation.
pub(super) struct Value {
    pub range: Range<usize>,
    pub is_quoted: bool,
    /// The offset after the closing quote, or `range.end`.
    pub end: usize,
}

pub(super) fn take_prefix(text: &str, byte_count: usize) -> &str {
    &text[..text.floor_char_boundary(byte_count)]
}

pub(super) fn take_suffix(text: &str, byte_count: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(byte_count))..]
}

/// Returns the end of the last line of `prefix`, at most `MAX_CONTEXT_BYTES` long.
pub(super) fn get_line_prefix(prefix: &str) -> &str {
    take_suffix(prefix, MAX_CONTEXT_BYTES).rsplit('\n').next().unwrap_or_default()
}

/// Returns the last `word_count` words of the last sentence in `prefix`, in lower case, nearest first.
pub(super) fn split_preceding_words(prefix: &str, word_count: usize) -> Vec<String> {
    let sentence = get_line_prefix(prefix).rsplit(". ").next().unwrap_or_default();
    let words = sentence.rsplit(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(word_count).map(str::to_lowercase).collect()
}

/// Whether `c` is Thai, Chinese, Japanese, Korean or full-width punctuation, which touches a value with no space.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3000}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{ff00}'..='\u{ffef}')
}

fn parse_tag(text: &str) -> Option<(&str, usize)> {
    let content = take_prefix(text, MAX_TAG_BYTES).strip_prefix('<')?;
    let content = &content[..content.find(['<', '>']).filter(|offset| content[*offset..].starts_with('>'))?];
    let name = content.trim_start_matches('/').split([' ', '/', '\n']).next()?;
    let is_known = INLINE_TAGS.contains(&name) || BLOCK_TAGS.contains(&name);
    // `<password>` alone is a placeholder, not a tag.
    let is_tag = is_known || content.starts_with('/') || content.contains("=\"");
    is_tag.then_some((name, content.len() + 2))
}

/// Returns the length of the HTML or XML tag at the start of `text`.
pub(super) fn measure_tag(text: &str) -> Option<usize> {
    parse_tag(text).map(|(_, length)| length)
}

/// Returns `text` without its leading spaces, Markdown emphasis and inline HTML tags.
pub(super) fn skip_inline_markup(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
        let tag = parse_tag(text).filter(|(name, _)| INLINE_TAGS.contains(name));
        let emphasis = ["**", "&nbsp;"].iter().find(|mark| text.starts_with(**mark) && !text.starts_with("***"));
        match tag.map(|(_, length)| length).or(emphasis.map(|mark| mark.len())) {
            Some(length) => text = &text[length..],
            None => return text,
        }
    }
}

/// Reads the quoted string or bare token at `start`. Returns `None` if it is empty.
pub(super) fn read_value(text: &str, start: usize) -> Option<Value> {
    let value = read_quoted_value(text, start).unwrap_or_else(|| {
        // The closing quote may be past the end of `text`.
        let start = start + usize::from(text[start..].starts_with('"'));
        let end = start + measure_token(&text[start..]);
        Value { range: start..end, is_quoted: false, end }
    });
    (!value.range.is_empty()).then_some(value)
}

fn read_quoted_value(text: &str, start: usize) -> Option<Value> {
    let (opener, closer) = QUOTES.iter().find(|(opener, _)| text[start..].starts_with(opener))?;
    let content_start = start + opener.len();
    let line = text[content_start..].split('\n').next()?;
    let is_closer = |offset: &usize| {
        let backslash_count = line[..*offset].bytes().rev().take_while(|byte| *byte == b'\\').count();
        let suffix = &line[offset + closer.len()..];
        // An apostrophe inside a word, and SQL's doubled quote, are part of the value.
        let is_doubled = *offset > 0 && (suffix.starts_with(closer) || line[..*offset].ends_with(closer));
        backslash_count.is_multiple_of(2) && !is_doubled && !suffix.starts_with(|c: char| c.is_ascii_alphanumeric())
    };
    let offsets = line.match_indices(closer).map(|(offset, _)| offset);
    let length = offsets.clone().find(is_closer).or_else(|| offsets.clone().next())?;
    let mut range = content_start..content_start + length;
    let end = range.end + closer.len();
    if ["«", "“", "「"].contains(opener) {
        range.start = range.end - text[range.clone()].trim_start().len();
        range.end = range.start + text[range.clone()].trim_end().len();
    }
    // A mask must not replace a tag.
    if text[range.clone()].contains("</") {
        range.start = range.end - skip_inline_markup(&text[range.clone()]).len();
        range.end = range.start + measure_token(&text[range.clone()]);
    }
    Some(Value { range, is_quoted: true, end })
}

/// Returns the length of the bare token at the start of `text`, without trailing punctuation.
pub(super) fn measure_token(text: &str) -> usize {
    let is_token_end = |(offset, c): &(usize, char)| {
        let suffix = &text[offset + c.len_utf8()..];
        match c {
            '<' => measure_tag(&text[*offset..]).is_some(),
            '\\' => suffix.starts_with('"'),
            '"' | '\'' | '`' | '”' | '’' | '»' => {
                *offset > 0
                    && (suffix.is_empty()
                        || suffix.starts_with([' ', '\n', '\r', ',', '.', ';', ':', ')', ']', '}', '>', '<', '/']))
            }
            '&' if suffix.starts_with("quot;") => true,
            ';' if ["&amp", "&lt", "&gt"].iter().any(|entity| text[..*offset].ends_with(entity)) => false,
            ';' | '&' | ',' => starts_with_parameter(suffix.strip_prefix("amp;").unwrap_or(suffix)),
            _ => c.is_whitespace() || is_unspaced(*c),
        }
    };
    let mut token = &text[..text.char_indices().find(is_token_end).map_or(text.len(), |(offset, _)| offset)];
    let brackets = [('(', ')'), ('[', ']'), ('{', '}')];
    let unopened_brackets = brackets.map(|(opener, closer)| if token.contains(opener) { ' ' } else { closer });
    loop {
        let trimmed_length = match token {
            _ if token.ends_with("...") || token.ends_with("&gt;") || token.ends_with("***") => 0,
            _ if token.ends_with("**") => 2,
            _ if token.ends_with(['.', ',', ';', ':']) => 1,
            _ => usize::from(token.ends_with(unopened_brackets)),
        };
        if trimmed_length == 0 {
            return token.len();
        }
        token = &token[..token.len() - trimmed_length];
    }
}

/// Whether `text` starts with the next `name=` of a query string or a connection string.
pub(super) fn starts_with_parameter(text: &str) -> bool {
    take_prefix(text, 40).split_once('=').is_some_and(|(name, value)| {
        let is_name_character = |c: char| c.is_ascii_alphabetic() || "_- .".contains(c);
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.len() >= 2
            && name.chars().all(is_name_character)
            && !value.is_empty()
            && !value.starts_with(['=', ' ', '\n'])
    })
}
