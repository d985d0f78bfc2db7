//! Lists that come a page at a time.

use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Recheck;
use crate::{Error, ItemStream, Output, Reply, ReplyShape, Result, Schemas};

/// Which page of a list is wanted. An operation takes it as a `#[serde(flatten)]` field.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Paging {
    /// How many items a page has at most.
    #[schema(default = 50, minimum = 1, maximum = 1000)]
    pub limit: Option<i64>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    const DEFAULT_LIMIT: i64 = 50;
    const MAX_LIMIT: i64 = 1000;
    /// A page ends early once its items [weigh](crate::json::weight) this much.
    pub const MAX_WEIGHT: usize = 16 << 20;

    /// The largest page that follows `cursor`, for walking a whole list.
    pub fn after(cursor: Option<String>) -> Self {
        Self { limit: Some(Self::MAX_LIMIT), cursor }
    }

    /// The cursor for a page that ends at `position`, which can be any text.
    pub fn cursor_at(position: &str) -> String {
        BASE64URL_NOPAD.encode(position.as_bytes())
    }

    /// Where the page before ended, if its cursor came from [`cursor_at`](Self::cursor_at).
    pub fn position(&self) -> Result<Option<String>> {
        let Some(cursor) = &self.cursor else { return Ok(None) };
        let bytes = BASE64URL_NOPAD.decode(cursor.as_bytes()).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Some).ok_or_else(Self::bad_cursor)
    }

    /// The refusal of a cursor that the list did not make.
    pub fn bad_cursor() -> Error {
        Error::invalid("`cursor` must be the `next_cursor` of an earlier page of this list")
    }

    /// The number of items wanted, or an error if it is out of range.
    pub fn size(&self) -> Result<usize> {
        match self.limit.unwrap_or(Self::DEFAULT_LIMIT) {
            limit @ 1..=Self::MAX_LIMIT => Ok(limit as usize),
            _ => Err(Error::invalid(format!("`limit` must be from 1 to {}", Self::MAX_LIMIT))),
        }
    }
}

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// The items.
    pub items: Vec<T>,
    /// Where the next page starts; `None` on the last one.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// A page of these items.
    pub fn new(items: Vec<T>, next_cursor: Option<String>) -> Self {
        Self { items, next_cursor }
    }

    /// The same page with another view of each item.
    pub fn map<U>(self, view: impl FnMut(T) -> U) -> Page<U> {
        Page::new(self.items.into_iter().map(view).collect(), self.next_cursor)
    }
}

impl<T: Serialize + ToSchema + Send + 'static> Reply for Page<T> {
    fn shape(schemas: &mut Schemas) -> ReplyShape {
        let json = json!({
            "type": "object",
            "required": ["items", "next_cursor"],
            "properties": {
                "items": { "type": "array", "items": schemas.add::<T>() },
                "next_cursor": {
                    "type": ["string", "null"],
                    "description": "The `cursor` of the next page; null on the last one.",
                },
            },
        });
        let json = schemas.add_named(format!("{}Page", T::name()), json);
        ReplyShape { json: Some(json), ..ReplyShape::default() }
    }

    fn encode(self) -> Result<Output> {
        Output::json(&self)
    }
}

/// A list that can also be followed as it grows.
///
/// Over HTTP, `Accept: text/event-stream` sets the input's [field `live`](crate::Spec::live_field),
/// and `Last-Event-ID` its field `last_event_id`.
#[non_exhaustive]
pub enum Listing<T> {
    /// What is there now.
    Page(Page<T>),
    /// What comes, as it comes.
    Live(ItemStream<T>),
}

impl<T: Serialize + ToSchema + Send + 'static> Reply for Listing<T> {
    fn shape(schemas: &mut Schemas) -> ReplyShape {
        ReplyShape { item: Some(schemas.add::<T>()), ..Page::<T>::shape(schemas) }
    }

    fn encode(self) -> Result<Output> {
        match self {
            Self::Page(page) => page.encode(),
            Self::Live(items) => items.encode(),
        }
    }

    fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        if let Self::Live(items) = self {
            items.guard(recheck);
        }
    }
}
