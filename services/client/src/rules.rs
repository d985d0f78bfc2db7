//! What must hold for a client, by whichever operation.

use ebl_api::client::{ATTRIBUTES_SCHEMA, ClientFields};
use ebl_bus::{Context, Error, Result};

use crate::record::ClientRecord;

/// The slug may have gone to another client since this request was let in.
pub(crate) fn require_same(record: &ClientRecord, cx: &Context) -> Result<()> {
    if record.client.uid == cx.client().uid() {
        Ok(())
    } else {
        Err(Error::not_found("there is no such client"))
    }
}

pub(crate) async fn check_attributes(fields: &ClientFields, cx: &Context) -> Result<()> {
    ATTRIBUTES_SCHEMA.check("attributes", fields.attributes.clone().into(), cx).await
}

pub(crate) fn require_not_system(cx: &Context) -> Result<()> {
    if cx.client().is_system() {
        return Err(
            Error::conflict("`system` cannot be suspended or deleted").with_code("built_in")
        );
    }
    Ok(())
}
