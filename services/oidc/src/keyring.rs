//! The key set in the form that signs and checks, so that no use has to unseal it.

use std::collections::HashMap;
use std::sync::Arc;

use ebl_api::Secret;
use ebl_api::client::SigningAlgorithm::{Es256, Rs256};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Cache, Stored};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::jws::{PublicKey, Signer, TokenKind};
use crate::keys::KeySet;

pub(crate) struct Keyring {
    pub(crate) signer: Signer,
    /// By their ids, each with the time until which it is published.
    public_keys: HashMap<String, (PublicKey, Timestamp)>,
}

/// The keyring that was opened last. All workers of a bus share one.
pub(crate) struct LastOpened(Cache<(), Option<Arc<Keyring>>>);

impl Default for LastOpened {
    fn default() -> Self {
        Self(Cache::new(16 << 20))
    }
}

impl Keyring {
    /// Makes the keys if there are none yet.
    pub(crate) async fn get(cx: &Context) -> Result<Arc<Self>> {
        match Self::find(cx).await? {
            Some(keyring) => Ok(keyring),
            None => Self::open(&KeySet::get(cx).await?.value, cx),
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
        let published = key.filter(|(_, until)| !cx.is_past(*until));
        Ok(published.and_then(|(key, _)| key.claims(kind, token.expose())))
    }

    async fn find(cx: &Context) -> Result<Option<Arc<Self>>> {
        let last = cx.bus().annexes::<LastOpened>().next();
        let (_, LastOpened(last)) =
            last.ok_or_else(|| Error::internal("no keyring is declared"))?;
        let open = async |cx: Context| {
            KeySet::find(&cx).await?.map(|set| Self::open(&set, &cx)).transpose()
        };
        last.get((), cx, open).await.map(Arc::unwrap_or_clone)
    }

    fn open(set: &KeySet, cx: &Context) -> Result<Arc<Self>> {
        let mut public_keys = HashMap::new();
        for (generation, until) in set.published() {
            for algorithm in [Es256, Rs256] {
                let key = generation.public_key(algorithm)?;
                public_keys.insert(generation.kid(algorithm), (key, until));
            }
        }
        let signer = Signer::open(&set.current, cx.storage()?.vault())?;
        Ok(Arc::new(Self { signer, public_keys }))
    }
}
