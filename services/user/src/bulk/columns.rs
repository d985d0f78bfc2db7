//! What the columns of a sheet of users mean.

use ebl_bus::{Error, Result};
use ebl_sheet::column_key;
use serde_json::{Map, Value};

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Text(&'static str),
    Status,
    Json(&'static str),
    /// One attribute, as text: `attributes.department`.
    Attribute(String),
    GivenName,
    FamilyName,
    /// What an export writes and only the server can set.
    ReadOnly,
}

impl Column {
    pub(super) fn titled(title: &str) -> Option<Self> {
        if let Some((head, name)) = title.trim().split_once('.')
            && column_key(head) == "attributes"
        {
            return Some(Self::Attribute(name.into()));
        }
        Some(match column_key(title).as_str() {
            "username" | "user" | "login" | "loginname" => Self::Text("username"),
            "email" | "emailaddress" | "mail" => Self::Text("email"),
            "displayname" | "name" | "fullname" => Self::Text("display_name"),
            "firstname" | "givenname" => Self::GivenName,
            "lastname" | "familyname" | "surname" => Self::FamilyName,
            "externalid" => Self::Text("external_id"),
            "locale" | "language" => Self::Text("locale"),
            "password" => Self::Text("password"),
            "passwordhash" => Self::Text("password_hash"),
            "status" => Self::Status,
            "attributes" => Self::Json("attributes"),
            "preferences" => Self::Json("preferences"),
            "id" => Self::Text("id"),
            "client" | "createdat" | "emailverified" => Self::ReadOnly,
            _ => return None,
        })
    }
}

/// The fields that a row's cells set. An empty cell sets none.
pub(super) fn fields(columns: &[Option<Column>], cells: &[String]) -> Result<Map<String, Value>> {
    if is_remark(cells) {
        return Err(Error::invalid("the row looks like a total or a remark, and was left out"));
    }
    let mut fields = Map::new();
    let (mut given, mut family, mut attributes) = (None, None, Map::new());
    let filled = columns.iter().zip(cells).filter(|(_, cell)| !cell.trim().is_empty());
    for (column, cell) in filled.filter_map(|(column, cell)| Some((column.as_ref()?, cell))) {
        let text = cell.trim();
        let (field, value) = match column {
            // A space may be part of it.
            Column::Text(field @ "password") => (*field, cell.as_str().into()),
            Column::Text(field) => (*field, text.into()),
            Column::Status => ("status", text.to_lowercase().into()),
            Column::Json(field) => (*field, object(field, text)?.into()),
            Column::Attribute(name) => {
                attributes.insert(name.clone(), text.into());
                continue;
            }
            Column::GivenName | Column::FamilyName => {
                *if *column == Column::GivenName { &mut given } else { &mut family } = Some(text);
                continue;
            }
            Column::ReadOnly => continue,
        };
        fields.insert(field.into(), value);
    }
    // Beside `First name` alone, `Name` is the surname, unless it is the whole name.
    if let Some(given) = given.filter(|_| !columns.contains(&Some(Column::FamilyName)))
        && let Some(Value::String(name)) = fields.get_mut("display_name")
        && !name.contains(given)
    {
        *name = format!("{given} {name}");
    }
    let name: Vec<&str> = given.into_iter().chain(family).collect();
    if !name.is_empty() {
        fields.entry("display_name").or_insert(name.join(" ").into());
    }
    for (name, value) in attributes {
        fields.entry("attributes").or_insert(Value::Null)[name] = value;
    }
    Ok(fields)
}

/// Words in the first cell of an otherwise empty row, such as `Total: 12 users`.
fn is_remark(cells: &[String]) -> bool {
    let [first, rest @ ..] = cells else { return false };
    !rest.is_empty()
        && rest.iter().all(String::is_empty)
        && (first.contains([' ', ':']) || column_key(first) == "total")
}

fn object(field: &str, text: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(text).map_err(|_| {
        Error::invalid(format!(r#"`{field}` must be a JSON object such as {{"a": 1}}"#))
    })
}
