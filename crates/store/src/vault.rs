//! Secrets at rest, under the server's key.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use data_encoding::{BASE64, BASE64URL_NOPAD, HEXLOWER};
use ebl_bus::{Error, Result};

const KEY_BYTES: usize = 32;

/// Encrypts what must be read back, and hashes what must only be recognised.
///
/// Each use names a `purpose`, such as the record that the secret belongs to, so that a value made
/// for one place is worthless in another.
#[derive(Clone)]
pub struct Vault(Arc<Keys>);

struct Keys {
    cipher: LessSafeKey,
    digest: hmac::Key,
}

impl Vault {
    /// A new server key, in base64.
    pub fn generate_key() -> Result<String> {
        Ok(BASE64.encode(&random::<KEY_BYTES>()?))
    }

    /// A vault under a key of 32 bytes in base64.
    pub fn new(key: &str) -> Result<Self> {
        let key = BASE64.decode(key.trim().as_bytes()).ok().filter(|key| key.len() == KEY_BYTES);
        let key = key.ok_or_else(|| {
            Error::invalid("a server key is 32 bytes in base64, as from `openssl rand -base64 32`")
        })?;
        let root = hmac::Key::new(HMAC_SHA256, &key);
        let derive = |label: &str| hmac::sign(&root, label.as_bytes());
        let cipher = UnboundKey::new(&AES_256_GCM_SIV, derive("cipher").as_ref());
        Ok(Self(Arc::new(Keys {
            cipher: LessSafeKey::new(cipher.map_err(Error::internal)?),
            digest: hmac::Key::new(HMAC_SHA256, derive("digest").as_ref()),
        })))
    }

    /// Encrypts `secret` with AES-256-GCM-SIV, as text.
    pub fn seal(&self, purpose: &str, secret: &[u8]) -> Result<String> {
        let nonce = random::<NONCE_LEN>()?;
        let mut sealed = secret.to_vec();
        let unique = Nonce::assume_unique_for_key(nonce);
        self.0
            .cipher
            .seal_in_place_append_tag(unique, Aad::from(purpose), &mut sealed)
            .map_err(Error::internal)?;
        Ok(BASE64URL_NOPAD.encode(&[&nonce[..], &sealed].concat()))
    }

    /// Decrypts what [`seal`](Self::seal) made for the same purpose under the same key.
    pub fn open(&self, purpose: &str, sealed: &str) -> Result<Vec<u8>> {
        let refused = || Error::internal("a secret was sealed under another key, or is damaged");
        let mut sealed = BASE64URL_NOPAD.decode(sealed.as_bytes()).map_err(|_| refused())?;
        let (nonce, rest) = sealed.split_first_chunk_mut().ok_or_else(refused)?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let secret = self.0.cipher.open_in_place(nonce, Aad::from(purpose), rest);
        Ok(secret.map_err(|_| refused())?.to_vec())
    }

    /// An HMAC-SHA-256 of `secret`, as text: what is stored in place of a token.
    pub fn digest(&self, purpose: &str, secret: impl AsRef<[u8]>) -> String {
        let mut digest = hmac::Context::with_key(&self.0.digest);
        for part in [&(purpose.len() as u64).to_be_bytes(), purpose.as_bytes(), secret.as_ref()] {
            digest.update(part);
        }
        BASE64URL_NOPAD.encode(digest.sign().as_ref())
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vault").finish_non_exhaustive()
    }
}

/// 192 random bits as 48 hexadecimal digits: for tokens.
pub fn random_secret() -> Result<String> {
    Ok(HEXLOWER.encode(&random::<24>()?))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(Error::internal)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vault() -> Vault {
        Vault::new(&Vault::generate_key().unwrap()).unwrap()
    }

    #[test]
    fn a_secret_opens_only_with_its_key_and_purpose() {
        let (ours, theirs) = (vault(), vault());
        let sealed = ours.seal("smtp", b"hunter2").unwrap();
        assert_eq!(ours.open("smtp", &sealed).unwrap(), b"hunter2");
        assert!(ours.open("other", &sealed).is_err());
        assert!(theirs.open("smtp", &sealed).is_err());
        assert_ne!(ours.seal("smtp", b"hunter2").unwrap(), sealed);
    }

    #[test]
    fn a_digest_depends_on_key_and_purpose() {
        let ours = vault();
        assert_eq!(ours.digest("a", "bc"), ours.digest("a", "bc"));
        assert_ne!(ours.digest("a", "bc"), ours.digest("ab", "c"));
        assert_ne!(ours.digest("a", "bc"), vault().digest("a", "bc"));
    }
}
