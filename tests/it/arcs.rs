//! Arcs, found from words. `embeddings/server.rs` tests those found from vectors.

use crate::support::sample_notes::{BACKUP_CLAIMS, SOURDOUGH_CLAIMS, build_episodes, build_unrelated_notes};
use crate::support::{Sandbox, build_note, format_day};

const ARCS_DIRECTORY: &str = "areas/arcs";

#[track_caller]
pub fn get_only_arc(sandbox: &Sandbox) -> String {
    let arcs = sandbox.list_files(ARCS_DIRECTORY);
    assert_eq!(arcs.len(), 1, "{arcs:?}");
    arcs[0].clone()
}

pub fn list_arc_members(sandbox: &Sandbox, arc: &str) -> Vec<String> {
    let link = format!("rel=\"memhtml-part-of\" href=\"/{arc}\"");
    sandbox.list_files(".").into_iter().filter(|path| sandbox.read(path).contains(&link)).collect()
}

fn create_store_with_backup_arc() -> (Sandbox, String) {
    let sandbox = Sandbox::with_notes(
        [build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..4]), build_unrelated_notes()].concat(),
    );
    sandbox.run_cycle(0);
    let arc = get_only_arc(&sandbox);
    (sandbox, arc)
}

#[test]
fn each_theme_gets_an_arc_that_excludes_unrelated_notes() {
    let notes = [
        build_episodes("areas/ops/backup", &BACKUP_CLAIMS),
        build_episodes("areas/home/bread", &SOURDOUGH_CLAIMS),
        build_unrelated_notes(),
    ];
    let sandbox = Sandbox::with_notes(notes.concat());
    sandbox.run_cycle(0);

    let arcs = sandbox.list_files(ARCS_DIRECTORY);
    assert_eq!(arcs.len(), 2, "{arcs:?}");
    let find_arc = |word| arcs.iter().find(|path| path.contains(word)).unwrap();
    assert_eq!(list_arc_members(&sandbox, find_arc("backup")), sandbox.list_files("areas/ops"));
    assert_eq!(list_arc_members(&sandbox, find_arc("sourdough-starter")), sandbox.list_files("areas/home"));
    let page = sandbox.read(find_arc("backup"));
    assert!(BACKUP_CLAIMS.iter().any(|claim| page.contains(&format!("<mark>{claim}</mark>"))), "{page}");
    let timeline = page.split_once("Timeline").unwrap().1;
    let offsets = (0..6).map(|number| timeline.find(&format!("/areas/ops/backup-{number}.html")).unwrap());
    assert!(offsets.is_sorted(), "{page}");
    sandbox.assert_cycle_commits_nothing(0);
}

#[test]
fn three_memories_and_a_task_or_a_restatement_are_no_theme() {
    let sandbox = Sandbox::with_notes(build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..3]));
    sandbox.commit_notes([
        build_note("areas/ops/tasks/disk.html", BACKUP_CLAIMS[3]).with_task_status("todo"),
        build_note("projects/other/again.html", "The nightly backup failed, because the backup disk was full!"),
    ]);
    sandbox.run_cycle(0);
    assert_eq!(sandbox.list_files(ARCS_DIRECTORY), [""; 0]);
}

#[test]
fn a_person_service_or_tag_alone_is_no_theme() {
    let facts = ["likes tea", "runs payroll", "moved to Leeds", "owns a kayak", "speaks Tamil", "dislikes meetings"];
    let build_notes_about = |name: &'static str, entity: &'static str| {
        facts.iter().map(move |fact| {
            let path = format!("areas/facts/{}.html", format!("{name} {fact}").replace(' ', "-"));
            build_note(&path, &format!("{name} {fact}.")).with_entity(entity).with_meta("tag", "imported")
        })
    };
    let sandbox = Sandbox::with_notes(
        build_notes_about("Priya Raman", "person:Priya Raman")
            .chain(build_notes_about("order reader", "service:order-reader")),
    );
    sandbox.run_cycle(0);
    assert_eq!(sandbox.list_files(ARCS_DIRECTORY), [""; 0]);
}

