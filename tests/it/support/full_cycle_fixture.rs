//! A store whose next cycle creates, edits and moves files, for tests of landing and undoing.

use super::{Sandbox, build_note, expect_success, format_day};

pub const CYCLE_DAY: i32 = 70;
/// Archived by the cycle on [`CYCLE_DAY`], and linked from [`REFERRER_PATH`], which is decaying too.
pub const DECAYED_PATH: &str = "areas/journal/tea.html";
pub const DECAYED_ARCHIVE_PATH: &str = "archive/2027/areas/journal/tea.html";
pub const REFERRER_PATH: &str = "areas/journal/biscuit.html";
/// Respelled and linked to [`PERSON_PAGE_PATH`] by that cycle.
pub const FACT_PATH: &str = "areas/team/kiln.html";
pub const PERSON_PAGE_PATH: &str = "resources/people/ines-moro.html";
/// Not committed until that cycle's intake.
pub const UNCOMMITTED_PATH: &str = "areas/team/dropped.html";
pub const TASK_PATH: &str = "areas/team/tasks/clay.html";

impl Sandbox {
    pub fn with_full_cycle_fixture() -> Self {
        let sandbox = Self::with_notes([
            build_note(DECAYED_PATH, "Had tea by the window.").into_unimportant_episode(),
            build_note("areas/journal/rain.html", "It rained at noon.").into_unimportant_episode(),
            build_note(REFERRER_PATH, "The biscuits were stale.")
                .into_unimportant_episode()
                .with_created_at(&format_day(35))
                .with_link("relates-to", DECAYED_PATH),
            build_note(FACT_PATH, "Ines fires the kiln.").with_entity("person:Ines Moro"),
            build_note("areas/team/glaze.html", "Tomasz mixes the glazes.").with_entity("person:Tomasz Wren"),
            build_note(TASK_PATH, "Order more clay.").with_task_status("todo"),
        ]);
        sandbox.run_successfully(&["--run-once", "--phases", "decay-scoring", "--now", &format_day(30)]);
        sandbox.write(UNCOMMITTED_PATH, build_note(UNCOMMITTED_PATH, "The wheel needs a new belt.").to_html());
        sandbox
    }

    pub fn copy(&self) -> Self {
        let copy = Self::empty();
        expect_success(copy.build_program_command("cp").arg("-a").args([&self.root, &copy.root]).output().unwrap());
        copy
    }

    pub fn get_tree_id(&self) -> String {
        self.run_git(&["rev-parse", "HEAD^{tree}"])
    }

    /// Asserts that no lock or temporary file remains, and that `git fsck` passes.
    #[track_caller]
    pub fn assert_no_temporary_files(&self) {
        let names = walkdir::WalkDir::new(&self.root)
            .into_iter()
            .map(|entry| entry.unwrap().path().strip_prefix(&self.root).unwrap().display().to_string());
        let is_temporary = |name: &String| {
            name.ends_with(".lock")
                || name.contains("tmp_")
                || ["landing", "cycle", "command"].iter().any(|directory| *name == format!(".git/dormouse/{directory}"))
        };
        assert_eq!(names.filter(is_temporary).collect::<Vec<_>>(), [""; 0]);
        self.run_git(&["fsck", "--no-dangling"]);
    }
}
