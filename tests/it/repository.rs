//! The git repository: permissions, filters, line endings, pruning, repacking and reftable.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::full_cycle_fixture::{
    CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, PERSON_PAGE_PATH, REFERRER_PATH,
};
use crate::support::{Sandbox, build_note, expect_success, format_day};

const PRUNE_COMMANDS: [&[&str]; 3] = [&["prune", "--expire=now"], &["gc", "-q", "--prune=now"], &["repack", "-adq"]];

fn run_with_umask(sandbox: &Sandbox, umask: &str, arguments: &[&str]) {
    let script = format!("umask {umask}; exec \"$@\"");
    let mut command = sandbox.build_program_command("sh");
    command.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_dormouse")]).args(arguments);
    expect_success(command.output().unwrap());
}

fn get_mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn list_paths(root: &Path) -> Vec<PathBuf> {
    walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path()).collect()
}

/// Creates loose objects, packs, directories and databases under `umask`, and returns the new paths.
fn populate_store(sandbox: &Sandbox, umask: &str) -> Vec<PathBuf> {
    let existing_paths = if sandbox.root.exists() { list_paths(&sandbox.root) } else { Vec::new() };
    run_with_umask(sandbox, umask, &["init"]);
    run_with_umask(sandbox, umask, &["remember", "Ines fires the kiln.", "--path", "projects/pots/kiln/a.html"]);
    run_with_umask(sandbox, umask, &["--run-once"]);
    list_paths(&sandbox.root).into_iter().filter(|path| !existing_paths.contains(path)).collect()
}

fn create_repository(options: &[&str]) -> Sandbox {
    let sandbox = Sandbox::empty();
    fs::create_dir(&sandbox.root).unwrap();
    sandbox.run_git(&[&["init", "-q", "-b", "main"], options].concat());
    sandbox
}

#[test]
fn created_files_are_private_under_a_permissive_umask() {
    for sandbox in [Sandbox::empty(), create_repository(&[])] {
        let paths = populate_store(&sandbox, "000");
        assert!(paths.contains(&sandbox.root.join(".git/dormouse/state.db")));
        for path in paths {
            assert_eq!(get_mode(&path) & 0o077, 0, "{path:?}");
        }
    }
}

#[test]
fn a_shared_repository_is_honoured_under_a_restrictive_umask() {
    let cases =
        [("group", "files", 0o060), ("all", "files", 0o064), ("0640", "files", 0o040), ("group", "reftable", 0o060)];
    for (setting, ref_format, shared_bits) in cases {
        if ref_format == "reftable" && !is_reftable_supported() {
            continue;
        }
        let shared_option = format!("--shared={setting}");
        let format_option = format!("--ref-format={ref_format}");
        let options = [shared_option.as_str(), &format_option];
        let sandbox = create_repository(if ref_format == "files" { &options[..1] } else { &options });
        for path in populate_store(&sandbox, "077") {
            let mode = get_mode(&path);
            let expected = match (path.is_dir(), mode & 0o200) {
                (true, _) => shared_bits | (shared_bits & 0o044) >> 2,
                (false, 0) => shared_bits & 0o044,
                (false, _) => shared_bits,
            };
            assert_eq!(mode & 0o077, expected, "{setting}: {path:?}");
        }
    }
}

#[test]
fn a_world_readable_data_directory_is_made_private() {
    let sandbox = Sandbox::new();
    sandbox.run_cycle(0);
    let directory = sandbox.root.join(".git/dormouse");
    expect_success(sandbox.build_program_command("chmod").args(["-R", "go+rX"]).arg(&directory).output().unwrap());
    sandbox.run_successfully(&["status"]);
    for path in list_paths(&directory) {
        assert_eq!(get_mode(&path) & 0o077, 0, "{path:?}");
    }
}

#[test]
fn an_edited_file_keeps_its_mode() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    fs::set_permissions(sandbox.root.join(FACT_PATH), fs::Permissions::from_mode(0o640)).unwrap();
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.read(FACT_PATH).contains("ines-moro.html"));
    assert_eq!(get_mode(&sandbox.root.join(FACT_PATH)), 0o640);
}

