//! The key set in the form that signs and checks, so that no use has to unseal it.
//!
//! Each use compares its revision with the stored set's, so a rotation holds at once, whichever
//! process made it.

use std::collections::HashMap;
use std::sync::Arc;

use ebl_api::Secret;
use ebl_api::client::SigningAlgorithm::{Es256, Rs256};
use ebl_bus::{Context, Error, Result, Revision};
use ebl_store::{Kind, Record, Stored};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::jws::{PublicKey, Signer, TokenKind};
use crate::keys::KeySet;

pub(crate) struct Keyring {
    revision: Revision,
    pub(crate) signer: Signer,
    /// By their ids, each with the time until which it is published.
    public_keys: HashMap<String, (PublicKey, Timestamp)>,
}

/// The keyring that was opened last. All workers of a bus share one.
#[derive(Default)]
pub(crate) struct LastOpened(RwLock<Option<Arc<Keyring>>>);

/// The stored set with none of its fields, for reading its revision.
#[derive(Serialize, Deserialize)]
struct Unopened {}

impl Record for Unopened {
    const KIND: Kind = KeySet::KIND;

    fn id(&self) -> String {
        KeySet::ID.into()
    }
}

impl Keyring {
    /// Makes the keys if there are none yet.
    pub(crate) async fn get(cx: &Context) -> Result<Arc<Self>> {
        match Self::find(cx).await? {
            Some(keyring) => Ok(keyring),
            None => Self::open(cx).await.map(Arc::new),
        }
    }

    /// The claims of a token of this kind that a published key has signed, whatever its age.
    pub(crate) async fn read<T: DeserializeOwned>(
        kind: TokenKind,
        token: &Secret,
        cx: &Context,
    ) -> Result<Option<T>> {
        let Some(keyring) = Self::find(cx).await? else { return Ok(None) };
        let id = jsonwebtoken::decode_header(token.expose()).ok().and_then(|header| header.kid);
        let key = id.and_then(|id| keyring.public_keys.get(&id));
        let published = key.filter(|(_, until)| *until > Timestamp::now());
        Ok(published.and_then(|(key, _)| key.claims(kind, token.expose())))
    }

    async fn find(cx: &Context) -> Result<Option<Arc<Self>>> {
        let Some(stored) = cx.records::<Unopened>().find(KeySet::ID).await? else {
            return Ok(None);
        };
        let last = cx.bus().annexes::<LastOpened>().next();
        let (_, LastOpened(last)) =
            last.ok_or_else(|| Error::internal("no keyring is declared"))?;
        if let Some(keyring) = last.read().as_ref().filter(|it| it.revision == stored.revision) {
            return Ok(Some(keyring.clone()));
        }
        let keyring = Arc::new(Self::open(cx).await?);
        *last.write() = Some(keyring.clone());
        Ok(Some(keyring))
    }

    async fn open(cx: &Context) -> Result<Self> {
        let set = KeySet::get(cx).await?;
        let mut public_keys = HashMap::new();
        for (generation, until) in set.published() {
            for algorithm in [Es256, Rs256] {
                let key = generation.public_key(algorithm)?;
                public_keys.insert(generation.kid(algorithm), (key, until));
            }
        }
        let signer = Signer::open(&set.current, cx.storage()?.vault())?;
        Ok(Self { revision: set.revision, signer, public_keys })
    }
}
