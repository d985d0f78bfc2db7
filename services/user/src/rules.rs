//! What must hold for any change of a user, by whichever operation.

use ebl_api::ask_or_default;
use ebl_api::authz::{self, GuardOperators};
use ebl_api::federation::GetProviderStanding;
use ebl_api::user::{ATTRIBUTES_SCHEMA, Profile, UpdateUser, User, UserChanges, UserStatus};
use ebl_bus::{Context, Error, MergePatch, Result, json};
use ebl_store::{Guard, Tx};
use serde_json::{Map, Value};

use crate::record::UserRecord;

/// In `attributes`, and in `preferences`. A user is read whole for each sign-in and each list.
pub(crate) const MAX_VALUES: usize = 10_000;

fn check_size(field: &str, members: &Map<String, Value>) -> Result<()> {
    if members.values().map(json::count).sum::<usize>() > MAX_VALUES {
        return Err(Error::too_large(format!("`{field}` may have {MAX_VALUES} values at most")));
    }
    Ok(())
}

pub(crate) fn check_profile(old: Option<&Profile>, new: &Profile) -> Result<()> {
    if old.is_some_and(|old| old.preferences == new.preferences) {
        return Ok(());
    }
    check_size("preferences", &new.preferences)
}

/// Checks the values of a new user, or those that a change has given one.
pub(crate) async fn check(old: Option<&User>, new: &User, cx: &Context) -> Result<()> {
    if new.email_verified && new.fields.email.is_none() {
        return Err(Error::invalid("`email_verified` needs an `email`"));
    }
    check_profile(old.map(|old| &old.fields.profile), &new.fields.profile)?;
    let attributes = &new.fields.attributes;
    if old.is_some_and(|old| old.fields.attributes == *attributes) {
        return Ok(());
    }
    check_size("attributes", attributes)?;
    ATTRIBUTES_SCHEMA.check("attributes", attributes.clone().into(), cx).await
}

/// The user as a patch would leave them.
pub(crate) fn patched(user: &User, patch: &MergePatch) -> Result<User> {
    let patch = patch.keeping("status")?.keeping("email_verified")?;
    let UserChanges { fields, email_verified, .. } =
        patch.apply(&UserChanges::new(user.fields.clone()))?;
    let stays_verified = user.email_verified && fields.email == user.fields.email;
    let mut new = User::new(&user.id, &user.client, fields, user.created_at);
    new.email_verified = email_verified.unwrap_or(stays_verified);
    new.subject = user.subject.clone();
    Ok(new)
}

/// Gives `record` the user `new`, and puts it.
pub(crate) async fn change(record: &mut UserRecord, new: User, tx: &Tx) -> Result<()> {
    let (id, old, cx) = (&record.user.id, &record.user, tx.context());
    check(Some(old), &new, cx).await?;
    let is_new_address = new.fields.email != old.fields.email;
    // Whoever reads the mail can reset the password, and apps know people by a verified address.
    if is_new_address || new.email_verified != old.email_verified {
        if cx.caller().id() == id && !cx.has_service_authority() {
            let detail =
                "changing or verifying your own `email` needs your password; use PUT /v1/me/email";
            return Err(Error::forbidden(detail).with_code("password_required"));
        }
        authz::take_control::<UpdateUser>(id, cx).await?;
    }
    // A person at the client's provider is taken for the user who has their id, or their name.
    if new.fields.external_id != old.fields.external_id
        || (new.fields.username != old.fields.username
            && ask_or_default(GetProviderStanding::new(id), cx).await?.is_matched_by_name)
    {
        authz::take_control::<UpdateUser>(id, cx).await?;
    }
    if new.fields.status != old.fields.status {
        authz::require_rights_of::<UpdateUser>(id, cx).await?;
        if old.fields.status == UserStatus::Active {
            keep_an_operator(id, tx).await?;
        }
        if old.fields.status == UserStatus::Active || new.fields.status == UserStatus::Disabled {
            record.epoch += 1;
            let mut only_stopped = old.fields.clone();
            only_stopped.status = new.fields.status;
            if new.fields == only_stopped {
                tx.exempt_from_quota();
            }
        }
    }
    record.email_epoch += u64::from(is_new_address);
    record.user = new;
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
