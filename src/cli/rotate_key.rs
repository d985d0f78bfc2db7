//! `ebl admin rotate-key`.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ebl_api::Secret;
use ebl_bus::{Bus, ErrorKind};
use ebl_store::{OpenError, Storage, Vault};

use crate::data::open_storage;
use crate::settings::{DataSettings, secret};
use crate::{App, key, key_rotation};

pub(super) const HELP: &str = "\
Environment:
  EBL_SECRET_KEY      The present key [default: the file in the data folder]
  EBL_NEW_SECRET_KEY  The new key, 32 bytes in base64. Needed with EBL_SECRET_KEY [default: a random one]";

#[derive(Args)]
pub(super) struct RotateKey {
    #[command(flatten)]
    data: DataSettings,

    #[arg(skip = secret("EBL_NEW_SECRET_KEY"))]
    new_key: Option<Secret>,
}

impl RotateKey {
    pub(super) async fn run(self, app: App) -> Result<()> {
        let data = &self.data;
        data.require_store()?;
        crate::logging::install_for_progress();
        // One that was made up here would be lost in a crash before it is printed.
        ensure!(
            self.new_key.is_some() || data.secret_key.is_none(),
            "make a new key with `openssl rand -base64 32`, save it, and give it in EBL_NEW_SECRET_KEY"
        );
        let new_key =
            self.new_key.clone().map_or_else(|| Vault::generate_key().map(Into::into), Ok)?;
        let new = Vault::new(new_key.expose()).context("EBL_NEW_SECRET_KEY is not usable")?;

        let (storage, has_new_key) = self.open().await?;
        let bus = app.install(storage.attach(Bus::builder())).build()?;
        let storage = bus.shared::<Storage>()?;
        // A mistyped database must not pass for the one whose key has leaked.
        ensure!(!storage.is_blank().await?, "the store is empty; check --store");
        ebl_migrations::migrate(&bus).await?;
        if !has_new_key {
            let is_staged = key_rotation::stage(data, storage, new_key.expose())?;
            ensure!(
                is_staged || self.new_key.is_some(),
                "the new key cannot be saved in the data folder; give one in EBL_NEW_SECRET_KEY"
            );
            let rotated = storage.rotate_key(&new, &bus.context_of("admin-rotate-key")).await;
            // After any other error the store may have taken it.
            if is_staged && rotated.as_ref().is_err_and(|it| it.kind() == ErrorKind::Invalid) {
                key_rotation::unstage(data);
            }
            rotated?;
        }
        let old_file = key_rotation::finish(data, storage)?;
        ebl_migrations::migrate(&bus).await.context("the store has the new key now")?;
        bus.stop().await;
        storage.leases().leave().await;

        let mut out = io::stdout();
        writeln!(out, "The server's key is replaced.")?;
        if let Some(old_file) = old_file {
            let file = data.data_dir.join(key::FILE);
            writeln!(out, "The new one is in {}; keep a copy of it.", file.display())?;
            writeln!(out, "The old one is in {}; move it to a safe place.", old_file.display())?;
        }
        if data.secret_key.is_some() {
            writeln!(out, "Start every node with the new one in EBL_SECRET_KEY.")?;
        }
        Ok(writeln!(out, "Earlier backups need the old key, and it opens them. Take a new one.")?)
    }

    /// The store, and whether it has the new key already, from a run that was cut short.
    async fn open(&self) -> Result<(Storage, bool)> {
        match open_storage(&self.data).await {
            Err(error)
                if self.new_key.is_some()
                    && matches!(error.downcast_ref(), Some(OpenError::WrongKey)) =>
            {
                let mut data = self.data.clone();
                data.secret_key.clone_from(&self.new_key);
                let (storage, old) = (open_storage(&data).await?, key::vault(&self.data, true)?);
                if storage.vault().has_just_replaced(&old) {
                    Ok((storage, true))
                } else {
                    Err(error)
                }
            }
            opened => Ok((opened?, false)),
        }
    }
}
