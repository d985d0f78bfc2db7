//! Users: which attributes are their fields, and what a directory may do to them.

use ebl_api::ask_or_default;
use ebl_api::authz::{CheckControl, Group, ListGroups, NoteControl, is_control_noted};
use ebl_api::federation::GetProviderStanding;
use ebl_api::scim::{ResourceType, UpdateResource};
use ebl_api::user::{
    Account, CreateUser, DeleteUser, FindAccount, UpdateUser, UserFields, UserStatus,
};
use ebl_bus::{Context, Error, ErrorKind, MergePatch, Operation, Paging, Result};
use ebl_store::{Stored, caseless};
use serde_json::{Value, json};

use crate::document::Document;
use crate::resource::{Edit, View, location, not_found};
use crate::values::{accepted, boolean, each, member, member_mut, missing, parsed, prune};

const USER: ResourceType = ResourceType::User;

/// Those of a user's fields that attributes stand for.
const FIELDS: [&str; 7] =
    ["username", "external_id", "display_name", "given_name", "family_name", "locale", "email"];

fn fields(attributes: &Value) -> Result<UserFields> {
    let name = &attributes["name"];
    let mut fields = UserFields::new(
        parsed(&attributes["userName"], "userName")?.ok_or_else(|| missing("userName"))?,
    );
    fields.external_id = parsed(&attributes["externalId"], "externalId")?;
    fields.email = parsed(&attributes["emails"][main_email(attributes)]["value"], "emails")?;
    let profile = &mut fields.profile;
    profile.display_name = match parsed(&attributes["displayName"], "displayName")? {
        None => parsed(&name["formatted"], "name.formatted")?,
        given => given,
    };
    profile.given_name = parsed(&name["givenName"], "name.givenName")?;
    profile.family_name = parsed(&name["familyName"], "name.familyName")?;
    // The first may be a whole `Accept-Language`, and Okta writes `en_US`.
    let tag = |name: &str| {
        attributes[name].as_str()?.split([',', ';']).next()?.replace('_', "-").parse().ok()
    };
    profile.locale = tag("preferredLanguage").or_else(|| tag("locale"));
    Ok(fields)
}

/// The place of the address that the user has here: the primary one, or else that for work, or the first.
fn main_email(attributes: &Value) -> usize {
    let emails = each(&attributes["emails"]);
    let primary = emails.iter().position(|email| email["primary"] == true);
    primary.or_else(|| emails.iter().position(|email| email["type"] == "work")).unwrap_or_default()
}

/// What a directory has sent, with each field that has been changed here since.
fn attributes(user: &UserFields, document: &Document) -> Value {
    let mut attributes = document.attributes.clone();
    let (sent, now, email) =
        (json!(fields(&attributes).ok()), json!(user), main_email(&attributes));
    for field in FIELDS.into_iter().filter(|field| sent[field] != now[field]) {
        let value = now[field].clone();
        let mut set = |path: &[&str], value| {
            *path.iter().fold(&mut attributes, |it, name| member_mut(it, name)) = value
        };
        match field {
            "username" => set(&["userName"], value),
            "external_id" => set(&["externalId"], value),
            "given_name" => set(&["name", "givenName"], value),
            "family_name" => set(&["name", "familyName"], value),
            // What stands in for these must not show in place of none.
            "display_name" if value.is_null() => {
                set(&["name", "formatted"], Value::Null);
                set(&["displayName"], value);
            }
            "locale" if value.is_null() => {
                set(&["locale"], Value::Null);
                set(&["preferredLanguage"], value);
            }
            "display_name" => set(&["displayName"], value),
            "locale" => set(&["preferredLanguage"], value),
            _ if value.is_null() => set(&["emails"], value),
            _ => match attributes["emails"].get_mut(email) {
                Some(entry) => *member_mut(entry, "value") = value,
                None => {
                    attributes["emails"] =
                        json!([{"value": value, "type": "work", "primary": true}])
                }
            },
        }
    }
    let is_active = user.status != UserStatus::Disabled;
    attributes["active"] = json!(Some(is_active).filter(|it| Some(*it) != document.removed_active));
    prune(&mut attributes);
    attributes
}

