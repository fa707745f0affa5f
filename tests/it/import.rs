//! Markdown directories, imported by the `import` command and by cycles.

use std::path::Path;

use dormouse::domain::format::{Link, LinkRelation, MemoryType, meta};
use dormouse::util::time::Zone;

use crate::support::server::Server;
use crate::support::sources::{build_fake_token, get_consolidation_report, read_files_recursively};
use crate::support::{EPOCH, Sandbox, build_note, wait_until};

fn import_fixture(tool: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/markdown").join(tool);
    let run_import = || sandbox.run_json(&["import", directory.to_str().unwrap()]);
    assert_eq!(run_import()["failed"], serde_json::json!([]));
    assert!(run_import()["commit"].is_null(), "importing again adds nothing");
    assert!(sandbox.list_facts().iter().all(|fact| fact.memhtml_warning.is_none()));
    sandbox.assert_clean();
    sandbox
}

fn create_store_with_markdown_source(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DORMOUSE_SOURCES__MARKDOWN", "~/notes");
    for (name, text) in files {
        sandbox.write_home_file(&format!("notes/{name}"), text);
    }
    sandbox
}

#[test]
fn claude_code_notes_keep_all_their_text_and_the_index_is_no_fact() {
    let sandbox = import_fixture("claude/memory");
    assert_eq!(sandbox.list_facts().len(), 3, "{:?}", sandbox.list_claims());
    let release = sandbox.find_fact("Support is thin");
    assert_eq!(release.memory.claim, "Releases go out on Tuesdays: see issue #42");
    assert_eq!(release.memory.created.to_string(), "2026-08-04T09:30:00Z");
    for text in [
        "Announce Tomás after lunch",
        "git tag -s \"v$N\"  && echo '<done>'",
        "Freeze Ship watch the dashboard",
        "reviewer Inès",
    ] {
        assert!(release.text.contains(text), "{text} in {}", release.text);
    }
    let rule = sandbox.find_fact("a mock hid").memory;
    assert_eq!(rule.kind, MemoryType::UserPreference);
    assert_eq!(rule.created.to_string().as_str(), "2026-07-01T06:00:00Z");
    assert_eq!(rule.links[..], [Link::new(LinkRelation::RelatesTo, release.memory.path)]);
    sandbox.find_fact("kiln-02");
}

#[test]
fn openclaw_entries_are_split_and_its_diaries_and_copies_left_out() {
    let sandbox = import_fixture("openclaw");
    let claims = [
        "Backups run on Sundays.",
        "Prefers short answers.",
        "The boiler is serviced each October.",
        "The spare key is with the neighbour.",
        "To restore one:",
    ];
    assert_eq!(sandbox.list_claims(), claims);
    let daily = sandbox.find_fact("restic restore latest").memory;
    assert_eq!(daily.kind, MemoryType::Episodic);
    assert_eq!(daily.get_effective_time().to_date(&Zone::UTC).to_string().as_str(), "2026-05-28");
    assert_eq!(sandbox.find_fact("boiler").memory.importance, 7);
    assert_eq!(sandbox.find_fact("short answers").memory.created.to_date(&Zone::UTC).to_string(), "2026-03-01");
    assert_eq!(sandbox.list_files("archive").len(), 1, "the superseded preference");
    assert!(!sandbox.contains_text("dreamt"));
}

#[test]
fn basic_memory_relations_and_people_are_mapped() {
    let sandbox = import_fixture("basic-memory");
    let ada = sandbox.find_fact("Cycles to work").memory;
    let team = sandbox.find_fact("meets on Mondays").memory;
    assert_eq!(ada.entities[..], ["person:Ada Okoro"]);
    assert_eq!(ada.tags[..], ["team", "design", "person", "travel"]);
    assert_eq!(ada.links[..], [Link::new(LinkRelation::PartOf, team.path)]);
    assert_eq!(team.title, "Design team");
}

#[test]
fn obsidian_aliases_resolve_links_and_html_stays_text() {
    let sandbox = import_fixture("obsidian");
    let kiln = sandbox.find_fact("soft brick");
    assert_eq!(kiln.memory.list_meta_values(meta::ALIAS).collect::<Vec<_>>(), ["The kiln", "窯"]);
    assert_eq!(kiln.memory.links.len(), 2);
    assert_eq!(kiln.memory.created.to_date(&Zone::UTC).to_string().as_str(), "2026-03-03");
    assert!(kiln.text.contains("<script>alert(1)</script>"));
    assert!(kiln.text.contains("Grade 26."));
    assert!(!sandbox.read(&kiln.memory.path).contains("href=\"javascript"));
    assert_eq!(
        sandbox.find_fact("first course").memory.links[..],
        [Link::new(LinkRelation::RelatesTo, kiln.memory.path)]
    );
}

