//! From a list of proofs to a session. Nothing is stored for a sign-in until its last proof holds.
//!
//! A wrong password, an unknown or disabled user and an unknown or suspended client get the same
//! answer for the same work.

use ebl_api::Secret;
use ebl_api::authn::{SessionKind, SignInMethod, SignInProof};
use ebl_api::client::enter_active;
use ebl_api::user::FindLogin;
use ebl_bus::{Context, Error, Result};
use ebl_store::Stored;

use super::{SignIn, ticket};
use crate::attempts::{Attempt, Success};
use crate::password::PasswordRecord;
use crate::session::{Holder, Session};
use crate::{audit, subject, token, totp};

/// A user, and how they have shown who they are.
pub(super) struct Proven {
    pub(super) holder: Holder,
    pub(super) methods: Vec<SignInMethod>,
    pub(super) success: Success,
    /// New ones, if a code has confirmed a key.
    pub(super) recovery_codes: Option<Vec<Secret>>,
}

/// Why proofs were not enough.
pub(super) struct Unproven {
    pub(super) error: Error,
    /// What the first of them has shown, if it held.
    pub(super) so_far: Option<Box<Proven>>,
}

impl SignIn {
    /// Judges `proofs` in order, and then whether they are all that their user must show.
    pub(super) async fn prove(
        &self,
        proofs: &[SignInProof],
        cx: &Context,
    ) -> Result<Proven, Unproven> {
        let identified = match proofs.first() {
            Some(SignInProof::Password { username, password }) => {
                self.by_password(username, password, cx).await
            }
            Some(SignInProof::Ticket(sealed)) => ticket::open(sealed, cx).await,
            _ => Err(Error::invalid("the first proof must say who signs in")),
        };
        let mut proven = identified.map_err(|error| Unproven { error, so_far: None })?;
        match proven.complete(&proofs[1..], cx).await {
            Ok(()) => Ok(proven),
            Err(error) => Err(Unproven { error, so_far: Some(Box::new(proven)) }),
        }
    }

    /// The active user whose password this is.
    pub(super) async fn by_password(
        &self,
        username: &str,
        password: &Secret,
        cx: &Context,
    ) -> Result<Proven> {
        let username = subject::clipped(username);
        let holder = find_holder(username, cx).await?;
        let hash = holder.as_ref().and_then(|holder| holder.password.hash());
        let attempt = Attempt::begin(username, holder.as_ref(), cx).await?;
        let is_right = self.hasher.verify(password, hash, cx).await?;
        match holder {
            Some(holder) if is_right && subject::is_active(&holder.account) => {
                let success = attempt.succeed(cx).await?;
                holder.password.rehash_if_outdated(password, &self.hasher, cx).await?;
                let methods = vec![SignInMethod::Password];
                Ok(Proven { holder, methods, success, recovery_codes: None })
            }
            holder => {
                let event =
                    holder.map(|it| audit::attempt("authn/refused/password", it.user_id(), cx));
                attempt.fail(event, cx).await?;
                Err(Error::unauthenticated("the username or the password is wrong")
                    .with_code("invalid_credentials"))
            }
        }
    }
}

async fn find_holder(username: &str, cx: &Context) -> Result<Option<Holder>> {
    let Some((client, cx)) = enter_active(cx.client().uid(), cx).await? else { return Ok(None) };
    let Some(account) = cx.as_service().call(FindLogin::new(username)).await? else {
        return Ok(None);
    };
    let password = PasswordRecord::read(&account.user.id, cx.records(), &cx).await?;
    Ok(Some(Holder { client, account, password }))
}

impl Proven {
    async fn complete(&mut self, further: &[SignInProof], cx: &Context) -> Result<()> {
        let user_id = self.holder.user_id();
        for proof in further {
            let SignInProof::Code(code) = proof else {
                return Err(Error::invalid("only the first proof may say who signs in"));
            };
            if let Some(passed) = totp::check(user_id, code, cx).await? {
                self.methods.push(SignInMethod::Totp);
                self.recovery_codes = passed.recovery_codes;
            }
        }
        if self.methods.iter().any(|method| method.is_second_factor()) {
            return Ok(());
        }
        totp::demand(user_id, cx).await?.map_or(Ok(()), Err)
    }

    /// Begins the session, and returns it with its token.
    ///
    /// If the user signs in again where they have an `earlier` one, that is renewed under the new
    /// token, so its apps stay signed in. Somebody else's ends.
    pub(super) async fn begin(
        &self,
        kind: SessionKind,
        earlier: Option<&str>,
        cx: &Context,
    ) -> Result<(Secret, Session)> {
        let prefix = if kind == SessionKind::Browser { token::BROWSER } else { token::SESSION };
        let (token, digest) = token::mint(prefix, cx)?;
        let new = Session::new(&self.holder, self.methods.clone(), kind, digest, cx).await?;
        let cx = self.holder.acting(cx);
        let begun = cx.transact(async |tx| {
            let mut session = new.clone();
            if let Some(id) = earlier
                && let Some(earlier) = tx.find::<Session>(id).await?
            {
                if (&earlier.user_id, earlier.epochs) == (&new.user_id, new.epochs) {
                    (session.id, session.created_at) = (earlier.id, earlier.created_at);
                } else {
                    earlier.end(&tx).await?;
                }
            }
            self.success.note(&tx).await?;
            session.begin(&tx).await?;
            Ok(session)
        });
        Ok((token, begun.await?.value))
    }
}
