//! Format 1 did not note which key made another. So a user's key from then that came from no session
//! ends with each key that may have made it: one of its maker's that was in use, and allowed as much for as long.

use ebl_api::authn::revocations::may_have_been_used;
use ebl_bus::{CallerKind, Pattern, Result};
use ebl_store::{Index, Tx};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Key;

const BY_MAKER: &str = "unknown_parent";

/// Marks a key of format 1.
#[derive(Serialize, Deserialize)]
pub(super) struct UnknownParent {
    last_use_before_upgrade: Option<Timestamp>,
    is_without_session: bool,
}

impl UnknownParent {
    pub(super) fn of(key: &Key, is_without_session: bool) -> Self {
        Self { last_use_before_upgrade: key.shown.last_used_at, is_without_session }
    }

    pub(super) fn index(key: &Key, index: &mut Index) {
        let may_have_one = key.unknown_parent.as_ref().is_some_and(|it| it.is_without_session);
        if may_have_one && key.owner_kind == CallerKind::User {
            index.across_clients(BY_MAKER, [key.maker_id()]);
        }
    }
}

impl Key {
    pub(super) fn maker_id(&self) -> &str {
        self.shown.made_by.as_ref().map_or(&self.shown.owner, |maker| &maker.id)
    }

    /// The keys that this one may have made, in any client.
    pub(super) async fn possible_children(&self, tx: &Tx) -> Result<Vec<Self>> {
        let Some(UnknownParent { last_use_before_upgrade, .. }) = self.unknown_parent else {
            return Ok(Vec::new());
        };
        let of_owner = tx.records::<Self>().across_clients(BY_MAKER).is(&self.shown.owner);
        let mut keys = of_owner.collect().await?;
        keys.retain(|key| {
            let made_at = key.shown.created_at;
            may_have_been_used(&self.shown, last_use_before_upgrade, &(made_at..=made_at))
                && key.shown.expires_at <= self.shown.expires_at
                && key
                    .limits()
                    .iter()
                    .all(|wanted| self.limits().iter().any(|it| it.covers(wanted)))
        });
        Ok(keys)
    }

    fn limits(&self) -> &[Pattern] {
        self.shown.permissions.as_deref().unwrap_or(const { &[Pattern::ALL] })
    }
}
