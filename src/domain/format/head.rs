//! The `<meta>` and `<link>` elements that memhtml and Dormouse manage.

use std::borrow::Cow;

use super::html::Node;
use super::{Link, LinkRelation, markup, meta, paths};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum HeadItem {
    Meta(String, String),
    Link(Link),
}

impl HeadItem {
    pub(super) fn from_node(node: Node<'_>) -> Option<Self> {
        let meta = parse_managed_meta(node).map(|(name, value)| Self::Meta(name.into_owned(), value.to_owned()));
        meta.or_else(|| parse_managed_link(node).map(Self::Link))
    }

    pub(super) fn is_meta(&self, expected_name: &str) -> bool {
        matches!(self, Self::Meta(name, _) if name == expected_name)
    }

    pub(super) fn get_sort_order(&self) -> usize {
        match self {
            Self::Meta(name, _) => meta::get_sort_order(name),
            Self::Link(_) => usize::MAX,
        }
    }

    pub(super) fn render_tag(&self) -> String {
        match self {
            Self::Meta(name, value) => markup::render_meta_tag(name, value),
            Self::Link(link) => markup::render_link_tag(link),
        }
    }
}

/// Returns the lower-case name and trimmed value of a `memhtml-*` or `dormouse-*` meta.
pub(super) fn parse_managed_meta(node: Node<'_>) -> Option<(Cow<'_, str>, &str)> {
    let name = node.get_attribute("name").filter(|_| node.get_tag_name() == "meta")?.trim();
    let name = if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        Cow::Owned(name.to_ascii_lowercase())
    } else {
        Cow::Borrowed(name)
    };
    meta::is_managed(&name).then(|| (name, node.get_attribute("content").unwrap_or("").trim()))
}

pub(super) fn parse_managed_link(node: Node<'_>) -> Option<Link> {
    let rel = LinkRelation::from_token(node.get_attribute("rel").filter(|_| node.get_tag_name() == "link")?)?;
    let target = node.get_attribute("href")?.trim().strip_prefix('/').filter(|target| paths::is_contained(target))?;
    Some(Link::new(rel, target))
}
