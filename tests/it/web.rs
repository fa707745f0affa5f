//! The web page without a browser: authentication, actions, and the retention forecast.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, SystemTime};

use dormouse::ops::retention_forecast::compute_forecast;

use crate::support::full_cycle_fixture::{CYCLE_DAY, DECAYED_ARCHIVE_PATH, DECAYED_PATH};
use crate::support::server::{HttpResponse, Server};
use crate::support::{Sandbox, build_note, format_day};

const PAGE_ROUTES: [&str; 11] = [
    "/",
    "/run?id=2",
    "/runs",
    "/questions",
    "/search",
    "/fading",
    "/people",
    "/arcs",
    "/tasks",
    "/stores",
    "/memory?path=areas/team/kiln.html",
];
const FORM_CONTENT_TYPE: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");

fn run_cycle_and_start_server(mut sandbox: Sandbox, landing: &str) -> (Sandbox, Server) {
    sandbox.set_env("DORMOUSE_CYCLE__LANDING", landing);
    sandbox.run_cycle(CYCLE_DAY);
    let server = Server::start(&sandbox, &format_day(CYCLE_DAY).replace("T03", "T09"));
    (sandbox, server)
}

fn get_ticket_link(sandbox: &Sandbox, server: &Server) -> String {
    sandbox
        .run_successfully(&["open", "--print"])
        .trim()
        .strip_prefix(&format!("http://{}", server.authority))
        .unwrap()
        .to_owned()
}

/// Signs in with a ticket, and returns the session cookie.
fn sign_in(sandbox: &Sandbox, server: &Server) -> String {
    let response = server.send("GET", &get_ticket_link(sandbox, server), &[], "");
    assert!(response.get_header("set-cookie").contains("HttpOnly; SameSite=Strict"));
    response.get_header("set-cookie").split(';').next().unwrap().to_owned()
}

fn extract_form_token(page: &HttpResponse) -> &str {
    page.text.split("name=\"token\" value=\"").nth(1).unwrap().split('"').next().unwrap()
}

#[test]
fn every_page_needs_a_session_and_none_changes_anything() {
    let (sandbox, server) = run_cycle_and_start_server(Sandbox::with_full_cycle_fixture(), "auto");
    let cookie = sign_in(&sandbox, &server);
    let head = sandbox.get_head();
    let forged_cookie = format!("{cookie}0");
    for path in PAGE_ROUTES {
        assert_eq!(server.send("GET", path, &[], "").status, 401, "{path}");
        assert_eq!(server.send("GET", path, &[("Cookie", &forged_cookie)], "").status, 401, "{path}");
        let page = server.send("GET", path, &[("Cookie", &cookie)], "");
        assert_eq!(page.status, 200, "{path}: {}", page.text);
        assert!(page.get_header("content-security-policy").starts_with("default-src 'none'"));
    }
    assert_eq!(server.send("GET", "/api/events", &[("Cookie", &cookie)], "").status, 401);
    assert_eq!(server.get("/memory?path=../.local/share/dormouse/key").status, 404);
    assert_eq!(sandbox.get_head(), head);
    assert_eq!(sandbox.run_json(&["why", "areas/team/kiln.html", "--now", &format_day(CYCLE_DAY + 1)])["uses"], 0);

    fs::remove_file(sandbox.home.path().join(".local/share/dormouse/key")).unwrap();
    assert_eq!(server.send("GET", "/", &[("Cookie", &cookie)], "").status, 401);
}

#[test]
fn cookies_and_links_stay_below_the_path_prefix() {
    let (sandbox, server) = run_cycle_and_start_server(Sandbox::with_full_cycle_fixture(), "auto");
    let prefix = server.get_path_prefix();
    assert_eq!(prefix.len(), 33);
    let cookie_path = format!("; Path={prefix};");
    let signed_in = server.send("POST", "/sign-in", &[FORM_CONTENT_TYPE], &format!("key={}", server.key));
    assert!(signed_in.get_header("set-cookie").contains(&cookie_path));
    assert_eq!(signed_in.get_header("location"), format!("{prefix}/"));

    let cookie = sign_in(&sandbox, &server);
    let link_pattern = regex::Regex::new(r#" (?:href|action)="(/[^"]*)""#).unwrap();
    for path in PAGE_ROUTES {
        let page = server.send("GET", &format!("{prefix}{path}"), &[("Cookie", &cookie)], "");
        assert_eq!(page.status, 200, "{path}");
        let links = link_pattern.captures_iter(&page.text).map(|captures| captures[1].to_owned());
        let unprefixed_links: Vec<String> = links.filter(|link| !link.starts_with(prefix)).collect();
        assert_eq!(unprefixed_links, ["/style.css", "/icon.svg"], "{path}");
    }
    let page = server.send("GET", prefix, &[("Cookie", &cookie)], "");
    let form = format!("token={}&path={DECAYED_PATH}&back=/runs", extract_form_token(&page));
    let keep_response =
        server.send("POST", &format!("{prefix}/keep"), &[FORM_CONTENT_TYPE, ("Cookie", &cookie)], &form);
    assert!(keep_response.get_header("set-cookie").contains(&cookie_path));
    assert_eq!(keep_response.get_header("location"), format!("{prefix}/runs"));
}

#[test]
fn the_path_prefix_is_disclosed_only_after_authentication() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &format_day(1).replace("T03", "T09"));
    let prefix = server.get_path_prefix();
    assert!(!sandbox.run_successfully(&["open", "--print"]).contains(prefix));
    assert!(!server.process.read_log().contains(prefix));
    let requests = [("GET", "/"), ("GET", "/sign-in?ticket=1"), ("POST", "/sign-in"), ("POST", "/keep"), ("GET", "/x")];
    for (method, path) in requests {
        let response = server.send(method, path, &[FORM_CONTENT_TYPE], "");
        assert!(!format!("{response:?}").contains(prefix), "{method} {path}");
    }
    assert_eq!(server.send("GET", &format!("{prefix}/events"), &[], "").status, 401);
    assert_eq!(server.get(&format!("{prefix}/events")).status, 200);
}

