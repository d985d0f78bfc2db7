//! What one row does: it creates a user, or changes the one that it is about.

use ebl_api::Secret;
use ebl_api::authz::Placement;
use ebl_api::user::{CreateUser, User, UserFields, UserStatus};
use ebl_bus::{Context, Error, MergePatch, Result};
use ebl_store::{Stored, caseless};
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::cells;
use super::columns::PARTIAL_NAME;
use super::credentials::Credentials;
use super::import::IDENTIFIERS;
use super::report::{Omission, Outcome, Taken};
use super::vacated::Vacated;
use crate::record::UserRecord;
use crate::{create, rules};

pub(super) async fn take(
    mut fields: Map<String, Value>,
    claim: impl FnOnce(&str) -> Result<()>,
    dry_run: Option<&mut Vacated>,
    cx: &Context,
) -> Result<Taken> {
    let mut names =
        |field| fields.shift_remove(field).and_then(|it| serde_json::from_value(it).ok());
    let mut placement = Placement::new();
    (placement.groups, placement.roles) =
        (names("groups").unwrap_or_default(), names("roles").unwrap_or_default());
    let mut remove = |field| match fields.shift_remove(field) {
        Some(Value::String(text)) => Ok(Some(text)),
        None | Some(Value::Null) => Ok(None),
        Some(_) => Err(Error::invalid(format!("`{field}` must be a string"))),
    };
    let mut secret = |field| remove(field).map(|text| text.map(Secret::from));
    let password = secret("password")?;
    let mut credentials = Credentials {
        password_hash: secret("password_hash")?,
        totp_secret: secret("totp_secret")?,
    };
    let (mut id, subject, created_at) = (remove("id")?, remove("subject")?, remove("created_at")?);
    let partial_name = remove(PARTIAL_NAME)?;
    let is_ours =
        |name: &str| name.eq_ignore_ascii_case(cx.client().id()) || cx.client().uid() == name;
    if let Some(client) = remove("client")?.filter(|it| !is_ours(it)) {
        return Err(Error::invalid(format!(
            "the row is meant for the client `{client:.63}`, and this is `{}`; import it there, \
             or remove that column",
            cx.client().id()
        )));
    }
    if let Some(id) =
        id.take_if(|id| cells::is_lasting_id(id) && !fields.contains_key("external_id"))
    {
        fields.insert("external_id".into(), id.into());
    }
    if let Some(vacated) = &dry_run {
        vacated.release(&fields, cx).await?;
    }
    let existing = find(id.as_deref(), &fields, cx).await?;
    let is_other_time = |time: String| {
        existing.as_ref().is_none_or(|user| time.parse::<Timestamp>().ok() != Some(user.created_at))
    };
    let omissions = [
        (Omission::Id, id.is_some_and(|id| existing.as_ref().is_none_or(|user| user.id != id))),
        (Omission::CreatedAt, created_at.is_some_and(is_other_time)),
        (Omission::Password, password.is_some() && existing.is_some()),
        (
            Omission::Subject,
            subject.is_some()
                && existing
                    .as_ref()
                    .is_some_and(|user| user.subject.as_deref() != subject.as_deref()),
        ),
    ];
    let mut omissions =
        Vec::from_iter(omissions.into_iter().filter_map(|(it, is_so)| is_so.then_some(it)));
    let Some(user) = existing else {
        fields.extend(partial_name.map(|name| ("display_name".into(), name.into())));
        let mut create = new_user(fields)?;
        (create.password, create.password_hash) = (password, credentials.password_hash.take());
        (create.subject, create.placement) =
            (subject.map(TryInto::try_into).transpose()?, placement.clone());
        credentials.check(cx).await?;
        let user = create::create(create, dry_run.is_some(), cx).await?.value;
        credentials.give(&user.id, cx).await?;
        claim(&user.id)?;
        return Ok(Taken {
            outcome: Outcome::Created,
            user,
            placement,
            was_enabled: false,
            omissions,
        });
    };
    claim(&user.id)?;
    credentials.check(cx).await?;
    let (new, has_changed) = update(&user.id, &patch(fields.clone()), &placement, cx).await?;
    let has_changed = credentials.add(&user.id, &mut omissions, cx).await? || has_changed;
    if let Some(vacated) = dry_run {
        vacated.note(&user, &fields);
    }
    let outcome = if has_changed { Outcome::Updated } else { Outcome::Unchanged };
    let was_enabled = user.fields.status != UserStatus::Disabled;
    Ok(Taken { outcome, user: new, placement, was_enabled, omissions })
}

fn new_user(mut fields: Map<String, Value>) -> Result<CreateUser> {
    if !fields.contains_key("username") {
        let email = fields.get("email").cloned();
        let missing =
            || Error::invalid("a new user needs a `username`, or an `email` to serve as one");
        fields.insert("username".into(), email.ok_or_else(missing)?);
    }
    patch(fields).apply(&CreateUser::new(UserFields::new("-".parse()?)))
}

/// The user as they now are, and whether anything has changed.
async fn update(
    id: &str,
    patch: &MergePatch,
    placement: &Placement,
    cx: &Context,
) -> Result<(User, bool)> {
    let outcome = cx.transact(async |tx| {
        let mut record: UserRecord = tx.get(id).await?;
        let (old, new) = (&record.user, rules::patched(&record.user, patch)?);
        let has_changed = (&new.fields, new.email_verified) != (&old.fields, old.email_verified);
        if has_changed {
            rules::change(&mut record, new, &tx).await?;
        }
        let is_placed = create::place(id, placement, false, &tx).await?;
        Ok((record.user, has_changed || is_placed))
    });
    Ok(outcome.await?.value)
}

/// The user that a row is about.
async fn find(id: Option<&str>, fields: &Map<String, Value>, cx: &Context) -> Result<Option<User>> {
    let users = cx.records::<UserRecord>();
    if let Some(id) = id
        && let Some(found) = users.find(id).await?
    {
        return Ok(Some(found.value.user));
    }
    let [external_id, username, email] = IDENTIFIERS.map(|field| fields.get(field)?.as_str());
    if let Some(external_id) = external_id
        && let Some(found) = users.find_by("external_id", [external_id]).await?
    {
        let known = &found.user.fields;
        let is = |given: Option<&str>, known: Option<&str>| {
            given.is_some() && given.map(caseless) == known.map(caseless)
        };
        let is_confirmed = is(username, Some(&known.username)) || is(email, known.email.as_deref());
        if cells::may_be_cut_off(external_id) && !is_confirmed {
            return Err(Error::conflict(
                "`external_id` may be a number that a spreadsheet rounded, and its user has another \
                 name and address; export the file again, and open that column as text",
            ));
        }
        return Ok(Some(found.value.user));
    }
    let found = match (username, email) {
        (Some(username), _) => users.find_by("username", [caseless(username)]).await?,
        (None, Some(email)) => UserRecord::by_login(&users, email).await?,
        (None, None) => None,
    };
    let Some(user) = found.map(|found| found.value.user) else { return Ok(None) };
    if external_id.is_some() && user.fields.external_id.is_some() {
        return Err(Error::conflict("this name belongs to a user with another `external_id`"));
    }
    Ok(Some(user))
}

fn patch(fields: Map<String, Value>) -> MergePatch {
    fields.into_iter().fold(MergePatch::default(), |patch, (field, value)| patch.set(&field, value))
}
