//! What `kc.sh export` writes: one file, or a folder with each realm and its users in files of their own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ebl_sheet::{Charset, Upload};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Realm {
    pub(super) realm: String,
    pub(super) display_name: String,
    pub(super) users: Vec<User>,
    pub(super) groups: Vec<Group>,
    pub(super) roles: DefinedRoles,
    pub(super) clients: Vec<Client>,
    #[serde(flatten)]
    pub(super) settings: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct User {
    pub(super) id: Option<String>,
    pub(super) username: String,
    pub(super) email: String,
    pub(super) email_verified: bool,
    pub(super) first_name: String,
    pub(super) last_name: String,
    pub(super) enabled: bool,
    pub(super) totp: bool,
    pub(super) attributes: Map<String, Value>,
    pub(super) required_actions: Vec<String>,
    pub(super) groups: Vec<String>,
    pub(super) credentials: Vec<Map<String, Value>>,
    pub(super) federated_identities: Vec<Value>,
    pub(super) service_account_client_id: Option<String>,
    #[serde(flatten)]
    pub(super) roles: HeldRoles,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Group {
    pub(super) name: String,
    pub(super) sub_groups: Vec<Group>,
    pub(super) attributes: Map<String, Value>,
    #[serde(flatten)]
    pub(super) roles: HeldRoles,
}

/// Those of a user, a group or a composite role.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HeldRoles {
    #[serde(alias = "realmRoles")]
    pub(super) realm: Vec<String>,
    #[serde(alias = "clientRoles")]
    pub(super) client: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DefinedRoles {
    pub(super) realm: Vec<Role>,
    pub(super) client: BTreeMap<String, Vec<Role>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Role {
    pub(super) name: String,
    pub(super) composites: HeldRoles,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Client {
    pub(super) client_id: String,
    pub(super) name: String,
    pub(super) enabled: Option<bool>,
    pub(super) protocol: Option<String>,
    pub(super) secret: Option<String>,
    pub(super) client_authenticator_type: Option<String>,
    pub(super) public_client: bool,
    pub(super) bearer_only: bool,
    pub(super) standard_flow_enabled: Option<bool>,
    pub(super) implicit_flow_enabled: bool,
    pub(super) direct_access_grants_enabled: bool,
    pub(super) service_accounts_enabled: bool,
    pub(super) authorization_services_enabled: bool,
    pub(super) consent_required: bool,
    pub(super) full_scope_allowed: Option<bool>,
    pub(super) root_url: String,
    pub(super) redirect_uris: Vec<String>,
    pub(super) default_client_scopes: Option<Vec<String>>,
    pub(super) protocol_mappers: Vec<Value>,
    pub(super) authentication_flow_binding_overrides: Map<String, Value>,
    pub(super) attributes: Map<String, Value>,
}

/// Keycloak's own apps.
pub(super) fn is_built_in(client_id: &str) -> bool {
    [
        "account",
        "account-console",
        "admin-cli",
        "admin-permissions",
        "broker",
        "realm-management",
        "security-admin-console",
    ]
    .contains(&client_id)
}

/// Whether Keycloak would have put a variable's value into it, which is never done here.
pub(super) fn has_variable(text: &str) -> bool {
    text.contains("${")
}

pub(super) fn read(path: &Path, wanted: Option<&str>) -> Result<Realm> {
    let mut realms = BTreeMap::<String, Map<String, Value>>::new();
    for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
        let parts =
            parts(&file).with_context(|| format!("cannot read {} as JSON", file.display()))?;
        for part in parts {
            let (Some(name), Value::Object(part)) =
                (part["realm"].as_str().map(String::from), part)
            else {
                bail!("{} is no export of a Keycloak realm, which has a `realm`", file.display());
            };
            let realm = realms.entry(name).or_default();
            for (name, value) in part {
                match (realm.get_mut(&name), value) {
                    (Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
                    (_, value) => _ = realm.insert(name, value),
                }
            }
        }
    }
    ensure!(
        !realms.is_empty(),
        "{} has no export of a realm; `kc.sh export` writes one",
        path.display()
    );
    let names = Vec::from_iter(realms.keys().cloned());
    let is_meant =
        |name: &str| wanted.map_or(name != "master" || names.len() == 1, |wanted| wanted == name);
    let mut meant = realms.into_iter().filter(|(name, _)| is_meant(name));
    let (Some((name, realm)), None) = (meant.next(), meant.next()) else {
        bail!("choose a realm with --realm: {}", names.join(", "));
    };
    serde_path_to_error::deserialize(Value::from(realm))
        .with_context(|| format!("the realm {name} is not as Keycloak writes one"))
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    // macOS leaves a `._NAME` beside each file of an archive.
    let is_hidden = |file: &Path| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    files.retain(|file| {
        !is_hidden(file) && file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
    });
    files.sort();
    Ok(files)
}

/// The objects of a file, without their nulls.
fn parts(file: &Path) -> Result<Vec<Value>> {
    let text = Upload::open(fs::File::open(file)?, Charset::default())?.into_utf8();
    let mut whole: Value = serde_json::from_reader(std::io::BufReader::new(text))?;
    drop_nulls(&mut whole);
    Ok(match whole {
        Value::Array(parts) => parts,
        one => vec![one],
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(members) => {
            members.retain(|_, value| !value.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
