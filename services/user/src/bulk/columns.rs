//! What the columns of a file of users mean. In JSON Lines, the names of the members are its titles.

use ebl_api::user::UserStatus;
use ebl_bus::{Error, Result, json};
use ebl_sheet::column_key;
use serde_json::{Map, Value, json};

use super::cells;
use super::report::Omission;
use crate::record::MAX_LOGIN_BYTES;
use crate::rules::MAX_VALUES;

/// A title is stored again with each row.
const MAX_TITLE_BYTES: usize = 256;

/// The display name for a new user. It is half a name, and must not replace a whole one.
pub(super) const PARTIAL_NAME: &str = "partial_name";

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Text(&'static str),
    /// The whole name or, beside a first name alone, the last name.
    Name,
    EmailVerified,
    Json(&'static str),
    /// Names, of groups or of roles.
    List(&'static str),
    /// One attribute: `attributes.department`.
    Attribute(String),
    Status,
    /// A status, or part of an address. Each value says which.
    State,
    /// Yes or no, where yes means that they can sign in.
    Enabled,
    /// Yes or no, where yes means that they cannot.
    Disabled,
    /// A time, if they cannot.
    DisabledSince,
    /// Active Directory's flags.
    AccountControl,
}

impl Column {
    pub(super) fn titled(title: &str) -> Option<Self> {
        if title.len() > MAX_TITLE_BYTES {
            return None;
        }
        if let Some((head, name)) = title.trim().split_once('.')
            && column_key(head) == "attributes"
        {
            return Some(Self::Attribute(name.into()));
        }
        // Google and Entra add remarks, as in `Status [READ ONLY]`.
        let key = column_key(title.split_once(" [").map_or(title, |(title, _)| title));
        Some(match key.as_str() {
            "username" | "user" | "login" | "loginname" | "userprincipalname" => {
                Self::Text("username")
            }
            "email" | "emailaddress" | "mail" => Self::Text("email"),
            "emailverified" => Self::EmailVerified,
            "displayname" | "fullname" => Self::Text("display_name"),
            "name" => Self::Name,
            "firstname" | "givenname" => Self::Text("given_name"),
            "lastname" | "familyname" | "surname" => Self::Text("family_name"),
            "externalid" => Self::Text("external_id"),
            "locale" | "language" => Self::Text("locale"),
            "password" => Self::Text("password"),
            "passwordhash" => Self::Text("password_hash"),
            "attributes" => Self::Json("attributes"),
            "preferences" => Self::Json("preferences"),
            "groups" => Self::List("groups"),
            "roles" => Self::List("roles"),
            "id" => Self::Text("id"),
            "client" | "clientid" | "tenant" | "tenantid" => Self::Text("client"),
            "createdat" => Self::Text("created_at"),
            "useraccountcontrol" => Self::AccountControl,
            "state" => Self::State,
            key => return Self::of_status(key),
        })
    }

    /// Such as `Account status`, `isActive` or `Block sign in (Yes/No)`.
    fn of_status(key: &str) -> Option<Self> {
        let key = key.strip_suffix("yesno").unwrap_or(key);
        let starts = ["is", "account", "user", "login", "signin", "is"];
        match starts.iter().fold(key, |key, start| key.strip_prefix(start).unwrap_or(key)) {
            "status" | "state" => Some(Self::Status),
            "enabled" | "active" | "activated" | "aktiv" | "actif" => Some(Self::Enabled),
            "disabled" | "inactive" | "deactivated" | "suspended" | "blocked" | "blocksignin"
            | "blockcredential" | "locked" | "lockedout" | "banned" | "archived" | "deleted"
            | "gesperrt" | "deaktiviert" => Some(Self::Disabled),
            "deletedat" | "disabledat" | "deactivatedat" | "suspendedat" | "blockedat"
            | "bannedat" => Some(Self::DisabledSince),
            _ => None,
        }
    }

    pub(super) fn is_flag(&self) -> bool {
        matches!(self, Self::Enabled | Self::Disabled)
    }

    /// What two columns of one file cannot both be. Several may speak of the status.
    pub(super) fn meaning(&self) -> Option<Self> {
        match self {
            Self::Status
            | Self::State
            | Self::Enabled
            | Self::Disabled
            | Self::DisabledSince
            | Self::AccountControl => None,
            Self::Name => Some(Self::Text("display_name")),
            other => Some(other.clone()),
        }
    }
}

/// One column of one row. A sheet's cells are strings.
pub(super) struct Cell<'a> {
    pub(super) title: &'a str,
    pub(super) column: &'a Column,
    pub(super) value: Value,
}

/// The fields that a row's cells set. An empty cell sets none.
pub(super) fn fields<'a>(
    row: impl Iterator<Item = Cell<'a>>,
    omissions: &mut Vec<Omission>,
) -> Result<Map<String, Value>> {
    let (mut fields, mut attributes, mut statuses) = (Map::new(), Map::new(), Vec::new());
    for Cell { title, column, value } in row {
        let is_unset = value.is_null() && (column.is_flag() || *column == Column::EmailVerified);
        if is_unset || value.as_str().is_some_and(|text| text.trim().is_empty()) {
            continue;
        }
        let text = || value.as_str().map_or_else(|| value.to_string(), Into::into);
        let must_be = |what| Error::invalid(format!("`{title}` must be {what}"));
        let flag = || cells::flag(&text()).ok_or_else(|| must_be("true or false"));
        let active_if = |is_so| if is_so { UserStatus::Active } else { UserStatus::Disabled };
        match column {
            Column::Text(field) => {
                fields.extend(checked(field, value)?.map(|value| ((*field).into(), value)));
            }
            Column::Name => drop(fields.insert("display_name".into(), value)),
            Column::EmailVerified => drop(fields.insert("email_verified".into(), flag()?.into())),
            Column::Json(field) => drop(fields.insert((*field).into(), object(field, value)?)),
            Column::List(field) => drop(fields.insert((*field).into(), list(field, value)?)),
            Column::Attribute(name) => drop(attributes.insert(name.clone(), value)),
            Column::State if !cells::speaks_of_status(&text()) => omissions.push(Omission::State),
            Column::Status | Column::State => statuses.push(
                cells::status(&text()).ok_or_else(|| must_be("active, disabled or invited"))?,
            ),
            Column::Enabled => statuses.push(active_if(flag()?)),
            Column::Disabled => statuses.push(active_if(!flag()?)),
            // Database dumps spell a missing time in several ways.
            Column::DisabledSince if !text().contains(|c| matches!(c, '1'..='9')) => {}
            Column::DisabledSince => statuses.push(UserStatus::Disabled),
            Column::AccountControl => {
                const ACCOUNT_DISABLE: u32 = 2;
                let flags: u32 = text().parse().map_err(|_| must_be("a number such as 512"))?;
                statuses.push(active_if(flags & ACCOUNT_DISABLE == 0));
            }
        }
    }
    // Whichever column keeps a user out holds.
    let by_rank = [UserStatus::Disabled, UserStatus::Invited, UserStatus::Active];
    let status = by_rank.into_iter().find(|status| statuses.contains(status));
    fields.extend(status.map(|status| ("status".into(), json!(status))));
    for (name, value) in attributes {
        let known = &mut fields.entry("attributes").or_insert(Value::Null)[&name];
        if !known.is_null() && *known != value {
            let detail = format!("`attributes` and `attributes.{name}` differ; remove one");
            return Err(Error::invalid(detail));
        }
        *known = value;
    }
    Ok(fields)
}

