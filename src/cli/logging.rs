//! Logs go to journald, with their fields, when systemd has connected stderr to it, and to stderr otherwise.

use std::io::IsTerminal;

use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProcessKind {
    Daemon,
    Command,
}

pub(super) fn init_logging(process_kind: ProcessKind) {
    let is_daemon = process_kind == ProcessKind::Daemon;
    let journald_layer = is_stderr_journald()
        .then(|| tracing_journald::layer().ok())
        .flatten()
        .map(|layer| layer.with_field_prefix(Some("DORMOUSE".to_owned())));
    let level = if is_daemon || journald_layer.is_some() { "warn,dormouse=info" } else { "warn" };
    let filter = EnvFilter::try_from_env("DORMOUSE_LOG").unwrap_or_else(|_| EnvFilter::new(level));
    // At trace level the tokenizer logs each character of each memory.
    let filter = filter.add_directive("tokenizers=error".parse().expect("the directive is fixed"));
    let stderr_layer = journald_layer.is_none().then(|| {
        let layer =
            fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).with_target(false);
        if is_daemon || std::env::var_os("DORMOUSE_LOG").is_some() {
            layer.boxed()
        } else {
            layer.without_time().boxed()
        }
    });
    tracing_subscriber::registry().with(filter).with(journald_layer).with(stderr_layer).init();
}

/// Children inherit `JOURNAL_STREAM`, so it counts only if it names our own stderr.
fn is_stderr_journald() -> bool {
    let stream = std::env::var("JOURNAL_STREAM").ok();
    stream.is_some()
        && rustix::fs::fstat(std::io::stderr()).ok().map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino)) == stream
}
