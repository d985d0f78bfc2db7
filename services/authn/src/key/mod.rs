//! API keys. One never has more permissions or a longer life than the key that made it.
//!
//! Whether a key works is decided from the present state of all that it depends on, so it stops
//! with the commit that stops it. [`cleanup`] then deletes those that have ended for good.

pub(crate) mod cleanup;
mod handlers;
pub(crate) mod migration;
mod origin;
mod unknown_parent;

use ebl_api::authn::{ApiKey, KEY_DELETED, Verified};
use ebl_api::client;
use ebl_api::client::{GetApp, enter_active};
use ebl_api::config::lifetime::after;
use ebl_bus::{ActorKey, CallerKind, Client, ClientUid, Context, Error, Event, Resource, Result};
use ebl_store::{Arrival, Index, Kind, Query, Record, Stored, Tx};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::origin::Origin;
use self::unknown_parent::UnknownParent;
use crate::credential::Credential;
use crate::password::PasswordRecord;
use crate::requirement::Requirements;
use crate::usage::{NOTE_USE_EVERY, Used, note_use};
use crate::{audit, subject, token};

/// An expired key is still listed for this long, so that its owner can see why it stopped.
const LISTED_AFTER_EXPIRY: u32 = 30 * 24 * 3600;

#[derive(Serialize, Deserialize)]
pub(crate) struct Key {
    #[serde(flatten)]
    pub(crate) shown: ApiKey,
    owner_kind: CallerKind,
    client_uid: ClientUid,
    digest: String,
    /// Its owner's [`PasswordRecord::key_generation`] when it was made.
    #[serde(default)]
    generation: u64,
    #[serde(default)]
    origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unknown_parent: Option<UnknownParent>,
}

/// Where a key is kept.
#[derive(Clone, Serialize, Deserialize)]
struct KeyRef {
    client_uid: ClientUid,
    id: String,
}

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Works,
    /// It works again when its owner has a second factor.
    LacksSecondFactor,
    /// It has expired, or a user or a client that it depends on is not active at present.
    Stopped,
    /// It will never work again.
    Ended,
}

impl Record for Key {
    const KIND: Kind = Kind::new("key").silent();

    fn id(&self) -> String {
        self.shown.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("owner", [&self.shown.owner]);
        token::index(&self.digest, index);
        self.origin.index(index);
        UnknownParent::index(self, index);
    }

    fn resource(&self) -> Resource {
        match self.owner_kind {
            CallerKind::App => Resource::new(["apps", &self.shown.owner]),
            _ => audit::user_path(&self.shown.owner),
        }
    }

    fn owner(&self) -> Option<String> {
        (self.owner_kind == CallerKind::User).then(|| self.shown.owner.clone())
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(after(self.shown.expires_at, LISTED_AFTER_EXPIRY))
    }
}

impl Used for Key {
    fn client_uid(&self) -> &ClientUid {
        &self.client_uid
    }

    fn next_note_at(&self) -> Timestamp {
        let next = |last: Timestamp| last.checked_add(NOTE_USE_EVERY).unwrap_or(Timestamp::MAX);
        self.shown.last_used_at.map_or(Timestamp::MIN, next)
    }

    fn set_last_use(&mut self, now: Timestamp) {
        self.shown.last_used_at = Some(now);
    }
}

impl KeyRef {
    fn of_caller(cx: &Context) -> Option<Self> {
        match Credential::of_caller(cx)? {
            Credential::Key { client_uid, id } => Some(Self { client_uid, id }),
            _ => None,
        }
    }

    async fn find(&self, cx: &Context) -> Result<Option<Key>> {
        let keys = cx.in_client(Client::from(&self.client_uid)).records();
        Ok(keys.find(&self.id).await?.map(|found| found.value))
    }
}

impl Key {
    pub(crate) fn of(owner: &str, cx: &Context) -> Query<Self> {
        cx.records().by("owner").is(owner)
    }

