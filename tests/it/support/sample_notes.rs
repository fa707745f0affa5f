//! Sample notes: two sets that each share a theme, and one set of unrelated notes.

use super::{Note, build_note, format_day};

pub const BACKUP_CLAIMS: [&str; 6] = [
    "The nightly backup failed because the backup disk was full.",
    "A full backup disk made the nightly backup fail again.",
    "We grew the backup disk after the nightly backup failed twice.",
    "Old snapshots filled the disk and the nightly backup failed.",
    "An alert now fires before the nightly backup disk is full.",
    "The nightly backup failed on a full disk in Lisbon too.",
];

pub const SOURDOUGH_CLAIMS: [&str; 4] = [
    "The sourdough starter needs feeding with rye flour.",
    "Feeding the sourdough starter twice daily keeps it lively.",
    "A cold sourdough starter needs feeding less often.",
    "The sourdough starter smells sharp without feeding.",
];

const UNRELATED_CLAIMS: [&str; 8] = [
    "The printer on the second floor takes letter paper.",
    "Invoices go out as signed documents.",
    "Her bicycle has a bent rear wheel.",
    "The museum closes early in winter.",
    "Staging sits behind a firewall.",
    "Penguins nest on the southern beach.",
    "The violin recital moved to another hall.",
    "Parking permits come from reception.",
];

/// Builds episodes at `<stem>-0.html` and so on, a day apart and ending at day 0.
pub fn build_episodes(stem: &str, claims: &[&str]) -> Vec<Note> {
    let build_episode = |(index, claim): (usize, &&str)| {
        build_note(&format!("{stem}-{index}.html"), claim)
            .with_type("episodic")
            .with_created_at(&format_day(index as i32 - claims.len() as i32))
    };
    claims.iter().enumerate().map(build_episode).collect()
}

pub fn build_unrelated_notes() -> Vec<Note> {
    build_episodes("areas/misc/loner", &UNRELATED_CLAIMS)
}
