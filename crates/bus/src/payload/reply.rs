//! The kinds of reply, and their encoded form.

use std::any::TypeId;

use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::Recheck;
use crate::{ByteStream, Error, Result, Revision, Schemas};

/// What an operation can return: any value with a schema, `()`, a [`Versioned`](crate::Versioned)
/// record, a [`Page`](crate::Page), a [`ByteStream`], a [`JsonStream`](crate::JsonStream), an [`ItemStream`](crate::ItemStream) or a
/// [`Listing`](crate::Listing).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the reply of an operation",
    note = "put `#[model]` on it, or derive `Serialize` and `ToSchema`"
)]
pub trait Reply: Send + 'static {
    #[doc(hidden)]
    fn shape(schemas: &mut Schemas) -> ReplyShape;

    #[doc(hidden)]
    fn encode(self) -> Result<Output>;

    #[doc(hidden)]
    fn guard(&mut self, _: &dyn Fn() -> Recheck) {}
}

/// What an operation's reply looks like from outside. With nothing set, it is empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplyShape {
    /// The schema of the reply as one JSON value.
    pub json: Option<Value>,
    /// The schema of each item of the reply as a stream.
    pub item: Option<Value>,
    /// Whether it is a stream of bytes.
    pub bytes: bool,
    /// Whether the one JSON value may be written while it is read.
    pub is_unbounded: bool,
    /// Whether it comes with a revision.
    pub versioned: bool,
}

impl ReplyShape {
    /// Whether the reply is, or can be, a stream.
    pub fn is_streamed(&self) -> bool {
        self.bytes || self.item.is_some()
    }
}

/// A reply, encoded for an edge.
#[non_exhaustive]
pub enum Output {
    /// Nothing.
    Empty,
    /// One JSON value.
    #[non_exhaustive]
    Json {
        /// Its text.
        body: Vec<u8>,
        /// The revision of the record that it shows.
        revision: Option<Revision>,
        /// Whether this call created that record.
        created: bool,
    },
    /// A stream of bytes.
    Bytes(ByteStream),
    /// A stream of JSON values.
    Items(BoxStream<'static, Result<Item>>),
}

/// One encoded item of a stream.
#[derive(Debug)]
#[non_exhaustive]
pub struct Item {
    /// Where a reader can resume after it.
    pub id: Option<String>,
    /// Its JSON, on one line.
    pub json: String,
}

impl Output {
    /// JSON that is already encoded, such as a reply that an edge has kept.
    pub fn from_json(body: Vec<u8>, revision: Option<Revision>) -> Self {
        Self::Json { body, revision, created: false }
    }

    pub(super) fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::from_json(to_json(value)?, None))
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::internal)
}

impl<T: Serialize + ToSchema + Send + 'static> Reply for T {
    fn shape(schemas: &mut Schemas) -> ReplyShape {
        let json = (!is_unit::<T>()).then(|| schemas.add::<T>());
        ReplyShape { json, ..ReplyShape::default() }
    }

    fn encode(self) -> Result<Output> {
        if is_unit::<T>() { Ok(Output::Empty) } else { Output::json(&self) }
    }
}

fn is_unit<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<()>()
}
