//! The memory that replies take until their readers have them.
//!
//! One that finds no room is dropped, since it would take as much while it waited.

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use ebl_bus::{Context, Error, FairPermit, FairSemaphore, Result};
use futures_util::StreamExt;

use super::Admission;
use super::bodies::party;

/// A connection's own buffers take about this much, so the limit on connections bounds these.
const SMALL_BYTES: usize = 8 << 10;

/// 44 MiB for each client, and 100 MiB for all.
pub(super) fn room() -> FairSemaphore {
    FairSemaphore::new(40 << 20, 32 << 20)
        .with_reserve(44 << 20, 11 << 20)
        .with_reserve(16 << 20, 1 << 20)
}

/// Room for so many bytes of a reply to the context's caller, unless they are few.
pub(in crate::gateway) fn room_for_reply(bytes: usize, cx: &Context) -> Result<Option<FairPermit>> {
    if bytes <= SMALL_BYTES {
        return Ok(None);
    }
    let refusal = || {
        let detail = "too many replies wait for their readers; finish reading those, or ask \
                      for fewer at once. Any change that this call asked for has been made";
        Error::overloaded(detail).with_code("no_room_for_reply")
    };
    Admission::of(cx)?.replies.try_acquire(party(cx), bytes).map(Some).ok_or_else(refusal)
}

/// The same bytes, which keep their room until the last of them is sent.
pub(in crate::gateway) fn counted(reply: impl Into<Bytes>, cx: &Context) -> Result<Bytes> {
    let bytes = reply.into();
    Ok(match room_for_reply(bytes.len(), cx)? {
        Some(room) => Bytes::from_owner(Counted { bytes, _room: room }),
        None => bytes,
    })
}

/// The same stream, which breaks off at a chunk that finds no room.
pub(in crate::gateway) fn counted_stream(body: Body, cx: Context) -> Body {
    if body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BYTES as u64) {
        return body;
    }
    let count = move |chunk: Result<Bytes, _>| counted(chunk.map_err(Error::internal)?, &cx);
    Body::from_stream(body.into_data_stream().map(count))
}

struct Counted {
    bytes: Bytes,
    _room: FairPermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