#[test]
fn an_arc_grows_in_place_and_keeps_what_a_person_added() {
    let (sandbox, arc) = create_store_with_backup_arc();
    sandbox.write(&arc, sandbox.read(&arc).replace("</article>", "<p>Ask Ines first.</p>\n</article>"));
    sandbox.commit_all();
    for (days, claim) in [(1, BACKUP_CLAIMS[4]), (2, BACKUP_CLAIMS[5])] {
        sandbox.commit_notes([build_note(&format!("areas/ops/later-{days}.html"), claim)]);
        sandbox.run_cycle(days);
        assert_eq!(get_only_arc(&sandbox), arc);
        assert!(sandbox.read(&arc).contains(claim));
        sandbox.assert_cycle_commits_nothing(days);
    }
    assert_eq!(list_arc_members(&sandbox, &arc).len(), 6);
    assert!(sandbox.read(&arc).contains("<p>Ask Ines first.</p>"));
}

#[test]
fn decayed_episodes_stay_in_their_arc_once_archived() {
    let sandbox = Sandbox::with_notes(
        build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..4]).into_iter().map(|note| note.into_unimportant_episode()),
    );
    sandbox.run_cycle(60);
    sandbox.run_cycle(100);

    let arc = get_only_arc(&sandbox);
    assert_eq!(sandbox.list_files("archive").len(), 4);
    assert_eq!(list_arc_members(&sandbox, &arc), sandbox.list_files("archive"));
    assert!(sandbox.read(&arc).contains("href=\"/archive/2027/areas/ops/backup-2.html\""));
    sandbox.assert_cycle_commits_nothing(100);
}

#[test]
fn an_arc_keeps_nothing_of_deleted_members() {
    let sandbox = Sandbox::with_notes(
        [
            build_episodes("areas/ops/backup", &BACKUP_CLAIMS[..4]),
            build_episodes("areas/home/bread", &SOURDOUGH_CLAIMS),
        ]
        .concat(),
    );
    sandbox.run_cycle(0);
    let arcs = sandbox.list_files(ARCS_DIRECTORY);
    let read_pages = || arcs.iter().map(|arc| sandbox.read(arc)).collect::<String>();

    sandbox.run_git(&["rm", "-q", "areas/ops/backup-3.html", "areas/ops/backup-0.html"]);
    sandbox.commit_all();
    sandbox.run_cycle(1);
    assert!(read_pages().contains(BACKUP_CLAIMS[1]));
    assert!(!read_pages().contains("snapshots"));
    assert!(!read_pages().contains(BACKUP_CLAIMS[0]));

    // Two empty arcs must not end up with one text.
    sandbox.run_git(&["rm", "-qr", "areas/ops", "areas/home"]);
    sandbox.commit_all();
    sandbox.run_cycle(2);
    assert_eq!(read_pages().matches("No current memory is part of").count(), 2);
    sandbox.assert_cycle_commits_nothing(2);
}

#[test]
fn an_arc_that_was_archived_is_not_created_again() {
    let (sandbox, arc) = create_store_with_backup_arc();
    let archived = sandbox.read(&arc).replace("content=\"active\"", "content=\"archived\"");
    sandbox.run_git(&["rm", "-q", &arc]);
    sandbox.write(&format!("archive/2027/{arc}"), archived);
    sandbox.commit_notes(build_episodes("areas/ops/later", &BACKUP_CLAIMS[4..]));
    sandbox.run_cycle(1);
    assert_eq!(sandbox.list_files(ARCS_DIRECTORY), [""; 0]);
    sandbox.assert_cycle_commits_nothing(1);
}

#[test]
fn an_arc_created_by_memhtml_gains_members_and_keeps_its_text() {
    let arc = build_note("areas/arcs/disks.html", "Watch disks before they fill.")
        .with_type("arc")
        .with_meta("author", "agent:sleep");
    let mut notes = build_episodes("areas/ops/backup", &BACKUP_CLAIMS);
    for note in &mut notes[..2] {
        *note = note.clone().with_link("part-of", &arc.path);
    }
    let sandbox = Sandbox::with_notes([notes, vec![arc.clone()]].concat());
    sandbox.run_cycle(0);

    assert_eq!(get_only_arc(&sandbox), arc.path);
    assert_eq!(sandbox.read(&arc.path), arc.to_html());
    assert_eq!(list_arc_members(&sandbox, &arc.path).len(), 6);
}

