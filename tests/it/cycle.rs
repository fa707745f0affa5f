//! A complete cycle, and the phases that maintain the store: intake, task-skipping and integrity.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::full_cycle_fixture::{
    CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, PERSON_PAGE_PATH, REFERRER_PATH, TASK_PATH,
};
use crate::support::{Sandbox, build_note, expect_success, format_day, wait_until};

#[test]
fn phases_land_in_order_each_as_a_commit_and_the_next_run_commits_nothing() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let base = sandbox.get_head();
    let task = sandbox.read(TASK_PATH);
    let report = sandbox.run_cycle(CYCLE_DAY);
    let read_trailers = |key: &str| {
        sandbox.run_git(&[
            "log",
            "--reverse",
            &format!("--format=%(trailers:key={key},valueonly,separator=)"),
            &format!("{base}.."),
        ])
    };
    assert_eq!(
        read_trailers("Dormouse-Phase"),
        "intake\ndecay-scoring\nentity-resolution\nretention\nperson-files\ntask-skipping"
    );
    assert!(read_trailers("Dormouse-Run").lines().all(|run| report["run"] == run));
    assert!(read_trailers("Dormouse-Counts").contains(r#"{"archived":2}"#));
    assert!(sandbox.read(REFERRER_PATH).contains(&format!("href=\"/{DECAYED_ARCHIVE_PATH}\"")));
    assert_eq!(sandbox.read(TASK_PATH), task);
    sandbox.assert_clean();
    sandbox.assert_no_temporary_files();
    sandbox.assert_cycle_commits_nothing(CYCLE_DAY);
    assert!(sandbox.run_successfully(&["log", report["run"].as_str().unwrap()]).contains("nothing to do"));
    assert!(sandbox.run_successfully(&["log"]).contains("2 memories archived"));
}

#[test]
fn the_same_tree_and_clock_give_the_same_commits_with_or_without_an_index() {
    let first = Sandbox::with_full_cycle_fixture();
    let second = first.copy();
    std::fs::remove_dir_all(second.root.join(".git/dormouse")).unwrap();
    first.run_cycle(CYCLE_DAY);
    second.run_cycle(CYCLE_DAY);
    assert_eq!(first.get_head(), second.get_head());
}

#[test]
fn a_dry_run_names_its_changes_and_makes_none() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let capture_state = || {
        (
            sandbox.get_head(),
            sandbox.run_git(&["status", "--porcelain"]),
            sandbox.run_git(&["count-objects", "-v"]),
            sandbox.run_successfully(&["log"]),
        )
    };
    let before = capture_state();
    assert!(
        sandbox
            .run_successfully(&["--run-once", "--dry-run", "--now", &format_day(CYCLE_DAY)])
            .contains(&format!("{DECAYED_PATH}: decaying since"))
    );
    assert_eq!(capture_state(), before);
}

#[test]
fn thirty_cycles_with_no_input_commit_nothing_and_write_nowhere_else() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "Ines fires the kiln.").with_entity("person:Ines Moro")]);
    sandbox.run_cycle(0);
    for day in 1..=30 {
        sandbox.assert_cycle_commits_nothing(day);
    }
    assert_eq!(std::fs::read_dir(sandbox.home.path()).unwrap().count(), 1);
}

#[test]
fn any_branch_name_works() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.run_git(&["branch", "-m", "agents/größe"]);
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.run_git(&["log", "-1", "--format=%s", "agents/größe"]).starts_with("dormouse("));
}

#[test]
fn usage_errors_get_one_line_with_cause_and_remedy() {
    let mut sandbox = Sandbox::new();
    let assert_one_line = |message: String, parts: [&str; 2]| {
        assert_eq!(message.lines().count(), 1, "{message}");
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    };
    assert_one_line(sandbox.run_expecting_failure(1, &["status", "--root", "nowhere"]), ["nowhere", "dormouse init"]);
    assert_one_line(
        sandbox.run_expecting_failure(2, &["--run-once", "--phases", "decay"]),
        ["\"decay\"", "decay-scoring"],
    );
    assert_one_line(
        sandbox.run_expecting_failure(2, &["status", "--config", "absent.toml"]),
        ["absent.toml", "cannot read"],
    );
    std::fs::write(sandbox.home.path().join("typo.toml"), "[cycle]\nlandng = \"review\"\n").unwrap();
    assert_one_line(sandbox.run_expecting_failure(2, &["status", "--config", "typo.toml"]), ["landng", "`landing`"]);
    sandbox.set_env("DORMOUSE_SCHEDULE__CRON", "0 25 * * *");
    assert_one_line(sandbox.run_expecting_failure(2, &[]), ["0 25 * * *", "five fields"]);
}

