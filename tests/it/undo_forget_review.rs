//! `why`, `undo`, `restore`, `forget`, `review` and `doctor`.

use crate::support::full_cycle_fixture::{
    CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH, FACT_PATH, PERSON_PAGE_PATH, REFERRER_PATH, TASK_PATH,
};
use crate::support::{Note, Sandbox, build_note, format_day};

const DUPLICATE_PATH: &str = "areas/team/twin.html";

fn create_store_after_cycle() -> Sandbox {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.run_cycle(CYCLE_DAY);
    sandbox
}

fn diff_memories(sandbox: &Sandbox, commit: &str) -> String {
    sandbox.run_git(&["diff", commit, "HEAD", "--", ".", ":!.dormouse"])
}

fn build_thermocouple_notes() -> impl Iterator<Item = Note> {
    let claims = [
        "The kiln thermocouple failed during a firing.",
        "A spare kiln thermocouple arrived from Leeds.",
        "The kiln thermocouple reads forty degrees low.",
        "We moved the kiln thermocouple to the back wall.",
        "Soot on the kiln thermocouple caused the drift.",
    ];
    claims.into_iter().enumerate().map(|(index, claim)| {
        build_note(&format!("areas/kiln/{index}.html"), claim)
            .with_meta("tag", "thermocouple")
            .with_entity("person:Ines Moro")
    })
}

#[test]
fn why_follows_moves_and_works_in_a_shallow_clone() {
    let sandbox = create_store_after_cycle();
    let clone = Sandbox::empty();
    sandbox.run_git(&[
        "clone",
        "-q",
        "--depth=1",
        &format!("file://{}", sandbox.root.display()),
        clone.root.to_str().unwrap(),
    ]);
    let explanation = clone.run_json(&["why", DECAYED_PATH, "--now", &format_day(CYCLE_DAY)]);
    assert_eq!(explanation["path"], DECAYED_ARCHIVE_PATH);
    assert_eq!(explanation["state"], "archived");
    assert_eq!(explanation["decay_score"], 1.0);
    let phases: Vec<_> =
        explanation["changes"].as_array().unwrap().iter().map(|change| change["phase"].as_str().unwrap()).collect();
    assert_eq!(phases, ["decay-scoring", "retention"]);
    assert!(clone.run_successfully(&["why", REFERRER_PATH]).contains(&format!("retention: along with {DECAYED_PATH}")));
    assert!(clone.run_expecting_failure(1, &["why", "areas/none.html"]).contains("no memory"));
}

#[test]
fn undo_of_any_cycle_is_byte_exact() {
    const NAMES: [&str; 5] = ["Ines Moro", "MORO, Ines", "Tomasz Wren", "tomasz-wren", "王伟"];
    const WORDS: [&str; 6] = ["kiln", "glaze", "wheel", "clay", "shelf", "cone"];
    for seed in 0..4 {
        let sandbox = Sandbox::with_notes(build_thermocouple_notes());
        let mut random = fastrand::Rng::with_seed(seed);
        for index in 0..30 {
            let claim =
                format!("The {} is on rack {}{}", WORDS[random.usize(..6)], random.u8(..3), "!".repeat(index + 1));
            let note = build_note("", &claim)
                .with_entity(&format!("person:{}", NAMES[random.usize(..5)]))
                .with_link("relates-to", &format!("areas/{}.html", random.usize(..30)));
            let html = if random.bool() { note.into_unimportant_episode() } else { note }.to_html();
            sandbox.write(&format!("areas/{index}.html"), html.replace('\n', ["\n", "\r\n", ""][random.usize(..3)]));
        }
        sandbox.commit_all();
        let mut heads_before_cycle = Vec::new();
        for day in [30, 70] {
            heads_before_cycle.push(sandbox.get_head());
            sandbox.run_cycle(day);
        }
        for before in heads_before_cycle.iter().rev() {
            assert_ne!(diff_memories(&sandbox, before), "");
            assert_eq!(sandbox.run_json(&["undo"])["left_alone"], serde_json::json!([]));
            assert_eq!(diff_memories(&sandbox, before), "", "seed {seed}");
        }
        sandbox.assert_clean();
        assert!(sandbox.run_expecting_failure(1, &["undo"]).contains("left to undo"));
    }
}

