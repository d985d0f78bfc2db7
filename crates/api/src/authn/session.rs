//! Signing in and out.

use derive_new::new;
use ebl_bus::{Operation, Page, Paging, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Secret;

/// Sign in with a password.
///
/// A 401 has the code `invalid_credentials`, `mfa_required` (send `code` too), `invalid_code`, or
/// `mfa_enrollment_required` (call `POST …/sessions/totp`, then send the first `code` here).
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"username": "admin", "password": "…"})))]
#[non_exhaustive]
pub struct CreateSession {
    /// A username or an e-mail address.
    #[new(into)]
    pub username: String,
    /// The password.
    #[new(into)]
    pub password: Secret,
    /// For a user with a second factor: the code from their authenticator, or a recovery code.
    #[new(default)]
    pub code: Option<Secret>,
}

impl Operation for CreateSession {
    type Reply = NewSession;
    const SPEC: Spec = Spec::new("authn/create/session").public().post("~/sessions");
}

/// A session that has just begun.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct NewSession {
    /// Send it as `Authorization: Bearer TOKEN`. It is shown only now.
    #[new(into)]
    pub token: Secret,
    /// Who has signed in.
    #[new(into)]
    pub user_id: String,
    /// When it ends at the latest.
    pub expires_at: Timestamp,
    /// If this sign-in confirmed a second factor: its recovery codes, shown only now.
    #[new(default)]
    pub recovery_codes: Option<Vec<Secret>>,
}

/// Where a session is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionKind {
    /// With a login token.
    Token,
    /// In a browser, and in the apps that were signed in to from there.
    Browser,
    /// In one app that asked for `offline_access`.
    Offline,
}

/// A sign-in that has not ended.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Session {
    /// Its id.
    #[new(into)]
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
    #[new(default)]
    pub source: Option<String>,
    /// The app that an offline session is for.
    #[new(default)]
    pub app_id: Option<String>,
    /// Whether the present request uses it.
    #[serde(default)]
    #[new(default)]
    pub current: bool,
}

/// Sign out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteSession {}

impl Operation for DeleteSession {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/delete/session").own().delete("/v1/me/session");
}

/// List one's own sessions, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListSessions {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListSessions {
    type Reply = Page<Session>;
    const SPEC: Spec = Spec::new("authn/list/session").own().get("/v1/me/sessions");
}

/// End one of one's own sessions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct EndSession {
    /// The session's id.
    #[new(into)]
    pub id: String,
}

impl Operation for EndSession {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/end/session").own().delete("/v1/me/sessions/{id}");
}

/// Sign out everywhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ClearSessions {
    /// Whether the session of this request is to go on.
    #[serde(default)]
    #[new(default)]
    pub keep_current: bool,
}

impl Operation for ClearSessions {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/clear/session").own().delete("/v1/me/sessions");
}

/// List a user's sessions, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListUserSessions {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListUserSessions {
    type Reply = Page<Session>;
    const SPEC: Spec =
        Spec::new("authn/list/user-session").get("~/users/{id}/sessions").resource("users/{id}");
}

/// End one session of a user.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct EndUserSession {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The session's id.
    #[new(into)]
    pub session: String,
}

impl Operation for EndUserSession {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/end/user-session")
        .delete("~/users/{id}/sessions/{session}")
        .resource("users/{id}");
}

/// End all sessions of a user.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ClearUserSessions {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for ClearUserSessions {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/clear/user-session")
        .delete("~/users/{id}/sessions")
        .resource("users/{id}");
}
