//! Streamed inputs and replies.
//!
//! A stream is pulled by its reader, so a slow reader holds back the writer and fills no buffer.
//! Behind the access layer, the caller's right to it is checked again before each item, and
//! each second while it is idle.

use std::pin::Pin;
use std::task::{self, Poll};
use std::time::Duration;
use std::{fmt, io, mem};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use utoipa::ToSchema;

use super::reply::to_json;
use crate::{Error, Item, Output, Reply, ReplyShape, Result, Schemas};

const IDLE_RECHECK: Duration = Duration::from_secs(1);
const MAX_ITEM_BYTES: usize = 1 << 20;

/// Asks whether the caller still has the right to a stream.
pub struct Recheck(pub(crate) Box<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>);

impl Recheck {
    pub(crate) fn wrap<T: Send + 'static>(self, items: &mut BoxStream<'static, Result<T>>) {
        let inner = mem::replace(items, stream::empty().boxed());
        *items = stream::try_unfold((inner, self), async |(mut inner, recheck)| {
            loop {
                match tokio::time::timeout(IDLE_RECHECK, inner.try_next()).await {
                    Ok(item) => {
                        let Some(item) = item? else { return Ok(None) };
                        recheck.0().await?;
                        return Ok(Some((item, (inner, recheck))));
                    }
                    Err(_idle) => recheck.0().await?,
                }
            }
        })
        .boxed();
    }
}

/// The field of an input that takes a stream. See [`Operation::inflow`](crate::Operation::inflow).
pub trait Inflow: Send {
    #[doc(hidden)]
    fn fill(&mut self, body: ByteStream);

    #[doc(hidden)]
    fn take_body(&mut self) -> ByteStream;

    #[doc(hidden)]
    fn guard_inflow(&mut self, recheck: Recheck);
}

/// Bytes with a media type, such as a file.
pub struct ByteStream {
    media_type: String,
    file_name: Option<String>,
    chunks: BoxStream<'static, Result<Bytes>>,
}

impl ByteStream {
    /// A stream of these chunks.
    pub fn new(
        media_type: impl Into<String>,
        chunks: impl Stream<Item = Result<Bytes>> + Send + 'static,
    ) -> Self {
        Self { media_type: media_type.into(), file_name: None, chunks: chunks.boxed() }
    }

    /// A stream of bytes that are at hand.
    pub fn whole(media_type: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self::new(media_type, stream::iter([Ok(bytes.into())]))
    }

    /// Suggests a name to save it under.
    #[must_use]
    pub fn with_file_name(self, name: impl Into<String>) -> Self {
        Self { file_name: Some(name.into()), ..self }
    }

    /// The media type with its parameters, such as `text/csv; charset=utf-8`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The name to save it under.
    pub fn file_name(&self) -> Option<&str> {
        self.file_name.as_deref()
    }

    /// Reads it all, refusing it as soon as it passes `limit` bytes.
    pub async fn read_all(mut self, limit: usize) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(chunk) = self.try_next().await? {
            if all.len() + chunk.len() > limit {
                return Err(Error::too_large(format!("the body may have {limit} bytes at most")));
            }
            all.extend_from_slice(&chunk);
        }
        Ok(all)
    }
}

impl Default for ByteStream {
    fn default() -> Self {
        Self::new("application/octet-stream", stream::empty())
    }
}

impl fmt::Debug for ByteStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ByteStream").field("media_type", &self.media_type).finish_non_exhaustive()
    }
}

impl Stream for ByteStream {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<Option<Self::Item>> {
        self.chunks.poll_next_unpin(cx)
    }
}

impl Inflow for ByteStream {
    fn fill(&mut self, body: ByteStream) {
        *self = body;
    }

    fn take_body(&mut self) -> ByteStream {
        mem::take(self)
    }

    fn guard_inflow(&mut self, recheck: Recheck) {
        recheck.wrap(&mut self.chunks);
    }
}

impl Reply for ByteStream {
    fn shape(_: &mut Schemas) -> ReplyShape {
        ReplyShape { bytes: true, ..ReplyShape::default() }
    }

    fn encode(self) -> Result<Output> {
        Ok(Output::Bytes(self))
    }

    fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        self.guard_inflow(recheck());
    }
}

/// Typed items, one after another. Over HTTP they go out as server-sent events and come in as
/// JSON Lines.
pub struct ItemStream<T> {
    items: BoxStream<'static, Result<T>>,
    id_of: fn(&T) -> Option<String>,
}

impl<T> ItemStream<T> {
    /// A stream of these items. An error is its last word.
    pub fn new(items: impl Stream<Item = Result<T>> + Send + 'static) -> Self {
        Self { items: items.boxed(), id_of: |_| None }
    }

    /// Gives items the ids that a reader resumes from.
    #[must_use]
    pub fn with_ids(self, id_of: fn(&T) -> Option<String>) -> Self {
        Self { id_of, ..self }
    }
}

impl<T: Send + 'static> Default for ItemStream<T> {
    fn default() -> Self {
        Self::new(stream::empty())
    }
}

impl<T> fmt::Debug for ItemStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemStream").finish_non_exhaustive()
    }
}

impl<T> Stream for ItemStream<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context) -> Poll<Option<Self::Item>> {
        self.items.poll_next_unpin(cx)
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Inflow for ItemStream<T> {
    fn fill(&mut self, body: ByteStream) {
        let reader = StreamReader::new(body.map_err(io::Error::other));
        let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(MAX_ITEM_BYTES));
        let items = lines.zip(stream::iter(1..)).map(|(line, number)| read_line(line, number));
        *self = Self::new(items.filter_map(async |item| item.transpose()));
    }

    fn take_body(&mut self) -> ByteStream {
        let line = |item: Result<T>| Ok([to_json(&item?)?, vec![b'\n']].concat().into());
        ByteStream::new("application/jsonl", mem::take(self).map(line))
    }

    fn guard_inflow(&mut self, recheck: Recheck) {
        recheck.wrap(&mut self.items);
    }
}

fn read_line<T: DeserializeOwned>(
    line: Result<String, LinesCodecError>,
    number: u64,
) -> Result<Option<T>> {
    match line {
        Ok(line) if line.trim().is_empty() => Ok(None),
        Ok(line) => serde_json::from_str(&line)
            .map(Some)
            .map_err(|error| Error::invalid(format!("line {number}: {error}"))),
        Err(LinesCodecError::MaxLineLengthExceeded) => {
            Err(Error::too_large(format!("line {number} has over {MAX_ITEM_BYTES} bytes")))
        }
        Err(LinesCodecError::Io(error)) => Err(error
            .downcast()
            .unwrap_or_else(|error| Error::unreadable(format!("line {number}: {error}")))),
    }
}

impl<T: Serialize + ToSchema + Send + 'static> Reply for ItemStream<T> {
    fn shape(schemas: &mut Schemas) -> ReplyShape {
        ReplyShape { item: Some(schemas.add::<T>()), ..ReplyShape::default() }
    }

    fn encode(self) -> Result<Output> {
        let Self { items, id_of } = self;
        let encode = move |item: Result<T>| {
            let item = item?;
            let json = serde_json::to_string(&item).map_err(Error::internal)?;
            Ok(Item { id: id_of(&item), json })
        };
        Ok(Output::Items(items.map(encode).boxed()))
    }

    fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        recheck().wrap(&mut self.items);
    }
}
