//! Backups of any format. The store reads its own, and format 1 is read here.
//!
//! Format 1 has the same frames, neither compressed nor encrypted: a header, batches of cells, and
//! an empty frame for the end. The steps of the next start bring its cells up to date.

use ebl_bus::Result;
use ebl_store::Storage;
use ebl_store::backup::{Contents, Frames, Moment, damaged, wrong_key};
use futures_util::stream;
use serde::Deserialize;
use tokio::io::AsyncRead;

/// What is known of a backup that has been read to its end.
#[derive(Clone, Copy, Debug)]
pub struct Backup {
    /// When it was made.
    pub created_at: jiff::Timestamp,
    /// If it is not, anybody can read it, and could have changed it.
    pub is_encrypted: bool,
}

#[derive(Deserialize)]
struct Header {
    #[serde(flatten)]
    moment: Moment,
    key_fingerprint: String,
}

/// Reads a whole backup to see that it is sound. It needs no key.
pub async fn verify_backup(source: impl AsyncRead + Send + Unpin) -> Result<Backup> {
    let frames = Frames::open(source).await?;
    let is_encrypted = frames.format() > 1;
    let moment = if is_encrypted {
        frames.verify().await?
    } else {
        read_format_1(frames).await?.1.verify().await?
    };
    Ok(Backup { created_at: moment.created_at, is_encrypted })
}

/// [`Storage::restore`] for a backup of any format.
pub async fn restore(
    storage: Storage,
    source: impl AsyncRead + Send + Unpin + 'static,
) -> Result<Backup> {
    let frames = Frames::open(source).await?;
    if frames.format() > 1 {
        return Ok(Backup {
            created_at: storage.restore_frames(frames).await?,
            is_encrypted: true,
        });
    }
    let (key_fingerprint, contents) = read_format_1(frames).await?;
    if key_fingerprint != storage.vault().key_fingerprint("backup") {
        return Err(wrong_key());
    }
    Ok(Backup { created_at: storage.fill(contents).await?, is_encrypted: false })
}

/// The fingerprint of its key, and what it holds.
async fn read_format_1<'a>(
    mut frames: Frames<impl AsyncRead + Send + Unpin + 'a>,
) -> Result<(String, Contents<'a>)> {
    let Header { moment, key_fingerprint } = serde_json::from_slice(&frames.next().await?)
        .map_err(|_| damaged("its header makes no sense"))?;
    let batches = stream::try_unfold(frames, async |mut frames| match frames.next().await? {
        batch if batch.is_empty() => frames.require_end().await.map(|()| None),
        batch => Ok(Some((batch, frames))),
    });
    Ok((key_fingerprint, Contents::new(moment, batches)?))
}
