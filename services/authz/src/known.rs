//! The answers that every request needs, kept until a record behind them changes.

use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Context, Pattern, Reach, Result};
use ebl_store::Memo;

use crate::held::{HeldGrants, Target};
use crate::rights::View;
use crate::{guards, subject};

/// From so few grants, a reach is worked out faster than it is looked up.
const FEW_GRANTS: usize = 16;

#[derive(Clone)]
pub(crate) struct Known {
    held: Memo<Holding, HeldGrants>,
    reach: Memo<(Holding, Pattern), Reach>,
    is_active: Memo<String, bool>,
}

#[derive(PartialEq, Eq, Hash)]
struct Holding {
    subject: String,
    client_uid: String,
    is_client_active: bool,
}

impl Holding {
    fn new(subject: &str, cx: &Context) -> Self {
        let (client_uid, is_client_active) = (cx.client().uid().into(), cx.client().is_active());
        Self { subject: subject.into(), client_uid, is_client_active }
    }
}

async fn read_grants(subject: &str, cx: Context) -> Result<HeldGrants> {
    guards::depend_on_rights_of(subject, &cx).await?;
    View::Now(&cx).held_in(subject, cx.client()).await.map(HeldGrants::new)
}

impl Default for Known {
    fn default() -> Self {
        let is_active = Memo::new(32 << 20).lasting(Duration::from_secs(1));
        Self {
            held: Memo::new(128 << 20).guarded(),
            reach: Memo::new(128 << 20).guarded(),
            is_active,
        }
    }
}

impl Known {
    /// The grants that count for `subject` in the context's client.
    pub(crate) async fn held(&self, subject: &str, cx: &Context) -> Result<Arc<HeldGrants>> {
        self.held.get(Holding::new(subject, cx), cx, |cx| read_grants(subject, cx)).await
    }

    /// The resources of the context's client on which `subject` has `permission`.
    pub(crate) async fn reach(
        &self,
        subject: &str,
        permission: &Pattern,
        cx: &Context,
    ) -> Result<Reach> {
        let held = self.held(subject, cx).await?;
        if held.len() <= FEW_GRANTS || held.giving(permission, Target::default()).next().is_some() {
            return Ok(held.reach(subject, permission));
        }
        let key = (Holding::new(subject, cx), permission.clone());
        let work = async |cx| Ok(read_grants(subject, cx).await?.reach(subject, permission));
        Ok(Reach::clone(&*self.reach.get(key, cx, work).await?))
    }

    /// See [`subject::is_active`].
    pub(crate) async fn is_active(&self, id: &str, cx: &Context) -> Result<bool> {
        Ok(*self.is_active.get(id.into(), cx, async |cx| subject::is_active(id, &cx).await).await?)
    }
}
