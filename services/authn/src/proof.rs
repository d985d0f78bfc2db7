//! A fresh proof, which each step needs that leads to an account. A stolen token must not be enough
//! to take one over, nor to guess at its password freely.

use ebl_api::Secret;
use ebl_api::authn::{SessionKind, SignInMethod};
use ebl_api::config::lifetime::after;
use ebl_bus::{Context, Error, Result};
use ebl_store::Stored;
use jiff::Timestamp;

use crate::attempts::Attempt;
use crate::credential::{Credential, current_session};
use crate::password::Hasher;
use crate::session::{Holder, Session};
use crate::{audit, subject, token};

const FRESH_SECONDS: u32 = 300;

impl Hasher {
    /// The caller, if this is their password or, without one, if they have just signed in.
    pub(crate) async fn confirm_caller(
        &self,
        password: Option<&Secret>,
        cx: &Context,
    ) -> Result<Holder> {
        let id = subject::calling_user(cx)?;
        let holder = Holder::find(cx.client().uid(), id, cx).await?.ok_or_else(token::refused)?;
        let Some(password) = password else {
            return require_fresh_sign_in(cx).await.map(|()| holder);
        };
        let attempt = Attempt::begin(id, Some(&holder), cx).await?;
        if self.verify(password, holder.password.hash(), cx).await? {
            let success = attempt.succeed(cx).await?;
            cx.transact(async |tx| success.note(&tx).await).await?;
            return Ok(holder);
        }
        let event = audit::attempt("authn/refused/password", id, cx);
        attempt.fail(Some(event), cx).await?;
        Err(Error::forbidden("that is not your current password").with_code("wrong_password"))
    }
}

/// It counts on the pages, and in an app unless it was by a password, which can be sent again.
async fn require_fresh_sign_in(cx: &Context) -> Result<()> {
    let is_own_token = matches!(Credential::of_caller(cx), Some(Credential::Session { .. }));
    if let Some(id) = current_session(cx)
        && let Some(session) = cx.records::<Session>().find(&id).await?
        && session.kind == SessionKind::Browser
        && after(session.signed_in_at, FRESH_SECONDS) > Timestamp::now()
        && (is_own_token
            || session
                .methods
                .iter()
                .any(|it| matches!(it, SignInMethod::Passkey | SignInMethod::Provider)))
    {
        return Ok(());
    }
    let detail =
        "send your password too, or sign in again in a browser and do this within five minutes";
    Err(Error::forbidden(detail).with_code("fresh_proof_required"))
}
