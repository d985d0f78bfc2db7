//! Which user a person is: the one who is linked to them, one who matches, or a new one.

use std::collections::BTreeMap;

use ebl_api::ask_or_default;
use ebl_api::authz::{CheckControl, DeleteMember, HasOutsideRights, SetMember};
use ebl_api::client::FindClientByUid;
use ebl_api::federation::{Connection, CreateConnection, MatchBy};
use ebl_api::scim::IsProvisioned;
use ebl_api::user::{
    CreateUser, FindAccount, FindLogin, ListUsers, UpdateUser, User, UserFields, UserStatus,
};
use ebl_bus::{Caller, Context, Error, ErrorKind, MergePatch, Operation, Result};
use ebl_store::{Stored, caseless};

use crate::connections::{ConnectionRecord, Maker};
use crate::identities::IdentityRecord;
use crate::provider::{Person, fault};

fn no_account(detail: &str) -> Error {
    fault("provider_no_account", detail)
}

/// The user whom `person` signs in as, with their groups brought up to date, and how they were found.
/// It must run as the service, and as one commit.
pub(crate) async fn settle(
    record: &ConnectionRecord,
    person: &Person,
    cx: &Context,
) -> Result<(User, &'static str)> {
    let connection = &record.connection;
    let link = cx
        .records::<IdentityRecord>()
        .find(&IdentityRecord::id_of(&connection.issuer, &person.subject))
        .await?;
    // The link of a deleted user goes a moment later.
    let linked =
        cx.call(FindAccount::new(link.map(|it| it.value.user_id).unwrap_or_default())).await?;
    let (user, how) = match linked {
        Some(account) => (account.user, "linked"),
        None => {
            let (user, how) = match matching(connection, person, cx).await? {
                Some(user) => (user, "matched"),
                None => (create(connection, person, cx).await?, "created"),
            };
            let link = IdentityRecord::new(&user.id, &connection.issuer, person.subject.clone());
            cx.transact(async |tx| tx.put(&link).await).await?;
            (user, how)
        }
    };
    match user.fields.status {
        UserStatus::Disabled => return Err(no_account("the user is disabled")),
        UserStatus::Invited => drop(
            cx.call(UpdateUser::new(&user.id, MergePatch::default().set("status", "active")))
                .await?,
        ),
        _ => {}
    }
    place(&user.id, connection, person, cx).await?;
    require_reach(record.maker.as_ref(), &user.id, cx).await?;
    Ok((user, how))
}

async fn matching(connection: &Connection, person: &Person, cx: &Context) -> Result<Option<User>> {
    let (match_by, mut by_id) = (connection.fields.match_by, ListUsers::new());
    by_id.external_id = Some(person.subject.to_string());
    let mut candidates = cx.call(by_id).await?.items;
    if let Some(name) = person.username.as_ref().filter(|_| match_by == MatchBy::ScimUsername) {
        let found = cx.call(FindLogin::new(name)).await?.map(|account| account.user);
        candidates.extend(found.filter(|user| caseless(&user.fields.username) == caseless(name)));
    }
    for user in candidates {
        if IdentityRecord::of(&user.id, cx).first().await?.is_none()
            && (match_by == MatchBy::ExternalId
                || ask_or_default(IsProvisioned::new(&user.id), cx).await?)
        {
            return Ok(Some(user));
        }
    }
    Ok(None)
}

/// What cannot be stored of a person is left out.
async fn create(connection: &Connection, person: &Person, cx: &Context) -> Result<User> {
    fn parsed<T: std::str::FromStr>(text: &Option<String>) -> Option<T> {
        text.as_ref()?.trim().parse().ok()
    }
    if !connection.fields.create_users {
        return Err(no_account("no user matches, and the connection creates none"));
    }
    // Whoever has the mailbox could otherwise reset a password here, and share the account.
    let email = person.email.clone().filter(|_| person.email_verified);
    let last_resort = || format!("{}-{:.60}", connection.id, &*person.subject).parse();
    let mut fields =
        UserFields::new(parsed(&person.username).or(parsed(&email)).map_or_else(last_resort, Ok)?);
    let profile = &mut fields.profile;
    (profile.display_name, profile.locale) = (parsed(&person.name), parsed(&person.locale));
    (profile.given_name, profile.family_name) =
        (parsed(&person.given_name), parsed(&person.family_name));
    fields.email = parsed(&email);
    let mut create = CreateUser::new(fields);
    create.email_verified = create.fields.email.is_some();
    cx.call(create).await.map(|created| created.value).map_err(|error| match error.code() {
        "already_exists" => {
            fault("provider_address_taken", "another user has the person's address or username")
        }
        _ if error.kind() == ErrorKind::Invalid => no_account(error.detail()),
        _ => error,
    })
}

/// The user is in each group of the mapping just if they are in one that maps to it.
async fn place(
    user_id: &str,
    connection: &Connection,
    person: &Person,
    cx: &Context,
) -> Result<()> {
    let Some(theirs) = &person.groups else { return Ok(()) };
    let mut is_member = BTreeMap::<_, bool>::new();
    for (name, group) in &connection.fields.groups {
        *is_member.entry(group).or_default() |= theirs.contains(name);
    }
    for (group, is_member) in is_member {
        let placed = match is_member {
            true => cx.call(SetMember::new(group, user_id)).await.map(drop),
            false => cx.call(DeleteMember::new(group, user_id)).await,
        };
        placed.or_else(
            |error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) },
        )?;
    }
    Ok(())
}

/// Fails if the user has a right in another client that the connection's maker lacks. All rights in
/// `system` are all rights anywhere.
async fn require_reach(maker: Option<&Maker>, user_id: &str, cx: &Context) -> Result<()> {
    if cx.client().is_system() || !cx.call(HasOutsideRights::new(user_id)).await? {
        return Ok(());
    }
    let refusal =
        || no_account("the user has rights in another client, which the connection's maker lacks");
    let Maker { kind, id, client_uid } = maker.ok_or_else(refusal)?;
    let home = cx.call(FindClientByUid::new(client_uid)).await?.ok_or_else(refusal)?;
    let as_maker = cx.as_caller(Caller::new(*kind, &**id, (&home).into())).as_service();
    let checked =
        as_maker.call(CheckControl::new(user_id, CreateConnection::SPEC.address().into())).await;
    checked.map_err(|error| if error.kind() == ErrorKind::Forbidden { refusal() } else { error })
}
