//! The commands that a sequence is made of, each with its effect on the model.

use std::process::Output;

use dormouse::domain::event::NewEvent;
use dormouse::domain::format::paths;
use dormouse::util::time::Time;
use serde_json::{Value, json};

use super::{Expectation, Fact, Simulation};
use crate::support::expect_success;
use crate::support::sources::build_message_event;

const PEOPLE: [&str; 4] = ["Oda Lund", "Lund, Oda", "O. Lund", "Per Aas"];
const WORKSPACES: [&str; 3] = ["atlas", "F#", "F*"];
/// `{}` stands for the token.
/// Facts from the first template contradict each other, and those from the second share a theme.
const TEMPLATES: [&str; 4] = [
    "The primary region is {}.",
    "The kiln glaze test used {} at cone 6.",
    "Oda Lund met {} at the harbour.",
    "I prefer {} tea.",
];
const FAIL_POINTS: [&str; 8] = [
    "landing-blobs-stored",
    "landing-journalled",
    "landing-file-swapped",
    "landing-index-swapped",
    "landing-ref-moved",
    "landing-journal-closed",
    "forget-landed",
    "purge-state-done",
];
const STEPS: [fn(&mut Simulation); 20] = [
    Simulation::remember_fact,
    Simulation::remember_fact,
    Simulation::remember_fact,
    Simulation::resubmit_fact,
    Simulation::append_event,
    Simulation::append_event,
    Simulation::add_task,
    Simulation::import_note,
    Simulation::run_cycle,
    Simulation::run_cycle,
    Simulation::run_cycle,
    Simulation::correct_memory,
    Simulation::archive_memory,
    Simulation::restore_memory,
    Simulation::undo_last_run,
    Simulation::forget_fact,
    Simulation::forget_fact,
    Simulation::answer_question,
    Simulation::edit_with_git,
    Simulation::pull_from_clone,
];

