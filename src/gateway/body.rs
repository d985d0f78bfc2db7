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

pub(super) async fn whole(body: Body, limit: usize) -> Result<Vec<u8>> {
    if body.is_end_stream() {
        return Ok(Vec::new());
    }
    stream("", body, limit)?.read_all(limit).await
}

/// A JSON text, once there is room for its tree. A large one comes with that room.
pub(super) async fn json(body: Body, cx: &Context) -> Result<(Vec<u8>, Option<FairPermit>)> {
    if body.is_end_stream() {
        return Ok((Vec::new(), None));
    }
    let Admission { limits, bodies, .. } = Admission::of(cx)?;
    let announced = body.size_hint().exact().and_then(|size| usize::try_from(size).ok());
    let mut chunks = stream("", body, limits.max_json_size)?;
    let (mut text, mut room) = (Vec::new(), None);
    loop {
        if room.is_none() && announced.unwrap_or(text.len()) > SMALL_TEXT_BYTES {
            room = Some(bodies.room_for_text(announced.unwrap_or(limits.max_json_size), cx).await?);
        }
        let Some(chunk) = chunks.try_next().await? else { break };
        text.extend_from_slice(&chunk);
    }
    let room = bodies.room_for_tree(&text, cx).await?;
    Ok((text, room))
}
