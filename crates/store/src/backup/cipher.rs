//! Compresses and encrypts the batches of one file. This is stored format.
//!
//! The file's key comes from its header and each nonce is the batch's number, so nobody without
//! the key can change the header, or move, drop or add a batch.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use ebl_bus::{Error, Result};
use zstd::zstd_safe::get_frame_content_size;

use super::frames::{MAX_PAYLOAD, damaged, too_large};

pub(super) struct BatchCipher {
    key: LessSafeKey,
    count: u64,
}

impl BatchCipher {
    /// No two files may have the same `header`.
    pub(super) fn new(secret: &[u8], header: &[u8]) -> Result<Self> {
        let key = hmac::sign(&hmac::Key::new(HMAC_SHA256, secret), header);
        let key = UnboundKey::new(&AES_256_GCM, key.as_ref()).map_err(Error::internal)?;
        Ok(Self { key: LessSafeKey::new(key), count: 0 })
    }

    /// The empty batch at the end is not compressed, so it is told by its length without the key.
    pub(super) fn is_end(payload: &[u8]) -> bool {
        payload.len() == AES_256_GCM.tag_len()
    }

    pub(super) fn seal(&mut self, batch: &[u8]) -> Result<Vec<u8>> {
        self.encrypt(match batch.len() {
            0 => Vec::new(),
            1..=MAX_PAYLOAD => zstd::bulk::compress(batch, zstd::DEFAULT_COMPRESSION_LEVEL)
                .map_err(Error::internal)?,
            _ => return Err(too_large()),
        })
    }

    pub(super) fn encrypt(&mut self, mut packed: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = self.next_nonce();
        let sealing = self.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut packed);
        sealing.map(|()| packed).map_err(Error::internal)
    }

    pub(super) fn open(&mut self, mut payload: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = self.next_nonce();
        let packed = self.key.open_in_place(nonce, Aad::empty(), &mut payload);
        let packed = packed.map_err(|_| damaged("it was changed after it was made"))?;
        if packed.is_empty() {
            return Ok(Vec::new());
        }
        let size = get_frame_content_size(packed).ok().flatten();
        let size = size.and_then(|size| usize::try_from(size).ok());
        size.filter(|size| (1..=MAX_PAYLOAD).contains(size))
            .and_then(|size| zstd::bulk::decompress(packed, size).ok())
            .ok_or_else(|| damaged("a frame does not unpack within the limit"))
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; NONCE_LEN];
        nonce[NONCE_LEN - size_of::<u64>()..].copy_from_slice(&self.count.to_be_bytes());
        self.count += 1;
        Nonce::assume_unique_for_key(nonce)
    }
}
