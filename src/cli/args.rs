//! The definition of the command line, from which help, completions and the man page all come.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::memories::RememberArguments;
use super::retrieval::{RecallArguments, SearchArguments};
use super::tasks::TaskCommand;
use crate::util::time::Time;

const GLOBAL_OPTIONS_HEADING: &str = "Global options";

/// Gives an AI agent's memory a night's sleep.
///
/// With no command, runs the daemon in the foreground: it watches the store, sleeps it on schedule, and serves the web page and the API.
#[derive(Parser)]
#[command(name = "dormouse", version, max_term_width = 100)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Run one sleep cycle and exit
    #[arg(long)]
    pub run_once: bool,
    /// Show what the cycle would change, and change nothing
    #[arg(long, requires = "run_once")]
    pub dry_run: bool,
    /// Run only these phases
    #[arg(long, requires = "run_once", value_delimiter = ',', value_name = "A,B")]
    pub phases: Vec<String>,

    /// The store [default: $DORMOUSE_ROOT, then the settings, then $MEMHTML_ROOT, then ~/memhtml]
    #[arg(long, global = true, value_name = "DIR", help_heading = GLOBAL_OPTIONS_HEADING)]
    pub root: Option<PathBuf>,
    /// The settings file [default: ~/.config/dormouse/config.toml]
    #[arg(long, global = true, value_name = "FILE", help_heading = GLOBAL_OPTIONS_HEADING)]
    pub config: Option<PathBuf>,
    /// Pin the clock, as in 2027-01-31T03:00:00Z
    #[arg(long, global = true, value_name = "TIME", help_heading = GLOBAL_OPTIONS_HEADING)]
    pub now: Option<Time>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = GLOBAL_OPTIONS_HEADING)]
    pub json: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create a store
    Init,
    /// Write one memory, or many from JSON Lines in one commit
    Remember(RememberArguments),
    /// Find memories by words, meaning, names and time
    Search(SearchArguments),
    /// Print what an agent should have in mind, within a budget of tokens
    Recall(RecallArguments),
    /// Open a memory, which counts as a use of it
    Show { path: String },
    /// Show or set the description of the agent that opens every pack
    Identity {
        #[arg(value_name = "TEXT")]
        description: Option<String>,
    },
    /// Add, list and finish tasks
    #[command(subcommand)]
    Task(TaskCommand),
    /// Serve the Model Context Protocol on standard input and output
    Mcp,
    /// Turn a folder of Markdown notes into memories; the notes are only read
    ///
    /// Reads Claude Code, OpenClaw, Letta, basic-memory and Obsidian folders. Importing again adds only what is new, and a changed note supersedes its old version.
    Import {
        /// The folder of notes
        dir: PathBuf,
        /// File the memories under this project
        #[arg(long, value_name = "NAME")]
        workspace: Option<String>,
        /// Show what would be imported, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// List the memories that came from quoted text, or vouch for one
    Trust {
        /// The memory to clear of its untrusted mark
        path: Option<String>,
    },
    /// Build a small invented store in a temporary folder, sleep it, and show what changed
    Demo,
    /// Show counts, the last and next cycle, and whether the daemon is up
    Status,
    /// Open the daemon's web page in a browser, signed in
    Open {
        /// Only print the link, which works once and for two minutes
        #[arg(long)]
        print: bool,
    },
    /// Take a name out of the group it was merged into; a canonical name takes the whole group apart
    Split {
        /// The name as it was written, such as "person:P. Raman"
        entity: String,
    },
    /// Measure curation on a folder of labelled data
    Eval {
        /// The folder of data sets
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Measure only these data sets
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        only: Vec<String>,
    },
    /// List recent cycles, or show one
    Log {
        /// A run's id, or the start of one
        run: Option<String>,
        /// How many runs to list
        #[arg(long, default_value_t = 10)]
        limit: usize,
    },
    /// Explain a memory: its state, its scores, and each change with its reason
    Why {
        /// Its path, now or before it moved
        path: String,
    },
    /// List the memories that are closest to one
    Related {
        /// Its path, now or before it moved
        path: String,
        /// How many to show
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=100))]
        limit: u8,
    },
    /// Reverse a cycle or an import with new commits, and stop later cycles from repeating it
    Undo {
        /// A run's id, or the start of one [default: the latest cycle or import with changes left to undo]
        run: Option<String>,
        /// Reverse only this phase
        #[arg(long)]
        phase: Option<String>,
    },
    /// Bring a memory back from the archive, and keep it out for good
    Restore {
        /// Its path, now or before it was archived
        path: String,
    },
    /// Delete a memory from the tree, the pages and the databases; git history keeps it
    Forget {
        /// Its path
        path: String,
    },
    /// List what the cycles were unsure of, most useful first
    Questions {
        /// How many to list
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// Answer a question; the answer takes effect at once and is kept
    Answer {
        /// The id that `questions` shows
        id: String,
        /// yes or no
        #[arg(value_name = "yes|no", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
        yes: bool,
    },
    /// Show the cycle that is waiting for review
    Review,
    /// Land the cycle that is waiting for review
    Merge,
    /// Name each problem in the store, with its remedy
    Doctor {
        /// Mend what is safe to, in one commit
        #[arg(long)]
        fix: bool,
    },
    /// Write or remove the systemd user unit
    Service {
        #[command(subcommand)]
        action: ServiceAction,
    },
    /// Print a shell completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

#[derive(Clone, Copy, Subcommand)]
pub(super) enum ServiceAction {
    /// Write a unit for this binary and this store
    Install,
    /// Remove that unit, and nothing else
    Uninstall,
}
