//! The sign-in flow and its sessions, as the pages and OpenID Connect use them.

use ebl_bus::{model, operation};
use jiff::Timestamp;

use super::{Ceremony, PasskeyAnswer, TotpSecret, Verified};
use crate::Secret;
use crate::federation::{Provider, ProviderReturn};
use crate::user::User;

/// A way in which a user has shown who they are.
#[model]
#[non_exhaustive]
pub enum SignInMethod {
    /// Their password.
    Password,
    /// A code from their authenticator, or a recovery code.
    Totp,
    /// A passkey, which they have unlocked.
    Passkey,
    /// Their client's own identity provider.
    Provider,
}

impl SignInMethod {
    /// Whether it satisfies a client that requires a second factor.
    pub fn is_second_factor(self) -> bool {
        match self {
            Self::Password | Self::Provider => false,
            Self::Totp | Self::Passkey => true,
        }
    }

    /// For migrations: a stored sign-in of format 1 says only whether it had a second factor.
    pub fn list_in(record: &mut serde_json::Value) {
        let Some(had_second_factor) = record["has_second_factor"].as_bool() else { return };
        let all = [Self::Password, Self::Totp];
        record["methods"] = serde_json::json!(all[..=usize::from(had_second_factor)]);
    }
}

/// What a user shows in order to sign in. The first of a list says who they are.
#[model]
#[non_exhaustive]
pub enum SignInProof {
    /// Their name and password.
    Password {
        /// A username or an e-mail address.
        username: String,
        /// The password.
        password: Secret,
    },
    /// Stands for the proofs of an earlier step, for a few minutes.
    Ticket(Secret),
    /// From the authenticator, or a recovery code.
    Code(Secret),
    /// A passkey of theirs.
    Passkey(PasskeyAnswer),
    /// Their first passkey, where they must have one.
    NewPasskey(PasskeyAnswer),
    /// What their identity provider has said of them.
    Provider(ProviderReturn),
}

/// Say which ways there are to begin a sign-in at this client.
#[operation("authn/offer/sign-in" -> FirstStep, internal)]
#[non_exhaustive]
pub struct OfferSignIn {}

/// The ways to begin a sign-in, besides a password.
#[model]
#[non_exhaustive]
pub struct FirstStep {
    /// For any passkey, where the public URL has a host name.
    #[new(required)]
    pub passkey: Option<Ceremony>,
    /// The client's own identity providers.
    pub providers: Vec<Provider>,
}

/// The ways in which a user who has been recognised can go on. With none, they need a passkey and
/// this server can make none.
#[model]
#[non_exhaustive]
pub struct SecondStep {
    /// Stands for the first step.
    pub ticket: Secret,
    /// Whether a code will do.
    #[serde(default)]
    pub takes_code: bool,
    /// The key to set up first, for a user who must have a second factor and has none.
    pub enroll: Option<TotpSecret>,
    /// For a passkey of theirs.
    pub passkey: Option<Ceremony>,
    /// For their first passkey.
    pub new_passkey: Option<Ceremony>,
}

/// Take a user one step through signing in in a browser.
#[operation("authn/create/browser-session" -> BrowserSignIn, internal)]
#[non_exhaustive]
pub struct CreateBrowserSession {
    /// What the user has entered.
    pub proofs: Vec<SignInProof>,
    /// A secret of this browser, which is shown the same authenticator key each time.
    pub browser: Secret,
    /// The browser's session so far.
    pub session: Option<Secret>,
    /// The id of the only user who is to get a session.
    pub only_for: Option<String>,
}

/// How far a sign-in has come.
#[model]
pub enum BrowserSignIn {
    /// Nobody has been recognised.
    Refused(SignInProblem),
    /// The user must show a second factor too.
    NeedsMore {
        /// How they can.
        step: Box<SecondStep>,
        /// What was wrong with the one that they have shown, if they have.
        problem: Option<SignInProblem>,
    },
    /// The proofs are right, but not those of the user who was expected.
    OtherUser,
    /// A session has begun.
    SignedIn {
        /// What the browser is to keep from now on.
        cookie: Secret,
        /// The session.
        session: Box<ActiveSession>,
        /// If this sign-in confirmed a second factor: its recovery codes, shown only now.
        recovery_codes: Option<Vec<Secret>>,
    },
}

/// What was wrong with an entry.
#[model]
#[derive(Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignInProblem {
    /// The username, the password, the code or the passkey.
    Wrong,
    /// The user may sign in only through their client's provider.
    ProviderRequired,
    /// The key that the code is from has been replaced, by a set-up that began elsewhere.
    KeyReplaced,
    /// The second step came too late.
    Expired,
    /// There were too many attempts; the next may come after this many seconds.
    Wait(u64),
}

/// A session that has not ended, of an active user in an active client.
#[model]
#[non_exhaustive]
pub struct ActiveSession {
    /// Its id.
    pub id: String,
    /// Whose it is.
    pub user: User,
    /// They, as a caller.
    pub verified: Verified,
    /// How they have shown who they are.
    pub methods: Vec<SignInMethod>,
    /// When they last did.
    pub signed_in_at: Timestamp,
    /// When it ends unless it is used.
    pub ends_at: Timestamp,
    /// When it ends at the latest.
    pub expires_at: Timestamp,
}

/// Find the session that a browser has in this client. That counts as a use of it.
#[operation("authn/find/browser-session" -> Option<ActiveSession>, internal)]
#[non_exhaustive]
pub struct FindBrowserSession {
    /// What the browser keeps, if anything.
    #[new(required)]
    pub cookie: Option<Secret>,
}

/// Find a session of this client by its id.
#[operation("authn/find/session" -> Option<ActiveSession>, internal)]
#[non_exhaustive]
pub struct FindSession {
    /// Its id.
    pub id: String,
    /// Whether this counts as a use, which keeps an idle session from ending.
    pub is_use: bool,
}

/// Give an app a session of its own, which outlasts the one that it comes from. No token leads to it.
#[operation("authn/create/offline-session" -> Option<ActiveSession>, internal)]
#[non_exhaustive]
pub struct CreateOfflineSession {
    /// The id of the session that it comes from. If that has ended, none is made.
    pub parent_id: String,
    /// The app.
    pub app_id: String,
    /// What the user had shown when they let the app in.
    pub methods: Vec<SignInMethod>,
    /// How long it lasts.
    pub lifetime_seconds: u32,
}

/// End a session of this client, if it is there.
#[operation("authn/revoke/session" -> (), internal)]
#[non_exhaustive]
pub struct RevokeSession {
    /// Its id.
    pub id: String,
}

/// End each session of this client that has begun through a provider, or else each that has not.
#[operation("authn/revoke/provider-session" -> (), internal)]
#[non_exhaustive]
pub struct RevokeSessionsByMethod {
    /// Which of the two.
    pub through_provider: bool,
    /// The ids of the users whose sessions go on.
    pub except: Vec<String>,
    /// The id of the only user whose sessions end.
    pub only: Option<String>,
}
