//! A JSON value that may be too large to hold.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::Recheck;
use crate::{ByteStream, Error, Output, Receivable, Reply, ReplyShape, Result, Schemas};

const MEDIA_TYPE: &str = "application/json";
/// Up to this size it is a reply like any other, which edges without streams can pass on too.
const WHOLE_BYTES: usize = 1 << 20;

/// The text of one JSON value of any size. A large one is written while it is read.
#[derive(Debug)]
pub struct JsonStream(Text);

#[derive(Debug)]
enum Text {
    Whole(Vec<u8>),
    Streamed(ByteStream),
}

impl JsonStream {
    /// The value whose text is these chunks. The first of them are read now.
    pub async fn new(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Result<Self> {
        let (mut chunks, mut head) = (chunks.boxed(), Vec::new());
        while head.len() <= WHOLE_BYTES {
            let Some(chunk) = chunks.try_next().await? else { return Ok(Self(Text::Whole(head))) };
            head.extend_from_slice(&chunk);
        }
        let all = stream::iter([Ok(head.into())]).chain(chunks);
        Ok(Self(Text::Streamed(ByteStream::new(MEDIA_TYPE, all))))
    }

    /// Its text.
    pub fn into_bytes(self) -> ByteStream {
        match self.0 {
            Text::Whole(text) => ByteStream::whole(MEDIA_TYPE, text),
            Text::Streamed(chunks) => chunks,
        }
    }

    /// Reads it all, refusing it as soon as its text passes `limit` bytes.
    pub async fn into_value(self, limit: usize) -> Result<Value> {
        serde_json::from_slice(&self.into_bytes().read_all(limit).await?).map_err(Error::internal)
    }
}

impl Reply for JsonStream {
    fn shape(schemas: &mut Schemas) -> ReplyShape {
        ReplyShape { is_unbounded: true, ..Value::shape(schemas) }
    }

    fn encode(self) -> Result<Output> {
        Ok(match self.0 {
            Text::Whole(text) => Output::from_json(text, None),
            Text::Streamed(chunks) => Output::Bytes(chunks),
        })
    }

    fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        if let Text::Streamed(chunks) = &mut self.0 {
            chunks.guard(recheck);
        }
    }
}

impl Receivable for JsonStream {
    fn decode(output: Output) -> Result<Self> {
        Ok(Self(match output {
            Output::Json { body, .. } => Text::Whole(body),
            output => Text::Streamed(ByteStream::decode(output)?),
        }))
    }
}