    /// The check of a client's backup. Keys are found by their tokens from any client.
    pub(crate) async fn arrive(self, arrival: Arrival) -> Result<Option<Self>> {
        let (owner, cx) = (&self.shown.owner, arrival.context());
        if !arrival.has_our_digests() {
            return arrival.leave("an API key works on its own server alone; make a new one");
        }
        let has_owner = match self.owner_kind {
            CallerKind::User => subject::find_user(owner, cx).await?.is_some(),
            CallerKind::App => cx.call(GetApp::new(owner)).await.is_ok(),
            _ => false,
        };
        if !has_owner || token::is_taken::<Self>(&self.digest, cx).await? {
            return arrival.leave("its owner is not in the backup, or another key has its token");
        }
        Ok(Some(Self { client_uid: cx.client().uid().into(), ..self }))
    }

    /// Deletes it, and the keys that it [may have made](unknown_parent).
    async fn end(self, tx: &Tx) -> Result<()> {
        self.delete(tx).await?;
        let mut deleted = vec![self];
        while let Some(parent) = deleted.pop() {
            for key in parent.possible_children(tx).await? {
                if let Some(home) = client::find_by_uid(&key.client_uid, tx.context()).await? {
                    key.delete(&tx.in_client((&home).into())).await?;
                    deleted.push(key);
                }
            }
        }
        Ok(())
    }

    async fn delete(&self, tx: &Tx) -> Result<()> {
        tx.delete(self).await?;
        let mut event = Event::new(KEY_DELETED, tx.context()).about(self.resource());
        event.record_id = Some(self.id());
        tx.log(event)
    }

    pub(crate) async fn standing(&self, cx: &Context) -> Result<Standing> {
        let Some(client) = client::find_by_uid(&self.client_uid, cx).await? else {
            return Ok(Standing::Ended);
        };
        self.standing_in(&cx.in_client((&client).into())).await
    }

    /// `cx` is in the key's client, and has that client's present status.
    async fn standing_in(&self, cx: &Context) -> Result<Standing> {
        let has_stopped = !cx.client().is_active() || cx.is_past(self.shown.expires_at);
        let own = if has_stopped { Standing::Stopped } else { Standing::Works };
        Ok(own.max(self.standing_of_owner(cx).await?).max(self.origin.standing(cx).await?))
    }

    async fn standing_of_owner(&self, cx: &Context) -> Result<Standing> {
        let owner = &self.shown.owner;
        if self.owner_kind == CallerKind::App {
            let exists = subject::has_app(owner, cx).await?;
            return Ok(if exists { Standing::Works } else { Standing::Ended });
        }
        let Some(account) = subject::find_user(owner, cx).await? else {
            return Ok(Standing::Ended);
        };
        Ok(if PasswordRecord::read(owner, cx.records()).await?.key_generation != self.generation {
            Standing::Ended
        } else if !subject::is_active(&account) {
            Standing::Stopped
        } else if Requirements::read(cx).await?.are_unmet_by(owner, cx).await? {
            Standing::LacksSecondFactor
        } else {
            Standing::Works
        })
    }

    /// Its owner as a caller, if it works.
    pub(crate) async fn verify(self, cx: &Context) -> Result<Option<Verified>> {
        let Some((client, cx)) = enter_active(&self.client_uid, cx).await? else {
            return Ok(None);
        };
        match self.standing_in(&cx).await? {
            Standing::Works => note_use(&self, &cx).await,
            Standing::LacksSecondFactor => {
                let detail = "this client requires a second factor; the key works again when \
                              its user has set one up, as signing in will ask them to";
                return Err(Error::unauthenticated(detail).with_code("mfa_enrollment_required"));
            }
            Standing::Stopped | Standing::Ended => return Ok(None),
        }
        let ApiKey { id, owner, permissions, made_by, .. } = self.shown;
        let credential = Credential::Key { client_uid: self.client_uid, id: id.clone() };
        let mut verified = Verified::new(owner, self.owner_kind, client, credential.handle());
        (verified.limits, verified.key) = (permissions, Some(ActorKey::new(id, made_by)));
        Ok(Some(verified))
    }
}
