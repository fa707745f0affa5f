//! Commands and file checks that tests of several features share.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use super::search::get_column;
use super::sources::read_files_recursively;
use super::{Sandbox, expect_success, format_day};

impl Sandbox {
    /// Runs `remember` at 03:00 on day `days`, and returns the path of the memory.
    #[track_caller]
    pub fn remember(&self, days: i32, arguments: &[&str]) -> String {
        self.run_json(&[&["remember", "--now", &format_day(days)], arguments].concat())["path"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Returns `field` of each hit of `search`, sorted.
    #[track_caller]
    pub fn search_field(&self, field: &str, arguments: &[&str]) -> Vec<String> {
        let mut values = get_column(&self.run_json(&[&["search"], arguments].concat())["hits"], field);
        values.sort();
        values
    }

    /// Returns the snippets of the events that `search` finds.
    #[track_caller]
    pub fn search_events(&self, query: &str) -> Vec<String> {
        get_column(&self.run_json(&["search", query])["events"], "snippet")
    }

    /// Runs a command that is killed at `fail_point`. Returns whether it reached `fail_point`.
    pub fn run_killed_at(&self, fail_point: &str, arguments: &[&str]) -> bool {
        let output =
            self.build_command(arguments).env("FAILPOINTS", format!("{fail_point}=return(kill)")).output().unwrap();
        output.status.signal() == Some(9)
    }

    /// Returns the working files and databases whose path or contents contain `word`, excluding git's own files.
    pub fn list_files_with(&self, word: &str) -> Vec<PathBuf> {
        let word = word.to_lowercase();
        let has_word = |bytes: &[u8]| memchr::memmem::find(&bytes.to_ascii_lowercase(), word.as_bytes()).is_some();
        let mut paths = Vec::new();
        for (path, bytes) in read_files_recursively(&self.root) {
            let path = path.strip_prefix(&self.root).unwrap();
            let is_searched = !path.starts_with(".git") || path.starts_with(".git/dormouse");
            if is_searched && (has_word(&bytes) || has_word(path.as_os_str().as_encoded_bytes())) {
                paths.push(path.to_owned());
            }
        }
        paths
    }

    /// Returns a clone of the store in a home directory of its own, with the same environment.
    pub fn clone_store(&self, clone_arguments: &[&str]) -> Self {
        let clone = Self { env: self.env.clone(), ..Self::empty() };
        let url = format!("file://{}", self.root.display());
        expect_success(
            self.build_program_command("git")
                .args(["clone", "-q"])
                .args(clone_arguments)
                .arg(url)
                .arg(&clone.root)
                .output()
                .unwrap(),
        );
        clone
    }

    pub fn pull_from(&self, other: &Self) {
        self.run_git(&["pull", "-q", "--no-rebase", "--no-edit", other.root.to_str().unwrap(), "main"]);
    }
}
