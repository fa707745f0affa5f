//! `remember` and `task`: batches, validation, redaction and conflicts.

use std::fs::File;
use std::process::Output;

use dormouse::domain::format;
use serde_json::{Value, json};

use crate::support::search::get_column;
use crate::support::sources::{build_fake_token, read_files_recursively};
use crate::support::{EPOCH, Sandbox, build_note, expect_success};

fn remember_batch(sandbox: &Sandbox, lines: &[Value], flags: &[&str]) -> Output {
    let file = sandbox.write_home_file("batch.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    let arguments = [&["remember", "--json", "--now", EPOCH], flags].concat();
    sandbox.build_command(&arguments).stdin(File::open(file).unwrap()).output().unwrap()
}

fn parse_report(output: Output) -> Value {
    serde_json::from_str(&expect_success(output)).unwrap()
}

fn count_commits(sandbox: &Sandbox) -> usize {
    sandbox.run_git(&["rev-list", "--count", "HEAD"]).parse().unwrap()
}

#[test]
fn a_batch_is_filed_as_memhtml_files_it_in_one_commit() {
    let sandbox = Sandbox::new();
    let lines = [
        json!({ "op": "write", "title": "Same", "type": "semantic", "body": "One.", "entity": "person:Ines", "workspace": "shop" }),
        json!({ "title": "Same", "type": "verdict", "body": "Two.", "workspace": "The Shop" }),
        json!({ "title": "Same", "type": "procedural", "body": "Three.", "tags": ["Kiln Care"] }),
        json!({ "title": "Same", "type": "episodic", "body": "Four." }),
        json!({ "title": "Same", "type": "episodic", "body": "Five.", "path": "../out.html" }),
        json!({ "title": "Index", "body": "Six." }),
        json!({ "title": "Same", "type": "task", "body": "One.", "status": "done" }),
        json!({ "body": "  Two.\n", "workspace": "the shop" }),
    ];
    let report = parse_report(remember_batch(&sandbox, &lines, &[]));
    let expected = [
        "resources/people/same.html",
        "projects/the-shop/same.html",
        "resources/kiln-care/same.html",
        "areas/inbox/20270101-same.html",
        "areas/inbox/20270101-same-2.html",
        "areas/inbox/index-2.html",
        "archive/2027/areas/inbox/tasks/same.html",
        "projects/the-shop/same.html",
    ];
    assert_eq!(get_column(&report["results"], "path"), expected);
    assert_eq!(report["summary"]["written"], json!(7));
    assert_eq!(report["summary"]["deduped"], json!(1));
    assert_eq!(sandbox.run_json(&["remember", "Three."])["existing_path"], expected[2]);
    assert_eq!(count_commits(&sandbox), 2);
    sandbox.assert_clean();
}

#[test]
fn text_stays_text() {
    let sandbox = Sandbox::new();
    let text =
        "Ask Dr. Moro, e.g. by\r\nphone. Use <b> & co.\r\n\r\n```sh\r\nls  <x>\r\n\r\nend\r\n```\r\nDormouse-Run: x";
    let path = sandbox.run_json(&["remember", text, "--title", "</title>\nDormouse-Phase: x"])["path"]
        .as_str()
        .unwrap()
        .to_owned();
    let html = sandbox.read(&path);
    let article = "<p><mark>Ask Dr. Moro, e.g. by\nphone.</mark> Use &lt;b&gt; &amp; co.</p>\n\
        <figure><pre><code data-lang=\"sh\">ls  &lt;x&gt;\n\nend</code></pre></figure>\n<p>Dormouse-Run: x</p>";
    assert!(html.contains(article), "{html}");
    assert_eq!(format::parse(&path, html.as_bytes()).unwrap().memhtml_warning, None);
    assert_eq!(sandbox.run_git(&["log", "-1", "--format=%(trailers:key=Dormouse-Phase,valueonly)"]), "remember");
}

#[test]
fn one_bad_line_stops_the_batch_and_is_named() {
    let sandbox = Sandbox::with_notes([build_note("areas/a.html", "Taken.")]);
    let build_html_line = |html: &str| json!({ "title": "T", "article_html": html });
    let cases = [
        (json!({ "body": "X.", "type": "arc" }), "only a sleep cycle"),
        (json!({ "body": "X.", "type": "fact" }), "choose from episodic"),
        (json!({ "body": "X.", "importance": 11 }), "from 1 to 10"),
        (json!({ "body": "X.", "confidence": 1.5 }), "from 0 to 1"),
        (json!({ "body": "X.", "due": "soon" }), "is not a time"),
        (json!({ "body": "X.", "status": "todo" }), "only a task"),
        (json!({ "body": "X.", "colour": "red" }), "unknown field"),
        (json!({ "body": "X.", "path": "areas/../../x.html", "strict_path": true }), "the path must"),
        (json!({ "body": "X.", "path": "areas/a.html" }), "is taken"),
        (json!({ "body": "x".repeat(300_000) }), "256 KB"),
        (json!({ "body": "X.", "tags": vec!["t"; 101] }), "at most 100"),
        (json!({ "title": "T" }), "needs some text"),
        (build_html_line("<p>No claim.</p>"), "<mark>"),
        (build_html_line("<p><mark>X.</mark></p><script>1</script>"), "<script>"),
        (build_html_line("<p onclick=\"x\"><mark>X.</mark></p>"), "onclick"),
        (build_html_line("<p><mark>X.</mark><br></p>"), "not part of the format"),
        (
            build_html_line("<p><mark>X.</mark></p></article><meta name=\"dormouse-page\" content=\"person\">"),
            "</article>",
        ),
        (build_html_line("<p><mark>X.</mark> <a href=\"javascript:x\">y</a></p>"), "a link"),
    ];
    let head = sandbox.get_head();
    for (line, cause) in cases {
        let output = remember_batch(&sandbox, &[json!({ "body": "Good." }), line], &[]);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{cause}: {error}");
        assert!(error.contains("line 2"), "{cause}: {error}");
        assert!(error.contains(cause), "{cause}: {error}");
    }
    assert_eq!(sandbox.get_head(), head);
    let output = remember_batch(
        &sandbox,
        &[json!({ "body": "Good." }), build_html_line("<p>Bad.</p>")],
        &["--continue-on-error"],
    );
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(sandbox.list_claims(), vec!["Good.".to_owned(), "Taken.".to_owned()]);
}

#[test]
fn a_file_saved_on_windows_reads_like_any_other() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}{\"body\":\"Café one.\"}\r\n\r\n{\"body\":\"Two.\"}";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, outcome) in [(utf16, "Wrote 2 memories."), (text.into(), "Wrote 0 memories, 2 already known.")] {
        assert_eq!(
            sandbox
                .run_successfully(&["remember", "--file", sandbox.write_home_file("in.jsonl", bytes).to_str().unwrap()])
                .trim(),
            outcome
        );
    }
    assert!(sandbox.run_expecting_failure(2, &["remember"]).contains("nothing to remember"));
}

