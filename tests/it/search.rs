//! `search`: matching, filters and ranking, and the recall check on commits.

use dormouse::curation::phases::{self, Phase, PhasePlan, PlanFunction};
use dormouse::domain::change::{Action, Change};
use dormouse::domain::commit_source::PhaseId;
use dormouse::domain::format::{Edit, meta};
use dormouse::ops::cycle::Cycle;
use dormouse::ops::search::{Filter, search_memories};
use serde_json::json;

use crate::support::sample_notes::{BACKUP_CLAIMS, build_episodes, build_unrelated_notes};
use crate::support::search::get_column;
use crate::support::sources::build_message_event;
use crate::support::{EPOCH, Note, Sandbox, build_note, format_day};

const NO_HITS: [&str; 0] = [];

fn build_fact(name: &str, claim: &str) -> Note {
    build_note(&format!("areas/studio/{name}.html"), claim)
}

#[test]
fn words_match_in_any_form_and_the_fuller_match_comes_first() {
    let sandbox = Sandbox::with_notes([
        build_fact("firing", "Ines fired the kiln at the café."),
        build_fact("kiln", "The kiln is in the shed."),
        build_fact("clay", "Tomas bought clay.").with_body("It came from Ｌｉｍｏｇｅｓ."),
        build_fact("band", "The Who played loudly."),
    ]);
    assert_eq!(sandbox.search_file_stems(&["Who is firing kilns?"]), ["firing", "kiln"]);
    assert_eq!(sandbox.search_file_stems(&["CAFE"]), ["firing"]);
    assert_eq!([sandbox.search_file_stems(&["eat"]), sandbox.search_file_stems(&["ate"])], [NO_HITS, NO_HITS]);
    assert_eq!(sandbox.search_file_stems(&["What did he buy?"]), ["clay"]);
    assert_eq!(sandbox.search_file_stems(&["limoges"]), ["clay"]);
    assert_eq!(sandbox.search_file_stems(&["The Who"]), ["band"]);
}

#[test]
fn any_text_is_a_query_and_nonsense_finds_nothing() {
    let sandbox =
        Sandbox::with_notes([build_fact("kiln", "The kiln is in the shed."), build_fact("tea", "我喜欢喝绿茶。")]);
    let long_query = format!("kiln {}", "word ".repeat(20_000));
    for query in
        ["\"kiln", "kiln*", "NOT kiln", "title:kiln", "(kiln) AND -^{", "kiln'; DROP TABLE files; --", &long_query]
    {
        assert_eq!(sandbox.search_file_stems(&[query]), ["kiln"], "{query:.40}");
    }
    for query in ["", "  ", "\"\"", "?!*", "🦀", "\u{301}", "qzxv wplk", "what is the qzxv", "麒麟的火箭"] {
        assert_eq!(sandbox.search_file_stems(&[query]), NO_HITS, "{query}");
    }
    assert!(sandbox.run_expecting_failure(2, &["search", "kiln", "--limit", "501"]).contains("from 1 to 500"));
}

#[test]
fn chinese_and_japanese_are_found_without_spaces() {
    let sandbox = Sandbox::with_notes([
        build_fact("cat", "我家有一只猫，名字是咪咪。"),
        build_fact("backup", "数据库每天凌晨三点备份。"),
        build_fact("kiln", "窯の温度は千二百度まで上げる。"),
        build_fact("server", "サーバーは東京にあります。"),
        build_fact("mixed", "用Rust重写了parser。"),
    ]);
    for (query, name) in [
        ("我的猫叫什么？", "cat"),
        ("猫", "cat"),
        ("什么时候备份数据库", "backup"),
        ("窯の温度は何度ですか", "kiln"),
        ("ｻｰﾊﾞｰ", "server"),
        ("東京", "server"),
        ("rust", "mixed"),
    ] {
        assert_eq!(sandbox.search_file_stems(&[query]), [name], "{query}");
    }
}

