//! Reads a request's body within a limit. One that announces more is refused unread.

use axum::body::{Body, HttpBody};
use ebl_bus::{ByteStream, Error, Result};
use futures_util::StreamExt;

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