/// Refuses a value that would do harm in this field.
fn checked(field: &str, value: Value) -> Result<Option<Value>> {
    match (field, value.as_str()) {
        ("id" | "external_id" | "username", Some(id)) if cells::is_rewritten_number(id.trim()) => {
            Err(Error::invalid(format!(
                "`{field}` looks like a number that a spreadsheet rewrote or rounded ({id:.40}); \
                 export the file again, and open that column as text"
            )))
        }
        ("username" | "email", Some(login)) if login.len() > MAX_LOGIN_BYTES => {
            Err(Error::invalid(format!("`{field}` is too long")))
        }
        ("password", Some(password)) if cells::is_hash(password) => Err(Error::invalid(
            "`password` looks like a hash, which would become the password itself; \
             put it in `password_hash`",
        )),
        ("password", Some(password)) if cells::is_mask(password) => Ok(None),
        _ => Ok(Some(value)),
    }
}

/// Gives a row of a sheet without display names the one that its other names make.
pub(super) fn add_name(fields: &mut Map<String, Value>, columns: &[Option<Column>]) {
    let has = |field| columns.contains(&Some(Column::Text(field)));
    if has("display_name") {
        return;
    }
    let mut name = fields.shift_remove("display_name");
    let text = |fields: &Map<_, Value>, field| Some(fields.get(field)?.as_str()?.to_owned());
    if let Some(given) = text(fields, "given_name").filter(|_| !has("family_name")) {
        // `Dr. A. Smith` is a whole name, and `van der Berg` a last one.
        let is_last_name = |name: &mut Value| {
            name.as_str().is_some_and(|it| {
                it.split(' ').filter(|word| word.starts_with(char::is_uppercase)).count() <= 1
                    && !format!(" {} ", it.replace(',', " ")).contains(&format!(" {given} "))
            })
        };
        fields.extend(name.take_if(is_last_name).map(|name| ("family_name".into(), name)));
    }
    let parts =
        Vec::from_iter(["given_name", "family_name"].iter().filter_map(|it| text(fields, *it)));
    let (field, name) = match (name, &parts[..]) {
        (Some(name), _) => ("display_name", name),
        (None, []) => return,
        (None, [part]) => (PARTIAL_NAME, part.as_str().into()),
        (None, _) => ("display_name", parts.join(" ").into()),
    };
    fields.insert(field.into(), name);
}

/// A comma may be part of a group's name, so only the service that knows the groups splits there.
fn list(field: &str, value: Value) -> Result<Value> {
    let value = match value {
        Value::String(text) if text.trim_start().starts_with('[') && text.contains('"') => {
            json::parse(text.as_bytes(), MAX_VALUES).unwrap_or(Value::Bool(false))
        }
        Value::String(text) if text.trim() == "[]" => json!([]),
        Value::String(text) => {
            let names = text.splitn(MAX_VALUES, [';', '|', '\n']).map(str::trim);
            names.filter(|name| !name.is_empty()).collect()
        }
        Value::Null => json!([]),
        value => value,
    };
    if value.as_array().is_some_and(|names| names.iter().all(Value::is_string)) {
        return Ok(value);
    }
    Err(Error::invalid(format!("`{field}` must be a list of names, such as Sales; Support")))
}

fn object(field: &str, value: Value) -> Result<Value> {
    let value = match value {
        Value::String(text) => match json::parse(text.as_bytes(), MAX_VALUES + 1) {
            Ok(value) => value,
            Err(error) if error.code() == "unreadable" => text.into(),
            Err(error) => return Err(Error::invalid(format!("`{field}`: {error}"))),
        },
        value => value,
    };
    if value.is_object() || value.is_null() {
        return Ok(value);
    }
    Err(Error::invalid(format!(r#"`{field}` must be a JSON object such as {{"a": 1}}"#)))
}
