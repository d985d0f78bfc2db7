//! The handle by which a caller's token is known after it was checked. No token can be made from it.

use ebl_bus::Context;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::oidc::AccessClaims;

#[derive(Serialize, Deserialize)]
pub(crate) enum Credential {
    Session { client_uid: String, id: String },
    Key { client_uid: String, id: String },
    AccessToken { claims: AccessClaims, session_id: Option<String> },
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

/// The id of the session that the caller's token hangs on, if there is one.
pub(crate) fn current_session(cx: &Context) -> Option<String> {
    match Credential::of_caller(cx)? {
        Credential::Session { id, .. } => Some(id),
        Credential::AccessToken { session_id, .. } => session_id,
        Credential::Key { .. } => None,
    }
}
