//! The bytes of one pack. This is stored format.
//!
//! A pack lies in sled under the key of its last cell. Numbers are LEB128, and a key is the number
//! of bytes that it shares with the key before it, followed by the length and the bytes of its rest.
//!
//! | Field | |
//! |---|---|
//! | The first cell's key | The key before it is the one in sled |
//! | The length of the cells | 0 if they are not compressed |
//! | The cells, compressed with zstd or not | Of each its key, its revision, and the length and bytes of its value |
//!
//! The value of a journal's entry is such a list of cells, where the highest revision means a deletion.

use std::cell::RefCell;
use std::io;

use ebl_bus::{Error, Result, Revision};
use zstd::bulk::{Compressor, Decompressor};

use crate::keys::Key;
use crate::kv::sled::guard::unreadable;
use crate::kv::{Cell, CellChanges};

/// Fewer bytes gain too little for the time that it takes, as these are the packs that change.
const MIN_COMPRESSED: usize = 1 << 10;
const ZSTD_LEVEL: i32 = 1;
const DELETED: Revision = Revision(u64::MAX);

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Neighbouring cells as sled has them.
pub(super) struct Pack {
    pub(super) first: Key,
    pub(super) last: Key,
    pub(super) stored: sled::IVec,
    /// Where the cells begin.
    offset: usize,
    /// Their length, if they are compressed.
    unpacked_len: Option<usize>,
}

impl Pack {
    pub(super) fn open((key, stored): (sled::IVec, sled::IVec)) -> Result<Self> {
        let mut rest = &*stored;
        let first = take_key(&mut rest, &key)?;
        let unpacked_len = Some(take_length(&mut rest)?).filter(|length| *length > 0);
        let offset = stored.len() - rest.len();
        Ok(Self { first, last: Key::from_bytes(&key)?, stored, offset, unpacked_len })
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.unpacked_len.is_some()
    }

    /// The bytes of its cells, unpacked.
    pub(super) fn size(&self) -> usize {
        self.unpacked_len.unwrap_or(self.stored.len() - self.offset)
    }

    pub(super) fn cells(&self) -> Result<Vec<(Key, Cell)>> {
        let (mut rest, unpacked);
        rest = &self.stored[self.offset..];
        if let Some(length) = self.unpacked_len {
            let outcome = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(rest, length));
            unpacked = outcome.map_err(|_| unreadable())?;
            rest = &unpacked;
        }
        let cells = take_cells(rest, &self.first)?;
        let is_whole = cells.last().is_some_and(|(key, _)| *key == self.last);
        if is_whole { Ok(cells) } else { Err(unreadable()) }
    }
}

/// What sled is to hold for `cells`, which are in order and not none.
pub(super) fn encode(cells: &[(Key, Cell)]) -> io::Result<Vec<u8>> {
    let (first, last) = (&cells[0].0, &cells[cells.len() - 1].0);
    let (mut plain, mut before) = (Vec::with_capacity(sizes(cells).sum()), first);
    for (key, cell) in cells {
        put_cell(&mut plain, key, before, cell.revision, &cell.value)?;
        before = key;
    }
    let mut stored = Vec::new();
    put_key(&mut stored, first, last)?;
    if plain.len() < MIN_COMPRESSED {
        stored.push(0);
        stored.extend(plain);
    } else {
        leb128::write::unsigned(&mut stored, plain.len() as u64)?;
        stored.extend(COMPRESSOR.with_borrow_mut(|zstd| {
            zstd.set_compression_level(ZSTD_LEVEL)?;
            zstd.compress(&plain)
        })?);
    }
    Ok(stored)
}

pub(in crate::kv::sled) fn encode_changes(changes: &CellChanges) -> Result<Vec<u8>> {
    let (mut plain, mut before) = (Vec::new(), &Key::default());
    for (key, cell) in changes {
        let (revision, value) =
            cell.as_ref().map_or((DELETED, &[][..]), |it| (it.revision, &it.value));
        put_cell(&mut plain, key, before, revision, value).map_err(Error::internal)?;
        before = key;
    }
    Ok(plain)
}

pub(in crate::kv::sled) fn decode_changes(plain: &[u8]) -> Result<CellChanges> {
    let cells = take_cells(plain, &Key::default())?.into_iter();
    Ok(cells.map(|(key, cell)| (key, Some(cell).filter(|it| it.revision != DELETED))).collect())
}

/// About the bytes that each of `cells` takes in a pack, before compression.
pub(super) fn sizes(cells: &[(Key, Cell)]) -> impl Iterator<Item = usize> {
    let before = cells.iter().take(1).chain(cells);
    cells.iter().zip(before).map(|((key, cell), (before, _))| {
        6 + key.as_bytes().len() - shared_len(key, before) + cell.value.len()
    })
}

fn shared_len(key: &Key, other: &Key) -> usize {
    // Neighbours share most of their keys, so eight bytes are compared at once.
    let (a, b) = (key.as_bytes(), other.as_bytes());
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let start = 8 * words.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

fn put_cell(
    out: &mut Vec<u8>,
    key: &Key,
    before: &Key,
    revision: Revision,
    value: &[u8],
) -> io::Result<()> {
    put_key(out, key, before)?;
    leb128::write::unsigned(out, revision.0)?;
    put_bytes(out, value)
}

fn put_key(out: &mut Vec<u8>, key: &Key, before: &Key) -> io::Result<()> {
    let shared = shared_len(key, before);
    leb128::write::unsigned(out, shared as u64)?;
    put_bytes(out, &key.as_bytes()[shared..])
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    leb128::write::unsigned(out, bytes.len() as u64)?;
    out.extend_from_slice(bytes);
    Ok(())
}

fn take_cells(mut rest: &[u8], start: &Key) -> Result<Vec<(Key, Cell)>> {
    let mut cells: Vec<(Key, Cell)> = Vec::new();
    while !rest.is_empty() {
        let before = cells.last().map_or(start, |(key, _)| key);
        let key = take_key(&mut rest, before.as_bytes())?;
        let revision = Revision(take_number(&mut rest)?);
        cells.push((key, Cell { revision, value: take_bytes(&mut rest)?.into() }));
    }
    Ok(cells)
}

fn take_key(rest: &mut &[u8], before: &[u8]) -> Result<Key> {
    let shared = before.get(..take_length(rest)?).ok_or_else(unreadable)?;
    Key::try_from([shared, take_bytes(rest)?].concat())
}

fn take_bytes<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = take_length(rest)?;
    rest.split_off(..length).ok_or_else(unreadable)
}

fn take_length(rest: &mut &[u8]) -> Result<usize> {
    take_number(rest)?.try_into().map_err(|_| unreadable())
}

fn take_number(rest: &mut &[u8]) -> Result<u64> {
    leb128::read::unsigned(rest).map_err(|_| unreadable())
}
