//! The keys that sign tokens, and their rotation.
//!
//! A key is published one rotation before it signs and for a week after, so that no app meets one
//! that its cached set lacks.

use ebl_api::client::SigningAlgorithm::{Es256, Rs256};
use ebl_api::config::lifetime::{after, from_now};
use ebl_api::oidc::{GetJwks, RotateSigningKeys, SigningKeys};
use ebl_bus::{Address, Client, Context, Event, Handle, Result, Versioned};
use ebl_store::{Kind, Record, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::jws::Generation;
use crate::policy;
use crate::{Provider, issuing_client};

const ROTATED: Address = Address::new("authn/rotated/signing-key");
const PUBLISHED_AFTER_USE: u32 = 7 * 24 * 3600;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeySet {
    pub(crate) current: Generation,
    next: Generation,
    /// Each with the time until which it is published.
    retired: Vec<(Generation, Timestamp)>,
    rotated_at: Timestamp,
}

impl Record for KeySet {
    const KIND: Kind = Kind::new("signing-key").server_wide().silent().exempt_from_quota();

    fn id(&self) -> String {
        Self::ID.into()
    }
}

impl KeySet {
    const ID: &str = "set";

    pub(crate) async fn find(cx: &Context) -> Result<Option<Versioned<Self>>> {
        cx.records().find(Self::ID).await
    }

    async fn fresh(cx: &Context) -> Result<Self> {
        let (current, next) = tokio::try_join!(Generation::new(cx), Generation::new(cx))?;
        Ok(Self { current, next, retired: Vec::new(), rotated_at: Timestamp::now() })
    }

    /// The set is made when it is first needed, which keeps the server's start quick.
    pub(crate) async fn get(cx: &Context) -> Result<Versioned<Self>> {
        static MAKING: Mutex<()> = Mutex::const_new(());
        if let Some(set) = Self::find(cx).await? {
            return Ok(set);
        }
        let _alone = MAKING.lock().await;
        if Self::find(cx).await?.is_none() {
            let fresh = Self::fresh(cx).await?;
            cx.transact(async |tx| match tx.find::<Self>(Self::ID).await? {
                Some(_) => Ok(()),
                None => tx.put(&fresh).await,
            })
            .await?;
        }
        cx.records().get(Self::ID).await
    }

    /// Each generation that is published now, with the time until which it is.
    pub(crate) fn published(&self) -> impl Iterator<Item = (&Generation, Timestamp)> {
        let retired = self.retired.iter().map(|(old, until)| (old, *until));
        let all = [(&self.current, Timestamp::MAX), (&self.next, Timestamp::MAX)].into_iter();
        all.chain(retired).filter(|(_, until)| *until > Timestamp::now())
    }

    /// Replaces the set with `change` of it, unless that is `None`.
    async fn rotate(cx: &Context, change: impl Fn(Self) -> Option<Self>) -> Result<()> {
        let rotated = cx.transact(async |tx| match change(tx.get(Self::ID).await?) {
            Some(set) => {
                tx.put(&set).await?;
                tx.log(Event::new(ROTATED, &cx.in_client(Client::system())))
            }
            None => Ok(()),
        });
        rotated.await.map(drop)
    }

    fn followed_by(mut self, next: &Generation) -> Self {
        self.retired.retain(|(_, until)| *until > Timestamp::now());
        self.retired.push((self.current, from_now(PUBLISHED_AFTER_USE)));
        Self { current: self.next, next: next.clone(), rotated_at: Timestamp::now(), ..self }
    }
}

pub(crate) async fn rotate_if_due(now: Timestamp, cx: &Context) -> Result<()> {
    let lifetime = policy::SIGNING_KEY_LIFETIME.read(cx).await?;
    let is_due = |set: &KeySet| after(set.rotated_at, lifetime) <= now;
    if !KeySet::find(cx).await?.is_some_and(|set| is_due(&set)) {
        return Ok(());
    }
    let next = Generation::new(cx).await?;
    KeySet::rotate(cx, |set| is_due(&set).then(|| set.followed_by(&next))).await
}

/// Whoever has a server key that was replaced, and any copy of the store from its time, has the
/// private keys too. So all are withdrawn at once.
pub(crate) async fn replace_signing_keys(cx: Context) -> Result<()> {
    if KeySet::find(&cx).await?.is_none() {
        return Ok(());
    }
    let fresh = KeySet::fresh(&cx).await?;
    KeySet::rotate(&cx, |_| Some(fresh.clone())).await
}

impl Handle<GetJwks> for Provider {
    async fn handle(&mut self, _: GetJwks, cx: &Context) -> Result<Value> {
        issuing_client(cx).await?;
        let set = KeySet::get(cx).await?;
        Ok(json!({"keys": Vec::from_iter(set.published().flat_map(|(it, _)| it.jwks()))}))
    }
}

impl Handle<RotateSigningKeys> for Provider {
    async fn handle(&mut self, input: RotateSigningKeys, cx: &Context) -> Result<SigningKeys> {
        KeySet::get(cx).await?;
        let next = Generation::new(cx).await?;
        let unseen = if input.revoke { Some(Generation::new(cx).await?) } else { None };
        KeySet::rotate(cx, |set| {
            let set = set.followed_by(&next);
            Some(match unseen.clone() {
                Some(current) => KeySet { current, retired: Vec::new(), ..set },
                None => set,
            })
        })
        .await?;
        let KeySet { current, rotated_at, .. } = KeySet::get(cx).await?.value;
        Ok(SigningKeys::new(current.kid(Rs256), current.kid(Es256), rotated_at))
    }
}
