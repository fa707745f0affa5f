//! The MCP server and its tools.

use dormouse::storage::store::LockKind;
use serde_json::json;

use crate::support::search::get_column;
use crate::support::{EPOCH, Sandbox, build_note, format_day, wait_until};

const KILN_PATH: &str = "projects/studio/kiln.html";
const FUSE_PATH: &str = "projects/studio/fuse.html";

fn create_studio_store() -> Sandbox {
    Sandbox::with_notes([
        build_note(KILN_PATH, "The kiln stops at cone 6.")
            .with_type("verdict")
            .with_entity("person:Ines Moro")
            .with_meta("tag", "heat")
            .with_meta("importance", 7),
        build_note(FUSE_PATH, "The fuse trips when hot.").with_link("caused-by", KILN_PATH),
        build_note("areas/home/tea.html", "Tea is at four."),
    ])
}

#[test]
fn the_server_lists_memhtmls_tools_and_survives_bad_requests() {
    let sandbox = create_studio_store();
    let mut mcp = sandbox.start_mcp(EPOCH);
    let mut names = get_column(&mcp.request("tools/list", json!({}))["result"]["tools"], "name");
    names.sort();
    let memory = "archive correct link list neighbors read recall reinforce resolve search status write write_batch";
    let expected = memory
        .split(' ')
        .map(|name| format!("memory_{name}"))
        .chain(["task_add", "task_list", "task_status"].map(str::to_owned));
    assert_eq!(names, expected.collect::<Vec<_>>());

    mcp.send("not json");
    assert_eq!(mcp.request("tools/call", json!({ "name": "nothing" }))["error"]["code"], -32602);
    sandbox.write_home_file("outside.html", build_note("", "Outside.").to_html());
    for (tool, arguments, expected_prefix) in [
        ("memory_write", json!({ "title": "T", "body": "X." }), "ERR_INVALID_MEMORY: memory_type is required"),
        ("memory_search", json!({ "query": "x", "limit": "ten" }), "ERR_INVALID_MEMORY: limit: "),
        ("memory_search", json!({ "query": "x", "workspce": "a" }), "ERR_INVALID_MEMORY: "),
        ("memory_read", json!({ "path": "../outside.html" }), "ERR_PATH_NOT_FOUND"),
        ("memory_reinforce", json!({ "paths": ["areas/none.html"], "signal": "positive" }), "ERR_PATH_NOT_FOUND"),
        (
            "memory_write",
            json!({ "title": "T", "memory_type": "semantic", "body": "X.", "path": KILN_PATH }),
            "ERR_WRITE_CONFLICT",
        ),
        ("memory_link", json!({ "src_path": KILN_PATH, "rel": "blocks", "dst_path": FUSE_PATH }), "ERR_INVALID_MEMORY"),
        ("task_status", json!({ "path": KILN_PATH, "status": "done" }), "ERR_INVALID_MEMORY"),
    ] {
        let error = mcp.call_tool_expecting_error(tool, arguments);
        assert!(error.starts_with(expected_prefix), "{error}");
    }
    let status = mcp.call_tool("memory_status", json!({}));
    assert_eq!(status["counts_by_type"], json!({ "semantic": 2, "verdict": 1 }));
    assert_eq!(status["edges"], json!(1));
    assert_eq!(status["head_sha"], json!(sandbox.get_head()));
    assert_eq!(status["dirty"], json!(false));
    assert!(mcp.close_and_wait());
}

