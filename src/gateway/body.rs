//! Reads a request's body within a limit. One that announces more is refused unread.

use axum::body::{Body, HttpBody};
use ebl_bus::{ByteStream, Context, Error, FairPermit, Result};
use futures_util::{StreamExt, TryStreamExt};

use super::admission::{Admission, SMALL_TEXT_BYTES};

pub(super) fn stream(media_type: &str, body: Body, limit: usize) -> Result<ByteStream> {
    let too_large = move || Error::too_large(format!("the body may have {limit} bytes at most"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut left = limit;
    let chunks = body.into_data_stream().map(move |chunk| {
        // The transport says why a body ended early.
        let chunk = chunk.map_err(|error| {
            error.into_inner().downcast().map_or_else(Error::internal, |error| *error)
        })?;
        left = left.checked_sub(chunk.len()).ok_or_else(too_large)?;
        Ok(chunk)
    });
    Ok(ByteStream::new(media_type, chunks))
}

/// All of it, once there is room for it. A large one comes with that room.
pub(super) async fn with_room(
    body: Body,
    limit: usize,
    cx: &Context,
) -> Result<(Vec<u8>, Option<FairPermit>)> {
    let bodies = &Admission::of(cx)?.bodies;
    let announced = body.size_hint().exact().and_then(|size| usize::try_from(size).ok());
    let mut chunks = stream("", body, limit)?;
    let (mut text, mut room) = (Vec::new(), None);
    loop {
        if room.is_none() && announced.unwrap_or(text.len()) > SMALL_TEXT_BYTES {
            room = Some(bodies.room_for_text(announced.unwrap_or(limit), cx).await?);
        }
        let Some(chunk) = chunks.try_next().await? else { return Ok((text, room)) };
        text.extend_from_slice(&chunk);
    }
}

/// A JSON text, once there is room for its tree. A large one comes with that room.
pub(super) async fn json(body: Body, cx: &Context) -> Result<(Vec<u8>, Option<FairPermit>)> {
    if body.is_end_stream() {
        return Ok((Vec::new(), None));
    }
    let Admission { limits, bodies, .. } = Admission::of(cx)?;
    let (text, _room_for_text) = with_room(body, limits.max_json_size, cx).await?;
    let room = bodies.room_for_tree(&text, cx).await?;
    Ok((text, room))
}
