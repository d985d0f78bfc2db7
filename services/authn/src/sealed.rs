//! State that a browser holds between two steps, so that the server keeps nothing for one who only looks.

use ebl_api::Secret;
use ebl_api::config::lifetime::from_now;
use ebl_bus::{Context, Result};
use ebl_store::Stored;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

fn scope(purpose: &str, cx: &Context) -> String {
    format!("authn {purpose} {}", cx.client().uid())
}

pub(crate) fn seal(
    purpose: &str,
    state: &impl Serialize,
    lifetime_seconds: u32,
    cx: &Context,
) -> Result<Secret> {
    let text = json!([state, from_now(lifetime_seconds)]).to_string();
    Ok(cx.storage()?.vault().seal(&scope(purpose, cx), text.as_bytes())?.into())
}

/// `None` unless it was sealed for this purpose in this client, and has not expired.
pub(crate) fn open<T: DeserializeOwned>(
    purpose: &str,
    sealed: &Secret,
    cx: &Context,
) -> Result<Option<T>> {
    let vault = cx.storage()?.vault();
    // A server key that was replaced must not make one.
    let text = vault
        .open(&scope(purpose, cx), sealed.expose())
        .ok()
        .filter(|_| vault.is_current(sealed.expose()));
    let opened = text.and_then(|text| serde_json::from_slice::<(T, Timestamp)>(&text).ok());
    Ok(opened.filter(|(_, end)| *end > Timestamp::now()).map(|(state, _)| state))
}
