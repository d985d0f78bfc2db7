//! A new user, with their password, groups and roles: all of that, or nothing.

use ebl_api::authn::PreparePassword;
use ebl_api::authz::{NoteControl, PlaceUser, Placement, is_control_noted};
use ebl_api::user::{CreateUser, User};
use ebl_bus::{Context, Error, Handle, Pattern, Result, Versioned};
use ebl_store::{Stored, Tx, is_id};

use crate::record::UserRecord;
use crate::rules;
use crate::users::Users;

pub(crate) async fn create(
    create: CreateUser,
    is_dry_run: bool,
    cx: &Context,
) -> Result<Versioned<User>> {
    let CreateUser { fields, email_verified, password, password_hash, subject, placement, .. } =
        create;
    let mut record = UserRecord::new(fields, cx);
    if let Some(subject) = &subject {
        // To the client's apps, the user is whoever they have known by it.
        cx.require(&Pattern::ALL).await?;
        if ["usr", "app"].iter().any(|prefix| is_id(prefix, subject)) {
            return Err(Error::invalid(
                "`subject` must not look like an id that this server gives",
            ));
        }
    }
    (record.user.email_verified, record.user.subject) = (email_verified, subject);
    rules::check(None, &record.user, cx).await?;
    let (id, fields) = (&record.user.id, &record.user.fields);
    let has_password = password.is_some() || password_hash.is_some();
    // Whoever chooses the address can read the mail that resets the password.
    let has_way_in = has_password || fields.email.is_some();
    if has_way_in {
        cx.require_in_person()?;
    }
    if password.is_some() && password_hash.is_some() {
        return Err(Error::invalid("give `password` or `password_hash`, not both"));
    }
    // It is stored first, so that committing the record makes both real.
    if has_password {
        let mut prepare = PreparePassword::new(id, &*fields.username);
        (prepare.email, prepare.dry_run) = (fields.email.as_deref().map(Into::into), is_dry_run);
        (prepare.password, prepare.password_hash) = (password, password_hash);
        cx.as_service().call(prepare).await?;
    }
    let written = cx.transact(async |tx| {
        tx.insert(&record).await?;
        if has_way_in && is_control_noted(cx) {
            tx.as_service().call(NoteControl::new(id)).await?;
        }
        place(id, &placement, true, &tx).await
    });
    Ok(written.await?.map(|_| record.user))
}

/// Gives a user groups and roles by the caller's rights, and says whether any was new.
pub(crate) async fn place(id: &str, placement: &Placement, is_new: bool, tx: &Tx) -> Result<bool> {
    if placement.is_empty() {
        return Ok(false);
    }
    let is_unchecked = tx.context().has_service_authority();
    tx.as_service().call(PlaceUser::new(id, placement.clone(), is_new, is_unchecked)).await
}

impl Handle<CreateUser> for Users {
    async fn handle(&mut self, create: CreateUser, cx: &Context) -> Result<Versioned<User>> {
        // Whether the groups are the right ones is seen when the user is placed in them.
        if let Some(paths) = cx.allowed_resources().resources() {
            let covers_users = paths.iter().any(|path| path.as_str().starts_with("users/grp_"));
            if !covers_users || create.placement.groups.is_empty() {
                return Err(Error::forbidden(
                    "this needs a grant of user/create/user in the whole client, or one for the \
                     members of a group that `groups` names",
                ));
            }
        }
        self::create(create, false, cx).await
    }
}