#[test]
fn undo_keeps_later_edits_and_intake_and_is_not_redone() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.commit_notes(build_thermocouple_notes().chain([
        build_note(DUPLICATE_PATH, "tomasz mixes the glazes"),
        build_note("areas/title.html", "She signed the form.").with_entity("person:Dr. Ines Moro"),
        build_note("areas/rota.html", "The rota has her on Mondays.").with_entity("person:Moro, Ines"),
    ]));
    sandbox.write("areas/late.html", build_note("", "Late.").to_html());
    let run = sandbox.run_cycle(CYCLE_DAY)["run"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.list_files("archive").len(), 3);
    assert_eq!(sandbox.list_files("areas/arcs").len(), 1);
    for path in [DECAYED_ARCHIVE_PATH, "resources/people/tomasz-wren.html"] {
        sandbox.write(path, sandbox.read(path).replace("</article>", "<p>Later.</p></article>"));
    }
    sandbox.commit_all();
    assert!(sandbox.run_successfully(&["undo", &run[..15]]).contains("tomasz-wren.html: somebody has added to it"));
    assert!(sandbox.read(DECAYED_PATH).contains("Later."));
    assert!(sandbox.read(DECAYED_PATH).contains("content=\"active\""));
    assert!(sandbox.exists("areas/late.html"));
    sandbox.run_successfully(&["doctor"]);
    for day in [CYCLE_DAY + 1, CYCLE_DAY + 40] {
        sandbox.run_cycle(day);
    }
    assert!(sandbox.exists(DECAYED_PATH));
    assert!(sandbox.exists(DUPLICATE_PATH));
    assert!(sandbox.list_files("areas/arcs").is_empty());
    assert!(sandbox.read("areas/rota.html").contains("content=\"person:Moro, Ines\""));
    assert!(sandbox.read("areas/title.html").contains("content=\"person:Dr. Ines Moro\""));
}

#[test]
fn one_phase_can_be_undone_alone() {
    let sandbox = create_store_after_cycle();
    sandbox.run_successfully(&["undo", "--phase", "retention"]);
    assert!(sandbox.exists(DECAYED_PATH));
    assert!(sandbox.exists(PERSON_PAGE_PATH));
    assert!(sandbox.run_expecting_failure(1, &["undo", "--phase", "intake"]).contains("never undone"));
    sandbox.run_successfully(&["doctor"]);
}

#[test]
fn undo_and_restore_name_a_memory_whose_text_is_live_again() {
    let sandbox = create_store_after_cycle();
    sandbox.commit_notes([build_note(DUPLICATE_PATH, "Had tea by the window.")]);
    assert!(sandbox.run_expecting_failure(1, &["restore", DECAYED_PATH]).contains(DUPLICATE_PATH));
    assert!(sandbox.run_successfully(&["undo"]).contains(&format!("{DUPLICATE_PATH} has the same text")));
    assert!(sandbox.read(REFERRER_PATH).contains(DECAYED_ARCHIVE_PATH));
    assert!(sandbox.exists("areas/journal/rain.html"));
    sandbox.run_successfully(&["doctor"]);
}

#[test]
fn a_restored_memory_is_not_archived_again() {
    let sandbox = create_store_after_cycle();
    sandbox.run_successfully(&["restore", DECAYED_ARCHIVE_PATH, "--now", &format_day(CYCLE_DAY)]);
    assert!(sandbox.read(REFERRER_PATH).contains(&format!("\"/{DECAYED_PATH}\"")));
    for day in [3000, 3100] {
        sandbox.run_cycle(day);
    }
    assert!(sandbox.exists(DECAYED_PATH));
}