#[test]
fn filters_narrow_and_tasks_are_excluded_by_default() {
    let sandbox = Sandbox::with_notes([
        build_note("projects/shop/a.html", "Glaze order one.")
            .with_meta("tag", "Buying")
            .with_created_at("2026-03-10T00:00:00Z"),
        build_note("projects/home/b.html", "Glaze order two.").with_entity("person:Ines Moro").with_type("verdict"),
        build_note("projects/shop/tasks/c.html", "Glaze order three.").with_task_status("todo"),
    ]);
    let article = "<p><mark>Glaze four.</mark></p><dl><dt>Cone</dt><dd>6</dd></dl>";
    let batch_path = sandbox.write_home_file("d.jsonl", json!({ "title": "d", "article_html": article }).to_string());
    sandbox.run_successfully(&["remember", "--file", batch_path.to_str().unwrap(), "--now", &format_day(9)]);
    let cases: [(&[&str], &[&str]); 10] = [
        (&[], &["a", "b", "d"]),
        (&["--type", "task"], &["c"]),
        (&["--type", "verdict,task"], &["b", "c"]),
        (&["--workspace", "Shop"], &["a"]),
        (&["--tag", "buying", "--tag", "other"], &["a"]),
        (&["--entity", "Person: ines moro"], &["b"]),
        (&["--entity", "Ines Moro"], &["b"]),
        (&["--facet", "cone=6"], &["d"]),
        (&["--before", "2027-01-01"], &["a"]),
        (&["--after", "2027-01-01", "--before", "2027-01-02"], &["b"]),
    ];
    for (flags, expected) in cases {
        let mut results = sandbox.search_file_stems(&[&["glaze"], flags].concat());
        results.sort();
        assert_eq!(results, expected, "{flags:?}");
    }
}

#[test]
fn an_alias_finds_what_was_written_under_the_full_name() {
    let sandbox = Sandbox::with_notes([
        build_note("resources/people/robert-okafor.html", "Robert Okafor runs the studio.")
            .with_entity("person:Robert Okafor")
            .with_meta("alias", "Chief"),
        build_fact("tea", "He likes green tea.").with_entity("person:Robert Okafor"),
        build_fact("other", "Ines likes tea.").with_entity("person:Ines Moro"),
    ]);
    assert_eq!(sandbox.search_file_stems(&["Does Chief like tea?"])[0], "tea");
    assert_eq!(sandbox.search_file_stems(&["tea", "--entity", "person:Chief"]), ["tea"]);
}

#[test]
fn a_time_in_the_query_favours_what_happened_then() {
    let build_episode = |name, claim, at| build_fact(name, claim).with_type("episodic").with_created_at(at);
    let sandbox = Sandbox::with_notes([
        build_episode("march", "The kiln failed with a fuse.", "2026-03-10T09:00:00Z"),
        build_episode("june", "The kiln failed with a relay.", "2026-06-10T09:00:00Z"),
        build_episode("lunch", "Had soup.", "2026-12-31T12:00:00Z"),
    ]);
    assert_eq!(sandbox.search_file_stems(&["kiln failure in March 2026", "--now", EPOCH]), ["march", "june"]);
    assert_eq!(sandbox.search_file_stems(&["kiln failure in June", "--now", EPOCH]), ["june", "march"]);
    assert_eq!(sandbox.search_file_stems(&["What happened yesterday?", "--now", EPOCH]), ["lunch"]);
}

#[test]
fn decay_orders_equal_matches_and_hides_nothing() {
    let sandbox = Sandbox::with_notes([
        build_fact("a-old", "The zinc glaze ran.").into_unimportant_episode(),
        build_fact("b-new", "The iron glaze ran.").into_unimportant_episode().with_created_at(&format_day(99)),
        build_fact("expired", "The zinc glaze is on sale.").with_meta("valid-until", "2027-01-05"),
    ]);
    sandbox.run_cycle(60);
    sandbox.run_cycle(100);
    assert!(sandbox.exists("archive/2027/areas/studio/a-old.html"));
    let now = &format_day(100);
    let head = sandbox.get_head();
    assert_eq!(sandbox.search_file_stems(&["glaze ran", "--now", now]), ["b-new", "a-old"]);
    assert_eq!(sandbox.search_file_stems(&["zinc glaze", "--now", now]), ["a-old", "b-new"]);
    assert_eq!(sandbox.search_file_stems(&["sale", "--include-archived"]), ["expired"]);
    assert_eq!(sandbox.search_file_stems(&["sale", "--as-of", "2027-01-03"]), ["expired"]);
    assert!(sandbox.run_successfully(&["recall", "zinc glaze", "--now", now]).contains("The zinc glaze ran."));
    let recalled = sandbox.start_mcp(now).call_tool("memory_recall", json!({ "query": "zinc glaze" }));
    assert_eq!(recalled["sections"]["memories"][0]["gist"], "The zinc glaze ran.");

    // Search and recall record no use; `show` records one.
    sandbox.assert_cycle_commits_nothing(100);
    assert_eq!(sandbox.get_head(), head);
    sandbox.run_successfully(&["show", "areas/studio/a-old.html", "--now", now]);
    sandbox.run_cycle(101);
    assert!(sandbox.exists("areas/studio/a-old.html"));
}