fn take_active(attributes: &mut Value) -> Option<bool> {
    attributes.as_object_mut()?.shift_remove("active")?.as_bool()
}

async fn account(id: &str, cx: &Context) -> Result<Account> {
    cx.as_service().call(FindAccount::new(id)).await?.ok_or_else(|| not_found(USER))
}

/// The groups that a user or a group is in, at any depth; or without one, all groups.
pub(crate) async fn groups_of(member: Option<&str>, cx: &Context) -> Result<Vec<Group>> {
    let (mut groups, mut cursor) = (Vec::new(), None);
    loop {
        let mut list = ListGroups::new();
        (list.member, list.paging) = (member.map(Into::into), Paging::after(cursor));
        let page = cx.as_service().call(list).await?;
        groups.extend(page.items);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(groups);
        }
    }
}

pub(crate) async fn view(id: &str, with_groups: bool, cx: &Context) -> Result<Option<View>> {
    let Some(Account { user, .. }) = cx.as_service().call(FindAccount::new(id)).await? else {
        return Ok(None);
    };
    let document = Document::read(id, cx).await?;
    let mut attributes = attributes(&user.fields, &document);
    if with_groups {
        let shown = |Group { id, fields, .. }| {
            Ok(json!({"value": id, "$ref": location(&id, cx)?, "display": fields.name}))
        };
        attributes["groups"] =
            groups_of(Some(id), cx).await?.into_iter().map(shown).collect::<Result<_>>()?;
    }
    View::new(attributes, with_groups, user.created_at, &document, cx).map(Some)
}

pub(crate) async fn create(sent: &Value, cx: &Context) -> Result<String> {
    let mut attributes = accepted(sent, USER)?;
    let mut fields = fields(&attributes)?;
    let is_active = take_active(&mut attributes).unwrap_or(true);
    fields.status = if is_active { UserStatus::Active } else { UserStatus::Disabled };
    let id = cx.as_service().call(CreateUser::new(fields)).await?.value.id;
    if is_control_noted(cx) {
        cx.as_service().call(NoteControl::new(&id)).await?;
    }
    let deactivated_in = if is_active { None } else { Some(account(&id, cx).await?.epoch) };
    Document { is_provisioned: true, deactivated_in, ..Document::blank(&id) }
        .save(attributes, true, cx)
        .await?;
    Ok(id)
}

pub(crate) async fn edit(id: &str, edit: &Edit, cx: &Context) -> Result<()> {
    let (Account { user, epoch, .. }, mut document) =
        (account(id, cx).await?, Document::read(id, cx).await?);
    let mut new = match edit {
        Edit::Replace(sent) => accepted(sent, USER)?,
        Edit::Patch(changes) => {
            let mut attributes = attributes(&user.fields, &document);
            for change in changes {
                change.apply(&mut attributes, USER)?;
            }
            attributes
        }
    };
    let (was_active, active) = (user.fields.status != UserStatus::Disabled, take_active(&mut new));
    document.removed_active =
        (active.is_none() && matches!(edit, Edit::Patch(_))).then_some(was_active);

    let (before, after) = (json!(user.fields), json!(fields(&new)?));
    let mut changed = Vec::from_iter(FIELDS.map(|field| (field, after[field].clone())));
    changed.retain(|(field, value)| before[field] != *value);
    // Whoever reads the mail can reset the password.
    let differs =
        |field: &str| before[field].as_str().map(caseless) != after[field].as_str().map(caseless);
    if differs("email") {
        require_control(id, true, "change their e-mail address", cx).await?;
    }
    // A person at the client's provider is taken for the user who has their id, or their name.
    if before["external_id"] != after["external_id"]
        || (differs("username")
            && ask_or_default(GetProviderStanding::new(id), cx).await?.is_matched_by_name)
    {
        require_control(id, true, "change their `userName` or `externalId`", cx).await?;
    } else if differs("username") && !document.is_provisioned {
        // Another user could then be given what apps and imports know this one by.
        require_control(id, false, "change their `userName`", cx).await?;
    }
    match active.filter(|is_active| *is_active != was_active) {
        Some(true) if document.deactivated_in != Some(epoch) => {
            require_control(id, false, "enable them, as it has not disabled them", cx).await?;
            changed.push(("status", json!(UserStatus::Active)));
        }
        Some(true) => changed.push(("status", json!(UserStatus::Active))),
        Some(false) => changed.push(("status", json!(UserStatus::Disabled))),
        None => {}
    }
    let has_changed = !changed.is_empty();
    if has_changed {
        let patch = changed
            .into_iter()
            .fold(MergePatch::default(), |patch, (field, value)| patch.set(field, value));
        cx.as_service().call(UpdateUser::new(id, patch)).await?;
    }
    if was_active && active == Some(false) {
        document.deactivated_in = Some(account(id, cx).await?.epoch);
    }
    document.save(new, has_changed, cx).await
}

