//! A reply as bytes, and what it takes to make it a reply again.

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::{Answer, ByteStream, Error, Item, Output, Result, Revision};

/// Bytes whose division into chunks means nothing.
pub type Chunks = BoxStream<'static, Result<Bytes>>;

/// A reply on its way between processes.
pub struct WireReply {
    /// How to read the body.
    pub form: Form,
    /// Its bytes.
    pub body: Body,
}

/// The kind of an [`Output`], with all of it but its bytes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names are those of `Output`")]
pub enum Form {
    Empty,
    Json { revision: Option<Revision>, created: bool },
    Bytes { media_type: String, file_name: Option<String> },
    Items,
}

/// The bytes of a [`WireReply`].
pub enum Body {
    /// At hand.
    Whole(Vec<u8>),
    /// To be pulled.
    Streamed(Chunks),
}

impl WireReply {
    /// The reply `()`.
    pub fn empty() -> Self {
        Self { form: Form::Empty, body: Body::Whole(Vec::new()) }
    }

    pub(crate) fn into_answer(self) -> Result<Answer> {
        Ok(Answer::encoded(match (self.form, self.body) {
            (Form::Empty, _) => Output::Empty,
            (Form::Json { revision, created }, Body::Whole(body)) => {
                Output::Json { body, revision, created }
            }
            (Form::Bytes { media_type, file_name }, Body::Streamed(chunks)) => {
                let mut bytes = ByteStream::new(media_type, chunks);
                if let Some(name) = file_name {
                    bytes = bytes.with_file_name(name);
                }
                Output::Bytes(bytes)
            }
            (Form::Items, Body::Streamed(chunks)) => {
                let reader = StreamReader::new(chunks.map_err(std::io::Error::other));
                Output::Items(FramedRead::new(reader, LinesCodec::new()).map(read_item).boxed())
            }
            (form, _) => return Err(Error::internal(format!("{form:?} came with the wrong body"))),
        }))
    }
}

impl From<Output> for WireReply {
    fn from(output: Output) -> Self {
        let (form, body) = match output {
            Output::Empty => return Self::empty(),
            Output::Json { body, revision, created } => {
                (Form::Json { revision, created }, Body::Whole(body))
            }
            Output::Bytes(bytes) => {
                let (media_type, file_name) = (bytes.media_type(), bytes.file_name());
                let file_name = file_name.map(Into::into);
                let form = Form::Bytes { media_type: media_type.into(), file_name };
                (form, Body::Streamed(bytes.boxed()))
            }
            Output::Items(items) => (Form::Items, Body::Streamed(items.map_ok(write_item).boxed())),
        };
        Self { form, body }
    }
}

/// A line of the id and the item, both as JSON, with a tab between them.
fn write_item(item: Item) -> Bytes {
    format!("{}\t{}\n", serde_json::json!(item.id), item.json).into()
}

fn read_item(line: Result<String, LinesCodecError>) -> Result<Item> {
    let line = line.map_err(|error| match error {
        LinesCodecError::Io(error) => error.downcast().unwrap_or_else(Error::internal),
        error => Error::internal(error),
    })?;
    let (id, json) = line.split_once('\t').ok_or_else(|| Error::internal("an item has no id"))?;
    Ok(Item { id: serde_json::from_str(id).map_err(Error::internal)?, json: json.into() })
}
