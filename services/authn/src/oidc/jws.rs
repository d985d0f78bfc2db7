//! Signed tokens in compact JWS form. A key and a kind of token fix the whole header, so nothing
//! that a token says of itself chooses the algorithm, and no kind passes for another.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaPublicKeyComponents,
};
use data_encoding::BASE64URL_NOPAD as BASE64;
use ebl_api::Secret;
use ebl_api::client::SigningAlgorithm::{self, Es256, Rs256};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Stored, Vault, new_id};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenKind {
    Id,
    Access,
}

/// One key for each algorithm. Bytes are in base64url, and private keys sealed PKCS #8.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Generation {
    id: String,
    rsa: String,
    n: String,
    e: String,
    ecdsa: String,
    x: String,
    y: String,
}

impl Generation {
    pub(super) async fn new(cx: &Context) -> Result<Self> {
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

    pub(super) fn kid(&self, algorithm: SigningAlgorithm) -> String {
        match algorithm {
            Rs256 => format!("{}_rs", self.id),
            Es256 => format!("{}_es", self.id),
        }
    }

    /// The first part of every token of this kind that it signs with this algorithm.
    fn header(&self, kind: TokenKind, algorithm: SigningAlgorithm) -> String {
        let typ = match kind {
            TokenKind::Id => "JWT",
            TokenKind::Access => "at+jwt",
        };
        let header = json!({"alg": algorithm, "typ": typ, "kid": self.kid(algorithm)});
        BASE64.encode(header.to_string().as_bytes())
    }

    pub(super) fn jwks(&self) -> [Value; 2] {
        let Self { n, e, x, y, .. } = self;
        let [rs, es] = [Rs256, Es256].map(|algorithm| self.kid(algorithm));
        [
            json!({"kid": rs, "use": "sig", "alg": "RS256", "kty": "RSA", "n": n, "e": e}),
            json!({"kid": es, "use": "sig", "alg": "ES256", "kty": "EC", "crv": "P-256", "x": x, "y": y}),
        ]
    }

    pub(super) fn public_key(
        &self,
        kind: TokenKind,
        algorithm: SigningAlgorithm,
    ) -> Result<PublicKey> {
        let bytes = |text: &str| BASE64.decode(text.as_bytes()).map_err(Error::internal);
        let key = match algorithm {
            Rs256 => RsaPublicKeyComponents { n: bytes(&self.n)?, e: bytes(&self.e)? }
                .to_parsed_public_key(&RSA_PKCS1_2048_8192_SHA256),
            Es256 => {
                let point = [vec![4], bytes(&self.x)?, bytes(&self.y)?].concat();
                ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point)
            }
        };
        Ok(PublicKey {
            kind,
            header: self.header(kind, algorithm),
            key: key.map_err(Error::internal)?,
        })
    }
}

pub(super) struct PublicKey {
    kind: TokenKind,
    header: String,
    key: ParsedPublicKey,
}

impl PublicKey {
    /// The claims of `token`, if it is of this kind and was signed with this key.
    pub(super) fn claims<T: DeserializeOwned>(&self, kind: TokenKind, token: &str) -> Option<T> {
        let (message, signature) = token.rsplit_once('.').filter(|_| kind == self.kind)?;
        let claims = message.strip_prefix(&self.header)?.strip_prefix('.')?;
        self.key.verify_sig(message.as_bytes(), &decode(signature)?).ok()?;
        serde_json::from_slice(&decode(claims)?).ok()
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.as_bytes()).ok()
}

/// The private keys of a generation.
pub(super) struct Signer {
    generation: Generation,
    rsa: rsa::KeyPair,
    ecdsa: EcdsaKeyPair,
}

impl Signer {
    pub(super) fn open(generation: &Generation, vault: &Vault) -> Result<Self> {
        let rsa = rsa::KeyPair::from_pkcs8(&vault.open(&generation.id, &generation.rsa)?);
        let ecdsa = vault.open(&generation.id, &generation.ecdsa)?;
        let ecdsa = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &ecdsa);
        Ok(Self {
            generation: generation.clone(),
            rsa: rsa.map_err(Error::internal)?,
            ecdsa: ecdsa.map_err(Error::internal)?,
        })
    }

    pub(super) fn sign(
        &self,
        kind: TokenKind,
        algorithm: SigningAlgorithm,
        claims: &Value,
    ) -> Result<Secret> {
        let header = self.generation.header(kind, algorithm);
        let message = format!("{header}.{}", BASE64.encode(claims.to_string().as_bytes()));
        let (random, bytes) = (SystemRandom::new(), message.as_bytes());
        let signature = match algorithm {
            Rs256 => {
                let mut out = vec![0; self.rsa.public_modulus_len()];
                self.rsa.sign(&RSA_PKCS1_SHA256, &random, bytes, &mut out).map(|()| out)
            }
            Es256 => self.ecdsa.sign(&random, bytes).map(|it| it.as_ref().to_vec()),
        };
        Ok(format!("{message}.{}", BASE64.encode(&signature.map_err(Error::internal)?)).into())
    }
}