#[test]
fn a_session_and_its_path_prefix_survive_a_restart() {
    let sandbox = Sandbox::new();
    let now = format_day(1).replace("T03", "T09");
    let first = Server::start(&sandbox, &now);
    let cookie = sign_in(&sandbox, &first);
    let prefix = first.get_path_prefix().to_owned();
    assert!(first.terminate());
    let second = Server::start(&sandbox, &now);
    // The cookie's name contains the port, which changes between the two daemons.
    let cookie =
        format!("dormouse-{}={}", second.authority.split_once(':').unwrap().1, cookie.split_once('=').unwrap().1);
    assert_eq!(second.send("GET", &format!("{prefix}/runs"), &[("Cookie", &cookie)], "").status, 200);
}

#[test]
fn a_ticket_works_once_and_only_while_it_is_fresh() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run_expecting_failure(1, &["open"]).contains("no daemon"));
    let server = Server::start(&sandbox, &format_day(1).replace("T03", "T09"));
    let link = get_ticket_link(&sandbox, &server);
    assert_eq!(server.send("GET", &link, &[], "").status, 303);
    assert_eq!(server.send("GET", &link, &[], "").status, 401);
    let stale_link = get_ticket_link(&sandbox, &server);
    for ticket in fs::read_dir(sandbox.home.path().join(".local/share/dormouse/tickets")).unwrap() {
        fs::File::open(ticket.unwrap().path())
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(121))
            .unwrap();
    }
    assert_eq!(server.send("GET", &stale_link, &[], "").status, 401);
    assert_eq!(server.send("POST", "/sign-in", &[FORM_CONTENT_TYPE], "key=").status, 401);
}

#[test]
fn an_action_needs_its_own_sessions_token_and_site() {
    let (sandbox, server) = run_cycle_and_start_server(Sandbox::with_full_cycle_fixture(), "auto");
    let cookie = sign_in(&sandbox, &server);
    let other_cookie = sign_in(&sandbox, &server);
    let [page, other_page] = [&cookie, &other_cookie].map(|cookie| server.send("GET", "/", &[("Cookie", cookie)], ""));
    let post_keep = |token: &str, site: &str| {
        let headers = [FORM_CONTENT_TYPE, ("Cookie", &cookie), ("Sec-Fetch-Site", site)];
        server.send("POST", "/keep", &headers, &format!("token={token}&path={DECAYED_PATH}&back=//elsewhere.invalid/"))
    };
    assert_eq!(post_keep("", "same-origin").status, 403);
    assert_eq!(post_keep(extract_form_token(&other_page), "same-origin").status, 403);
    assert_eq!(post_keep(extract_form_token(&page), "same-site").status, 403);
    assert_eq!(server.send("POST", "/keep", &[FORM_CONTENT_TYPE], &format!("path={DECAYED_PATH}")).status, 401);
    assert_eq!(server.send("GET", &format!("/keep?path={DECAYED_PATH}"), &[("Cookie", &cookie)], "").status, 405);
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
    assert_eq!(
        post_keep(extract_form_token(&page), "same-origin").get_header("location"),
        format!("{}/", server.get_path_prefix())
    );
    assert!(sandbox.exists(DECAYED_PATH));
}

#[test]
fn a_cycle_that_waits_for_review_is_shown_and_can_be_merged() {
    let (sandbox, server) = run_cycle_and_start_server(Sandbox::with_full_cycle_fixture(), "review");
    let review_page = server.get("/").text;
    assert!(review_page.contains("Merge them"));
    assert!(review_page.contains(DECAYED_ARCHIVE_PATH));
    assert!(!review_page.contains("Undo"));
    assert_eq!(
        server
            .send("POST", "/merge", &[FORM_CONTENT_TYPE, ("Authorization", &format!("Bearer {}", server.key))], "")
            .status,
        303
    );
    assert!(sandbox.exists(DECAYED_ARCHIVE_PATH));
    assert!(server.get("/").text.contains("Undo retention"));
}

