//! Revisions, and the conditions that a caller can put on them.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::reply::to_json;
use crate::{Error, Output, Reply, ReplyShape, Result, Schemas};

/// One state of a record. Revisions come from one counter and are never used again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Revision(pub u64);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A record with its revision, which HTTP shows as the `ETag`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Versioned<T> {
    /// The record.
    pub value: T,
    /// Its revision.
    pub revision: Revision,
    /// Whether this call created it.
    pub created: bool,
}

impl<T> Versioned<T> {
    /// A record that was there already.
    pub fn new(value: T, revision: Revision) -> Self {
        Self { value, revision, created: false }
    }

    /// Another view of the same record.
    pub fn map<U>(self, view: impl FnOnce(T) -> U) -> Versioned<U> {
        Versioned { value: view(self.value), revision: self.revision, created: self.created }
    }
}

impl<T> Deref for Versioned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Serialize + ToSchema + Send + 'static> Reply for Versioned<T> {
    fn shape(schemas: &mut Schemas) -> ReplyShape {
        ReplyShape { versioned: true, ..T::shape(schemas) }
    }

    fn encode(self) -> Result<Output> {
        let Self { value, revision, created } = self;
        Ok(Output::Json { body: to_json(&value)?, revision: Some(revision), created })
    }
}

/// What must be true of a record for a write to go ahead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precondition {
    /// Nothing.
    #[default]
    None,
    /// It exists: `If-Match: *`.
    Exists,
    /// It does not exist: `If-None-Match: *`.
    Absent,
    /// It is at one of these revisions.
    OneOf(Arc<[Revision]>),
}

impl Precondition {
    /// Checks the record's `current` revision, which is `None` if it does not exist.
    pub fn check(&self, current: Option<Revision>) -> Result<()> {
        match (self, current) {
            (Self::None, _) | (Self::Exists, Some(_)) | (Self::Absent, None) => Ok(()),
            (Self::OneOf(expected), Some(current)) if expected.contains(&current) => Ok(()),
            (Self::Absent, Some(_)) => Err(Error::stale("the record exists already")),
            _ => Err(Error::stale("the record has changed; read it again and use its new ETag")),
        }
    }
}
