//! Signing in. A wrong password, an unknown or disabled user and an unknown or suspended client
//! get the same answer for the same work.

use ebl_api::Secret;
use ebl_api::authn::{
    AcceptInvitation, CompleteRegistration, CreateSession, EnrollTotp, NewSession, ResetPassword,
    SessionKind, TotpSecret, VerifyEmail,
};
use ebl_api::oidc::SignInToApp;
use ebl_api::user::FindLogin;
use ebl_bus::{Context, Error, Handle, Manifest, Result, Service};
use ebl_store::Stored;

use crate::attempts::{Attempt, Success};
use crate::password::{Hasher, PasswordRecord};
use crate::session::{Holder, Session};
use crate::{audit, policy, subject, token, totp};

/// The workers for all hashing that a stranger can set off.
pub(crate) struct SignIn {
    pub(crate) hasher: Hasher,
}

impl Service for SignIn {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateSession>()
            .handle::<EnrollTotp>()
            .handle::<SignInToApp>()
            .handle::<ResetPassword>()
            .handle::<AcceptInvitation>()
            .handle::<VerifyEmail>()
            .handle::<CompleteRegistration>();
    }
}

impl SignIn {
    /// The active user whose password this is.
    pub(crate) async fn by_password(
        &self,
        username: &str,
        password: &Secret,
        cx: &Context,
    ) -> Result<(Holder, Success)> {
        let username = subject::clipped(username);
        let holder = find_holder(username, cx).await?;
        let login = holder.as_ref().map(|holder| &holder.password);
        let attempt = Attempt::begin(username, holder.as_ref(), cx).await?;
        let is_right =
            self.hasher.verify(password, login.and_then(PasswordRecord::hash), cx).await?;
        match holder {
            Some(holder) if is_right && subject::is_active(&holder.account) => {
                let success = attempt.succeed(cx).await?;
                holder.password.rehash_if_outdated(password, &self.hasher, cx).await?;
                Ok((holder, success))
            }
            holder => {
                let event = holder
                    .as_ref()
                    .map(Holder::user_id)
                    .map(|id| audit::event("authn/refused/password", audit::user_path(id), id, cx));
                attempt.fail(event, cx).await?;
                Err(Error::unauthenticated("the username or the password is wrong")
                    .with_code("invalid_credentials"))
            }
        }
    }
}

async fn find_holder(username: &str, cx: &Context) -> Result<Option<Holder>> {
    let Some((client, cx)) = subject::active_client(cx.client().uid(), cx).await? else {
        return Ok(None);
    };
    let Some(account) = cx.as_service().call(FindLogin::new(username)).await? else {
        return Ok(None);
    };
    let login = PasswordRecord::read(&account.user.id, cx.records(), &cx).await?;
    Ok(Some(Holder { client, account, login }))
}

impl Handle<CreateSession> for SignIn {
    async fn handle(&mut self, input: CreateSession, cx: &Context) -> Result<NewSession> {
        let (holder, success) = self.by_password(&input.username, &input.password, cx).await?;
        let passed = totp::challenge(holder.user_id(), input.code.as_ref(), cx).await?;
        let (token, digest) = token::mint(token::SESSION, cx)?;
        let mut session = Session::new(&holder, SessionKind::Token, digest, cx).await?;
        session.has_second_factor = passed.has_second_factor;
        let cx = &holder.acting(cx);
        cx.transact(async |tx| {
            success.note(&tx).await?;
            session.begin(&tx).await
        })
        .await?;
        let mut reply = NewSession::new(token, session.user_id, session.expires_at);
        reply.recovery_codes = passed.recovery_codes;
        Ok(reply)
    }
}

impl Handle<EnrollTotp> for SignIn {
    async fn handle(&mut self, input: EnrollTotp, cx: &Context) -> Result<TotpSecret> {
        let (holder, _) = self.by_password(&input.username, &input.password, cx).await?;
        let is_enabled = totp::Totp::read(holder.user_id(), cx.records()).await?.is_enabled();
        if is_enabled || !policy::REQUIRE_TOTP.read(cx).await? {
            return Err(Error::conflict("sign in, and set it up with `POST /v1/me/totp`"));
        }
        totp::propose(&holder, cx).await
    }
}
