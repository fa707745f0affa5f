//! Builds the generated section of a person file or arc.

use super::generated_section::{MARKER_ATTRIBUTE, compute_text_digest};
use super::html::Document;
use super::{Draft, Edit, Memory, MemoryType, PageKind, markup, meta};
use crate::util::text::{collapse_whitespace, compute_short_digest};
use crate::util::time::Time;

/// Builds a page. Every `html` argument is inline markup made with [`markup`].
pub(crate) struct PageBuilder {
    kind: PageKind,
    title: String,
    /// Stored without digests, which are computed only if the page is written.
    blocks: Vec<Block>,
}

enum Block {
    Paragraph(String),
    List(Vec<String>),
}

impl PageBuilder {
    /// `claim` is plain text; `trailing_html` follows it in the first paragraph.
    pub(crate) fn new(kind: PageKind, title: &str, claim: &str, trailing_html: &str) -> Self {
        let first_paragraph = format!("<mark>{}</mark> {trailing_html}", markup::escape_text(claim));
        Self {
            kind,
            title: collapse_whitespace(title),
            blocks: vec![Block::Paragraph(first_paragraph.trim_end().to_owned())],
        }
    }

    pub(crate) fn add_paragraph(&mut self, html: String) {
        self.blocks.push(Block::Paragraph(html));
    }

    /// Inserts `summary`, plain text from the language model, directly after the claim.
    pub(crate) fn add_summary(&mut self, summary: Option<String>) {
        if let Some(summary) = summary {
            self.blocks.insert(
                1,
                Block::Paragraph(format!("<em>Summary by a language model:</em> {}", markup::escape_text(&summary))),
            );
        }
    }

    /// Adds nothing for an empty list.
    pub(crate) fn add_list(&mut self, heading: &str, items_html: Vec<String>) {
        if !items_html.is_empty() {
            self.add_paragraph(format!("<strong>{}</strong>", markup::escape_text(heading)));
            self.blocks.push(Block::List(items_html));
        }
    }

    fn compute_digest(&self) -> String {
        let mut content = self.title.clone();
        for block in &self.blocks {
            match block {
                Block::Paragraph(html) => content.push_str(html),
                Block::List(items) => content.extend(items.iter().map(String::as_str)),
            }
        }
        compute_short_digest(&content, 16)
    }

    fn render_html(&self) -> String {
        let mut html = format!("<section {MARKER_ATTRIBUTE}=\"page\">\n");
        for block in &self.blocks {
            html += &match block {
                Block::Paragraph(inline) => render_marked_element("p", inline),
                Block::List(items) => format!(
                    "<ul {MARKER_ATTRIBUTE}=\"list\">\n{}</ul>\n",
                    items.iter().map(|item| render_marked_element("li", item)).collect::<String>()
                ),
            };
        }
        html + "</section>"
    }

    /// Returns the page as a new memory.
    pub(crate) fn to_draft(&self, now: Time) -> Draft {
        let kind = if self.kind == PageKind::Arc { MemoryType::Arc } else { MemoryType::Semantic };
        let mut draft = Draft::new(kind, &self.title, self.render_html(), now);
        draft.metas = vec![
            (meta::AUTHOR, meta::CYCLE_AUTHOR.to_owned()),
            (meta::PAGE, self.kind.to_string()),
            (meta::DIGEST, self.compute_digest()),
            (meta::TITLE_DIGEST, compute_short_digest(&draft.title, 8)),
        ];
        draft
    }

    /// Returns the edits that update `existing_page`, or none if it is up to date.
    pub(crate) fn compute_edits(&self, existing_page: &Memory) -> Vec<Edit> {
        let digest = self.compute_digest();
        if existing_page.get_meta(meta::DIGEST) == Some(&digest) {
            return Vec::new();
        }
        let mut edits = vec![
            Edit::SetPage(self.render_html()),
            Edit::set_meta(meta::PAGE, self.kind),
            Edit::set_meta(meta::DIGEST, digest),
        ];
        // A title that the user changed is preserved.
        let has_generated_title = existing_page
            .get_meta(meta::TITLE_DIGEST)
            .map_or(existing_page.get_meta(meta::AUTHOR) == Some("agent:sleep"), |digest| {
                digest == compute_short_digest(&existing_page.title, 8)
            });
        if has_generated_title {
            edits.extend([
                Edit::SetTitle(self.title.clone()),
                Edit::set_meta(meta::TITLE_DIGEST, compute_short_digest(&self.title, 8)),
            ]);
        }
        edits
    }
}

fn render_marked_element(tag: &str, inline: &str) -> String {
    let document = Document::parse(&format!("<p>{inline}</p>")).ok();
    let digest = document
        .as_ref()
        .and_then(|document| document.iter_elements().next())
        .map(compute_text_digest)
        .unwrap_or_default();
    format!("<{tag} {MARKER_ATTRIBUTE}=\"{digest}\">{inline}</{tag}>\n")
}
