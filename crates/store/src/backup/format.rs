//! What the frames of a backup hold: a header in clear, and then batches of cells, encrypted. This
//! is stored format, and `docs/durability.md` describes it.

use ebl_bus::{Error, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

use super::cipher::BatchCipher;
use super::frames::{Chain, FORMAT, Frames, damaged, refused};
use super::{Contents, Moment, cells, wrong_key};
use crate::kv::Cells;
use crate::random_secret;
use crate::vault::ServerKey;

/// What is derived from the server's key for backups.
pub(super) const PURPOSE: &str = "encrypted backup";

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    moment: Moment,
    key_fingerprint: String,
    /// Gives each file a key of its own.
    salt: String,
}

pub(super) fn write(
    moment: Moment,
    cells: Cells,
    key: &ServerKey,
) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
    let header =
        Header { moment, key_fingerprint: key.fingerprint(PURPOSE), salt: random_secret()? };
    let header = serde_json::to_vec(&header).map_err(Error::internal)?;
    let (mut chain, mut cipher) =
        (Chain::default(), BatchCipher::new(&key.derive(PURPOSE), &header)?);
    let start = chain.begin(FORMAT, &header)?;
    let rest = cells::encode(cells).map(move |batch| chain.frame(&cipher.seal(&batch?)?));
    Ok(stream::once(future::ok(start)).chain(rest).boxed())
}

impl<'a, R: AsyncRead + Send + Unpin + 'a> Frames<R> {
    pub(super) async fn decrypt_with(mut self, key: &ServerKey) -> Result<Contents<'a>> {
        let (header, bytes) = self.header().await?;
        if header.key_fingerprint != key.fingerprint(PURPOSE) {
            return Err(wrong_key());
        }
        let cipher = BatchCipher::new(&key.derive(PURPOSE), &bytes)?;
        let batches = stream::try_unfold((self, cipher), async |(mut frames, mut cipher)| {
            let batch = cipher.open(frames.next().await?)?;
            if batch.is_empty() {
                return frames.require_end().await.map(|()| None);
            }
            Ok(Some((batch, (frames, cipher))))
        });
        Contents::new(header.moment, batches)
    }

    /// Reads all frames, to see without the key that the file is whole.
    pub async fn verify(mut self) -> Result<Moment> {
        let (header, _) = self.header().await?;
        while !BatchCipher::is_end(&self.next().await?) {}
        self.require_end().await.map(|()| header.moment)
    }

    async fn header(&mut self) -> Result<(Header, Vec<u8>)> {
        if self.format() != FORMAT {
            return Err(refused("the backup is in an earlier format, which `ebl restore` reads"));
        }
        let bytes = self.next().await?;
        let header = serde_json::from_slice(&bytes);
        Ok((header.map_err(|_| damaged("its header makes no sense"))?, bytes))
    }
}
