//! The workers for all that signed-in callers do to accounts. The handlers stand beside their records.

use ebl_api::authn::*;
use ebl_bus::{Manifest, Service};

use crate::link::templates;
use crate::password::Hasher;
use crate::policy;

pub(crate) struct Accounts {
    pub(crate) hasher: Hasher,
}

impl Service for Accounts {
    const CONTEXT: &str = crate::CONTEXT;
    const ABOUT: &str =
        "Sign-in: sessions, passwords, second factors, passkeys, API keys and invitations.";

    fn declare(manifest: &mut Manifest<Self>) {
        for policy in policy::ALL.iter().copied().chain(templates::declarations()) {
            manifest.annex(policy);
        }
        manifest
            .handle::<DeleteSession>()
            .handle::<ListSessions>()
            .handle::<EndSession>()
            .handle::<ClearSessions>()
            .handle::<ListUserSessions>()
            .handle::<EndUserSession>()
            .handle::<ClearUserSessions>()
            .handle::<RevokeSessionsByMethod>()
            .handle::<Impersonate>()
            .handle::<ListImpersonations>();
        manifest
            .handle::<ChangePassword>()
            .handle::<SetPassword>()
            .handle::<PreparePassword>()
            .handle::<ImportCredentials>()
            .handle::<RecoverAccount>();
        manifest
            .handle::<CreateTotp>()
            .handle::<ConfirmTotp>()
            .handle::<GetTotp>()
            .handle::<RenewRecoveryCodes>()
            .handle::<DisableTotp>()
            .handle::<GetUserTotp>()
            .handle::<DeleteUserTotp>();
        manifest
            .handle::<BeginPasskey>()
            .handle::<CreatePasskey>()
            .handle::<ListPasskeys>()
            .handle::<RenamePasskey>()
            .handle::<RemovePasskey>()
            .handle::<ListUserPasskeys>()
            .handle::<DeleteUserPasskey>()
            .handle::<OfferSignIn>();
        manifest
            .handle::<CreateInvitation>()
            .handle::<SendInvitation>()
            .handle::<ChangeEmail>()
            .handle::<RequestVerification>()
            .handle::<SendVerification>()
            .handle::<InspectLink>();
        manifest
            .handle::<CreateKey>()
            .handle::<ListKeys>()
            .handle::<DeleteKey>()
            .handle::<CreateUserKey>()
            .handle::<ListUserKeys>()
            .handle::<DeleteUserKey>()
            .handle::<CreateAppKey>()
            .handle::<ListAppKeys>()
            .handle::<DeleteAppKey>();
    }
}