#[test]
fn intake_takes_only_new_settled_valid_files() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/edited.html", "One."),
        build_note("areas/deleted.html", "Two."),
        build_note("areas/old.html", "Three."),
    ]);
    let crlf_html = build_note("", "Saved on Windows.").to_html().replace('\n', "\r\n");
    sandbox.write("areas/new café.html", &crlf_html);
    sandbox.write("areas/edited.html", build_note("", "One, edited.").with_entity("person:Nobody Yet").to_html());
    std::fs::remove_file(sandbox.root.join("areas/deleted.html")).unwrap();
    sandbox.write("areas/staged.html", build_note("", "Staged.").to_html());
    sandbox.run_git(&["add", "areas/staged.html"]);
    sandbox.write("areas/twin.html", build_note("", "Three.").to_html());
    sandbox.write("areas/broken.html", "<html><article><p>cut");
    sandbox
        .write("areas/secret.html", build_note("", &format!("The token is ghp_{}.", "aB3dE6gH9".repeat(4))).to_html());
    std::fs::write(sandbox.root.join("areas/fresh.html"), build_note("", "Half written.").to_html()).unwrap();
    let mut command = sandbox.build_command(&["--run-once"]);
    std::fs::File::open(sandbox.root.join("areas/fresh.html"))
        .unwrap()
        .set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1))
        .unwrap();
    let summary = expect_success(command.output().unwrap());
    for line in [
        "edited.html: it has uncommitted",
        "deleted.html: its deletion",
        "staged.html: it has staged",
        "twin.html: it has the same text",
        "broken.html: it is cut short",
        "secret.html: it seems to hold a credential",
        "fresh.html: it is still being written",
    ] {
        assert!(summary.contains(line), "{line}: {summary}");
    }
    assert_eq!(
        sandbox.list_files("areas"),
        ["areas/deleted.html", "areas/edited.html", "areas/new café.html", "areas/old.html"]
    );
    assert_eq!(sandbox.run_git(&["show", "HEAD:areas/new café.html"]), crlf_html.trim_end());
    assert_eq!(sandbox.run_git(&["diff", "--cached", "--name-only"]), "areas/staged.html");
    assert_eq!(sandbox.run_git(&["diff", "--name-only"]), "areas/deleted.html\nareas/edited.html");
}

#[test]
fn the_intake_edits_setting_commits_edited_files() {
    let mut sandbox = Sandbox::with_notes([build_note(FACT_PATH, "One.")]);
    sandbox.set_env("DORMOUSE_CYCLE__INTAKE_EDITS", "true");
    sandbox.write(FACT_PATH, build_note("", "One, edited.").with_entity("person:Ines Moro").to_html());
    sandbox.run_cycle(0);
    sandbox.assert_clean();
    assert!(sandbox.read(PERSON_PAGE_PATH).contains("One, edited."));
}

#[test]
fn tasks_and_their_link_targets_are_not_moved_and_are_recorded() {
    let task = build_note(TASK_PATH, "Order clay.")
        .with_task_status("todo")
        .with_meta("due", "2027-02-01")
        .with_entity("person:INES  Moro")
        .with_link("relates-to", DECAYED_PATH)
        .with_link("relates-to", "areas/none.html");
    let blocker = build_note("areas/team/tasks/pay.html", "Pay the supplier.")
        .with_task_status("doing")
        .with_link("blocks", TASK_PATH);
    let sandbox =
        Sandbox::with_notes([task.clone(), blocker, build_note(DECAYED_PATH, "Had tea.").into_unimportant_episode()]);
    for day in [30, 400, 800] {
        sandbox.run_cycle(day);
    }
    assert_eq!(sandbox.read(TASK_PATH), task.to_html());
    assert!(sandbox.exists(DECAYED_PATH));
    let expected_record = format!(
        r#"{{"path":"{TASK_PATH}","status":"todo","overdue":true,"blocked_by":["areas/team/tasks/pay.html"]}}"#
    );
    assert!(sandbox.read(".dormouse/skipped-tasks.jsonl").contains(&expected_record));
}

#[test]
fn dangling_links_are_retargeted_or_removed() {
    let referrer = build_note(REFERRER_PATH, "Links.")
        .with_link("relates-to", DECAYED_PATH)
        .with_link("supports", "areas/never.html")
        .with_link("part-of", "areas/soon.html");
    let sandbox = Sandbox::with_notes([referrer, build_note("archive/2025/areas/journal/tea.html", "Had tea.")]);
    sandbox.write("areas/soon.html", "<html>half a file");
    sandbox.run_cycle(0);
    let links: Vec<String> =
        sandbox.read(REFERRER_PATH).lines().filter_map(|line| Some(line.split_once("href=")?.1.to_owned())).collect();
    assert_eq!(links, ["\"/archive/2025/areas/journal/tea.html\">", "\"/areas/soon.html\">"]);
}