#[test]
fn letta_notes_take_their_dates_from_git() {
    assert_eq!(import_fixture("letta").find_fact("pottery studio").memory.kind, MemoryType::UserPreference);
    let sandbox = Sandbox::new();
    let file = sandbox.write_home_file("agent/system/human.md", "---\ndescription: The user\n---\nNoor throws pots.\n");
    let directory = file.parent().unwrap().parent().unwrap().to_str().unwrap();
    for command in
        [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Remember", "--date", "2025-06-07T08:00:00Z"]]
    {
        sandbox.run_git(&[&["-C", directory], command].concat());
    }
    sandbox.run_successfully(&["import", directory]);
    assert_eq!(sandbox.find_fact("Noor").memory.created.to_string(), "2025-06-07T08:00:00Z");
}

#[test]
fn a_note_saved_another_way_is_the_same_note() {
    let plain = "---\ntitle: Café\ntags: [food]\ncreated: 2026-03-04\n---\n- The café opens at nine.\n";
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        plain.replace('\n', "\r\n"),
        format!("\u{feff}\n{plain}"),
        plain.replace('é', "e\u{301}"),
        plain.replace(' ', "\u{a0}"),
    ];
    let sandbox = create_store_with_markdown_source(&[("cafe.md", plain)]);
    sandbox.run_successfully(&["import", "notes"]);
    for bytes in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        sandbox.write_home_file("notes/cafe.md", &bytes);
        assert_eq!(sandbox.run_json(&["import", "notes"])["unchanged"], 1, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_changed_note_supersedes_its_old_version_and_can_change_back() {
    let sandbox =
        create_store_with_markdown_source(&[("port.md", "The port is 80."), ("guide.md", "Read [[port]] first.")]);
    sandbox.run_cycle(0);
    for (day, port) in [(1, "8080"), (2, "80")] {
        sandbox.write_home_file("notes/port.md", format!("The port is {port}."));
        sandbox.run_cycle(day);
        sandbox.assert_cycle_commits_nothing(day);
        let current = sandbox.find_fact("The port is").memory;
        assert_eq!(current.claim, format!("The port is {port}."));
        assert!(
            sandbox.read(current.list_link_targets(LinkRelation::Supersedes).next().unwrap()).contains(&current.path)
        );
        assert_eq!(
            sandbox.find_fact("Read port").memory.links[..],
            [Link::new(LinkRelation::RelatesTo, &current.path)]
        );
    }
    assert_eq!(sandbox.list_files("archive").len(), 2);
}

#[test]
fn only_the_entry_that_changed_is_superseded_and_a_removed_one_stays() {
    let sandbox = create_store_with_markdown_source(&[(
        "MEMORY.md",
        "- The gym opens at six.\n- Bins go out on Monday.\n- The cat eats twice a day.\n",
    )]);
    sandbox.run_successfully(&["import", "notes"]);
    sandbox.write_home_file(
        "notes/MEMORY.md",
        "- Rent is due on the first.\n- The gym opens at seven.\n- Bins go out on Monday.\n",
    );
    let report = sandbox.run_json(&["import", "notes"]);
    assert_eq!([&report["imported"], &report["superseded"], &report["unchanged"]], [1, 1, 1]);
    assert_eq!(
        sandbox.list_claims(),
        ["Bins go out on Monday.", "Rent is due on the first.", "The cat eats twice a day.", "The gym opens at seven."]
    );
}

#[test]
fn new_tags_a_rename_and_an_edit_in_the_store_make_no_duplicate() {
    let sandbox = create_store_with_markdown_source(&[
        ("a.md", "The shed roof leaks in heavy rain."),
        ("b.md", "The gate squeaks."),
    ]);
    sandbox.run_successfully(&["import", "notes"]);
    let gate = sandbox.find_fact("squeaks").memory.path;
    sandbox.write(&gate, sandbox.read(&gate).replace("squeaks", "was oiled"));
    sandbox.commit_all();
    sandbox.write_home_file("notes/b.md", "---\ntags: garden\n---\nThe gate squeaks.");
    std::fs::rename(sandbox.home.path().join("notes/a.md"), sandbox.home.path().join("notes/shed.md")).unwrap();
    sandbox.run_successfully(&["import", "notes"]);
    assert_eq!(sandbox.list_facts().len(), 2);
    assert_eq!(sandbox.find_fact("was oiled").memory.tags[..], ["garden"]);
    assert_eq!(sandbox.find_fact("roof").memory.title, "shed");
}

#[test]
fn directories_with_the_same_file_names_do_not_supersede_each_other() {
    let sandbox = Sandbox::new();
    for (project, text) in [("one", "Tests use pytest."), ("two", "Tests use cargo.")] {
        sandbox.write_home_file(&format!("{project}/memory/testing.md"), text);
        sandbox.run_successfully(&["import", &format!("{project}/memory"), "--workspace", project]);
    }
    assert_eq!(sandbox.list_files("projects"), ["projects/one/testing.html", "projects/two/testing.html"]);
}

#[test]
fn notes_that_cannot_be_read_are_named_and_no_cycle_touches_a_source() {
    let oversized_text = "x".repeat(1024 * 1024);
    let deeply_nested_text = ">".repeat(2000) + " deep";
    let sandbox = create_store_with_markdown_source(&[
        ("good.md", "---\ncreated: 01/02/2026\n---\nThe well is forty metres deep."),
        ("broken.md", "---\ntitle: [unclosed\ntags: a\n---\nText."),
        ("unclosed.md", "---\ntitle: Cut\nText."),
        ("poison.md", &oversized_text),
        ("deep.md", &deeply_nested_text),
    ]);
    sandbox.write_home_file("notes/legacy.md", b"Caf\xe9");
    let read_outside_files = || {
        read_files_recursively(sandbox.home.path())
            .into_iter()
            .filter(|(file, _)| !file.starts_with(&sandbox.root))
            .collect::<Vec<_>>()
    };
    let before = read_outside_files();
    assert!(sandbox.run_successfully(&["import", "notes", "--dry-run"]).contains("\"01/02/2026\", is kept as text"));
    assert_eq!(sandbox.list_claims(), [""; 0]);
    let skipped_files = get_consolidation_report(&sandbox.run_cycle(0))["left_alone"].to_string();
    for name in ["broken.md", "unclosed.md", "poison.md", "deep.md", "legacy.md"] {
        assert!(skipped_files.contains(name), "{name} in {skipped_files}");
    }
    assert!(sandbox.find_fact("forty metres").text.contains("01/02/2026"));
    for day in 1..30 {
        sandbox.assert_cycle_commits_nothing(day);
    }
    assert!(read_outside_files() == before, "a cycle wrote outside the store");
    assert!(sandbox.run_expecting_failure(2, &["import", "absent"]).contains("absent"));
}

#[test]
fn a_changed_note_waits_while_a_task_links_to_its_memory() {
    let sandbox = create_store_with_markdown_source(&[("port.md", "The port is 80.")]);
    sandbox.run_cycle(0);
    let old_path = sandbox.find_fact("port is").memory.path;
    sandbox.commit_notes([build_note("areas/inbox/tasks/t.html", "Open the firewall.")
        .with_task_status("todo")
        .with_link("relates-to", &old_path)]);
    sandbox.write_home_file("notes/port.md", "The port is 8080.");
    sandbox.write_home_file("notes/guide.md", "Read [[port]] first.");
    assert_eq!(get_consolidation_report(&sandbox.run_cycle(1))["left_alone"][0]["path"], old_path);
    assert_eq!(sandbox.run_json(&["import", "notes"])["superseded"], 1);
}

#[test]
fn credentials_in_notes_and_their_names_never_reach_the_store() {
    let token = build_fake_token();
    let text =
        format!("---\npassword: swordfish\nnote: {token}\n---\nPush with {token} or {}.", token.replace('_', "\\_"));
    let sandbox = create_store_with_markdown_source(&[(&format!("{token}.md"), &text)]);
    sandbox.run_successfully(&["import", "notes"]);
    sandbox.find_fact("Push with [REDACTED]");
    assert!(!sandbox.contains_text(&token[4..]));
    assert!(!sandbox.contains_text("swordfish"));
}

#[test]
fn the_daemon_follows_a_configured_directory() {
    let sandbox = create_store_with_markdown_source(&[("a.md", "The pump is in the cellar.")]);
    let has_resource = |path: &str| sandbox.list_files("resources").iter().any(|file| file.ends_with(path));
    let _daemon = Server::start(&sandbox, EPOCH);
    wait_until("the first note is in", || has_resource("/a.html"));
    sandbox.write_home_file("notes/b.md", "The fuse box is in the hall.");
    wait_until("the second note is in", || has_resource("/b.html"));
}

#[test]
fn names_in_any_script_get_their_own_files() {
    let sandbox = create_store_with_markdown_source(
        &["窯", "เตาเผา", "فرن", "печь"]
            .map(|name| (format!("{name}.md"), name))
            .each_ref()
            .map(|(file, text)| (file.as_str(), *text)),
    );
    sandbox.run_successfully(&["import", "notes", "--workspace", "kiln"]);
    assert_eq!(
        sandbox.list_files("projects"),
        ["печь", "فرن", "เตาเผา", "窯"].map(|name| format!("projects/kiln/{name}.html"))
    );
}
