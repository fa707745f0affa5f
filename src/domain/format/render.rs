//! Renders a new memory file with the same lines as the memhtml CLI.

use super::article::{self, ContentHash};
use super::html::{Document, require_single_element};
use super::parse::{ParsedMemory, parse};
use super::{Link, MemoryType, ParseError, entity, markup, meta, paths};
use crate::util::text::collapse_whitespace;
use crate::util::time::{Time, Zone};

/// A memory that is about to be written.
#[derive(Clone, Debug)]
pub struct Draft {
    pub kind: MemoryType,
    pub title: String,
    /// HTML for the inside of `<article>`. Build it with [`markup`], so that text is escaped.
    pub article: String,
    pub created: Time,
    pub updated: Time,
    pub confidence: Option<f64>,
    pub importance: Option<u8>,
    pub entities: Vec<String>,
    pub tags: Vec<String>,
    pub links: Vec<Link>,
    /// Any other metas, in any order.
    pub metas: Vec<(&'static str, String)>,
}

impl Draft {
    pub fn new(kind: MemoryType, title: &str, article: String, created: Time) -> Self {
        Self {
            kind,
            title: collapse_whitespace(title),
            article,
            created,
            updated: created,
            confidence: None,
            importance: None,
            entities: Vec::new(),
            tags: Vec::new(),
            links: Vec::new(),
            metas: Vec::new(),
        }
    }

    pub fn compute_hash(&self) -> Result<ContentHash, ParseError> {
        let document = Document::parse(&format!("<article>{}</article>", self.article))?;
        Ok(ContentHash::from_text(&article::extract_text(require_single_element(&document, "article")?)))
    }

    /// Returns the path that memhtml would choose. It may be taken; see [`paths::find_free_path`].
    pub fn get_preferred_path(&self, project_directory: Option<&str>, zone: &Zone) -> String {
        let project = project_directory.map(|directory| format!("projects/{directory}"));
        let has_person_entity = self.entities.iter().any(|entity| entity::get_person_name(entity).is_some());
        let directory = match (self.kind, project, self.tags.first()) {
            (MemoryType::Arc, ..) => paths::ARCS.to_owned(),
            (MemoryType::Task, project, _) => format!("{}/tasks", project.as_deref().unwrap_or(paths::INBOX)),
            (MemoryType::Semantic, ..) if has_person_entity => paths::PEOPLE.to_owned(),
            (_, Some(project), _) => project,
            (MemoryType::Semantic | MemoryType::Procedural | MemoryType::Precedent, _, Some(tag)) => {
                format!("resources/{}", paths::slugify(tag))
            }
            _ => paths::INBOX.to_owned(),
        };
        let date_prefix = if self.kind == MemoryType::Episodic {
            self.created.to_date(zone).strftime("%Y%m%d-").to_string()
        } else {
            String::new()
        };
        format!("{directory}/{date_prefix}{}.html", paths::slugify(&self.title))
    }

    /// Returns the memory as it will be read back from `path`.
    pub fn to_parsed(&self, path: &str) -> Result<ParsedMemory, ParseError> {
        parse(path, self.render()?.as_bytes())
    }

    pub fn render(&self) -> Result<String, ParseError> {
        let mut metas = vec![
            (meta::TYPE, self.kind.to_string()),
            (meta::STATUS, "active".to_owned()),
            (meta::CREATED, self.created.to_file_string()),
            (meta::UPDATED, self.updated.to_file_string()),
            (meta::CONTENT_HASH, self.compute_hash()?.to_string()),
        ];
        if let Some(confidence) = self.confidence {
            metas.push((meta::CONFIDENCE, format!("{confidence:.2}")));
        }
        if let Some(importance) = self.importance {
            metas.push((meta::IMPORTANCE, importance.to_string()));
        }
        metas.extend(self.entities.iter().map(|entity| (meta::ENTITY, entity.clone())));
        metas.extend(self.tags.iter().map(|tag| (meta::TAG, tag.clone())));
        metas.extend(self.metas.iter().cloned());
        metas.sort_by_key(|(name, _)| meta::get_sort_order(name));
        let tags = metas
            .iter()
            .map(|(name, value)| markup::render_meta_tag(name, value))
            .chain(self.links.iter().map(markup::render_link_tag));
        let head: String = tags.map(|tag| tag + "\n").collect();
        Ok(markup::render_document(&self.title, &head, &format!("<article>\n{}\n</article>\n", self.article)))
    }
}
