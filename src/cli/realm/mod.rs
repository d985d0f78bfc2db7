//! `ebl import-realm`: a Keycloak export, carried over by ordinary calls in the caller's name.
//!
//! It only adds, so it can be repeated. No role that it makes has a permission of this server, and
//! whatever cannot be carried is listed.

mod apps;
mod credentials;
mod export;
mod groups;
mod roles;
mod settings;
mod users;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use ebl_api::Slug;
use ebl_api::authz::{CreateGrant, ListGrants};
use ebl_api::client::{CreateClient, GetClient};
use ebl_bus::{Operation, Page};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::export::Realm;
use self::roles::Roles;
use super::printable;
use super::remote::{Connection, Refusal, Remote, or_none, system};

#[derive(Args)]
pub(super) struct ImportRealm {
    /// The file or the folder that `kc.sh export` has written
    path: PathBuf,

    /// The client to import into, which is created if it is missing
    #[arg(long, env = "EBL_CLIENT")]
    client: Slug,

    /// Which realm of the export [default: the only one besides master]
    #[arg(long)]
    realm: Option<String>,

    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    connection: Connection,
}

/// An import as far as it has come.
struct Import {
    remote: Remote,
    client: Slug,
    is_dry_run: bool,
    /// It does not in a dry run that would create it.
    client_exists: bool,
    /// The roles that each subject had before, in the whole client and for good.
    grants: HashMap<String, BTreeSet<String>>,
    /// For each kind of thing, how many are new and how many were there.
    counts: Vec<(&'static str, usize, usize)>,
    /// What was not carried, each with those whom it concerns.
    losses: BTreeMap<String, Vec<String>>,
}

impl ImportRealm {
    pub(super) async fn run(self) -> Result<()> {
        let realm = export::read(&self.path, self.realm.as_deref())?;
        let mut import = Import {
            remote: self.connection.open()?,
            client: self.client,
            is_dry_run: self.dry_run,
            client_exists: true,
            grants: HashMap::new(),
            counts: Vec::new(),
            losses: BTreeMap::new(),
        };
        import.enter_client(&realm).await?;
        let roles = import.roles(&realm).await?;
        let groups = import.groups(&realm, &roles).await?;
        import.apps(&realm, &roles, &groups).await?;
        import.users(&realm, &roles, &groups).await?;
        import.settings(&realm);
        import.report(&realm).await
    }
}

impl Import {
    async fn enter_client(&mut self, realm: &Realm) -> Result<()> {
        let found = self.remote.call_as::<Value>(&self.client, &GetClient::new()).await;
        if or_none("not_found", found)?.is_none() {
            let names = [realm.display_name.as_str(), &realm.realm, &self.client];
            let name = names.into_iter().find_map(|name| name.parse().ok());
            let create = CreateClient::new(
                self.client.clone(),
                name.map_or_else(|| self.client.parse(), Ok)?,
            );
            if !self.is_dry_run {
                self.remote.call_as::<Value>(&system()?, &create).await?;
            }
            self.client_exists = !self.is_dry_run;
            self.counts.push(("client", 1, 0));
        }
        for grant in self.list(ListGrants::new()).await? {
            if !grant.is_narrowed() && grant.expires_at.is_none() {
                self.grants.entry(grant.subject).or_default().insert(grant.role);
            }
        }
        Ok(())
    }

    async fn list<O: Operation<Reply = Page<T>>, T: DeserializeOwned>(
        &self,
        list: O,
    ) -> Result<Vec<T>> {
        if self.client_exists {
            self.remote.list(&self.client, &list).await
        } else {
            Ok(Vec::new())
        }
    }

    /// Makes a call about `thing`, and gives the id in its reply, which is empty in a dry run. `None`
    /// if the server has refused this one thing, which is then listed.
    async fn make(&mut self, thing: &str, input: impl Operation) -> Result<Option<String>> {
        if self.is_dry_run {
            return Ok(Some(String::new()));
        }
        const FATAL: [&str; 7] = [
            "unauthenticated",
            "forbidden",
            "internal",
            "overloaded",
            "rate_limited",
            "unavailable",
            "quota_exceeded",
        ];
        match self.remote.call_as::<Value>(&self.client, &input).await {
            Ok(reply) => Ok(Some(reply["id"].as_str().unwrap_or_default().into())),
            Err(error) if Refusal::code_of(&error).is_some_and(|code| !FATAL.contains(&code)) => {
                self.lose(thing, format_args!("refused: {error}"));
                Ok(None)
            }
            Err(error) => Err(error.context(format!(
                "the import stopped at {thing}, and goes on when it is repeated"
            ))),
        }
    }

    /// Gives the group or app `id` the roles that `held` comes to.
    async fn grant(
        &mut self,
        thing: &str,
        id: &str,
        held: &export::HeldRoles,
        roles: &Roles<'_>,
    ) -> Result<()> {
        for role in self.carried_roles(thing, id, held, roles) {
            if !self.grants.get(id).is_some_and(|granted| granted.contains(&role)) {
                self.make(thing, CreateGrant::new(id, role)).await?;
            }
        }
        Ok(())
    }

    fn note_surplus(&mut self, thing: &str, name: &str) {
        self.lose(thing, format_args!("the loss of {name}, which these have here and not in the realm; an import only adds"));
    }

    fn lose(&mut self, thing: &str, what: impl Display) {
        self.losses.entry(what.to_string()).or_default().push(thing.into());
    }

    async fn report(mut self, realm: &Realm) -> Result<()> {
        let dry = if self.is_dry_run { " (a dry run; nothing is written)" } else { "" };
        let mut lines =
            vec![format!("The realm {} into the client {}{dry}", realm.realm, self.client)];
        lines.extend(
            self.counts
                .iter()
                .map(|(kind, new, old)| format!("  {kind}: {new} new, {old} there already")),
        );
        lines.extend((!self.losses.is_empty()).then(|| "\nNot carried over:".into()));
        for (what, things) in &mut self.losses {
            things.dedup();
            lines.push(format!("- {what}\n    {}", things.join(", ")));
        }
        let discovery =
            self.remote.request(Method::GET, "/oidc/system/.well-known/openid-configuration");
        if let Some(issuers) = self.remote.json::<Value>(discovery).await?["issuer"]
            .as_str()
            .and_then(|it| it.strip_suffix("system"))
        {
            lines.push(format!("\nApps must use the issuer {issuers}{}", self.client));
        }
        Ok(writeln!(io::stdout(), "{}", printable(&lines.join("\n")))?)
    }
}
