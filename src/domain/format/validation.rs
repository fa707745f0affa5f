//! Validates article markup from a caller, in addition to the checks that parsing makes.

use super::html::Document;
use super::{ParseError, markup};

pub fn validate_article(html: &str) -> Result<(), ParseError> {
    let lowercase_html = html.to_ascii_lowercase();
    if let Some(tag) = ["</article", "</body", "</html"].into_iter().find(|tag| lowercase_html.contains(tag)) {
        return Err(ParseError(format!("it has {tag}>; give only what goes inside the <article>")));
    }
    for node in Document::parse(html)?.iter_elements() {
        if node.get_attribute("data-lang").is_some_and(|name| !markup::is_language(name)) {
            return Err(ParseError::new("a data-lang is not the name of a language"));
        }
        let scheme =
            node.get_attribute("href").and_then(|href| Some(href.split(['/', '?', '#']).next()?.split_once(':')?.0));
        if scheme.is_some_and(|scheme| !["http", "https", "mailto"].contains(&&*scheme.trim().to_ascii_lowercase())) {
            return Err(ParseError::new("a link is neither a path nor an http, https or mailto address"));
        }
    }
    Ok(())
}
