//! What must hold for any change of a user, by whichever operation.

use ebl_api::authz::{self, GuardOperators};
use ebl_api::user::{ATTRIBUTES_SCHEMA, UpdateUser, UserFields, UserStatus};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Guard, Tx};

use crate::record::UserRecord;

pub(crate) async fn check_attributes(fields: &UserFields, cx: &Context) -> Result<()> {
    ATTRIBUTES_SCHEMA.check("attributes", fields.attributes.clone().into(), cx).await
}

/// Gives `record` the fields `new`, and puts it.
pub(crate) async fn change(record: &mut UserRecord, new: UserFields, tx: &Tx) -> Result<()> {
    let (id, old, cx) = (&record.user.id, &record.user.fields, tx.context());
    if new.attributes != old.attributes {
        check_attributes(&new, cx).await?;
    }
    if new.email != old.email {
        // Whoever reads the mail can reset the password.
        if cx.caller().id() == id && !cx.has_service_authority() {
            let detail = "changing your own `email` needs your password; use PUT /v1/me/email";
            return Err(Error::forbidden(detail).with_code("password_required"));
        }
        authz::require_control::<UpdateUser>(id, cx).await?;
        record.user.email_verified = false;
        record.email_epoch += 1;
    }
    if new.status != old.status {
        authz::require_rights_of::<UpdateUser>(id, cx).await?;
    }
    if old.status == UserStatus::Active && new.status != UserStatus::Active {
        keep_an_operator(id, tx).await?;
        record.epoch += 1;
    }
    record.user.fields = new;
    tx.put(record).await
}

/// Lets the transaction commit only if the server keeps a working operator without this user.
pub(crate) async fn keep_an_operator(user_id: &str, tx: &Tx) -> Result<()> {
    if tx.context().client().is_system() {
        let guard = tx.context().as_service().call(GuardOperators::new(user_id)).await?;
        tx.hold(Guard::from_token(&guard)?);
    }
    Ok(())
}