#[test]
fn many_near_identical_memories_make_one_short_arc() {
    let build_export_note = |number: i32| {
        let claim = format!("Export job {number} finished on host {} after {} seconds.", number % 7, number * 3 % 50);
        build_note(&format!("areas/log/run-{number}.html"), &claim)
            .with_type("episodic")
            .with_created_at(&format_day(-number % 40))
    };
    let sandbox = Sandbox::with_notes((0..200).map(build_export_note));
    sandbox.run_successfully(&["--run-once", "--phases", "arc-synthesis", "--now", &format_day(0)]);

    let page = sandbox.read(&get_only_arc(&sandbox));
    assert!(page.contains("Timeline (25 of 200"), "{page}");
    assert_eq!(page.matches("<li").count(), 25);
}

#[test]
fn themes_are_found_in_any_script_and_text_stays_text() {
    let claims = ["夜间备份失败了 <b>", "磁盘已满导致夜间备份失败", "夜间备份再次失败", "扩容之后夜间备份不再失败"];
    let sandbox = Sandbox::with_notes([build_episodes("areas/ops/backup", &claims), build_unrelated_notes()].concat());
    sandbox.run_cycle(0);

    let arc = get_only_arc(&sandbox);
    assert!(arc.contains("备份"), "{arc}");
    assert!(sandbox.read(&arc).contains("&lt;b&gt;"));
}

#[test]
fn the_order_of_indexing_changes_no_arc() {
    let notes = [
        build_episodes("areas/ops/backup", &BACKUP_CLAIMS),
        build_episodes("areas/home/bread", &SOURDOUGH_CLAIMS),
        build_unrelated_notes(),
    ]
    .concat();
    let indexed_at_once = Sandbox::with_notes(notes.clone());
    let indexed_in_steps = Sandbox::new();
    for notes in notes.rchunks(5) {
        indexed_in_steps.commit_notes(notes.to_vec());
        indexed_in_steps.run_successfully(&["status"]);
    }
    indexed_at_once.run_cycle(0);
    indexed_in_steps.run_cycle(0);
    let get_tree_id = |sandbox: &Sandbox| sandbox.run_git(&["rev-parse", "HEAD:areas"]);
    assert_eq!(get_tree_id(&indexed_at_once), get_tree_id(&indexed_in_steps));
}

#[test]
fn an_arc_that_was_undone_stays_undone_as_its_theme_grows() {
    let (sandbox, _) = create_store_with_backup_arc();
    sandbox.run_successfully(&["undo", "--now", &format_day(0)]);
    let later_claims = [
        BACKUP_CLAIMS[4],
        BACKUP_CLAIMS[5],
        "The nightly backup failed: disk full.",
        "Full disk, so no nightly backup.",
    ];
    sandbox.commit_notes(
        [build_episodes("areas/ops/later", &later_claims), build_episodes("areas/home/bread", &SOURDOUGH_CLAIMS)]
            .concat(),
    );
    sandbox.run_cycle(1);
    assert!(get_only_arc(&sandbox).contains("sourdough"));
}

#[test]
fn an_undone_arc_membership_is_not_added_again() {
    let (sandbox, arc) = create_store_with_backup_arc();
    sandbox.commit_notes([build_note("areas/ops/unwanted.html", BACKUP_CLAIMS[4])]);
    sandbox.run_cycle(1);
    sandbox.run_successfully(&["undo", "--now", &format_day(1)]);
    sandbox.commit_notes([build_note("areas/ops/wanted.html", BACKUP_CLAIMS[5])]);
    sandbox.run_cycle(2);

    let members = list_arc_members(&sandbox, &arc);
    assert_eq!(members.len(), 5);
    assert_eq!(members[4].as_str(), "areas/ops/wanted.html");
    assert!(!sandbox.read(&arc).contains(BACKUP_CLAIMS[4]));
}
