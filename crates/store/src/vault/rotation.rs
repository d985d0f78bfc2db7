//! Reading a store's keyring, and changing it. One commit replaces the server's key.

use ebl_bus::{Address, Context, Error, Event, Result, Revision};

use super::keyring::Keyring;
use super::{Keys, ServerKey, Vault};
use crate::kv::{Cell, Snapshot};
use crate::{Storage, Stored, Tx, keys};

const ROTATED: Address = Address::new("store/rotated/key");

pub(crate) fn key_replaced() -> Error {
    Error::unavailable("the server's key has been replaced; start this node again with the new one")
        .with_code("key_replaced")
}

impl Storage {
    /// Gives the vault the store's data keys, if it has any. Returns false if the server's key
    /// does not unlock them.
    #[doc(hidden)]
    pub async fn unlock(&self) -> Result<bool> {
        let Some(cell) = self.store().get(&keys::keyring()).await? else { return Ok(true) };
        let server = self.vault().server_key();
        let Some(keyring) = Keyring::open(&cell.value, &server) else { return Ok(false) };
        self.adopt(server, &keyring, cell.revision);
        Ok(true)
    }

    /// Seals from now on under a new data key, which cannot be derived from the server's.
    #[doc(hidden)]
    pub async fn add_data_key(&self, cx: &Context) -> Result<()> {
        self.renew_keyring(self.vault().server_key(), cx, |_, _| Ok(())).await
    }

    /// Makes the key of `new` the server's, and adds a data key. From this commit on, nodes that
    /// have the old key can neither write nor make a backup.
    #[doc(hidden)]
    pub async fn rotate_key(&self, new: &Vault, cx: &Context) -> Result<()> {
        let (old, new) = (self.vault().server_key(), new.server_key());
        let replace = |keyring: &mut Keyring, tx: &Tx| {
            keyring.replace(&old, &new)?;
            tx.log(Event::new(ROTATED, cx))
        };
        self.renew_keyring(new.clone(), cx, replace).await
    }

    /// Fails if the server's key had been replaced by the time of `snapshot`.
    pub(crate) async fn require_key_of(&self, snapshot: &dyn Snapshot) -> Result<()> {
        self.keyring_in(snapshot.get(&keys::keyring()).await?).map(drop)
    }

    async fn renew_keyring(
        &self,
        server: ServerKey,
        cx: &Context,
        change: impl Fn(&mut Keyring, &Tx) -> Result<()>,
    ) -> Result<()> {
        let renewed = cx.transact(async |tx| {
            let mut keyring = self.keyring_in(tx.staged().get(&keys::keyring()).await?)?;
            change(&mut keyring, &tx)?;
            keyring.add_data_key()?;
            let sealed = keyring.seal(&server)?;
            tx.pending().put(keys::spare_keyring(), sealed.clone());
            tx.pending().put(keys::keyring(), sealed);
            // Or this node would take its own commit for another's rotation.
            self.store().pin_keyring(None);
            Ok(keyring)
        });
        let renewed = renewed.await?;
        self.adopt(server, &renewed.value, renewed.revision);
        Ok(())
    }

    fn keyring_in(&self, cell: Option<Cell>) -> Result<Keyring> {
        let server = self.vault().server_key();
        match cell {
            Some(cell) => Keyring::open(&cell.value, &server).ok_or_else(key_replaced),
            None => Ok(Keyring::derived_from(&server)),
        }
    }

    fn adopt(&self, server: ServerKey, keyring: &Keyring, revision: Revision) {
        *self.vault().keys.write() = Keys::new(server, keyring);
        self.store().pin_keyring(Some(revision));
    }
}
