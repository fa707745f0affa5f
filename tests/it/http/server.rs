//! Listening, the key, the Host check, limits and metrics.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use dormouse::storage::store::LockKind;
use dormouse::util::redact::find_credential;
use dormouse::util::time::Time;
use serde_json::json;

use super::{DEFAULT_ANIMA_ID, NOON, build_message_body, create_anima, trigger_cycle};
use crate::support::search::get_column;
use crate::support::server::Server;
use crate::support::{Sandbox, build_note, format_day, wait_until};

#[test]
fn every_route_needs_the_key() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let file = sandbox.home.path().join(".local/share/dormouse/key");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let truncated_bearer = format!("Bearer {}", &server.key[..server.key.len() - 1]);
    for path in ["/health", "/api/health", "/animas", "/api/events", "/metrics", "/nowhere"] {
        for headers in [&[][..], &[("Authorization", truncated_bearer.as_str())], &[("Authorization", "Bearer ")]] {
            let response = server.send("GET", path, headers, "");
            assert!(response.expect_json(401)["detail"].is_string(), "{path}");
            assert_eq!(response.get_header("www-authenticate"), "Bearer");
        }
    }
    assert_eq!(server.get("/health").expect_json(200)["status"], "healthy");
    assert!(!server.process.read_log().contains(&server.key));
    assert!(find_credential(&server.key).is_some());

    fs::remove_file(&file).unwrap();
    server.get("/health").expect_json(401);
    assert_ne!(fs::read_to_string(file).unwrap().trim(), server.key);
}

#[test]
fn a_configured_key_is_used_and_none_is_generated() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DORMOUSE_HTTP__KEY", "0123456789");
    let mut server = Server::start(&sandbox, NOON);
    assert_eq!(server.key, "");
    server.key = "0123456789".to_owned();
    server.get("/api/health").expect_json(200);
}

#[test]
fn another_host_name_is_refused_even_with_the_key() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let bearer = format!("Bearer {}", server.key);
    let get_status = |host| server.send("GET", "/health", &[("Authorization", &bearer), ("Host", host)], "").status;
    assert_eq!(
        [get_status("rebound.invalid:7373"), get_status("localhost:7373"), get_status("[::1]:7373")],
        [403, 200, 200]
    );
}

#[test]
fn wrong_routes_methods_and_sizes_have_a_detail() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    assert!(server.get("/api/nowhere").expect_json(404)["detail"].is_string());
    assert!(server.send_authenticated("DELETE", "/api/events", "").expect_json(405)["detail"].is_string());
    let too_large = server.send_authenticated("POST", "/api/events", &" ".repeat(4 * 1024 * 1024 + 1)).expect_json(413);
    assert!(too_large["detail"].as_str().unwrap().contains("4 MB"));
}

#[test]
fn a_port_in_use_is_reported_and_cycles_still_run() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DORMOUSE_SCHEDULE__CRON", "* * * * * *");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.set_env("DORMOUSE_HTTP__LISTEN", &listener.local_addr().unwrap().to_string());
    let daemon = sandbox.start_daemon(&[]);
    wait_until("a cycle has run", || sandbox.run_json(&["status"])["last_success"].is_object());
    assert!(sandbox.run_successfully(&["status"]).contains("Address already in use"));
    assert!(daemon.read_log().contains("Address already in use"));
}

#[test]
fn the_server_stops_although_a_client_has_stalled() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let mut stalled_stream = TcpStream::connect(&server.authority).unwrap();
    let head = format!("POST /events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n", server.key);
    write!(stalled_stream, "{head}Content-Length: 9\r\n\r\n{{").unwrap();
    server.get("/health").expect_json(200);
    assert!(server.terminate());
    assert!(sandbox.run_json(&["status"])["http"].is_null());
}

#[test]
fn the_server_responds_while_a_cycle_is_blocked() {
    let sandbox = Sandbox::with_notes([build_note("areas/tea.html", "The kettle is in the left cupboard.")]);
    let server = Server::start(&sandbox, NOON);
    let store = sandbox.open_store();
    wait_until("the tree is watched", || store.is_locked(LockKind::Watch));
    let write_lock = store.lock(LockKind::Write).unwrap();
    server.post("/dreams/trigger", &json!({ "anima_id": DEFAULT_ANIMA_ID })).expect_json(202);
    wait_until("the cycle has begun", || store.is_locked(LockKind::Cycle));
    server.post("/dreams/trigger", &json!({ "anima_id": DEFAULT_ANIMA_ID })).expect_json(409);
    server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, "hello")).expect_json(201);
    assert!(
        server
            .post("/query", &json!({ "anima_id": DEFAULT_ANIMA_ID, "query": "kettle" }))
            .text
            .contains("left cupboard")
    );
    assert_eq!(server.get("/").status, 200);
    drop(write_lock);
    wait_until("the cycle has ended", || server.get("/dreams/sessions").expect_json(200)[0]["status"] == "COMPLETED");
}

