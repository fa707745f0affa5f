//! Folding duplicates and flagging contradictions.

use dormouse::domain::format::{Link, LinkRelation};

use crate::support::{Answer, Note, Sandbox, build_note, format_day};

fn build_fact(file_stem: &str, claim: &str) -> Note {
    build_note(&format!("areas/ops/{file_stem}.html"), claim)
}

fn list_contradicted_paths(sandbox: &Sandbox, file_stem: &str) -> Vec<String> {
    sandbox
        .read_memory(&format!("areas/ops/{file_stem}.html"))
        .list_link_targets(LinkRelation::Contradicts)
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_more_important_duplicate_survives_and_inherits() {
    let minor =
        build_fact("minor", "Cron rebuilds the index.").with_meta("tag", "search").with_entity("service:Indexer");
    let sandbox = Sandbox::with_notes([
        minor.with_link("caused-by", "areas/ops/cause.html"),
        build_fact("major", "The index is rebuilt by cron.").with_meta("importance", 7).with_created_at(&format_day(0)),
        build_fact("cause", "Deletes leave gaps."),
    ]);
    sandbox.run_cycle(1);
    let archived = "archive/2027/areas/ops/minor.html";
    assert_eq!(sandbox.read_memory(archived).get_successor_path(), Some("areas/ops/major.html"));
    let survivor = sandbox.read_memory("areas/ops/major.html");
    assert_eq!(survivor.tags[..], ["search"]);
    assert_eq!(Vec::from_iter(survivor.list_spellings(&survivor.entities[0])), ["service:Indexer"]);
    assert_eq!(
        survivor.links[..],
        [Link::new(LinkRelation::Supersedes, archived), Link::new(LinkRelation::CausedBy, "areas/ops/cause.html")]
    );
    sandbox.assert_cycle_commits_nothing(1);
}

#[test]
fn a_protected_memory_is_not_folded_into_an_ordinary_one_and_no_text_is_lost() {
    let sandbox = Sandbox::with_notes([
        build_fact("rule", "Squash the commits.").with_type("user_preference").with_meta("importance", 3),
        build_fact("rule-echo", "Squash commits!").with_meta("importance", 7),
        build_fact("brief", "Invoices go out monthly.").with_meta("importance", 7),
        build_fact("full", "Invoices go out monthly.").with_body("Finance signs them."),
    ]);
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("archive"), ["archive/2027/areas/ops/rule-echo.html"]);
}

#[test]
fn similar_but_different_memories_are_not_folded() {
    let pairs = [
        [build_fact("name-a", "Ana approved the budget."), build_fact("name-b", "Ben approved the budget.")],
        [build_fact("date-a", "The lease ends on 2027-03-01."), build_fact("date-b", "The lease ends on 2027-01-03.")],
        [build_fact("not-a", "Retrying is safe."), build_fact("not-b", "Retrying isn’t safe.")],
        [
            build_fact("body-a", "The cache is capped.").with_body("The cap is 900."),
            build_fact("body-b", "The cache is capped.").with_body("The cap is 1200."),
        ],
        [build_fact("ru-a", "Сервер доступен."), build_fact("ru-b", "Сервер не доступен.")],
    ];
    let differently_scoped_notes = [
        build_note("projects/a/tests.html", "Tests run with nextest."),
        build_note("projects/b/tests.html", "Tests run with nextest!"),
        build_fact("day-a", "The deploy failed.").with_type("episodic"),
        build_fact("day-b", "The deploy failed!").with_type("episodic").with_created_at(&format_day(1)),
        build_fact("until-a", "The office is shut.").with_meta("valid-until", format_day(20)),
        build_fact("until-b", "The office is shut!"),
    ];
    let sandbox = Sandbox::with_notes(pairs.into_iter().flatten().chain(differently_scoped_notes));
    sandbox.run_cycle(2);
    assert_eq!(sandbox.list_files("archive"), [""; 0]);
    for pair in ["date", "not", "body", "ru"] {
        assert_eq!(list_contradicted_paths(&sandbox, &format!("{pair}-a")), [format!("areas/ops/{pair}-b.html")]);
        assert_eq!(list_contradicted_paths(&sandbox, &format!("{pair}-b")), [format!("areas/ops/{pair}-a.html")]);
    }
    assert_eq!(sandbox.list_open_questions().len(), 4);
    sandbox.assert_cycle_commits_nothing(2);
}

#[test]
fn code_counts_although_the_claim_leaves_it_out() {
    let sandbox = Sandbox::new();
    for size in ["64", "128"] {
        let template = build_fact(size, "The pool size is CODE now.");
        sandbox.write(
            &template.path,
            template.to_html().replace("CODE now.</mark>", &format!("<code>{size}</code> now.</mark>")),
        );
    }
    sandbox.commit_all();
    sandbox.run_cycle(1);
    assert_eq!(list_contradicted_paths(&sandbox, "64"), ["areas/ops/128.html"]);
    assert!(sandbox.list_open_questions()[0].text.contains("is 128 now"));
}

#[test]
fn compatible_statements_are_not_contradictions() {
    let readings =
        (1..=5).map(|number| build_fact(&format!("reading-{number}"), &format!("The queue depth was {number}00.")));
    let sandbox = Sandbox::with_notes(readings.chain([
        build_fact("mon", "The build took 5 minutes.").with_type("episodic"),
        build_fact("tue", "The build took 9 minutes.").with_type("episodic").with_created_at(&format_day(1)),
        build_fact("api", "The timeout is 5 seconds.").with_entity("service:api"),
        build_fact("web", "The timeout is 9 seconds.").with_entity("service:web"),
        build_fact("was", "The rate is 19%.").with_meta("valid-until", format_day(9)),
        build_fact("will", "The rate is 21%.").with_meta("valid-from", format_day(9)),
        build_note("projects/a/port.html", "The port is 80."),
        build_note("projects/b/port.html", "The port is 81."),
    ]));
    sandbox.run_cycle(2);
    assert_eq!(sandbox.list_open_questions(), []);
    assert!(sandbox.list_files(".").iter().all(|path| !sandbox.read(path).contains("memhtml-contradicts")));
}

