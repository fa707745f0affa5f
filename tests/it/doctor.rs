//! `doctor`, and damaged databases.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;

use serde_json::Value;

use crate::support::sources::build_message_event;
use crate::support::{Sandbox, build_note};

const FACT_PATH: &str = "areas/team/kiln.html";
const PAGE_BYTES: u64 = 4096;

fn create_store() -> Sandbox {
    Sandbox::with_notes([build_note(FACT_PATH, "Ines fires the kiln.")])
}

/// Runs `doctor`, expects exit 1, and returns one line for each problem. File modes are enforced even for root.
#[track_caller]
fn list_problems(sandbox: &Sandbox) -> Vec<String> {
    let is_root = rustix::process::geteuid().is_root();
    let wrapper: &[&str] = if is_root { &["setpriv", "--bounding-set=-dac_override,-dac_read_search"] } else { &[] };
    let arguments = [env!("CARGO_BIN_EXE_dormouse"), "doctor", "--json"];
    let output = sandbox.build_program_command("env").args(wrapper).args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let format_finding = |finding: &Value| {
        ["path", "problem", "remedy"].map(|field| finding[field].as_str().unwrap().to_owned()).join(": ")
    };
    report["problems"].as_array().unwrap().iter().map(format_finding).collect()
}

#[track_caller]
fn assert_reported(sandbox: &Sandbox, parts: &[&str]) {
    let problems = list_problems(sandbox);
    assert!(problems.iter().any(|line| parts.iter().all(|part| line.contains(part))), "{parts:?} in {problems:#?}");
}