/// Guards against a write path that skips redaction.
#[test]
fn no_field_of_any_write_stores_a_credential() {
    let sandbox = Sandbox::new();
    let token = build_fake_token();
    let text = format!("The key is {token} for now.");
    let fields = json!({
        "title": text, "body": text, "workspace": token, "tags": [token], "entities": [format!("key:{token}")],
        "session_id": token, "prompt_id": token, "turn_uuid": token,
    });
    let markup = json!({ "title": "T", "path": format!("areas/{token}.html"), "article_html": format!("<p><mark>Or {token} it is.</mark></p>") });
    let paths = get_column(&parse_report(remember_batch(&sandbox, &[fields, markup], &[]))["results"], "path");
    let split_token_html = format!("<p><mark>Or {}<em>{}</em> again.</mark></p>", &token[..9], &token[9..]);
    assert!(
        !remember_batch(&sandbox, &[json!({ "title": "T", "article_html": split_token_html })], &[]).status.success()
    );
    sandbox.run_successfully(&["task", "add", &text]);
    sandbox.run_successfully(&["identity", &format!("I hold {token}.")]);
    let mut mcp = sandbox.start_mcp(EPOCH);
    mcp.call_tool(
        "memory_correct",
        json!({ "target_path": paths[0], "title": text, "body": format!("Now {token}."), "reason": text }),
    );
    mcp.call_tool("memory_archive", json!({ "path": paths[1], "reason": text }));

    let secret = token[4..].to_lowercase();
    let history = sandbox.run_git(&["log", "-p"]);
    assert!(history.contains("[REDACTED]"));
    assert!(!history.to_lowercase().contains(&secret));
    for (file, bytes) in read_files_recursively(&sandbox.root) {
        assert!(!String::from_utf8_lossy(&bytes).to_lowercase().contains(&secret), "{file:?}");
    }
}

