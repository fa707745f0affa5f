//! The person-files phase: one generated page for each person.

use crate::support::full_cycle_fixture::{FACT_PATH, PERSON_PAGE_PATH};
use crate::support::{Note, Sandbox, build_note, format_day};

fn build_person_note(path: &str, claim: &str, name: &str) -> Note {
    build_note(path, claim).with_entity(&format!("person:{name}"))
}

fn build_memhtml_stub(path: &str, name: &str) -> Note {
    build_person_note(path, &format!("{name} appears in this agent's memory."), name).with_meta("author", "agent:sleep")
}

#[test]
fn a_page_has_names_dates_facts_related_people_and_tasks() {
    let sandbox = Sandbox::with_notes([
        build_person_note(FACT_PATH, "Ines fires the <big> kiln.", "Ines Moro").with_meta("importance", 9),
        build_person_note("areas/met.html", "Ines met Tomasz.", "Moro, Ines")
            .with_entity("person:Tomasz Wren")
            .with_created_at(&format_day(9)),
        build_person_note("areas/tasks/ring.html", "Ring Ines.", "INES MORO").with_task_status("todo"),
        build_person_note("areas/nobody.html", "Nobody came.", " "),
    ]);
    sandbox.run_cycle(10);
    let page = sandbox.read(PERSON_PAGE_PATH);
    for part in [
        "<title>Ines Moro</title>",
        "Also written as: Moro, Ines",
        "last seen <time datetime=\"2027-01-10\">",
        "<a href=\"/areas/team/kiln.html\">Ines fires the &lt;big&gt; kiln.</a>",
        "tomasz-wren.html\">Tomasz Wren</a> (1 memory)",
        "Ring Ines.</a> (todo)",
    ] {
        assert!(page.contains(part), "{part}: {page}");
    }
    assert_eq!(page.matches("memhtml-entity").count(), 1);
    assert_eq!(sandbox.read("areas/met.html").matches("memhtml-about-person").count(), 2);
    assert_eq!(sandbox.list_files("resources/people").len(), 2);
}

#[test]
fn a_page_stays_short_however_often_a_person_appears() {
    let sandbox = Sandbox::with_notes((0..150).map(|index| {
        build_person_note(&format!("areas/{index}.html"), &format!("Firing {index} went well."), "Ines Moro")
            .with_type("episodic")
    }));
    sandbox.run_cycle(0);
    assert!(sandbox.read(PERSON_PAGE_PATH).contains("appears in 150 memories"));
    assert!(sandbox.read(PERSON_PAGE_PATH).matches("<li").count() < 30);
}

#[test]
fn names_in_any_script_get_a_file_each_and_nfc_and_nfd_share_one() {
    let names = ["王伟", "李娜", "สมชาย", "محمد", "Иван", "Zo\u{eb} Lind", "Zoe\u{308} Lind"];
    let sandbox = Sandbox::with_notes(names.iter().enumerate().map(|(index, name)| {
        build_person_note(&format!("areas/{index}.html"), &format!("Seat {index} is taken."), name)
    }));
    sandbox.run_cycle(0);
    assert_eq!(
        sandbox.list_files("resources/people"),
        ["zoe-lind", "иван", "محمد", "สมชาย", "李娜", "王伟"].map(|slug| format!("resources/people/{slug}.html"))
    );
}

#[test]
fn an_ordinary_fact_at_the_pages_path_is_not_taken_for_it() {
    let sandbox = Sandbox::with_notes([build_person_note(PERSON_PAGE_PATH, "Ines is left-handed.", "Ines Moro")]);
    sandbox.run_cycle(0);
    assert!(sandbox.read(PERSON_PAGE_PATH).contains("<article>\n<p><mark>Ines is left-handed.</mark></p>\n</article>"));
    assert!(sandbox.read("resources/people/ines-moro-2.html").contains("Ines is left-handed."));
}

#[test]
fn memhtmls_stubs_are_adopted_and_a_second_one_is_superseded() {
    let duplicate_page_path = "resources/people/moro-ines.html";
    let sandbox = Sandbox::with_notes([
        build_person_note(FACT_PATH, "Ines fires the kiln.", "Ines Moro"),
        build_person_note("areas/rota.html", "The rota has her on Mondays.", "Moro, Ines")
            .with_link("about-person", duplicate_page_path),
        build_memhtml_stub(PERSON_PAGE_PATH, "Ines Moro"),
        build_memhtml_stub(duplicate_page_path, "Moro, Ines"),
    ]);
    sandbox.run_cycle(0);
    assert_eq!(sandbox.list_files("resources/people"), [PERSON_PAGE_PATH]);
    assert!(sandbox.read(PERSON_PAGE_PATH).contains("appears in 2 memories"));
    assert!(!sandbox.read(PERSON_PAGE_PATH).contains("this agent's memory"));
    assert!(sandbox.read("areas/rota.html").contains(PERSON_PAGE_PATH));
    assert!(!sandbox.read("areas/rota.html").contains(duplicate_page_path));
    sandbox.assert_cycle_commits_nothing(0);
}

#[test]
fn text_that_a_person_added_anywhere_survives() {
    let sandbox = Sandbox::with_notes([build_person_note(FACT_PATH, "Ines fires the kiln.", "Ines Moro")]);
    sandbox.run_cycle(0);
    let additions = [
        ("</article>", "<p>Below.</p></article>"),
        ("</ul>", "<li>In a list.</li></ul>"),
        ("</section>", "Loose words.</section>"),
        ("</mark>", "</mark> In the lead."),
        ("<title>Ines Moro", "<title>Our potter"),
    ];
    let mut edited_page = sandbox.read(PERSON_PAGE_PATH);
    for (old, new) in additions {
        edited_page = edited_page.replacen(old, new, 1);
    }
    sandbox.write(PERSON_PAGE_PATH, edited_page);
    for day in 1..3 {
        sandbox.commit_notes([build_person_note(
            &format!("areas/{day}.html"),
            &format!("Ines sold {day} jugs."),
            "Ines Moro",
        )
        .with_type("episodic")]);
        sandbox.run_cycle(day);
    }
    let page = sandbox.read(PERSON_PAGE_PATH);
    for text in
        ["Below.", "In a list.", "Loose words.", "In the lead.", "<title>Our potter", "<mark>", "appears in 3 memories"]
    {
        assert_eq!(page.matches(text).count(), 1, "{text}: {page}");
    }
    sandbox.run_successfully(&["doctor"]);
    sandbox.assert_cycle_commits_nothing(3);
}
