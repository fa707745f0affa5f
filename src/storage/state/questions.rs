//! Open questions. Phases raise them anew each cycle; only answers go into the tree.

use anyhow::Result;

use super::StateDb;
use crate::domain::commit_source::PhaseId;
use crate::domain::question::Question;
use crate::storage::sqlite;

impl StateDb {
    /// Replaces the questions of each phase in `questions_by_phase`.
    pub fn set_questions(&self, questions_by_phase: &[(PhaseId, Vec<Question>)]) -> Result<()> {
        let transaction = sqlite::begin_write_transaction(&self.db)?;
        for (phase, questions) in questions_by_phase {
            transaction.execute("DELETE FROM questions WHERE phase = ?", [phase.to_string()])?;
            let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO questions VALUES (?, ?, ?, ?)")?;
            for question in questions {
                let question = Question { phase: *phase, ..question.clone() };
                insert.execute((
                    &question.id,
                    phase.to_string(),
                    question.weight,
                    serde_json::to_string(&question)?,
                ))?;
            }
        }
        Ok(transaction.commit()?)
    }

    /// Sorted by descending weight.
    pub fn list_questions(&self, limit: usize, offset: usize) -> Result<Vec<Question>> {
        self.query_json_rows(
            "SELECT question FROM questions ORDER BY weight DESC, id LIMIT ? OFFSET ?",
            [limit, offset],
        )
    }

    pub fn get_question(&self, id: &str) -> Result<Option<Question>> {
        Ok(self.query_json_rows("SELECT question FROM questions WHERE id = ?", [id])?.pop())
    }

    pub fn count_questions(&self) -> Result<usize> {
        Ok(self.db.query_row("SELECT count(*) FROM questions", [], |row| row.get(0))?)
    }

    pub fn close_question(&self, id: &str) -> Result<()> {
        self.db.execute("DELETE FROM questions WHERE id = ?", [id])?;
        Ok(())
    }
}