#[test]
fn answers_resolve_contradictions() {
    let sandbox = Sandbox::with_notes([
        build_fact("z-old", "The pool ceiling is 64."),
        build_fact("a-new", "The pool ceiling is 128.").with_created_at(&format_day(1)),
        build_fact("on", "Caching is enabled."),
        build_fact("off", "Caching is disabled."),
    ]);
    sandbox.run_cycle(2);
    for question in sandbox.list_open_questions() {
        let is_replacement = question.text.starts_with("Does “The pool ceiling is 128.” replace");
        sandbox.answer_question(&question, if is_replacement { Answer::Yes } else { Answer::No }, 2);
    }
    sandbox.run_cycle(3);
    assert_eq!(sandbox.list_files("archive"), ["archive/2027/areas/ops/z-old.html"]);
    assert_eq!(
        sandbox.read_memory("archive/2027/areas/ops/z-old.html").get_successor_path(),
        Some("areas/ops/a-new.html")
    );
    assert!(["a-new", "on", "off"].iter().all(|file_stem| list_contradicted_paths(&sandbox, file_stem).is_empty()));
    assert_eq!(sandbox.list_open_questions(), []);
    sandbox.assert_cycle_commits_nothing(3);
}

#[test]
fn a_repeated_fact_is_as_new_as_its_repetition() {
    let sandbox = Sandbox::with_notes([
        build_fact("first", "Caching is enabled."),
        build_fact("second", "Caching is disabled.").with_created_at(&format_day(1)),
        build_fact("third", "Caching is enabled!").with_created_at(&format_day(2)),
    ]);
    sandbox.run_cycle(3);
    assert_eq!(sandbox.list_open_questions()[0].evidence, ["areas/ops/first.html", "areas/ops/second.html"]);
}

#[test]
fn one_text_under_two_entities_is_a_question() {
    let sandbox = Sandbox::with_notes([
        build_fact("a", "It needs a restart.").with_entity("service:api"),
        build_fact("b", "It needs a restart!").with_entity("service:web"),
    ]);
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("archive"), [""; 0]);
    sandbox.answer_question(&sandbox.list_open_questions()[0], Answer::Yes, 2);
    sandbox.run_cycle(2);
    assert_eq!(sandbox.read_memory("areas/ops/a.html").entities[..], ["service:api", "service:web"]);
}

#[test]
fn a_hundred_repetitions_leave_one_record() {
    let build_repetition =
        |number: usize| build_fact(&format!("{number:03}"), &format!("Backups start at noon{}", "!".repeat(number)));
    let sandbox = Sandbox::with_notes((0..100).map(build_repetition));
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("areas/ops"), ["areas/ops/000.html"]);
    sandbox.assert_cycle_commits_nothing(1);
}

#[test]
fn undone_folds_and_links_are_not_made_again() {
    let duplicate_claims = ["Logs go to Loki.", "Logs go to Loki!", "The logs go to Loki."];
    let notes = duplicate_claims.iter().zip(["a", "b", "c"]).map(|(claim, file_stem)| build_fact(file_stem, claim));
    let sandbox = Sandbox::with_notes(
        notes.chain([build_fact("on", "Caching is enabled."), build_fact("off", "Caching is disabled.")]),
    );
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("archive").len(), 2);
    assert_eq!(list_contradicted_paths(&sandbox, "on").len(), 1);
    sandbox.run_successfully(&["undo", "--now", &format_day(1)]);
    sandbox.run_cycle(2);
    assert_eq!(sandbox.list_files("archive").len(), 0);
    assert_eq!(list_contradicted_paths(&sandbox, "on").len(), 0);
}

#[test]
fn the_survivor_inherits_the_uses_of_its_duplicates() {
    let sandbox = Sandbox::with_notes([
        build_fact("kept", "Logs go to Loki.").with_meta("importance", 6),
        build_fact("used", "Logs go to Loki!"),
    ]);
    let store = sandbox.open_store();
    let used_at = format_day(0).parse().unwrap();
    store.open_state_db().unwrap().record_use(&sandbox.read_memory("areas/ops/used.html"), used_at).unwrap();
    sandbox.run_cycle(1);
    assert_eq!(
        store
            .load_use_times(&store.open_fresh_index().unwrap(), &[&sandbox.read_memory("areas/ops/kept.html")])
            .unwrap(),
        [[used_at]]
    );
}

#[test]
fn a_memory_placed_today_is_deduplicated_on_the_next_day() {
    let sandbox =
        Sandbox::with_notes([build_note("projects/shop/a.html", "Logs go to Loki.").with_meta("importance", 6)]);
    let placed_note = build_note("projects/shop/b.html", "Logs go to Loki!");
    sandbox.write(
        &placed_note.path,
        placed_note.to_html().replace("</head>", "<meta name=\"dormouse-placed\" content=\"2027-01-02\">\n</head>"),
    );
    sandbox.commit_all();
    sandbox.run_cycle(1);
    assert!(sandbox.exists(&placed_note.path));
    sandbox.run_cycle(2);
    assert!(!sandbox.exists(&placed_note.path));
}
