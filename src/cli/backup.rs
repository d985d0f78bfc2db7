//! `ebl backup`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use ebl_api::Slug;
use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;
use tokio::fs::File;
use tokio::io::BufReader;

use super::note;
use super::remote::{Connection, transfer};

pub(super) const PASSPHRASE_VARIABLE: &str = "EBL_BACKUP_PASSPHRASE";

#[derive(Args)]
pub(super) struct Backup {
    /// Where to save it, or - for stdout [default: ebl-TIME.backup]
    file: Option<PathBuf>,

    /// Back up this client alone. With EBL_BACKUP_PASSPHRASE, another server can restore it
    #[arg(long, value_name = "ID")]
    client: Option<Slug>,

    #[command(flatten)]
    connection: Connection,
}

impl Backup {
    pub(super) async fn run(self) -> Result<()> {
        let remote = self.connection.open()?;
        let passphrase = self.client.as_ref().and_then(|_| passphrase());
        let request = match &self.client {
            Some(client) => {
                let path = format!("/v1/clients/{client}/backup");
                remote.request(Method::POST, &path).json(&json!({ "passphrase": passphrase }))
            }
            None => remote.request(Method::GET, "/v1/backup"),
        };
        let response = remote.send(request).await?;
        let path = self.file.unwrap_or_else(|| ebl_backup::file_name(Timestamp::now()).into());
        if path == Path::new("-") {
            return transfer::download(response, &mut io::stdout()).await.map(drop);
        }
        let bytes = transfer::save(response, &path).await?;
        // A pipe cannot be read back.
        if path.is_file() {
            verify(&path).await?;
        }
        note(format_args!("Saved {bytes} bytes as {}.", path.display()));
        note(match (passphrase, self.client) {
            (Some(_), _) => "Keep the passphrase too, apart from it: a restore needs both.",
            (None, Some(_)) => {
                "Only this server can restore it. For another, set EBL_BACKUP_PASSPHRASE."
            }
            (None, None) if self::passphrase().is_some() => {
                "A passphrase seals one client's backup alone. This one needs the server's key, so keep that too."
            }
            (None, None) => "Keep the server's key too, apart from it: a restore needs both.",
        });
        Ok(())
    }
}

/// A secret comes from the environment alone, because flags show in the process list.
pub(super) fn passphrase() -> Option<String> {
    std::env::var(PASSPHRASE_VARIABLE).ok().filter(|text| !text.is_empty())
}

pub(super) async fn open(path: &Path) -> Result<BufReader<File>> {
    let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let file = File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(BufReader::with_capacity(256 << 10, file))
}

/// Returns when the backup was made.
pub(super) async fn verify(path: &Path) -> Result<Timestamp> {
    let backup = ebl_migrations::verify_backup(open(path).await?).await;
    backup.map(made_at).with_context(|| path.display().to_string())
}

/// Warns of a file that is not encrypted, and returns when it was made.
pub(super) fn made_at(backup: ebl_migrations::Backup) -> Timestamp {
    if !backup.is_encrypted {
        note(
            "This backup is in an earlier format: whoever has the file can read it and change it.",
        );
    }
    backup.created_at
}