fn set_mode(path: &std::path::Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn get_loose_object_path(sandbox: &Sandbox, revision: &str) -> PathBuf {
    let id = sandbox.run_git(&["rev-parse", revision]);
    sandbox.root.join(".git/objects").join(&id[..2]).join(&id[2..])
}

fn get_database_path(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.root.join(".git/dormouse").join(name)
}

fn open_database(sandbox: &Sandbox, name: &str) -> rusqlite::Connection {
    rusqlite::Connection::open(get_database_path(sandbox, name)).unwrap()
}

fn query_number(sandbox: &Sandbox, name: &str, sql: &str) -> u64 {
    open_database(sandbox, name).query_row(sql, [], |row| row.get(0)).unwrap()
}

fn overwrite_page(sandbox: &Sandbox, name: &str, page_number: u64) {
    let file = fs::File::options().write(true).open(get_database_path(sandbox, name)).unwrap();
    file.write_all_at(&[0xa5; PAGE_BYTES as usize], (page_number - 1) * PAGE_BYTES).unwrap();
}

fn overwrite_table(sandbox: &Sandbox, name: &str, table: &str) {
    let root_page = query_number(sandbox, name, &format!("SELECT rootpage FROM sqlite_schema WHERE name = '{table}'"));
    overwrite_page(sandbox, name, root_page);
}

#[test]
fn a_damaged_object_anywhere_in_history_is_reported() {
    let template = create_store();
    template.commit_notes([build_note(FACT_PATH, "Ines fires the kiln on Fridays.")]);
    for revision in [&format!("HEAD~:{FACT_PATH}"), "HEAD~:areas", "HEAD~", "HEAD^{tree}"] {
        let missing = template.copy();
        let corrupt = template.copy();
        let id = template.run_git(&["rev-parse", revision]);
        fs::remove_file(get_loose_object_path(&missing, revision)).unwrap();
        assert_reported(&missing, &[&id, "is missing"]);
        let path = get_loose_object_path(&corrupt, revision);
        let other_object = get_loose_object_path(&corrupt, "HEAD");
        fs::remove_file(&path).unwrap();
        fs::copy(other_object, path).unwrap();
        assert_reported(&corrupt, &[&id, "is corrupt"]);
    }
}

#[test]
fn fix_restores_a_lost_blob_from_its_working_file() {
    let sandbox = create_store();
    fs::remove_file(get_loose_object_path(&sandbox, &format!("HEAD:{FACT_PATH}"))).unwrap();
    assert_reported(&sandbox, &[FACT_PATH, "doctor --fix"]);
    sandbox.run_successfully(&["doctor", "--fix"]);
    sandbox.assert_no_temporary_files();
}

#[test]
fn a_shallow_clone_with_a_tag_is_healthy() {
    let origin = create_store();
    let clone = Sandbox::empty();
    origin.run_git(&["tag", "-am", "A tag", "v1"]);
    let url = format!("file://{}", origin.root.display());
    origin.run_git(&["clone", "-q", "--depth=1", &url, clone.root.to_str().unwrap()]);
    assert_eq!(clone.run_json(&["doctor"])["healthy"], true);
}

#[test]
fn whatever_blocks_a_write_is_reported() {
    let template = create_store();
    let cases = [
        (".git/refs/heads/main.lock", "", "main.lock: another program"),
        (".git/index.lock", "", "index.lock: another program"),
        (".git/index", "This is not an index, though it is longer than a header.", "index is damaged"),
        (".git/info/attributes", "areas/inbox/** filter=crypt\n", "areas/inbox/*.html: a git filter"),
        (".git/info/attributes", "kiln.* filter=crypt\n", "kiln.html: a git filter"),
        (".dormouse/decisions.jsonl", "\n", "decisions.jsonl: it has uncommitted changes"),
        (".memhtml/state/access.jsonl", "{\"path\":\"areas/cut", "access.jsonl: line 1"),
        (".memhtml/state.db", "This is not a database.", ".memhtml/state.db is damaged"),
    ];
    for (path, contents, expected) in cases {
        let sandbox = template.copy();
        sandbox.write(path, contents);
        assert_reported(&sandbox, &[expected]);
    }
    template.write(".dormouse/decisions.jsonl", "<<<<<<< HEAD\n");
    template.commit_all();
    assert_reported(&template, &["line 1", "decisions.jsonl"]);
}

#[test]
fn an_unwritable_directory_is_reported() {
    let sandbox = create_store();
    for directory in ["areas/team", ".git/objects", ".git/refs/heads", ".git/dormouse"] {
        set_mode(&sandbox.root.join(directory), 0o500);
        assert_reported(&sandbox, &[&format!("{directory}: it is not readable and writable")]);
        set_mode(&sandbox.root.join(directory), 0o700);
    }
    sandbox.run_successfully(&["doctor"]);
}

#[test]
fn a_missing_or_unreadable_source_is_reported() {
    let sandbox = create_store();
    let settings = "[sources]\nmarkdown = [\"~/notes\"]\ntranscripts = [\"~/logs\"]\n";
    sandbox.write_home_file(".config/dormouse/config.toml", settings);
    assert_reported(&sandbox, &["/notes: sources.markdown"]);
    assert_reported(&sandbox, &["/logs: sources.transcripts"]);
    let files = [sandbox.write_home_file("notes/a.md", "A note.\n"), sandbox.write_home_file("logs/day/a.jsonl", "")];
    sandbox.run_successfully(&["doctor"]);
    for file in files {
        set_mode(&file, 0);
        assert_reported(&sandbox, &[file.file_name().unwrap().to_str().unwrap(), "Permission denied"]);
    }
}

#[test]
fn damage_in_the_state_is_named_by_each_failing_command_and_spares_the_index() {
    let template = create_store();
    template.run_cycle(0);
    type Damage = fn(&Sandbox);
    let damage_report: Damage =
        |sandbox| open_database(sandbox, "state.db").execute_batch("UPDATE runs SET report = '{\"ru'").unwrap();
    let cases: [(Damage, &[&str]); 7] = [
        (|sandbox| overwrite_page(sandbox, "state.db", 1), &["status"]),
        (|sandbox| overwrite_table(sandbox, "state.db", "uses"), &["search", "kiln"]),
        (|sandbox| overwrite_table(sandbox, "state.db", "uses"), &["why", FACT_PATH]),
        (|sandbox| overwrite_table(sandbox, "state.db", "runs"), &["log"]),
        (|sandbox| overwrite_table(sandbox, "state.db", "questions"), &["--run-once"]),
        (damage_report, &["log"]),
        (|sandbox| open_database(sandbox, "state.db").execute_batch("DROP TABLE runs").unwrap(), &["log"]),
    ];
    for (damage, arguments) in cases {
        let sandbox = template.copy();
        damage(&sandbox);
        // While it is open, its inode number cannot be reused.
        let index_file = fs::File::open(get_database_path(&sandbox, "index.db")).unwrap();
        let error = sandbox.run_expecting_failure(1, arguments);
        assert!(error.contains("state.db is damaged; run `dormouse doctor --fix`"), "{arguments:?}: {error}");
        assert_eq!(list_problems(&sandbox).len(), 1, "{arguments:?}");
        sandbox.run_successfully(&["doctor", "--fix"]);
        sandbox.run_successfully(arguments);
        assert_eq!(index_file.metadata().unwrap().nlink(), 1, "{arguments:?}");
    }
}

#[test]
fn fix_salvages_the_rows_on_both_sides_of_a_damaged_page() {
    const EVENT_COUNT: u64 = 200;
    let sandbox = create_store();
    sandbox.append_events(
        (0..EVENT_COUNT).map(|index| build_message_event(&format!("Crate number{index} is in the barn."))),
    );
    let select_leaf = "FROM dbstat WHERE name = 'events' AND pagetype = 'leaf' ORDER BY path LIMIT 1 OFFSET 3";
    let lost_count = query_number(&sandbox, "state.db", &format!("SELECT ncell {select_leaf}"));
    overwrite_page(&sandbox, "state.db", query_number(&sandbox, "state.db", &format!("SELECT pageno {select_leaf}")));
    let damaged_bytes = fs::read(get_database_path(&sandbox, "state.db")).unwrap();

    sandbox.run_successfully(&["doctor", "--fix", "--now", "2027-01-01T00:00:00Z"]);

    for table in ["events", "event_search"] {
        let row_count = query_number(&sandbox, "state.db", &format!("SELECT count(*) FROM {table}"));
        assert_eq!(row_count, EVENT_COUNT - lost_count, "{table}");
    }
    assert!(sandbox.run_successfully(&["search", "number199"]).contains("barn"));
    let kept_path = get_database_path(&sandbox, "state.db.damaged-1798761600");
    assert!(fs::read(&kept_path).unwrap() == damaged_bytes);
    sandbox.open_store().delete_damaged_state_copies().unwrap();
    assert!(!kept_path.exists());
}

#[test]
fn fix_salvages_the_rows_of_a_truncated_state() {
    let sandbox = create_store();
    sandbox.run_cycle(0);
    sandbox.append_events((0..200).map(|index| build_message_event(&format!("Crate number{index} is in the barn."))));
    let file = fs::File::options().write(true).open(get_database_path(&sandbox, "state.db")).unwrap();
    file.set_len(file.metadata().unwrap().len() - 5 * PAGE_BYTES).unwrap();
    sandbox.run_successfully(&["doctor", "--fix"]);
    assert_eq!(query_number(&sandbox, "state.db", "SELECT count(*) FROM runs"), 1);
    assert!(query_number(&sandbox, "state.db", "SELECT count(*) FROM events") >= 100);
}

#[test]
fn damage_in_one_cache_spares_the_other_databases() {
    let sandbox = create_store();
    sandbox.run_cycle(0);
    sandbox.write(".git/dormouse/vectors.db", "This is not a database.");
    open_database(&sandbox, "index.db").execute_batch("UPDATE files SET record = x'ff'").unwrap();
    let output = sandbox.run(&["search", "kiln"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("index.db is damaged"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains(FACT_PATH), "{output:?}");
    sandbox.write(".git/dormouse/vectors.db", "This is not a database.");
    assert_reported(&sandbox, &["vectors.db: the database is damaged"]);
    assert_eq!(sandbox.run_json(&["doctor", "--fix"])["fixed"], 1);
    assert_eq!(query_number(&sandbox, "state.db", "SELECT count(*) FROM runs"), 1);
}

#[test]
fn the_state_can_be_repaired_while_the_daemon_runs() {
    let sandbox = create_store();
    let _daemon = sandbox.start_daemon(&[]);
    open_database(&sandbox, "state.db").execute_batch("DROP TABLE uses").unwrap();
    assert_eq!(sandbox.run_json(&["doctor", "--fix"])["fixed"], 1);
    assert!(sandbox.run_successfully(&["search", "kiln"]).contains(FACT_PATH));
}