#[test]
fn a_correction_inherits_supersedes_and_can_be_followed() {
    let sandbox = create_studio_store();
    let mut mcp = sandbox.start_mcp(&format_day(5));
    let arguments = json!({
        "target_path": KILN_PATH, "title": "Kiln", "body": "The kiln stops at cone 8.", "reason": "rewired",
        "article_html": null,
    });
    let corrected = mcp.call_tool("memory_correct", arguments.clone());
    let new_path = "projects/studio/kiln-2.html";
    let archived_path = "archive/2027/projects/studio/kiln.html";
    assert_eq!(corrected, json!({ "path": new_path, "superseded": [archived_path], "archived": [archived_path] }));
    let memory = mcp.call_tool("memory_read", json!({ "path": new_path }));
    assert_eq!(
        [&memory["memory_type"], &memory["importance"], &memory["tags"], &memory["entities"]],
        [&json!("verdict"), &json!(7), &json!(["heat"]), &json!(["person:Ines Moro"])]
    );
    assert_eq!(memory["links"], json!([{ "rel": "supersedes", "href": format!("/{archived_path}") }]));
    assert!(mcp.call_tool_expecting_error("memory_correct", arguments).contains(new_path));

    let resolved = mcp.call_tool("memory_resolve", json!({ "path": KILN_PATH }));
    assert_eq!(resolved["path"], json!(new_path));
    assert_eq!(resolved["stop_reason"], json!("live"));
    assert_eq!(get_column(&resolved["steps"], "via"), ["archive_move", "supersedes"]);
    assert_eq!(get_column(&mcp.call_tool("memory_search", json!({ "query": "cone" }))["hits"], "path"), [new_path]);
    assert_eq!(
        get_column(&mcp.call_tool("memory_search", json!({ "query": "cone", "as_of": format_day(2) }))["hits"], "path"),
        [archived_path]
    );
    assert_eq!(
        mcp.call_tool("memory_search", json!({ "query": "6" }))["archived"],
        json!([{ "path": archived_path, "superseded_by": new_path }])
    );
    assert!(sandbox.read(FUSE_PATH).contains(archived_path));
    assert!(!sandbox.run_git(&["log", "--format=%B"]).contains("rewired"));
    sandbox.assert_clean();
}

#[test]
fn the_link_list_archive_and_recall_tools_work() {
    let sandbox = create_studio_store();
    let mut mcp = sandbox.start_mcp(EPOCH);
    mcp.call_tool(
        "memory_link",
        json!({ "src_path": "areas/home/tea.html", "rel": "relates_to", "dst_path": FUSE_PATH, "strength": 0.5 }),
    );
    let neighbors = mcp.call_tool("memory_neighbors", json!({ "path": KILN_PATH, "depth": 2 }));
    assert_eq!(get_column(&neighbors["nodes"], "rel"), vec!["caused_by".to_owned(), "relates_to".to_owned()]);
    assert_eq!(neighbors["edges"], json!(2));
    assert_eq!(mcp.call_tool("memory_neighbors", json!({ "path": FUSE_PATH, "limit": 1 }))["dropped_node_count"], 1);

    let first_page = mcp.call_tool("memory_list", json!({ "limit": 2 }));
    let second_page = mcp.call_tool("memory_list", json!({ "limit": 2, "cursor": first_page["next_cursor"] }));
    assert_eq!(
        [get_column(&first_page["files"], "path"), get_column(&second_page["files"], "path")].concat(),
        ["areas/home/tea.html", FUSE_PATH, KILN_PATH]
    );
    assert!(second_page["next_cursor"].is_null());

    let archived = mcp.call_tool("memory_archive", json!({ "path": FUSE_PATH, "reason": "replaced" }));
    assert_eq!(mcp.call_tool("memory_search", json!({ "query": "fuse" }))["hits"], json!([]));
    assert_eq!(
        mcp.call_tool("memory_list", json!({ "para": "archive" }))["files"][0]["path"],
        archived["archive_path"]
    );
    let recalled = mcp.call_tool("memory_recall", json!({ "query": "kiln tea", "budget_chars": 60 }));
    assert_eq!(recalled["truncated"], true, "{recalled}");
    assert!((1..=60).contains(&recalled["spent_chars"].as_u64().unwrap()), "{recalled}");
}

#[test]
fn only_reading_and_reinforcing_are_uses() {
    let sandbox = create_studio_store();
    let mut mcp = sandbox.start_mcp(&format_day(9));
    mcp.call_tool("memory_search", json!({ "query": "kiln fuse" }));
    mcp.call_tool("memory_read", json!({ "path": FUSE_PATH }));
    assert_eq!(
        mcp.call_tool("memory_reinforce", json!({ "paths": [KILN_PATH], "signal": "negative" }))["not_counted"],
        json!([KILN_PATH])
    );
    let reinforced =
        mcp.call_tool("memory_reinforce", json!({ "paths": [KILN_PATH, FUSE_PATH], "signal": "positive" }));
    assert_eq!(reinforced["bumped"], json!([KILN_PATH]));
    assert_eq!(reinforced["cooled_down"], json!([FUSE_PATH]));
    assert_eq!(sandbox.run_json(&["why", KILN_PATH, "--now", &format_day(9)])["recency_score"], 1.0);
}

