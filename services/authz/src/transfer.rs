//! Rights in the backup of a client. Only those that begin and end within the client are carried.

use ebl_api::authz::RoleSource;
use ebl_api::client::GetApp;
use ebl_api::user::FindAccount;
use ebl_bus::{Context, ErrorKind, Manifest, Result, Service};
use ebl_store::{Arrival, Stored, Transfer, is_id};

use crate::delegation::Controllers;
use crate::records::{ClientRole, GrantRecord, GroupRecord, Home, MemberRecord, ServerRole};
use crate::rights::View;
use crate::{nesting, roles, subject};

pub(crate) fn declare<S: Service>(manifest: &mut Manifest<S>) {
    manifest
        .annex(Transfer::plain::<Controllers>())
        .annex(Transfer::check(async |role: ClientRole, _| {
            roles::check_size(&role).map(|()| Some(role))
        }))
        .annex(Transfer::referenced(server_roles_in_use, server_role))
        .annex(Transfer::server_wide(|cx| cx.records().by("client").is(cx.client().uid()), group))
        .annex(Transfer::server_wide(|cx| cx.records().by("group").is(cx.client().uid()), member))
        .annex(Transfer::server_wide(|cx| cx.records().by("client").is(cx.client().uid()), grant))
        // These are in the file only to be reported.
        .annex(Transfer::server_wide(
            |cx| cx.records().by("guest_from").is(cx.client().uid()),
            grant,
        ));
}

/// Those that the client's grants name, or that its roles assign at any remove.
async fn server_roles_in_use(cx: Context) -> Result<Vec<ServerRole>> {
    let (mut unused, mut used) = (cx.records::<ServerRole>().all().collect().await?, Vec::new());
    let mut next = 0;
    while let Some(ServerRole { name, .. }) = unused.get(next) {
        let grants = cx.records::<GrantRecord>().by("role").is(name).is(cx.client().uid());
        if used.iter().any(|it: &ServerRole| it.assigns.roles.contains(name))
            || grants.first().await?.is_some()
            || cx.records::<ClientRole>().by("assigns").is(name).first().await?.is_some()
        {
            used.push(unused.remove(next));
            next = 0;
        } else {
            next += 1;
        }
    }
    Ok(used)
}

/// On another server the name may give more, or less. The client's people keep what they had.
async fn server_role(role: ServerRole, arrival: Arrival) -> Result<()> {
    let (cx, ServerRole { name, permissions, assigns }) = (arrival.context(), role);
    let is_settled = View::Now(cx).role(&name, Some(cx.client())).await?.is_some_and(|here| {
        here.source != RoleSource::Server
            || (here.permissions == permissions && here.assigns == assigns)
    });
    if is_settled || arrival.is_trusted() {
        return Ok(());
    }
    arrival.report(
        "this server lacks it or defines it otherwise, so it is now a role of the client's own",
    );
    let own = ClientRole { name, permissions, assigns };
    roles::check_size(&own)?;
    arrival.tx().put(&own).await
}

async fn group(record: GroupRecord, arrival: Arrival) -> Result<Option<GroupRecord>> {
    let (id, cx) = (&record.group.id, arrival.context());
    let is_free = is_id(subject::GROUP_PREFIX, id)
        && cx.records::<GroupRecord>().find(id).await?.is_none()
        && View::Now(cx).held_anywhere(id).await?.is_empty();
    if !is_free {
        return Err(Arrival::taken("group", id));
    }
    Ok(Some(GroupRecord { home: Home::of(cx), ..record }))
}

async fn member(record: MemberRecord, arrival: Arrival) -> Result<Option<MemberRecord>> {
    let (group, member, cx) =
        (&record.membership.group, &record.membership.member, arrival.context());
    if !subject::is_group(group) || !is_own(group, cx).await? || !is_own(member, cx).await? {
        return arrival.leave("its group or its member is not in the backup");
    }
    if subject::is_group(member) {
        nesting::admit(group, member, arrival.tx()).await?;
    }
    Ok(Some(MemberRecord { home: Home::of(cx), ..record }))
}

async fn grant(mut record: GrantRecord, arrival: Arrival) -> Result<Option<GrantRecord>> {
    let grant = &record.grant;
    let arrival = arrival.known_as(&format!(
        "{} to {} in {}",
        grant.role,
        grant.subject,
        record.home.client().id()
    ));
    let cx = arrival.context();
    if record.home.uid != cx.client().uid() {
        return arrival.leave("it was given in another client; give it there again");
    }
    if !is_own(&grant.subject, cx).await? {
        return arrival.leave("its subject is not of this client; give it again");
    }
    if let Some(group) = subject::group_covered_by(grant)
        && !is_own(group, cx).await?
    {
        return arrival.leave("the group whose members it covers is not in the backup");
    }
    if View::Now(cx).role(&grant.role, Some(cx.client())).await?.is_none() {
        return arrival.leave(&format!("this server has no role `{:.63}`", grant.role));
    }
    (record.home, record.subject_home) = (Home::of(cx), cx.client().uid().into());
    Ok(Some(record))
}

/// It asks within the client, as lookups across clients do not find a hidden one.
async fn is_own(id: &str, cx: &Context) -> Result<bool> {
    if subject::is_group(id) {
        return Ok(subject::home_of(id, cx).await?.as_ref() == Some(cx.client().uid()));
    }
    if cx.call(FindAccount::new(id)).await?.is_some() {
        return Ok(true);
    }
    match cx.call(GetApp::new(id)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}
