//! Defining roles, for one client or for the whole server.

use std::collections::BTreeMap;

use ebl_api::authz::{
    Assigns, DeleteRole, DeleteServerRole, GetRole, GetServerRole, Grant, ListRoles,
    ListServerRoles, Role, SetRole, SetServerRole,
};
use ebl_api::client;
use ebl_bus::{
    Client, Context, Error, Handle, Manifest, Page, Paging, Resource, Result, Service, Versioned,
};
use ebl_store::{Stored, Tx};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;

use crate::held::Held;
use crate::paging::page_of;
use crate::records::{ClientRole, GrantRecord, RoleRecord, ServerRole};
use crate::rights::{BUILT_IN, View};
use crate::{escalation, operators, subject};

const MAX_PERMISSIONS: usize = 500;
const MAX_ASSIGNED: usize = 100;

pub(crate) struct Roles;

impl Service for Roles {
    const CONTEXT: &str = "authz";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<SetRole>()
            .handle::<GetRole>()
            .handle::<ListRoles>()
            .handle::<DeleteRole>()
            .handle::<SetServerRole>()
            .handle::<GetServerRole>()
            .handle::<ListServerRoles>()
            .handle::<DeleteServerRole>();
    }
}

/// Touched by each new grant of a role, and read by whoever would delete it. It is kept in `system`.
pub(crate) fn use_guard(role: &str) -> String {
    format!("role {role}")
}

fn refuse_built_in(name: &str) -> Result<()> {
    if BUILT_IN.contains(&name) {
        let detail = format!("`{name}` is built in and cannot be changed; choose another name");
        return Err(Error::conflict(detail).with_code("built_in"));
    }
    Ok(())
}

pub(crate) fn check_size<const SERVER_WIDE: bool>(role: &RoleRecord<SERVER_WIDE>) -> Result<()> {
    if role.permissions.len() > MAX_PERMISSIONS {
        return Err(Error::invalid(format!("`permissions` may have {MAX_PERMISSIONS} at most")));
    }
    if role.assigns.roles.len() + role.assigns.groups.len() > MAX_ASSIGNED {
        return Err(Error::invalid(format!("`assigns` may list {MAX_ASSIGNED} at most")));
    }
    Ok(())
}

async fn set<const SERVER_WIDE: bool>(
    role: RoleRecord<SERVER_WIDE>,
    cx: &Context,
) -> Result<Versioned<Role>> {
    refuse_built_in(&role.name)?;
    check_size(&role)?;
    let written = cx.transact(async |tx| {
        let mut added = role.clone().view();
        if let Some(old) = tx.edit_or_none::<RoleRecord<SERVER_WIDE>>(&role.name).await? {
            added.permissions.retain(|new| !old.permissions.iter().any(|old| old.covers(new)));
            added.assigns.roles.retain(|new| !old.assigns.roles.contains(new));
            added.assigns.groups.retain(|new| !old.assigns.groups.contains(new));
        }
        tx.put(&role).await?;
        require_assignable(&added.assigns, SERVER_WIDE, &tx).await?;
        // A role that assigns itself hands out all that it has, and not only what is new.
        if added.assigns.roles.contains(&role.name) {
            added = role.clone().view();
        }
        let grant = Grant::new("", "", &*role.name, Timestamp::now());
        let given = vec![Held { grant, client: cx.client().clone(), role: added.into() }];
        if let Some(permission) = escalation::lacking(given, "", cx).await? {
            return Err(escalation::cannot_pass_on(&permission));
        }
        operators::keep_one(&tx).await
    });
    Ok(written.await?.map(|()| role.view()))
}

async fn require_assignable(assigns: &Assigns, is_server_wide: bool, tx: &Tx) -> Result<()> {
    let (cx, view) = (tx.context(), View::Within(tx));
    for name in &assigns.roles {
        if view.role(name, (!is_server_wide).then(|| cx.client())).await?.is_none() {
            return Err(Error::invalid(format!("`assigns.roles`: there is no role `{name}`")));
        }
        tx.in_client(Client::system()).touch(&use_guard(name));
    }
    for id in &assigns.groups {
        let is_here = subject::is_group(id)
            && subject::home_of(id, cx).await?.as_ref() == Some(cx.client().uid());
        if is_server_wide || !is_here {
            let detail = format!(
                "`assigns.groups`: `{id:.63}` is not the id of a group of the role's client"
            );
            return Err(Error::invalid(detail));
        }
    }
    Ok(())
}

async fn get(name: &str, client: Option<&Client>, cx: &Context) -> Result<Versioned<Role>> {
    View::Now(cx).role(name, client).await?.ok_or_else(|| Error::not_found("there is no such role"))
}

async fn list(
    client: Option<&Client>,
    part: Option<&str>,
    paging: &Paging,
    cx: &Context,
) -> Result<Page<Role>> {
    let mut roles = Vec::new();
    for name in BUILT_IN
        .into_iter()
        .filter(|name| cx.allowed_resources().covers(&Resource::new(["roles", name])))
        .filter(|name| part.is_none_or(|part| name.contains(&part.trim().to_lowercase())))
    {
        roles.push(get(name, None, cx).await?.value);
    }
    roles.extend(stored::<true>(part, paging, cx).await?);
    if client.is_some() {
        roles.extend(stored::<false>(part, paging, cx).await?);
    }
    // Of two with one name the later stays, which is the client's own.
    page_of(
        BTreeMap::from_iter(roles.into_iter().map(|role| (role.name.to_string(), role))),
        paging,
    )
}

