//! The `transcripts` table: the read position in each transcript file, as JSON.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::StateDb;

impl StateDb {
    pub fn get_transcript_cursor(&self, path: &str) -> Result<Option<String>> {
        let mut select = self.db.prepare_cached("SELECT cursor FROM transcripts WHERE path = ?")?;
        Ok(select.query_row([path], |row| row.get(0)).optional()?)
    }

    pub fn set_transcript_cursor(&self, path: &str, cursor_json: &str) -> Result<()> {
        self.db.execute("INSERT OR REPLACE INTO transcripts VALUES (?, ?)", [path, cursor_json])?;
        Ok(())
    }
}
