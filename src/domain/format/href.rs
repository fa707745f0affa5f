//! Converts between memory paths and the `href` of an `<a>`.

use percent_encoding::{AsciiSet, percent_decode_str, utf8_percent_encode};

use super::paths;

/// The characters that a browser does not treat as part of a URL path.
const URL_RESERVED_CHARACTERS: &AsciiSet = &percent_encoding::CONTROLS.add(b'%').add(b'#').add(b'?').add(b'\\');

pub(super) fn encode_href(path: &str) -> String {
    let mut href = String::from("/");
    for segment in path.split_inclusive(|c: char| !c.is_ascii()) {
        let ascii = segment.trim_end_matches(|c: char| !c.is_ascii());
        href.extend(utf8_percent_encode(ascii, URL_RESERVED_CHARACTERS).chain([&segment[ascii.len()..]]));
    }
    href
}

/// Returns the memory path that `href` refers to, or `None` for any other target.
pub(super) fn parse_memory_href(href: &str) -> Option<String> {
    let path = percent_decode_str(href.trim().strip_prefix('/')?).decode_utf8().ok()?;
    paths::is_memory(&path).then(|| path.into_owned())
}