#[test]
fn metrics_have_counts_the_last_success_and_phase_durations() {
    let sandbox = Sandbox::with_notes([
        build_note("areas/tea.html", "The kettle is in the left cupboard."),
        build_note("areas/rain.html", "It rained on Friday.").into_unimportant_episode(),
    ]);
    let server = Server::start(&sandbox, &format_day(40).replace("T03", "T12"));
    let get_metric = |series: &str| {
        let text = server.get("/metrics").text;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse::<f64>().ok())
    };
    assert!(server.get("/metrics").get_header("content-type").starts_with("text/plain; version=0.0.4"));
    assert_eq!(get_metric("dormouse_last_success_timestamp_seconds"), Some(0.0));
    let started: Time = trigger_cycle(&server, DEFAULT_ANIMA_ID)["started_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(get_metric("dormouse_last_success_timestamp_seconds"), Some(started.to_seconds() as f64));
    assert_eq!(get_metric("dormouse_memories{state=\"active\"}"), Some(1.0));
    assert_eq!(get_metric("dormouse_memories{state=\"decaying\"}"), Some(1.0));
    assert_eq!(get_metric("dormouse_phase_changes{phase=\"decay-scoring\"}"), Some(1.0));
    assert!(get_metric("dormouse_phase_duration_seconds{phase=\"retention\"}").is_some());
}

#[test]
fn a_client_that_sends_a_whole_oversized_body_receives_the_limit() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    let bearer = format!("Bearer {}", server.key);
    let headers = [("Authorization", bearer.as_str()), ("Content-Type", "application/x-www-form-urlencoded")];
    for path in ["/events", "/keep", "/sign-in"] {
        let response = server.send("POST", path, &headers, &"x".repeat(24 << 20));
        assert_eq!(response.status, 413, "{path}");
        assert!(response.text.contains("limit of 4 MB"), "{path}: {}", response.text);
    }
}

#[test]
fn stalled_connections_beyond_the_descriptor_limit_block_neither_clients_nor_cycles() {
    let sandbox = Sandbox::with_notes([build_note("areas/tea.html", "The kettle is in the left cupboard.")]);
    let arguments = ["-c", "ulimit -n 200; exec \"$0\" --now \"$1\"", env!("CARGO_BIN_EXE_dormouse"), NOON];
    let server = Server::spawn(&sandbox, sandbox.build_program_command("sh").args(arguments));
    let partial_head = format!("POST /events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n", server.key);
    let partial_body = format!("{partial_head}Content-Length: 90\r\n\r\n{{");
    let keep_alive = "GET /style.css HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let connect = |request: &str| {
        let mut stream = TcpStream::connect(&server.authority).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let mut streams: Vec<TcpStream> =
        [&partial_body, &partial_head, "", keep_alive].into_iter().cycle().take(280).map(connect).collect();
    server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, "hello")).expect_json(201);
    assert_eq!(trigger_cycle(&server, DEFAULT_ANIMA_ID)["status"], "COMPLETED");
    // The oldest connection was evicted, not answered with 408 at its timeout.
    assert_eq!(streams[0].read(&mut [0; 64]).unwrap_or(0), 0);
}

#[test]
fn events_acknowledged_after_a_restore_are_in_the_restored_store() {
    let scripts = [
        "mv memhtml old; mv backup memhtml",
        "cp -a backup/.git/dormouse/state.db memhtml/.git/dormouse/",
        "rm -rf memhtml/.git/dormouse",
        "mv memhtml moved; ln -s moved memhtml",
        "cp backup/.git/dormouse/state.db copy.db; rm memhtml/.git/dormouse/state.db*; mv copy.db memhtml/.git/dormouse/state.db",
    ];
    for script in scripts {
        let sandbox = Sandbox::new();
        let run_script =
            |script| assert!(sandbox.build_program_command("sh").args(["-ec", script]).status().unwrap().success());
        sandbox.run_successfully(&["status"]);
        run_script("cp -a memhtml backup");
        let server = Server::start(&sandbox, NOON);
        wait_until("the tree is watched", || sandbox.open_store().is_locked(LockKind::Watch));
        server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, &"earlier ".repeat(4000))).expect_json(201);
        run_script(script);
        server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, "later")).expect_json(201);
        drop(server);
        let events = Server::start(&sandbox, NOON).get("/events").expect_json(200);
        assert!(get_column(&events, "content").contains(&"later".to_owned()), "{script}: {events}");
    }
}

#[test]
fn a_missing_store_refuses_events_and_is_not_recreated() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, NOON);
    server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, "earlier")).expect_json(201);
    let moved_root = sandbox.home.path().join("moved");
    fs::rename(&sandbox.root, &moved_root).unwrap();
    let error = server.post("/events", &build_message_body(DEFAULT_ANIMA_ID, "later")).expect_json(500);
    assert!(error["detail"].as_str().unwrap().contains("not a memory store"), "{error}");
    assert_eq!(server.get("/memories").status, 500);
    server.process.wait_for_log("was moved, deleted or replaced");
    assert!(!sandbox.root.exists());

    fs::rename(&moved_root, &sandbox.root).unwrap();
    server.process.wait_for_log("serving the store again");
    assert_eq!(sandbox.run_json(&["status"])["http"]["url"], server.url);
    assert_eq!(get_column(&server.get("/events").expect_json(200), "content"), ["earlier"]);
}

#[test]
fn animas_and_the_address_file_are_private() {
    let sandbox = Sandbox::new();
    let animas = sandbox.home.path().join(".local/share/dormouse/animas");
    fs::create_dir_all(&animas).unwrap();
    let server = Server::start(&sandbox, NOON);
    for path in [animas.join(create_anima(&server, "second")), sandbox.open_store().get_data_path("http.json")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}
