//! Secrets at rest, under data keys that the server's key unlocks.

mod keyring;
mod rotation;
mod secret_hash;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use argon2::{Algorithm, Argon2, Params, Version};
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use data_encoding::{BASE64, BASE64URL_NOPAD, HEXLOWER};
use ebl_bus::{Error, Result};
use parking_lot::RwLock;
pub(crate) use rotation::key_replaced;
pub use secret_hash::SecretHash;

use unicode_normalization::UnicodeNormalization;

use self::keyring::Keyring;
use crate::backup::damaged;

const KEY_BYTES: usize = 32;

pub(crate) type KeyBytes = [u8; KEY_BYTES];

/// A value that is sealed under a client backup's own key begins with this.
const IN_TRANSIT: &str = "t.";

/// Encrypts what must be read back, and hashes what must only be recognised.
///
/// Each use names a `purpose`, such as the record that the secret belongs to, so that a value made
/// for one place is worthless in another.
///
/// Take it from [`Storage::vault`](crate::Storage::vault). That one has the store's data keys, so
/// its sealed values and digests outlast a change of the server's key.
#[derive(Clone)]
pub struct Vault {
    keys: Arc<RwLock<Keys>>,
    transit: Option<Arc<Transit>>,
}

/// The key of one client's backup. Secrets travel under it, so that no data key has to.
struct Transit {
    cipher: Cipher,
    direction: Direction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    IntoBackup,
    OutOfBackup,
}

struct Keys {
    server: ServerKey,
    digest: hmac::Key,
    /// Oldest first. The last one seals.
    ciphers: Vec<Cipher>,
    /// The fingerprints of the earlier server keys.
    replaced: Vec<String>,
}

impl Keys {
    fn new(server: ServerKey, keyring: &Keyring) -> Self {
        Self {
            server,
            digest: hmac::Key::new(HMAC_SHA256, &keyring.digest_key),
            ciphers: keyring.data_keys.iter().map(Cipher::new).collect(),
            replaced: keyring.replaced.clone(),
        }
    }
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
        Ok(Self::under(ServerKey(hmac::Key::new(HMAC_SHA256, &key))))
    }

    /// One that has seen no store's keyring.
    pub(crate) fn under(server: ServerKey) -> Self {
        let keyring = Keyring::derived_from(&server);
        Self { keys: Arc::new(RwLock::new(Keys::new(server, &keyring))), transit: None }
    }

    /// One whose [`reseal`](Self::reseal) puts values under a backup's `key`, or takes them from there.
    pub(crate) fn in_transit(&self, key: &KeyBytes, direction: Direction) -> Self {
        let transit = Transit { cipher: Cipher::new(key), direction };
        Self { keys: self.keys.clone(), transit: Some(Arc::new(transit)) }
    }

    fn outgoing(&self) -> Option<&Cipher> {
        let transit = self.transit.as_deref().filter(|it| it.direction == Direction::IntoBackup);
        transit.map(|transit| &transit.cipher)
    }

    /// Encrypts `secret` with AES-256-GCM-SIV, as text.
    pub fn seal(&self, purpose: &str, secret: &[u8]) -> Result<String> {
        if let Some(cipher) = self.outgoing() {
            return Ok(
                IN_TRANSIT.to_owned() + &BASE64URL_NOPAD.encode(&cipher.seal(purpose, secret)?)
            );
        }
        let keys = self.keys.read();
        let number = keys.ciphers.len() - 1;
        let sealed = BASE64URL_NOPAD.encode(&keys.ciphers[number].seal(purpose, secret)?);
        Ok(if number == 0 { sealed } else { format!("{number}.{sealed}") })
    }

    /// Decrypts what [`seal`](Self::seal) made for the same purpose, under any of the data keys.
    pub fn open(&self, purpose: &str, sealed: &str) -> Result<Vec<u8>> {
        let open = |cipher: &Cipher, text: &str| {
            cipher.open(purpose, BASE64URL_NOPAD.decode(text.as_bytes()).ok()?)
        };
        let secret = match self.transit.as_ref().zip(sealed.strip_prefix(IN_TRANSIT)) {
            Some((transit, text)) => open(&transit.cipher, text),
            None => split_key_number(sealed)
                .and_then(|(number, text)| open(self.keys.read().ciphers.get(number)?, text)),
        };
        secret
            .ok_or_else(|| Error::internal("a secret was sealed under another key, or is damaged"))
    }

    /// Whether `sealed` names the data key that seals now.
    ///
    /// Whoever has a server key that was replaced may be able to forge values under the earlier
    /// data keys. So ask this before you trust one that comes from outside, as in a cookie.
    pub fn is_current(&self, sealed: &str) -> bool {
        if self.outgoing().is_some() {
            return sealed.starts_with(IN_TRANSIT);
        }
        split_key_number(sealed)
            .is_some_and(|(number, _)| number == self.keys.read().ciphers.len() - 1)
    }

    /// Seals a value anew under the current data key, unless it is under that already.
    pub fn reseal(&self, purpose: &str, sealed: &mut String) -> Result<()> {
        if !self.is_current(sealed) {
            *sealed = self.seal(purpose, &self.open(purpose, sealed)?)?;
        }
        Ok(())
    }

    /// An HMAC-SHA-256 of `secret`, as text: what is stored in place of a token.
    ///
    /// Its key never changes, as the secrets are not there to be hashed again. So a server key
    /// that was replaced can still compute it, and it must not serve as a signature.
    pub fn digest(&self, purpose: &str, secret: impl AsRef<[u8]>) -> String {
        digest(&self.keys.read().digest, purpose, secret.as_ref())
    }

    /// A digest that tells the server's present key without giving it away.
    #[doc(hidden)]
    pub fn key_fingerprint(&self, purpose: &str) -> String {
        self.keys.read().server.fingerprint(purpose)
    }

    /// How often the server's key has been replaced.
    #[doc(hidden)]
    pub fn rotations(&self) -> usize {
        self.keys.read().replaced.len()
    }

    /// Whether the key of `old` is the one that the last rotation replaced.
    #[doc(hidden)]
    pub fn has_just_replaced(&self, old: &Self) -> bool {
        let old = old.key_fingerprint(keyring::PURPOSE);
        self.keys.read().replaced.last() == Some(&old)
    }

    pub(crate) fn server_key(&self) -> ServerKey {
        self.keys.read().server.clone()
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vault").finish_non_exhaustive()
    }
}

