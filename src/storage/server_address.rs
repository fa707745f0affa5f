//! The address on which a store's daemon listens. It can differ from the settings: the port may be 0, or in use.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::storage::store::{LockKind, Store};

const ADDRESS_FILE: &str = "http.json";

#[derive(Clone, Debug, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ServerAddress {
    /// The origin, followed by the path prefix of browser sessions.
    #[strum(to_string = "{0}; `dormouse open` signs you in")]
    Url(String),
    /// The reason why the daemon serves no address.
    #[strum(to_string = "not served: {0}")]
    Unserved(String),
}

impl ServerAddress {
    /// `None` unless a daemon is running.
    pub(crate) fn load(store: &Store) -> Option<Self> {
        serde_json::from_slice(&fs::read(store.get_data_path(ADDRESS_FILE)).ok()?)
            .ok()
            .filter(|_| store.is_locked(LockKind::Daemon))
    }

    /// Records the address in `store`, for `status` and `open`. A failure is logged.
    pub(crate) fn publish(&self, store: &Store) {
        if let Err(error) = self.write_file(store) {
            tracing::error!("`dormouse open` will not find the page: {error:#}");
        }
    }

    fn write_file(&self, store: &Store) -> Result<()> {
        let path = store.get_data_path(ADDRESS_FILE);
        // A temporary file has mode 0600, which keeps the path prefix private in a shared repository too.
        let file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        serde_json::to_writer(&file, self)?;
        file.persist(path)?;
        Ok(())
    }
}

/// Returns the URL by which a local client reaches the address `bound`.
pub(crate) fn format_client_url(mut bound: SocketAddr) -> String {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => bound.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => bound.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("http://{bound}")
}
