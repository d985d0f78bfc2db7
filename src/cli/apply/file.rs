//! What a portal's file declares. A field that is `None` stays as it is on the server.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use ebl_api::client::{ClientStatus, Domain, SigningAlgorithm};
use ebl_api::config::SettingKey;
use ebl_api::{Name, Slug};
use ebl_bus::{Pattern, json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Things by name, each with its place in the file.
pub(super) type Named<K, V> = BTreeMap<Spanned<K>, V>;
pub(super) type Roles = Named<Slug, Vec<Pattern>>;
pub(super) type Settings = Named<SettingKey, Setting>;
pub(super) type Grants = Option<Spanned<Vec<Spanned<Grant>>>>;
pub(super) type Names = Option<Spanned<Vec<Spanned<String>>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Portal {
    pub(super) defaults: Settings,
    pub(super) roles: Roles,
    pub(super) clients: Named<Slug, Client>,
}

/// It serializes as the client's own fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct Client {
    pub(super) name: Option<Name>,
    pub(super) status: Option<ClientStatus>,
    pub(super) external_id: Option<Name>,
    attributes: Option<Map<String, Value>>,
    domains: Option<Vec<Domain>>,
    #[serde(skip_serializing)]
    pub(super) settings: Settings,
    #[serde(skip_serializing)]
    pub(super) roles: Roles,
    #[serde(skip_serializing)]
    pub(super) apps: Named<Name, App>,
    #[serde(skip_serializing)]
    pub(super) groups: Named<Name, Group>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct App {
    pub(super) public: Option<bool>,
    redirect_uris: Option<Vec<String>>,
    post_logout_redirect_uris: Option<Vec<String>>,
    permissions: Option<Vec<Pattern>>,
    all_clients: Option<bool>,
    require_pkce: Option<bool>,
    access_token_alg: Option<SigningAlgorithm>,
    default_scopes: Option<Vec<String>>,
    users_only: Option<bool>,
    claims: Option<BTreeMap<String, String>>,
    backchannel_logout_uri: Option<String>,
    device_flow: Option<bool>,
    #[serde(skip_serializing)]
    pub(super) grants: Grants,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct Group {
    description: Option<Name>,
    #[serde(default, skip_serializing)]
    pub(super) members: Members,
    #[serde(skip_serializing)]
    pub(super) grants: Grants,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of `users`, `groups`, `apps` and `keep_others`")]
pub(super) struct Members {
    pub(super) users: Names,
    pub(super) groups: Names,
    pub(super) apps: Names,
    /// Whether members that the lists do not name stay.
    #[serde(default)]
    pub(super) keep_others: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Grant {
    pub(super) role: String,
    pub(super) resource: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) own_only: bool,
    pub(super) expires_at: Option<Timestamp>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Setting {
    pub(super) value: Option<Value>,
    /// The environment variable that has the value.
    pub(super) env: Option<String>,
    pub(super) secret: Option<bool>,
    pub(super) schema: Option<Value>,
    #[serde(default)]
    pub(super) locked: bool,
    pub(super) open_to_users: Option<bool>,
}

/// A file's text, for saying where something stands in it.
pub(super) struct Source {
    path: PathBuf,
    text: String,
    line_ends: Vec<usize>,
}

impl Source {
    pub(super) fn read(path: PathBuf) -> Result<Self> {
        let text = fs::read_to_string(&path)
            .with_context(|| format!("cannot read {} as text in UTF-8", path.display()))?;
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Ok(Self { path, text, line_ends })
    }

    /// The file and the line of a byte's offset.
    pub(super) fn place(&self, offset: usize) -> String {
        let line = self.line_ends.partition_point(|end| *end < offset) + 1;
        format!("{}:{line}", self.path.display())
    }

    /// The library's own report is not used, because it quotes the line, which may hold a secret.
    pub(super) fn parse(&self) -> Result<Portal> {
        let located = |error: toml::de::Error| {
            let place = self.place(error.span().unwrap_or_default().start);
            let is_setting = error.message().contains("expected one of `value`");
            let advice = if is_setting { SETTING_ADVICE } else { "" };
            anyhow!("{place}: {}{advice}", error.message().trim_end())
        };
        let mut table = DeTable::parse(&self.text).map_err(located)?;
        ensure!(!table.get_ref().is_empty(), "{} declares nothing", self.path.display());
        for (key, value) in table.get_mut().iter_mut() {
            self.spell_out(&mut vec![key.get_ref()], value)?;
        }
        Portal::deserialize(toml::Deserializer::from(table)).map_err(located)
    }

    /// Turns short forms into tables, and what JSON lacks into text. `path` leads to `node`.
    fn spell_out<'a>(&self, path: &mut Vec<&'a str>, node: &'a mut Spanned<DeValue>) -> Result<()> {
        let span = node.span();
        let short_for = match path[..] {
            ["defaults", _] | ["clients", _, "settings", _] => Some("value"),
            ["clients", _, "groups" | "apps", _, "grants", ITEM] => Some("role"),
            _ => None,
        };
        if let Some(field) = short_for.filter(|_| !node.get_ref().is_table()) {
            let member = (Spanned::new(span.clone(), field.into()), node.clone());
            *node.get_mut() = DeValue::Table(DeTable::from_iter([member]));
        }
        if let Some(time) = node.get_ref().as_datetime() {
            *node.get_mut() = DeValue::String(time.to_string().into());
        }
        let children: Vec<(&str, _)> = match node.get_mut() {
            DeValue::Table(table) => table.iter_mut().map(|(k, v)| (&**k.get_ref(), v)).collect(),
            DeValue::Array(items) => items.iter_mut().map(|item| (ITEM, item)).collect(),
            DeValue::Float(number) if !number.as_str().parse().is_ok_and(f64::is_finite) => {
                return Err(anyhow!("{}: a number must be finite", self.place(span.start)));
            }
            DeValue::Float(number) if !json::is_exact(number.as_str()) => {
                let place = self.place(span.start);
                return Err(anyhow!(
                    "{place}: a number has more digits than can be kept exactly; put it in quotes"
                ));
            }
            _ => Vec::new(),
        };
        for (key, child) in children {
            path.push(key);
            self.spell_out(path, child)?;
            path.pop();
        }
        Ok(())
    }
}

/// Stands in a path for an item of a list.
const ITEM: &str = "[]";
const SETTING_ADVICE: &str =
    "; put a key with dots in quotes, and a value that is a table in `{ value = … }`";
