//! What the bus and other services ask before they let something happen.

use ebl_api::authz::{CheckControl, CheckRightsOf, FindReach, GuardOperators};
use ebl_bus::{Client, Context, Handle, Manifest, Reach, Result, Service};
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
            .handle::<FindReach>()
            .handle::<CheckControl>()
            .handle::<CheckRightsOf>()
            .handle::<GuardOperators>();
    }
}

impl Handle<FindReach> for Decide {
    async fn handle(&mut self, find: FindReach, cx: &Context) -> Result<Reach> {
        self.0.reach(&find.subject, &find.permission, cx).await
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
