//! Sign-in tickets and session tokens. Each is random, and is stored as an empty file named after its digest.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::server::auth;
use crate::settings;
use crate::util::text::compute_short_digest;

pub(super) const SESSION_TTL: Duration = Duration::from_secs(30 * 86_400);
const TICKET_TTL: Duration = Duration::from_secs(120);

pub(super) struct TokenStore {
    directory: PathBuf,
    ttl: Duration,
    salt: String,
}

impl TokenStore {
    /// Only the user can write a ticket, as only the user can read the key, so `dormouse open` never sends the key.
    pub(super) fn for_tickets() -> Result<Self> {
        Ok(Self { directory: settings::get_data_directory()?.join("tickets"), ttl: TICKET_TTL, salt: String::new() })
    }

    /// Sessions survive a restart, and become invalid when `key` changes.
    pub(super) fn for_sessions(key: &str) -> Result<Self> {
        // The label invalidates sessions whose cookie had no path prefix, which other servers may have received.
        let salt = format!("path-scoped\n{key}");
        Ok(Self { directory: settings::get_data_directory()?.join("sessions"), ttl: SESSION_TTL, salt })
    }

    pub(super) fn issue_token(&self) -> Result<String> {
        let directory = settings::create_private_directory(self.directory.clone())?;
        for entry in fs::read_dir(directory)?.flatten() {
            if !self.is_unexpired(&entry.path()) {
                // An expired token stays invalid even if its file cannot be removed.
                let _ = fs::remove_file(entry.path());
            }
        }
        let token = auth::generate_secret()?;
        fs::write(self.get_token_path(&token), "")?;
        Ok(token)
    }

    pub(super) fn is_valid(&self, token: &str) -> bool {
        self.is_unexpired(&self.get_token_path(token))
    }

    /// Deletes `token`, and returns whether it was valid. Only one of two concurrent callers gets `true`.
    pub(super) fn consume_token(&self, token: &str) -> bool {
        self.is_valid(token) && fs::remove_file(self.get_token_path(token)).is_ok()
    }

    fn get_token_path(&self, token: &str) -> PathBuf {
        self.directory.join(compute_short_digest(&format!("{}\n{token}", self.salt), 64))
    }

    fn is_unexpired(&self, file: &Path) -> bool {
        let issued_at = file.metadata().and_then(|metadata| metadata.modified());
        issued_at.is_ok_and(|issued_at| issued_at.elapsed().unwrap_or_else(|error| error.duration()) < self.ttl)
    }
}
