//! What a client requires of a sign-in, and what a change of that does to those who are signed in.

use ebl_api::authn::{GetUserTotp, ListUserPasskeys, SignInMethod};
use ebl_api::client;
use ebl_api::config::Verdict;
use ebl_bus::{CallerKind, Client, Context, Error, Event, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;
use serde_json::Value;

use crate::passkey::{self, Passkeys};
use crate::policy::{REQUIRE_PASSKEY, REQUIRE_TOTP};
use crate::session::Session;
use crate::totp::Totp;

#[derive(Clone, Copy)]
pub(crate) struct Requirements {
    second_factor: bool,
    passkey: bool,
}

/// What a user must show next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    /// A code, or a passkey if they have one.
    Code,
    /// The first code of a new authenticator.
    Enrollment,
    Passkey,
    NewPasskey,
}

impl Requirements {
    pub(crate) async fn read(cx: &Context) -> Result<Self> {
        Ok(Self {
            second_factor: REQUIRE_TOTP.read(cx).await?,
            passkey: REQUIRE_PASSKEY.read(cx).await?,
        })
    }

    /// A helper has shown what their own client asks for, and cannot show the user's.
    pub(crate) fn are_met_by(self, session: &Session) -> bool {
        let has_second_factor = session.methods.iter().any(|method| method.is_second_factor());
        session.helper.is_some()
            || session.methods.contains(&SignInMethod::Passkey)
            || (!self.passkey && (has_second_factor || !self.second_factor))
    }

    /// Whether only a passkey would meet them, for this user.
    pub(crate) async fn rest_on_passkeys_of(self, user_id: &str, cx: &Context) -> Result<bool> {
        Ok(self.passkey
            || (self.second_factor && !Totp::read(user_id, cx.records()).await?.is_enabled()))
    }

    /// Whether the user has yet to set up something that is required.
    pub(crate) async fn are_unmet_by(self, user_id: &str, cx: &Context) -> Result<bool> {
        Ok(self.rest_on_passkeys_of(user_id, cx).await?
            && !Passkeys::read(user_id, cx.records()).await?.has_usable(cx))
    }

    /// What a user who has shown these `methods` must show next. Whoever has a second factor shows
    /// that before they can set up another.
    pub(crate) async fn demand(
        self,
        user_id: &str,
        methods: &[SignInMethod],
        cx: &Context,
    ) -> Result<Option<Demand>> {
        if methods.contains(&SignInMethod::Passkey) {
            return Ok(None);
        }
        let has_shown_code = methods.contains(&SignInMethod::Totp);
        let owes_code = !has_shown_code && Totp::read(user_id, cx.records()).await?.is_enabled();
        let lacks_factor = self.second_factor && !has_shown_code && !owes_code;
        let wants_passkey = self.passkey || lacks_factor;
        Ok(if wants_passkey && Passkeys::read(user_id, cx.records()).await?.has_usable(cx) {
            Some(Demand::Passkey)
        } else if owes_code {
            Some(Demand::Code)
        } else if self.passkey {
            Some(Demand::NewPasskey)
        } else {
            lacks_factor.then_some(Demand::Enrollment)
        })
    }
}

impl From<Demand> for Error {
    fn from(demand: Demand) -> Self {
        let (code, detail) = match demand {
            Demand::Code => {
                ("mfa_required", "send `code` too: from the authenticator, or a recovery code")
            }
            Demand::Enrollment => (
                "mfa_enrollment_required",
                "this client requires a second factor; set one up with `POST …/sessions/totp`",
            ),
            Demand::Passkey | Demand::NewPasskey => {
                ("passkey_required", "this needs a passkey; sign in in a browser")
            }
        };
        Self::unauthenticated(detail).with_code(code)
    }
}

pub(crate) fn guard_second_factor(is_required: Value, cx: &Context) -> Verdict<'_> {
    Box::pin(refuse_lockout(is_required, true, cx))
}

pub(crate) fn guard_passkey(is_required: Value, cx: &Context) -> Verdict<'_> {
    Box::pin(refuse_lockout(is_required, false, cx))
}

/// Refuses the change if it would end its own author's sessions and keys.
async fn refuse_lockout(is_required: Value, takes_totp: bool, cx: &Context) -> Result<()> {
    let (author, service) = (cx.caller(), cx.as_service());
    if is_required != true
        || author.kind() != CallerKind::User
        || (takes_totp && service.call(GetUserTotp::new(author.id())).await?.enabled)
        || (service.call(ListUserPasskeys::new(author.id())).await?.items.iter())
            .any(|passkey| passkey::is_usable(passkey, cx))
    {
        return Ok(());
    }
    let detail = match takes_totp {
        true => {
            "this would lock you out, as you have no second factor; set one up first, with `POST /v1/me/totp`"
        }
        false => {
            "this would lock you out, as you have no passkey; add one first, on the page `/oidc/{client}/passkeys`"
        }
    };
    Err(Error::conflict(detail).with_code("would_lock_out"))
}

/// Sessions that lack what is required are refused already. Deleted, they cannot revive with the setting.
pub(crate) async fn end_sessions_after(event: &Event, cx: &Context) -> Result<()> {
    if ![REQUIRE_TOTP, REQUIRE_PASSKEY]
        .iter()
        .any(|it| event.record_id.as_deref() == Some(it.declaration().key))
    {
        return Ok(());
    }
    if event.address.noun() != "default" {
        return end_lacking(cx).await;
    }
    for uid in cx.storage()?.client_uids().await? {
        if let Some(client) = client::find_by_uid(&uid, cx).await? {
            end_lacking(&cx.in_client(Client::from(&client))).await?;
        }
    }
    Ok(())
}

async fn end_lacking(cx: &Context) -> Result<()> {
    let required = Requirements::read(cx).await?;
    if !required.second_factor && !required.passkey {
        return Ok(());
    }
    end_sessions(move |session| !required.are_met_by(session), cx).await
}

/// Ends each session of the context's client that `is_meant` accepts.
pub(crate) async fn end_sessions(
    is_meant: impl Fn(&Session) -> bool + Clone + Send + Sync + 'static,
    cx: &Context,
) -> Result<()> {
    let meant = cx.records::<Session>().all().filter(is_meant.clone());
    let ended = meant.stream().try_for_each_concurrent(32, async |found| {
        let ended = cx.transact(async |tx| match tx.find::<Session>(&found.id).await? {
            Some(session) if is_meant(&session) => session.end(&tx).await,
            _ => Ok(()),
        });
        ended.await.map(drop)
    });
    ended.await
}
