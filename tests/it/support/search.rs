//! Searching a sandbox.

use serde_json::Value;

use super::Sandbox;

/// Returns the string `field` of each element of the JSON array `list`.
#[track_caller]
pub fn get_column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}

impl Sandbox {
    /// Returns the file stems of the hits of `search`, in rank order.
    #[track_caller]
    pub fn search_file_stems(&self, arguments: &[&str]) -> Vec<String> {
        let paths = get_column(&self.run_json(&[&["search"], arguments].concat())["hits"], "path");
        paths.iter().map(|path| path.rsplit('/').next().unwrap().trim_end_matches(".html").to_owned()).collect()
    }
}