#[test]
fn the_server_sees_other_writers_with_a_daemon_and_without() {
    let sandbox = create_studio_store();
    let mut daemon = Some(sandbox.start_daemon(&[]));
    let mut mcp = sandbox.start_mcp(EPOCH);
    for word in ["zeppelin", "marmot"] {
        sandbox.run_successfully(&["remember", &format!("A {word} was committed.")]);
        let mut count_hits =
            || mcp.call_tool("memory_search", json!({ "query": word }))["hits"].as_array().unwrap().len();
        assert_eq!(count_hits(), 1);
        sandbox
            .write(&format!("areas/{word}/saved.html"), build_note("", &format!("A {word} was only saved.")).to_html());
        wait_until("the saved file is found", || count_hits() == 2);
        let task = mcp.call_tool("task_add", json!({ "title": word }));
        assert_eq!(mcp.call_tool("task_list", json!({}))["total"], 1);
        assert_eq!(mcp.call_tool("task_status", json!({ "path": task["path"], "status": "done" }))["archived"], true);
        drop(daemon.take());
    }
}

#[test]
fn an_invalid_line_gets_an_error_that_names_the_cause() {
    let sandbox = create_studio_store();
    let mut mcp = sandbox.start_mcp(EPOCH);
    let params = format!(r#"{{"name":"memory_search","arguments":{{"id":9,"query":"{}"}}}}"#, "x".repeat(17 << 20));
    for (line, id, code, cause) in [
        ("{\"jsonrpc\":".to_owned(), json!(null), -32700, "not valid JSON"),
        (r#"{"jsonrpc":"2.0","id":4,"method":7}"#.to_owned(), json!(4), -32600, "not a valid MCP message"),
        (format!(r#"{{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{params}}}"#), json!(5), -32600, "16 MB"),
        (
            format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":"z"}}"#),
            json!("z"),
            -32600,
            "16 MB",
        ),
        (format!("[{params}"), json!(null), -32600, "16 MB"),
    ] {
        mcp.send(&line);
        let response = mcp.read_message();
        assert_eq!(response["id"], id, "{response}");
        assert_eq!(response["error"]["code"], code, "{response}");
        assert!(response["error"]["message"].as_str().unwrap().contains(cause), "{response}");
    }
    mcp.send("\r");
    mcp.send(r#"{"jsonrpc":"2.0","id":6,"method":"ping"}"#);
    assert_eq!(mcp.read_message(), json!({ "jsonrpc": "2.0", "id": 6, "result": {} }));
}

#[test]
fn calls_use_the_store_that_is_at_the_root_now() {
    let sandbox = create_studio_store();
    let replacement = Sandbox::with_notes([build_note("areas/van.html", "The van is blue.")]);
    let mut mcp = sandbox.start_mcp(EPOCH);
    wait_until("the tree is watched", || sandbox.open_store().is_locked(LockKind::Watch));
    let memory = json!({ "title": "Gate", "memory_type": "semantic", "body": "The gate sticks." });
    std::fs::rename(&sandbox.root, sandbox.home.path().join("old")).unwrap();
    assert!(mcp.call_tool_expecting_error("memory_write", memory.clone()).contains("not a memory store"));
    assert!(!sandbox.root.exists());

    std::fs::rename(&replacement.root, &sandbox.root).unwrap();
    let written = mcp.call_tool("memory_write", memory);
    assert!(sandbox.exists(written["path"].as_str().unwrap()));
    sandbox.write("areas/trailer.html", build_note("", "The trailer is blue.").to_html());
    wait_until("both files are found", || {
        mcp.call_tool("memory_search", json!({ "query": "blue" }))["hits"].as_array().unwrap().len() == 2
    });
}
