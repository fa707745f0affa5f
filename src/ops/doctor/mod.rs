//! Diagnoses what would make a write, a cycle, a source or a clone fail, and repairs what is safe to repair.

mod databases;
mod file_system;
mod memories;
mod repository;
mod sources;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::domain::run_mode::RunMode;
use crate::storage::sqlite::DamagedDatabase;
use crate::storage::store::{STATE_FILE, Store};
use crate::storage::transaction::Transaction;
use crate::util::time::Time;

const FIX_REMEDY: &str = "run `dormouse doctor --fix`";

#[derive(Serialize)]
pub(crate) struct DoctorReport {
    pub healthy: bool,
    pub problems: Vec<Finding>,
    /// How many repairs `--fix` made.
    pub fixed: usize,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub path: String,
    pub problem: String,
    pub remedy: &'static str,
}

impl Finding {
    fn new(path: impl AsRef<Path>, problem: impl Into<String>, remedy: &'static str) -> Self {
        Self { path: path.as_ref().to_string_lossy().into_owned(), problem: problem.into(), remedy }
    }
}

type CheckFn = fn(&Store) -> Result<Vec<Finding>>;
/// Returns the number of repairs made.
type RepairFn = fn(&Store, Time) -> Result<usize>;

/// The checks, each with its subject. The databases are checked before the checks that read them.
const CHECKS: [(&str, CheckFn); 11] = [
    ("free space", file_system::check_free_space),
    ("permissions", file_system::check_permissions),
    ("file system", file_system::check_atomic_exchange),
    ("directories", file_system::check_directory_types),
    ("databases", databases::check_databases),
    ("git locks", repository::check_locks),
    ("git index", repository::check_index),
    ("git objects", repository::check_objects),
    ("git filters", repository::check_filters),
    ("decisions", repository::check_decisions_committed),
    ("sources", sources::check_sources),
];

/// In execution order: each repair may be a precondition of the next.
const REPAIRS: [RepairFn; 3] = [databases::repair_databases, repository::restore_blobs, memories::repair_memories];

/// A check or a repair that fails is itself a finding, and the others still run. A dry run repairs nothing.
pub(crate) fn run_doctor(store: &Store, mode: RunMode, now: Time) -> Result<DoctorReport> {
    let mut fixed = 0;
    let mut problems = Vec::new();
    let repairs: &[RepairFn] = if mode == RunMode::Apply { &REPAIRS } else { &[] };
    for repair in repairs {
        match repair(store, now) {
            Ok(repair_count) => fixed += repair_count,
            Err(error) => {
                let problem = format!("a repair failed: {:#}", store.explain_error(error));
                problems.push(Finding::new(
                    store.root(),
                    problem,
                    "remove the cause, then run `dormouse doctor --fix`",
                ));
            }
        }
    }
    for (subject, check) in CHECKS {
        problems.extend(report_failure(store, subject, check(store)));
    }
    let transaction = open_transaction(store, now).map_err(|error| store.explain_error(error));
    problems.extend(report_failure(store, "memories", memories::check_memories(store, transaction.as_ref().ok())));
    // `check_databases` has reported a damaged `state.db`.
    if let Err(error) = transaction
        && error.downcast_ref().is_none_or(|damaged: &DamagedDatabase| damaged.path != store.get_data_path(STATE_FILE))
    {
        problems.push(Finding::new(store.root(), format!("{error:#}"), "no cycle can land until then"));
    }
    Ok(DoctorReport { healthy: problems.is_empty(), problems, fixed })
}

fn report_failure(store: &Store, subject: &str, result: Result<Vec<Finding>>) -> Vec<Finding> {
    result.unwrap_or_else(|error| {
        let problem = format!("cannot check its {subject}: {error:#}");
        vec![Finding::new(store.root(), problem, "remove the cause, then run `dormouse doctor` again")]
    })
}

/// Does all that a cycle does before its first phase.
fn open_transaction(store: &Store, now: Time) -> Result<Transaction<'_>> {
    let mut transaction = Transaction::for_user(store, now)?;
    transaction.load_all()?;
    Ok(transaction)
}
