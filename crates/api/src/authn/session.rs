//! Signing in and out.

use ebl_bus::{Actor, Page, Paging, model, operation};
use jiff::Timestamp;

use crate::Secret;

/// Sign in with a password.
///
/// A 401 has the code `invalid_credentials`, `mfa_required` (send `code` too), `invalid_code`, or
/// `mfa_enrollment_required` (call `POST …/sessions/totp`, then send the first `code` here). With
/// `passkey_required` or `provider_required`, the user must sign in in a browser.
#[operation("authn/create/session" -> NewSession, public, post = "~/sessions")]
#[schema(examples(json!({"username": "admin", "password": "…"})))]
#[non_exhaustive]
pub struct CreateSession {
    /// A username or an e-mail address.
    pub username: String,
    /// The password.
    pub password: Secret,
    /// For a user with a second factor: the code from their authenticator, or a recovery code.
    pub code: Option<Secret>,
}

/// A session that has just begun.
#[model]
#[non_exhaustive]
pub struct NewSession {
    /// Send it as `Authorization: Bearer TOKEN`. It is shown only now.
    pub token: Secret,
    /// Who has signed in.
    pub user_id: String,
    /// When it ends at the latest.
    pub expires_at: Timestamp,
    /// If this sign-in confirmed a second factor: its recovery codes, shown only now.
    pub recovery_codes: Option<Vec<Secret>>,
}

/// Where a session is used.
#[model]
#[non_exhaustive]
pub enum SessionKind {
    /// With a login token.
    Token,
    /// In a browser, and in the apps that were signed in to from there.
    Browser,
    /// In one app that asked for `offline_access`.
    Offline,
    /// By somebody who acts as the user.
    Impersonation,
}

/// A sign-in that has not ended.
#[model]
#[non_exhaustive]
pub struct Session {
    /// Its id.
    pub id: String,
    /// Where it is used.
    pub kind: SessionKind,
    /// When it began.
    pub created_at: Timestamp,
    /// When it was last used, to within a minute.
    pub last_used_at: Timestamp,
    /// When it ends at the latest.
    pub expires_at: Timestamp,
    /// The network address that it began at.
    pub source: Option<String>,
    /// The app that an offline session is for.
    pub app_id: Option<String>,
    /// Who acts as the user in it, if somebody does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acted_by: Option<Actor>,
    /// Whether the present request uses it.
    #[serde(default)]
    pub current: bool,
}

/// Sign out.
#[operation("authn/delete/session" -> (), own, delete = "/v1/me/session")]
#[non_exhaustive]
pub struct DeleteSession {}

/// List one's own sessions, oldest first.
#[operation("authn/list/session" -> Page<Session>, own, get = "/v1/me/sessions")]
#[non_exhaustive]
pub struct ListSessions {
    /// Which page.
    pub paging: Paging,
}

/// End one of one's own sessions.
#[operation("authn/end/session" -> (), own, in_person, delete = "/v1/me/sessions/{id}")]
#[non_exhaustive]
pub struct EndSession {
    /// The session's id.
    pub id: String,
}

/// Sign out everywhere.
#[operation("authn/clear/session" -> (), own, in_person, delete = "/v1/me/sessions")]
#[non_exhaustive]
pub struct ClearSessions {
    /// Whether the session of this request is to go on.
    #[serde(default)]
    pub keep_current: bool,
}

/// List a user's sessions, oldest first.
#[operation(
    "authn/list/user-session" -> Page<Session>,
    get = "~/users/{id}/sessions", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct ListUserSessions {
    /// The user's id.
    pub id: String,
    /// Which page.
    pub paging: Paging,
}

/// End one session of a user.
#[operation(
    "authn/end/user-session" -> (),
    in_person, delete = "~/users/{id}/sessions/{session}", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct EndUserSession {
    /// The user's id.
    pub id: String,
    /// The session's id.
    pub session: String,
}

/// End all sessions of a user.
#[operation(
    "authn/clear/user-session" -> (),
    in_person, delete = "~/users/{id}/sessions", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct ClearUserSessions {
    /// The user's id.
    pub id: String,
}
