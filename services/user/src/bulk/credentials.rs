//! The password hash and the authenticator's key that a row brings.

use ebl_api::Secret;
use ebl_api::authn::{CredentialOutcome, ImportCredentials, SetPassword};
use ebl_api::authz::take_control;
use ebl_bus::{Context, Error, ErrorKind, Operation, Resource, Result};

use super::report::Omission;

pub(super) struct Credentials {
    pub(super) password_hash: Option<Secret>,
    pub(super) totp_secret: Option<Secret>,
}

impl Credentials {
    fn import(&self, user_id: &str, dry_run: bool) -> Option<ImportCredentials> {
        let mut import = ImportCredentials::new(user_id);
        (import.password_hash, import.totp_secret) =
            (self.password_hash.clone(), self.totp_secret.clone());
        import.dry_run = dry_run;
        (import.password_hash.is_some() || import.totp_secret.is_some()).then_some(import)
    }

    /// Fails unless they can be read, so that no user is created without them.
    pub(super) async fn check(&self, cx: &Context) -> Result<()> {
        let Some(import) = self.import("nobody", true) else { return Ok(()) };
        cx.as_service().call(import).await.map(drop)
    }

    /// Gives them to a user whom the caller has just created.
    pub(super) async fn give(&self, user_id: &str, cx: &Context) -> Result<()> {
        let Some(import) = self.import(user_id, false) else { return Ok(()) };
        cx.as_service().call(import).await.map(drop)
    }

    /// Gives an existing user those that they lack, if the caller may set their password. Says whether
    /// any was new.
    pub(super) async fn add(
        &self,
        user_id: &str,
        omissions: &mut Vec<Omission>,
        cx: &Context,
    ) -> Result<bool> {
        let Some(import) = self.import(user_id, true) else { return Ok(false) };
        let found = cx.as_service().call(import).await?;
        let outcomes =
            [(found.password, Omission::PasswordHash), (found.totp, Omission::TotpSecret)];
        omissions.extend(
            outcomes
                .iter()
                .filter(|(it, _)| *it == Some(CredentialOutcome::Kept))
                .map(|(_, it)| it),
        );
        if !outcomes.iter().any(|(it, _)| *it == Some(CredentialOutcome::Set)) {
            return Ok(false);
        }
        match take_over(user_id, cx).await {
            Err(refusal) if refusal.kind() == ErrorKind::Forbidden => {
                omissions.push(Omission::ForbiddenCredential);
                Ok(false)
            }
            Err(error) => Err(error),
            Ok(()) => self.give(user_id, cx).await.map(|()| true),
        }
    }
}

/// The rule of [`SetPassword`]. One's own needs the present password, which a file does not show.
async fn take_over(user_id: &str, cx: &Context) -> Result<()> {
    let allowed = cx.allowed_for(&SetPassword::SPEC.address().into()).await?;
    if !allowed.covers(&Resource::new(["users", user_id])) || cx.caller().id() == user_id {
        return Err(Error::forbidden("you may not set this user's password"));
    }
    take_control::<SetPassword>(user_id, cx).await
}
