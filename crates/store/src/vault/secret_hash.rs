//! What is stored of a random secret that must only be recognised. This is stored format.

use aws_lc_rs::digest::{SHA256, digest};
use ebl_bus::Result;
use serde::{Deserialize, Serialize};

use super::Vault;

/// No [digest](Vault::digest), which is what format 1 stored, begins with this.
const SEALED: char = '#';

/// The hash of a random secret, sealed. Unlike a [digest](Vault::digest) it goes with its client
/// to another server, but no record can be found by it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretHash(String);

impl SecretHash {
    /// The hash of `secret`, which is recognised for this `purpose` alone.
    pub fn new(purpose: &str, secret: &str, vault: &Vault) -> Result<Self> {
        let sealed = vault.seal(purpose, digest(&SHA256, secret.as_bytes()).as_ref())?;
        Ok(Self(format!("{SEALED}{sealed}")))
    }

    /// Whether it was made of `secret`. Hashes are compared, so the time that takes tells nothing.
    pub fn matches(&self, purpose: &str, secret: &str, vault: &Vault) -> Result<bool> {
        Ok(match self.0.strip_prefix(SEALED) {
            Some(sealed) => {
                vault.open(purpose, sealed)? == digest(&SHA256, secret.as_bytes()).as_ref()
            }
            None => vault.digest(purpose, secret) == self.0,
        })
    }

    /// See [`Vault::reseal`].
    pub fn reseal(&mut self, purpose: &str, vault: &Vault) -> Result<()> {
        if let Some(mut sealed) = self.0.strip_prefix(SEALED).map(str::to_owned) {
            vault.reseal(purpose, &mut sealed)?;
            self.0 = format!("{SEALED}{sealed}");
        }
        Ok(())
    }

    /// Whether it works on another server. One from format 1 does not.
    pub fn is_portable(&self) -> bool {
        self.0.starts_with(SEALED)
    }
}
