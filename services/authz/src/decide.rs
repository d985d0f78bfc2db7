//! What the bus and other services ask before they let something happen.

use ebl_api::authz::{CheckControl, CheckRightsOf, FindAllowed, GuardOperators};
use ebl_bus::{AllowedResources, Client, Context, Handle, Manifest, Result, Service};
use ebl_store::Stored;

use crate::known::Known;
use crate::{escalation, operators};

#[derive(Clone)]
pub(crate) struct Decide(pub(crate) Known);

impl Service for Decide {
    const CONTEXT: &str = "authz";
    const ABOUT: &str = "Roles, grants and groups: who may do what.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<FindAllowed>()
            .handle::<CheckControl>()
            .handle::<CheckRightsOf>()
            .handle::<GuardOperators>();
    }
}

impl Handle<FindAllowed> for Decide {
    async fn handle(&mut self, find: FindAllowed, cx: &Context) -> Result<AllowedResources> {
        self.0.allowed(&find.subject, &find.permission, cx).await
    }
}

impl Handle<CheckControl> for Decide {
    async fn handle(&mut self, check: CheckControl, cx: &Context) -> Result<()> {
        escalation::require_control(&check.subject, &check.operation, cx).await
    }
}

impl Handle<CheckRightsOf> for Decide {
    async fn handle(&mut self, check: CheckRightsOf, cx: &Context) -> Result<()> {
        escalation::require_rights_of(&check.subject, &check.operation, cx).await
    }
}

impl Handle<GuardOperators> for Decide {
    async fn handle(&mut self, ask: GuardOperators, cx: &Context) -> Result<String> {
        let cx = cx.in_client(Client::system());
        let guard = cx.transact(async |tx| operators::guard(Some(&ask.without), &tx).await).await?;
        Ok(guard.to_token())
    }
}
