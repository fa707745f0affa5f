//! Cycles on a repository or file system in an error state, and phases that plan invalid changes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dormouse::curation::phases::{self, Phase, PhaseContext, PhasePlan, PlanFunction};
use dormouse::domain::change::{Action, Change, Operation};
use dormouse::domain::commit_source::PhaseId;
use dormouse::domain::format::{Edit, meta};
use dormouse::ops::cycle::Cycle;

use crate::support::full_cycle_fixture::{CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, PERSON_PAGE_PATH};
use crate::support::{Sandbox, build_note, format_day};

/// Runs a cycle under the `wrapper` command, and expects exit 1, `cause` in stderr, and an unchanged store.
#[track_caller]
fn assert_cycle_fails(sandbox: &Sandbox, wrapper: &[&str], cause: &str) {
    let capture_state = || (sandbox.get_head(), sandbox.run_git(&["status", "--porcelain"]));
    let before = capture_state();
    let output = sandbox
        .build_program_command("env")
        .args(wrapper)
        .args([env!("CARGO_BIN_EXE_dormouse"), "--run-once", "--now", &format_day(CYCLE_DAY)])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    assert_eq!(capture_state(), before);
}

#[test]
fn a_repository_in_an_unsupported_state_is_not_modified() {
    let template = Sandbox::with_full_cycle_fixture();
    let cases: [(&[&str], &str); 5] = [
        (&["checkout", "-q", "--detach"], "detached"),
        (&["checkout", "-qb", "sleep/2027-01-01"], "memhtml sleep merge"),
        (&["update-ref", "--no-deref", "CHERRY_PICK_HEAD", "HEAD"], "cherry-pick is in progress"),
        (&["-c", "sequence.editor=sed -i 1ibreak", "rebase", "-qi", "HEAD~1"], "rebase is in progress"),
        (&["update-index", "--split-index"], "no-split-index"),
    ];
    for (arguments, cause) in cases {
        let sandbox = template.copy();
        sandbox.run_git(&["status"]);
        sandbox.run_git(arguments);
        assert_cycle_fails(&sandbox, &[], cause);
    }
    template.write(".git/MERGE_HEAD", template.get_head());
    assert_cycle_fails(&template, &[], "merge is in progress");
}

#[test]
fn an_unsupported_repository_format_is_named() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.run_git(&["config", "core.repositoryformatversion", "1"]);
    sandbox.run_git(&["config", "extensions.partialclone", "origin"]);
    assert_cycle_fails(&sandbox, &[], "partialclone");
}

#[test]
fn a_read_only_directory_fails_the_run_and_the_log_names_the_phase() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let chmod =
        |mode| fs::set_permissions(sandbox.root.join("resources/people"), fs::Permissions::from_mode(mode)).unwrap();
    chmod(0o555);
    let unprivileged: &[&str] =
        if rustix::process::geteuid().is_root() { &["setpriv", "--bounding-set=-dac_override"] } else { &[] };
    assert_cycle_fails(&sandbox, unprivileged, "Permission denied");
    assert!(sandbox.run_successfully(&["log"]).contains("person-files"));
    sandbox.assert_no_temporary_files();
    chmod(0o755);
    sandbox.run_cycle(CYCLE_DAY);
}

/// A limit on file size simulates a full disk: in both cases a write fails partway.
#[test]
fn a_write_that_runs_out_of_space_changes_nothing() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let mut random = fastrand::Rng::with_seed(4);
    sandbox.commit_notes([build_note("areas/long.html", "Long.")
        .with_entity("tool:Long")
        .with_body(&(0..900_000).map(|_| random.choice(['a', 'b', ' ']).unwrap()).collect::<String>())]);
    sandbox.run_successfully(&["status"]);
    assert_cycle_fails(&sandbox, &["sh", "-c", "trap '' XFSZ; ulimit -f 1600; exec \"$@\"", "sh"], "dormouse: ");
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.read("areas/long.html").contains("tool:long"));
    sandbox.assert_no_temporary_files();
}

#[test]
fn a_corrupt_index_is_rebuilt() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let file = sandbox.root.join(".git/dormouse/index.db");
    for (intact_byte_count, arguments) in
        [(0, &["status"][..]), (8192, &["--run-once"]), (8192, &["search", "kiln"]), (4096, &["why", FACT_PATH])]
    {
        rusqlite::Connection::open(&file).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        let mut bytes = fs::read(&file).unwrap();
        bytes[intact_byte_count..].fill(0xa5);
        fs::write(&file, bytes).unwrap();
        sandbox.run_successfully(arguments);
        assert_eq!(sandbox.run_json(&["why", FACT_PATH])["state"], "active");
    }
}

