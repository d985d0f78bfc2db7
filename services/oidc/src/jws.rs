//! Signed tokens. The key that a token names fixes the algorithm, so the token cannot choose it,
//! and its `typ` keeps one kind from passing for another.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256,
    RsaPublicKeyComponents,
};
use data_encoding::BASE64URL_NOPAD as BASE64;
use ebl_api::Secret;
use ebl_api::client::SigningAlgorithm::{self, Es256, Rs256};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Stored, Vault, new_id};
use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) enum TokenKind {
    Id,
    Access,
    Logout,
}

impl TokenKind {
    fn typ(self) -> &'static str {
        match self {
            Self::Id => "JWT",
            Self::Access => "at+jwt",
            Self::Logout => "logout+jwt",
        }
    }
}

/// One key for each algorithm. Bytes are in base64url, and private keys sealed PKCS #8.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Generation {
    id: String,
    rsa: String,
    n: String,
    e: String,
    ecdsa: String,
    x: String,
    y: String,
}

impl Generation {
    pub(crate) async fn new(cx: &Context) -> Result<Self> {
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

    pub(crate) fn kid(&self, algorithm: SigningAlgorithm) -> String {
        match algorithm {
            Rs256 => format!("{}_rs", self.id),
            Es256 => format!("{}_es", self.id),
        }
    }

    pub(crate) fn jwks(&self) -> [Value; 2] {
        let Self { n, e, x, y, .. } = self;
        let [rs, es] = [Rs256, Es256].map(|algorithm| self.kid(algorithm));
        [
            json!({"kid": rs, "use": "sig", "alg": "RS256", "kty": "RSA", "n": n, "e": e}),
            json!({"kid": es, "use": "sig", "alg": "ES256", "kty": "EC", "crv": "P-256", "x": x, "y": y}),
        ]
    }

    pub(crate) fn public_key(&self, algorithm: SigningAlgorithm) -> Result<PublicKey> {
        // Unless told, the library panics where a program's own dependencies enable a second
        // provider. One that the program has installed serves as well.
        let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        let (key, algorithm) = match algorithm {
            Rs256 => (DecodingKey::from_rsa_components(&self.n, &self.e), Algorithm::RS256),
            Es256 => (DecodingKey::from_ec_components(&self.x, &self.y), Algorithm::ES256),
        };
        // Whoever reads the claims judges them: an expired ID token is still a good hint.
        let mut validation = Validation::new(algorithm);
        (validation.validate_exp, validation.validate_aud) = (false, false);
        Ok(PublicKey { key: key.map_err(Error::internal)?, validation })
    }
}

pub(crate) struct PublicKey {
    key: DecodingKey,
    validation: Validation,
}

impl PublicKey {
    /// The claims of `token`, if it is of this kind and was signed with this key.
    pub(crate) fn claims<T: DeserializeOwned>(&self, kind: TokenKind, token: &str) -> Option<T> {
        let token = jsonwebtoken::decode(token, &self.key, &self.validation).ok()?;
        (token.header.typ.as_deref() == Some(kind.typ())).then_some(token.claims)
    }
}

/// The private keys of a generation. The library would parse them anew for each token, which costs
/// as much as the signature.
pub(crate) struct Signer {
    generation: Generation,
    rsa: rsa::KeyPair,
    ecdsa: EcdsaKeyPair,
}

impl Signer {
    pub(crate) fn open(generation: &Generation, vault: &Vault) -> Result<Self> {
        let unseal = |key| vault.open(&generation.id, key);
        let (rsa, ecdsa) = (unseal(&generation.rsa)?, unseal(&generation.ecdsa)?);
        Ok(Self {
            generation: generation.clone(),
            rsa: rsa::KeyPair::from_pkcs8(&rsa).map_err(Error::internal)?,
            ecdsa: EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &ecdsa)
                .map_err(Error::internal)?,
        })
    }

    pub(crate) fn sign(
        &self,
        kind: TokenKind,
        algorithm: SigningAlgorithm,
        claims: &Value,
    ) -> Result<Secret> {
        let mut header = Header::new(match algorithm {
            Rs256 => Algorithm::RS256,
            Es256 => Algorithm::ES256,
        });
        (header.typ, header.kid) = (Some(kind.typ().into()), Some(self.generation.kid(algorithm)));
        let signed = [encoded(&header)?, encoded(claims)?].join(".");
        let signature = self.signature(algorithm, signed.as_bytes()).map_err(Error::internal)?;
        Ok([signed, BASE64.encode(&signature)].join(".").into())
    }

    fn signature(&self, algorithm: SigningAlgorithm, text: &[u8]) -> Result<Vec<u8>, Unspecified> {
        match algorithm {
            Rs256 => {
                let mut signature = vec![0; self.rsa.public_modulus_len()];
                self.rsa.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text, &mut signature)?;
                Ok(signature)
            }
            Es256 => Ok(self.ecdsa.sign(&SystemRandom::new(), text)?.as_ref().into()),
        }
    }
}

fn encoded(part: &impl Serialize) -> Result<String> {
    Ok(BASE64.encode(&serde_json::to_vec(part).map_err(Error::internal)?))
}