/// A sealed value begins with the number of its data key and a dot, unless that number is 0.
fn split_key_number(sealed: &str) -> Option<(usize, &str)> {
    let (number, text) = sealed.split_once('.').unwrap_or(("0", sealed));
    Some((number.parse().ok()?, text))
}

/// The key that the operator keeps. It is used only through keys that are derived from it.
#[derive(Clone)]
pub(crate) struct ServerKey(hmac::Key);

impl ServerKey {
    /// One that stands in for the server's in a backup that is to leave it. This is stored format.
    pub(crate) async fn from_passphrase(passphrase: &str, salt: &str) -> Result<Self> {
        let (passphrase, salt) = (passphrase.trim().nfc().collect::<String>(), salt.to_owned());
        let stretched = tokio::task::spawn_blocking(move || {
            let (cost, mut key) = (Params::new(32 << 10, 3, 1, None)?, KeyBytes::default());
            let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, cost);
            argon2
                .hash_password_into(passphrase.as_bytes(), salt.as_bytes(), &mut key)
                .map(|()| key)
        });
        let key = stretched.await.map_err(Error::internal)?;
        let key = key.map_err(|_| damaged("its header makes no sense"))?;
        Ok(Self(hmac::Key::new(HMAC_SHA256, &key)))
    }

    pub(crate) fn derive(&self, label: &str) -> KeyBytes {
        let mut key = KeyBytes::default();
        key.copy_from_slice(hmac::sign(&self.0, label.as_bytes()).as_ref());
        key
    }

    pub(crate) fn fingerprint(&self, purpose: &str) -> String {
        digest(&hmac::Key::new(HMAC_SHA256, &self.derive("digest")), purpose, b"")
    }
}

struct Cipher(LessSafeKey);

impl Cipher {
    fn new(key: &KeyBytes) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key).expect("a key of 256 bits")))
    }

    /// A random nonce, the ciphertext and its tag.
    fn seal(&self, purpose: &str, secret: &[u8]) -> Result<Vec<u8>> {
        let (nonce, mut sealed) = (random::<NONCE_LEN>()?, secret.to_vec());
        let unique = Nonce::assume_unique_for_key(nonce);
        let sealing = self.0.seal_in_place_append_tag(unique, Aad::from(purpose), &mut sealed);
        sealing.map_err(Error::internal)?;
        Ok([&nonce[..], &sealed].concat())
    }

    fn open(&self, purpose: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.0.open_in_place(nonce, Aad::from(purpose), rest).ok()?.to_vec())
    }
}

fn digest(key: &hmac::Key, purpose: &str, secret: &[u8]) -> String {
    let mut digest = hmac::Context::with_key(key);
    for part in [&(purpose.len() as u64).to_be_bytes(), purpose.as_bytes(), secret] {
        digest.update(part);
    }
    BASE64URL_NOPAD.encode(digest.sign().as_ref())
}

/// 192 random bits as 48 hexadecimal digits: for tokens.
pub fn random_secret() -> Result<String> {
    Ok(HEXLOWER.encode(&random::<24>()?))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(Error::internal)?;
    Ok(bytes)
}