#[test]
fn the_users_git_settings_do_not_break_a_cycle() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let hooks = sandbox.home.path().join("hooks");
    fs::create_dir(&hooks).unwrap();
    for hook in ["pre-commit", "reference-transaction"] {
        std::os::unix::fs::symlink("/bin/false", hooks.join(hook)).unwrap();
    }
    let settings = format!(
        "[core]\nautocrlf = true\nhooksPath = {}\n[commit]\ngpgsign = true\n[user]\nuseConfigOnly = true\n",
        hooks.display()
    );
    fs::write(sandbox.home.path().join(".gitconfig"), settings).unwrap();
    fs::remove_dir_all(sandbox.root.join("areas")).unwrap();
    sandbox.run_git(&["checkout-index", "-afu"]);
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
    assert!(sandbox.read(FACT_PATH).contains("ines-moro.html\">\r\n"));
    assert!(!sandbox.run_git(&["show", &format!("HEAD:{FACT_PATH}")]).contains('\r'));
    sandbox.assert_clean();
    sandbox.assert_cycle_commits_nothing(CYCLE_DAY);
}

#[test]
fn sha256_repositories_work() {
    let sandbox = Sandbox::empty();
    fs::create_dir(&sandbox.root).unwrap();
    sandbox.run_git(&["init", "-q", "--object-format=sha256"]);
    sandbox.commit_notes((0..20).map(|index| {
        build_note(&format!("areas/{index}.html"), &format!("Fact {index}.")).with_entity("person:Ines Moro")
    }));
    sandbox.run_cycle(0);
    assert!(sandbox.exists(PERSON_PAGE_PATH));
    sandbox.assert_clean();
    sandbox.assert_no_temporary_files();
}

#[test]
fn nothing_is_written_to_a_path_with_a_git_filter() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "Ines fires the kiln.").with_entity("person:Ines Moro")]);
    sandbox.write(".git/info/attributes", "resources/** filter=crypt\n");
    assert!(sandbox.run_successfully(&["--run-once"]).contains("has a git filter"));
    assert!(!sandbox.exists(PERSON_PAGE_PATH));
}

#[test]
fn a_committed_filter_applies_while_its_attributes_file_is_deleted() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "Ines fires the kiln.").with_entity("person:Ines Moro")]);
    for directory in ["resources", "areas/inbox"] {
        sandbox.write(&format!("{directory}/.gitattributes"), "*.html filter=crypt\n");
    }
    sandbox.commit_all();
    for directory in ["resources", "areas/inbox"] {
        std::fs::remove_file(sandbox.root.join(directory).join(".gitattributes")).unwrap();
    }
    assert!(sandbox.run_successfully(&["--run-once"]).contains("has a git filter"));
    assert!(!sandbox.exists(PERSON_PAGE_PATH));
    assert!(sandbox.run_expecting_failure(1, &["remember", "The glaze is secret."]).contains("has a git filter"));
}

#[test]
fn waiting_for_a_locked_branch_stores_its_commits_once() {
    let sandbox = Sandbox::with_notes((0..16).map(|index| {
        build_note(&format!("projects/p{index}/a.html"), &format!("Fact {index}.")).with_entity("Tool:Kiln")
    }));
    sandbox.run_git(&["repack", "-adq"]);
    sandbox.write(".git/refs/heads/main.lock", "");
    let arguments = ["--run-once", "--phases", "entity-resolution"];
    let stop_on_third_attempt = "landing-index-locked=2*off->1*return(stop)";
    let process = sandbox.spawn(sandbox.build_command(&arguments).env("FAILPOINTS", stop_on_third_attempt));
    process.wait_for_stop();
    std::fs::remove_file(sandbox.root.join(".git/refs/heads/main.lock")).unwrap();
    process.resume();
    sandbox.assert_clean();
    assert!(sandbox.run_git(&["count-objects", "-v"]).contains("packs: 3\n"));
}

