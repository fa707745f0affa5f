//! Generates directory listings and the sitemap, byte for byte as `memhtml publish` does, so that the tools agree.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::change::{Action, Change};
use crate::domain::format::{Memory, markup, paths};
use crate::domain::snapshot::Snapshot;
use crate::util::text::format_count;

pub(crate) const SITEMAP_PATH: &str = "sitemap.xml";
const LISTING_NOTICE: &str = "This listing is generated from the tree; it is not itself a memory.</p>";
const LISTING_HEAD_PREFIXES: [&str; 9] =
    ["<!doctype", "<html", "<head>", "<meta charset", "<title>", "</head>", "<body>", "<article>", "<p><mark>"];
const LISTING_BODY_PREFIXES: [&str; 6] = ["<ul>", "</ul>", "<li><a href=\"/", "</article>", "</body>", "</html>"];
const SITEMAP_PREFIXES: [&str; 5] = ["<url>", "</url>", "<loc>/", "<lastmod>", "</urlset>"];
const SITEMAP_HEADER: &str =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<urlset xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n";

/// Whether every line is one that a generator writes. Anything else is somebody's work.
pub(crate) fn is_generated(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    if let Some((head, body)) = text.split_once(LISTING_NOTICE) {
        has_only_prefixes(head, &LISTING_HEAD_PREFIXES) && has_only_prefixes(body, &LISTING_BODY_PREFIXES)
    } else {
        text.strip_prefix(SITEMAP_HEADER).is_some_and(|body| has_only_prefixes(body, &SITEMAP_PREFIXES))
    }
}

/// Whether every line of `text` is blank or starts with one of `prefixes`.
fn has_only_prefixes(text: &str, prefixes: &[&str]) -> bool {
    text.lines().map(str::trim).all(|line| line.is_empty() || prefixes.iter().any(|prefix| line.starts_with(prefix)))
}

#[derive(Default)]
struct DirectoryListing<'a> {
    subdirectories: BTreeSet<&'a str>,
    memories: Vec<&'a Memory>,
}

pub(super) fn regenerate_listings(snapshot: &Snapshot, generated_paths: &BTreeSet<String>) -> Vec<Change> {
    let mut changes = Vec::new();
    if generated_paths.contains(SITEMAP_PATH) {
        changes.push(
            Change::new(Action::Recorded, SITEMAP_PATH, "the sitemap follows the tree")
                .put_generated_file(render_sitemap(snapshot).into_bytes()),
        );
    }
    let existing = generated_paths.iter().filter(|path| paths::get_file_name(path) == paths::LISTING_FILE_NAME);
    let mut listings: BTreeMap<&str, DirectoryListing<'_>> =
        existing.map(|path| (paths::get_directory(path), DirectoryListing::default())).collect();
    if listings.is_empty() {
        return changes;
    }
    for memory in snapshot.iter() {
        let mut directory = paths::get_directory(&memory.path);
        listings.entry(directory).or_default().memories.push(memory);
        while !directory.is_empty() {
            let parent = paths::get_directory(directory);
            let is_new = listings.entry(parent).or_default().subdirectories.insert(directory);
            if !is_new {
                break;
            }
            directory = parent;
        }
    }
    for (directory, listing) in listings {
        let path = if directory.is_empty() {
            paths::LISTING_FILE_NAME.to_owned()
        } else {
            format!("{directory}/{}", paths::LISTING_FILE_NAME)
        };
        if generated_paths.contains(&path) || !snapshot.is_path_taken(&path) {
            changes.push(
                Change::new(Action::Recorded, &path, "the listing follows its folder")
                    .put_generated_file(render_listing(directory, &listing).into_bytes()),
            );
        }
    }
    changes
}

fn render_listing(directory: &str, listing: &DirectoryListing<'_>) -> String {
    let title = if directory.is_empty() { "Memory" } else { directory };
    let render_list = |items: String| if items.is_empty() { items } else { format!("<ul>\n{items}</ul>\n") };
    let render_subdirectory = |path: &&str| {
        format!(
            "<li><a href=\"/{}/index.html\">{}/</a></li>\n",
            markup::escape_attribute(path),
            markup::escape_text(path)
        )
    };
    let render_entry = |memory: &&Memory| {
        let [title, file, claim] =
            [&memory.title, paths::get_file_name(&memory.path), &memory.claim].map(markup::escape_text);
        let href = markup::escape_attribute(&memory.path);
        let Memory { kind, updated, .. } = memory;
        format!(
            "<li><a href=\"/{href}\">{title}</a> <code>{kind}</code> <time datetime=\"{updated}\">{updated}</time><br><code>{file}</code> — {claim}</li>\n"
        )
    };
    let memory_count = format_count(listing.memories.len(), "memory", "memories");
    let subdirectories = render_list(listing.subdirectories.iter().map(render_subdirectory).collect());
    let entries = render_list(listing.memories.iter().map(render_entry).collect());
    markup::render_document(
        title,
        "",
        &format!(
            "<article>\n<p><mark>{} holds {memory_count}.</mark>\n{LISTING_NOTICE}\n{subdirectories}{entries}</article>\n",
            markup::escape_text(title)
        ),
    )
}

fn render_sitemap(snapshot: &Snapshot) -> String {
    let render_url = |memory: &Memory| {
        format!(
            "  <url>\n    <loc>/{}</loc>\n    <lastmod>{}</lastmod>\n  </url>\n",
            html_escape::encode_text(&memory.path),
            memory.updated
        )
    };
    format!("{SITEMAP_HEADER}{}</urlset>\n", snapshot.iter().map(render_url).collect::<String>())
}
