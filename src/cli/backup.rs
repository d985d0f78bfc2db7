//! `ebl backup`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use reqwest::Method;
use tokio::fs::File;
use tokio::io::BufReader;

use super::note;
use super::remote::{Connection, transfer};

#[derive(Args)]
pub(super) struct Backup {
    /// Where to save it, or - for stdout [default: ebl-TIME.backup]
    file: Option<PathBuf>,

    #[command(flatten)]
    connection: Connection,
}

impl Backup {
    pub(super) async fn run(self) -> Result<()> {
        let remote = self.connection.open()?;
        let response = remote.send(remote.request(Method::GET, "/v1/backup")).await?;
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
        note("Keep the server's key too, apart from it: a restore needs both.");
        Ok(())
    }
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