#[test]
fn validation_rejects_an_invalid_phase_and_the_others_still_land() {
    fn build_invalid_change(path: &str) -> Change {
        Change::new(Action::Edited, path, "misbehaviour")
    }
    fn build_plan(change: Change) -> anyhow::Result<PhasePlan> {
        Ok(PhasePlan { changes: vec![change].into(), ..PhasePlan::default() })
    }
    fn build_archive_plan(context: &PhaseContext<'_>, path: &str) -> anyhow::Result<PhasePlan> {
        build_plan(build_invalid_change(path).move_memory(
            context.snapshot.get(path).unwrap(),
            &format!("archive/2027/{path}"),
            context.now,
        ))
    }
    let cases: [(PlanFunction, &str); 9] = [
        (
            |_| {
                build_plan(build_invalid_change(FACT_PATH).with_operation(Operation::Delete { path: FACT_PATH.into() }))
            },
            "would be deleted",
        ),
        (|_| build_plan(build_invalid_change(FACT_PATH).put_file(b"<p>rubble".to_vec())), "would be unreadable"),
        (
            |_| {
                build_plan(build_invalid_change(FACT_PATH).put_file(build_note("", "Something else.").to_html().into()))
            },
            "what the author said",
        ),
        (
            |_| build_plan(build_invalid_change(FACT_PATH).edit_file(vec![Edit::set_meta(meta::CONFIDENCE, 0.1)])),
            "what the author said",
        ),
        (
            |_| {
                build_plan(
                    build_invalid_change("areas/x.html").create_file(build_note("", "Ines fires the kiln.").to_html()),
                )
            },
            "same text",
        ),
        (
            |_| {
                build_plan(
                    build_invalid_change("areas/x.html")
                        .create_file(build_note("", "X.").with_link("supports", "areas/none.html").to_html()),
                )
            },
            "does not exist",
        ),
        (|context| build_archive_plan(context, FACT_PATH), "search no longer finds it"),
        (|context| build_archive_plan(context, "areas/rule.html"), "protected"),
        (|_| panic!("deliberately"), "panicked"),
    ];
    let template = Sandbox::with_full_cycle_fixture();
    template.commit_notes([build_note("areas/rule.html", "Never fire wet clay.").with_type("procedural")]);
    for (plan, cause) in cases {
        let sandbox = template.copy();
        let store = sandbox.open_store();
        let invalid_phase = Phase::new(PhaseId::Placement, plan);
        let phases = [&invalid_phase]
            .into_iter()
            .chain(phases::select_phases(&[PhaseId::DecayScoring, PhaseId::Retention]))
            .collect();
        let report = Cycle { phases, ..Cycle::new(&store, format_day(CYCLE_DAY).parse().unwrap()) }.run();
        let failure = report.get_first_error().unwrap();
        assert!(failure.starts_with("placement: "), "{failure}");
        assert!(failure.contains(cause), "{cause}: {failure}");
        assert!(sandbox.run_successfully(&["log"]).contains(cause));
        assert_eq!(sandbox.read(FACT_PATH), template.read(FACT_PATH));
        assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
    }
}

#[test]
fn a_failed_phase_exits_1_and_only_those_that_need_it_are_skipped() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let output = sandbox
        .build_command(&["--run-once", "--now", &format_day(CYCLE_DAY)])
        .env("FAILPOINTS", "decay-scoring=panic")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(sandbox.run_successfully(&["log"]).contains("skipped: it needs decay-scoring"));
    assert!(sandbox.exists(PERSON_PAGE_PATH));
    assert!(sandbox.exists(DECAYED_PATH));
}

/// Needs a mount namespace for its private tmpfs, and is skipped where the kernel refuses one.
#[test]
fn every_failure_on_a_full_disk_names_the_disk() {
    const SCRIPT: &str = r#"
        mount -t tmpfs -o size=6m tmpfs disk
        for free_kb in 0 $(seq 24 12 200); do
            rm -rf disk/store disk/filler
            cp -a memhtml disk/store
            git -C disk/store status >/dev/null
            "$1" --root disk/store status >/dev/null
            fallocate -l $(( $(df -k --output=avail disk | tail -1) - free_kb ))K disk/filler
            "$1" --root disk/store remember "The well is dry." 2>&1 | grep '^dormouse:'
        done
        cat /dev/zero >disk/rest
        "$1" --root disk/store doctor >doctor.txt
    "#;
    let sandbox = Sandbox::with_notes(
        (0..300).map(|index| build_note(&format!("areas/{index}.html"), &format!("Fact {index}."))),
    );
    sandbox.run_git(&["gc", "-q"]);
    fs::create_dir(sandbox.home.path().join("disk")).unwrap();
    let option = if rustix::process::geteuid().is_root() { "-m" } else { "-rm" };
    let mount_result =
        sandbox.build_program_command("unshare").args([option, "mount", "-t", "tmpfs", "tmpfs", "disk"]).output();
    if !mount_result.is_ok_and(|output| output.status.success()) {
        return;
    }
    let arguments = [option, "sh", "-c", SCRIPT, "sh", env!("CARGO_BIN_EXE_dormouse")];
    let output = sandbox.build_program_command("unshare").args(arguments).output().unwrap();
    let errors = String::from_utf8(output.stdout).unwrap();
    assert!(errors.lines().count() > 3, "{errors}");
    for error in errors.lines() {
        assert!(["is full", "No space left"].iter().any(|cause| error.contains(cause)), "{error}");
    }
    let findings = fs::read_to_string(sandbox.home.path().join("doctor.txt")).unwrap();
    assert!(findings.contains("is full (0 KB free)"), "{findings}");
}
