//! Finding out about a user, a group or an app from its id alone.

use ebl_api::authz::Grant;
use ebl_api::client;
use ebl_api::client::LocateApp;
use ebl_api::user::{FindAccount, LocateUser, UserStatus};
use ebl_bus::{Client, ClientUid, Context, Resource, Result};
use ebl_store::Stored;

use crate::records::GroupRecord;

pub(crate) const GROUP_PREFIX: &str = "grp";

pub(crate) fn is_group(id: &str) -> bool {
    id.starts_with(GROUP_PREFIX)
}

/// The path that stands for a user, or for all members of a group.
pub(crate) fn path(id: &str) -> Resource {
    Resource::new(["users", id])
}

/// The id of the user whom a path is about, or lies below.
pub(crate) fn named_by(resource: &Resource) -> Option<&str> {
    resource.as_str().strip_prefix("users/")?.split('/').next()
}

/// The id of the group whose members a grant is narrowed to.
pub(crate) fn group_covered_by(grant: &Grant) -> Option<&str> {
    let id = grant.resource.as_ref()?.as_str().strip_prefix("users/")?;
    (is_group(id) && !id.contains('/') && !grant.own_only).then_some(id)
}

/// The uid of the client that the subject belongs to; `None` if there is no such subject.
pub(crate) async fn home_of(id: &str, cx: &Context) -> Result<Option<ClientUid>> {
    if is_group(id) {
        return Ok(cx.records::<GroupRecord>().find(id).await?.map(|record| record.value.home.uid));
    }
    match cx.as_service().call(LocateUser::new(id)).await? {
        None => cx.as_service().call(LocateApp::new(id)).await,
        user => Ok(user),
    }
}

/// Whether the subject exists, and neither it nor its client has been switched off.
pub(crate) async fn is_active(id: &str, cx: &Context) -> Result<bool> {
    let Some(uid) = home_of(id, cx).await? else { return Ok(false) };
    let home = client::find_by_uid(&uid, cx).await?.as_ref().map(Client::from);
    let Some(home) = home.filter(Client::is_active) else { return Ok(false) };
    let account = cx.as_service().in_client(home).call(FindAccount::new(id)).await?;
    Ok(account.is_none_or(|account| account.user.fields.status == UserStatus::Active))
}

/// What a user, a group or an app is called.
pub(crate) async fn name(id: &str, cx: &Context) -> Result<Option<String>> {
    if is_group(id) {
        let group = cx.records::<GroupRecord>().find(id).await?;
        return Ok(group.map(|record| record.group.fields.name.to_string()));
    }
    Ok(ebl_api::Subject::find(id, cx).await?.map(|subject| subject.name))
}
