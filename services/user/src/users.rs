//! Administering users. Each of these calls is quick: an export only starts its stream.

use ebl_api::Lookup;
use ebl_api::authn::PreparePassword;
use ebl_api::authz::require_rights_of;
use ebl_api::user::{
    ATTRIBUTES_SCHEMA, ConfirmEmail, CreateUser, DeleteUser, ExportUsers, GetUser, ListUsers,
    SearchUsers, UpdateUser, User, UserStatus,
};
use ebl_bus::{Context, Error, Handle, Manifest, Page, Result, Service, Versioned};
use ebl_migrations::Migration;
use ebl_store::Stored;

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
            .handle::<ExportUsers>()
            .handle::<ConfirmEmail>()
            .annex(ATTRIBUTES_SCHEMA.declaration())
            .annex(Migration::reindex::<UserRecord>(1, "index the words of users", &["word"]));
    }
}

/// Checks a new user and stores its password, so that committing the record makes both real.
pub(crate) async fn prepare(create: CreateUser, dry_run: bool, cx: &Context) -> Result<UserRecord> {
    let mut record = UserRecord::new(create.fields, cx);
    record.user.email_verified = create.email_verified;
    rules::check(None, &record.user, cx).await?;
    match (create.password, create.password_hash) {
        (None, None) => {}
        (Some(_), Some(_)) => {
            return Err(Error::invalid("give `password` or `password_hash`, not both"));
        }
        (password, hash) => {
            let mut prepare = PreparePassword::new(&record.user.id, &*record.user.fields.username);
            prepare.email = record.user.fields.email.as_deref().map(Into::into);
            (prepare.password, prepare.password_hash, prepare.dry_run) = (password, hash, dry_run);
            cx.as_service().call(prepare).await?;
        }
    }
    Ok(record)
}

impl Handle<CreateUser> for Users {
    async fn handle(&mut self, create: CreateUser, cx: &Context) -> Result<Versioned<User>> {
        let record = prepare(create, false, cx).await?;
        Ok(cx.records().create(record).await?.map(UserRecord::view))
    }
}

impl Handle<ListUsers> for Users {
    async fn handle(&mut self, list: ListUsers, cx: &Context) -> Result<Page<User>> {
        let users = cx.records::<UserRecord>();
        let query = match Lookup::of(list.q.as_deref(), list.external_id.as_deref())? {
            Lookup::Words(q) => users.by("word").search(q),
            Lookup::ExternalId(id) => users.by("external_id").is(id),
            Lookup::All => users.all(),
        };
        let status = list.status;
        let query = query.filter(move |found| status.is_none_or(|s| s == found.user.fields.status));
        Ok(query.page(&list.paging).await?.map(UserRecord::view))
    }
}

impl Handle<SearchUsers> for Users {
    async fn handle(&mut self, search: SearchUsers, cx: &Context) -> Result<Page<User>> {
        let query = cx.records::<UserRecord>().across_clients("word").search(&search.q);
        Ok(query.page(&search.paging).await?.map(UserRecord::view))
    }
}

impl Handle<GetUser> for Users {
    async fn handle(&mut self, get: GetUser, cx: &Context) -> Result<Versioned<User>> {
        Ok(cx.records::<UserRecord>().get(&get.id).await?.map(UserRecord::view))
    }
}

impl Handle<UpdateUser> for Users {
    async fn handle(&mut self, update: UpdateUser, cx: &Context) -> Result<Versioned<User>> {
        cx.transact(async |tx| {
            let mut record: UserRecord = tx.edit(&update.id).await?;
            let new = rules::patched(&record.user, &update.patch)?;
            rules::change(&mut record, new, &tx).await?;
            Ok(record.user)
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
            Ok(record.view())
        })
        .await
    }
}
