//! Rules out attribute lookups that cannot match. One lookup in libgit2 costs several `stat` calls.
//!
//! It has false positives only: it keeps the literal suffix of each pattern whose line mentions an attribute.

/// The attributes that Dormouse looks up.
#[derive(Clone, Copy)]
pub(super) enum AttributeGroup {
    Filter,
    LineEndings,
}

/// For each [`AttributeGroup`], the lower-case suffixes of which a matching path has one. "" matches every path.
#[derive(Clone, Default)]
pub(super) struct PatternSuffixes([Vec<String>; 2]);

impl PatternSuffixes {
    pub(super) fn add_file(&mut self, bytes: &[u8]) {
        for line in String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').lines().map(str::trim_ascii) {
            let Some((pattern, attributes)) = line.split_once([' ', '\t']).filter(|_| !line.starts_with('#')) else {
                continue;
            };
            // A macro applies wherever it is used, and a quoted or escaped pattern may contain spaces.
            let is_opaque = pattern.starts_with("[attr]") || pattern.contains(['"', '\\']);
            let suffix = if is_opaque { "" } else { pattern.rsplit(['*', '?', ']', '/']).next().unwrap_or_default() };
            if attributes.contains("filter") {
                self.0[AttributeGroup::Filter as usize].push(suffix.to_ascii_lowercase());
            }
            if ["text", "eol", "crlf"].iter().any(|name| attributes.contains(name)) {
                self.0[AttributeGroup::LineEndings as usize].push(suffix.to_ascii_lowercase());
            }
        }
    }

    /// For a file whose contents are unknown.
    pub(super) fn match_every_path(&mut self) {
        for suffixes in &mut self.0 {
            suffixes.push(String::new());
        }
    }

    pub(super) fn may_match(&self, path: &str, group: AttributeGroup) -> bool {
        self.0[group as usize].iter().any(|suffix| path.to_ascii_lowercase().ends_with(suffix))
    }
}
