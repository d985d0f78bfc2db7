//! The outer layer of a backup file: a first line, and frames with a chain of checksums.
//!
//! Each checksum covers the one before, so a frame that is lost, repeated or moved shows too.

use std::io;

use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use ebl_bus::{Error, Result};
use tokio::io::{AsyncRead, AsyncReadExt};

const NAME: &[u8] = b"EBL backup ";
const VERSION: &[u8] = b"1\n";
const MAX_PAYLOAD: usize = 64 << 20;

/// The checksum of the last frame.
#[derive(Default)]
pub(super) struct Chain([u8; SHA256_OUTPUT_LEN]);

impl Chain {
    /// The start of a file, up to the end of its first frame.
    pub(super) fn begin(&mut self, payload: &[u8]) -> Result<Vec<u8>> {
        Ok([NAME, VERSION, &self.frame(payload)?].concat())
    }

    pub(super) fn frame(&mut self, payload: &[u8]) -> Result<Vec<u8>> {
        if payload.len() > MAX_PAYLOAD {
            return Err(Error::internal("a stored value is too large for a backup"));
        }
        self.extend(payload);
        Ok([&(payload.len() as u32).to_be_bytes(), payload, &self.0].concat())
    }

    fn extend(&mut self, payload: &[u8]) {
        let mut checksum = digest::Context::new(&SHA256);
        checksum.update(&self.0);
        checksum.update(payload);
        self.0.copy_from_slice(checksum.finish().as_ref());
    }
}

/// Gives out no payload before its checksum has been compared.
pub(super) struct Frames<R> {
    source: R,
    chain: Chain,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub(super) async fn open(source: R) -> Result<Self> {
        let mut frames = Self { source, chain: Chain::default() };
        if frames.up_to(NAME.len()).await? != NAME {
            return Err(refused("the file is not a backup of EBL; if it is packed, unpack it"));
        }
        if frames.exactly(VERSION.len()).await? != VERSION {
            return Err(refused("the backup is in a newer format; use the newer program"));
        }
        Ok(frames)
    }

    pub(super) async fn next(&mut self) -> Result<Vec<u8>> {
        let length = self.source.read_u32().await.map_err(unreadable)? as usize;
        if length > MAX_PAYLOAD {
            return Err(damaged("a frame is too long"));
        }
        let payload = self.exactly(length).await?;
        self.chain.extend(&payload);
        if self.exactly(SHA256_OUTPUT_LEN).await? != self.chain.0 {
            return Err(damaged("a checksum does not match"));
        }
        Ok(payload)
    }

    pub(super) async fn require_end(&mut self) -> Result<()> {
        if self.up_to(1).await?.is_empty() { Ok(()) } else { Err(damaged("bytes follow its end")) }
    }

    async fn exactly(&mut self, length: usize) -> Result<Vec<u8>> {
        Some(self.up_to(length).await?).filter(|bytes| bytes.len() == length).ok_or_else(truncated)
    }

    /// Memory grows with what is there, and not with what a length claims.
    async fn up_to(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&mut self.source).take(length as u64).read_to_end(&mut bytes).await.map_err(unreadable)?;
        Ok(bytes)
    }
}

fn refused(detail: impl Into<String>) -> Error {
    Error::invalid(detail).with_code("invalid_backup")
}

pub(super) fn damaged(how: &str) -> Error {
    refused(format!("the backup is damaged ({how}); use another copy"))
}

fn truncated() -> Error {
    refused("the backup is truncated; use a whole copy")
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(),
        _ => Error::unreadable(format!("the backup cannot be read: {error}")),
    }
}