#[test]
fn generated_listings_follow_the_tree_and_handwritten_ones_stay() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let generated = "<!doctype html>\n<p><mark>x holds 0 memories.</mark>\nThis listing is generated from the tree; it is not itself a memory.</p>\n";
    let annotated = format!("{generated}<p>My own remark.</p>\n");
    for (path, text) in [
        ("areas/journal/index.html", generated),
        ("areas/team/index.html", "<h1>Ours</h1>"),
        ("areas/index.html", &annotated),
    ] {
        sandbox.write(path, text);
    }
    sandbox.commit_all();
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.read("areas/journal/index.html").contains("areas/journal holds 1 memory."));
    assert!(sandbox.read("archive/2027/areas/journal/index.html").contains("Had tea"));
    assert_eq!(
        [sandbox.read("areas/team/index.html"), sandbox.read("areas/index.html")],
        ["<h1>Ours</h1>", &annotated]
    );
    assert!(!sandbox.exists("sitemap.xml"));
    sandbox.assert_cycle_commits_nothing(CYCLE_DAY);
}

#[test]
fn symbolic_links_are_neither_read_nor_written_through() {
    let sandbox = Sandbox::with_notes([build_note(FACT_PATH, "Ines fires the kiln.").with_entity("person:Ines Moro")]);
    let outside_directory = sandbox.home.path().join("outside");
    std::fs::create_dir(&outside_directory).unwrap();
    std::fs::write(
        outside_directory.join("private.html"),
        build_note("", "Private.").with_entity("person:Hidden Person").to_html(),
    )
    .unwrap();
    symlink(outside_directory.join("private.html"), sandbox.root.join("areas/link.html")).unwrap();
    std::fs::remove_dir_all(sandbox.root.join("resources/people")).unwrap();
    symlink(&outside_directory, sandbox.root.join("resources/people")).unwrap();
    sandbox.commit_all();
    assert!(sandbox.run_successfully(&["--run-once"]).contains("areas/link.html: it is a symbolic link"));
    assert_eq!(sandbox.run_json(&["status"])["memories"]["active"], 1);
    assert_eq!(std::fs::read_dir(outside_directory).unwrap().count(), 1);
}

#[test]
fn an_edited_or_moved_file_keeps_its_permissions_and_unknown_metas() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    let unknown_markup = "<meta name=\"my-tool\" content=\"keep &amp; me\"><!-- mine -->\n</head>";
    sandbox.write(DECAYED_PATH, sandbox.read(DECAYED_PATH).replace("</head>", unknown_markup));
    std::fs::set_permissions(sandbox.root.join(DECAYED_PATH), std::fs::Permissions::from_mode(0o600)).unwrap();
    sandbox.commit_all();
    sandbox.run_cycle(CYCLE_DAY);
    assert!(sandbox.read(DECAYED_ARCHIVE_PATH).contains(unknown_markup));
    assert_eq!(sandbox.root.join(DECAYED_ARCHIVE_PATH).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_huge_file_is_named_and_the_rest_completes_under_a_memory_cap() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    std::fs::File::create(sandbox.root.join("areas/huge.html")).unwrap().set_len(8 << 30).unwrap();
    let script = format!("ulimit -d 2000000; exec \"$0\" --run-once --now {}", format_day(CYCLE_DAY));
    let summary = expect_success(
        sandbox.build_program_command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_dormouse")]).output().unwrap(),
    );
    assert!(summary.contains("areas/huge.html: it is larger than the limit of 4 MB"), "{summary}");
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH), "{summary}");
}

#[test]
fn the_index_reads_only_what_changed() {
    let sandbox =
        Sandbox::with_notes((0..20).map(|index| build_note(&format!("areas/{index}.html"), &format!("Fact {index}."))));
    let index = sandbox.open_store().open_index().unwrap();
    wait_until("every file is trusted", || index.refresh().unwrap() == 0);
    sandbox.write("areas/3.html", build_note("", "Fact X.").to_html());
    std::fs::remove_file(sandbox.root.join("areas/4.html")).unwrap();
    assert_eq!(index.refresh().unwrap(), 2);
    assert_eq!(index.get_memory("areas/3.html").unwrap().unwrap().claim.as_str(), "Fact X.");
    assert_eq!(index.count_by_state().unwrap().active, 19);
}
