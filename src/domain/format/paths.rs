//! The directory layout and file names of memories.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::util::time::{Time, Zone};

pub const TOP_LEVEL_DIRECTORIES: [&str; 4] = ["projects", "areas", "resources", "archive"];
pub const INBOX: &str = "areas/inbox";
pub const ARCS: &str = "areas/arcs";
pub const PEOPLE: &str = "resources/people";
pub const LISTING_FILE_NAME: &str = "index.html";

const MAX_SLUG_BYTES: usize = 80;

/// Whether the path stays inside the repository and out of `.git`.
pub fn is_contained(path: &str) -> bool {
    !path.contains('\0')
        && path.split('/').all(|segment| !matches!(segment, "" | "." | "..") && !segment.eq_ignore_ascii_case(".git"))
}

/// Whether `path` is an `.html` file under `TOP_LEVEL_DIRECTORIES`, other than a listing.
pub fn is_memory(path: &str) -> bool {
    path.ends_with(".html")
        && path.split_once('/').is_some_and(|(top_directory, _)| TOP_LEVEL_DIRECTORIES.contains(&top_directory))
        && get_file_name(path) != LISTING_FILE_NAME
        && is_contained(path)
}

pub fn is_archived(path: &str) -> bool {
    path.starts_with("archive/")
}

pub fn get_directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

pub fn get_file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn get_workspace(path: &str) -> Option<&str> {
    Some(path.strip_prefix("projects/")?.split_once('/')?.0)
}

/// The year is that of UTC, as the format specifies.
pub fn to_archive_path(path: &str, now: Time) -> String {
    format!("archive/{}/{path}", now.to_date(&Zone::UTC).year())
}

/// Returns `path` without its `archive/<year>/` prefix.
pub fn strip_archive_prefix(path: &str) -> &str {
    let live_path = path.strip_prefix("archive/").and_then(|suffix| suffix.split_once('/'));
    live_path
        .filter(|(year, _)| year.len() == 4 && year.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(path, |(_, live_path)| live_path)
}

/// Returns a file stem: memhtml's slug wherever that keeps every letter; letters that
/// memhtml would drop (other scripts, `ß`, `ł`) are kept, so that different names stay different.
pub fn slugify(title: &str) -> String {
    let mut slug = String::new();
    for c in title.nfkc().flat_map(char::to_lowercase) {
        let base = std::iter::once(c).nfd().next().filter(char::is_ascii).unwrap_or(c);
        let is_mark = is_combining_mark(base);
        if slug.len() + base.len_utf8() > MAX_SLUG_BYTES {
            break;
        } else if is_mark && slug.chars().next_back().is_none_or(|last| last.is_ascii()) {
            continue;
        } else if base.is_alphanumeric() || is_mark {
            slug.push(base);
        } else if !slug.is_empty() && !slug.ends_with('-') {
            slug.push('-');
        }
    }
    match slug.trim_end_matches('-') {
        "" => "untitled".to_owned(),
        slug => slug.to_owned(),
    }
}

/// Returns `preferred` if it is free, else a free one of `-2`, `-3` and so on.
pub fn find_free_path<E>(preferred: &str, mut is_taken: impl FnMut(&str) -> Result<bool, E>) -> Result<String, E> {
    let stem = preferred.strip_suffix(".html").unwrap_or(preferred);
    let format_path = |ordinal: u64| if ordinal == 1 { preferred.to_owned() } else { format!("{stem}-{ordinal}.html") };
    let ordinal = find_free_ordinal(|ordinal| {
        let path = format_path(ordinal);
        Ok(get_file_name(&path) != LISTING_FILE_NAME && !is_taken(&path)?)
    })?;
    Ok(format_path(ordinal))
}

/// Returns an ordinal from 1 for which `is_free` holds: the first, if the taken ones are consecutive.
pub(super) fn find_free_ordinal<E>(mut is_free: impl FnMut(u64) -> Result<bool, E>) -> Result<u64, E> {
    // Doubling and then bisecting keeps ten thousand memories with one title from costing 10,000² probes.
    let mut taken_ordinal = 0;
    let mut free_ordinal = 1;
    while !is_free(free_ordinal)? {
        taken_ordinal = free_ordinal;
        free_ordinal *= 2;
    }
    while free_ordinal - taken_ordinal > 1 {
        let middle = taken_ordinal.midpoint(free_ordinal);
        if is_free(middle)? { free_ordinal = middle } else { taken_ordinal = middle }
    }
    Ok(free_ordinal)
}
