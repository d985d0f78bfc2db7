//! The outer layer of a backup file: a first line, and frames with a chain of checksums.
//!
//! Each checksum covers the one before, so a frame that is lost, repeated or moved shows too.

use std::io;

use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use ebl_bus::{Error, Result};
use tokio::io::{AsyncRead, AsyncReadExt};

const NAME: &[u8] = b"EBL backup ";
/// The one that is written.
pub(super) const FORMAT: u8 = 2;
pub(super) const MAX_PAYLOAD: usize = 64 << 20;

/// The checksum of the last frame.
#[derive(Default)]
pub(super) struct Chain([u8; SHA256_OUTPUT_LEN]);

impl Chain {
    /// The start of a file, up to the end of its first frame.
    pub(super) fn begin(&mut self, format: u8, payload: &[u8]) -> Result<Vec<u8>> {
        Ok([NAME, &first_line_end(format), &self.frame(payload)?].concat())
    }

    pub(super) fn frame(&mut self, payload: &[u8]) -> Result<Vec<u8>> {
        if payload.len() > MAX_PAYLOAD {
            return Err(too_large());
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
pub struct Frames<R> {
    source: R,
    format: u8,
    chain: Chain,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    /// Reads the first line.
    pub async fn open(source: R) -> Result<Self> {
        let mut frames = Self { source, format: FORMAT, chain: Chain::default() };
        if frames.up_to(NAME.len()).await? != NAME {
            return Err(refused("the file is not a backup of EBL; if it is packed, unpack it"));
        }
        let end = frames.exactly(first_line_end(FORMAT).len()).await?;
        frames.format = (1..=FORMAT)
            .find(|format| end == first_line_end(*format))
            .ok_or_else(|| refused("the backup is in a newer format; use the newer program"))?;
        Ok(frames)
    }

    /// The number in the first line.
    pub fn format(&self) -> u8 {
        self.format
    }

    /// The next payload.
    pub async fn next(&mut self) -> Result<Vec<u8>> {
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

    /// Fails if anything is left to read.
    pub async fn require_end(&mut self) -> Result<()> {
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

fn first_line_end(format: u8) -> [u8; 2] {
    [b'0' + format, b'\n']
}

pub(super) fn too_large() -> Error {
    Error::internal("a stored value is too large for a backup")
}

pub(super) fn refused(detail: impl Into<String>) -> Error {
    Error::invalid(detail).with_code("invalid_backup")
}

/// The refusal of a file that is not as it was written.
pub fn damaged(how: &str) -> Error {
    refused(format!("the backup is damaged ({how}); use another copy"))
}

fn truncated() -> Error {
    refused("the backup is truncated; use a whole copy")
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(),
        // An upload may have been refused, as for its size.
        _ => error.downcast().unwrap_or_else(|error| {
            Error::unreadable(format!("the backup cannot be read: {error}"))
        }),
    }
}