#[test]
fn a_filter_is_checked_for_each_path_of_a_batch() {
    let cases = [
        ("memhtml/.gitattributes", "b-*.html filter=crypt\n"),
        ("memhtml/.gitattributes", "[attr]sealed filter=crypt\n/areas/b-vault.html sealed\n"),
        ("memhtml/areas/.gitattributes", "*vault.htm[l]\tfilter=crypt\r\n"),
        ("memhtml/.git/info/attributes", "areas/b* filter=crypt\n"),
        (".config/git/attributes", "*-vault.html filter=crypt\n"),
    ];
    let batch = r#"{"body": "The gate opens at dawn.", "path": "areas/a.html"}
{"body": "The vault is under the stairs.", "path": "areas/b-vault.html"}
"#;
    for (file, rules) in cases {
        let sandbox = Sandbox::new();
        sandbox.write_home_file(file, rules);
        let input = fs::File::open(sandbox.write_home_file("batch.jsonl", batch)).unwrap();
        let output = sandbox.build_command(&["remember"]).stdin(input).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{rules}");
        assert!(!sandbox.contains_text("under the stairs"), "{rules}");
        sandbox.run_successfully(&["remember", "The well is dry.", "--path", "areas/c.html"]);
    }
}

#[test]
fn a_file_is_not_edited_under_a_filter_that_was_added_later() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.write(".git/info/attributes", format!("{FACT_PATH} filter=crypt\n{REFERRER_PATH} filter=crypt\n"));
    let read_blobs = || [FACT_PATH, REFERRER_PATH].map(|path| sandbox.run_git(&["rev-parse", &format!("HEAD:{path}")]));
    let expected = read_blobs();
    sandbox.run_cycle(CYCLE_DAY);
    assert_eq!(read_blobs(), expected);
    assert!(sandbox.exists(DECAYED_PATH));
}

#[test]
fn line_endings_follow_the_attributes_of_each_path() {
    let paths = ["areas/a.html", "areas/m.html", "areas/z.html"];
    let sandbox =
        Sandbox::with_notes(paths.map(|path| build_note(path, &format!("About {path}.")).with_entity("Tool:Kiln")));
    sandbox.write(".git/info/attributes", "m.html text eol=crlf\n");
    fs::remove_file(sandbox.root.join(paths[1])).unwrap();
    sandbox.run_git(&["checkout-index", "-fu", paths[1]]);
    sandbox.run_successfully(&["--run-once", "--phases", "entity-resolution"]);
    assert_eq!(paths.map(|path| sandbox.read(path).contains("tool:kiln")), [true; 3]);
    assert_eq!(paths.map(|path| sandbox.read(path).contains("\r\n")), [false, true, false]);
    sandbox.assert_clean();
}

/// Runs `git_arguments` while the command is stopped at `fail_point`.
/// `git gc` fails on a locked ref, which is harmless.
fn prune_at(sandbox: &Sandbox, fail_point: &str, arguments: &[&str], git_arguments: &[&str]) {
    let process = sandbox.spawn_stopped_at(fail_point, arguments);
    sandbox.build_git_command(git_arguments).output().unwrap();
    process.resume();
    sandbox.assert_no_temporary_files();
    assert_eq!(list_keep_files(sandbox), [""; 0]);
}

fn list_keep_files(sandbox: &Sandbox) -> Vec<String> {
    let paths = list_paths(&sandbox.root.join(".git/objects/pack")).into_iter().map(|path| path.display().to_string());
    paths.filter(|path| path.ends_with(".keep")).collect()
}

#[test]
fn pruning_during_a_write_loses_no_object() {
    let template = Sandbox::new();
    for fail_point in ["landing-blobs-stored", "landing-index-locked", "landing-index-swapped", "landing-ref-moved"] {
        for git_arguments in PRUNE_COMMANDS {
            let sandbox = template.copy();
            prune_at(
                &sandbox,
                fail_point,
                &["remember", "The well is dry.", "--path", "areas/well.html"],
                git_arguments,
            );
            assert!(sandbox.run_git(&["show", "HEAD:areas/well.html"]).contains("The well is dry."));
        }
    }
}

#[test]
fn pruning_during_a_cycle_loses_no_object() {
    let template = Sandbox::with_full_cycle_fixture();
    for (landing, fail_point) in [("auto", "landing-index-locked"), ("review", "landing-commits-stored")] {
        for git_arguments in PRUNE_COMMANDS {
            let mut sandbox = template.copy();
            sandbox.set_env("DORMOUSE_CYCLE__LANDING", landing);
            prune_at(&sandbox, fail_point, &["--run-once", "--now", &format_day(CYCLE_DAY)], git_arguments);
            assert!(sandbox.run_git(&["log", "--all", "--name-only"]).contains(DECAYED_ARCHIVE_PATH));
        }
    }
}

