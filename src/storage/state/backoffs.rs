//! The backoffs of language model servers and prompts.

use anyhow::Result;

use super::StateDb;
use crate::storage::backoff_table;
use crate::util::backoff::{Backoff, BackoffPolicy};
use crate::util::time::Time;

/// How long a row is kept after its pause has ended.
const RETENTION_DAYS: f64 = 90.0;

impl StateDb {
    pub fn load_backoff(&self, key: String, policy: BackoffPolicy) -> Result<Backoff> {
        Ok(backoff_table::load_backoff(&self.db, key, policy)?)
    }

    pub fn save_backoff(&self, backoff: &Backoff) -> Result<()> {
        Ok(backoff_table::save_backoff(&self.db, backoff)?)
    }

    pub fn delete_backoff(&self, key: &str) -> Result<()> {
        Ok(backoff_table::delete_backoff(&self.db, key)?)
    }

    pub fn delete_expired_backoffs(&self, now: Time) -> Result<()> {
        Ok(backoff_table::delete_backoffs_before(&self.db, now.add_days(-RETENTION_DAYS))?)
    }
}
