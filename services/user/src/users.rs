//! Administering users. Each of these calls is quick: an export only starts its stream.

use ebl_api::authz::require_rights_of;
use ebl_api::user::{
    ATTRIBUTES_SCHEMA, ConfirmEmail, CreateUser, DeleteUser, ExportUsers, FindUserIds, GetUser,
    ListUsers, SearchUsers, UpdateUser, User, UserStatus,
};
use ebl_bus::{Context, Handle, Manifest, Result, Service, Versioned};
use ebl_migrations::Migration;
use ebl_store::{Names, Stored, Transfer};

use crate::record::UserRecord;
use crate::rules;

pub(crate) struct Users;

impl Service for Users {
    const CONTEXT: &str = "user";
    const ABOUT: &str = "The people of a client.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateUser>()
            .handle::<ListUsers>()
            .handle::<GetUser>()
            .handle::<UpdateUser>()
            .handle::<DeleteUser>()
            .handle::<SearchUsers>()
            .handle::<FindUserIds>()
            .handle::<ExportUsers>()
            .handle::<ConfirmEmail>()
            .annex(ATTRIBUTES_SCHEMA.declaration())
            .annex(Names::of(|record: &UserRecord| Some(record.user.name())))
            .annex(Transfer::check(UserRecord::arrive))
            .annex(Migration::reindex::<UserRecord>(1, "index the words of users", &["word"]));
    }
}

impl Handle<GetUser> for Users {
    async fn handle(&mut self, get: GetUser, cx: &Context) -> Result<Versioned<User>> {
        Ok(cx.records::<UserRecord>().get(&get.id).await?.map(|record| record.view(cx)))
    }
}

impl Handle<UpdateUser> for Users {
    async fn handle(&mut self, update: UpdateUser, cx: &Context) -> Result<Versioned<User>> {
        cx.transact(async |tx| {
            let mut record: UserRecord = tx.edit(&update.id).await?;
            let new = rules::patched(&record.user, &update.patch)?;
            rules::change(&mut record, new, &tx).await?;
            Ok(record.view(cx))
        })
        .await
    }
}

impl Handle<DeleteUser> for Users {
    async fn handle(&mut self, delete: DeleteUser, cx: &Context) -> Result<()> {
        cx.transact(async |tx| {
            let record: UserRecord = tx.edit(&delete.id).await?;
            require_rights_of::<DeleteUser>(&delete.id, cx).await?;
            rules::keep_an_operator(&delete.id, &tx).await?;
            tx.forget(&delete.id)?;
            tx.delete(&record).await
        })
        .await
        .map(drop)
    }
}

impl Handle<ConfirmEmail> for Users {
    async fn handle(&mut self, confirm: ConfirmEmail, cx: &Context) -> Result<Versioned<User>> {
        cx.transact(async |tx| {
            let mut record: UserRecord = tx.edit(&confirm.id).await?;
            let UserRecord { user, email_epoch, .. } = &mut record;
            if user.fields.email.as_ref() != Some(&confirm.email) {
                *email_epoch += 1;
            }
            (user.fields.email, user.email_verified) = (Some(confirm.email.clone()), true);
            if user.fields.status == UserStatus::Invited {
                user.fields.status = UserStatus::Active;
            }
            // It is how an invited user first signs in.
            tx.exempt_from_quota();
            tx.put(&record).await?;
            Ok(record.view(cx))
        })
        .await
    }
}
