//! The handle by which a caller's token is known after it was checked. No token can be made from it.

use ebl_bus::{ClientUid, Context};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Serialize, Deserialize)]
pub(crate) enum Credential {
    Session {
        client_uid: ClientUid,
        id: String,
    },
    Key {
        client_uid: ClientUid,
        id: String,
    },
    /// `handle` is OpenID Connect's own, and `app_id` the app that holds the token in a user's name.
    AccessToken {
        handle: String,
        session_id: Option<String>,
        app_id: Option<String>,
    },
}

impl Credential {
    pub(crate) fn handle(&self) -> String {
        json!(self).to_string()
    }

    pub(crate) fn from_handle(handle: &str) -> Option<Self> {
        serde_json::from_str(handle).ok()
    }

    pub(crate) fn of_caller(cx: &Context) -> Option<Self> {
        Self::from_handle(cx.caller().credential()?)
    }
}

/// The id of the session that the caller's token belongs to, if there is one.
pub(crate) fn current_session(cx: &Context) -> Option<String> {
    match Credential::of_caller(cx)? {
        Credential::Session { id, .. } => Some(id),
        Credential::AccessToken { session_id, .. } => session_id,
        Credential::Key { .. } => None,
    }
}