#[test]
fn pruning_in_a_loop_loses_no_object() {
    let sandbox = Sandbox::new();
    let is_done = AtomicBool::new(false);
    let outputs = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                sandbox.build_git_command(PRUNE_COMMANDS[0]).stderr(Stdio::null()).status().unwrap();
            }
        });
        let mut outputs = Vec::new();
        for index in 0..20 {
            outputs.push(sandbox.run(&["remember", &format!("Shelf {index} holds jar {}.", index * 7)]));
        }
        is_done.store(true, Ordering::Relaxed);
        outputs
    });
    for output in outputs {
        expect_success(output);
    }
    sandbox.assert_no_temporary_files();
    assert_eq!(sandbox.list_files("areas").len(), 20);
}

#[test]
fn recovery_removes_only_the_keep_files_of_a_killed_write() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let mut cycle =
        sandbox.spawn_stopped_at("landing-index-prepared", &["--run-once", "--now", &format_day(CYCLE_DAY)]);
    cycle.signal_and_wait(Signal::KILL);
    assert!(!list_keep_files(&sandbox).is_empty());
    let foreign_file = sandbox.write_home_file("memhtml/.git/objects/pack/pack-other.keep", "kept by the user\n");
    sandbox.run_successfully(&["status"]);
    assert_eq!(list_keep_files(&sandbox), [foreign_file.canonicalize().unwrap().display().to_string()]);
}

#[test]
fn a_few_large_loose_objects_make_a_repack_due() {
    let sandbox = Sandbox::new();
    assert!(!sandbox.open_store().open_repo().unwrap().needs_repack());
    let mut random = fastrand::Rng::with_seed(3);
    for index in 0..5 {
        let mut bytes = vec![0; 1 << 20];
        random.fill(&mut bytes);
        sandbox.write(&format!("noise-{index}"), bytes);
    }
    sandbox.commit_all();
    assert!(sandbox.open_store().open_repo().unwrap().needs_repack());
    sandbox.run_git(&["repack", "-dq", "--geometric=2"]);
    assert!(!sandbox.open_store().open_repo().unwrap().needs_repack());
}

/// Git supports reftable from version 2.45.
fn is_reftable_supported() -> bool {
    let sandbox = Sandbox::empty();
    sandbox
        .build_program_command("git")
        .args(["init", "-q", "--ref-format=reftable", "probe"])
        .output()
        .unwrap()
        .status
        .success()
}

#[test]
fn a_reftable_repository_takes_writes_cycles_and_reviews() {
    if !is_reftable_supported() {
        return;
    }
    let mut sandbox = create_repository(&["--ref-format=reftable"]);
    sandbox.run_successfully(&["init"]);
    sandbox.commit_notes([build_note(FACT_PATH, "Ines fires the kiln.").with_entity("person:Ines Moro")]);
    sandbox.run_successfully(&["remember", "The well is dry."]);
    sandbox.set_env("DORMOUSE_CYCLE__LANDING", "review");
    sandbox.run_cycle(0);
    sandbox.run_successfully(&["merge"]);
    assert!(sandbox.list_files("resources").contains(&PERSON_PAGE_PATH.to_owned()));
    assert_eq!(sandbox.run_git(&["branch", "--format=%(refname)"]), "refs/heads/main");
    sandbox.assert_clean();
    sandbox.assert_no_temporary_files();
    sandbox.run_successfully(&["doctor"]);
}

#[test]
fn a_reftable_branch_that_moves_at_the_last_instant_keeps_both_commits() {
    if !is_reftable_supported() {
        return;
    }
    let sandbox = create_repository(&["--ref-format=reftable"]);
    sandbox.run_successfully(&["init"]);
    let write = sandbox.spawn_stopped_at("landing-index-swapped", &["remember", "The well is dry."]);
    let concurrent_commit = sandbox.run_git(&["commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Rival"]);
    sandbox.run_git(&["update-ref", "HEAD", &concurrent_commit]);
    write.resume();
    assert_eq!(sandbox.run_git(&["rev-parse", "HEAD~"]), concurrent_commit);
    assert_eq!(sandbox.list_files("areas").len(), 1);
    sandbox.assert_clean();
}

#[test]
fn files_outside_a_sparse_checkout_are_not_reported_as_deleted() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/home/a.html", "Inside the cone."),
        build_note("projects/atlas/b.html", "Outside it."),
    ]);
    sandbox.run_git(&["sparse-checkout", "set", "--no-sparse-index", "areas", ".dormouse"]);
    assert!(!sandbox.exists("projects/atlas/b.html"));
    assert_eq!(sandbox.run_cycle(1)["phases"][0]["left_alone"], serde_json::json!([]));
    assert_eq!(sandbox.list_files("projects"), ["projects/atlas/b.html"]);
}
