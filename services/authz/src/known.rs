//! The answers that every request needs, kept until a record behind them changes.

use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{AllowedResources, ClientUid, Context, Pattern, Result};
use ebl_store::{Cache, Unreplaced};

use crate::held::{HeldGrants, Target};
use crate::rights::View;
use crate::subject;

/// From so few grants, the allowed resources are worked out faster than they are looked up.
const FEW_GRANTS: usize = 16;

#[derive(Clone)]
pub(crate) struct Known {
    held: Cache<Holding, HeldGrants>,
    allowed: Cache<(Holding, Pattern), AllowedResources>,
    is_active: Cache<String, bool>,
}

#[derive(PartialEq, Eq, Hash)]
struct Holding {
    subject: String,
    client_uid: ClientUid,
    is_client_active: bool,
}

impl Holding {
    fn new(subject: &str, cx: &Context) -> Self {
        let (client_uid, is_client_active) = (cx.client().uid().into(), cx.client().is_active());
        Self { subject: subject.into(), client_uid, is_client_active }
    }
}

async fn read_grants(subject: &str, cx: Context) -> Result<HeldGrants> {
    View::Now(&cx).held_in(subject, cx.client()).await.map(HeldGrants::new)
}

impl Default for Known {
    fn default() -> Self {
        let large = 128 << 20;
        Self {
            held: Cache::new(large),
            allowed: Cache::new(large),
            is_active: Cache::new(32 << 20),
        }
    }
}

impl Known {
    /// The grants that count for `subject` in the context's client.
    pub(crate) async fn held(&self, subject: &str, cx: &Context) -> Result<Arc<HeldGrants>> {
        self.held.get(Holding::new(subject, cx), cx, |cx| read_grants(subject, cx)).await
    }

    /// The resources of the context's client on which `subject` has `permission`.
    pub(crate) async fn allowed(
        &self,
        subject: &str,
        permission: &Pattern,
        cx: &Context,
    ) -> Result<AllowedResources> {
        let held = self.held(subject, cx).await?;
        let is_quick = held.len() <= FEW_GRANTS && held.groups_for(permission).next().is_none();
        if is_quick || held.giving(permission, Target::default()).next().is_some() {
            return Ok(held.allowed(subject, permission, None));
        }
        let key = (Holding::new(subject, cx), permission.clone());
        let work = async |cx: Context| {
            let held = read_grants(subject, cx.clone()).await?;
            let groups = Vec::from_iter(held.groups_for(permission).map(Into::into));
            let members = View::Now(&cx).with_members(groups).await?;
            Ok(held.allowed(subject, permission, members.iter().map(|id| subject::path(id))))
        };
        Ok(AllowedResources::clone(&*self.allowed.get(key, cx, work).await?))
    }

    /// See [`subject::is_active`].
    pub(crate) async fn is_active(&self, id: &str, cx: &Context) -> Result<bool> {
        let work = async |cx: Context| {
            Unreplaced::or_cache_at_most(Duration::from_secs(1), &cx);
            subject::is_active(id, &cx).await
        };
        Ok(*self.is_active.get(id.into(), cx, work).await?)
    }
}