/// Fails if the user has a right that the caller neither holds nor can give through a directory's group.
async fn require_control(id: &str, is_lasting: bool, what: &str, cx: &Context) -> Result<()> {
    if cx.has_service_authority() {
        return Ok(());
    }
    let mut check = CheckControl::new(id, UpdateResource::SPEC.address().into());
    check.is_lasting = is_lasting;
    for group in groups_of(Some(id), cx).await? {
        check
            .open_groups
            .extend(Document::read(&group.id, cx).await?.is_provisioned.then_some(group.id));
    }
    cx.as_service().call(check).await.map_err(|error| match error.kind() {
        ErrorKind::Forbidden => Error::forbidden(format!(
            "this user has rights that do not come through the directory's groups, so it cannot {what}; an administrator can"
        ))
        .with_code(error.code().to_owned()),
        _ => error,
    })
}

/// Whether the edit deactivates its user, and has failed for a reason that must not keep a leaver in.
pub(crate) fn deactivates_despite(error: &Error, edit: &Edit) -> bool {
    use ErrorKind::{Conflict, Forbidden, Invalid, TooLarge};
    let active = match edit {
        Edit::Replace(sent) => Some(member(sent, "active")),
        Edit::Patch(changes) => {
            changes.iter().rfind(|it| it.path.is(&["active"])).map(|it| &it.value)
        }
    };
    matches!(error.kind(), Conflict | Forbidden | Invalid | TooLarge)
        && active.and_then(|value| boolean(each(value).first()?)) == Some(false)
}

/// Says whether they were active. It changes nothing else, so no quota refuses it.
pub(crate) async fn deactivate(id: &str, cx: &Context) -> Result<bool> {
    let deactivated = cx.atomically(|cx| async move {
        if account(id, &cx).await?.user.fields.status == UserStatus::Disabled {
            return Ok(false);
        }
        cx.as_service()
            .call(UpdateUser::new(id, MergePatch::default().set("status", "disabled")))
            .await?;
        let mut document = Document::read(id, &cx).await?;
        (document.deactivated_in, document.removed_active) =
            (Some(account(id, &cx).await?.epoch), None);
        let attributes = document.attributes.clone();
        document.save(attributes, true, &cx).await.map(|()| true)
    });
    Ok(deactivated.await?.value)
}

/// The inner error is a refusal whose writes are to be committed all the same.
pub(crate) async fn delete(id: &str, cx: &Context) -> Result<Result<()>> {
    match require_control(id, false, "delete them, and has only deactivated them", cx).await {
        Err(refusal) if refusal.kind() == ErrorKind::Forbidden => {
            return deactivate(id, cx).await.map(|_| Err(refusal));
        }
        checked => checked?,
    }
    cx.transact(async |tx| tx.remove::<Document>(id).await).await?;
    cx.as_service().call(DeleteUser::new(id)).await.map(Ok)
}
