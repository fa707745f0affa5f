//! Entity resolution: merging and splitting the spellings of a name.

use dormouse::domain::decisions;

use crate::support::{Answer, Note, Sandbox, build_note, format_day};

fn build_person_note(file_stem: &str, name: &str) -> Note {
    build_note(&format!("areas/team/{file_stem}.html"), &format!("Note {file_stem}."))
        .with_entity(&format!("person:{name}"))
}

fn read_person_names(sandbox: &Sandbox, file_stem: &str) -> String {
    sandbox.read_memory(&format!("areas/team/{file_stem}.html")).entities.join(" and ").replace("person:", "")
}

#[test]
fn four_unambiguous_forms_give_one_person_file_with_aliases() {
    let spellings = [("a", "Nadia Kowal"), ("b", "Kowal, Nadia"), ("c", "N. Kowal"), ("d", "@nkowal")];
    let task =
        build_note("areas/team/tasks/call.html", "Call her.").with_task_status("todo").with_entity("person:N. Kowal");
    let sandbox = Sandbox::with_notes(
        spellings.map(|(file_stem, name)| build_person_note(file_stem, name)).into_iter().chain([task.clone()]),
    );
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("resources/people"), ["resources/people/nadia-kowal.html"]);
    let page = sandbox.read("resources/people/nadia-kowal.html");
    for (file_stem, name) in spellings {
        let memory = sandbox.read_memory(&format!("areas/team/{file_stem}.html"));
        assert_eq!(memory.entities[..], ["person:nadia kowal"]);
        assert_eq!(Vec::from_iter(memory.list_spellings("person:nadia kowal")), [format!("person:{name}")]);
        assert!(page.contains(name), "{name}");
    }
    assert_eq!(sandbox.read(&task.path), task.to_html());
    sandbox.assert_cycle_commits_nothing(1);
}

#[test]
fn a_merge_is_reverted_when_a_second_person_matches_and_an_answer_resolves_it() {
    let sandbox =
        Sandbox::with_notes([build_person_note("full", "Nadia Kowal"), build_person_note("short", "N. Kowal")]);
    sandbox.run_cycle(1);
    assert_eq!(read_person_names(&sandbox, "short"), "nadia kowal");

    sandbox.commit_notes([build_person_note("other", "Norbert Kowal")]);
    sandbox.run_cycle(2);
    assert_eq!(read_person_names(&sandbox, "short"), "n. kowal");
    sandbox.assert_cycle_commits_nothing(2);
    let find_question =
        |name: &str| sandbox.list_open_questions().into_iter().find(|question| question.text.contains(name));

    sandbox.answer_question(&find_question("Nadia Kowal").unwrap(), Answer::No, 2);
    sandbox.run_cycle(3);
    assert_eq!(read_person_names(&sandbox, "short"), "n. kowal", "a no to one candidate is not a yes to the other");
    assert!(find_question("Nadia Kowal").is_none());

    sandbox.answer_question(&find_question("Norbert Kowal").unwrap(), Answer::Yes, 2);
    sandbox.run_cycle(4);
    assert_eq!(
        [read_person_names(&sandbox, "short"), read_person_names(&sandbox, "full")],
        ["norbert kowal", "nadia kowal"]
    );
    assert_eq!(sandbox.list_open_questions(), []);
    sandbox.assert_cycle_commits_nothing(4);
}

#[test]
fn split_takes_effect_at_once_and_lasts() {
    let two_spellings_note = build_person_note("both", "Bob Quill").with_entity("person:Quill, Bob");
    let sandbox = Sandbox::with_notes([
        build_person_note("a", "Robert Quill"),
        build_person_note("b", "R. Quill"),
        build_person_note("c", "Quill, Robert"),
        two_spellings_note,
    ]);
    sandbox.run_cycle(1);
    assert_eq!(read_person_names(&sandbox, "both"), "robert quill");

    sandbox.run_successfully(&["split", "R. Quill", "--now", &format_day(1)]);
    assert_eq!([read_person_names(&sandbox, "b"), read_person_names(&sandbox, "c")], ["r. quill", "robert quill"]);
    assert!(sandbox.exists("resources/people/r-quill.html"));
    assert!(sandbox.run_expecting_failure(1, &["split", "person:R. Quill"]).contains("not merged"));
    assert!(sandbox.run_expecting_failure(1, &["split", "person:Nobody"]).contains("no memory was written"));

    sandbox.run_successfully(&["split", "person:Robert Quill", "--now", &format_day(1)]);
    assert_eq!(
        [read_person_names(&sandbox, "both"), read_person_names(&sandbox, "c")],
        ["bob quill and quill, bob", "quill, robert"]
    );
    sandbox.assert_cycle_commits_nothing(2);
    assert_eq!(sandbox.list_open_questions(), []);
    assert!(!sandbox.read(decisions::FILE_PATH).contains("quill"));
}

#[test]
fn the_canonical_name_stays_when_another_spelling_becomes_commoner() {
    let sandbox = Sandbox::with_notes([build_person_note("a", "Zoe Mueller")]);
    sandbox.run_cycle(1);
    sandbox.commit_notes(["b", "c", "d"].map(|file_stem| build_person_note(file_stem, "Zoë Müller")));
    sandbox.run_cycle(2);
    assert_eq!([read_person_names(&sandbox, "a"), read_person_names(&sandbox, "b")], ["zoe mueller"; 2]);
}

#[test]
fn a_page_declares_aliases_and_a_fact_about_two_people_does_not() {
    let page = build_note("resources/people/ines-moro.html", "Ines Moro.")
        .with_entity("person:Ines Moro")
        .with_meta("alias", "The Potter");
    let meeting = build_note("resources/people/met.html", "Ines met Tomasz.")
        .with_entity("person:Ines Moro")
        .with_entity("person:Tomasz");
    let sandbox = Sandbox::with_notes([
        page,
        meeting.with_meta("alias", "Tom"),
        build_person_note("a", "the potter"),
        build_person_note("b", "Tomasz"),
        build_person_note("c", "Tom"),
    ]);
    sandbox.run_cycle(1);
    assert_eq!(["a", "b", "c"].map(|file_stem| read_person_names(&sandbox, file_stem)), ["ines moro", "tomasz", "tom"]);
    sandbox.assert_cycle_commits_nothing(1);
}

#[test]
fn archiving_the_full_name_changes_no_verdict() {
    let sandbox = Sandbox::with_notes([
        build_person_note("full", "Nadia Kowal").into_unimportant_episode(),
        build_person_note("short", "N. Kowal"),
    ]);
    sandbox.run_cycle(40);
    sandbox.run_cycle(80);
    assert!(!sandbox.exists("areas/team/full.html"));
    sandbox.assert_cycle_commits_nothing(80);
    assert_eq!(read_person_names(&sandbox, "short"), "nadia kowal");
}

#[test]
fn an_undone_merge_is_not_made_again() {
    let sandbox =
        Sandbox::with_notes([build_person_note("full", "Nadia Kowal"), build_person_note("short", "N. Kowal")]);
    sandbox.run_cycle(1);
    sandbox.run_successfully(&["undo", "--now", &format_day(1)]);
    sandbox.run_cycle(2);
    assert_eq!(
        [read_person_names(&sandbox, "full"), read_person_names(&sandbox, "short")],
        ["Nadia Kowal", "N. Kowal"]
    );
}