/// As many of one layer as could be on the page, and one more to show that there is a next.
async fn stored<const SERVER_WIDE: bool>(
    part: Option<&str>,
    paging: &Paging,
    cx: &Context,
) -> Result<Vec<Role>> {
    let (after, allowed) = (paging.position()?.unwrap_or_default(), cx.allowed_resources().clone());
    let roles = cx
        .records::<RoleRecord<SERVER_WIDE>>()
        .all()
        .beyond(&after)
        .containing(part, |role| &role.name);
    let roles = roles.filter(move |role| allowed.covers(&Resource::new(["roles", &role.name])));
    roles.stream().take(paging.size()? + 1).map_ok(|role| role.value.view()).try_collect().await
}

async fn delete<const SERVER_WIDE: bool>(name: &str, cx: &Context) -> Result<()> {
    refuse_built_in(name)?;
    cx.transact(async |tx| {
        let role: RoleRecord<SERVER_WIDE> = tx.edit(name).await?;
        tx.in_client(Client::system()).guard(&use_guard(name)).await?;
        if is_in_use::<SERVER_WIDE>(name, &tx).await? {
            let detail = format!(
                "the role `{name}` is in use; revoke its grants first, and purge deleted clients that have any"
            );
            return Err(Error::conflict(detail).with_code("in_use"));
        }
        // Or the name would come to stand for a server-wide role, which nobody has vouched for.
        let listing = tx.records::<RoleRecord<SERVER_WIDE>>().by("assigns").is(name).collect().await?;
        if let Some(other) = listing.iter().find(|other| other.name != role.name) {
            let detail = format!("the role `{}` assigns `{name}`; change that first", other.name);
            return Err(Error::conflict(detail).with_code("in_use"));
        }
        let of_clients = cx.records::<ClientRole>().across_clients("assigns").is(name);
        if SERVER_WIDE && let Some(other) = of_clients.first().await? {
            let detail = format!("a client's role `{}` assigns `{name}`; change that first", other.name);
            return Err(Error::conflict(detail).with_code("in_use"));
        }
        tx.delete(&role).await
    })
    .await
    .map(drop)
}

async fn is_in_use<const SERVER_WIDE: bool>(name: &str, tx: &Tx) -> Result<bool> {
    let cx = tx.context();
    let of_role = cx.records::<GrantRecord>().by("role").is(name);
    let of_role = if SERVER_WIDE { of_role } else { of_role.is(cx.client().uid()) };
    let mut grants = of_role.filter(GrantRecord::is_live).stream();
    while let Some(record) = grants.try_next().await? {
        let is_shadowed = SERVER_WIDE
            && tx.in_client(record.home.client()).find::<ClientRole>(name).await?.is_some();
        // The grants of what has been deleted go a moment later.
        if !is_shadowed
            && client::find_by_uid(&record.home.uid, cx).await?.is_some()
            && subject::home_of(&record.grant.subject, cx).await?.is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Handle<SetRole> for Roles {
    async fn handle(&mut self, role: SetRole, cx: &Context) -> Result<Versioned<Role>> {
        let SetRole { name, permissions, assigns, .. } = role;
        set(ClientRole { name, permissions, assigns }, cx).await
    }
}

impl Handle<GetRole> for Roles {
    async fn handle(&mut self, role: GetRole, cx: &Context) -> Result<Versioned<Role>> {
        get(&role.name, Some(cx.client()), cx).await
    }
}

impl Handle<ListRoles> for Roles {
    async fn handle(&mut self, roles: ListRoles, cx: &Context) -> Result<Page<Role>> {
        list(Some(cx.client()), roles.q.as_deref(), &roles.paging, cx).await
    }
}

impl Handle<DeleteRole> for Roles {
    async fn handle(&mut self, role: DeleteRole, cx: &Context) -> Result<()> {
        delete::<false>(&role.name, cx).await
    }
}

impl Handle<SetServerRole> for Roles {
    async fn handle(&mut self, role: SetServerRole, cx: &Context) -> Result<Versioned<Role>> {
        let SetServerRole { name, permissions, assigns, .. } = role;
        set(ServerRole { name, permissions, assigns }, &cx.in_client(Client::system())).await
    }
}

impl Handle<GetServerRole> for Roles {
    async fn handle(&mut self, role: GetServerRole, cx: &Context) -> Result<Versioned<Role>> {
        get(&role.name, None, cx).await
    }
}

impl Handle<ListServerRoles> for Roles {
    async fn handle(&mut self, roles: ListServerRoles, cx: &Context) -> Result<Page<Role>> {
        list(None, None, &roles.paging, cx).await
    }
}

impl Handle<DeleteServerRole> for Roles {
    async fn handle(&mut self, role: DeleteServerRole, cx: &Context) -> Result<()> {
        delete::<true>(&role.name, &cx.in_client(Client::system())).await
    }
}
