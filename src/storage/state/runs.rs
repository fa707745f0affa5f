//! The log of runs, with the durations and failures that commits do not hold.

use anyhow::Result;

use super::StateDb;
use crate::domain::report::RunReport;

impl StateDb {
    pub fn record_run(&self, report: &RunReport) -> Result<()> {
        let row = (&report.run, report.started.to_seconds(), report.is_success(), serde_json::to_string(report)?);
        self.db.execute("INSERT INTO runs (id, started, succeeded, report) VALUES (?, ?, ?, ?)", row)?;
        Ok(())
    }

    /// Replaces the stored report, for a run that has landed after review.
    pub fn update_run(&self, report: &RunReport) -> Result<()> {
        self.db.execute("UPDATE runs SET report = ? WHERE id = ?", (serde_json::to_string(report)?, &report.run))?;
        Ok(())
    }

    /// Newest first.
    pub fn list_runs(&self, limit: usize, offset: usize) -> Result<Vec<RunReport>> {
        self.query_json_rows("SELECT report FROM runs ORDER BY seq DESC LIMIT ? OFFSET ?", [limit, offset])
    }

    /// The newest run whose id starts with `prefix`.
    pub fn find_run(&self, prefix: &str) -> Result<Option<RunReport>> {
        Ok(self
            .query_json_rows(
                "SELECT report FROM runs WHERE id >= ?1 AND id < ?1 || x'7f' ORDER BY seq DESC LIMIT 1",
                [prefix],
            )?
            .pop())
    }

    /// The newest run that executed at least `phase_count` phases, or that ended with an error.
    pub fn find_last_full_run(&self, phase_count: usize) -> Result<Option<RunReport>> {
        let is_full_run = "json_array_length(report, '$.phases') >= ? OR report ->> 'error' IS NOT NULL";
        Ok(self
            .query_json_rows(
                &format!("SELECT report FROM runs WHERE {is_full_run} ORDER BY seq DESC LIMIT 1"),
                [phase_count],
            )?
            .pop())
    }

    pub fn find_last_run_with_commits(&self) -> Result<Option<RunReport>> {
        let has_commits = "EXISTS (SELECT 1 FROM json_each(report, '$.phases') WHERE value ->> 'commit' IS NOT NULL)";
        Ok(self
            .query_json_rows(&format!("SELECT report FROM runs WHERE {has_commits} ORDER BY seq DESC LIMIT 1"), [])?
            .pop())
    }

    pub fn find_last_successful_run(&self) -> Result<Option<RunReport>> {
        Ok(self.query_json_rows("SELECT report FROM runs WHERE succeeded ORDER BY seq DESC LIMIT 1", [])?.pop())
    }
}
