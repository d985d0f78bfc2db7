//! Keeps a handler to the caller's records, where an own-only grant has let the caller in.
//!
//! Every read and write of a record passes here, so a handler needs no check of its own.

use ebl_bus::{AllowedResources, Context, Error, Result};

use super::kind::Ownership;
use crate::Record;

/// The owner of `record`, as far as grants are concerned.
pub(crate) fn owner_of<T: Record>(record: &T) -> Option<String> {
    (T::KIND.ownership == Ownership::Owned).then(|| record.owner()).flatten()
}

/// Whether grants that give `allowed` extend to `record`.
pub(crate) fn allows(allowed: &AllowedResources, record: &impl Record) -> bool {
    allowed.is_all() || allowed.allows(Some(&record.resource()), owner_of(record).as_deref())
}

/// The subject to whose records of kind `T` the handler is kept.
pub(super) fn kept_to<T: Record>(cx: &Context) -> Option<&str> {
    cx.allowed_resources().owner().filter(|_| T::KIND.ownership != Ownership::Shared)
}

/// A record that is not visible answers as a missing one.
pub(super) fn is_visible<T: Record>(record: &T, cx: &Context) -> bool {
    kept_to::<T>(cx).is_none() || allows(cx.allowed_resources(), record)
}

/// A kind that says nothing of owners may hold anybody's data.
pub(super) fn require_open_kind<T: Record>(cx: &Context) -> Result<()> {
    if T::KIND.ownership == Ownership::Undeclared && cx.allowed_resources().owner().is_some() {
        let noun = T::KIND.noun;
        return Err(refusal(&format!("records of the kind `{noun}` are neither owned nor shared")));
    }
    Ok(())
}

/// Nobody writes in another's name, or gives a record away, by an own-only grant.
pub(super) fn require_writable<T: Record>(record: &T, cx: &Context) -> Result<()> {
    if !is_visible(record, cx) {
        return Err(refusal(&format!("it does not cover the {} as it would be", T::KIND.noun)));
    }
    Ok(())
}

fn refusal(reason: &str) -> Error {
    Error::forbidden(format!("your grant is for your own records only, and {reason}"))
        .with_code("own_only")
}