#[test]
fn a_rare_match_is_not_lost_among_thousands_of_common_ones() {
    let common_notes = (0..1500).map(|index| {
        let claim = format!("The {} kiln note {index}.", if index % 2 == 0 { "glaze" } else { "clay" });
        build_note(&format!("projects/z/{index}.html"), &claim)
    });
    let sandbox = Sandbox::with_notes(common_notes.chain([
        build_note("projects/a/both.html", "Glaze and clay share a kiln."),
        build_note("projects/b/scoped.html", "A kiln."),
    ]));
    assert_eq!(sandbox.search_file_stems(&["glaze clay kiln"])[0], "both");
    assert_eq!(sandbox.search_file_stems(&["kiln", "--workspace", "b"]), ["scoped"]);
    assert_eq!(sandbox.search_file_stems(&["kiln", "--limit", "500"]).len(), 500);
}

#[test]
fn pages_do_not_displace_the_facts_that_they_cite() {
    let people = ["Ana Ruiz", "Bo Lind", "Cy Odum", "Di Wren", "Ed Hale"];
    let notes = build_episodes("areas/ops/backup", &BACKUP_CLAIMS).into_iter();
    let notes = notes.map(|note| people.iter().fold(note, |note, name| note.with_entity(&format!("person:{name}"))));
    let sandbox = Sandbox::with_notes(notes.chain(build_unrelated_notes()));
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files("resources/people").len(), 5);
    assert!(!sandbox.list_files("areas/arcs").is_empty());
    let paths = get_column(&sandbox.run_json(&["search", BACKUP_CLAIMS[0], "--limit", "4"])["hits"], "path");
    let is_fact = |path: &String| path.starts_with("areas/ops/");
    assert!(is_fact(&paths[0]), "{paths:?}");
    assert!(paths.iter().filter(|path| is_fact(path)).count() >= 3, "{paths:?}");
    assert_eq!(sandbox.search_file_stems(&["Bo Lind"])[0], "bo-lind");
}

#[test]
fn events_without_a_memory_are_listed_separately() {
    let sandbox = Sandbox::new();
    sandbox.append_events([build_message_event("lol the zeppelin again")]);
    let results = sandbox.run_json(&["search", "zeppelin"]);
    assert_eq!(get_column(&results["events"], "snippet"), vec!["lol the zeppelin again".to_owned()]);
    assert_eq!(results["hits"], json!([]));
}

/// Guards against ranking by use count in place of relevance.
#[test]
fn an_old_unread_allergy_is_still_the_top_hit() {
    let recent_notes = (0..8).map(|index| {
        build_fact(&format!("lunch-{index}"), &format!("The user bought peanuts at stall {index}."))
            .with_created_at(&format_day(729))
    });
    let sandbox = Sandbox::with_notes(
        recent_notes.chain([build_fact("allergy", "The user is allergic to peanuts.").with_type("episodic")]),
    );
    for index in 0..8 {
        sandbox.run_successfully(&["show", &format!("areas/studio/lunch-{index}.html"), "--now", &format_day(730)]);
    }
    sandbox.run_cycle(690);
    sandbox.run_cycle(730);
    assert!(!sandbox.exists("areas/studio/allergy.html"));
    assert_eq!(
        sandbox.search_file_stems(&["Is the user allergic to peanuts?", "--now", &format_day(730)])[0],
        "allergy"
    );
}

/// Guards against a read path that skips the filter for forgotten memories.
#[test]
fn no_command_or_tool_shows_a_forgotten_memory() {
    const PATH: &str = "areas/studio/private.html";
    let sandbox = Sandbox::with_notes([
        build_note(PATH, "Ines keeps a zeppelin.").with_entity("person:Ines Moro").with_type("user_preference"),
        build_fact("public", "Ines keeps the kiln.").with_entity("person:Ines Moro").with_link("relates-to", PATH),
    ]);
    sandbox.append_events([build_message_event("Ines keeps a zeppelin.")]);
    sandbox.run_cycle(1);
    let mut mcp = sandbox.start_mcp(&format_day(1));
    let mut collect_outputs = || {
        let commands: [&[&str]; 7] = [
            &["search", "Ines keeps"],
            &["search", "Ines keeps", "--include-archived"],
            &["search", "Ines keeps", "--as-of", "2027-01-02"],
            &["recall"],
            &["recall", "Ines keeps"],
            &["show", PATH],
            &["show", "resources/people/ines-moro.html"],
        ];
        let calls = [
            ("memory_search", json!({ "query": "Ines keeps" })),
            ("memory_recall", json!({ "query": "Ines keeps" })),
            ("memory_list", json!({})),
            ("memory_neighbors", json!({ "path": "areas/studio/public.html" })),
            ("memory_resolve", json!({ "path": PATH })),
        ];
        let command_outputs = commands.map(|command| String::from_utf8(sandbox.run(command).stdout).unwrap());
        command_outputs
            .into_iter()
            .chain(calls.map(|(tool, arguments)| mcp.call_tool(tool, arguments).to_string()))
            .collect::<Vec<_>>()
    };
    for output in collect_outputs() {
        assert!(output.contains("zeppelin"), "{output}");
    }
    sandbox.run_successfully(&["forget", PATH, "--now", &format_day(1)]);
    for output in collect_outputs() {
        assert!(!output.contains("zeppelin"), "{output}");
    }
    assert_eq!(sandbox.search_file_stems(&["zeppelin", "--include-archived"]), NO_HITS);
    assert!(sandbox.run_expecting_failure(1, &["remember", "Ines keeps a zeppelin."]).contains("forgotten"));
}

