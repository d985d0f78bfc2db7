//! Signing in. Every way in hands its proofs to the one [flow], and begins a session from what
//! that has proven.

mod browser;
mod flow;
mod ticket;

use ebl_api::authn::{
    AcceptInvitation, AcceptWithPasskey, CompleteRegistration, CreateBrowserSession, CreateSession,
    EnrollTotp, NewSession, ResetPassword, SessionKind, SignInProof, TotpSecret, VerifyEmail,
};
use ebl_bus::{Context, Error, Handle, Manifest, Result, Service};

use crate::password::Hasher;
use crate::requirement::Demand;
use crate::totp;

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
            .handle::<CreateBrowserSession>()
            .handle::<ResetPassword>()
            .handle::<AcceptInvitation>()
            .handle::<AcceptWithPasskey>()
            .handle::<VerifyEmail>()
            .handle::<CompleteRegistration>();
    }
}

impl Handle<CreateSession> for SignIn {
    async fn handle(&mut self, input: CreateSession, cx: &Context) -> Result<NewSession> {
        let CreateSession { username, password, code, .. } = input;
        let mut proofs = vec![SignInProof::Password { username, password }];
        proofs.extend(code.map(SignInProof::Code));
        let proven = self.prove(&proofs, cx).await.map_err(|unproven| unproven.error)?;
        let (token, session) = proven.begin(SessionKind::Token, None, cx).await?;
        let mut reply = NewSession::new(token, session.user_id, session.expires_at);
        reply.recovery_codes = proven.recovery_codes;
        Ok(reply)
    }
}

impl Handle<EnrollTotp> for SignIn {
    async fn handle(&mut self, input: EnrollTotp, cx: &Context) -> Result<TotpSecret> {
        let EnrollTotp { username, password, .. } = input;
        let proven = self.identify(Some(&SignInProof::Password { username, password }), cx).await?;
        if proven.demand(cx).await? != Some(Demand::Enrollment) {
            return Err(Error::conflict("sign in, and set it up with `POST /v1/me/totp`"));
        }
        totp::propose(&proven.holder, cx).await
    }
}