#[test]
fn conflicts_are_reported_and_the_last_value_wins_only_on_request() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/a/port.html", "The gateway port is 80."),
        build_note("projects/other/port.html", "The gateway port is 81."),
        build_note("areas/a/tea.html", "Ines likes green tea."),
    ]);
    let lines = ["The gateway port is 443.", "Ines likes green tea!", "The gateway port is 8443."]
        .map(|body| json!({ "body": body }));
    let flags = ["--detect-conflicts", "--detect-near-duplicates"];
    let reported = parse_report(remember_batch(&sandbox.copy(), &lines, &flags));
    assert_eq!(reported["results"][0]["conflict"]["path"], "areas/a/port.html");
    assert_eq!(get_column(&reported["results"][1]["near_duplicates"], "path"), ["areas/a/tea.html"]);
    assert_eq!(reported["summary"]["written"], json!(3));
    assert_eq!(reported["near_duplicates_degraded"], json!(true));

    let merged = parse_report(remember_batch(&sandbox, &lines, &["--last-wins"]));
    assert_eq!(merged["results"][0]["superseded_path"], "archive/2027/areas/a/port.html");
    assert_eq!(merged["results"][2]["consolidated_into"], 0);
    let mut ports = get_column(&sandbox.run_json(&["search", "gateway"])["hits"], "gist");
    ports.sort();
    assert_eq!(ports, ["The gateway port is 81.", "The gateway port is 8443."]);
}

#[test]
fn concurrent_writers_lose_nothing() {
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        for index in 0..6 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                sandbox.run_successfully(&["remember", &format!("Fact {}.", index / 2), "--title", "Fact"])
            });
        }
    });
    assert_eq!(sandbox.list_claims(), ["Fact 0.", "Fact 1.", "Fact 2."]);
    sandbox.assert_clean();
}

#[test]
fn a_done_task_is_stamped_and_archived_in_one_commit_and_can_be_reopened() {
    const PATH: &str = "projects/shop/tasks/order-clay.html";
    let sandbox = Sandbox::with_notes([build_note("areas/inbox/tasks/sweep.html", "Sweep.")
        .with_task_status("doing")
        .with_link("blocks", PATH)]);
    sandbox.run_successfully(&["task", "add", "Order clay", "--workspace", "shop", "--due", "2026-12-01"]);
    let list_tasks =
        |flags: &[&str]| sandbox.run_json(&[&["task", "list", "--now", EPOCH], flags].concat())["tasks"].take();
    let tasks = list_tasks(&[]);
    assert_eq!(get_column(&tasks, "title"), ["Order clay", "Sweep."]);
    assert_eq!(tasks[0]["overdue"], json!(true));
    assert_eq!(tasks[0]["blocked_by"], json!(["areas/inbox/tasks/sweep.html"]));

    let before = count_commits(&sandbox);
    for _ in 0..2 {
        sandbox.run_successfully(&["task", "status", PATH, "done", "--now", EPOCH]);
    }
    let archived = sandbox.read(&format!("archive/2027/{PATH}"));
    assert!(archived.contains("task-status\" content=\"done"));
    assert!(archived.contains("status\" content=\"archived"));
    assert!(sandbox.read("areas/inbox/tasks/sweep.html").contains(&format!("/archive/2027/{PATH}")));
    assert_eq!(count_commits(&sandbox), before + 1);
    assert_eq!(
        [get_column(&list_tasks(&[]), "title"), get_column(&list_tasks(&["--status", "done"]), "title")],
        [["Sweep."], ["Order clay"]]
    );
    assert_eq!(sandbox.run_json(&["task", "status", PATH, "todo"])["path"], PATH);
    sandbox.run_expecting_failure(2, &["task", "status", PATH, "finished"]);
    sandbox.assert_clean();
}
