//! What the frames of a backup hold: a header, the cells in the order of their keys, and an empty
//! frame for the end. This is stored format, and `docs/durability.md` describes it.

use ebl_bus::{Error, Result, Revision};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt, future};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

use super::frames::{Chain, Frames, damaged};
use crate::keys::{self, Key};
use crate::kv::{Cell, Cells};

/// A frame takes no more cells once it is this large.
const FRAME_BYTES: usize = 64 << 10;
/// Leaves every backend room to count on.
const MAX_COUNTER: u64 = 1 << 62;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) created_at: Timestamp,
    pub(super) key_fingerprint: String,
    pub(super) last_revision: Revision,
    pub(super) last_event: u64,
}

pub(super) fn write(header: &Header, cells: Cells) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
    let mut chain = Chain::default();
    let start = chain.begin(&serde_json::to_vec(header).map_err(Error::internal)?)?;
    let rest = stream::try_unfold(Some((cells.fuse(), chain)), async |open| {
        let Some((mut cells, mut chain)) = open else { return Ok(None) };
        let mut payload = Vec::new();
        while payload.len() < FRAME_BYTES
            && let Some((key, cell)) = cells.try_next().await?
        {
            payload.extend(cell.revision.0.to_be_bytes());
            for field in [key.as_bytes(), &cell.value] {
                payload.extend(u32::try_from(field.len()).map_err(Error::internal)?.to_be_bytes());
                payload.extend_from_slice(field);
            }
        }
        let frame = chain.frame(&payload)?;
        Ok(Some((frame, (!payload.is_empty()).then_some((cells, chain)))))
    });
    Ok(stream::once(future::ok(start)).chain(rest).boxed())
}

/// The cells end without an error only if the whole file is sound.
pub(super) async fn read<R: AsyncRead + Send + Unpin>(
    source: R,
) -> Result<(Header, impl Stream<Item = Result<(Key, Cell)>> + Send)> {
    let mut frames = Frames::open(source).await?;
    let header = serde_json::from_slice::<Header>(&frames.next().await?).ok();
    let header = header
        .filter(|header| header.last_revision.0.max(header.last_event) < MAX_COUNTER)
        .ok_or_else(|| damaged("its header makes no sense"))?;
    let decoder = Decoder { last_revision: header.last_revision, last_key: Key::default() };
    let cells = stream::try_unfold((frames, decoder), async |(mut frames, mut decoder)| {
        let payload = frames.next().await?;
        if payload.is_empty() {
            return frames.require_end().await.map(|()| None);
        }
        let cells = decoder.cells(&payload)?;
        Ok(Some((stream::iter(cells).map(Ok), (frames, decoder))))
    });
    Ok((header, cells.try_flatten()))
}

/// A checksum shows damage, but not that a file was well made, so all that a backend relies on is
/// tested here.
struct Decoder {
    last_revision: Revision,
    last_key: Key,
}

impl Decoder {
    fn cells(&mut self, mut payload: &[u8]) -> Result<Vec<(Key, Cell)>> {
        let (mut cells, counters) = (Vec::new(), keys::counters());
        while !payload.is_empty() {
            let (key, cell) = take_cell(&mut payload).ok_or_else(|| damaged("a cell is broken"))?;
            if key <= self.last_key || key == counters || cell.revision > self.last_revision {
                return Err(damaged("a cell is out of place"));
            }
            self.last_key.clone_from(&key);
            cells.push((key, cell));
        }
        Ok(cells)
    }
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
