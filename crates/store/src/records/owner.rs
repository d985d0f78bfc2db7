//! Keeps a handler to the caller's records, where an own-only grant has let the caller in.
//!
//! Every read and write of a record passes here, so a handler needs no check of its own.

use ebl_bus::{AllowedResources, Context, Error, Result};

use super::AnyRecord;
use super::kind::Ownership;
use crate::Kind;

/// The owner of `record`, as far as grants are concerned.
pub(crate) fn owner_of(record: &dyn AnyRecord) -> Option<String> {
    (record.kind().ownership == Ownership::Owned).then(|| record.owner()).flatten()
}

/// Whether grants that give `allowed` extend to `record`.
pub(crate) fn allows(allowed: &AllowedResources, record: &dyn AnyRecord) -> bool {
    allowed.is_all() || allowed.allows(Some(&record.resource()), owner_of(record).as_deref())
}

/// The subject to whose records of this kind the handler is kept.
pub(super) fn kept_to(kind: Kind, cx: &Context) -> Option<&str> {
    cx.allowed_resources().owner().filter(|_| kind.ownership != Ownership::Shared)
}

/// A record that is not visible answers as a missing one.
pub(super) fn is_visible(record: &dyn AnyRecord, cx: &Context) -> bool {
    kept_to(record.kind(), cx).is_none() || allows(cx.allowed_resources(), record)
}

/// A kind that says nothing of owners may hold anybody's data.
pub(super) fn require_open_kind(kind: Kind, cx: &Context) -> Result<()> {
    if kind.ownership == Ownership::Undeclared && cx.allowed_resources().owner().is_some() {
        let noun = kind.noun;
        return Err(refusal(&format!("records of the kind `{noun}` are neither owned nor shared")));
    }
    Ok(())
}

/// Nobody writes in another's name, or gives a record away, by an own-only grant.
pub(super) fn require_writable(record: &dyn AnyRecord, cx: &Context) -> Result<()> {
    if !is_visible(record, cx) {
        let noun = record.kind().noun;
        return Err(refusal(&format!("it does not cover the {noun} as it would be")));
    }
    Ok(())
}

fn refusal(reason: &str) -> Error {
    Error::forbidden(format!("your grant is for your own records only, and {reason}"))
        .with_code("own_only")
}
