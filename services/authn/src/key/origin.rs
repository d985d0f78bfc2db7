//! Who made a user's key, and with which key. The maker has seen its token, so it ends with them.

use ebl_api::client;
use ebl_api::client::LocateApp;
use ebl_api::user::LocateUser;
use ebl_bus::{Actor, Caller, CallerKind, Context, Error, Result};
use ebl_store::{Index, Query, Record, Stored};
use serde::{Deserialize, Serialize};

use super::{Key, KeyRef, Standing};
use crate::credential::Credential;
use crate::password::PasswordRecord;
use crate::{subject, token};

const BY_MAKER: &str = "maker";
const BY_PARENT: &str = "parent";
/// Each use of a key looks at all the keys before it.
const MAX_ANCESTORS: u8 = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Origin {
    /// `None` if its owner made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) maker: Option<Maker>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parent: Option<Parent>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Maker {
    User {
        id: String,
        /// `None` where the maker was found in the audit trail, which does not have it.
        epoch: Option<u64>,
        key_generation: u64,
    },
    App {
        id: String,
    },
}

#[derive(Serialize, Deserialize)]
struct Parent {
    #[serde(flatten)]
    key: KeyRef,
    /// The parent and the keys before it.
    ancestors: u8,
}

/// Who gets to see the token of a key for `owner`: the caller, or an app in the owner's name.
pub(super) async fn recipient(owner: &str, cx: &Context) -> Result<Caller> {
    if cx.caller().id() == owner
        && let Some(Credential::AccessToken { app_id: Some(app), .. }) = Credential::of_caller(cx)
    {
        let home = cx.as_service().call(LocateApp::new(&app)).await?.ok_or_else(token::refused)?;
        let home = client::find_by_uid(&home, cx).await?.ok_or_else(token::refused)?;
        return Ok(Caller::new(CallerKind::App, app, (&home).into()));
    }
    Ok(cx.caller().clone())
}

/// Who is to be named beside `owner` for a key that `actor` makes.
pub(super) fn made_by(owner: &str, mut actor: Actor) -> Option<Actor> {
    let key = actor.key.take();
    // Or else a key that was made for somebody would shed its maker by making another.
    if actor.id == owner { key?.made_by } else { Some(actor) }
}

impl Origin {
    pub(super) async fn of_new_key(
        owner: &str,
        recipient: &Caller,
        callers_key: Option<&Key>,
        cx: &Context,
    ) -> Result<Self> {
        let maker = if recipient.id() == owner { None } else { Maker::new(recipient, cx).await? };
        Ok(Self { maker, parent: callers_key.map(Parent::new).transpose()? })
    }

    pub(super) fn index(&self, index: &mut Index) {
        if let Some(Maker::User { id, .. } | Maker::App { id }) = &self.maker {
            index.across_clients(BY_MAKER, [id]);
        }
        if let Some(parent) = &self.parent {
            index.across_clients(BY_PARENT, [&parent.key.id]);
        }
    }

    pub(super) async fn standing(&self, cx: &Context) -> Result<Standing> {
        let of_maker = match &self.maker {
            Some(maker) => maker.standing(cx).await?,
            None => Standing::Works,
        };
        let Some(parent) = &self.parent else { return Ok(of_maker) };
        let Some(parent) = parent.key.find(cx).await? else { return Ok(Standing::Ended) };
        Ok(of_maker.max(Box::pin(parent.standing(cx)).await?))
    }
}

impl Key {
    /// The keys that this user or app has made for other users, in any client.
    pub(super) fn made_by(maker: &str, cx: &Context) -> Query<Self> {
        cx.records().across_clients(BY_MAKER).is(maker)
    }

    /// The users' keys that this key has made, in any client.
    pub(super) fn made_with(key_id: &str, cx: &Context) -> Query<Self> {
        cx.records().across_clients(BY_PARENT).is(key_id)
    }
}

impl Parent {
    fn new(key: &Key) -> Result<Self> {
        let ancestors = key.origin.parent.as_ref().map_or(0, |parent| parent.ancestors) + 1;
        if ancestors > MAX_ANCESTORS {
            return Err(Error::forbidden(format!(
                "a chain of keys that made each other may have {MAX_ANCESTORS} links; \
                 sign in, or use an earlier key"
            )));
        }
        Ok(Self { key: KeyRef { client_uid: key.client_uid.clone(), id: key.id() }, ancestors })
    }
}

impl Maker {
    async fn new(caller: &Caller, cx: &Context) -> Result<Option<Self>> {
        let id = caller.id().to_owned();
        Ok(match caller.kind() {
            CallerKind::User => {
                let home = &cx.in_client(caller.client().clone());
                let epoch = subject::find_user(&id, home).await?.ok_or_else(token::refused)?.epoch;
                let key_generation =
                    PasswordRecord::read(&id, home.records()).await?.key_generation;
                Some(Self::User { id, epoch: Some(epoch), key_generation })
            }
            CallerKind::App => Some(Self::App { id }),
            _ => None,
        })
    }

    async fn standing(&self, cx: &Context) -> Result<Standing> {
        let home = match self {
            Self::User { id, .. } => cx.as_service().call(LocateUser::new(id)).await?,
            Self::App { id } => cx.as_service().call(LocateApp::new(id)).await?,
        };
        let Some(home) = home else { return Ok(Standing::Ended) };
        let Some(home) = client::find_by_uid(&home, cx).await? else { return Ok(Standing::Ended) };
        let cx = &cx.in_client((&home).into());
        if let Self::User { id, epoch, key_generation } = self {
            let account = subject::find_user(id, cx).await?.filter(subject::is_active);
            if account.is_none_or(|now| epoch.is_some_and(|then| then != now.epoch))
                || PasswordRecord::read(id, cx.records()).await?.key_generation != *key_generation
            {
                return Ok(Standing::Ended);
            }
        }
        Ok(if cx.client().is_active() { Standing::Works } else { Standing::Stopped })
    }
}
