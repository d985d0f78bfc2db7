//! Rights in the backup of a client. Only those that begin and end within the client are carried.

use ebl_api::client::GetApp;
use ebl_api::user::FindAccount;
use ebl_bus::{Context, ErrorKind, Manifest, Result, Service};
use ebl_store::{Arrival, Stored, Transfer, is_id};

use crate::delegation::Controllers;
use crate::records::{ClientRole, GrantRecord, GroupRecord, Home, MemberRecord};
use crate::rights::View;
use crate::{guards, nesting, roles, subject};

pub(crate) fn declare<S: Service>(manifest: &mut Manifest<S>) {
    manifest
        .annex(Transfer::plain::<Controllers>())
        .annex(Transfer::check(async |role: ClientRole, _| {
            roles::check_size(&role).map(|()| Some(role))
        }))
        .annex(Transfer::server_wide(|cx| cx.records().by("client").is(cx.client().uid()), group))
        .annex(Transfer::server_wide(|cx| cx.records().by("group").is(cx.client().uid()), member))
        .annex(Transfer::server_wide(|cx| cx.records().by("client").is(cx.client().uid()), grant))
        // These are in the file only to be reported.
        .annex(Transfer::server_wide(
            |cx| cx.records().by("guest_from").is(cx.client().uid()),
            grant,
        ));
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
    guards::note_change(arrival.tx())?;
    Ok(Some(MemberRecord { home: Home::of(cx), ..record }))
}

async fn grant(mut record: GrantRecord, arrival: Arrival) -> Result<Option<GrantRecord>> {
    let (cx, grant) = (arrival.context(), &record.grant);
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
    guards::note_change(arrival.tx())?;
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
