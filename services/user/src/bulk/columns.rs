//! What the columns of a file of users mean. In JSON Lines, the names of the members are its titles.

use ebl_api::user::UserStatus;
use ebl_bus::{Error, Result, json};
use serde_json::{Map, Value, json};

use super::cells;
use super::report::Omission;
use crate::record::MAX_LOGIN_BYTES;
use crate::rules::MAX_VALUES;

/// The display name for a new user. It is half a name, and must not replace a whole one.
pub(super) const PARTIAL_NAME: &str = "partial_name";

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Text(&'static str),
    /// An `external_id` that lacks its `auth0|`.
    Auth0Id,
    /// The whole name or, beside a first name alone, the last name.
    Name,
    EmailVerified,
    Json(&'static str),
    /// Names, of groups or of roles.
    List(&'static str),
    /// One attribute: `attributes.department`.
    Attribute(String),
    /// Auth0's list of factors, or whether they had one.
    SecondFactor,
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
    /// The column that the table of titles calls so.
    pub(super) fn named(name: &str) -> Option<Self> {
        const TEXTS: [&str; 13] = [
            "username",
            "email",
            "display_name",
            "given_name",
            "family_name",
            "external_id",
            "locale",
            "password",
            "password_hash",
            "totp_secret",
            "id",
            "client",
            "created_at",
        ];
        Some(match name {
            "auth0_id" => Self::Auth0Id,
            "oidc_subject" => Self::Text("subject"),
            "name" => Self::Name,
            "second_factor" => Self::SecondFactor,
            "email_verified" => Self::EmailVerified,
            "attributes" => Self::Json("attributes"),
            "preferences" => Self::Json("preferences"),
            "groups" => Self::List("groups"),
            "roles" => Self::List("roles"),
            "status" => Self::Status,
            "state" => Self::State,
            "enabled" => Self::Enabled,
            "disabled" => Self::Disabled,
            "disabled_at" => Self::DisabledSince,
            "account_control" => Self::AccountControl,
            name => Self::Text(TEXTS.into_iter().find(|field| *field == name)?),
        })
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
            Self::Auth0Id => Some(Self::Text("external_id")),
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
        let is_unset = value.is_null()
            && (column.meaning().is_none()
                || matches!(column, Column::EmailVerified | Column::Auth0Id));
        if is_unset || value.as_str().is_some_and(|text| text.trim().is_empty()) {
            continue;
        }
        let text = || value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
        let must_be = |what| Error::invalid(format!("`{title}` must be {what}"));
        let flag = || cells::flag(&text()).ok_or_else(|| must_be("true or false"));
        let active_if = |is_so| if is_so { UserStatus::Active } else { UserStatus::Disabled };
        match column {
            Column::Text(field) => {
                fields.extend(checked(field, value)?.map(|value| ((*field).into(), value)));
            }
            Column::Auth0Id => {
                drop(fields.insert("external_id".into(), format!("auth0|{}", text()).into()))
            }
            Column::Name => {
                fields.extend(checked("name", value)?.map(|name| ("display_name".into(), name)))
            }
            Column::EmailVerified => drop(fields.insert("email_verified".into(), flag()?.into())),
            Column::Json(field) => drop(fields.insert((*field).into(), object(field, value)?)),
            Column::List(field) => drop(fields.insert((*field).into(), list(field, value)?)),
            Column::Attribute(name) => drop(attributes.insert(name.clone(), value)),
            Column::SecondFactor => match value
                .as_array()
                .into_iter()
                .flatten()
                .find_map(|it| it["totp"]["secret"].as_str())
            {
                Some(secret) => drop(fields.insert("totp_secret".into(), secret.into())),
                None if ["null", "[]"].contains(&&*text())
                    || cells::flag(&text()) == Some(false) => {}
                None => omissions.push(Omission::SecondFactor),
            },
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

/// The value as this field wants it. Refuses one that would do harm there.
fn checked(field: &str, value: Value) -> Result<Option<Value>> {
    let value = match value {
        Value::Number(number) => number.to_string().into(),
        Value::String(text) if field == "locale" => text.trim().replace('_', "-").into(),
        Value::String(text) if field != "password" => text.trim().into(),
        value => value,
    };
    match (field, value.as_str()) {
        ("id" | "external_id" | "subject" | "username", Some(id))
            if cells::is_rewritten_number(id) =>
        {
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
        ("password" | "password_hash", Some(text)) if cells::is_placeholder(text) => Ok(None),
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