#[test]
fn forget_leaves_no_trace_outside_history_and_the_memory_cannot_return() {
    let sandbox = Sandbox::with_notes(
        build_thermocouple_notes()
            .chain([build_note(REFERRER_PATH, "See there.").with_link("relates-to", "areas/kiln/1.html")]),
    );
    sandbox.run_cycle(0);
    let file = sandbox.read("areas/kiln/1.html");
    assert!(sandbox.read(PERSON_PAGE_PATH).contains("Leeds"));
    assert!(sandbox.read(&sandbox.list_files("areas/arcs")[0]).contains("Leeds"));
    assert!(sandbox.run_successfully(&["forget", "areas/kiln/1.html"]).contains("Git history still holds it"));
    let grep_output =
        sandbox.build_program_command("grep").args(["-rlia", "leeds"]).arg(&sandbox.root).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&grep_output.stdout), "");
    sandbox.run_successfully(&["doctor"]);
    sandbox.run_successfully(&["undo"]);
    sandbox.write("areas/again.html", file);
    assert!(sandbox.run_successfully(&["--run-once"]).contains("areas/again.html: its text was forgotten"));
    assert!(!sandbox.build_git_command(&["grep", "-q", "Leeds", "HEAD"]).status().unwrap().success());
}

#[test]
fn forgetting_a_persons_only_memory_deletes_their_page_too() {
    let sandbox = create_store_after_cycle();
    sandbox.run_successfully(&["forget", FACT_PATH]);
    assert!(!sandbox.exists(PERSON_PAGE_PATH));
    let grep_output = sandbox.build_git_command(&["grep", "-il", "-e", "kiln", "-e", "moro", "HEAD"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&grep_output.stdout), "", "the reasons must not name either file");
    assert!(!sandbox.run_git(&["log", "--grep=forget"]).contains("kiln"));
    sandbox.assert_clean();
}

#[test]
fn a_reviewed_cycle_waits_on_a_branch_and_merges_after_main_has_moved() {
    let mut sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.set_env("DORMOUSE_CYCLE__LANDING", "Review");
    let head = sandbox.get_head();
    sandbox.run_cycle(CYCLE_DAY - 1);
    sandbox.run_cycle(CYCLE_DAY);
    assert_eq!(sandbox.get_head(), head);
    assert_eq!(sandbox.run_git(&["branch", "--list", "dormouse/*"]).trim(), "dormouse/2027-03-12");
    assert!(sandbox.exists(DECAYED_PATH));
    assert!(sandbox.run_successfully(&["review"]).contains(&format!("{DECAYED_PATH}: decaying since")));
    sandbox.write(REFERRER_PATH, sandbox.read(REFERRER_PATH).replace("stale", "soft"));
    sandbox.run_git(&["commit", "-qam", "Moved on"]);
    assert!(sandbox.run_successfully(&["merge"]).contains(&format!("left alone, {DECAYED_PATH}")));
    assert!(sandbox.exists(DECAYED_PATH));
    assert!(sandbox.exists(PERSON_PAGE_PATH));
    assert!(sandbox.exists("archive/2027/areas/journal/rain.html"));
    assert!(sandbox.read(REFERRER_PATH).contains("soft"));
    sandbox.assert_clean();
    sandbox.run_successfully(&["doctor"]);
    assert!(!sandbox.run_successfully(&["log", "--limit", "1"]).contains("not merged"));
    assert!(sandbox.run_expecting_failure(1, &["merge"]).contains("no cycle is waiting"));
}

#[test]
fn doctor_names_each_problem_and_fixes_the_safe_ones_in_one_commit() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/offset.html", "One.").with_created_at("2027-01-01T02:00:00+02:00"),
        build_note(TASK_PATH, "Two.").with_task_status("todo").with_link("blocks", "areas/none.html"),
    ]);
    sandbox.write(
        "areas/wide.html",
        [0xfeff]
            .into_iter()
            .chain(build_note("", "Three.").to_html().encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>(),
    );
    sandbox.write("areas/cut.html", "<article>");
    sandbox.commit_all();
    let output = sandbox.run(&["doctor"]);
    let head = sandbox.get_head();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{stdout}");
    for part in ["cut short", "UTF-16", "2027-01-01T00:00:00Z", "none.html dangles", "4 problems"] {
        assert!(stdout.contains(part), "{stdout}");
    }
    assert!(String::from_utf8(sandbox.run(&["doctor", "--fix"]).stdout).unwrap().contains("1 problem."));
    assert_eq!(sandbox.run_git(&["rev-parse", "HEAD~"]), head);
    assert_eq!(
        [sandbox.read("areas/offset.html"), sandbox.read("areas/wide.html"), sandbox.read("areas/cut.html")],
        [build_note("", "One.").to_html(), build_note("", "Three.").to_html(), "<article>".into()]
    );
}
