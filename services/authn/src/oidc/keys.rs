//! The keys that sign tokens, and compact JWS by them.
//!
//! A key is published one rotation before it signs and for a week after, so that no app meets one
//! that its cached set lacks. The kind of token fixes the algorithm; a token's header cannot.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaPublicKeyComponents, UnparsedPublicKey,
};
use data_encoding::BASE64URL_NOPAD as BASE64;
use ebl_api::Secret;
use ebl_api::oidc::{GetJwks, RotateSigningKeys, SigningKeys};
use ebl_bus::{Address, Client, Context, Error, Event, Handle, Result};
use ebl_store::{Kind, Record, Stored, Vault, new_id};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Provider, issuing_client};
use crate::expiry::{after, from_now};
use crate::policy;

const ROTATED: Address = Address::new("authn/rotated/signing-key");
const PUBLISHED_AFTER_USE: u32 = 7 * 24 * 3600;
const MAX_TOKEN_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub(super) enum TokenKind {
    Id,
    Access,
}

/// One key for each kind of token. Bytes are in base64url, and private keys sealed PKCS #8.
#[derive(Clone, Serialize, Deserialize)]
struct Generation {
    id: String,
    rsa: String,
    n: String,
    e: String,
    ecdsa: String,
    x: String,
    y: String,
}

#[derive(Serialize, Deserialize)]
struct KeySet {
    current: Generation,
    next: Generation,
    /// Each with the time until which it is published.
    retired: Vec<(Generation, Timestamp)>,
    rotated_at: Timestamp,
}

impl Record for KeySet {
    const KIND: Kind = Kind::new("signing-key").server_wide().silent();

    fn id(&self) -> String {
        Self::ID.into()
    }
}

impl Generation {
    async fn new(cx: &Context) -> Result<Self> {
        let vault = cx.storage()?.vault().clone();
        tokio::task::spawn_blocking(move || Self::generate(&vault))
            .await
            .map_err(Error::internal)?
    }

    fn generate(vault: &Vault) -> Result<Self> {
        let id = new_id("sig");
        let rsa = rsa::KeyPair::generate(KeySize::Rsa2048).map_err(Error::internal)?;
        let ecdsa =
            EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(Error::internal)?;
        let RsaPublicKeyComponents::<Vec<u8>> { n, e } = rsa.public_key().into();
        // An uncompressed point is the byte 4, x and y.
        let (x, y) = ecdsa.public_key().as_ref()[1..].split_at(32);
        Ok(Self {
            rsa: vault.seal(&id, rsa.as_der().map_err(Error::internal)?.as_ref())?,
            n: BASE64.encode(&n),
            e: BASE64.encode(&e),
            ecdsa: vault.seal(&id, ecdsa.to_pkcs8v1().map_err(Error::internal)?.as_ref())?,
            x: BASE64.encode(x),
            y: BASE64.encode(y),
            id,
        })
    }

    fn kid(&self, kind: TokenKind) -> String {
        match kind {
            TokenKind::Id => format!("{}_rs", self.id),
            TokenKind::Access => format!("{}_es", self.id),
        }
    }

    /// The first part of every token of this kind that it signs.
    fn header(&self, kind: TokenKind) -> String {
        let (alg, typ) = match kind {
            TokenKind::Id => ("RS256", "JWT"),
            TokenKind::Access => ("ES256", "at+jwt"),
        };
        BASE64.encode(json!({"alg": alg, "typ": typ, "kid": self.kid(kind)}).to_string().as_bytes())
    }

    fn jwks(&self) -> [Value; 2] {
        let Self { n, e, x, y, .. } = self;
        let [rs, es] = [TokenKind::Id, TokenKind::Access].map(|kind| self.kid(kind));
        [
            json!({"kid": rs, "use": "sig", "alg": "RS256", "kty": "RSA", "n": n, "e": e}),
            json!({"kid": es, "use": "sig", "alg": "ES256", "kty": "EC", "crv": "P-256", "x": x, "y": y}),
        ]
    }

    fn verify(&self, kind: TokenKind, message: &[u8], signature: &[u8]) -> Option<()> {
        match kind {
            TokenKind::Id => RsaPublicKeyComponents { n: decode(&self.n)?, e: decode(&self.e)? }
                .verify(&RSA_PKCS1_2048_8192_SHA256, message, signature),
            TokenKind::Access => {
                let point = [vec![4], decode(&self.x)?, decode(&self.y)?].concat();
                UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(message, signature)
            }
        }
        .ok()
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.as_bytes()).ok()
}