#[test]
fn no_diff_shows_what_was_forgotten() {
    let sandbox = Sandbox::with_full_cycle_fixture();
    sandbox.commit_notes([
        build_note("areas/team/private.html", "Ines is allergic to marzipan.").with_entity("person:Ines Moro")
    ]);
    let (sandbox, server) = run_cycle_and_start_server(sandbox, "auto");
    assert!(server.get("/").text.contains("marzipan"));
    sandbox.run_successfully(&["forget", "areas/team/private.html", "--now", &format_day(CYCLE_DAY)]);
    for path in PAGE_ROUTES {
        assert!(!server.get(path).text.contains("marzipan"), "{path}");
    }
    assert!(server.get("/").text.contains("memhtml-archived"));
}

#[test]
fn long_lists_are_paged_without_gaps() {
    let sandbox = Sandbox::with_notes(
        (0..60).map(|index| build_note(&format!("areas/n{index}.html"), &format!("Locker {index} is taken."))),
    );
    let server = Server::start(&sandbox, &format_day(1).replace("T03", "T09"));
    for query in ["", "locker"] {
        let pages = [1, 2, 3].map(|page| server.get(&format!("/search?q={query}&page={page}")).text);
        assert_eq!(pages.each_ref().map(|page| page.contains("rel=\"next\"")), [true, true, false]);
        assert!((0..60).all(|index| pages.concat().matches(&format!(">Locker {index} is")).count() == 1));
    }
}

#[test]
fn the_forecast_lists_exactly_what_thirty_cycles_archive() {
    let build_unimportant_note =
        |name: &str| build_note(&format!("areas/{name}.html"), &format!("Saw {name}.")).into_unimportant_episode();
    let build_expiring_note = |name: &str, days| {
        build_note(&format!("areas/{name}.html"), &format!("Offer {name}.")).with_meta("valid-until", format_day(days))
    };
    let sandbox = Sandbox::with_notes(
        [
            build_unimportant_note("young").with_created_at(&format_day(25)),
            build_unimportant_note("kept"),
            build_unimportant_note("vouched-for"),
            build_note("areas/voucher.html", "This rests on a sighting.")
                .with_link("relates-to", "areas/vouched-for.html"),
            build_unimportant_note("wanted-by-task"),
            build_note("areas/tasks/look.html", "Look again.")
                .with_task_status("todo")
                .with_link("relates-to", "areas/wanted-by-task.html"),
            build_expiring_note("ending", 50),
            build_expiring_note("reprieved", 50).with_meta("importance", 7),
            build_expiring_note("out-of-reprieves", 10).with_meta("importance", 7),
            build_expiring_note("distant", 90),
        ]
        .into_iter()
        // These become due in the last two cycles, and exceed the archive limit of two cycles.
        .chain((0..45).map(|index| build_unimportant_note(&format!("bird-{index}")))),
    );
    let run_retention = |days| {
        sandbox.run_successfully(&["--run-once", "--phases", "decay-scoring,retention", "--now", &format_day(days)])
    };
    run_retention(39);
    sandbox.run_successfully(&["restore", "areas/kept.html", "--now", &format_day(0)]);
    run_retention(40);
    let forecast = compute_forecast(&sandbox.open_store(), format_day(40).parse().unwrap()).unwrap().archivals;
    let forecast: BTreeSet<String> =
        forecast.iter().map(|archival| format!("archive/2027/{}", archival.path)).collect();
    for days in 41..=70 {
        run_retention(days);
    }
    assert_eq!(forecast, BTreeSet::from_iter(sandbox.list_files("archive")));
    assert_eq!(forecast.len(), 42);

    let store = sandbox.open_store();
    let now = format_day(70).parse().unwrap();
    let history = compute_forecast(&store, now).unwrap().history;
    assert_eq!(history.last().unwrap().1, store.open_fresh_index().unwrap().count_by_state().unwrap());
    assert_eq!(history[0].1.active, 54);
    assert_eq!(history[0].1.decaying, 0);
}

#[test]
fn a_timeline_has_the_times_of_the_members() {
    let notes = [("areas/a.html", "Oda fires the kiln."), ("areas/b.html", "Oda sails on Sundays.")];
    let sandbox =
        Sandbox::with_notes(notes.map(|(path, claim)| build_note(path, claim).with_entity("person:Oda Lund")));
    sandbox.run_cycle(0);
    let index = sandbox.open_store().open_fresh_index().unwrap();
    let expected = notes.map(|(path, _)| index.get_memory(path).unwrap().unwrap().get_effective_time());
    assert_eq!(index.list_page_member_times("resources/people/oda-lund.html").unwrap(), expected);
}
