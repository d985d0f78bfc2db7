//! What the bus and other services ask before they let something happen.

use ebl_api::authz::{
    CheckControl, CheckRightsOf, FindAllowed, GuardOperators, HasOutsideRights, IsSubjectKnown,
    NoteControl,
};
use ebl_bus::{AllowedResources, Client, Context, Handle, Manifest, Result, Service};
use ebl_store::Stored;

use crate::delegation::Controllers;
use crate::known::Known;
use crate::records::{GrantRecord, MemberRecord};
use crate::rights::View;
use crate::{escalation, operators, subject};

#[derive(Clone)]
pub(crate) struct Decide(pub(crate) Known);

impl Service for Decide {
    const CONTEXT: &str = "authz";
    const ABOUT: &str = "Roles, grants and groups: who may do what.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<FindAllowed>()
            .handle::<CheckControl>()
            .handle::<HasOutsideRights>()
            .handle::<NoteControl>()
            .handle::<IsSubjectKnown>()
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
        escalation::require_control(&check, cx).await?;
        if !check.is_lasting {
            return Ok(());
        }
        self.handle(NoteControl::new(&check.subject), cx).await?;
        // What the caller has assigned to it meanwhile shows now, and anything later sees the note.
        escalation::require_control(&check, cx).await
    }
}

impl Handle<NoteControl> for Decide {
    async fn handle(&mut self, note: NoteControl, cx: &Context) -> Result<()> {
        cx.transact(async |tx| Controllers::note(&note.subject, &tx).await).await.map(drop)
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

impl Handle<IsSubjectKnown> for Decide {
    async fn handle(&mut self, ask: IsSubjectKnown, cx: &Context) -> Result<bool> {
        // A deleted subject's grants and memberships go a moment later.
        let memberships =
            cx.records::<MemberRecord>().all().starting_with(&MemberRecord::id_of(&ask.id, ""));
        Ok(subject::home_of(&ask.id, cx).await?.is_some()
            || cx.records::<GrantRecord>().by("subject").is(&ask.id).first().await?.is_some()
            || memberships.first().await?.is_some())
    }
}

impl Handle<HasOutsideRights> for Decide {
    async fn handle(&mut self, ask: HasOutsideRights, cx: &Context) -> Result<bool> {
        let held = View::Now(cx).held_anywhere(&ask.subject).await?;
        Ok(held.iter().any(|held| held.client.uid() != cx.client().uid()))
    }
}
