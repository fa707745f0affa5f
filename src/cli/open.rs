//! The `open` command.

use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::json;

use super::CommandContext;
use crate::server::web::create_sign_in_link;
use crate::storage::server_address::ServerAddress;
use crate::util::error::RequestError;

pub(super) fn run_open(context: &CommandContext) -> Result<()> {
    let link = print_sign_in_link(context)?;
    let outcome = if start_browser(&link) { "If no browser appears," } else { "No browser was found, so" };
    eprintln!("{outcome} open that link yourself. It signs you in once, within two minutes.");
    Ok(())
}

/// Creates a sign-in link, prints it and returns it.
pub(super) fn print_sign_in_link(context: &CommandContext) -> Result<String> {
    let link = match ServerAddress::load(&context.open_store()?) {
        Some(ServerAddress::Url(url)) => create_sign_in_link(&url)?,
        Some(ServerAddress::Unserved(cause)) => {
            return Err(RequestError::Conflict(format!("the daemon is running, but serves no page: {cause}")).into());
        }
        None => {
            let message = "no daemon is serving this store; run `dormouse`, or see `dormouse service install`";
            return Err(RequestError::Conflict(message.to_owned()).into());
        }
    };
    context.print_result(&json!({ "url": link }), |_| vec![link.clone()])?;
    Ok(link)
}

/// Tries each command in `$BROWSER`, then the desktop's opener. Returns whether one started.
fn start_browser(link: &str) -> bool {
    let configured_browsers = std::env::var("BROWSER").unwrap_or_default();
    let default_opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    for browser in configured_browsers.split(':').chain([default_opener]) {
        let mut words = browser.split_whitespace().filter(|word| *word != "%s");
        let Some(program) = words.next() else { continue };
        let mut command = Command::new(program);
        command.args(words).arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if command.spawn().is_ok() {
            return true;
        }
    }
    false
}
