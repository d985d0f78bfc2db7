//! Replies that have come from another process, and become typed again.

use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::{ByteStream, Error, ItemStream, Listing, Output, Page, Reply, Result, Versioned};

/// A [`Reply`] that [`Context::call`](crate::Context::call) can return wherever its worker is.
/// Each one is, whose values can be deserialized.
#[diagnostic::on_unimplemented(
    message = "`{Self}` could not be read if it came from another node",
    note = "derive `Deserialize` for it"
)]
pub trait Receivable: Reply + Sized {
    #[doc(hidden)]
    fn decode(output: Output) -> Result<Self>;
}

fn mismatch<T>() -> Error {
    Error::internal(format!("another process replied with no {}", std::any::type_name::<T>()))
}

fn read<T: DeserializeOwned>(output: &Output) -> Result<T> {
    let json = match output {
        Output::Empty => &b"null"[..],
        Output::Json { body, .. } => body,
        _ => return Err(mismatch::<T>()),
    };
    serde_json::from_slice(json).map_err(Error::internal)
}

impl<T: Serialize + DeserializeOwned + ToSchema + Send + 'static> Receivable for T {
    fn decode(output: Output) -> Result<Self> {
        read(&output)
    }
}

impl<T: Serialize + DeserializeOwned + ToSchema + Send + 'static> Receivable for Versioned<T> {
    fn decode(output: Output) -> Result<Self> {
        let Output::Json { revision: Some(revision), created, .. } = output else {
            return Err(mismatch::<Self>());
        };
        Ok(Self { value: read(&output)?, revision, created })
    }
}

impl<T: Serialize + DeserializeOwned + ToSchema + Send + 'static> Receivable for Page<T> {
    fn decode(output: Output) -> Result<Self> {
        read(&output)
    }
}

impl Receivable for ByteStream {
    fn decode(output: Output) -> Result<Self> {
        let Output::Bytes(bytes) = output else { return Err(mismatch::<Self>()) };
        Ok(bytes)
    }
}

impl<T: Serialize + DeserializeOwned + ToSchema + Send + 'static> Receivable for ItemStream<T> {
    fn decode(output: Output) -> Result<Self> {
        let Output::Items(items) = output else { return Err(mismatch::<Self>()) };
        Ok(Self::new(items.map(|item| serde_json::from_str(&item?.json).map_err(Error::internal))))
    }
}

impl<T: Serialize + DeserializeOwned + ToSchema + Send + 'static> Receivable for Listing<T> {
    fn decode(output: Output) -> Result<Self> {
        match output {
            Output::Items(_) => ItemStream::decode(output).map(Self::Live),
            _ => read(&output).map(Self::Page),
        }
    }
}
