//! Giving and revoking grants.

use ebl_api::authz::{CreateGrant, DeleteGrant, GetGrant, Grant, ListGrants};
use ebl_bus::{
    Client, ClientUid, Context, Error, Handle, Manifest, Operation, Page, Result, Service,
    Versioned,
};
use ebl_migrations::{Migration, rewrite_each};
use ebl_store::{Names, Record, Stored, new_id};
use jiff::Timestamp;

use crate::delegation::{self, Assigning};
use crate::held::Held;
use crate::records::{GrantRecord, Home, edit_here, get_here};
use crate::rights::View;
use crate::{escalation, operators, roles, subject};

pub(crate) struct Grants;

impl Service for Grants {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.annex(Migration::run(1, "name each grant's client", |cx| {
            rewrite_each::<GrantRecord>(cx, |record, _| {
                record["grant"]["client"] = record["home"]["id"].clone();
                Ok(())
            })
        }));
        manifest
            .annex(Migration::count::<GrantRecord>(2))
            .annex(Names::with(shown_name))
            .handle::<CreateGrant>()
            .handle::<ListGrants>()
            .handle::<GetGrant>()
            .handle::<DeleteGrant>();
    }
}

async fn shown_name(record: GrantRecord, cx: Context) -> Result<Option<String>> {
    let holder = subject::name(&record.grant.subject, &cx).await?;
    Ok(holder.map(|holder| format!("{} for {holder}", record.grant.role)))
}

impl Handle<CreateGrant> for Grants {
    async fn handle(&mut self, create: CreateGrant, cx: &Context) -> Result<Versioned<Grant>> {
        let mut grant = Grant::new(new_id("grt"), create.subject, create.role, Timestamp::now());
        grant.resource = create.resource.as_deref().map(str::parse).transpose()?;
        grant.own_only = create.own_only;
        (grant.client, grant.expires_at) = (cx.client().id().into(), create.expires_at);
        if grant.expires_at.is_some_and(|end| end <= grant.created_at) {
            return Err(Error::invalid("`expires_at` must lie in the future"));
        }
        let subject_home = home_of_grantee(&grant.subject, cx).await?;
        let record = GrantRecord { grant, home: Home::of(cx), subject_home };
        if !cx.allowed_resources().covers(&record.resource()) {
            return Err(Error::forbidden("your right to grant is narrowed to other resources"));
        }
        if let Some(group) = covered_group(&record.grant)?
            && subject::home_of(group, cx).await?.as_ref() != Some(cx.client().uid())
        {
            return Err(Error::invalid("`resource` names no group of this client"));
        }
        let Grant { subject, role, .. } = &record.grant;
        let written = cx.transact(async |tx| {
            let Some(found) = View::Within(&tx).role(role, Some(cx.client())).await? else {
                return Err(Error::invalid("`role` is not a role of this client or of the server"));
            };
            let (grant, client) = (record.grant.clone(), cx.client().clone());
            let given = vec![Held { grant, client, role: found.value.into() }];
            if let Some(permission) = escalation::lacking(given, subject, cx).await? {
                if !Assigning::of_caller(cx).await?.allow(&record.grant).await? {
                    return Err(escalation::cannot_pass_on(&permission));
                }
                delegation::hold_guard(&tx).await?;
                delegation::require_stranger(subject, &record.subject_home, &tx).await?;
            }
            tx.in_client(Client::system()).touch(&roles::use_guard(role));
            tx.put(&record).await
        });
        Ok(written.await?.map(|()| record.grant))
    }
}

/// The group whose members a new grant is for. No other path may look as if it were that.
fn covered_group(grant: &Grant) -> Result<Option<&str>> {
    let named =
        grant.resource.as_ref().and_then(subject::named_by).filter(|it| subject::is_group(it));
    if named != subject::group_covered_by(grant) {
        return Err(Error::invalid(
            "a grant for a group's members has the `resource` users/GROUP and no more, and is not `own_only`",
        ));
    }
    Ok(named)
}

/// To all but operators, another client's subject is as if it did not exist.
async fn home_of_grantee(subject: &str, cx: &Context) -> Result<ClientUid> {
    let as_operator = cx.in_client(Client::system());
    match subject::home_of(subject, cx).await? {
        Some(home) if home == cx.client().uid() => Ok(home),
        home if as_operator.allowed_for(&CreateGrant::SPEC.address().into()).await?.is_all() => {
            home.ok_or_else(|| {
                Error::invalid("`subject` is not the id of a user, a group or an app")
            })
        }
        _ => Err(Error::invalid(
            "`subject` is not the id of a user, a group or an app of this client; \
             only an operator can name another client's",
        )),
    }
}

impl Handle<ListGrants> for Grants {
    async fn handle(&mut self, list: ListGrants, cx: &Context) -> Result<Page<Grant>> {
        let grants = cx.records::<GrantRecord>();
        let query = match (&list.subject, &list.role) {
            (Some(subject), _) => grants.by("subject").is(subject),
            (None, Some(role)) => grants.by("role").is(role),
            (None, None) => grants.by("client"),
        };
        let (role, resource) = (list.role, list.resource);
        let query = query.is(cx.client().uid()).filter(move |record| {
            record.is_live()
                && role.as_ref().is_none_or(|role| *role == record.grant.role)
                && (resource.is_none() || resource == record.grant.resource)
        });
        let mut page = query.page(&list.paging).await?.map(|record| record.view(cx));
        for grant in &mut page.items {
            grant.subject_name = subject::name(&grant.subject, cx).await?;
        }
        Ok(page)
    }
}

impl Handle<GetGrant> for Grants {
    async fn handle(&mut self, get: GetGrant, cx: &Context) -> Result<Versioned<Grant>> {
        Ok(get_here::<GrantRecord>(&cx.records(), &get.id, cx).await?.map(|record| record.view(cx)))
    }
}

impl Handle<DeleteGrant> for Grants {
    async fn handle(&mut self, delete: DeleteGrant, cx: &Context) -> Result<()> {
        cx.transact(async |tx| {
            tx.delete(&edit_here::<GrantRecord>(&tx, &delete.id).await?).await?;
            operators::keep_one(&tx).await
        })
        .await
        .map(drop)
    }
}
