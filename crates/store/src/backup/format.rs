//! What the frames of a backup hold: a header in clear, and then batches of cells, encrypted. This
//! is stored format, and `docs/durability.md` describes it.

use ebl_bus::{Error, Result, Revision};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use jiff::Timestamp;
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
    /// Set in the backup of one client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<SealedBy>,
}

/// Where the key of a client's backup comes from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SealedBy {
    ServerKey,
    Passphrase,
}

type Pieces = BoxStream<'static, Result<Vec<u8>>>;

pub(super) fn write(moment: Moment, cells: Cells, key: &ServerKey) -> Result<Pieces> {
    let (key_fingerprint, salt) = (key.fingerprint(PURPOSE), random_secret()?);
    encrypt(&Header { moment, key_fingerprint, salt, client: None }, cells, key)
}

pub(super) async fn write_client(
    cells: Cells,
    passphrase: Option<&str>,
    server_key: ServerKey,
) -> Result<Pieces> {
    let salt = random_secret()?;
    let (key, sealed_by) = match passphrase {
        Some(text) => (ServerKey::from_passphrase(text, &salt).await?, SealedBy::Passphrase),
        None => (server_key, SealedBy::ServerKey),
    };
    let moment = Moment { created_at: Timestamp::now(), last_revision: Revision(0), last_event: 0 };
    let key_fingerprint = key.fingerprint(PURPOSE);
    encrypt(&Header { moment, key_fingerprint, salt, client: Some(sealed_by) }, cells, &key)
}

fn encrypt(header: &Header, cells: Cells, key: &ServerKey) -> Result<Pieces> {
    let header = serde_json::to_vec(header).map_err(Error::internal)?;
    let (mut chain, mut cipher) =
        (Chain::default(), BatchCipher::new(&key.derive(PURPOSE), &header)?);
    let start = chain.begin(FORMAT, &header)?;
    let rest = cells::encode(cells).map(move |batch| chain.frame(&cipher.seal(&batch?)?));
    Ok(stream::once(future::ok(start)).chain(rest).boxed())
}

impl<'a, R: AsyncRead + Send + Unpin + 'a> Frames<R> {
    pub(super) async fn decrypt_with(mut self, key: &ServerKey) -> Result<Contents<'a>> {
        let (header, bytes) = self.header().await?;
        if header.client.is_some() {
            return Err(refused("this is the backup of one client; restore it with --client"));
        }
        if header.key_fingerprint != key.fingerprint(PURPOSE) {
            return Err(wrong_key());
        }
        Contents::new(header.moment, self.batches(key, &bytes)?)
    }

    /// When a client's backup was made, how it is sealed, and its batches.
    pub(super) async fn decrypt_client(
        mut self,
        passphrase: Option<&str>,
        server_key: ServerKey,
    ) -> Result<(Timestamp, SealedBy, BoxStream<'a, Result<Vec<u8>>>)> {
        let of_server =
            || refused("this is the backup of a whole server; restore it without --client");
        if self.format() != FORMAT {
            return Err(of_server());
        }
        let (header, bytes) = self.header().await?;
        let sealed_by = header.client.ok_or_else(of_server)?;
        let (key, advice) = match (sealed_by, passphrase) {
            (SealedBy::ServerKey, _) => (
                Some(server_key),
                "the backup is sealed under another server's key; make it again with a passphrase",
            ),
            (SealedBy::Passphrase, Some(text)) => (
                Some(ServerKey::from_passphrase(text, &header.salt).await?),
                "the passphrase is not the one that the backup is sealed with",
            ),
            (SealedBy::Passphrase, None) => (
                None,
                "the backup is sealed with a passphrase; give it, as in EBL_BACKUP_PASSPHRASE",
            ),
        };
        let key = key.filter(|key| key.fingerprint(PURPOSE) == header.key_fingerprint);
        let key = key.ok_or_else(|| Error::invalid(advice).with_code("wrong_key"))?;
        Ok((header.moment.created_at, sealed_by, self.batches(&key, &bytes)?))
    }

    fn batches(self, key: &ServerKey, header: &[u8]) -> Result<BoxStream<'a, Result<Vec<u8>>>> {
        let cipher = BatchCipher::new(&key.derive(PURPOSE), header)?;
        let batches = stream::try_unfold((self, cipher), async |(mut frames, mut cipher)| {
            let batch = cipher.open(frames.next().await?)?;
            if batch.is_empty() {
                return frames.require_end().await.map(|()| None);
            }
            Ok(Some((batch, (frames, cipher))))
        });
        Ok(batches.boxed())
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
