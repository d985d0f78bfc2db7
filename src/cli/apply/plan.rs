//! Compares a file with the server, which it only reads.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use anyhow::{Context, Result};
use ebl_api::Slug;
use ebl_api::authz::{ListRoles, ListServerRoles, Role, RoleSource, SetRole, SetServerRole};
use ebl_api::client::{ClientStatus, CreateClient, GetClient, UpdateClient};
use ebl_bus::{Operation, Page};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toml::Spanned;

use super::file::{Client, Portal, Roles, Source};
use super::step::{Step, changes, patch};
use crate::cli::remote::{Remote, or_none, system};

/// The steps in the order in which to take them, and the problems by line.
pub(super) async fn make(
    portal: &Portal,
    source: &Source,
    remote: &Remote,
) -> Result<(Vec<Step>, Vec<String>)> {
    let mut plan = Plan { portal, remote, steps: Vec::new(), problems: Vec::new() };
    let server = Tenant { id: system()?, exists: true };
    plan.defaults(&server.id).await.context("cannot read the defaults")?;
    if !portal.roles.is_empty() {
        let existing = plan.list(&server, ListServerRoles::default()).await;
        let existing = existing.context("cannot read the server's roles")?;
        plan.roles::<SetServerRole>(&server.id, RoleSource::Server, &portal.roles, &existing);
    }
    // `system` is first, since its settings rule the attributes of the others.
    let mut clients: Vec<_> = portal.clients.iter().collect();
    clients.sort_by_key(|(id, _)| *id.get_ref() != server.id);
    let mut external_ids = HashMap::new();
    for (id, client) in clients {
        if let Some(external_id) = &client.external_id
            && let Some(other) = external_ids.insert(external_id, id)
        {
            plan.problem(id, format_args!("`{other}` has the same `external_id`"));
        }
        let place = source.place(id.span().start);
        plan.client(id, client).await.with_context(|| format!("{place}: cannot read `{id}`"))?;
    }
    let Plan { mut steps, mut problems, .. } = plan;
    steps.sort_by_key(|step| step.stage);
    problems.sort();
    let problems = problems.iter().map(|(at, problem)| format!("{}: {problem}", source.place(*at)));
    Ok((steps, problems.collect()))
}

pub(super) struct Plan<'a> {
    pub(super) portal: &'a Portal,
    pub(super) remote: &'a Remote,
    pub(super) steps: Vec<Step>,
    problems: Vec<(usize, String)>,
}

/// A client, which the plan may still have to create.
pub(super) struct Tenant {
    pub(super) id: Slug,
    pub(super) exists: bool,
}

impl Plan<'_> {
    pub(super) fn problem<T>(&mut self, place: &Spanned<T>, problem: impl Display) {
        self.problems.push((place.span().start, problem.to_string()));
    }

    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        tenant: &Tenant,
        input: impl Operation<Reply = Page<T>>,
    ) -> Result<Vec<T>> {
        if tenant.exists { self.remote.list(&tenant.id, &input).await } else { Ok(Vec::new()) }
    }

    async fn client(&mut self, id: &Spanned<Slug>, client: &Client) -> Result<()> {
        let old = self.remote.call_as(id.get_ref(), &GetClient::default()).await;
        let old: Option<Value> = or_none("not_found", old)?;
        let tenant = Tenant { id: id.get_ref().clone(), exists: old.is_some() };
        self.client_fields(id, client, old)?;
        self.settings(&tenant, &client.settings).await?;

        let has_grants = client.apps.values().any(|app| app.grants.is_some())
            || client.groups.values().any(|group| group.grants.is_some());
        let existing = match tenant.exists {
            _ if client.roles.is_empty() && !has_grants => Vec::new(),
            true => self.remote.list(&tenant.id, &ListRoles::default()).await?,
            false => self.remote.list(&system()?, &ListServerRoles::default()).await?,
        };
        self.roles::<SetRole>(&tenant.id, RoleSource::Client, &client.roles, &existing);
        let declared = self.portal.roles.keys().chain(client.roles.keys()).map(Spanned::get_ref);
        let roles = existing.iter().map(|role| &role.name).chain(declared);
        let roles: HashSet<&str> = roles.map(AsRef::as_ref).collect();
        self.subjects(&tenant, client, &roles).await
    }

    fn client_fields(
        &mut self,
        id: &Spanned<Slug>,
        new: &Client,
        old: Option<Value>,
    ) -> Result<()> {
        let (slug, at, title) = (id.get_ref(), id.span().start, format!("client {id}"));
        if new.status == Some(ClientStatus::Suspended) && *slug == system()? {
            self.problem(id, "`system` cannot be suspended");
        }
        let old = match old {
            Some(old) => old,
            None => {
                if new.name.is_none() {
                    self.problem(id, format_args!("there is no client `{id}`; `name` creates it"));
                }
                // A client begins as active, and is then updated like any other.
                let mut fields = changes(None, json!(new));
                fields.shift_remove("status");
                let (mut input, mut created) = (json!(fields), json!(fields));
                (input["id"], created["status"]) = (json!(slug), json!(ClientStatus::Active));
                let create = Step::new::<CreateClient>(&system()?, at, title.clone(), input);
                self.steps.push(create.showing(None, &fields));
                created
            }
        };
        let changes = changes(Some(&old), json!(new));
        if !changes.is_empty() {
            let update = Step::new::<UpdateClient>(slug, at, title, patch(&old, &changes));
            self.steps.push(update.showing(Some(&old), &changes));
        }
        Ok(())
    }

    fn roles<Set: Operation>(
        &mut self,
        client: &Slug,
        layer: RoleSource,
        roles: &Roles,
        existing: &[Role],
    ) {
        let existing: HashMap<_, _> = existing.iter().map(|role| (&role.name, role)).collect();
        for (name, permissions) in roles {
            let old = existing.get(name.get_ref());
            if old.is_some_and(|old| old.source == RoleSource::BuiltIn) {
                self.problem(name, format_args!("`{name}` is built in; choose another name"));
            }
            let old = old.filter(|old| old.source == layer).map(|old| json!(old));
            let changes = changes(old.as_ref(), json!({ "permissions": permissions }));
            if changes.is_empty() {
                continue;
            }
            let title = match layer {
                RoleSource::Client => format!("role {client}/{name}"),
                _ => format!("role {name}"),
            };
            let mut input = json!({ "name": name.get_ref(), "permissions": permissions });
            // A file does not declare this, so it stays as it is.
            if let Some(assigns) = old.as_ref().and_then(|old| old.get("assigns")) {
                input["assigns"] = assigns.clone();
            }
            let set = Step::new::<Set>(client, name.span().start, title, input);
            self.steps.push(set.showing(old.as_ref(), &changes));
        }
    }
}
