//! From a list of proofs to a session. Nothing is stored for a sign-in until its last proof holds.
//!
//! A wrong password, an unknown or disabled user and an unknown or suspended client get the same
//! answer for the same work.

use ebl_api::authn::{PasskeyAnswer, SessionKind, SignInMethod, SignInProof};
use ebl_api::client::enter_active;
use ebl_api::federation::{GetProviderStanding, ProviderReturn, RedeemProviderSignIn};
use ebl_api::user::FindLogin;
use ebl_api::{Secret, ask_or_default};
use ebl_bus::{Context, Error, Result};
use ebl_store::Stored;

use super::{SignIn, ticket};
use crate::attempts::{Attempt, Success};
use crate::link::templates::{PASSKEYS_CHANGED, notify};
use crate::requirement::{Demand, Requirements};
use crate::session::{Holder, Session};
use crate::{audit, passkey, subject, token, totp};

/// The code of the error for a user who may sign in only through their client's provider.
pub(super) const PROVIDER_REQUIRED: &str = "provider_required";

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
        let mut proven = self
            .identify(proofs.first(), cx)
            .await
            .map_err(|error| Unproven { error, so_far: None })?;
        match proven.complete(&proofs[1..], cx).await {
            Ok(()) => Ok(proven),
            Err(error) => Err(Unproven { error, so_far: Some(Box::new(proven)) }),
        }
    }

    /// The user whom a first proof shows, if they may sign in that way.
    pub(super) async fn identify(
        &self,
        proof: Option<&SignInProof>,
        cx: &Context,
    ) -> Result<Proven> {
        let proven = match proof {
            Some(SignInProof::Password { username, password }) => {
                self.by_password(username, password, cx).await?
            }
            Some(SignInProof::Passkey(answer)) => by_passkey(answer, cx).await?,
            Some(SignInProof::Provider(returned)) => by_provider(returned, cx).await?,
            Some(SignInProof::Ticket(sealed)) => ticket::open(sealed, cx).await?,
            _ => return Err(Error::invalid("the first proof must say who signs in")),
        };
        if !proven.methods.contains(&SignInMethod::Provider)
            && ask_or_default(GetProviderStanding::new(proven.holder.user_id()), cx)
                .await?
                .is_required
        {
            let detail = "this client's users sign in through its own provider, in a browser";
            return Err(Error::unauthenticated(detail).with_code(PROVIDER_REQUIRED));
        }
        Ok(proven)
    }

    /// The active user whose password this is.
    async fn by_password(&self, username: &str, password: &Secret, cx: &Context) -> Result<Proven> {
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

async fn by_passkey(answer: &PasskeyAnswer, cx: &Context) -> Result<Proven> {
    let (user_id, name) = passkey::claimed_by(answer, cx).await?;
    let holder = Holder::find(cx.client().uid(), &user_id.unwrap_or_default(), cx).await?;
    let success = try_passkey(&name, holder.as_ref(), answer, cx).await?;
    let holder = holder.ok_or_else(wrong_passkey)?;
    Ok(Proven { holder, methods: vec![SignInMethod::Passkey], success, recovery_codes: None })
}

/// A failure counts as one of a password does.
async fn try_passkey(
    name: &str,
    holder: Option<&Holder>,
    answer: &PasskeyAnswer,
    cx: &Context,
) -> Result<Success> {
    let attempt = Attempt::begin(name, holder, cx).await?;
    if let Some(holder) = holder {
        match passkey::check(holder.user_id(), answer, cx).await {
            Err(error) if error.code() == passkey::REFUSED => {}
            Err(error) => return Err(error),
            Ok(()) => return attempt.succeed(cx).await,
        }
    }
    attempt
        .fail(holder.map(|it| audit::attempt("authn/refused/passkey", it.user_id(), cx)), cx)
        .await?;
    Err(wrong_passkey())
}

fn wrong_passkey() -> Error {
    Error::unauthenticated("this passkey is not accepted here").with_code(passkey::REFUSED)
}

async fn by_provider(returned: &ProviderReturn, cx: &Context) -> Result<Proven> {
    let user_id =
        ask_or_default(RedeemProviderSignIn::new(returned.clone()), cx).await?.unwrap_or_default();
    let holder = Holder::find(cx.client().uid(), &user_id, cx).await?;
    let holder = holder.ok_or_else(|| Error::unauthenticated("this account cannot sign in"))?;
    let success = Attempt::begin(&user_id, Some(&holder), cx).await?.succeed(cx).await?;
    Ok(Proven { holder, methods: vec![SignInMethod::Provider], success, recovery_codes: None })
}

async fn find_holder(username: &str, cx: &Context) -> Result<Option<Holder>> {
    let Some((client, cx)) = enter_active(cx.client().uid(), cx).await? else { return Ok(None) };
    let Some(account) = cx.as_service().call(FindLogin::new(username)).await? else {
        return Ok(None);
    };
    Holder::of(client, account, &cx).await.map(Some)
}

impl Proven {
    pub(super) async fn demand(&self, cx: &Context) -> Result<Option<Demand>> {
        Requirements::read(cx).await?.demand(self.holder.user_id(), &self.methods, cx).await
    }

    /// A proof counts only if it is one that is asked for.
    async fn complete(&mut self, further: &[SignInProof], cx: &Context) -> Result<()> {
        for proof in further {
            let (holder, user_id) = (&self.holder, self.holder.user_id());
            match (proof, self.demand(cx).await?) {
                (SignInProof::Code(code), Some(Demand::Code | Demand::Enrollment)) => {
                    if let Some(passed) = totp::check(user_id, code, cx).await? {
                        self.methods.push(SignInMethod::Totp);
                        self.recovery_codes = passed.recovery_codes;
                    }
                }
                (SignInProof::Passkey(answer), Some(Demand::Code | Demand::Passkey)) => {
                    try_passkey(user_id, Some(holder), answer, cx).await?;
                    self.methods.push(SignInMethod::Passkey);
                }
                (SignInProof::NewPasskey(answer), Some(Demand::NewPasskey)) => {
                    holder
                        .acting(cx)
                        .transact(async |tx| passkey::add(holder, answer, None, &tx).await)
                        .await?;
                    notify(PASSKEYS_CHANGED, user_id, cx).await;
                    self.methods.push(SignInMethod::Passkey);
                }
                _ => {}
            }
        }
        self.demand(cx).await?.map_or(Ok(()), |demand| Err(demand.into()))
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
