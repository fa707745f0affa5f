//! The invariants that are checked after any sequence of commands.

use std::path::PathBuf;

use super::{Expectation, Simulation};

impl Simulation {
    /// Runs a cycle that may wait for review. It must change no task, and a second one must commit nothing.
    pub fn run_cycle(&mut self) {
        let tasks = self.list_task_blobs();
        if self.random.u8(..4) == 0 {
            self.sandbox.set_env("DORMOUSE_CYCLE__LANDING", "review");
            let is_waiting = self.run_json(&["--run-once"])["review_branch"].is_string();
            self.sandbox.env.pop();
            if is_waiting {
                self.run_json(&["review"]);
                self.run_json(&["merge"]);
            }
        } else {
            self.run_with_kill(&["--run-once"]);
        }
        assert_eq!(self.list_task_blobs(), tasks, "a cycle changed a task");
        let head = self.sandbox.get_head();
        let report = self.run_json(&["--run-once"]);
        assert_eq!(self.sandbox.get_head(), head, "a second cycle made a commit: {report}");
    }

    fn list_task_blobs(&self) -> Vec<String> {
        let tree = self.sandbox.run_git(&["ls-tree", "-r", "HEAD"]);
        tree.lines().filter(|line| line.contains("/tasks/") && line.ends_with(".html")).map(str::to_owned).collect()
    }

    /// Asserts that search results match each fact's `expectation`, and that forgotten facts are only in git's history.
    pub fn check_facts(&self) {
        let now = self.now.to_string();
        for fact in &self.facts {
            let is_found = |flags: &[&str]| {
                [&[][..], &["--type", "task"]].into_iter().any(|type_flags| {
                    let arguments = [&["search", &fact.token, "--limit", "50", "--now", &now], flags, type_flags];
                    self.sandbox.run_successfully(&arguments.concat()).contains(&fact.token)
                })
            };
            match fact.expectation {
                Expectation::Current => assert!(is_found(&[]), "{} is not found", fact.text),
                Expectation::Retained => {
                    assert!(is_found(&["--include-archived"]), "{} is not in the archive", fact.text)
                }
                Expectation::Unknown => {}
                Expectation::Forgotten => assert!(!is_found(&["--include-archived"]), "{} is still found", fact.text),
            }
        }
        self.check_forgotten();
    }

    pub fn check_forgotten(&self) {
        for fact in self.facts.iter().filter(|fact| fact.expectation == Expectation::Forgotten) {
            assert_eq!(self.sandbox.list_files_with(&fact.token), [] as [PathBuf; 0], "{}", fact.text);
        }
    }

    pub fn check_health(&self) {
        self.sandbox.run_successfully(&["doctor", "--now", &self.now.to_string()]);
        self.sandbox.run_git(&["fsck", "--strict", "--no-dangling"]);
        self.sandbox.assert_clean();
    }
}
