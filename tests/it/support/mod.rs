//! `Sandbox`: a store in a temporary home directory, with helpers that run commands on it.

mod commands;
pub mod full_cycle_fixture;
pub mod loopback;
mod mcp;
pub mod model;
mod note;
mod process;
pub mod sample_notes;
pub mod search;
pub mod server;
pub mod sources;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant, SystemTime};

use dormouse::domain::format::{self, Memory};
use dormouse::domain::question::Question;
use dormouse::settings::SettingsLoader;
use dormouse::storage::store::Store;
use dormouse::util::time::Time;
use serde_json::Value;
use tempfile::TempDir;

pub use note::{Note, build_note};

/// The default creation time of notes, and day 0 of [`format_day`].
pub const EPOCH: &str = "2027-01-01T00:00:00Z";

/// Formats the time 03:00 UTC, `days` days after [`EPOCH`].
pub fn format_day(days: i32) -> String {
    EPOCH.parse::<Time>().unwrap().add_days(f64::from(days) + 0.125).to_string()
}

#[derive(Clone, Copy)]
pub enum Answer {
    Yes,
    No,
}

pub struct Sandbox {
    pub home: TempDir,
    pub root: PathBuf,
    /// Added to the environment of every command.
    pub env: Vec<(String, String)>,
}

impl Sandbox {
    /// Creates a home directory without a store.
    pub fn empty() -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().canonicalize().unwrap().join("memhtml");
        let env = [
            ("DORMOUSE_EMBEDDINGS__PROVIDER", "off"),
            ("DORMOUSE_HTTP__LISTEN", "off"),
            ("HF_HUB_OFFLINE", "1"),
            ("TZ", "UTC"),
        ];
        Self { home, root, env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).into() }
    }

    pub fn new() -> Self {
        let sandbox = Self::empty();
        sandbox.run_successfully(&["init", "--now", EPOCH]);
        sandbox
    }

    /// Creates a store with `notes` committed.
    pub fn with_notes(notes: impl IntoIterator<Item = Note>) -> Self {
        let sandbox = Self::new();
        sandbox.commit_notes(notes);
        sandbox
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    pub fn commit_notes(&self, notes: impl IntoIterator<Item = Note>) {
        for note in notes {
            self.write(&note.path, note.to_html());
        }
        self.commit_all();
    }

    pub fn commit_all(&self) {
        self.run_git(&["add", "-A"]);
        self.run_git(&["commit", "-q", "--allow-empty", "-m", "Add notes"]);
    }

    /// Writes a working file, with an mtime one minute in the past, so that intake accepts it.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let file = self.root.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        fs::File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// Returns the committed HTML files below `directory`.
    pub fn list_files(&self, directory: &str) -> Vec<String> {
        self.run_git(&["ls-tree", "-rz", "--name-only", "HEAD", directory])
            .split('\0')
            .filter(|path| path.ends_with(".html"))
            .map(str::to_owned)
            .collect()
    }

    /// Builds a command for `program` that inherits only `PATH`, and uses the sandbox's `home` and `env`.
    pub fn build_program_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.envs(self.env.iter().cloned()).current_dir(self.home.path());
        command
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_program_command(env!("CARGO_BIN_EXE_dormouse"));
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.build_command(arguments).output().unwrap()
    }

    /// Runs `dormouse`, expects exit 0, and returns stdout.
    #[track_caller]
    pub fn run_successfully(&self, arguments: &[&str]) -> String {
        expect_success(self.run(arguments))
    }

    /// Runs `dormouse`, expects exit `code`, and returns stderr.
    #[track_caller]
    pub fn run_expecting_failure(&self, code: i32, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub fn run_json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run_successfully(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Runs a whole cycle on the given [`format_day`], and returns its report.
    #[track_caller]
    pub fn run_cycle(&self, days: i32) -> Value {
        self.run_json(&["--run-once", "--now", &format_day(days)])
    }

    #[track_caller]
    pub fn assert_cycle_commits_nothing(&self, days: i32) {
        let head = self.get_head();
        let report = self.run_cycle(days);
        assert_eq!(self.get_head(), head, "{report:#}");
    }

    /// Returns the open questions, most useful first.
    pub fn list_open_questions(&self) -> Vec<Question> {
        self.open_store().open_state_db().unwrap().list_questions(100, 0).unwrap()
    }

    #[track_caller]
    pub fn answer_question(&self, question: &Question, answer: Answer, days: i32) {
        let answer = match answer {
            Answer::Yes => "yes",
            Answer::No => "no",
        };
        self.run_successfully(&["answer", &question.id, answer, "--now", &format_day(days)]);
    }

    #[track_caller]
    pub fn read_memory(&self, path: &str) -> Memory {
        format::parse(path, self.read(path).as_bytes()).unwrap().memory
    }

    pub fn build_git_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_program_command("git");
        command
            .arg("-C")
            .arg(&self.root)
            .args(["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid"])
            .args(arguments);
        command
    }

    #[track_caller]
    pub fn run_git(&self, arguments: &[&str]) -> String {
        expect_success(self.build_git_command(arguments).output().unwrap()).trim_end().to_owned()
    }

    pub fn get_head(&self) -> String {
        self.run_git(&["rev-parse", "HEAD"])
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.run_git(&["status", "--porcelain"]), "");
    }

    /// Opens the store through the library, with embeddings off.
    pub fn open_store(&self) -> Store {
        let config = self.home.path().join("library.toml");
        fs::write(&config, "[embeddings]\nprovider = \"off\"\n").unwrap();
        let settings = SettingsLoader { config: Some(config), root: Some(self.root.clone()) }.load().unwrap();
        Store::open(Path::new(&self.root), settings.into()).unwrap()
    }
}

#[track_caller]
pub fn expect_success(output: Output) -> String {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
    stdout
}

/// Polls until `condition` is true. The timeout is long, because only a failing test reaches it.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {description}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