/// Measures recall with all phases, and with each phase excluded in turn.
#[test]
fn no_phase_lowers_recall() {
    let template = Sandbox::with_notes(
        build_episodes("areas/inbox/backup", &BACKUP_CLAIMS).into_iter().chain(build_unrelated_notes()).chain([
            build_fact("tea", "Had oolong by the river.").into_unimportant_episode(),
            build_fact("twin-a", "The kiln stops at cone 6."),
            build_fact("twin-b", "The kiln stops at cone 6!"),
            build_fact("rival", "The kiln stops at cone 8."),
            build_fact("short", "She signs the invoices.").with_entity("person:P. Raman"),
            build_fact("full", "She approves the invoices.").with_entity("person:Priya Raman"),
        ]),
    );
    let probes = [
        ("oolong", "Had oolong"),
        ("where does the kiln stop", "cone 6"),
        ("where does the kiln stop", "cone 8"),
        ("what does P. Raman sign", "signs the invoices"),
        ("what does Priya approve", "approves the invoices"),
    ];
    let probes: Vec<(&str, &str)> = probes.into_iter().chain(BACKUP_CLAIMS.map(|claim| (claim, claim))).collect();
    for excluded_phase in phases::ALL_PHASES.iter().map(|phase| Some(phase.id)).chain([None]) {
        let sandbox = template.copy();
        let store = sandbox.open_store();
        let now = format_day(100).parse().unwrap();
        for cycle_time in [format_day(60).parse().unwrap(), now] {
            let phases = phases::ALL_PHASES.iter().filter(|phase| Some(phase.id) != excluded_phase).collect();
            assert_eq!(Cycle { phases, ..Cycle::new(&store, cycle_time) }.run().get_first_error(), None);
        }
        assert!(excluded_phase.is_some() || sandbox.list_files("archive").len() >= 2);
        for (query, answer) in &probes {
            let hits = search_memories(&store, query, &Filter::default(), 3, now).unwrap().hits;
            let is_answered =
                hits.iter().any(|hit| hit.memory.get_page_kind().is_none() && hit.memory.claim.contains(answer));
            assert!(is_answered, "{query:?} without {excluded_phase:?}");
        }
    }
}

#[test]
fn validation_rejects_a_commit_after_which_search_would_lose_something() {
    const KILN_PATH: &str = "areas/studio/kiln.html";
    const TEA_PATH: &str = "areas/studio/tea.html";
    fn build_invalid_change(action: Action) -> Change {
        Change::new(action, KILN_PATH, "a faulty rule")
    }
    let fold_unrelated: PlanFunction = |context| {
        let change = build_invalid_change(Action::Folded).supersede_memory(
            context.snapshot.get(KILN_PATH).unwrap(),
            "archive/2027/kiln.html",
            TEA_PATH,
            context.now,
        );
        Ok(PhasePlan { changes: vec![change].into(), ..PhasePlan::default() })
    };
    let remove_entity: PlanFunction = |_| {
        Ok(PhasePlan {
            changes: vec![build_invalid_change(Action::Respelled).edit_file(vec![Edit::clear_meta(meta::ENTITY)])]
                .into(),
            ..PhasePlan::default()
        })
    };
    let mark_superseded: PlanFunction = |_| {
        Ok(PhasePlan {
            changes: vec![
                build_invalid_change(Action::Linked)
                    .edit_file(vec![Edit::set_meta(meta::SUPERSEDED_BY, format!("/{TEA_PATH}"))]),
            ]
            .into(),
            ..PhasePlan::default()
        })
    };
    let sandbox = Sandbox::with_notes([
        build_note(KILN_PATH, "She fires the kiln.").with_entity("person:Ines Moro"),
        build_note(TEA_PATH, "Tea is at four."),
    ]);
    for (plan, cause) in [
        (fold_unrelated, "a search for what"),
        (remove_entity, "a search for a name"),
        (mark_superseded, "no longer show"),
    ] {
        let store = sandbox.open_store();
        let phase = Phase::new(PhaseId::Placement, plan);
        let failure = Cycle { phases: vec![&phase], ..Cycle::new(&store, format_day(1).parse().unwrap()) }
            .run()
            .get_first_error()
            .unwrap();
        assert!(failure.contains(cause), "{failure}");
        assert_eq!(sandbox.search_file_stems(&["Moro"]), ["kiln"]);
    }
}
