//! Embeddings, from a mock server and from a tiny model on a mock hub.

mod corruption;
mod download;
mod local;
mod rejections;
mod server;

use crate::support::{Sandbox, expect_success, format_day};

/// Runs a command, expects exit 0, and returns its log.
fn capture_log(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let output = sandbox.run(&[arguments, &["--now", &format_day(0)]].concat());
    let log = String::from_utf8(output.stderr.clone()).unwrap();
    expect_success(output);
    log
}

fn execute_sql(sandbox: &Sandbox, database: &str, sql: &str) {
    let connection = rusqlite::Connection::open(sandbox.root.join(".git/dormouse").join(database)).unwrap();
    connection.execute_batch(sql).unwrap();
}

/// Moves the recorded outages and rejections in time. They follow the system clock, and not `--now`.
fn shift_failures(sandbox: &Sandbox, seconds: i64) {
    let sql = format!("UPDATE outages SET until = until + {seconds}; UPDATE rejections SET at = at + {seconds}");
    execute_sql(sandbox, "vectors.db", &sql);
}

fn get_embedding_error(sandbox: &Sandbox) -> Option<String> {
    sandbox.run_json(&["status"])["embeddings"]["problem"].as_str().map(str::to_owned)
}

fn count_vectors(sandbox: &Sandbox) -> u64 {
    sandbox.run_json(&["status"])["embeddings"]["vectors"].as_u64().unwrap()
}
