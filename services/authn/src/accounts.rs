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
    const ABOUT: &str = "Sign-in: sessions, passwords, second factors, API keys and invitations.";

    fn declare(manifest: &mut Manifest<Self>) {
        for policy in policy::ALL.iter().chain(templates::ALL) {
            manifest.annex(*policy);
        }
        manifest
            .handle::<DeleteSession>()
            .handle::<ListSessions>()
            .handle::<EndSession>()
            .handle::<ClearSessions>()
            .handle::<ListUserSessions>()
            .handle::<EndUserSession>()
            .handle::<ClearUserSessions>()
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
