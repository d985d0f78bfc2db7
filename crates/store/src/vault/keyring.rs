//! A store's data keys, which it keeps sealed under the server's key. This is stored format.

use ebl_bus::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Cipher, KeyBytes, ServerKey, random};

pub(super) const PURPOSE: &str = "keyring";

#[derive(Serialize, Deserialize)]
pub(super) struct Keyring {
    pub(super) digest_key: KeyBytes,
    /// Oldest first. None is dropped, as any service may still hold a value under it.
    pub(super) data_keys: Vec<KeyBytes>,
    /// The fingerprints of the earlier server keys.
    pub(super) replaced: Vec<String>,
}

impl Keyring {
    /// The keys of a store that has no keyring yet.
    pub(super) fn derived_from(server: &ServerKey) -> Self {
        let data_keys = vec![server.derive("cipher")];
        Self { digest_key: server.derive("digest"), data_keys, replaced: Vec::new() }
    }

    /// It is random, so no server key tells it without a copy of the keyring.
    pub(super) fn add_data_key(&mut self) -> Result<()> {
        self.data_keys.push(random()?);
        Ok(())
    }

    /// Notes that `new` takes the place of `old`, unless it is a key that the store has had.
    pub(super) fn replace(&mut self, old: &ServerKey, new: &ServerKey) -> Result<()> {
        self.replaced.push(old.fingerprint(PURPOSE));
        if self.replaced.contains(&new.fingerprint(PURPOSE)) {
            return Err(Error::invalid(
                "the new key is the store's present one or an earlier one; \
                 make another with `openssl rand -base64 32`",
            ));
        }
        Ok(())
    }

    pub(super) fn seal(&self, server: &ServerKey) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(Error::internal)?;
        Cipher::new(&server.derive(PURPOSE)).seal(PURPOSE, &json)
    }

    /// `None` under another server key.
    pub(super) fn open(sealed: &[u8], server: &ServerKey) -> Option<Self> {
        let json = Cipher::new(&server.derive(PURPOSE)).open(PURPOSE, sealed.into())?;
        serde_json::from_slice(&json).ok()
    }
}
