//! `ebl restore`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use ebl_api::Slug;
use ebl_backup::RestoredClient;
use ebl_store::LeftOut;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::backup;
use super::remote::Connection;
use super::remote::transfer::{ANY_BYTES, Source};
use crate::data::open_even_if_blank;
use crate::key;
use crate::settings::DataSettings;

#[derive(Args)]
pub(super) struct Restore {
    /// The backup
    file: PathBuf,

    /// Restore one client's backup into a running server, under this id. EBL_BACKUP_PASSPHRASE
    /// opens one from another server
    #[arg(long, value_name = "ID")]
    client: Option<Slug>,

    #[command(flatten)]
    data: DataSettings,

    #[command(flatten)]
    connection: Connection,
}

impl Restore {
    pub(super) async fn run(self) -> Result<()> {
        match &self.client {
            Some(client) => self.restore_client(client).await,
            None => self.restore_store().await,
        }
    }

    async fn restore_client(&self, client: &Slug) -> Result<()> {
        let (remote, source) = (self.connection.open()?, Source::open(&self.file).await?);
        let request = remote.request(Method::POST, "/v1/restored-clients").query(&[("id", client)]);
        let mut request = request.header(CONTENT_TYPE, ANY_BYTES);
        if let Some(passphrase) = backup::passphrase() {
            request = request.header("ebl-passphrase", passphrase.trim().as_bytes());
        }
        let restored: RestoredClient = source.upload(&remote, request).await?.json().await?;
        let (mut out, made_at) = (io::stdout(), restored.backup_created_at);
        writeln!(out, "Restored the backup of {made_at:.0} as {client}.")?;
        super::note("All since then is undone, so a revoked key or an old password works again.");
        for LeftOut { kind, count, reason, ids, .. } in restored.left_out {
            let named =
                if ids.is_empty() { String::new() } else { format!(" ({})", ids.join(", ")) };
            // It quotes the file, which must not steer the terminal.
            let line = format!("{count} of {kind}: {reason}{named}").replace(char::is_control, " ");
            writeln!(out, "Not carried, {line}")?;
        }
        Ok(())
    }

    async fn restore_store(self) -> Result<()> {
        let source = backup::open(&self.file).await?;
        // Opening a new store would make up a new key.
        key::vault(&self.data, true)
            .context("a backup needs the key of the server that made it")?;
        let folder = self.data.store_folder();
        // Opening it would rewrite it in the present format.
        ensure!(
            self.data.store.is_some() || !folder.join("db").exists(),
            "nothing is restored: {} is not empty, but holds a store of an earlier release; \
             restore into a new data folder",
            folder.display()
        );
        let is_new = !folder.exists();
        let outcome = ebl_migrations::restore(open_even_if_blank(&self.data).await?, source).await;
        if outcome.is_err() && is_new {
            // It is empty, so to leave it would do no harm either.
            let _ = fs::remove_dir_all(folder);
        }
        let made_at = backup::made_at(outcome.context("nothing is restored")?);
        Ok(writeln!(io::stdout(), "Restored the backup of {made_at:.0}. Start the server.")?)
    }
}