impl Simulation {
    pub fn run_random_step(&mut self) {
        let max_seconds = self.choose(&[3_600, 86_400, 40 * 86_400]);
        self.now = Time::from_seconds(self.now.to_seconds() + self.random.i64(1..max_seconds));
        self.choose(&STEPS)(self);
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn run(&mut self, arguments: &[&str]) -> Output {
        self.history.push(format!("{} {arguments:?}", self.now));
        self.sandbox.run(&[arguments, &["--json", "--now", &self.now.to_string()]].concat())
    }

    pub fn run_json(&mut self, arguments: &[&str]) -> Value {
        serde_json::from_str(&expect_success(self.run(arguments))).unwrap()
    }

    /// Runs a command, one time in three after an attempt that is killed at a random fail point.
    pub fn run_with_kill(&mut self, arguments: &[&str]) {
        if self.random.u8(..3) == 0 {
            let fail_point = self.choose(&FAIL_POINTS);
            self.history.push(format!("kill at {fail_point}: {arguments:?}"));
            if !self.sandbox.run_killed_at(fail_point, &[arguments, &["--now", &self.now.to_string()]].concat()) {
                // The fail point was not reached, so the command completed. Repeating it must be harmless.
                self.run(arguments);
                return;
            }
        }
        self.run_json(arguments);
    }

    fn create_fact(&mut self, template: &str) -> String {
        // The stemmer leaves this ending alone, so that the index has the token as it is.
        let token = format!("Zq{}x", (0..7).map(|_| self.random.lowercase()).collect::<String>());
        let text = template.replace("{}", &token);
        self.facts.push(Fact { token, text: text.clone(), is_imported: false, expectation: Expectation::Current });
        text
    }

    fn create_random_fact(&mut self) -> String {
        let template = self.choose(&TEMPLATES);
        self.create_fact(template)
    }

    /// Returns the files, other than pages, that hold the fact at `index`.
    fn list_paths(&self, index: usize) -> Vec<String> {
        let files = self.sandbox.list_files_with(&self.facts[index].token).into_iter();
        let paths = files.map(|path| path.to_str().unwrap().to_owned()).filter(|path| paths::is_memory(path));
        let contains_fact = |path: &String| {
            let memory = self.sandbox.read_memory(path);
            memory.get_page_kind().is_none() && memory.claim.contains(&self.facts[index].token)
        };
        paths.filter(contains_fact).collect()
    }

    /// Returns a random fact that has a file, with one of its paths.
    fn choose_memory(&mut self) -> Option<(usize, String)> {
        let index = self.random.choice(0..self.facts.len())?;
        Some((index, self.random.choice(self.list_paths(index))?))
    }

    fn lower_expectation(&mut self, index: usize) {
        if self.facts[index].expectation == Expectation::Current {
            self.facts[index].expectation = Expectation::Retained;
        }
    }

    fn choose_labels(&mut self) -> Vec<String> {
        let entity = format!("person:{}", self.choose(&PEOPLE));
        let workspace = self.choose(&WORKSPACES);
        let mut flags = Vec::new();
        for flag in [["--entity", &entity], ["--workspace", workspace], ["--type", "episodic"], ["--importance", "1"]] {
            if self.random.bool() {
                flags.extend(flag.map(str::to_owned));
            }
        }
        flags
    }

    fn remember_fact(&mut self) {
        let text = self.create_random_fact();
        let flags = self.choose_labels();
        self.run_with_kill(
            &["remember", &text].into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>(),
        );
    }

    /// Sends a known or forgotten text as an event, an import or `remember`. A forgotten text must not be stored.
    fn resubmit_fact(&mut self) {
        let Some(index) = self.random.choice(0..self.facts.len()) else { return };
        let text = self.facts[index].text.clone();
        match self.random.u8(..3) {
            0 => self.send_message(&format!("Hello again. {text}")),
            1 => self.save_and_import(&text),
            _ => {
                let flags = self.choose_labels();
                let output = self
                    .run(&["remember", &text].into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>());
                assert_eq!(
                    output.status.success(),
                    self.facts[index].expectation != Expectation::Forgotten,
                    "{output:?}"
                );
            }
        }
        self.check_forgotten();
    }

    fn send_message(&mut self, content: &str) {
        let mut event = NewEvent { occurred_at: Some(self.now), ..build_message_event(content) };
        if self.random.bool() {
            event.meta.insert("workspace".to_owned(), json!(self.choose(&WORKSPACES)));
        }
        self.history.push(format!("{} event {content:?} {:?}", self.now, event.meta));
        self.sandbox.append_events([event]);
    }

    fn append_event(&mut self) {
        let statement = self.create_random_fact();
        let template = self.choose(&["Could you look up {}?", "I'll mail {} the estimate by Friday."]);
        let other_sentence = self.create_fact(template);
        self.send_message(&format!("{statement} {other_sentence}"));
    }

    fn add_task(&mut self) {
        let title = self.create_fact("Call {} about the mooring.");
        self.run_with_kill(&["task", "add", &title, "--due", "2027-02-01", "--entity", "person:Oda Lund"]);
    }

    fn import_note(&mut self) {
        let text = self.create_random_fact();
        self.facts.last_mut().unwrap().is_imported = true;
        self.save_and_import(&text);
    }

    fn save_and_import(&mut self, text: &str) {
        let directory = format!("notes-{}", self.history.len());
        let file_name = self.choose(&["MEMORY.md", "Journal.md"]);
        self.sandbox.write_home_file(
            &format!("{directory}/{file_name}"),
            format!("# Heading {}\n\n{text}\n", self.history.len()),
        );
        self.history.push(format!("{file_name}: {text}"));
        self.run_with_kill(&["import", &directory]);
    }

    /// Returns a random memory that is live and is not a task.
    fn choose_live_fact(&mut self) -> Option<(usize, String)> {
        self.choose_memory().filter(|(_, path)| self.sandbox.read_memory(path).requires_unique_hash())
    }

    fn call_tool(&mut self, tool: &str, arguments: Value) {
        self.history.push(format!("{} {tool} {arguments}", self.now));
        self.sandbox.start_mcp(&self.now.to_string()).call_tool(tool, arguments);
    }

    fn correct_memory(&mut self) {
        let Some((index, path)) = self.choose_live_fact() else { return };
        let text = self.create_random_fact();
        self.call_tool(
            "memory_correct",
            json!({ "target_path": path, "title": text, "body": text, "reason": "wrong" }),
        );
        self.lower_expectation(index);
    }

    fn archive_memory(&mut self) {
        let Some((index, path)) = self.choose_live_fact() else { return };
        self.call_tool("memory_archive", json!({ "path": path, "reason": "old" }));
        self.lower_expectation(index);
    }

    fn restore_memory(&mut self) {
        let Some((_, path)) = self.choose_memory().filter(|(_, path)| !path.contains("/tasks/")) else { return };
        let output = self.run(&["restore", &path]);
        let has_live_copy = String::from_utf8_lossy(&output.stderr).contains("has the same text");
        assert!(output.status.success() || has_live_copy, "{output:?}");
    }

    fn undo_last_run(&mut self) {
        let output = self.run(&["undo"]);
        if String::from_utf8_lossy(&output.stderr).contains("has changes left to undo") {
            return;
        }
        let report: Value = serde_json::from_str(&expect_success(output)).unwrap();
        for index in 0..self.facts.len() {
            let may_be_gone = report["phases"] == json!(["import"]) && self.facts[index].is_imported;
            if may_be_gone
                && self.facts[index].expectation != Expectation::Forgotten
                && self.list_paths(index).is_empty()
            {
                self.facts[index].expectation = Expectation::Unknown;
            }
        }
        self.check_forgotten();
    }

    fn forget_fact(&mut self) {
        let Some((index, _)) = self.choose_memory() else { return };
        while let Some(path) = self.list_paths(index).pop() {
            self.run_with_kill(&["forget", &path]);
        }
        self.facts[index].expectation = Expectation::Forgotten;
        self.check_forgotten();
    }

    fn answer_question(&mut self) {
        let Some(question) = self.random.choice(self.sandbox.list_open_questions()) else { return };
        let answer = self.choose(&["yes", "no"]);
        self.history.push(question.text.clone());
        self.run_json(&["answer", &question.id, answer]);
        for index in 0..self.facts.len() {
            if answer == "yes" && question.text.contains(&self.facts[index].token) {
                self.lower_expectation(index);
            }
        }
    }

    /// Renames a memory, adds a tag to it, or collects garbage.
    fn edit_with_git(&mut self) {
        let Some((_, path)) = self.choose_live_fact() else { return };
        match self.random.u8(..3) {
            0 => {
                let new_path = format!("areas/renamed-{}.html", self.history.len());
                self.history.push(format!("git mv {path} {new_path}"));
                self.sandbox.run_git(&["mv", &path, &new_path]);
            }
            1 => {
                self.history.push(format!("tag {path}"));
                let tag = "<meta name=\"memhtml-tag\" content=\"mine\">\n</head>";
                self.sandbox.write(&path, self.sandbox.read(&path).replace("</head>", tag));
            }
            _ => {
                self.history.push("git gc".to_owned());
                self.sandbox.run_git(&["gc", "-q", "--prune=now"]);
            }
        }
        self.sandbox.commit_all();
    }

    /// Runs `remember` or `forget` in a clone, and pulls from that clone.
    fn pull_from_clone(&mut self) {
        let clone = self.sandbox.clone_store(&[]);
        let original = std::mem::replace(&mut self.sandbox, clone);
        self.history.push("in a clone:".to_owned());
        self.choose(&[Self::remember_fact, Self::forget_fact])(self);
        let clone = std::mem::replace(&mut self.sandbox, original);
        self.history.push("git pull".to_owned());
        self.sandbox.pull_from(&clone);
        self.run_json(&["status"]);
        self.check_forgotten();
    }
}