impl KeySet {
    const ID: &str = "set";

    async fn find(cx: &Context) -> Result<Option<Self>> {
        Ok(cx.records().find(Self::ID).await?.map(|found| found.value))
    }

    async fn fresh(cx: &Context) -> Result<Self> {
        let (current, next) = tokio::try_join!(Generation::new(cx), Generation::new(cx))?;
        Ok(Self { current, next, retired: Vec::new(), rotated_at: Timestamp::now() })
    }

    /// The set is made when it is first needed, which keeps the server's start quick.
    async fn get(cx: &Context) -> Result<Self> {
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
        Ok(cx.records().get(Self::ID).await?.value)
    }

    fn published(&self) -> impl Iterator<Item = &Generation> {
        let retired = self.retired.iter().filter(|(_, until)| *until > Timestamp::now());
        [&self.current, &self.next].into_iter().chain(retired.map(|(old, _)| old))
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

/// The claims of a token of this kind that a published key has signed, whatever its age.
pub(super) async fn read<T: DeserializeOwned>(
    kind: TokenKind,
    token: &Secret,
    cx: &Context,
) -> Result<Option<T>> {
    let token = Some(token.expose()).filter(|token| token.len() <= MAX_TOKEN_BYTES);
    let Some((message, signature)) = token.and_then(|token| token.rsplit_once('.')) else {
        return Ok(None);
    };
    Ok(KeySet::find(cx).await?.and_then(|set| {
        let (header, claims) = message.split_once('.')?;
        let signer = set.published().find(|generation| generation.header(kind) == header)?;
        signer.verify(kind, message.as_bytes(), &decode(signature)?)?;
        serde_json::from_slice(&decode(claims)?).ok()
    }))
}

/// A worker's copy of the private keys in use, as opening them costs more than signing.
#[derive(Default)]
pub(super) struct Signers(Option<Signer>);

pub(super) struct Signer {
    generation: Generation,
    rsa: rsa::KeyPair,
    ecdsa: EcdsaKeyPair,
}

impl Signers {
    pub(super) async fn current(&mut self, cx: &Context) -> Result<&Signer> {
        let generation = KeySet::get(cx).await?.current;
        let signer = match self.0.take().filter(|it| it.generation.id == generation.id) {
            Some(signer) => signer,
            None => Signer::open(generation, cx.storage()?.vault())?,
        };
        Ok(self.0.insert(signer))
    }
}

impl Signer {
    fn open(generation: Generation, vault: &Vault) -> Result<Self> {
        let rsa = rsa::KeyPair::from_pkcs8(&vault.open(&generation.id, &generation.rsa)?);
        let ecdsa = vault.open(&generation.id, &generation.ecdsa)?;
        let ecdsa = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &ecdsa);
        Ok(Self {
            generation,
            rsa: rsa.map_err(Error::internal)?,
            ecdsa: ecdsa.map_err(Error::internal)?,
        })
    }

    pub(super) fn sign(&self, kind: TokenKind, claims: &Value) -> Result<Secret> {
        let claims = BASE64.encode(claims.to_string().as_bytes());
        let message = format!("{}.{claims}", self.generation.header(kind));
        let (random, bytes) = (SystemRandom::new(), message.as_bytes());
        let signature = match kind {
            TokenKind::Id => {
                let mut out = vec![0; self.rsa.public_modulus_len()];
                self.rsa.sign(&RSA_PKCS1_SHA256, &random, bytes, &mut out).map(|()| out)
            }
            TokenKind::Access => self.ecdsa.sign(&random, bytes).map(|it| it.as_ref().to_vec()),
        };
        Ok(format!("{message}.{}", BASE64.encode(&signature.map_err(Error::internal)?)).into())
    }
}

impl Handle<GetJwks> for Provider {
    async fn handle(&mut self, _: GetJwks, cx: &Context) -> Result<Value> {
        issuing_client(cx).await?;
        let set = KeySet::get(cx).await?;
        Ok(json!({"keys": Vec::from_iter(set.published().flat_map(Generation::jwks))}))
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
        let KeySet { current, rotated_at, .. } = KeySet::get(cx).await?;
        Ok(SigningKeys::new(current.kid(TokenKind::Id), current.kid(TokenKind::Access), rotated_at))
    }
}
