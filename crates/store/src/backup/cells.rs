//! A store's cells as batches of bytes, in the order of their keys. This is stored format.

use ebl_bus::{Error, Result, Revision};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::frames::damaged;
use crate::keys::{self, Key};
use crate::kv::{Cell, Cells};

/// A batch takes no more cells once it is this large.
const BATCH_BYTES: usize = 256 << 10;

/// The last batch is empty, and no other is.
pub(super) fn encode(cells: Cells) -> impl Stream<Item = Result<Vec<u8>>> + Send {
    stream::try_unfold(Some(cells.fuse()), async |cells| {
        let Some(mut cells) = cells else { return Ok(None) };
        let mut batch = Vec::new();
        while batch.len() < BATCH_BYTES
            && let Some((key, cell)) = cells.try_next().await?
        {
            batch.extend(cell.revision.0.to_be_bytes());
            for field in [key.as_bytes(), &cell.value] {
                batch.extend(u32::try_from(field.len()).map_err(Error::internal)?.to_be_bytes());
                batch.extend_from_slice(field);
            }
        }
        let rest = (!batch.is_empty()).then_some(cells);
        Ok(Some((batch, rest)))
    })
}

/// A checksum shows damage, but not that a file was well made, so all that a backend relies on is
/// tested here.
pub(super) fn decode(
    batches: impl Stream<Item = Result<Vec<u8>>> + Send,
    last_revision: Revision,
) -> impl Stream<Item = Result<(Key, Cell)>> + Send {
    let (mut last_key, counters) = (Key::default(), keys::counters());
    batches.map_ok(|batch| stream::iter(cells_of(batch))).try_flatten().map(move |entry| {
        let (key, cell) = entry?;
        if key <= last_key || key == counters || cell.revision > last_revision {
            return Err(damaged("a cell is out of place"));
        }
        last_key.clone_from(&key);
        Ok((key, cell))
    })
}

/// One at a time, as many small cells take several times the memory of their batch.
pub(super) fn cells_of(batch: Vec<u8>) -> impl Iterator<Item = Result<(Key, Cell)>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let mut rest = batch.get(start..).filter(|rest| !rest.is_empty())?;
        let cell = take_cell(&mut rest);
        start = batch.len() - cell.as_ref().map_or(0, |_| rest.len());
        Some(cell.ok_or_else(|| damaged("a cell is broken")))
    })
}

fn take_cell(bytes: &mut &[u8]) -> Option<(Key, Cell)> {
    let revision = Revision(u64::from_be_bytes(take_array(bytes)?));
    let key = Key::from_bytes(take_field(bytes)?).ok()?;
    Some((key, Cell { revision, value: take_field(bytes)?.into() }))
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(take_array(bytes)?);
    bytes.split_off(..length as usize)
}

fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
