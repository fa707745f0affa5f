//! The `user:password` part of a URL or DSN. People do not percent-encode passwords, so it may contain any character.

use std::ops::Range;

use super::Credential;
use super::syntax::{is_unspaced, measure_tag, take_prefix, take_suffix};
use super::values::{is_generated, is_placeholder};

const MAX_USERINFO_BYTES: usize = 512;
/// A shorter user name without a password is an account name, not an access token.
const MIN_TOKEN_BYTES: usize = 20;

pub(super) fn find_credentials(text: &str) -> Vec<Credential> {
    let urls = text.match_indices("://").filter_map(|(offset, separator)| {
        let start = offset + separator.len();
        Some(start..start + measure_userinfo(take_prefix(&text[start..], MAX_USERINFO_BYTES))?)
    });
    let data_source_names = text.match_indices("@tcp(").filter_map(|(offset, _)| find_dsn_userinfo(&text[..offset]));
    urls.chain(data_source_names).map(|range| Credential { range, rule: "password-in-url" }).collect()
}

/// Returns the length of the secret userinfo at the start of `text`, which follows `scheme://`.
fn measure_userinfo(text: &str) -> Option<usize> {
    let is_url_end = |(offset, c): &(usize, char)| {
        c.is_whitespace()
            || is_unspaced(*c)
            || measure_tag(&text[*offset..]).is_some()
            || ["://", "\",", "',", "\">"].iter().any(|terminator| text[*offset..].starts_with(terminator))
    };
    let url = &text[..text.char_indices().find(is_url_end).map_or(text.len(), |(offset, _)| offset)];
    let userinfo = &url[..find_host_separator(url)?];
    let Some((user, password)) = userinfo.split_once(':') else {
        let is_token = userinfo.len() >= MIN_TOKEN_BYTES && !userinfo.contains(['/', '?']) && is_generated(userinfo);
        return is_token.then_some(userinfo.len());
    };
    // In `host:8080/@scope/name` and `host:8080?to=a@b.org`, the text after the colon is a port and a path.
    let has_port = password.split_once(['/', '?', '#']).is_some_and(|(port, path)| {
        let is_path = path.is_empty() || path.contains(['/', '=']) || !path.contains(char::is_uppercase);
        port.parse::<u16>().is_ok() && is_path || port.starts_with(['$', '{']) && is_placeholder(port)
    });
    let is_secret = !user.contains(['/', '?', '#', '['])
        && !has_port
        && !is_placeholder(password)
        && !["password", "pass"].contains(&password);
    is_secret.then_some(userinfo.len())
}

/// Returns the offset of the `@` before the host: the first that precedes a dotted name and a path, else the last.
fn find_host_separator(url: &str) -> Option<usize> {
    let is_host_character = |c: char| c.is_ascii_alphanumeric() || ".-:".contains(c);
    let precedes_path = |offset: &usize| {
        let host = url[offset + 1..].split_once(['/', '?']).map(|(host, _)| host);
        host.is_some_and(|host| host.contains('.') && host.chars().all(is_host_character))
    };
    let mut offsets = url.match_indices('@').map(|(offset, _)| offset);
    offsets.clone().find(precedes_path).or_else(|| offsets.next_back())
}

/// Returns the range of `user:password` at the end of `prefix`, in a Go DSN such as `user:password@tcp(host)/name`.
fn find_dsn_userinfo(prefix: &str) -> Option<Range<usize>> {
    let token = take_suffix(prefix, MAX_USERINFO_BYTES).rsplit([' ', '\n', '\t', '"', '\'', '`', '>']).next()?;
    let (head, password) = token.split_once(':')?;
    let user = head.rsplit('=').next()?;
    let is_secret = !password.starts_with("//") && !is_placeholder(password);
    is_secret.then(|| prefix.len() - password.len() - 1 - user.len()..prefix.len())
}
