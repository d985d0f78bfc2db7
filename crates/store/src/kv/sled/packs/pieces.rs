//! A pack that is too long for one entry, as that of a large cell is. This is stored format.
//!
//! It gets a checksum and is cut. The first piece fills the pack's own entry, and the others lie
//! under the byte `0xFD`, a hash of the pack's key, and their number.

use aws_lc_rs::digest::{SHA256, digest};
use xxhash_rust::xxh3::xxh3_64;

use super::MAX_STORED;

const PIECE: u8 = 0xFD;

/// Whether a pack of this length is cut, or an entry of this length is a first piece.
pub(super) fn is_cut(key: &[u8], stored: &[u8]) -> bool {
    key.len() + stored.len() >= MAX_STORED
}

/// The entries that hold a pack.
pub(super) fn cut(key: &[u8], mut stored: Vec<u8>) -> Vec<(Vec<u8>, Vec<u8>)> {
    if !is_cut(key, &stored) {
        return vec![(key.into(), stored)];
    }
    stored.extend(xxh3_64(&stored).to_be_bytes());
    let (rest, prefix) =
        (stored.split_off(MAX_STORED.saturating_sub(key.len()).max(16)), prefix(key));
    let piece = |(number, piece): (u32, &[u8])| {
        ([&prefix[..], &number.to_be_bytes()].concat(), piece.to_vec())
    };
    (0..).zip(rest.chunks(MAX_STORED)).map(piece).chain([(key.into(), stored)]).collect()
}

/// What the keys of a pack's further pieces start with.
pub(super) fn prefix(key: &[u8]) -> Vec<u8> {
    [&[PIECE], &digest(&SHA256, key).as_ref()[..16]].concat()
}

/// `None` unless they are all the pieces of one version.
pub(super) fn join<'a>(first: &[u8], rest: impl Iterator<Item = &'a [u8]>) -> Option<Vec<u8>> {
    let mut stored = first.to_vec();
    rest.for_each(|piece| stored.extend_from_slice(piece));
    let checksum = stored.split_off(stored.len().checked_sub(8)?);
    (checksum == xxh3_64(&stored).to_be_bytes()).then_some(stored)
}
