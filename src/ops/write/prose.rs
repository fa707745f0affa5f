//! Renders plain text as an article: the first sentence is the claim, and blank lines and code fences delimit blocks.

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use crate::domain::format::markup;
use crate::ops::build_invalid_error;
use crate::util::tokenize;

enum Block<'a> {
    Paragraph(String),
    Code { language: &'a str, code: String },
}

/// Where the text opens with code, the title is the claim.
pub(super) fn render_article(text: &str, title: Option<&str>) -> Result<String> {
    let mut blocks = parse_blocks(text);
    let lead = match blocks.first() {
        Some(Block::Paragraph(lead)) => {
            let (claim, rest) = split_claim(lead);
            let html = format!("<p><mark>{}</mark>{}</p>", markup::escape_text(claim), markup::escape_text(rest));
            blocks.remove(0);
            html
        }
        _ => {
            let title = title.ok_or_else(|| build_invalid_error("open the text with a sentence, or give a title"))?;
            format!("<p><mark>{}</mark></p>", markup::escape_text(title))
        }
    };
    let rest = blocks.iter().map(|block| match block {
        Block::Paragraph(text) => format!("\n<p>{}</p>", markup::escape_text(text)),
        Block::Code { language, code } => {
            let language =
                if markup::is_language(language) { format!(" data-lang=\"{language}\"") } else { String::new() };
            format!("\n<figure><pre><code{language}>{}</code></pre></figure>", markup::escape_text(code))
        }
    });
    Ok(lead + &rest.collect::<String>())
}

/// Splits `paragraph` after its first sentence. A remainder too short to be a sentence of its own, as in "Use pnpm.
/// Not npm.", qualifies the claim and stays in it, because titles and index lines show the claim alone.
fn split_claim(paragraph: &str) -> (&str, &str) {
    const MIN_REMAINDER_WORDS: usize = 3;
    // A line break within a paragraph is only wrapping.
    let length = tokenize::split_sentences(&paragraph.replace('\n', " ")).next().map_or(paragraph.len(), str::len);
    let (claim, remainder) = paragraph.split_at(length);
    if remainder.unicode_words().nth(MIN_REMAINDER_WORDS - 1).is_some() { (claim, remainder) } else { (paragraph, "") }
}

fn parse_blocks(text: &str) -> Vec<Block<'_>> {
    let get_fence_length = |line: &str| line.trim().bytes().take_while(|byte| *byte == b'`').count();
    let is_opening = |line: &str| get_fence_length(line) >= 3 && !line.trim().trim_start_matches('`').contains('`');
    let mut blocks = Vec::new();
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        if is_opening(line) {
            let is_closing = |other: &str| {
                get_fence_length(other) >= get_fence_length(line) && get_fence_length(other) == other.trim().len()
            };
            let code: Vec<&str> = lines.by_ref().take_while(|other| !is_closing(other)).collect();
            blocks.push(Block::Code { language: line.trim().trim_start_matches('`').trim(), code: code.join("\n") });
        } else if !line.trim().is_empty() {
            let rest = std::iter::from_fn(|| lines.next_if(|next| !next.trim().is_empty() && !is_opening(next)));
            let paragraph: Vec<&str> = std::iter::once(line).chain(rest).map(str::trim).collect();
            blocks.push(Block::Paragraph(paragraph.join("\n")));
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::split_claim;

    #[test]
    fn a_remainder_of_one_or_two_words_stays_in_the_claim() {
        assert_eq!(split_claim("Use pnpm. Not npm."), ("Use pnpm. Not npm.", ""));
        assert_eq!(split_claim("Use pnpm. It is faster."), ("Use pnpm.", " It is faster."));
        assert_eq!(split_claim("我们使用蓝色集群。它位于法兰克福。"), ("我们使用蓝色集群。", "它位于法兰克福。"));
    }
}
